"""Figures that follow from a spec by arithmetic alone, for previews and advice. They are not results."""

import math
from itertools import pairwise

from engine.planning.arrivals import arrival_span, arrivals_by_type, profile_time, stretches
from engine.planning.distributions import mean_duration
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.incidents import Inject
from engine.spec.scenario import JobType

_FEW_JOBS = 100


def traced_work(
    resolved: ResolvedScenario, job_type: JobType, max_attempts: int = 1, timeout: float | None = None
) -> tuple[float, float]:
    """The attempts that the trace's jobs of one type are recorded to need, and how long those take in all."""
    if resolved.trace is None:
        return 0, 0
    effort = resolved.trace.effort(job_type.name, max_attempts, timeout)
    return effort.attempts, effort.seconds + (
        effort.undrawn and effort.undrawn * mean_duration(job_type.duration, timeout)
    )


def is_steady(resolved: ResolvedScenario) -> bool:
    """Its jobs are a sample of traffic that goes on, and not one batch that has all come before a usual job ends."""
    if resolved.generates or resolved.trace is None:
        return resolved.generates
    jobs, work = map(sum, zip(*(traced_work(resolved, each) for each in resolved.job_types), strict=True))
    return bool(resolved.trace.last_arrival * jobs > work)


def clearing_time(resolved: ResolvedScenario) -> float:
    """About how long the jobs that are listed outright keep the scenario's workers busy."""
    scenario = resolved.scenario
    work = sum(traced_work(resolved, job_type)[1] for job_type in resolved.job_types)
    for index, job_type in resolved.type_of_incident.items():
        if isinstance(incident := scenario.incidents[index], Inject):
            work += incident.count * mean_duration(resolved.job_types[job_type].duration)
    if resolved.workflows:
        following = resolved.workflows.following(arrivals_by_type(resolved))
        work += sum(count * mean_duration(t.duration) for count, t in zip(following, resolved.job_types, strict=True))
    return work / max(sum(pool.workers * pool.concurrency * pool.speed for pool in scenario.pools), 1)


def late_incident(resolved: ResolvedScenario) -> int | None:
    """The first incident that begins only once the jobs have stopped coming and should be done."""
    last = max(arrival_span(resolved), clearing_time(resolved)) + max(
        mean_duration(each.delay) for each in resolved.job_types
    )
    last += max(mean_duration(each.duration) for each in resolved.job_types)
    has_stream = any(each.rate for each in resolved.job_types) or len(resolved.trace or ()) > _FEW_JOBS
    return next(
        (index for index, each in enumerate(resolved.scenario.incidents) if has_stream and each.at > last), None
    )


def arrival_rates(
    resolved: ResolvedScenario, steps: int = 120, least_width: float = 0
) -> tuple[list[float], dict[str, list[float]]]:
    """The start of each of `steps` equal parts of the arrivals, and each job type's expected jobs a second in it."""
    width = max((arrival_span(resolved) or 1) / steps, least_width)
    edges = [step * width for step in range(steps + 1)]
    counts = {name: [0.0] * steps for name in resolved.type_names}
    for index, job_type in enumerate(resolved.job_types):
        for stretch in stretches(resolved, index) if job_type.rate else ():
            rate = (job_type.rate or 0) * stretch.raised * stretch.kept
            last = min(stretch.end, resolved.scenario.duration or math.inf)
            times = [profile_time(job_type.profile, min(max(edge, stretch.start), last)) for edge in edges]
            if job_type.every or job_type.cron:
                # Each burst comes whole, as its period begins.
                gap = job_type.burst / (job_type.rate or 1)
                times = [math.ceil(time / gap - 1e-9) * gap for time in times]
            for step, (start, end) in enumerate(pairwise(times)):
                counts[job_type.name][step] += rate * (end - start)
    for name, traced in resolved.trace.counts(width, steps) if resolved.trace else ():
        counts[name] = [count + more for count, more in zip(counts[name], traced, strict=True)]
    for index, job_type_index in resolved.type_of_incident.items():
        if isinstance(incident := resolved.scenario.incidents[index], Inject) and incident.at <= edges[-1] + width:
            counts[resolved.type_names[job_type_index]][min(int(incident.at / width), steps - 1)] += incident.count
    # What other jobs enqueue is counted when the workflow arrives.
    for step in range(steps) if resolved.workflows else ():
        following = resolved.workflows.following([row[step] for row in counts.values()])
        for row, count in zip(counts.values(), following, strict=True):
            row[step] += count
    return edges[:-1], {name: [count / width for count in row] for name, row in counts.items()}
