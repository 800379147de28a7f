"""An editable scenario that resembles a trace, and the figures that show how well."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from engine.arrivals import mean_rate
from engine.estimates import arrival_rates, duration_quantile, mean_duration
from engine.spec.durations import Duration
from engine.spec.parsing import parse
from engine.spec.scenario import Scenario
from engine.spec.values import MAX_SECONDS
from engine.traces.trace import UNKNOWN, Trace, grouped, slice_means
from engine.units import counted, show_share
from engine.world import World

Data = dict[str, Any]
Seconds = NDArray[np.float64]

MOST_TYPES = 30
HIGHEST_RATE = 1e6  # Any faster, and the jobs arrived all at once.
DAY = 86_400
PROFILE_PARTS = (24, 12, 8, 6, 4, 3, 2)
LEAST_JOBS_IN_A_PART = 10
LEAST_JOBS_FOR_A_SHAPE = 30
STUBBORN_FAILURES = 3
MOST_CLUMPING = 3
BUSY_SHARE = 0.8
MOST_WORKERS = 100_000
CHART_STEPS = 96
PERCENTILES = (1, *range(5, 96, 5), 98, 99)
_SHARES = (np.arange(400) + 0.5) / 400


class Fit(BaseModel, frozen=True):
    scenario: Data
    notes: list[str]  # The first is about the workers.
    times: list[float]  # Where each step of the rates begins.
    recorded_rates: list[float]
    fitted_rates: list[float]
    percentiles: list[int]
    recorded_durations: list[float]
    fitted_durations: list[float]


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def fit(trace: Trace) -> Fit:
    """The trace must be in order of arrival, as one from a file is."""
    at_us = trace.at_us - trace.at_us[0]
    # n arrivals enclose only n - 1 gaps.
    span = min(float(f"{at_us[-1] / 1e6 * len(trace) / max(len(trace) - 1, 1):.7g}"), MAX_SECONDS)
    if len(trace) > span * HIGHEST_RATE:
        span = 0
    tick = int(np.gcd.reduce(at_us[:100_000])) / 1e6
    names, group = _groups(trace)
    known = trace.duration_us != UNKNOWN
    job_types, incidents = [], []
    for name, jobs in zip(names, grouped(np.arange(len(trace)), group, len(names)), strict=True):
        job_type: Data = {"name": name}
        if span:
            job_type |= _arrivals(at_us[jobs] / 1e6, span, tick)
        else:
            incidents.append({"kind": "inject", "at": 0, "type": name, "count": len(jobs)})
        timed = trace.duration_us[jobs[known[jobs]] if known[jobs].any() else known]
        job_type["duration"] = _duration(np.sort(timed) / 1e6) if len(timed) else 1
        job_types.append(job_type | _failures(trace.failures[jobs], trace.failed[jobs]))
    data: Data = (
        {"duration": span, "job_types": job_types} if span else {"job_types": job_types, "incidents": incidents}
    )
    world = World(parse(Scenario, data))
    workers = _workers(world)
    notes = [f"A trace does not say how many workers there were. {counted(workers, 'slot')} would be at most "
             f"{show_share(BUSY_SHARE)} busy at the fitted rates; put in your own."]  # fmt: skip
    if not known.any():
        notes.append("The trace has no durations, so every job takes 1 s. Put in a distribution.")
    if len(names) < len(trace.types):
        notes.append(f'The {counted(len(trace.types) - len(names) + 1, "rarest job type")} are one: "{names[-1]}".')
    if world.generates and _clumping(at_us, world) > MOST_CLUMPING:
        notes.append(
            "The recorded jobs come in clumps that the fitted rates smooth over, so waits in the fitted scenario will "
            "be too short. Replay the trace to size a pool."
        )
    times, rates = arrival_rates(world, CHART_STEPS)
    recorded = _counts(at_us / 1e6, times[1], CHART_STEPS)
    durations = trace.duration_us[known] / 1e6
    return Fit(
        scenario=data | {"pools": [{"workers": workers}]},
        notes=notes,
        times=times,
        recorded_rates=[_rounded(count / times[1]) for count in recorded],
        fitted_rates=[_rounded(sum(column)) for column in zip(*rates.values(), strict=True)],
        percentiles=list(PERCENTILES) if len(durations) else [],
        recorded_durations=np.percentile(durations, PERCENTILES, method="inverted_cdf") if len(durations) else [],
        fitted_durations=_percentiles(world, np.bincount(group)) if len(durations) else [],
    )


def _counts(at: Seconds, width: float, steps: int) -> NDArray[np.intp]:
    return np.bincount(np.minimum(at / width, steps - 1).astype(np.intp), minlength=steps)


def _clumping(at_us: NDArray[np.int64], world: World) -> float:
    """The variance of the recorded counts about the fitted ones, over what the fitted arrivals would have."""
    steps = min(max(len(at_us) // LEAST_JOBS_IN_A_PART, 2), 10 * CHART_STEPS)
    times, rates = arrival_rates(world, steps)
    expected = np.array(list(rates.values())) * times[1]
    variance = np.dot([each.burst for each in world.job_types], expected).sum()
    return float(((_counts(at_us / 1e6, times[1], steps) - expected.sum(0)) ** 2).sum() / variance)


def _groups(trace: Trace) -> tuple[list[str], NDArray[np.intp]]:
    """The scenario's job types, commonest first, and the one that each job falls under."""
    ranked = sorted(range(len(trace.types)), key=lambda index: -trace.totals[index].jobs)
    places: dict[str, int] = {}
    place_of = np.empty(len(ranked), np.intp)
    for rank, index in enumerate(ranked):
        is_rare = len(ranked) > MOST_TYPES and rank >= MOST_TYPES - 1
        place_of[index] = places.setdefault("other jobs" if is_rare else trace.types[index] or "job", len(places))
    return list(places), place_of[trace.type]


def _arrivals(at: Seconds, span: float, tick: float) -> Data:
    gaps = np.diff(at)
    if len(at) >= LEAST_JOBS_FOR_A_SHAPE and at[-1] - at[0] > 0.9 * span and gaps.std() < 0.1 * gaps.mean():
        return {"rate": _rounded(len(at) / span), "arrivals": "constant"}
    # A coarse clock gives jobs the same time by chance alone, and those are no burst.
    in_a_tick = len(at) / span * tick
    by_chance = in_a_tick / -math.expm1(-in_a_tick) if in_a_tick else 1
    burst = max(round(len(at) / (1 + int(np.count_nonzero(gaps))) / by_chance), 1)
    return _profile(at, span, burst) | ({"burst": burst} if burst > 1 else {})


def _profile(at: Seconds, span: float, burst: int) -> Data:
    """Daily if the trace covers a day, and otherwise over its length. None unless chance cannot explain it."""
    flat = {"rate": _rounded(len(at) / span)}
    parts = next((parts for parts in PROFILE_PARTS if len(at) / burst >= parts * LEAST_JOBS_IN_A_PART), 0)
    if not parts:
        return flat
    period = DAY if span > 0.99 * DAY else span
    width = period / parts
    counts = _counts(at % period, width, parts)
    watched = span // period * width + np.clip(span % period - width * np.arange(parts), 0, width)
    expected = watched * len(at) / span
    chi_squared = float(((counts - expected) ** 2 / expected).sum()) / burst
    if chi_squared < parts + 4 * math.sqrt(2 * parts):
        return flat
    rates = counts / watched
    factors = [_rounded(factor) for factor in rates / rates.mean()]
    return {"rate": _rounded(rates.mean()), "profile": {"period": period, "factors": factors}}


def _duration(ordered: Seconds) -> float | Data:
    """A named distribution where one matches the body, the mean and the tail. Otherwise the values themselves."""
    if ordered[0] == ordered[-1]:
        return float(ordered[0])
    p50, p95, p99 = (_rounded(value) for value in np.percentile(ordered, [50, 95, 99]))
    candidates: list[Data] = [
        {"dist": "exponential", "mean": _rounded(ordered.mean())},
        {"dist": "uniform", "min": _rounded(ordered[0]), "max": _rounded(ordered[-1])},
        *([{"dist": "lognormal", "p50": p50, "p95": p95}] if p50 >= 1e-6 else []),
    ]
    for candidate in candidates if len(ordered) >= LEAST_JOBS_FOR_A_SHAPE else ():
        duration: Duration = TypeAdapter(Duration).validate_python(candidate)
        distance = np.abs(np.searchsorted(ordered, _quantiles(duration)) / len(ordered) - _SHARES).max()
        if (
            distance < 0.02 + 1 / math.sqrt(len(ordered))
            and math.isclose(mean_duration(duration), ordered.mean(), rel_tol=0.02)
            and math.isclose(duration_quantile(duration, 0.99), p99, rel_tol=0.1)
        ):
            return candidate
    return {"dist": "empirical", "values": list(slice_means(ordered))}


def _quantiles(duration: Duration) -> list[float]:
    return [duration_quantile(duration, share) for share in _SHARES.tolist()]


def _failures(failures: NDArray[np.int32], failed: NDArray[np.bool_]) -> Data:
    def rate(among: NDArray[np.bool_]) -> float:
        count = int(failures[among].sum())
        return count and count / (count + int(np.count_nonzero(among & ~failed)))

    # Jobs that fail again and again, far more of them than chance would give, can never succeed.
    stubborn = failed & (failures >= STUBBORN_FAILURES)
    if rate(~stubborn) ** STUBBORN_FAILURES > stubborn.mean() / 3:
        stubborn[:] = False
    found = {"fail_rate": rate(~stubborn), "poison_rate": float(stubborn.mean())}
    return {key: _rounded(share) for key, share in found.items() if share}


def _workers(world: World) -> int:
    _, rates = arrival_rates(world, CHART_STEPS)
    seconds = [mean_duration(each.duration) / max(1 - each.fail_rate, 0.2) for each in world.job_types]
    mean = sum(mean_rate(each) * time for each, time in zip(world.job_types, seconds, strict=True))
    peak = float(np.dot(seconds, list(rates.values())).max()) if world.generates else 0
    return min(max(math.ceil(max(mean, peak) / BUSY_SHARE), 1), MOST_WORKERS)


def _percentiles(world: World, jobs: NDArray[np.intp]) -> list[float]:
    values = np.concatenate([_quantiles(each.duration) for each in world.job_types])
    found = np.percentile(values, PERCENTILES, weights=np.repeat(jobs, len(_SHARES)), method="inverted_cdf")
    return [_rounded(value) for value in found]


def starting_point(fitted: Fit, source: Data | None = None) -> Data:
    """An experiment on the fitted scenario or, given the trace's `source`, one that replays it on the same workers."""
    if source is None:
        return {"description": " ".join(fitted.notes), "scenario": fitted.scenario}
    return {"description": fitted.notes[0], "scenario": {"trace": source, "pools": fitted.scenario["pools"]}}
