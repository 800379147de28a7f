"""A result in a few words, for lists."""

from collections import Counter
from textwrap import shorten
from typing import TYPE_CHECKING

from engine import Result, Verdict
from engine.spec.evidence import Evidence
from engine.tuning import TuningResult
from engine.tuning.result import times_the_load
from engine.units import counted

if TYPE_CHECKING:
    from engine.auditing import AuditResult

LONGEST_NAME = 120


def headline(result: Result, evidence: Evidence | None = None) -> str:
    return _answer(result) + " (the model missed its backtest)" * bool(evidence and evidence.misses)


def _answer(result: Result) -> str:
    from engine.auditing import AuditResult  # It loads the kernel, which most of the site's commands do not need.

    if isinstance(result, TuningResult):
        best = result.best and shorten(result.best.name, LONGEST_NAME, placeholder="…")
        return f"Tuned: {best}" if best else "No configuration tried qualifies"
    if isinstance(result, AuditResult):
        return f"Audit: {_of_audit(result)}"
    verdicts = result.verdicts
    if len(result.cells) == len(verdicts):
        return _without_rivals(result)
    if len(verdicts) == 1:
        return _one(verdicts[0])
    policies = {cell.name: cell.policy for cell in result.cells}
    wins = Counter(policies[verdict.winner] for verdict in verdicts if verdict.winner)
    if not any(verdict.leader for verdict in verdicts):
        return f"No policy qualifies in any of {len(verdicts):,} cases"
    if not wins:
        return f"No clear winner in any of {len(verdicts):,} cases"
    if len(wins) > 1:
        return "The winner depends on the case"
    if len(set(policies.values())) == 1:
        return f"A clear winner in {wins.total():,} of {len(verdicts):,} cases"
    return f"{next(iter(wins))} wins in {wins.total():,} of {len(verdicts):,} cases"


def _of_audit(result: "AuditResult") -> str:
    tried, unsafe = counted(len(result.findings), "fault"), sum(not each.is_safe for each in result.findings)
    if result.no_fault and not result.no_fault.holds:
        return "it does not hold even with no fault"
    if (capacity := result.capacity) and len(result.findings) == 1:
        needs = counted(capacity.usage.workers, "worker") if capacity.usage else "more than workers"
        return f"{times_the_load(capacity.load)} needs {needs}"
    return f"not safe against {unsafe:,} of {tried}" if unsafe else f"safe against the {tried} tried"


def _without_rivals(result: Result) -> str:
    cells = result.cells
    met = sum(cell.meets_requirements for cell in cells)
    if len(cells) > 1:
        checked = f"Meets the requirements in {met:,} of" if cells[0].checks else "One policy in"
        return f"{checked} {len(cells):,} cases"
    (cell,) = cells
    if cell.stopped:
        return "Stopped early"
    if not met:
        return "Undecided" if cell.is_undecided else "Misses the requirements"
    if cell.checks:
        return "Meets the requirements" + ", but not in its worst window" * cell.hides_bad_stretch
    return "One policy, overloaded" if cell.overloaded else "One policy, nothing to compare"


def _one(verdict: Verdict) -> str:
    if verdict.leader is None:
        return "Undecided" if verdict.undecided else "No policy qualifies"
    name = shorten(verdict.leader, LONGEST_NAME, placeholder="…")
    if verdict.trade_off:
        return f"A trade-off between {name} and {shorten(verdict.trade_off.rival, LONGEST_NAME, placeholder='…')}"
    return f"{name} wins" if verdict.winner else f"No clear winner; {name} leads"
