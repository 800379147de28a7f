"""The best that any setting can give, since the jobs themselves allow no better. Nothing here simulates."""

from collections.abc import Iterator, Sequence

import numpy as np

from engine.planning.arrivals import arrivals_by_type
from engine.planning.distributions import even_points
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.durations import Duration
from engine.spec.goals import Figure, Floats, Requirement
from engine.units import show_share, show_time

_QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0}
_POINTS = 200


class JobLimits:
    """`speed` is that of the fastest pool."""

    def __init__(self, resolved: ResolvedScenario, speed: float) -> None:
        self._resolved, self._speed = resolved, speed
        arriving = arrivals_by_type(resolved)
        following = resolved.workflows.following(arriving) if resolved.workflows else [0] * len(arriving)
        self._jobs = [own + more for own, more in zip(arriving, following, strict=True)]

    def _types(self, job_type: str | None) -> list[int]:
        return [n for n, name in enumerate(self._resolved.type_names) if job_type in (None, name) and self._jobs[n]]

    def jobs(self, job_type: str | None = None) -> float:
        return sum(self._jobs[index] for index in self._types(job_type))

    def _doomed(self, index: int) -> float:
        job_type, trace = self._resolved.job_types[index], self._resolved.trace
        recorded = trace.never_succeeding(job_type.name) / self._jobs[index] if trace else 0
        return 1 - (1 - min(recorded, 1)) * (1 - job_type.poison_rate)

    def doomed(self, job_type: str | None = None) -> float:
        """The share of the jobs that can never succeed."""
        doomed = sum(self._doomed(index) * self._jobs[index] for index in self._types(job_type))
        return doomed / (self.jobs(job_type) or 1)

    def _latencies(self, index: int) -> Iterator[tuple[Floats, float]]:
        """Groups of equally likely latencies, if no job ever waited for a worker, each with its number of jobs."""
        job_type, trace = self._resolved.job_types[index], self._resolved.trace
        recorded, jobs = trace.recorded_durations(job_type.name) if trace else (np.zeros(0), 0)
        fault = job_type.fault_duration
        faulty = 0 if fault is None else job_type.fail_rate
        for durations, count in ((recorded, jobs), (_points(job_type.duration), self._jobs[index] - jobs)):
            if (done := count * (1 - self._doomed(index))) > 1e-6:
                own = _thinned(durations) / self._speed
                plain = np.add.outer(own, _points(job_type.delay)).ravel()
                yield plain, done * (1 - faulty)
                if fault is not None and faulty:
                    yield np.add.outer(_thinned(plain), _points(fault)).ravel(), done * faulty

    def latency(self, figure: Figure) -> float:
        """About the least that the figure can be without losing jobs. 0 if it is no latency."""
        kind, _, summary = figure.metric.name.partition("_")
        groups = [each for index in self._types(figure.job_type) for each in self._latencies(index) if each[1]]
        if kind != "latency" or not groups:
            return 0
        values = np.concatenate([points for points, _ in groups])
        weights = np.concatenate([np.full(len(points), jobs / len(points)) for points, jobs in groups])
        if summary == "mean":
            return float(np.average(values, weights=weights))
        return float(np.quantile(values, _QUANTILES[summary], weights=weights, method="inverted_cdf"))

    def why_unmeetable(self, requirement: Requirement) -> str | None:
        figure = requirement.figure
        name, doomed = figure.metric.name, self.doomed(figure.job_type)
        if name in ("lost", "done") and doomed and requirement.is_ceiling == (name == "lost"):
            share = doomed if name == "lost" else 1 - doomed
            is_judged = requirement.of_jobs or not figure.window or not requirement.limit
            if is_judged and not requirement.allows(share * (1 if requirement.of_jobs else self.jobs(figure.job_type))):
                jobs = f"{figure.job_type} jobs" if figure.job_type else "jobs"
                return f"No setting can meet {requirement.text}: {show_share(doomed)} of the {jobs} can never succeed."
        if requirement.is_ceiling and (least := self.latency(figure)) and not requirement.allows(least):
            return (
                f"No setting can meet {requirement.text} without losing jobs: their own durations, delays and faults "
                f"make {figure.whole_run.label} about {show_time(least)}, however many workers there are."
            )
        return None


def _points(duration: Duration) -> Floats:
    return _thinned(np.array(even_points(duration), float))


def _thinned(values: Floats) -> Floats:
    if len(values) <= _POINTS:
        return values
    return np.quantile(values, (np.arange(_POINTS) + 0.5) / _POINTS, method="inverted_cdf")


def why_unmeetable(requirement: Requirement, setups: Sequence[ResolvedCell]) -> str | None:
    """A sentence, if the jobs rule it out in every one of these set-ups."""
    if requirement.figure.is_time_of_jobs and any(rules.batch for each in setups for rules in each.distinct_rules):
        return None  # A batch can take less than its jobs would.
    speed = max(pool.speed for each in setups for pool in each.pools)
    reason = None
    for resolved in dict.fromkeys(each.resolved for each in reversed(setups)):
        if (reason := JobLimits(resolved, speed).why_unmeetable(requirement)) is None:
            break
    return reason
