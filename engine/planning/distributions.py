"""The quantiles and means of a spec's distributions."""

import math
from bisect import bisect_right
from functools import lru_cache
from statistics import NormalDist

from engine.spec.durations import Duration, Empirical, Exponential, Lognormal, Pareto, Uniform
from engine.spec.values import MAX_SECONDS

_POINTS = 200


def duration_quantile(duration: Duration, share: float) -> float:
    match duration:
        case Uniform():
            return duration.min + share * (duration.max - duration.min)
        case Exponential():
            return -duration.mean * math.log1p(-share)
        case Lognormal():
            return duration.p50 * math.exp(duration.sigma * NormalDist().inv_cdf(share))
        case Pareto():
            return duration.min * math.exp(min(-math.log1p(-share * duration.mass) / duration.shape, 100))
        case Empirical():
            return even_points(duration)[int(share * len(duration.values))]
    return duration


@lru_cache(maxsize=256)
def even_points(duration: Duration) -> list[float]:
    """Equally likely values, in rising order."""
    if isinstance(duration, Empirical):
        return sorted(duration.values)
    if isinstance(duration, int | float):
        return [duration]
    return [duration_quantile(duration, (step + 0.5) / _POINTS) for step in range(_POINTS)]


@lru_cache(maxsize=256)
def mean_duration(duration: Duration, timeout: float | None = None) -> float:
    """The mean time that an attempt holds its slot."""
    if timeout is not None or isinstance(duration, Empirical):
        points = even_points(duration)
        within = bisect_right(points, timeout) if timeout else len(points)
        return (math.fsum(points[:within]) + (timeout or 0) * (len(points) - within)) / len(points)
    match duration:
        case Uniform():
            return (duration.min + duration.max) / 2
        case Exponential():
            return duration.mean
        case Lognormal():
            return min(duration.p50 * math.exp(min(duration.sigma**2 / 2, 100)), MAX_SECONDS)
        case Pareto():
            span, rest = math.log((duration.max or MAX_SECONDS) / duration.min), 1 - duration.shape
            area = math.expm1(rest * span) / rest if rest else span
            return duration.min * duration.shape * area / -math.expm1(-duration.shape * span) if span else duration.min
    return duration
