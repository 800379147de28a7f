"""A distribution of run times from what a dashboard has: some points of its curve, and perhaps its mean."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

VALUES = 100  # In a list of run times, where no formula fits.
_FINE = 40  # Quantiles that are averaged into each of those.
_TOLERANCE = 0.04
_NORMAL = NormalDist()
_SHARES = (np.arange(VALUES * _FINE) + 0.5) / (VALUES * _FINE)
_PROBITS = np.array([_NORMAL.inv_cdf(share) for share in _SHARES])

Floats = NDArray[np.float64]
Point = tuple[float, float]  # A time, and the share of runs that took no longer.


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def distribution(points: Iterable[Point], mean: float | None = None, runs: float = math.inf) -> Any:
    """As an experiment file has it. It passes through the points, and comes as near to the mean as they allow.

    The fewer the `runs` that the points come from, the more of their departure from a lognormal is chance.
    """
    points = sorted((seconds, share) for seconds, share in points if 0 < seconds < math.inf)
    if not points:
        return {"dist": "exponential", "mean": rounded(mean or 0)}
    times = _quantiles(points, mean)
    p50, p95 = (float(each) for each in np.quantile(times, [0.5, 0.95]))
    lognormal = p50 * (p95 / p50) ** (_PROBITS / _NORMAL.inv_cdf(0.95))
    scale = float(times.mean() / lognormal.mean())
    upper = (_SHARES > 0.25) & (_SHARES < 0.995)
    if np.abs(np.log(scale * lognormal / times))[upper].max() < _TOLERANCE + min(4 / math.sqrt(runs or 1), 0.15):
        return {"dist": "lognormal", "p50": max(rounded(scale * p50), 1e-6), "p95": max(rounded(scale * p95), 1e-6)}
    return {"dist": "empirical", "values": [rounded(each) for each in times.reshape(VALUES, _FINE).mean(axis=1)]}


def _quantiles(points: list[Point], mean: float | None) -> Floats:
    """Lognormal from each point to the next, and then leaning within those bounds until the mean is met."""
    seconds, shares = np.array(points).T
    place = np.searchsorted(np.maximum.accumulate(shares), _SHARES)
    low, high = np.append(0.0, seconds)[place], np.append(seconds, math.inf)[place]
    times = np.clip(_lognormal_through(seconds, shares), np.maximum(low, 1e-9), high)
    if mean is None:
        return times
    beyond = np.isinf(high)
    width = np.where(beyond, 1, np.maximum(high - low, 1e-12))
    position = np.clip((times - low) / width, 1e-6, np.where(beyond, math.inf, 1 - 1e-6))

    def leaning(by: float) -> Floats:
        # Only the mean speaks of what lies past the last point, so that part moves the most.
        odds = position * math.exp(by)
        moved = np.where(beyond, position * math.exp(4 * by), odds / (odds + np.abs(1 - position)))
        return np.asarray(low + width * moved)

    least, most = -12.0, 12.0
    for _ in range(30):
        middle = (least + most) / 2
        least, most = (middle, most) if leaning(middle).mean() < mean else (least, middle)
    return leaning(least).clip(min=1e-9)


def _lognormal_through(seconds: Floats, shares: Floats) -> Floats:
    # Of the points that no run, or every run, is under, only the nearest says anything.
    first, last = np.count_nonzero(shares <= 0), np.count_nonzero(shares < 1)
    kept = slice(max(int(first) - 1, 0), int(last) + 1)
    logs = np.log(seconds[kept])
    edge = _SHARES[0] / 2
    probits = np.array([_NORMAL.inv_cdf(share) for share in np.clip(shares[kept], edge, 1 - edge)])
    sigma = (logs[-1] - logs[0]) / (probits[-1] - probits[0]) if probits[-1] - probits[0] > 0.2 else 1.0
    outside = np.minimum(_PROBITS - probits[0], 0) + np.maximum(_PROBITS - probits[-1], 0)
    return np.asarray(np.exp(np.interp(_PROBITS, probits, logs) + min(sigma, 3) * outside))
