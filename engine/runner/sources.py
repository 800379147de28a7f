"""A scenario's sources of jobs, as the tables that the kernel draws a workload from."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property, partial

import numpy as np

from engine.kernel.codes import NEVER, NONE, UNLIMITED, Dist, SourceKind
from engine.kernel.state.workload import Distribution, Source, Stretch, Workload
from engine.planning.arrivals import enqueued_jobs, generated_jobs, listed_jobs, profile_time, stream_end, stretches
from engine.planning.distributions import duration_quantile
from engine.planning.periodic import burst_share
from engine.planning.resolved_scenario import ResolvedScenario
from engine.runner.arrays import Rows, as_array, dtype_of, joined
from engine.runner.salts import key_number, salt
from engine.runner.trace_tables import trace_tables
from engine.spec.durations import Duration, Empirical, Exponential, Lognormal, Pareto, Uniform
from engine.spec.incidents import Inject, Surge
from engine.spec.values import microseconds


def incident_salts(resolved: ResolvedScenario) -> list[int]:
    seen: Counter[Hashable] = Counter()
    salts = []
    for index, incident in enumerate(resolved.scenario.incidents):
        target = None
        if index in resolved.type_of_incident:
            target = resolved.type_names[resolved.type_of_incident[index]]
        elif index in resolved.dependency_of_incident:
            target = resolved.dependency_names[resolved.dependency_of_incident[index]]
        identity = (incident.kind, microseconds(incident.at), target)
        seen[identity] += 1
        salts.append(salt(*identity, seen[identity]))
    return salts


def or_never(seconds: float | None) -> int:
    return NEVER if seconds is None or math.isinf(seconds) else microseconds(seconds)


def workload_identity(resolved: ResolvedScenario) -> Hashable:
    """Scenarios that are equal in this meet the same jobs."""
    scenario = resolved.scenario
    arriving = tuple(incident for incident in scenario.incidents if isinstance(incident, Surge | Inject))
    times = (scenario.duration, scenario.warmup, scenario.until)
    return scenario.seed, scenario.jobs, times, resolved.job_types, resolved.trace and resolved.trace.identity, arriving


class WorkloadTables:
    """`workload` and `tables` are what the kernel needs to draw any replication. `injects` follow the scenario's."""

    def __init__(self, resolved: ResolvedScenario, injects: Rows | None = None) -> None:
        self._resolved, scenario = resolved, resolved.scenario
        self._stretches: list[Stretch] = []
        self._profile_sums: list[float] = []
        self._empirical: list[int] = []
        own = self._sources()
        added = np.empty(0, dtype_of(Source)) if injects is None else injects
        sources = joined(as_array(Source, own), added, as_array(Source, [Source(kind=NONE)]))
        drawn = [(each.duration, each.fault_duration or 0, each.delay, each.units) for each in resolved.job_types]
        distributions = [self._distribution(time) for of_type in drawn for time in of_type]
        self.tables: dict[str, Rows] = {
            "sources": sources,
            "stretches": as_array(Stretch, self._stretches),
            "profile_sums": np.array(self._profile_sums, np.float64),
            **trace_tables(resolved),
            "distributions": as_array(Distribution, distributions),
            "empirical": np.array(self._empirical, np.int64),
        }
        self.expected_jobs = generated_jobs(resolved)[0] + listed_jobs(resolved) + int(added["count"].sum())
        self.enqueued_jobs = enqueued_jobs(resolved)
        self.has_bursts = any(source.burst > 1 or source.end_us for source in own)
        arriving = {source.type for source in own if source.kind != SourceKind.TRACE} | {*added["type"].tolist()}
        traced = set(resolved.trace.names if resolved.trace else ())
        arriving |= resolved.workflows.enqueued | {n for n, name in enumerate(resolved.type_names) if name in traced}
        delays = [duration_quantile(resolved.job_types[index].delay, 1e-3) for index in arriving]
        self.workload = Workload(
            seed=scenario.seed,
            source_count=len(sources) - 1,
            type_count=len(resolved.job_types),
            max_generated=scenario.jobs or UNLIMITED,
            duration_us=or_never(scenario.duration),
            until_us=or_never(scenario.until),
            warmup_us=microseconds(scenario.warmup),
            min_end_us=microseconds(_min_end(resolved)),
            has_lognormals=any(isinstance(each.duration, Lognormal) for each in resolved.job_types),
            min_delay_us=microseconds(min(delays, default=0)),
        )

    @cached_property
    def expected_end_us(self) -> int:
        return microseconds(stream_end(self._resolved))

    def _sources(self) -> list[Source]:
        """In their order within an instant: the job types' streams, the trace, and then incidents as listed."""
        resolved, salts = self._resolved, incident_salts(self._resolved)
        sources, surges = [], {}
        for index, job_type in enumerate(resolved.job_types):
            for surge, source in self._streams(index) if job_type.rate else ():
                if surge is None:
                    source.salt = salt("type", job_type.name)
                    sources.append(source)
                else:
                    source.salt, source.of_incident = salts[surge], True
                    source.job_key = key_number(vars(resolved.scenario.incidents[surge])["key"])
                    surges[surge] = source
        if trace := resolved.trace:
            end_us = max(microseconds(trace.last_arrival), 1) if trace.how.resample else 0
            sources.append(Source(kind=SourceKind.TRACE, salt=salt("trace"), count=len(trace.trace), end_us=end_us))
        for index, incident in enumerate(resolved.scenario.incidents):
            if isinstance(incident, Inject):
                source = Source(
                    kind=SourceKind.INJECT,
                    type=resolved.type_of_incident[index],
                    salt=salts[index],
                    at_us=microseconds(incident.at),
                    count=incident.count,
                    duration_us=NONE if incident.duration is None else microseconds(incident.duration),
                    max_attempts=incident.max_attempts or 0,
                    job_key=key_number(incident.key),
                    of_incident=True,
                    unmeasured=not incident.measured,
                )
                sources.append(source)
            elif index in surges:
                sources.append(surges[index])
        return sources

    def _streams(self, index: int) -> Iterator[tuple[int | None, Source]]:
        job_type, first_part = self._resolved.job_types[index], len(self._profile_sums)
        profile = job_type.profile
        self._profile_sums += profile.sums if profile else ()
        for surge, rows in _stretches_by_source(self._resolved, index).items():
            source = Source(kind=SourceKind.named(job_type.arrivals), type=index, burst=job_type.burst)
            source.share = burst_share(job_type)
            source.first_stretch = len(self._stretches)
            self._stretches += rows
            if profile:
                source.first_part, source.part_count = first_part, len(profile.factors)
                source.part_us = profile.period * 1e6 / source.part_count
            yield surge, source

    def _distribution(self, time: Duration) -> Distribution:
        match time:
            case Uniform():
                return Distribution(kind=Dist.UNIFORM, scale_us=time.min * 1e6, spread=(time.max - time.min) * 1e6)
            case Exponential():
                return Distribution(kind=Dist.EXPONENTIAL, scale_us=time.mean * 1e6)
            case Lognormal():
                return Distribution(kind=Dist.LOGNORMAL, scale_us=time.p50 * 1e6, spread=time.sigma)
            case Pareto():
                return Distribution(kind=Dist.PARETO, scale_us=time.min * 1e6, spread=time.shape, mass=time.mass)
            case Empirical():
                first = len(self._empirical)
                self._empirical += map(microseconds, time.values)
                return Distribution(kind=Dist.EMPIRICAL, first_value=first, value_count=len(time.values))
        return Distribution(kind=Dist.CONSTANT, scale_us=microseconds(time))


def _min_end(resolved: ResolvedScenario) -> float:
    """Workers are there, and cost, for the whole `duration`, whenever a cron line or a profile brings its last job."""
    scenario = resolved.scenario
    ends = [end for end in (scenario.duration, scenario.until) if end is not None]
    return min(ends, default=0) if resolved.generates else 0


def _stretches_by_source(resolved: ResolvedScenario, index: int) -> dict[int | None, list[Stretch]]:
    """The type's own source, under None, and the one that each surge adds on top of those listed before it."""
    job_type = resolved.job_types[index]
    gap_us = min(1e6 * job_type.burst * burst_share(job_type) / (job_type.rate or 1), 1e30)
    rows: dict[int | None, list[Stretch]] = {None: []}
    positions: dict[int, float] = {}
    for stretch in stretches(resolved, index):
        then = partial(Stretch, start_us=microseconds(stretch.start), end_us=or_never(stretch.end), kept=stretch.kept)
        rows[None].append(then(gap_us=gap_us))
        start_us, end_us = (profile_time(job_type.profile, time) * 1e6 for time in (stretch.start, stretch.end))
        for surge, added in _added_rates(stretch.raised_by):
            position, surge_gap_us = positions.get(surge, 0.0), gap_us / added
            rows.setdefault(surge, []).append(then(gap_us=surge_gap_us, origin_us=start_us - position * surge_gap_us))
            positions[surge] = position + (end_us - start_us) / surge_gap_us
    for surge in positions:
        rows[surge].append(Stretch(start_us=NEVER, end_us=NEVER))
    return rows


def _added_rates(factors: dict[int, float]) -> Iterator[tuple[int, float]]:
    beneath = 1.0
    for surge, factor in factors.items():
        yield surge, min(beneath * (factor - 1), 1e30)
        beneath *= factor
