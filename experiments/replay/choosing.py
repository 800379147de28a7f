"""Which runs a replay page shows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from django.http import Http404

from experiments.models import Cell
from experiments.results.charts import colour
from experiments.views.access import Visit

# A longer list of cells is cut down to the neighbours of those shown.
MAX_LISTED = 200


class Look(NamedTuple):
    cell: Cell
    colour: str
    is_dashed: bool


@dataclass(frozen=True)
class Chosen:
    cells: list[Cell]
    replication: int
    replications: int
    listed: list[tuple[int, str]]

    @classmethod
    def of(cls, visit: Visit) -> Self | None:
        """None if no cell has finished. With no cell named: a case's leader, beside a rival."""
        rows, choices = visit.experiment.cells, visit.choices
        names = dict(rows.values_list("index", "name"))
        if not names:
            return None
        index, beside = (choices.number(key, visit.grid.size) for key in ("cell", "beside"))
        if index is None:
            index, beside = _leader_and_rival(visit, names)
        if index not in names:
            raise Http404
        shown = [index, beside] if beside in names and beside != index else [index]
        cells = [rows.defer("result").get(index=each) for each in shown]
        replications = min(cell.replications for cell in cells)
        near = sorted(names, key=lambda other: min(abs(other - cell.index) for cell in cells))[:MAX_LISTED]
        replication = choices.number("replication", replications) or 0
        return cls(cells, replication, replications, [(each, names[each]) for each in sorted(near)])

    @property
    def beside(self) -> int | None:
        return self.cells[1].index if len(self.cells) > 1 else None

    @property
    def looks(self) -> list[Look]:
        """Each cell has its colour in the results. There are only so many, so a second of one colour is dashed."""
        colours = [colour(cell.index) for cell in self.cells]
        return [Look(cell, colours[n], colours[n] in colours[:n]) for n, cell in enumerate(self.cells)]


def _leader_and_rival(visit: Visit, names: dict[int, str]) -> tuple[int, int | None]:
    verdicts, grid = visit.experiment.verdicts, visit.grid
    verdict = verdicts[visit.choices.number("case", len(verdicts)) or 0] if verdicts else {}
    index_of = {name: index for index, name in names.items()}
    index = index_of.get(verdict.get("leader", ""), min(names))
    rivals = (each for each in grid.cells_of(grid.case_of(index)) if each != index and each in names)
    return index, index_of.get(verdict.get("compared_with", ""), next(rivals, None))
