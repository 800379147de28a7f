"""How a cell stands with its requirements."""

from enum import Enum
from typing import NamedTuple

from engine import CellResult
from engine.results.result import Check
from engine.results.showing import describe_bad_stretch, describe_check
from engine.spec.goals import parse_requirement


class Outcome(Enum):
    """From best to worst. A cell's outcome is that of its worst check."""

    MET = ("✓", "met", "good", "meets requirements")
    BAD_STRETCH = ("!", "met only overall", "warn", "bad stretch")
    UNDECIDED = ("?", "undecided", "warn", "undecided")
    MISSED = ("✕", "missed", "bad", "misses requirements")
    NOT_JUDGED = ("–", "not judged", "", "stopped early")

    def __init__(self, mark: str, of_check: str, tone: str, of_cell: str) -> None:
        self.mark, self.of_check, self.tone, self.of_cell = mark, of_check, tone, of_cell


_RANKED = list(Outcome)


class CheckView(NamedTuple):
    requirement: str
    outcome: Outcome
    reason: str  # What decided it.
    detail: str


def _of_check(cell: CellResult, check: Check) -> Outcome:
    if cell.stopped:
        return Outcome.NOT_JUDGED
    if check.met:
        return Outcome.BAD_STRETCH if check.hides_bad_stretch else Outcome.MET
    return Outcome.UNDECIDED if check.undecided else Outcome.MISSED


def outcome_of(cell: CellResult) -> Outcome | None:
    """None where nothing is required."""
    found = [_of_check(cell, check) for check in cell.checks]
    return max(found, key=_RANKED.index) if found else None


def check_views(cell: CellResult) -> list[CheckView]:
    return [_view(cell, check) for check in cell.checks]


def _view(cell: CellResult, check: Check) -> CheckView:
    outcome = _of_check(cell, check)
    if outcome is Outcome.NOT_JUDGED:
        return CheckView(check.requirement, outcome, "stopped early", "A run was stopped before its end.")
    reason = describe_check(check)
    if check.hides_bad_stretch:
        reason += f", but {describe_bad_stretch(check)}"
    detail = "" if check.mean is None else _rule(cell, check)
    return CheckView(check.requirement, outcome, reason, detail)


def _rule(cell: CellResult, check: Check) -> str:
    if check.jobs_seen is not None:
        return "No sample can prove a limit of zero, so it is met if no run broke it."
    if cell.replications == 1:
        return "One run gives no bound, so this is that run's figure."
    side = "under" if parse_requirement(check.requirement).is_ceiling else "over"
    return f"It is met if the mean is {side} the limit with 95% confidence, and missed if it is as surely not."
