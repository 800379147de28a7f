"""The keys of a job type that say when its jobs arrive: rate, spacing, burst and profile."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

Data = dict[str, Any]
Seconds = NDArray[np.float64]

DAY = 86_400
PROFILE_PARTS = (24, 12, 8, 6, 4, 3, 2)
MIN_JOBS_IN_A_PART = 10
MIN_JOBS_FOR_A_SHAPE = 30
MIN_BEATS = 5
MAX_PHASES = 60


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def counts_in(at: Seconds, width: float, steps: int) -> NDArray[np.intp]:
    return np.bincount(np.minimum(at / width, steps - 1).astype(np.intp), minlength=steps)


def fit_arrivals(at: Seconds, span: float, tick: float, joins_near: bool, most_factors: int) -> Data:
    """A burst is jobs with the same time or, with `joins_near`, far closer to each other than to the rest."""
    gaps = np.diff(at, prepend=-np.inf)
    within = _gap_within_bursts(gaps, span / len(at)) if joins_near else 0
    firsts = np.flatnonzero(gaps > within)
    sizes, beats = np.diff(firsts, append=len(at)), np.diff(at[firsts])
    size = float(sizes.mean())
    if tick and within < tick and sizes.var() > size / 4:
        # A coarse clock gives jobs the same time by chance alone, and those are no burst.
        in_a_tick = len(at) / span * tick
        size /= in_a_tick / -math.expm1(-in_a_tick)
    elif (
        len(at) >= MIN_JOBS_FOR_A_SHAPE
        and len(firsts) >= MIN_BEATS
        and beats.sum() + 2 * beats.mean() > 0.9 * span
        and beats.std() < 0.1 * beats.mean()
    ):
        return _on_a_beat(float(at[0]), rounded(beats.mean() * round(size) / size), round(size))
    burst = max(round(size - within * len(at) / span), 1)  # Some bursts run together by chance.
    return _profile(at, span, burst, most_factors) | ({"burst": burst} if burst > 1 else {})


def _gap_within_bursts(gaps: Seconds, mean: float) -> float:
    """A length that many gaps fall short of, and that few are near. 0 if there is none."""
    for gap in mean / 10, mean:
        bursts = np.count_nonzero(gaps > gap)
        if max(0.75 * np.count_nonzero(gaps > gap / 4), MIN_BEATS - 1) < bursts < len(gaps) / 1.5:
            return gap
    return 0


def _on_a_beat(first: float, period: float, burst: int) -> Data:
    # The rate is not rounded, or two schedules would drift into each other.
    found: Data = {"rate": burst / period, "arrivals": "constant"} | ({"burst": burst} if burst > 1 else {})
    late, parts = (Fraction(first / period).limit_denominator(MAX_PHASES) % 1).as_integer_ratio()
    if late:
        # Even arrivals begin at time 0, unless a pause holds them back.
        found["profile"] = {"period": period, "factors": [0] * late + [parts / (parts - late)] * (parts - late)}
    return found


def _profile(at: Seconds, span: float, burst: int, most_factors: int) -> Data:
    """Daily if the trace covers a day, and otherwise over its length. None unless chance cannot explain it."""
    flat = {"rate": rounded(len(at) / span)}
    parts = next(
        (parts for parts in PROFILE_PARTS if parts <= min(len(at) / burst / MIN_JOBS_IN_A_PART, most_factors)), 0
    )
    if not parts:
        return flat
    period = DAY if span > 0.99 * DAY else span
    width = period / parts
    counts = counts_in(at % period, width, parts)
    watched = span // period * width + np.clip(span % period - width * np.arange(parts), 0, width)
    expected = watched * len(at) / span
    chi_squared = float(((counts - expected) ** 2 / expected).sum()) / burst
    if chi_squared < parts + 4 * math.sqrt(2 * parts):
        return flat
    rates = counts / watched
    factors = [rounded(factor) for factor in rates / rates.mean()]
    return {"rate": rounded(rates.mean()), "profile": {"period": period, "factors": factors}}
