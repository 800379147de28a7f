"""Where each cell stands among the others, worked out from its index: expanding 10,000 cells takes a second."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from engine.planning.cells import is_circumstance, short_keys, vary_axes
from engine.planning.key_values import as_number, show_setting, unit_of
from engine.spec.experiment import Experiment
from engine.spec.policy import Policy


@dataclass(frozen=True)
class Dimension:
    """One thing that varies: the policy, one half of names like "sjf/eqj", or a `vary` key."""

    label: str
    names: list[str]
    stride: int  # How far apart the indexes of neighbours along it are.
    numbers: list[float] | None = None
    unit: str | None = None
    key: str = ""
    makes_cases: bool = False

    def __len__(self) -> int:
        return len(self.names)

    def place(self, index: int) -> int:
        return index // self.stride % len(self)

    def moved(self, index: int, place: int) -> int:
        """The cell that differs from cell `index` only in standing at `place`."""
        return index + (place - self.place(index)) * self.stride

    def ascending(self) -> list[int]:
        return sorted(range(len(self)), key=self.numbers.__getitem__) if self.numbers else list(range(len(self)))

    def describe(self, index: int) -> str:
        name = self.names[self.place(index)]
        return name if self.label == "policy" else f"{self.label} {name}"


class Grid:
    """A *case* is one combination of the circumstances that vary. Each has a verdict, among the same *contenders*.

    `case_keys` are those of a stored verdict's `values`, where there is one.
    """

    def __init__(self, experiment: Experiment, case_keys: Collection[str] | None = None) -> None:
        self.experiment = experiment
        self.axes = vary_axes(experiment)
        self._per_policy = prod(map(len, self.axes.values()))
        self.size = len(experiment.policies) * self._per_policy
        labels, stride = short_keys(list(self.axes)), self._per_policy
        self._by_key = {}
        for key, values in self.axes.items():
            stride //= len(values)
            makes_cases = is_circumstance(key) if case_keys is None else key in case_keys
            self._by_key[key] = _varied(key, labels[key], values, stride, makes_cases)
        every = [*_of_policies(experiment.policies, self._per_policy), *self._by_key.values()]
        self.dimensions = [dimension for dimension in every if len(dimension) > 1]
        self._of_cases = [dimension for dimension in self.dimensions if dimension.makes_cases]

    @property
    def is_sweep(self) -> bool:
        return any(dimension.numbers and len(dimension) > 3 for dimension in self.dimensions)

    @cached_property
    def cases(self) -> list[int]:
        """The first cell of each case, in the order of the verdicts."""
        return offsets(self._of_cases)

    @cached_property
    def contenders(self) -> list[int]:
        """How far each cell of a case is from the case's first."""
        return offsets([dimension for dimension in self.dimensions if not dimension.makes_cases])

    def case_of(self, index: int) -> int:
        case = 0
        for dimension in self._of_cases:
            case = case * len(dimension) + dimension.place(index)
        return case

    def cells_of(self, case: int) -> list[int]:
        return [self.cases[case] + contender for contender in self.contenders]

    def describe_case(self, case: int) -> str:
        return ", ".join(dimension.describe(self.cases[case]) for dimension in self._of_cases)

    def baseline_for(self, index: int, baseline: int) -> int:
        """The baseline's contender in the cell's own case. Where only the scenario varies, the baseline itself."""
        if len(self.contenders) == 1:
            return baseline
        return baseline - self.cases[self.case_of(baseline)] + self.cases[self.case_of(index)]

    def policy_number(self, index: int) -> int:
        return index // self._per_policy

    def policy_of(self, index: int) -> Policy:
        return self.experiment.policies[self.policy_number(index)]

    def values_of(self, index: int) -> dict[str, Any]:
        return {key: values[self._by_key[key].place(index)] for key, values in self.axes.items()}

    def alone(self, index: int, replications: int | None = None) -> Experiment:
        """The experiment of that one cell. With the replications that it had, that gives it the same figures."""
        vary = {key: [value] for key, value in self.values_of(index).items()}
        changes = {"policies": (self.policy_of(index),), "vary": vary}
        return self.experiment.model_copy(
            update=changes | {"replications": replications or self.experiment.replications}
        )


def offsets(dimensions: Sequence[Dimension]) -> list[int]:
    """The index of each combination of places along these dimensions, the others staying at their first."""
    steps = (range(0, len(dimension) * dimension.stride, dimension.stride) for dimension in dimensions)
    return [sum(combination) for combination in product(*steps)]


def _of_policies(policies: Sequence[Policy], stride: int) -> list[Dimension]:
    halves = [policy.name.partition("/")[::2] for policy in policies]
    firsts, seconds = (list(dict.fromkeys(half)) for half in zip(*halves, strict=True))
    is_matrix = all(first == policy.order and second for (first, second), policy in zip(halves, policies, strict=True))
    if is_matrix and min(len(firsts), len(seconds)) > 1 and halves == list(product(firsts, seconds)):
        return [Dimension("ordering", firsts, stride * len(seconds)), Dimension("backoff", seconds, stride)]
    return [Dimension("policy", [policy.name for policy in policies], stride)]


def _varied(key: str, label: str, values: list[Any], stride: int, makes_cases: bool) -> Dimension:
    numbers = [number for value in values if (number := as_number(key, value)) is not None]
    names = ["none" if value is None else show_setting(key, value, rounded=True) for value in values]
    if len(set(names)) < len(names):
        names = ["none" if value is None else show_setting(key, value) for value in values]
    # Nothing lies between two seeds.
    is_numeric = len(numbers) == len(values) and key != "scenario.seed"
    return Dimension(label, names, stride, numbers if is_numeric else None, unit_of(key), key, makes_cases)
