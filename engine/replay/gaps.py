"""The gap between two runs in one running total, and where it begins to open."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from engine.replay.course import LEVELS
from engine.replay.run import Data

Floats = NDArray[np.float64]
CLEAR_SHARE, NEGLIGIBLE_SHARE = 0.1, 0.01
# A count of n differs by chance by about its square root. A gap of so many times that is no chance.
CLEAR_ROOTS = 4


@dataclass(frozen=True)
class Gap:
    """`totals` has a row for each run. A level's total is its area, so a backlog's is the time that jobs have spent."""

    measure: str
    times_us: NDArray[np.int64]
    totals: Floats

    @classmethod
    def between(cls, courses: list[Data], measure: str, until_us: int) -> Self:
        """At the times that both courses have, and then at those of the one that goes on."""
        first, second = (np.array(each["times_us"]) for each in courses)
        either = np.union1d(first, second)
        times = np.union1d(np.intersect1d(first, second), either[either > min(first[-1], second[-1])])
        times = times[: np.searchsorted(times, until_us, "right") + 1]
        totals = np.array([_totals(each, measure, times) for each in courses])
        return cls(measure, times, totals - totals[:, :1])

    @property
    def is_level(self) -> bool:
        return self.measure in LEVELS

    @cached_property
    def higher(self) -> int:
        """Which run has more."""
        gap = self.totals[1] - self.totals[0]
        return int(gap[np.abs(gap).argmax() if self.is_level else -1] > 0)

    @cached_property
    def gap(self) -> Floats:
        gap: Floats = self.totals[self.higher] - self.totals[1 - self.higher]
        return gap

    @cached_property
    def rates(self) -> Floats:
        """How fast the gap grows in each stretch. Of a level, that is the mean gap there."""
        return np.diff(self.gap) / np.diff(self.times_us)

    @cached_property
    def size(self) -> float:
        """A count that the other run makes up for later explains nothing, but time spent waiting stays spent."""
        return float(self.gap.max() if self.is_level else self.gap[-1])

    @property
    def is_clear(self) -> bool:
        most = self.totals[:, -1].max()
        if self.size <= 0 or self.size >= CLEAR_SHARE * most:
            return self.size > 0
        if not self.is_level:
            return bool(self.size >= CLEAR_ROOTS * np.sqrt(most))
        # One bad hour is a small share of a week.
        high, low = self.at_widest()
        return bool(high >= 2 * low and high - low >= CLEAR_ROOTS * np.sqrt(max(high, 1)))

    @property
    def levels(self) -> Floats:
        """Each run's mean level in each stretch."""
        return np.diff(self.totals) / np.diff(self.times_us)

    def at_widest(self) -> tuple[float, float]:
        """The levels where they are furthest apart, the higher first."""
        levels = self.levels[:, self.rates.argmax()]
        return float(levels[self.higher]), float(levels[1 - self.higher])

    @cached_property
    def half(self) -> int:
        """The place from which the gap keeps half of its size."""
        reach = int(self.gap.argmax()) if self.is_level else len(self.gap) - 1
        return int(np.flatnonzero(self.gap[: reach + 1] < self.size / 2)[-1]) + 1

    @cached_property
    def knee(self) -> int:
        """The place from which the gap grows to half its size, at no less than half the pace that this takes.

        Early noise and a trickle of losses before an outage are slower than that, and so are passed over.
        """
        elapsed = self.times_us[: self.half] - self.times_us[0]
        pace = self.gap[self.half] / (self.times_us[self.half] - self.times_us[0])
        return int((self.gap[: self.half] - pace / 2 * elapsed).argmin())

    @cached_property
    def onset(self) -> int:
        """Back from the knee, for as long as the gap grew faster than it had on average until then, and noticeably."""
        place = self.knee
        least = NEGLIGIBLE_SHARE * self.rates[place : self.half].mean()
        while place > 0:
            elapsed = self.times_us[place - 1] - self.times_us[0]
            if self.rates[place - 1] <= max(abs(self.gap[place - 1]) / max(elapsed, 1), least):
                break
            place -= 1
        return place


def _totals(course: Data, measure: str, times_us: NDArray[np.int64]) -> Floats:
    """A run that is over stays as it ended."""
    own_us, values = np.array(course["times_us"]), np.array(course["values"][measure], float)
    if measure not in LEVELS:
        counts: Floats = np.interp(times_us, own_us, values)
        return counts
    areas = course["areas"].get(measure) or np.append(0, np.cumsum(values[1:] * np.diff(own_us)))
    totals: Floats = np.interp(times_us, own_us, areas) + values[-1] * np.maximum(times_us - own_us[-1], 0)
    return totals
