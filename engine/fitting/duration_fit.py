"""A short description of a job type's durations."""

import math

import numpy as np
from pydantic import TypeAdapter

from engine.fitting.arrival_fit import MIN_JOBS_FOR_A_SHAPE, Data, Seconds, rounded
from engine.planning.distributions import duration_quantile
from engine.spec.durations import Duration
from engine.spec.values import MAX_SECONDS

SHARES = (np.arange(400) + 0.5) / 400
TAIL_POINTS = 2000
P95_IN_SIGMAS = 1.6449
_DURATION: TypeAdapter[Duration] = TypeAdapter(Duration)


def even_values(duration: Duration, count: int) -> Seconds:
    """Equally likely times."""
    return np.array([duration_quantile(duration, (place + 0.5) / count) for place in range(count)])


def fit_duration(ordered: Seconds, most_values: int) -> float | Data:
    """It keeps the mean, which sets the load, and as far as it can the mean square, with which waits grow."""
    if ordered[0] == ordered[-1]:
        return float(ordered[0])
    mean, square = float(ordered.mean()), float(ordered @ ordered) / len(ordered)
    if len(ordered) >= MIN_JOBS_FOR_A_SHAPE and (named := _named(ordered, mean, square)):
        return named
    # The means of equal slices, unlike quantiles, keep the mean.
    count = min(most_values, len(ordered))
    edges = np.linspace(0, len(ordered), count + 1)
    whole = edges.astype(np.intp)
    sums = np.append(0, np.add.reduceat(ordered, whole[:-1]).cumsum())
    values = np.diff(sums + (edges - whole) * ordered.take(whole, mode="clip")) * count / len(ordered)
    if np.mean(values**2) < square / 2:
        # Rare long jobs make most of the waiting, and so few values cannot hold them.
        for lognormal in _lognormal(mean, math.sqrt(math.log(square / mean**2))):
            return lognormal
    return {"dist": "empirical", "values": [rounded(max(value, 0)) for value in values]}


def _lognormal(mean: float, sigma: float) -> list[Data]:
    """None, if its percentiles would be out of range."""
    p50 = mean * math.exp(-(sigma**2) / 2)
    if p50 < 1e-6 or (p95 := p50 * math.exp(P95_IN_SIGMAS * sigma)) > MAX_SECONDS / 2:
        return []
    return [{"dist": "lognormal", "p50": rounded(p50), "p95": rounded(p95)}]


def _named(ordered: Seconds, mean: float, square: float) -> Data | None:
    """One that matches the body and the tail. Its mean is exact: at 90% load, 2% more is 20% more wait."""
    p50, p95, p99 = (rounded(ordered[int(share * len(ordered))]) for share in (0.5, 0.95, 0.99))
    reach = max(min(mean - ordered[0], ordered[-1] - mean), 0)
    candidates: list[Data] = [
        {"dist": "exponential", "mean": rounded(mean)},
        {"dist": "uniform", "min": rounded(mean - reach), "max": rounded(mean + reach)},
        *_lognormal(mean, math.log(p95 / p50) / P95_IN_SIGMAS if p50 else math.inf),
    ]
    for candidate in candidates:
        duration = _DURATION.validate_python(candidate)
        if (
            math.isclose(duration_quantile(duration, 0.99), p99, rel_tol=0.1)
            and np.abs(np.searchsorted(ordered, even_values(duration, len(SHARES))) / len(ordered) - SHARES).max()
            < 0.02 + 1 / math.sqrt(len(ordered))
            and square < 1.25 * np.mean(even_values(duration, min(len(ordered), TAIL_POINTS)) ** 2)
        ):
            return candidate
    return None
