"""One figure of many cells, compared replication by replication."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.results.statistics import Sample
from engine.spec.goals import Floats

MIN_LEAD = 0.01
MUCH_WORSE = 1.5
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Gaps:
    """By how much each cell is worse than one other, on the replications that both had. NaN where none has a figure."""

    mean: Floats
    margin: Floats  # Infinite if chance plays a part and one pair cannot show how much.
    base: Floats  # The other cell's mean on those replications.

    @property
    def size(self) -> Floats:
        """The larger of the two figures."""
        return np.maximum(np.abs(self.base), np.abs(self.base + self.mean))

    def reversed(self) -> "Gaps":
        return Gaps(-self.mean, self.margin, self.base + self.mean)

    def looks_worse(self, share: float = MIN_LEAD) -> Mask:
        return self.mean > share * self.size

    def is_worse(self, share: float = MIN_LEAD) -> Mask:
        """Clearly, and by over that share of the larger figure."""
        return self.looks_worse(share) & (self.mean > self.margin)

    def is_within(self, share: float) -> Mask:
        """Clearly no more than that share worse."""
        return self.mean + self.margin <= share * self.size

    @property
    def looks_much_worse(self) -> Mask:
        return self.looks_worse(1 - 1 / MUCH_WORSE)

    @property
    def is_much_worse(self) -> Mask:
        return self.is_worse(1 - 1 / MUCH_WORSE)


class Scores:
    """Each cell's figure in each of its replications, signed so that lower is better.

    `event` is what one job adds to a count that is left to chance.
    """

    def __init__(self, runs: Sequence[ArrayLike], has_chance: bool, sign: int = 1, event: float = 0) -> None:
        self._runs = [sign * np.asarray(each, float) for each in runs]
        self._has_chance, self._event = has_chance, event * has_chance
        self.counts = np.array([len(each) for each in self._runs])
        self._groups = [
            (rows, np.array([self._runs[row] for row in rows]))
            for count in sorted(set(self.counts.tolist()))
            for rows in [np.flatnonzero(self.counts == count)]
        ]
        self.means = np.empty(len(runs))
        for rows, table in self._groups:
            self.means[rows] = Sample(table).mean

    def against(self, other: int, tail: float) -> Gaps:
        gaps, theirs = Gaps(*np.empty((3, len(self._runs)))), self._runs[other]
        for rows, table in self._groups:
            shared = theirs[: table.shape[1]]
            sample = Sample(table[:, : len(shared)] - shared)
            gaps.mean[rows] = sample.mean
            gaps.base[rows] = Sample(shared[None]).mean if len(shared) < len(theirs) else self.means[other]
            gaps.margin[rows] = np.nan_to_num(sample.margin(tail, self._event), nan=np.inf) if self._has_chance else 0
        return gaps

    def order(self, rows: list[int]) -> list[int]:
        """Best first. Cells that had fewer replications are placed by their gap to the best of those that had most."""
        anchor = min(rows, key=lambda row: (-self.counts[row], self.means[row]))
        is_even = len(self._groups) == 1
        return sorted(rows, key=(self.means if is_even else self.against(anchor, 0.25).mean).tolist().__getitem__)
