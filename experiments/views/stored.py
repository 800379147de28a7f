"""Stored experiments, read a few cells at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from pydantic_core import from_json

from engine import CellResult
from engine.planning.grid import Grid
from engine.spec.goals import Figure
from engine.tuning.finalists import Finalists
from engine.tuning.result import Exploration
from experiments.models import Experiment, Status
from experiments.results.points import Point, point_of

# A spec and a finished cell never change, so what is worked out from them can be kept. Models hash by their key.


def grid_of(experiment: Experiment) -> Grid:
    return _grid(experiment, experiment.is_tuning and experiment.status == Status.DONE)


@lru_cache(maxsize=8)
def _grid(experiment: Experiment, has_finalists: bool) -> Grid:
    if not experiment.is_tuning:
        return Grid(experiment.definition)
    search = Exploration.model_validate(experiment.tuning["search"]) if has_finalists else None
    return Finalists(experiment.definition, search)


@lru_cache(maxsize=8)
def replications_note(experiment: Experiment) -> str:
    return experiment.replications_note


@lru_cache(maxsize=8)
def _known_points(experiment: Experiment, figure: Figure) -> dict[int, Point]:
    return {}


@dataclass(frozen=True)
class StoredCells:
    experiment: Experiment

    def load(self, indexes: Iterable[int]) -> dict[int, CellResult]:
        return {row.index: row.load() for row in self.experiment.cells.filter(index__in=list(indexes))}

    def points(self, figure: Figure) -> dict[int, Point]:
        if self.experiment.is_tuning and self.experiment.is_active:
            return {}  # Finalists may have been stored since its status was read, but its grid has none.
        known, rows = _known_points(self.experiment, figure), self.experiment.cells
        finished = list(rows.values_list("index", flat=True))
        if new := [index for index in finished if index not in known]:
            texts = rows.filter(index__range=(new[0], new[-1])).values_list("index", "result")
            known |= {i: point_of(from_json(text), figure) for i, text in texts.iterator() if i not in known}
        return {index: known[index] for index in finished if index in known}
