"""How far a policy's figures move with the chance of which jobs a recording caught.

A replay's intervals leave that out, since every replication meets the same jobs.
"""

import math
from collections import defaultdict
from itertools import pairwise
from statistics import fmean, variance
from typing import Any

import numpy as np

import engine
from engine.planning.harms import HARMS
from engine.simulation import run_plan
from engine.spec.goals import parse_figure
from engine.spec.parsing import to_data
from engine.traces.loader import TraceLoader
from engine.traces.trace import Trace
from experiments.schedules.keeping import watched_samples

JOBS_SIMULATED = 4_000_000
MIN_REPLICATIONS, MAX_REPLICATIONS = 4, 30
PARTS = 12
_OTHER_TOTALS = ("worker_seconds", "wasted_seconds", "cost")

_Samples = dict[tuple[int, str], list[float]]  # By the policy's place and the figure.


def variances(experiment: engine.Experiment, jobs: Trace) -> list[dict[str, float]]:
    """For each policy, of each watched figure between recordings of an unchanged system. It simulates.

    A random half of the stretches varies as much as the whole does between recordings. A long busy period stays one
    stretch, so the steps between parts of the recording stand where they are larger; unlike the parts' spread, they
    leave out a daily cycle. Incidents fit in neither, so whole passes in new orders add which jobs met them.
    """
    player = _Player(experiment, jobs)
    halves, parts, passes = player.resampled(0.5, []), player.in_parts(), _Samples()
    if incidents := player.incidents:
        passes = player.resampled(1, incidents)
    found = [dict[str, float]() for _ in experiment.policies]
    for key in {**halves, **parts, **passes}:
        place, name = key
        of_half, of_pass = (variance(each[key]) if len(each.get(key, ())) > 1 else 0 for each in (halves, passes))
        steps = [(after - before) ** 2 / 2 for before, after in pairwise(parts.get(key, ()))]
        of_parts = fmean(steps or [0]) / (count := len(steps) + 1)
        if _is_total(name):
            of_half, of_parts = of_half * 2**2, of_parts * count**2
        found[place][name] = max(of_half, of_parts) + of_pass
    return found


class _Player:
    def __init__(self, experiment: engine.Experiment, jobs: Trace) -> None:
        self._data, self._jobs, self._load = to_data(experiment), jobs, experiment.scenario.load
        self._objective, self._span = experiment.objective, max(jobs.last_arrival, 1)
        self._scenario = {k: v for k, v in self._data["scenario"].items() if k not in ("jobs", "warmup", "until")}
        self._trace = {key: value for key, value in self._scenario["trace"].items() if key != "resample"}

    @property
    def incidents(self) -> list[dict[str, Any]]:
        """A resampled trace does not move those that it was recorded in with the load."""
        recorded, incidents = self._trace.get("incidents", ()), self._scenario.get("incidents", ())
        return [each | {"at": each["at"] / self._load} if each in recorded else each for each in incidents]

    def resampled(self, share: float, incidents: list[dict[str, Any]]) -> _Samples:
        count = min(max(JOBS_SIMULATED // len(self._jobs), MIN_REPLICATIONS), MAX_REPLICATIONS)
        stretch = 2 * self._span / math.sqrt(len(self._jobs))
        return self._play({"resample": stretch}, share * self._span, {"incidents": incidents}, count)

    def in_parts(self) -> _Samples:
        """Of equally many jobs. Each follows the one before, whose backlog it meets."""
        starts = np.unique(self._jobs.at_us[np.arange(PARTS) * len(self._jobs) // PARTS]) / 1e6
        found: _Samples = defaultdict(list)
        edges = [*starts.tolist(), self._span + 0.001]
        for skip, start, end in zip([edges[0], *edges], edges, edges[1:], strict=False):
            warmup = {"warmup": (start - skip) / self._load}
            for key, values in self._play({"skip": skip, "length": end - skip}, end - skip, warmup, 1).items():
                found[key] += values
        return found

    def _play(self, how: dict[str, float], seconds: float, more: dict[str, Any], count: int) -> _Samples:
        played = {"trace": self._trace | how, "duration": max(seconds / self._load, 0.001), "incidents": []} | more
        tried = engine.parse(
            engine.Experiment, self._data | {"scenario": self._scenario | played, "replications": count}
        )
        tried._trace_loader = TraceLoader(given=self._jobs)
        try:
            cells = run_plan(engine.plan(tried), 1).cells
        except engine.SpecError:
            return {}  # A part may lack what the whole has, such as any job that no workflow enqueues.
        return {
            (place, name): [value for value in values if value is not None]
            for place, cell in enumerate(cells)
            for name, values in watched_samples(cell, [self._objective, "backlog_max"]).items()
        }


def _is_total(name: str) -> bool:
    """Whether it grows with the time that is played. Harms are watched as shares."""
    metric = parse_figure(name).metric
    is_count = metric.counts_events and metric.name != "backlog_max"
    return name not in HARMS and (is_count or metric.name in _OTHER_TOTALS)
