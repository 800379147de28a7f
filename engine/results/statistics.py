"""Intervals over replications. SciPy has the quantiles, but importing it would slow every command."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.spec.goals import Floats

RISK = 0.05
_SERIES_UP_TO = 500


@cache
def t_quantile(tail: float, degrees: int) -> float:
    """The t that is exceeded with chance `tail`."""
    if degrees > _SERIES_UP_TO:
        z = -NormalDist().inv_cdf(tail)
        return z + (z**3 + z) / (4 * degrees) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees**2)
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, degrees) < 1 - 2 * tail else (low, angle)
    return math.sqrt(degrees) * math.tan(high)


def _within(angle: float, degrees: int) -> float:
    """The chance that |t| is below sqrt(degrees) × tan(angle): a finite series for whole degrees of freedom."""
    odd = degrees % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total


def gamma_quantile(mean: Floats, deviation: Floats, tail: float) -> Floats:
    """What a gamma variable exceeds with chance `tail`, by Wilson and Hilferty. Never less than for a normal one."""
    z = -NormalDist().inv_cdf(tail)
    spread = np.divide(deviation, mean, out=np.zeros_like(mean), where=mean > 0)
    spread = np.minimum(spread, 1.5 * z) if z > 0 else spread  # The formula turns back beyond that.
    root = 1 - spread * spread / 9 + z * spread / 3
    quantile: Floats = np.maximum(mean * root * root * root, mean + z * deviation)
    return quantile


class Sample:
    """The replications of many figures at once, along axis 1. NaN is null, and is left out."""

    def __init__(self, values: Floats) -> None:
        self.values, known = values, ~np.isnan(values)
        self.count: NDArray[np.int64] = known.sum(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            # A running sum has one order of additions whatever the array's shape.
            terms = np.where(known, values, 0)
            self.mean: Floats = terms.cumsum(axis=1, out=terms)[:, -1] / self.count
            terms[:] = 0
            np.square(np.subtract(values, self.mean[:, None], out=terms, where=known), out=terms)
            self.error: Floats = np.sqrt(terms.cumsum(axis=1, out=terms)[:, -1] / (self.count - 1) / self.count)

    def _deviation(self, tail: float, event: ArrayLike) -> Floats:
        """Of the mean, widened so that a normal quantile gives Student's, and with one more event of that size."""
        factors = np.full(self.values.shape[1] + 1, np.nan)
        for count in np.flatnonzero(np.bincount(self.count.ravel())[2:]).tolist():
            factors[count + 2] = t_quantile(tail, count + 1) / -NormalDist().inv_cdf(tail)
        widened = self.error * factors[self.count]
        share = np.divide(event, self.count.clip(min=1))
        deviation: Floats = np.sqrt(widened * widened + share * share)
        return deviation

    def margin(self, tail: float, event: float = 0) -> Floats:
        """Of Student's t interval, but at least Poisson's for events of that size. NaN with under two replications."""
        poisson = np.sqrt(np.abs(self.mean) * event / self.count.clip(min=1))
        margin: Floats = -NormalDist().inv_cdf(tail) * np.maximum(self._deviation(tail, event), poisson)
        return margin

    def bounds(
        self, tail: float, lower_is_better: ArrayLike, event: ArrayLike, tail_factor: ArrayLike
    ) -> tuple[Floats, Floats]:
        """The low and high bounds of the mean of a figure that cannot be negative, each wrong with chance `tail`.

        Queues go wrong seldom and by much, so the bad side allows for one bad run that the replications missed, as Fay
        and Feuer's gamma interval does. It is worse than the mean by `event`, or by `tail_factor` times what the worst
        run was, whichever is more. With no event seen, that gives Poisson's bound.
        """
        largest, least = np.fmax.reduce(self.values, axis=1), np.fmin.reduce(self.values, axis=1)
        level = np.where(lower_is_better, self.mean, largest - self.mean)
        worst = np.where(lower_is_better, largest - self.mean, self.mean - least)
        unseen = np.maximum(worst * tail_factor, event)
        bad = gamma_quantile(level + unseen / self.count.clip(min=1), self._deviation(tail, unseen), tail) - level
        deviation = self._deviation(tail, np.where(level > 0, event, 0))
        good = np.where(
            lower_is_better,
            level - gamma_quantile(level, deviation, 1 - tail),
            -NormalDist().inv_cdf(tail) * deviation,
        )
        low = self.mean - np.where(lower_is_better, good, bad)
        return np.maximum(low, 0), self.mean + np.where(lower_is_better, bad, good)


@dataclass(frozen=True)
class Difference:
    """A cell's figure minus a baseline's. `interval` is at 95%, and None with fewer than two pairs."""

    mean: float
    interval: tuple[float, float] | None

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def paired_difference(
    figures: Sequence[float | None], baseline: Sequence[float | None], comparisons: int = 1, event: float = 0
) -> Difference | None:
    """Compare two cells' `samples` of one metric, on the replications that both had. None if there is none.

    The interval widens with `comparisons`, so that that many hold together at 95%. For a count that is left to chance,
    `event` is what one job adds to it: three jobs against none show nothing, even if each run has one.
    """
    pairs = min(len(figures), len(baseline))
    gaps = Sample(np.array([figures[:pairs]], float) - np.array([baseline[:pairs]], float)) if pairs else None
    if gaps is None or not gaps.count[0]:
        return None
    mean, margin = float(gaps.mean[0]), float(gaps.margin(RISK / 2 / comparisons, event)[0])
    return Difference(mean, None if math.isnan(margin) else (mean - margin, mean + margin))
