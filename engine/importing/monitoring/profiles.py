"""A short description of counts of arrivals: a rate, a profile, and surges for the spikes that it cannot hold.

The engine adds chance of its own to a rate, so a profile keeps only the ups and downs that chance does not explain.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.importing.run_times import Floats, rounded

MAX_FACTORS = 288
MAX_SURGES = 24
_PERIODS = (300, 600, 900, 1800, 3600, 86_400)  # At which schedules repeat.
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72, 96, 144, MAX_FACTORS)
_FACTOR_COST = 4  # The deviance that each factor must remove. Chance removes 1.
_PROFILE_COST = 12  # And any profile at all, since chance favours one of the many that are tried.
_SMALL_CHANGE = 0.03  # Of a rate: not worth a factor, however sure it is.


@dataclass(frozen=True, eq=False)
class Shape:
    period: int  # In steps.
    width: int  # Of each factor.
    levels: Floats  # Jobs in a step, for each factor.

    def expected(self, steps: int) -> Floats:
        return self.levels[np.arange(steps) % self.period // self.width]

    def profile(self, step: float) -> dict[str, Any]:
        factors = [rounded(level) for level in self.levels / self.levels.mean()]
        return {"period": round(self.period * step, 3), "factors": factors}


def cost(counts: Floats, expected: Floats, factors: int) -> float:
    deviance = 2 * np.sum(counts * np.log(np.maximum(counts, 1e-9) / np.maximum(expected, 1e-9)) - counts + expected)
    length = _FACTOR_COST * factors + _PROFILE_COST * (factors > 1)
    return float(deviance / (1 + _SMALL_CHANGE**2 * counts.mean()) + length)


def best_shape(counts: Floats, step: float) -> Shape:
    steps = len(counts)
    layouts = {(width * math.ceil(steps / width), width) for width in (math.ceil(steps / each) for each in _PARTS)}
    for seconds in _PERIODS:
        period = round(seconds / step)
        if math.isclose(period * step, seconds) and 2 <= period <= steps / 2:
            layouts |= {(period, period // parts) for parts in (*_PARTS, period) if not period % parts}
    shapes = []
    for period, width in sorted(layouts):
        if period // width <= MAX_FACTORS:
            part = np.arange(steps) % period // width
            shapes.append(Shape(period, width, np.bincount(part, counts) / np.bincount(part)))
    return min(shapes, key=lambda shape: cost(counts, shape.expected(steps), len(shape.levels)))


def without_spikes(counts: Floats, step: float) -> tuple[Floats, list[int]]:
    """The counts with their highest spikes levelled, and the steps of those."""
    if len(counts) <= MAX_FACTORS:
        return counts, []
    expected = best_shape(counts, step).expected(len(counts))
    around = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(counts, 10, "reflect"), 21), axis=1)
    height = np.where(counts > 1.25 * expected + 3, (counts - around) / np.sqrt(around + 2), 0)
    spikes = sorted(int(each) for each in np.argsort(-height)[:MAX_SURGES] if height[each] > 6)
    levelled = counts.copy()
    levelled[spikes] = np.maximum(around[spikes], 1)  # A surge multiplies a rate, which must not be 0.
    return levelled, spikes


def unexplained(counts: Floats, expected: Floats) -> float:
    """How many times as much the counts vary about what is expected as chance and small changes make them."""
    busy = expected > 0
    return float(np.mean((counts - expected)[busy] ** 2 / (expected + (_SMALL_CHANGE * expected) ** 2)[busy]))
