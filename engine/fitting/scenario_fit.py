"""An editable scenario that resembles a trace, and the figures that show how well."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from engine.fitting.arrival_fit import MIN_JOBS_FOR_A_SHAPE, Data, counts_in, fit_arrivals, rounded
from engine.fitting.fit_check import FitCheck, Seconds, check_fit, even_values
from engine.planning.arrivals import mean_rate
from engine.planning.distributions import duration_quantile, mean_duration
from engine.planning.estimates import arrival_rates
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.durations import Duration
from engine.spec.parsing import parse
from engine.spec.scenario import Scenario
from engine.spec.values import MAX_SECONDS
from engine.traces.clock import tick_of
from engine.traces.history import UNKNOWN
from engine.traces.trace import MAX_SAMPLE_VALUES, Trace, grouped, slice_means
from engine.units import counted, show_share

MAX_TYPES = 30
HIGHEST_RATE = 1e6  # Any faster, and the jobs arrived all at once.
STUBBORN_FAILURES = 3
BUSY_SHARE = 0.8
MAX_WORKERS = 100_000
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
    resample: float | None = None  # The length of the trace's stretches, where `scenario` does not queue like it.
    wait_ratio: float | None = None  # The chosen kind's wait over the replay's, where they differ most.
    is_alike: bool = False  # The chosen kind was checked, and passed.


def fit(trace: Trace) -> Fit:
    """The trace must be in order of arrival, as one from a file is."""
    at_us = trace.at_us - trace.at_us[0]
    # n arrivals enclose only n - 1 gaps.
    span = min(float(f"{at_us[-1] / 1e6 * len(trace) / max(len(trace) - 1, 1):.7g}"), MAX_SECONDS)
    if len(trace) > span * HIGHEST_RATE:
        span = 0
    tick = tick_of(at_us) / 1e6
    names, group = _groups(trace)
    known = trace.duration_us != UNKNOWN
    members = grouped(np.arange(len(trace)), group, len(names))
    work: list[Data] = []
    for jobs in members:
        timed = trace.duration_us[jobs[known[jobs]] if known[jobs].any() else known]
        duration = _duration(np.sort(timed) / 1e6) if len(timed) else 1
        work.append({"duration": duration} | _failures(trace.failures[jobs], trace.failed[jobs]))

    def scenario(joins_near: bool) -> Data:
        job_types = [
            {"name": name} | (fit_arrivals(at_us[jobs] / 1e6, span, tick, joins_near) if span else {}) | rest
            for name, jobs, rest in zip(names, members, work, strict=True)
        ]
        if span:
            return {"duration": span, "job_types": job_types}
        counts = zip(names, map(len, members), strict=True)
        incidents = [{"kind": "inject", "at": 0, "type": name, "count": count} for name, count in counts]
        return {"job_types": job_types, "incidents": incidents}

    plain, joined = scenario(joins_near=False), scenario(joins_near=True)
    data, like = _closest_fit(trace, [plain] if plain == joined else [plain, joined])
    resolved = ResolvedScenario(parse(Scenario, data))
    workers = min(max(math.ceil(max(_busy_slots(resolved)) / BUSY_SHARE), 1), MAX_WORKERS)
    notes = [f"A trace does not say how many workers there were. {counted(workers, 'slot')} would be at most "
             f"{show_share(BUSY_SHARE)} busy at the fitted rates; put in your own."]  # fmt: skip
    if not known.any():
        notes.append("The trace has no durations, so every job takes 1 s. Put in a distribution.")
    if len(names) < len(trace.types):
        notes.append(f'The {counted(len(trace.types) - len(names) + 1, "rarest job type")} are one: "{names[-1]}".')
    if like and not like.is_alike:
        notes.append(
            "The recorded jobs have a pattern that the fit misses, such as clumps or a trend, so on a busy pool its "
            f"waits will be too {'short' if like.ratio < 1 else 'long'}. Replay the trace to size a pool."
        )
    times, rates = arrival_rates(resolved, CHART_STEPS)
    recorded = counts_in(at_us / 1e6, times[1], CHART_STEPS)
    durations = trace.duration_us[known] / 1e6
    return Fit(
        scenario=data | {"pools": [{"workers": workers}]},
        notes=notes,
        times=times,
        recorded_rates=[rounded(count / times[1]) for count in recorded],
        fitted_rates=[rounded(sum(column)) for column in zip(*rates.values(), strict=True)],
        percentiles=list(PERCENTILES) if len(durations) else [],
        recorded_durations=np.percentile(durations, PERCENTILES, method="inverted_cdf") if len(durations) else [],
        fitted_durations=_percentiles(resolved, np.bincount(group)) if len(durations) else [],
    )


def _closest_fit(trace: Trace, choices: list[Data]) -> tuple[Data, FitCheck | None]:
    """The first scenario, unless jobs wait clearly more like the recorded ones in another."""
    scenarios = [ResolvedScenario(parse(Scenario, data)) for data in choices]
    mean, peak = (slots / BUSY_SHARE for slots in _busy_slots(scenarios[0]))
    if len(trace) < MIN_JOBS_FOR_A_SHAPE or not mean:
        return choices[0], None
    pools = sorted({rounded(slots) for slots in (mean, max(mean, peak), max(mean, peak, 1))})
    at, durations = (trace.at_us - trace.at_us[0]) / 1e6, trace.duration_us / 1e6
    if (unknown := trace.duration_us == UNKNOWN).any():
        means = np.array([mean_duration(each.duration) for each in scenarios[0].job_types])
        durations = np.where(unknown, means[_groups(trace)[1]], durations)
    found = [check_fit(at, durations, each.job_types, choices[0]["duration"], pools) for each in scenarios]
    best = -1 if found[-1].distance * 1.1 < found[0].distance else 0
    return choices[best], found[best]


def _groups(trace: Trace) -> tuple[list[str], NDArray[np.intp]]:
    """The scenario's job types, commonest first, and the one that each job falls under."""
    ranked = sorted(range(len(trace.types)), key=lambda index: -trace.totals[index].jobs)
    places: dict[str, int] = {}
    place_of = np.empty(len(ranked), np.intp)
    for rank, index in enumerate(ranked):
        is_rare = len(ranked) > MAX_TYPES and rank >= MAX_TYPES - 1
        place_of[index] = places.setdefault("other jobs" if is_rare else trace.types[index] or "job", len(places))
    return list(places), place_of[trace.type]


def _duration(ordered: Seconds) -> float | Data:
    """A named distribution where one matches the body, the mean and the tail. Otherwise the values themselves."""
    if ordered[0] == ordered[-1]:
        return float(ordered[0])
    p50, p95, p99 = (rounded(value) for value in np.percentile(ordered, [50, 95, 99]))
    candidates: list[Data] = [
        {"dist": "exponential", "mean": rounded(ordered.mean())},
        {"dist": "uniform", "min": rounded(ordered[0]), "max": rounded(ordered[-1])},
        *([{"dist": "lognormal", "p50": p50, "p95": p95}] if p50 >= 1e-6 else []),
    ]
    for candidate in candidates if len(ordered) >= MIN_JOBS_FOR_A_SHAPE else ():
        duration: Duration = TypeAdapter(Duration).validate_python(candidate)
        distance = np.abs(np.searchsorted(ordered, even_values(duration, len(_SHARES))) / len(ordered) - _SHARES).max()
        if (
            distance < 0.02 + 1 / math.sqrt(len(ordered))
            and math.isclose(mean_duration(duration), ordered.mean(), rel_tol=0.02)
            and math.isclose(duration_quantile(duration, 0.99), p99, rel_tol=0.1)
            # Waits grow with the mean square, which a few very long jobs can make.
            and np.mean(ordered**2) < 1.25 * np.mean(even_values(duration, min(len(ordered), MAX_SAMPLE_VALUES)) ** 2)
        ):
            return candidate
    return {"dist": "empirical", "values": list(slice_means(ordered))}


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


def _busy_slots(resolved: ResolvedScenario) -> tuple[float, float]:
    """On average, and at the peak."""
    _, rates = arrival_rates(resolved, CHART_STEPS)
    seconds = [mean_duration(each.duration) / max(1 - each.fail_rate, 0.2) for each in resolved.job_types]
    mean = sum(mean_rate(each) * time for each, time in zip(resolved.job_types, seconds, strict=True))
    # The profile of an even type only sets its first arrival.
    rows = [
        [mean_rate(each)] * CHART_STEPS if each.arrivals == "constant" else rates[each.name]
        for each in resolved.job_types
    ]
    return mean, float(np.dot(seconds, rows).max()) if resolved.generates else 0


def _percentiles(resolved: ResolvedScenario, jobs: NDArray[np.intp]) -> list[float]:
    values = np.concatenate([even_values(each.duration, len(_SHARES)) for each in resolved.job_types])
    found = np.percentile(values, PERCENTILES, weights=np.repeat(jobs, len(_SHARES)), method="inverted_cdf")
    return [rounded(value) for value in found]


def starting_point(fitted: Fit, source: Data, replay: bool = False) -> Data:
    """An experiment on the chosen kind of fit, or one that replays the trace at `source` on the same workers."""
    pools = fitted.scenario["pools"]
    if replay:
        return {"description": fitted.notes[0], "scenario": {"trace": source, "pools": pools}}
    resampled = {"trace": source | {"resample": fitted.resample}, "pools": pools}
    return {"description": " ".join(fitted.notes), "scenario": resampled if fitted.resample else fitted.scenario}
