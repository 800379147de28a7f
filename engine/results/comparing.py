"""One figure of many cells, compared replication by replication."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.planning.harms import HARMS
from engine.planning.plan import Plan
from engine.results.result import CellResult
from engine.results.statistics import RISK, Sample
from engine.spec.goals import Figure, Floats

MIN_LEAD = 0.01
MUCH_WORSE = 1.5
MUCH_WORSE_SHARE = 1 - 1 / MUCH_WORSE  # The same gap, as a share of the larger figure.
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
        return self.looks_worse(MUCH_WORSE_SHARE)

    @property
    def is_much_worse(self) -> Mask:
        return self.is_worse(MUCH_WORSE_SHARE)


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


class Rivals:
    """Some of a plan's cells, to be compared on any figure. `indexes` are their places in the plan."""

    def __init__(self, plan: Plan, indexes: list[int], cells: list[CellResult]) -> None:
        self.plan, self.indexes, self.cells = plan, indexes, cells
        self.setups = {cell.name: plan.cells[index].setup for cell, index in zip(cells, indexes, strict=True)}
        self.has_chance = any(setup.has_chance for setup in self.setups.values())
        self.tests = 1  # That could name a winner. With the looks, they share half the risk.
        self._row = {cell.name: row for row, cell in enumerate(cells)}
        self._scores: dict[Figure, Scores] = {}
        self._gaps: dict[tuple[Figure, str], Gaps] = {}

    def row_of(self, cell: CellResult) -> int:
        return self._row[cell.name]

    def best_first(self, figure: Figure, cells: Iterable[CellResult]) -> list[CellResult]:
        """Of equals, that with the most replications comes first."""
        rows = [self._row[cell.name] for cell in sorted(cells, key=lambda cell: -cell.replications)]
        return [self.cells[row] for row in self._scores_of(figure).order(rows)] if rows else []

    def _scores_of(self, figure: Figure) -> Scores:
        if figure not in self._scores:
            metric = figure.metric
            sign, event = 1 if metric.better == "lower" else -1, float(metric.counts_events)
            runs = [np.array(cell.samples[figure.name], float) for cell in self.cells]
            if figure.name in HARMS:
                runs = self._scaled(figure.name)
            elif metric.name == "on_time":
                # 99% and 100% differ by all of the late jobs.
                runs, sign, event = [1 - each for each in runs], 1, 1 / max(self.cells[0].metrics["jobs"] or 0, 1)
            self._scores[figure] = Scores(runs, self.has_chance, sign, event)
        return self._scores[figure]

    def _scaled(self, harm: str) -> list[Floats]:
        """Merging, lost workflows and a tuning's scenarios give cells different totals, so counts are scaled to one."""
        pairs = [self.harm(harm, cell) for cell in self.cells]
        usual = max(max(float(np.nan_to_num(totals[0])) for _, totals in pairs), 1)
        return [counts * (usual / totals.clip(min=1)) for counts, totals in pairs]

    def harm(self, name: str, cell: CellResult) -> tuple[Floats, Floats]:
        """In each run, the count and the number of which that is a share."""
        resolved = self.setups[cell.name].resolved
        return self.plan.harms.counted(name, resolved, lambda figure: np.array(cell.samples[figure.name], float))

    def gaps(self, figure: Figure, other: CellResult) -> Gaps:
        if (figure, other.name) not in self._gaps:
            # Among many job types, some would differ by chance.
            is_one_of_many = figure.job_type and figure != self.plan.objective
            tests = self.tests * self.plan.looks * (len(self.plan.compared_types) or 1 if is_one_of_many else 1)
            self._gaps[figure, other.name] = self._scores_of(figure).against(self._row[other.name], RISK / 4 / tests)
        return self._gaps[figure, other.name]

    def gap(self, figure: Figure, cell: CellResult, other: CellResult) -> Gaps:
        gaps, row = self.gaps(figure, other), self._row[cell.name]
        return Gaps(gaps.mean[row], gaps.margin[row], gaps.base[row])
