"""The cells that tuning may choose from. Each is known by its index in the grid, and built only when wanted."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from random import Random

from engine.planning import estimates
from engine.planning.cells import Cell, CellMaker, is_today, show_value, written_value
from engine.planning.grid import Dimension, Grid
from engine.planning.key_values import as_number
from engine.planning.plan import Plan, plan_cells
from engine.planning.replications import STEPS
from engine.spec.errors import SpecError, spec_error
from engine.spec.experiment import Experiment, Range
from engine.spec.limits import SizeLimits

FINALISTS = 3
SHARE_OF_GRID = 5
# The default budget, in cells' worth of runs.
MIN_BUDGET, BUDGET_PER_DIMENSION = 8, 60
MIN_RUNS = 40
MAX_VALUES_CHECKED = 30
MAX_NAMES_POLLED = 6


@dataclass(frozen=True)
class TrialBatch(Plan):
    """Some cells, on the replications that begin at `first`."""

    is_final: bool = False

    @property
    def has_series(self) -> bool:
        return self.is_final

    @cached_property
    def looks(self) -> int:
        """The same at every look, though each is a batch of its own."""
        return len(STEPS) if self.is_adaptive else 1


class Space:
    """Raises SpecError, as `engine.plan` does, except that the limit on cells holds for each key and not for all."""

    def __init__(self, experiment: Experiment, budget: int | None = None, limits: SizeLimits | None = None) -> None:
        self.experiment, self.limits = experiment, limits or SizeLimits.from_environment()
        self._batch_limits = replace(self.limits, total_jobs=10**30)
        _check_axes(experiment, self.limits)
        self._maker = CellMaker(experiment)
        self._cells: dict[tuple[int, float], Cell | SpecError] = {}
        self.load = round(1 + experiment.margin, 9)  # At which it searches.
        self.final_loads = list(dict.fromkeys([1, self.load]))
        try:
            self.grid = Grid(experiment)
        except ValueError:
            # A time or a share that cannot be read: let the spec say which.
            for key, values in experiment.vary.items():
                for value in values if isinstance(values, list) else ():
                    self._maker.cell(0, {key: value})
            raise
        if self.grid.size < 2:
            raise spec_error(("vary",), "there is nothing to choose from: give a key with some values, or a range")
        self._orders = {each.stride: each.ascending() for each in self.grid.dimensions}
        # The cells that stand for all. They are never run together, so the limit on jobs applies to the budget instead.
        self.sample = plan_cells(experiment, self._examples(), self._batch_limits)
        if experiment.margin and not self.has_traffic:
            raise spec_error(
                ("margin",), "needs a job type that has a rate, or a trace, since load leaves injects alone"
            )
        self.replications = self.sample.replications
        self.budget = self._checked_budget(budget)
        self.is_capped = budget is not None or experiment.replications is not None

    @property
    def has_traffic(self) -> bool:
        """Whether more load would change anything."""
        return all(each.generates or each.trace for each in self.sample.scenarios)

    @cached_property
    def is_steady(self) -> bool:
        return all(map(estimates.is_steady, self.sample.scenarios))

    @property
    def confirming_runs(self) -> int:
        """The fewest that the finalists need."""
        return FINALISTS * self.replications * len(self.final_loads)

    def _checked_budget(self, wanted: int | None) -> int:
        replications, dimensions = self.replications, len(self.grid.dimensions)
        if wanted is not None and wanted < (fewest := self.confirming_runs + 2 * replications + FINALISTS):
            raise spec_error(("budget",), f"must be at least {fewest:,} runs, to search and then confirm the finalists")
        usual = min(
            self.grid.size * replications // SHARE_OF_GRID, BUDGET_PER_DIMENSION * dimensions * max(replications, 10)
        )
        for_margin = self.confirming_runs - FINALISTS * replications
        budget = wanted or max(usual, MIN_BUDGET * replications, MIN_RUNS) + for_margin
        path = ("budget",) if wanted else ("replications",)
        self.limits.check("runs", budget, path)
        self.limits.check("total_jobs", budget * self.sample.jobs / self.sample.runs, path)
        return budget

    def _examples(self) -> list[Cell]:
        """A cell for each end of each key. A value is a mistake if it fails whatever the other keys are."""
        rng = Random(0)
        settings = [self.middle, 0, self.grid.size - 1, *(self.drawn(rng) for _ in range(8))]
        found = []
        for dimension in self.grid.dimensions:
            order = self._orders[dimension.stride]
            for place in order if len(order) <= MAX_VALUES_CHECKED or not dimension.numbers else (order[0], order[-1]):
                indexes = [dimension.moved(index, place) for index in settings]
                found.append(next(filter(self.can_run, indexes), indexes[0]))
                self.cell(found[-1], self.load)
        self.examples = list(dict.fromkeys(found))
        return [*map(self.cell, self.examples)]

    def cell(self, index: int, load: float = 1) -> Cell:
        """At so many times its own load. Raises SpecError if its values do not go together, or pass a limit."""
        if (index, load) not in self._cells:
            try:
                cell = self._maker.cell(self.grid.policy_number(index), self.grid.values_of(index), load)
                plan_cells(self.experiment.model_copy(update={"replications": 1}), [cell], self.limits)
                self._cells[index, load] = cell
            except SpecError as error:
                self._cells[index, load] = error
        if isinstance(known := self._cells[index, load], SpecError):
            raise known
        return known

    def can_run(self, index: int) -> bool:
        try:
            for load in self.final_loads:
                self.cell(index, load)
        except SpecError:
            return False
        return True

    def batch(
        self, indexes: list[int], replications: range, is_final: bool = False, loads: Sequence[float] = (1,)
    ) -> TrialBatch:
        cells = [self.cell(index, load) for load in loads for index in indexes]
        plan = plan_cells(self.experiment, cells, self._batch_limits)
        batch = TrialBatch(**{field.name: getattr(plan, field.name) for field in fields(plan)})
        return replace(batch, replications=len(replications), first=replications.start, is_final=is_final)

    @cached_property
    def today(self) -> int | None:
        """The cell of the policy "today" that has the file's own values, if the grid has one."""
        numbers = [n for n, policy in enumerate(self.experiment.policies) if is_today(policy.name)]
        if not numbers:
            return None
        index = numbers[0] * (self.grid.size // len(self.experiment.policies))
        for dimension in (each for each in self.grid.dimensions if each.key):
            key, values = dimension.key, self.grid.axes[dimension.key]
            own = written_value(self.experiment.scenario, self.experiment.policies[numbers[0]], key)
            places = [n for n, value in enumerate(values) if own in (value, as_number(key, value) or value)]
            if not places:
                return None
            index = dimension.moved(index, places[0])
        return index if self.can_run(index) else None

    @cached_property
    def middle(self) -> int:
        return self.at([0.5] * len(self.grid.dimensions))

    def at(self, shares: list[float]) -> int:
        """The cell that lies so far along each dimension, from 0 up to but not including 1."""
        along = zip(self.grid.dimensions, shares, strict=True)
        return sum(self._orders[each.stride][int(share * len(each))] * each.stride for each, share in along)

    def drawn(self, rng: Random) -> int:
        return self.at([rng.random() for _ in self.grid.dimensions])

    def spread(self, count: int, rng: Random) -> list[int]:
        """A Latin hypercube: each dimension is cut into `count` stretches, and each stretch gets one cell."""
        columns = [sorted(range(count), key=lambda _: rng.random()) for _ in self.grid.dimensions]
        return [self.at([(part + rng.random()) / count for part in row]) for row in zip(*columns, strict=True)]

    def stride(self, dimension: Dimension, level: int) -> int:
        """How many values a step passes: a quarter of them at level 0, and half as many at each level after."""
        return max(1, len(dimension) >> (level + 2)) if dimension.numbers else 1

    @cached_property
    def levels(self) -> int:
        """How many there are. At the last, every step is to the very next value."""
        return max(1, *((len(each) >> 2).bit_length() for each in self.grid.dimensions if each.numbers), 1)

    def neighbours(self, index: int, level: int, rng: Random) -> list[int]:
        """A step each way along every number, and the other choices of everything else."""
        found = []
        for dimension in self.grid.dimensions:
            order, step = self._orders[dimension.stride], self.stride(dimension, level)
            if dimension.numbers:
                rank = order.index(dimension.place(index))
                places = [order[max(rank - step, 0)], order[min(rank + step, len(order) - 1)]]
            else:
                places = sorted(order, key=lambda _: rng.random())[:MAX_NAMES_POLLED]
            found += [dimension.moved(index, place) for place in places]
        return found


def _check_axes(experiment: Experiment, limits: SizeLimits) -> None:
    if "scenario.seed" in experiment.vary:
        raise spec_error(("vary", "scenario.seed"), "cannot be tuned: that would choose the luckiest seed")
    limits.check("cells", len(experiment.policies), ("policies",))
    for key, values in experiment.vary.items():
        limits.check("cells", values.steps if isinstance(values, Range) else len(values), ("vary", key))
        if isinstance(values, list) and len(set(map(show_value, values))) < len(values):
            raise spec_error(("vary", key), "has a value twice; remove the repeated value")
