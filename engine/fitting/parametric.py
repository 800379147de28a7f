"""Scenarios that describe a trace by rates and distributions, and so need no trace to run."""

import math

import numpy as np
from numpy.typing import NDArray

from engine.fitting.arrival_fit import Data, fit_arrivals, rounded
from engine.fitting.duration_fit import fit_duration
from engine.planning.arrivals import mean_rate
from engine.planning.distributions import mean_duration
from engine.planning.estimates import arrival_rates
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.parsing import parse
from engine.spec.scenario import Scenario
from engine.spec.values import MAX_SECONDS
from engine.traces.clock import tick_of
from engine.traces.history import UNKNOWN
from engine.traces.trace import Trace, grouped

MAX_TYPES = 30
HIGHEST_RATE = 1e6  # Any faster, and the jobs arrived all at once.
STUBBORN_FAILURES = 3
BUSY_SHARE = 0.8
MAX_WORKERS = 100_000
RATE_STEPS = 96
# Each number of a list takes a line of the file. The job types share the budget by their numbers of jobs.
LIST_BUDGET, MIN_LIST, MAX_LIST = 72, 3, 24


def with_few_types(trace: Trace) -> Trace:
    """The same jobs from time 0, under the scenario's job types, commonest first."""
    ranked = np.argsort(-np.bincount(trace.type, minlength=len(trace.types)), kind="stable")
    ranked = ranked[: np.count_nonzero(trace.sum_by_type())]
    places: dict[str, int] = {}
    place_of = np.zeros(len(trace.types), np.int32)
    for rank, index in enumerate(ranked):
        is_rare = len(ranked) > MAX_TYPES and rank >= MAX_TYPES - 1
        place_of[index] = places.setdefault("other jobs" if is_rare else trace.types[index] or "job", len(places))
    at_us = trace.at_us - trace.at_us[0] if trace.at_us[0] else trace.at_us
    columns = at_us, trace.duration_us, place_of[trace.type], trace.failures, trace.failed
    return Trace(*columns, tuple(places), history=trace.history)


def parametric_scenarios(trace: Trace) -> list[Data]:
    """Of a trace from `with_few_types`: one, and a second if jobs that come close together could be bursts."""
    # n arrivals enclose only n - 1 gaps.
    span = min(float(f"{trace.at_us[-1] / 1e6 * len(trace) / max(len(trace) - 1, 1):.7g}"), MAX_SECONDS)
    if len(trace) > span * HIGHEST_RATE:
        span = 0
    tick = tick_of(trace.at_us) / 1e6
    known = trace.duration_us != UNKNOWN
    plain, joined, injects = list[Data](), list[Data](), list[Data]()
    for name, jobs in zip(trace.types, grouped(np.arange(len(trace)), trace.type, len(trace.types)), strict=True):
        most = min(max(LIST_BUDGET * len(jobs) // len(trace), MIN_LIST), MAX_LIST)
        timed = trace.duration_us[jobs[known[jobs]] if known[jobs].any() else known]
        work: Data = {"duration": fit_duration(np.sort(timed) / 1e6, most) if len(timed) else 1}
        work |= _failures(trace.failures[jobs], trace.failed[jobs])
        at = trace.at_us[jobs] / 1e6
        for job_types, joins_near in (plain, False), (joined, True):
            job_types.append({"name": name} | (fit_arrivals(at, span, tick, joins_near, most) if span else {}) | work)
        injects.append({"kind": "inject", "at": 0, "type": name, "count": len(jobs)})
    if not span:
        return [{"job_types": plain, "incidents": injects}]
    return [{"duration": span, "job_types": each} for each in ([plain] if plain == joined else [plain, joined])]


def _failures(failures: NDArray[np.int32], failed: NDArray[np.bool_]) -> Data:
    def rate(among: NDArray[np.bool_]) -> float:
        count = int(failures[among].sum())
        return count and count / (count + int(np.count_nonzero(among & ~failed)))

    # Jobs that fail again and again, far more of them than chance would give, can never succeed.
    stubborn = failed & (failures >= STUBBORN_FAILURES)
    if rate(~stubborn) ** STUBBORN_FAILURES > stubborn.mean() / 3:
        stubborn[:] = False
    found = {"fail_rate": rate(~stubborn), "poison_rate": float(stubborn.mean())}
    return {key: rounded(share) for key, share in found.items() if share}


def needed_slots(trace: Trace) -> int:
    """How many would be 80% busy at the trace's peak. It must be in order of arrival."""
    return slots_for(ResolvedScenario(parse(Scenario, parametric_scenarios(with_few_types(trace))[0])))


def slots_for(resolved: ResolvedScenario) -> int:
    _, rates = arrival_rates(resolved, RATE_STEPS)
    seconds = [mean_duration(each.duration) / max(1 - each.fail_rate, 0.2) for each in resolved.job_types]
    mean = sum(mean_rate(each) * time for each, time in zip(resolved.job_types, seconds, strict=True))
    # The profile of an even type only sets its first arrival.
    rows = [
        [mean_rate(each)] * RATE_STEPS if each.arrivals == "constant" else rates[each.name]
        for each in resolved.job_types
    ]
    peak = float(np.dot(seconds, rows).max()) if resolved.generates else 0
    return min(max(math.ceil(max(mean, peak) / BUSY_SHARE), 1), MAX_WORKERS)
