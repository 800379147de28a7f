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

# A spec never changes, and a cell only by getting more runs, so what is worked out from them can be kept.
# Models hash by their key.


def grid_of(experiment: Experiment) -> Grid:
    return _grid(experiment, experiment.status == Status.DONE)


@lru_cache(maxsize=8)
def _grid(experiment: Experiment, is_done: bool) -> Grid:
    if not experiment.is_tuning:
        return Grid(experiment.definition, experiment.verdicts[0]["values"] if is_done else None)
    search = Exploration.model_validate(experiment.tuning["search"]) if is_done else None
    return Finalists(experiment.definition, search)


@lru_cache(maxsize=8)
def replications_note(experiment: Experiment) -> str:
    return experiment.replications_note


@lru_cache(maxsize=8)
def _known_points(experiment: Experiment, figure: Figure) -> dict[tuple[int, int], Point]:
    """By index and replications."""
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
        finished = dict(rows.values_list("index", "replications"))
        if new := [index for index, count in finished.items() if (index, count) not in known]:
            texts = rows.filter(index__range=(new[0], new[-1])).values_list("index", "replications", "result")
            for index, count, text in texts.iterator():
                if index in finished:
                    finished[index] = count
                if (index, count) not in known:
                    known[index, count] = point_of(from_json(text), figure)
        return {key[0]: known[key] for key in finished.items() if key in known}
