"""What the real system did, in the engine's terms, for the backtest."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from engine.importing.facts import Backlog, Findings, Observation
from engine.importing.monitoring.flows import Flow, own_counts
from engine.importing.monitoring.job_types import JobType
from engine.importing.monitoring.stretches import ratio
from engine.importing.monitoring.timeline import Timeline, across
from engine.importing.monitoring.times import Times, times_of
from engine.importing.run_times import Floats, Point

_PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
_ALL = slice(None)
_FEW_RETRIES = 0.01


def add_seen(found: Findings, timeline: Timeline, jobs: list[JobType], whole: Flow) -> None:
    """`whole` is all types together."""
    for name, flow in [*((job.name, job.flow) for job in jobs if job.flow.type), (None, whole)]:
        if (lost := own_counts(timeline, "lost", flow.type)) is not None:
            found.observations.append(Observation(name, "lost", round(float(np.nansum(lost)))))
        for what in ("wait", "latency"):
            times = times_of(timeline, what, flow, is_own=True)
            retries = _share_of_retries(timeline, flow) if what == "wait" else 0
            found.observations += [
                Observation(name, f"{what}_{figure}", *values) for figure, *values in _figures(times, retries)
            ]
    if timeline.has("age"):
        # No percentile follows from the oldest job's age, but the longest wait was at most a step more.
        oldest = float(max(np.nanmax(line.values, initial=0) for line in timeline.lines("age")))
        found.observations.append(Observation(None, "wait_max", oldest, oldest, oldest + timeline.step + 1))
    found.backlogs += _backlogs(timeline, jobs)


def _share_of_retries(timeline: Timeline, flow: Flow) -> float:
    """Exporters time the wait of every attempt, and the engine that of each job's first."""
    if flow.ended is None or flow.failed is None:
        return 0
    lost = own_counts(timeline, "lost", flow.type)
    return min(max(ratio(flow.failed if lost is None else flow.failed - lost, flow.ended, _ALL), 0), 0.99)


def _figures(times: Times, retries: float) -> Iterator[tuple[str, float, float, float]]:
    """Each with the least and the most that it can be."""
    points, mean = times.bucket_points(_ALL), times.mean(_ALL)
    if mean is not None:
        # The retries may have been the attempts that waited least, or most.
        least = mean if retries < _FEW_RETRIES else _least_mean(points, 1 - retries)
        yield "mean", mean, min(least, mean), mean / (1 - retries)
    for figure, share in _PERCENTILES.items():
        if points:
            low, _ = _bucket_at(points, share * (1 - retries))
            _, high = _bucket_at(points, share * (1 - retries) + retries)
            if math.isinf(high):  # Past the last bucket, only the mean sets a limit.
                high = max(mean / ((1 - share) * (1 - retries)), low) if mean else 1e9
            seconds, shares = zip((0, 0), *points, strict=True)
            yield figure, min(max(float(np.interp(share, shares, seconds)), low), high), low, high
        elif share in times.percentiles and (bracket := _of_steps(times.percentiles[share], times.counts, share)):
            yield figure, *bracket


def _bucket_at(points: list[Point], share: float) -> tuple[float, float]:
    low = max((bound for bound, under in points if under < share), default=0.0)
    return low, min((bound for bound, under in points if under >= share), default=math.inf)


def _least_mean(points: list[Point], share: float) -> float:
    """Of the shortest `share` of the times, with each at the bottom of its bucket."""
    widths = np.diff([0, *(bound for bound, _ in points)])
    return float(sum(width * max(share - under, 0) for width, (_, under) in zip(widths, points, strict=True)) / share)


def _of_steps(levels: Floats, counts: Floats, share: float) -> tuple[float, float, float] | None:
    """The whole period's percentile from each step's. Within a step, times may be all alike, or exponential."""
    known = ~np.isnan(levels + counts) & (counts > 0)
    if not known.any():
        return None
    levels, weights = levels[known].clip(min=1e-9), counts[known] / counts[known].sum()
    alike = float(np.quantile(levels, share, weights=weights, method="inverted_cdf"))
    tried = np.geomspace(levels.min(), levels.max(), 200)
    longer = np.array([weights @ (1 - share) ** (seconds / levels) for seconds in tried])
    spread = float(tried[np.argmin(np.abs(longer - (1 - share)))])
    return math.sqrt(alike * spread), min(alike, spread), max(alike, spread)


def _backlogs(timeline: Timeline, jobs: list[JobType]) -> Iterator[Backlog]:
    groups = defaultdict(list)
    subjects = {line.meaning.type for line in timeline.lines("backlog")} - {None}
    has_queues = any(job.flow.queue or job.flow.type in subjects for job in jobs)
    for line in timeline.lines("backlog"):
        subject = line.meaning.queue or line.meaning.type
        types = tuple(job.name for job in jobs if subject and subject in (job.flow.queue, job.flow.type))
        # A queue that none of the types uses, such as a dead-letter queue, is not in the model.
        if types or not subject or not has_queues:
            groups[types].append(line.values)
    for types, rows in groups.items():
        waiting = across(np.nansum, rows)
        known = np.flatnonzero(~np.isnan(waiting))
        yield Backlog(types, ((known + 1) * timeline.step).tolist(), waiting[known].tolist())
