"""How many jobs a scenario brings, and when, worked out from its rates without drawing any."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from engine.planning.distributions import mean_duration
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.errors import KeyPath
from engine.spec.incidents import Inject, end_of
from engine.spec.scenario import JobType, Profile
from engine.spec.values import MAX_SECONDS

_PRECISION = 2e-5


@dataclass(frozen=True)
class Stretch:
    """A time in which the same surges act on a job type. `raised_by` holds those with a factor above 1."""

    start: float
    end: float
    raised_by: dict[int, float]
    kept: float

    @property
    def raised(self) -> float:
        return math.prod(self.raised_by.values())


Streams = list[tuple[JobType, list[Stretch]]]


def stretches(resolved: ResolvedScenario, job_type: int) -> list[Stretch]:
    """Cover all time, cut wherever a surge of the type begins or ends."""
    if not (surges := resolved.surges_of_type[job_type]):
        return [Stretch(0.0, math.inf, {}, 1)]
    beginning = defaultdict(list)
    for index, surge in surges.items():
        beginning[surge.at].append(index)
    cuts = sorted({0.0, math.inf, *beginning, *map(end_of, surges.values())})
    found, factors = [], dict[int, float]()
    for start, end in pairwise(cuts):
        acting = sorted([*factors, *beginning[start]])
        factors = {index: surges[index].factor for index in acting if start < end_of(surges[index])}
        raised_by = {index: factor for index, factor in factors.items() if factor > 1}
        found.append(Stretch(start, end, raised_by, math.prod(factor for factor in factors.values() if factor < 1)))
    return found


def profile_time(profile: Profile | None, time: float) -> float:
    """The integral of the profile up to `time`: how long the plain rate would take to bring as many jobs."""
    if profile is None or math.isinf(time):
        return time
    part = profile.period / len(profile.factors)
    periods, rest = divmod(time, profile.period)
    parts = min(int(rest // part), len(profile.factors) - 1)
    whole = periods * profile.sums[-1] + profile.sums[parts]
    return whole * part + (rest - parts * part) * profile.factors[parts]


def mean_rate(job_type: JobType) -> float:
    """Jobs a second over a whole period of the profile, surges aside."""
    profile = job_type.profile
    return (job_type.rate or 0) * (profile.sums[-1] / len(profile.factors) if profile else 1)


def listed_jobs(resolved: ResolvedScenario) -> int:
    return len(resolved.trace or ()) + sum(
        each.count for each in resolved.scenario.incidents if isinstance(each, Inject)
    )


def generated_jobs(resolved: ResolvedScenario) -> tuple[float, float]:
    """The expected number of generated jobs, and of draws that surges thin out on the way."""
    scenario, streams = resolved.scenario, _streams(resolved)
    kept, thinned = _generated_by(streams, _horizon(resolved))
    kept += sum(job_type.burst for job_type, _ in streams if job_type.burst > 1)
    return min(kept, scenario.jobs or math.inf), thinned


def _streams(resolved: ResolvedScenario) -> Streams:
    return [
        (job_type, stretches(resolved, index)) for index, job_type in enumerate(resolved.job_types) if job_type.rate
    ]


def _generated_by(streams: Streams, horizon: float) -> tuple[float, float]:
    kept = thinned = 0.0
    for job_type, of_type in streams:
        for stretch in of_type:
            start, end = (profile_time(job_type.profile, min(time, horizon)) for time in (stretch.start, stretch.end))
            drawn = (job_type.rate or 0) * stretch.raised * (end - start) if end > start else 0
            kept += drawn * stretch.kept if stretch.kept else 0
            thinned += drawn * (1 - stretch.kept) / job_type.burst if stretch.kept < 1 else 0
    return kept, thinned


def _time_to_generate(resolved: ResolvedScenario, jobs: float, rate: float) -> float:
    """`rate` is the mean, which a profile or a surge can be far from for the whole run."""
    streams, low, high = _streams(resolved), 0.0, min(jobs / rate, MAX_SECONDS)
    if not any(job_type.profile or len(of_type) > 1 for job_type, of_type in streams):
        return jobs / rate
    while high < MAX_SECONDS and _generated_by(streams, high)[0] < jobs:
        low, high = high, 2 * high
    while high - low > max(high * _PRECISION, 1e-6):
        middle = (low + high) / 2
        low, high = (middle, high) if _generated_by(streams, middle)[0] < jobs else (low, middle)
    return high


def arrivals_by_type(resolved: ResolvedScenario) -> list[float]:
    """The jobs of each type that are expected to come from outside."""
    scenario, trace = resolved.scenario, resolved.trace
    horizon = min(_generation_end(resolved) if scenario.jobs else math.inf, _horizon(resolved)) or 1e-6
    shares = [
        _generated_by([(each, stretches(resolved, index))], horizon)[0] + each.burst - 1 if each.rate else 0.0
        for index, each in enumerate(resolved.job_types)
    ]
    scale = generated_jobs(resolved)[0] / (sum(shares) or 1)
    counts = [
        share * scale + (trace.effort(name).attempts if trace else 0)
        for share, name in zip(shares, resolved.type_names, strict=True)
    ]
    for index, job_type in resolved.type_of_incident.items():
        if isinstance(incident := scenario.incidents[index], Inject):
            counts[job_type] += incident.count
    return counts


def enqueued_jobs(resolved: ResolvedScenario) -> float:
    """The jobs that other jobs enqueue, if all succeed."""
    return sum(resolved.workflows.following(arrivals_by_type(resolved))) if resolved.workflows else 0


def _horizon(resolved: ResolvedScenario) -> float:
    return min(time for time in (resolved.scenario.duration, resolved.scenario.until, math.inf) if time is not None)


def arrival_span(resolved: ResolvedScenario) -> float:
    """About how long jobs keep arriving."""
    scenario = resolved.scenario
    ends = [
        resolved.trace.last_arrival if resolved.trace else 0.0,
        *(i.at for i in scenario.incidents if isinstance(i, Inject)),
    ]
    if rate := sum(mean_rate(job_type) for job_type in resolved.job_types):
        ends.append(
            min(
                scenario.duration or math.inf,
                _time_to_generate(resolved, scenario.jobs, rate) if scenario.jobs else math.inf,
            )
        )
    return max(ends) if scenario.until is None else min(max(ends), scenario.until)


def _generation_end(resolved: ResolvedScenario) -> float:
    """A little before the last generated job is due, so that it has not come yet whatever the draws."""
    rate, jobs = sum(mean_rate(job_type) for job_type in resolved.job_types), generated_jobs(resolved)[0]
    end = _time_to_generate(resolved, max(jobs - 4 * math.sqrt(jobs), 0), rate) if rate else 0.0
    return min(time for time in (end, resolved.scenario.duration, resolved.scenario.until) if time is not None)


def stream_end(resolved: ResolvedScenario) -> float:
    """About when the last job arrives that is no inject. A profile or a surge can make that well before the end."""
    if not resolved.generates and not resolved.trace:
        return arrival_span(resolved)
    end = max(resolved.trace.last_arrival if resolved.trace else 0.0, _generation_end(resolved))
    return min(end, resolved.scenario.until or math.inf, MAX_SECONDS)


def sure_to_be_in_flight(resolved: ResolvedScenario) -> tuple[float, KeyPath]:
    """The most jobs that one key alone puts in flight at once, however quick the workers, and that key."""
    scenario = resolved.scenario
    counts: dict[KeyPath, float] = {("scenario",): 0}
    for index, incident in enumerate(scenario.incidents):
        if isinstance(incident, Inject) and incident.at <= (scenario.until or math.inf):
            counts["scenario", "incidents", index, "count"] = incident.count
    piling = [index for index, each in enumerate(resolved.job_types) if each.rate and (each.burst > 1 or each.delay)]
    end = _generation_end(resolved) if piling else 0
    for index in piling:
        job_type = resolved.job_types[index]
        own = _generated_by([(job_type, stretches(resolved, index))], end)[0]
        counts["scenario", "job_types", index, "burst"] = min(job_type.burst, own)
        # However they are spread, one stretch of time as long as the delay has this many.
        delay = job_type.delay if isinstance(job_type.delay, int | float) else mean_duration(job_type.delay, end)
        counts["scenario", "job_types", index, "delay"] = own * delay / (end + delay or 1)
    for index, stages in resolved.workflows.stages.items():
        for place, (_, count) in enumerate(stages):
            counts["scenario", "job_types", index, "then", place, "count"] = count
    path = max(counts, key=counts.__getitem__)
    return counts[path], path
