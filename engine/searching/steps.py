"""A search as a generator that yields the runs it needs, and what drives one.

A search depends on nothing but the outcomes so far. So they are all its state, and any process can carry it on.
"""

import hashlib
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

from engine.planning.cells import Cell
from engine.planning.plan import Plan, Round, plan_cells
from engine.planning.windows import windowed_figures
from engine.results.result import CellResult
from engine.runner import aggregation
from engine.runner.partial_result import PartialResult
from engine.searching.outcome import Outcome, outcome_of
from engine.spec.errors import SpecError
from engine.spec.experiment import Experiment
from engine.spec.limits import SizeLimits

T = TypeVar("T")


@dataclass
class Probe:
    """One cell on its first replications. Probes of one name are run once, and the cell is built only then."""

    name: str
    build: Callable[[], Cell]
    replications: int
    outcome: Outcome | None = None


def probe(identity: object, build: Callable[[], Cell], replications: int) -> "Steps[Outcome]":
    """The `repr` of `identity` must say all that decides the cell."""
    name = hashlib.blake2b(repr((identity, replications)).encode(), digest_size=8).hexdigest()
    yield [wanted := Probe(name, build, replications)]
    assert wanted.outcome is not None
    return wanted.outcome


Steps = Generator[list[Probe], None, T]


def together(searches: Iterable[Steps[T]]) -> Steps[list[T]]:
    """Searches side by side, so that each batch has the next runs of them all."""
    going = dict(enumerate(searches))
    found: dict[int, T] = {}
    while going:
        wanted: list[Probe] = []
        for number, search in list(going.items()):
            try:
                wanted += next(search)
            except StopIteration as end:
                found[number] = end.value
                del going[number]
        if wanted:
            yield wanted
    return [found[number] for number in sorted(found)]


@dataclass(frozen=True)
class ProbeBatch(Plan):
    """Cells that each have their own number of replications."""

    counts: Sequence[int] = field(default=())

    @property
    def first_round(self) -> Round:
        return {index: range(self.first, self.first + count) for index, count in enumerate(self.counts)}

    @property
    def runs(self) -> int:
        return sum(self.counts)

    @property
    def jobs(self) -> float:
        return sum(jobs * count for jobs, count in zip(self.jobs_per_run, self.counts, strict=True))

    @property
    def has_series(self) -> bool:
        return True

    @cached_property
    def compared_types(self) -> list[str]:
        return []


class Stepper(Generic[T]):
    """`experiment` gives the requirements, which are tried in each `window` too. Its driver runs each `batch`."""

    def __init__(
        self,
        search: Steps[T],
        experiment: Experiment,
        limits: SizeLimits,
        window: float | None = None,
        outcomes: Mapping[str, Outcome] | None = None,
        first_replication: int = 0,
    ) -> None:
        self._search, self._window, self._first = search, window, first_replication
        self._experiment, self._limits = experiment.model_copy(update={"replications": 1}), limits
        self.outcomes = dict(outcomes or {})
        self.result: T | None = None
        self.cells: list[CellResult] = []  # Of the last batch.
        self._wanted: list[Probe] = []
        self._go_on()

    def _go_on(self) -> None:
        while True:
            for each in self._wanted:
                each.outcome = self.outcomes[each.name]
            try:
                self._wanted = next(self._search)
            except StopIteration as end:
                self.result = end.value
                return
            if plans := self._plans({each.name: each for each in self._wanted if each.name not in self.outcomes}):
                self._names = sorted(plans, key=lambda name: plans[name].replications)
                self.batch = self._joined([plans[name] for name in self._names])
                return

    def _plans(self, probes: Mapping[str, Probe]) -> dict[str, Plan]:
        plans = {}
        for name, each in probes.items():
            try:
                cell = each.build()
                plan = plan_cells(self._experiment, [cell], self._limits)
                plans[name] = replace(plan, replications=each.replications if cell.setup.has_chance else 1)
            except SpecError as error:
                self.outcomes[name] = Outcome(refusal=str(error.problems[0]))
        return plans

    def _joined(self, plans: list[Plan]) -> ProbeBatch:
        objective, requirements, cells = plans[0].objective, plans[0].requirements, [each.cells[0] for each in plans]
        window = self._window if requirements else None
        windowed = windowed_figures([cell.setup.resolved for cell in cells], window, objective, requirements)
        jobs, counts = [each.jobs_per_run[0] for each in plans], [each.replications for each in plans]
        return ProbeBatch(
            self._experiment, cells, jobs, objective, requirements, window, windowed, 1, self._first, counts
        )

    def advance(self, partials: Iterable[PartialResult]) -> T | None:
        """Take in all the runs of `batch`. Gives the search's result, or else sets the next batch."""
        by_index = aggregation.cells_of(self.batch, partials, range(len(self._names)))
        self.cells = [by_index[index] for index in range(len(by_index))]
        for name, cell, result in zip(self._names, self.batch.cells, self.cells, strict=True):
            self.outcomes[name] = outcome_of(cell.setup, result)
        self._go_on()
        return self.result
