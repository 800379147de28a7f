"""A world's sources of jobs, as the tables that the kernel draws a workload from."""

import hashlib
import math
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER, NONE, UNLIMITED, Dist, Source
from engine.kernel.tables import WORKLOAD_TABLES
from engine.planning.arrivals import expected_jobs, profile_time, stretches
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.durations import Duration, Empirical, Exponential, Lognormal, Pareto, Uniform
from engine.spec.incidents import Inject, Surge
from engine.spec.scenario import JobType
from engine.spec.values import microseconds

Fields = dict[str, Any]


def salt(*identity: object) -> int:
    """What a source's draws are addressed by. It comes from names and times, so adding a source moves no other."""
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest(), "little", signed=True)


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
    """Worlds that are equal in this meet the same jobs."""
    scenario = resolved.scenario
    arriving = tuple(incident for incident in scenario.incidents if isinstance(incident, Surge | Inject))
    times = (scenario.duration, scenario.warmup, scenario.until)
    return scenario.seed, scenario.jobs, times, resolved.job_types, resolved.trace and resolved.trace.identity, arriving


def source_tables(resolved: ResolvedScenario) -> dict[str, NDArray[Any]]:
    """Every workload table but the arrivals themselves."""
    scenario = resolved.scenario
    salts = incident_salts(resolved)
    stretch_rows: list[Fields] = []
    profile_sums: list[float] = []
    sources, surges = [], {}
    for index, job_type in enumerate(resolved.job_types):
        if not job_type.rate:
            continue
        common = _generated(index, job_type, profile_sums)
        for surge, rows in _stretches_by_source(resolved, index).items():
            source = common | {"first_stretch": len(stretch_rows)}
            stretch_rows += rows
            if surge is None:
                sources.append(source | {"salt": salt("type", job_type.name)})
            else:
                surges[surge] = source | {"salt": salts[surge], "of_incident": True}
    if resolved.trace:
        sources.append({"kind": Source.TRACE, "salt": salt("trace"), "count": len(resolved.trace)})
    for index, incident in enumerate(scenario.incidents):
        if isinstance(incident, Inject):
            where = {"type": resolved.type_of_incident[index], "at_us": microseconds(incident.at), "of_incident": True}
            where["max_attempts"] = incident.max_attempts or 0
            where["duration_us"] = NONE if incident.duration is None else microseconds(incident.duration)
            sources.append({"kind": Source.INJECT, "salt": salts[index], "count": incident.count} | where)
        elif index in surges:
            sources.append(surges[index])
    empirical: list[int] = []
    dists = [
        _dist(time, empirical) for each in resolved.job_types for time in (each.duration, each.fault_duration or 0)
    ]
    expected = expected_jobs(resolved)
    workload = {
        "source_count": len(sources),
        "type_count": len(resolved.job_types),
        "capacity": int(expected + 6 * math.sqrt(expected)) + 2,
        "quota": scenario.jobs or UNLIMITED,
        "until_us": or_never(scenario.until),
        "duration_us": or_never(scenario.duration),
        "stop_us": min(or_never(scenario.duration), or_never(scenario.until) + 1),
        "warmup_us": microseconds(scenario.warmup),
    }
    trace = np.zeros(len(resolved.trace or ()), WORKLOAD_TABLES["trace"].dtype)
    if resolved.trace:
        resolved.trace.fill(trace, resolved.type_names)
    tables: dict[str, list[Fields]] = {
        "workload": [workload],
        "sources": sources,
        "stretches": stretch_rows,
        "dists": dists,
    }
    return {name: WORKLOAD_TABLES[name].rows(table) for name, table in tables.items()} | {
        "source_heap": WORKLOAD_TABLES["source_heap"].empty(len(sources) + 2),
        "profile_sums": np.array(profile_sums, np.float64),
        "trace": trace,
        "trace_order": resolved.trace.trace.order.copy() if resolved.trace else np.empty(0, np.int32),
        "empirical": np.array(empirical, np.int64),
        "measured_of_type": np.empty(len(resolved.job_types), np.int64),
    }


def _generated(index: int, job_type: JobType, profile_sums: list[float]) -> Fields:
    source: Fields = {"kind": getattr(Source, job_type.arrivals.upper()), "type": index, "burst": job_type.burst}
    if profile := job_type.profile:
        parts = len(profile.factors)
        source |= {"first_part": len(profile_sums), "part_count": parts, "part_us": profile.period * 1e6 / parts}
        profile_sums += profile.sums
    return source


def _stretches_by_source(resolved: ResolvedScenario, index: int) -> dict[int | None, list[Fields]]:
    """The type's own source, under None, and the one that each surge adds on top of those listed before it."""
    job_type = resolved.job_types[index]
    gap_us = min(1e6 * job_type.burst / (job_type.rate or 1), 1e30)
    rows: dict[int | None, list[Fields]] = {None: []}
    positions: dict[int, float] = {}
    for stretch in stretches(resolved, index):
        times = {"start_us": microseconds(stretch.start), "end_us": or_never(stretch.end), "kept": stretch.kept}
        rows[None].append(times | {"gap_us": gap_us})
        start_us, end_us = (profile_time(job_type.profile, time) * 1e6 for time in (stretch.start, stretch.end))
        for surge, added in _added_rates(stretch.raised_by):
            position, surge_gap_us = positions.get(surge, 0.0), gap_us / added
            rows.setdefault(surge, []).append(
                times | {"gap_us": surge_gap_us, "origin_us": start_us - position * surge_gap_us}
            )
            positions[surge] = position + (end_us - start_us) / surge_gap_us
    for surge in positions:
        rows[surge].append({"start_us": NEVER, "end_us": NEVER})
    return rows


def _added_rates(factors: dict[int, float]) -> Iterator[tuple[int, float]]:
    beneath = 1.0
    for surge, factor in factors.items():
        yield surge, min(beneath * (factor - 1), 1e30)
        beneath *= factor


def _dist(duration: Duration, empirical: list[int]) -> Fields:
    match duration:
        case Uniform():
            return {"kind": Dist.UNIFORM, "scale_us": duration.min * 1e6, "spread": (duration.max - duration.min) * 1e6}
        case Exponential():
            return {"kind": Dist.EXPONENTIAL, "scale_us": duration.mean * 1e6}
        case Lognormal():
            return {"kind": Dist.LOGNORMAL, "scale_us": duration.p50 * 1e6, "spread": duration.sigma}
        case Pareto():
            return {
                "kind": Dist.PARETO,
                "scale_us": duration.min * 1e6,
                "spread": duration.shape,
                "mass": duration.mass,
            }
        case Empirical():
            first = len(empirical)
            empirical += map(microseconds, duration.values)
            return {"kind": Dist.EMPIRICAL, "first_value": first, "value_count": len(duration.values)}
    return {"kind": Dist.CONSTANT, "scale_us": microseconds(duration)}
