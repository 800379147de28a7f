"""Student's t intervals over replications."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, fmean, stdev

_SERIES_UP_TO = 500


@cache
def t_quantile(tail: float, degrees: int) -> float:
    """The t that is exceeded with chance `tail`. SciPy has it, but is a large install and a slow import for that."""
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


@dataclass(frozen=True)
class Difference:
    """A cell's figure minus a baseline's. `interval` is at 95%, and None with fewer than two pairs."""

    mean: float
    interval: tuple[float, float] | None

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def paired_difference(
    figures: Sequence[float | None], baseline: Sequence[float | None], comparisons: int = 1
) -> Difference | None:
    """Compare two cells' `samples` of one metric, replication by replication. None if no replication has both.

    The interval widens with `comparisons`, so that that many hold together at 95%.
    """
    gaps = [a - b for a, b in zip(figures, baseline, strict=True) if a is not None and b is not None]
    if len(gaps) < 2:
        return Difference(gaps[0], None) if gaps else None
    mean = fmean(gaps)
    margin = t_quantile(0.025 / comparisons, len(gaps) - 1) * stdev(gaps) / math.sqrt(len(gaps))
    return Difference(mean, (mean - margin, mean + margin))
