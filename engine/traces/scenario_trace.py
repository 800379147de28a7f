"""A trace as one scenario plays it: at its load, and with its job types."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.spec.durations import Duration, Empirical
from engine.spec.errors import Problem, spec_error, unknown
from engine.spec.incidents import Incident, Outage, Slowdown
from engine.spec.scenario import JobType, Scenario
from engine.spec.trace import Replayed
from engine.traces.history import UNKNOWN
from engine.traces.links import Flow
from engine.traces.playback import Disturbance, Manner, playback_of
from engine.traces.scripts import Fate
from engine.traces.trace import Trace


@dataclass(frozen=True)
class Effort:
    """What the traced jobs of one type ask of the workers."""

    attempts: float = 0
    undrawn: float = 0  # Attempts whose duration is still to be drawn.
    seconds: float = 0  # Of the others.


class ScenarioTrace:
    """Its counts are of the jobs that arrive by the clock. Those that a workflow enqueues are counted with that.

    Making one takes no pass over the jobs, unless it is the first to play them in its manner.
    """

    def __init__(self, trace: Trace, how: Replayed, scenario: Scenario, remarks: Sequence[Problem]) -> None:
        self.how, self.remarks = how, remarks
        self.load, declared = scenario.load, scenario.job_types
        self.default_type = how.default_type or (declared[0].name if len(declared) == 1 else "job")
        self.names = [name or self.default_type for name in trace.types]
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            self._places.setdefault(name, []).append(place)
        self.playback = playback_of(trace, self._manner(scenario))
        self.trace, totals = self.playback.arriving, self.playback.jobs.totals
        self.lacking = {
            name
            for name, every, arriving in zip(self.names, totals, self.trace.totals, strict=True)
            if every.unknown or arriving.jobs < every.jobs
        }
        self.last_arrival, self.passes = self.trace.last_arrival / self.load, 1.0
        if how.resample:
            one_pass = int(self.playback.cuts_us[-1]) / 1e6 / self.load
            self.last_arrival = scenario.duration or one_pass
            self.passes = self.last_arrival / max(one_pass, 1e-6)

    def _manner(self, scenario: Scenario) -> Manner:
        how = self.how
        declared = [(place, each) for each in scenario.job_types for place in self._places.get(each.name, ())]
        for name in how.timeouts.keys() - self._places.keys():
            raise spec_error(("scenario", "trace", "timeouts", name), unknown("job type", name, self.names))
        draws = how.failed_jobs == "draw"
        return Manner(
            draws,
            tuple(place for place, each in declared if draws and (each.fail_rate or each.poison_rate)),
            tuple(_disturbance(index, each, declared) for index, each in enumerate(how.incidents)),
            tuple((place, seconds) for name, seconds in how.timeouts.items() for place in self._places[name]),
            tuple((place, self._flow(each)) for place, each in declared if each.then),
            how.resample,
            how.skip,
            how.length,
        )

    def _flow(self, job_type: JobType) -> Flow:
        stages = [(self._places.get(each.type, [UNKNOWN])[0], each.count, each.parallel) for each in job_type.then]
        return Flow(tuple(stages), job_type.burst * (job_type.then_after == "burst"))

    def __len__(self) -> int:
        return max(round(min(len(self.trace) * self.passes, 1e18)), 1)

    @property
    def identity(self) -> Hashable:
        return self.playback, self.load, self.how.failed_jobs

    @property
    def keyed(self) -> set[str]:
        """The types of which some job has a key."""
        return {self.names[kind] for kind in self.playback.keyed_types}

    @property
    def failing(self) -> list[str]:
        """The types of which some job fails by itself."""
        return [self.names[kind] for kind in self.playback.failing_types]

    @property
    def has_chance(self) -> bool:
        scripts = self.playback.scripts
        return bool(self.how.resample or (scripts and any(each.rate for each in scripts.failures)))

    def has_arrivals_of(self, name: str) -> bool:
        return any(self.trace.totals[place].jobs for place in self._places.get(name, ()))

    def is_as_recorded(self, name: str, stage: int) -> bool:
        links = self.playback.links
        return bool(links and any((place, stage) in links.as_recorded for place in self._places.get(name, ())))

    def burst_size(self, name: str) -> float | None:
        links = self.playback.links
        return links.burst_sizes.get(self._places[name][0]) if links and name in self._places else None

    def moved(self, incident: Incident) -> Incident:
        """An incident that the trace was recorded in keeps its place among the jobs, whatever the load."""
        is_recorded = any((each.kind, each.at) == (incident.kind, incident.at) for each in self.how.incidents)
        if not is_recorded or self.how.resample or (self.load == 1 and not self.how.skip):
            return incident
        at = (incident.at - self.how.skip) / self.load
        left = max(vars(incident)["duration"] + min(at, 0), 0)
        return incident.model_copy(update={"at": max(at, 0), "duration": left})

    def completed(self, job_type: JobType) -> JobType:
        """The type, with a duration for its traced jobs that have none."""
        if job_type.name not in self.lacking or job_type.rate or "duration" in job_type.model_fields_set:
            return job_type
        duration: Duration | None = self.how.durations
        if duration is None and (values := self.playback.jobs.typical_durations[self._places[job_type.name][0]]):
            duration = Empirical.model_construct(dist="empirical", values=values)
        return job_type if duration is None else job_type.model_copy(update={"duration": duration})

    def longest(self, name: str) -> float | None:
        """The longest recorded duration of a type, or None if it has no job here."""
        return max((self.playback.jobs.totals[place].longest for place in self._places.get(name, ())), default=None)

    def never_succeeding(self, name: str) -> float:
        """How many of a type's jobs fail however often they are tried."""
        jobs, scripts = self.playback.jobs, self.playback.scripts
        is_doomed = jobs.failed & (self.how.failed_jobs == "poison")
        if scripts:
            is_doomed[np.repeat(np.arange(len(jobs)), scripts.counts)[scripts.fate == Fate.FAILS_FOR_GOOD]] = True
        return float(np.isin(jobs.type[is_doomed], self._places.get(name, ())).sum()) * self.passes

    def recorded_durations(self, name: str) -> tuple[NDArray[np.float64], float]:
        """Those of a type's jobs that did not end in failure, and how many jobs they stand for."""
        jobs = self.trace
        is_known = np.isin(jobs.type, self._places.get(name, ())) & (jobs.duration_us != UNKNOWN)
        seconds = jobs.duration_us[is_known & ~jobs.failed] / 1e6
        return seconds, float(is_known.sum()) * self.passes * bool(len(seconds))

    def effort(self, name: str, max_attempts: int = 1, timeout: float | None = None) -> Effort:
        efforts = self.trace.effort(max_attempts, self.how.failed_jobs == "poison", timeout)
        columns = zip(*(efforts[place] for place in self._places.get(name, ())), strict=True)
        return Effort(*(sum(column) * self.passes for column in columns))

    def counts(self, width: float, steps: int) -> Iterator[tuple[str, list[float]]]:
        counts = self.trace.counts(width * self.load, steps)
        if self.how.resample:
            shares = np.clip(1 - width * np.arange(steps + 1) / self.last_arrival, 0, 1)
            counts = np.outer(self.trace.sum_by_type(), -np.diff(shares) * self.passes)
        return zip(self.names, counts.tolist(), strict=True)


def _disturbance(index: int, incident: Outage | Slowdown, declared: list[tuple[int, JobType]]) -> Disturbance:
    called = {each.dependency for _, each in declared if each.dependency}
    name = incident.dependency or (next(iter(called)) if len(called) == 1 else None)
    if name not in called:
        path = ("scenario", "trace", "incidents", index, "dependency")
        raise spec_error(path, "must be the dependency of a job type of the trace, to say which jobs it hit")
    types = tuple(place for place, each in declared if each.dependency == name)
    return Disturbance(types, incident.at, incident.duration, vars(incident).get("factor"))
