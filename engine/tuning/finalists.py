"""A tuning's finalists as a grid of their own, so that whatever shows an experiment's cells can show them."""

from typing import Any

from engine.planning.grid import Dimension, Grid
from engine.spec.experiment import Experiment
from engine.tuning.result import Exploration


class Finalists(Grid):
    """Cell n is the n-th finalist, and all are in one case. Until the search has ended there are none."""

    def __init__(self, experiment: Experiment, search: Exploration | None) -> None:
        super().__init__(experiment)
        indexes = search.finalists if search else []
        self._whole, self._indexes, self.size = Grid(experiment), indexes, len(indexes)
        names = [", ".join(each.describe(index) for each in self._whole.dimensions) for index in indexes]
        self.dimensions = [Dimension("finalist", names, 1)] if len(names) > 1 else []
        self._of_cases = []

    def policy_number(self, index: int) -> int:
        return self._whole.policy_number(self._indexes[index])

    def values_of(self, index: int) -> dict[str, Any]:
        return self._whole.values_of(self._indexes[index])
