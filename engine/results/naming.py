"""What to call a cell in a sentence, and which cell is the user's present set-up."""

from functools import cached_property
from itertools import groupby
from typing import Any

from engine.planning.cells import is_today, short_keys
from engine.planning.key_values import as_number, show_setting
from engine.results.contest import Contest
from engine.results.result import CellResult
from engine.spec.policy import Policy
from engine.spec.scenario import Scenario
from engine.units import counted, listed

MAX_TIES_NAMED = 3
_COUNTS = {"workers": "worker", "max_attempts": "attempt"}


class Names:
    def __init__(self, contest: Contest) -> None:
        self._contest, cells = contest, contest.cells
        first = cells[0].values
        self._keys = [key for key, value in first.items() if any(cell.values[key] != value for cell in cells)]
        self._labels = short_keys(list(first))
        self._has_policies = len({cell.policy for cell in cells}) > 1

    @cached_property
    def present(self) -> CellResult | None:
        """That of the policy "today", or of the only policy, whose varied settings are as the file has them."""
        experiment = self._contest.plan.experiment
        today = [each for each in experiment.policies if is_today(each.name)]
        if len(self._contest.cells) < 2 or not (today or len(experiment.policies) == 1):
            return None
        policy = (today or experiment.policies)[0]

        def settings(scenario: Scenario, policy: Policy) -> list[Any]:
            # Only "today" vouches for the keys that are left to their defaults.
            tables = (policy, *scenario.pools, *scenario.dependencies)
            return [table.model_dump(exclude_unset=not today) for table in tables]

        written, setups = settings(experiment.scenario, policy), self._contest.setups
        candidates = (cell for cell in self._contest.cells if cell.policy == policy.name)
        for cell in candidates:
            if settings(setups[cell.name].resolved.scenario, setups[cell.name].policy) == written:
                return cell
        return None

    def of(self, cell: CellResult) -> str:
        """ "breaker", "5 workers and 10 attempts", or "breaker (5 workers)"."""
        present = self.present
        if len(self._contest.cells) == 1:
            return cell.name
        if not self._keys or (cell is present and is_today(cell.policy)):
            return cell.policy
        # What the leader keeps as it is today goes without saying, unless a rival is named beside it.
        is_named = self._has_policies and not is_today(cell.policy)
        is_change = cell is self._contest.winner and not self._has_policies
        keys = [key for key in self._keys if not (is_change and present and present.values[key] == cell.values[key])]
        settings = listed([self._setting(key, cell.values[key]) for key in keys or self._keys], most=32)
        return f"{cell.policy} ({settings})" if is_named else settings

    def as_subject(self, cell: CellResult) -> str:
        """To begin a sentence."""
        name = self.of(cell)
        return name if name.startswith(cell.policy) else f"The set-up with {name}"

    def _setting(self, key: str, value: Any) -> str:
        label = self._labels[key]
        if label in _COUNTS and type(value) is int:
            return counted(value, _COUNTS[label])
        return f"{label} {'none' if value is None else show_setting(key, value, rounded=self._is_told_apart(key))}"

    def _is_told_apart(self, key: str) -> bool:
        values = {repr(cell.values[key]): cell.values[key] for cell in self._contest.cells}
        return len({show_setting(key, value, rounded=True) for value in values.values()}) == len(values)

    def of_all(self, cells: list[CellResult], joint: str = "and") -> str:
        """As ranges, where they are many and differ only in one number: "timeout 5 s to 9 s"."""
        key = self._keys[0] if len(self._keys) == 1 and not self._has_policies else ""
        axis = {as_number(key, cell.values[key]) for cell in self._contest.cells} if key else {None}
        if len(cells) <= MAX_TIES_NAMED or None in axis:
            return listed(
                [*map(self.of, cells[: MAX_TIES_NAMED + 1]), *[""] * (len(cells) - MAX_TIES_NAMED - 1)], joint=joint
            )
        numbers = {as_number(key, cell.values[key]) for cell in cells}
        spans = [list(span) for is_in, span in groupby(sorted(n or 0 for n in axis), numbers.__contains__) if is_in]
        ends = [[show_setting(key, end, rounded=True) for end in dict.fromkeys([span[0], span[-1]])] for span in spans]
        return f"{self._labels[key]} {listed([' to '.join(each) for each in ends], joint=joint)}"
