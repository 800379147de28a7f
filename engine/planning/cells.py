"""An experiment's cells: every policy with every combination of `vary` values."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

from engine.planning.many_cells import collector_paused
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.errors import KeyPath, Problem, SpecError, spec_error, unknown
from engine.spec.experiment import Experiment, Range
from engine.spec.parsing import Model, field_types, parse, to_data
from engine.spec.policy import Policy
from engine.spec.values import Spec, parse_quantity, period_of_rate
from engine.traces.loader import TraceLoader

Values = dict[str, Any]
Checkpoint = Callable[[], None]
MIN_DIGITS = 4
_UNSET = object()
# What a user can choose, though it is written in the scenario.
_REMEDY = re.compile(
    r"scenario\.(pools(\.[^.]+(\.(workers|concurrency|queues|recycle_after))?)?"
    r"|dependencies\.[^.]+\.(capacity|rate|burst|overload|wait))"
)


@dataclass(frozen=True)
class Cell:
    name: str
    values: Values
    setup: ResolvedCell

    @property
    def case_values(self) -> Values:
        return {key: value for key, value in self.values.items() if is_circumstance(key)}


def is_today(policy_name: str) -> bool:
    """Whether it names the policy that has the user's present settings."""
    return policy_name.casefold() == "today"


def is_workers(key: str) -> bool:
    return key.endswith(".workers") and ".pools." in key


def is_circumstance(key: str) -> bool:
    """Whether a `vary` key is of what happens to the system. Cells compete only where the rest, the choices, differ."""
    return key.startswith("scenario.") and not _REMEDY.fullmatch(key)


def vary_axes(experiment: Experiment) -> dict[str, list[Any]]:
    """The values of each `vary` key, with ranges spelled out."""
    return {key: _axis(key, values) for key, values in experiment.vary.items()}


def carry_on() -> None:
    """The checkpoint of work that nobody will stop."""


def expand(experiment: Experiment, checkpoint: Checkpoint = carry_on) -> list[Cell]:
    """The cells, ordered by policy and then by the `vary` keys, the last changing fastest."""
    maker, axes = CellMaker(experiment), vary_axes(experiment)
    cells = []
    with collector_paused():
        for policy, *choice in product(range(len(experiment.policies)), *axes.values()):
            checkpoint()
            cells.append(maker.cell(policy, dict(zip(axes, choice, strict=True))))
    if len({cell.name for cell in cells}) < len(cells):
        raise spec_error(("vary",), "two configurations have the same name; remove the repeated value")
    return cells


class CellMaker:
    """Builds any one of an experiment's cells. Cells that have a scenario or a policy in common share it."""

    def __init__(self, experiment: Experiment) -> None:
        _check_keys(list(experiment.vary))
        self._experiment = experiment
        self._labels = short_keys(list(experiment.vary))
        self._trace_loader = experiment._trace_loader or TraceLoader()
        self._scenarios: dict[str, ResolvedScenario] = {}
        self._policies: dict[tuple[int, str], Policy] = {}

    def cell(self, policy: int, values: Values, load: float = 1) -> Cell:
        """At `load` times the load that it has as written."""
        base, path = self._experiment.policies[policy], ("policies", policy)
        of_scenario = repr([load, *(value for key, value in values.items() if key.startswith("scenario."))])
        of_policy = policy, repr([value for key, value in values.items() if key.startswith("policy.")])
        described = ", ".join(f"{self._labels[key]}={show_value(value)}" for key, value in values.items())
        with _blaming(described):
            if of_scenario not in self._scenarios:
                scenario = _varied(self._experiment.scenario, "scenario", ("scenario",), values)
                if load != 1:
                    scenario = scenario.model_copy(update={"load": float(f"{scenario.load * load:.12g}")})
                self._scenarios[of_scenario] = ResolvedScenario(scenario, self._trace_loader)
            if of_policy not in self._policies:
                self._policies[of_policy] = _varied(base, "policy", path, values)
            setup = ResolvedCell(self._scenarios[of_scenario], self._policies[of_policy], path)
        return Cell(f"{base.name} ({described})" if described else base.name, values, setup)


def count_cells(experiment: Experiment) -> int:
    """At most how many cells there are, without building them."""
    count = len(experiment.policies)
    for values in experiment.vary.values():
        count *= values.steps if isinstance(values, Range) else len(values)
    return count


def short_keys(keys: Sequence[str]) -> dict[str, str]:
    """For each `vary` key, its shortest ending that no other key shares."""

    def endings(key: str) -> Iterator[str]:
        parts = key.split(".")
        return (".".join(parts[start:]) for start in reversed(range(len(parts))) if not parts[start].isdigit())

    return {
        key: next((end for end in endings(key) if not any(end in endings(k) for k in keys if k != key)), key)
        for key in keys
    }


def show_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@contextmanager
def _blaming(described: str) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        suffix = f" (with {described})" if described else ""
        raise SpecError(
            problem if problem.path[:1] == ("vary",) else Problem(problem.path, problem.message + suffix)
            for problem in error.problems
        ) from None


def _check_keys(keys: list[str]) -> None:
    for key in keys:
        if not key.startswith(("scenario.", "policy.")):
            raise spec_error(("vary", key), 'must begin with "scenario." or "policy."')
        if key == "policy.name":
            raise spec_error(("vary", key), "a policy's name cannot be varied")
        if outer := next((other for other in keys if key.startswith(f"{other}.")), None):
            raise spec_error(("vary", key), f'lies inside "{outer}", which is also varied')


def _axis(key: str, values: list[Any] | Range) -> list[Any]:
    if not isinstance(values, Range):
        return values
    try:
        first, last = (float(parse_quantity(end)) for end in (values.start, values.to))
    except ValueError as error:
        raise spec_error(("vary", key), f"each end {error}") from None
    if not abs(first) + abs(last) < 2**53:
        raise spec_error(("vary", key), "the ends are too large")
    # Steps of 10/min are no round numbers a second.
    per, size = next(filter(None, map(_unit_of_rate, (values.start, values.to))), ("", 1))
    first, last = first / size, last / size
    points = [float(f"{first + (last - first) * step / (values.steps - 1):.12g}") for step in range(values.steps)]
    whole = int in field_types(Experiment, key.replace("policy.", "policies.", 1).split("."))
    points = points if whole else _shortened(points)
    numbers = dict.fromkeys(round(point) if whole or point.is_integer() else point for point in points)
    return [f"{show_value(number)}{per}" if per else number for number in numbers]


def _unit_of_rate(end: float | str) -> tuple[str, float] | None:
    """Of "20/min", "/min" and a sixtieth."""
    unit = period_of_rate(str(end))
    return (f"/{unit}", parse_quantity(f"1/{unit}")) if unit.isalpha() else None


def _shortened(points: list[float]) -> list[float]:
    """With the fewest digits that keep each gap within a hundredth of the step. The ends stay as they were given."""
    step = (points[-1] - points[0]) / (len(points) - 1)
    for digits in range(MIN_DIGITS, 12):
        rounded = [points[0], *(float(f"{point:.{digits}g}") for point in points[1:-1]), points[-1]]
        if all(abs(after - before - step) <= abs(step) / 100 for before, after in pairwise(rounded)):
            return rounded
    return points


def _parts_of(key: str) -> list[str]:
    """The name of a job type or a queue may have dots, as a Celery task's does. It ends where a setting begins."""
    parts = key.split(".")
    if parts[:2] in (["policy", "types"], ["policy", "queues"]):
        for end in range(3, len(parts)):
            if _is_setting([parts[1], *parts[end : end + 2]]):
                return [*parts[:2], ".".join(parts[2:end]), *parts[end:]]
    return parts


def _is_setting(parts: list[str]) -> bool:
    return all(
        any(issubclass(table, Spec) and part in table.model_fields for table in field_types(Policy, parts[:depth]))
        for depth, part in enumerate(parts)
    )


def overrides_of(policy: Policy, key: str) -> dict[tuple[str, str], str]:
    """Of a `vary` key for a whole policy: the keys that stand above it, by "types" or "queues" and the name."""
    root, *parts = key.split(".")
    data, found = to_data(policy) if root == "policy" else {}, {}
    for table in ("types", "queues"):
        for name, node in data.get(table, {}).items():
            for part in parts:
                node = node.get(part, _UNSET) if isinstance(node, dict) else _UNSET
            if node is not _UNSET:
                found[table, name] = ".".join([root, table, name, *parts])
    return found


def _varied(spec: Model, root: str, path: KeyPath, values: Values) -> Model:
    changes = {key: value for key, value in values.items() if key.startswith(f"{root}.")}
    if not changes:
        return spec
    data: Any = spec
    for key, value in changes.items():
        data = with_value(data, _parts_of(key)[1:], value, key)
    try:
        return parse(type(spec), data)
    except SpecError as error:
        raise SpecError(_placed(problem, root, path, changes) for problem in error.problems) from None


def _placed(problem: Problem, root: str, path: KeyPath, changes: Values) -> Problem:
    field = f"{root}.{problem.field}."
    key = next((key for key in changes if field.startswith(f"{key}.") or key.startswith(field)), None)
    if key is None:
        return Problem((*path, *problem.path), problem.message)
    inner = field.removeprefix(f"{key}.").rstrip(".") if field.startswith(f"{key}.") else ""
    return Problem(("vary", key), f"{inner} {problem.message}".strip())


def with_value(node: Any, parts: list[str], value: Any, key: str) -> Any:
    """`node` with `value` put at `parts`. Only the tables on the way are opened, so the rest is not checked again."""
    if not parts:
        return value
    part, *rest = parts
    if isinstance(node, tuple | list):
        row = _row(node, part, key)
        return [*node[:row], with_value(node[row], rest, value, key), *node[row + 1 :]]
    if isinstance(node, Spec):
        node = _Opened(node)
    if not isinstance(node, dict | None):
        raise spec_error(("vary", key), f'cannot reach "{part}" inside {show_value(node)}, which is not a table')
    table = {} if node is None else copy(node)
    inner = table.reach(part) if isinstance(table, _Opened) else table.get(part)
    table[part] = with_value(inner, rest, value, key)
    return table


class _Opened(dict[str, Any]):
    """The keys that are set in a table. Those that are not can still be read, to reach inside their defaults."""

    def __init__(self, spec: Spec) -> None:
        super().__init__((name, getattr(spec, name)) for name in spec.model_fields_set)
        self.spec = spec

    def reach(self, name: str) -> Any:
        return self[name] if name in self else vars(self.spec).get(name)


def written_value(scenario: Spec, policy: Policy, key: str) -> Any:
    """What a `vary` key is without `vary`. None if its table is left out."""
    root, *parts = _parts_of(key)
    node: Any = scenario if root == "scenario" else policy
    for part in parts:
        if isinstance(node, tuple | list):
            node = node[_row(node, part, key)]
        else:
            node = node.get(part) if isinstance(node, dict) else getattr(node, part, None)
    return node


def _row(rows: Sequence[Any], part: str, key: str) -> int:
    if part.isdecimal():
        if int(part) >= len(rows):
            raise spec_error(("vary", key), f"there is no row {part}: there are {len(rows)}, numbered from 0")
        return int(part)
    label = "pool" if key.startswith("policy.autoscale.") else "name"
    names = [row.get(label) if isinstance(row, dict) else getattr(row, label, None) for row in rows]
    if part not in names:
        raise spec_error(("vary", key), unknown("row", part, [name or str(row) for row, name in enumerate(names)]))
    return names.index(part)
