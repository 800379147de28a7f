"""The verdicts, and what they add up to when there are many."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from engine import Verdict
from engine.planning.grid import Grid
from engine.results.result import Answer
from engine.results.sweeps import SweepPoint
from engine.results.sweeps import answers as work_out_answers
from engine.spec.goals import Figure, parse_figure
from engine.tuning.finalists import Finalists
from engine.units import listed
from experiments.results.checks import CheckView, Outcome
from experiments.results.points import Point

MAX_REASONS = 8


class Tag(NamedTuple):
    text: str
    tone: str = ""
    detail: str = ""


class Sentence(NamedTuple):
    text: str
    cell: str | None = None  # The cell that it names.
    cell_index: int | None = None


@dataclass(frozen=True)
class VerdictView:
    case: int
    label: str
    verdict: Verdict
    is_contest: bool
    is_of_finalists: bool
    is_answered: bool  # A sweep's neighbouring values are bound to tie, which leaves its answer no less clear.
    checks: Sequence[CheckView] = ()  # Of the cell that it is about, where the page has room for them.

    @property
    def tag(self) -> Tag:
        verdict = self.verdict
        if verdict.leader is None:
            return Tag("Undecided", "warn") if verdict.undecided else Tag("Nothing qualifies", "bad")
        if verdict.trade_off:
            return Tag("Trade-off", "accent")
        if self.is_of_finalists:
            return Tag("Confirmed", "good")
        if not verdict.winner and verdict.undecided and len(verdict.tied) < 2:
            return Tag("Undecided", "warn")
        if not self.is_contest or (self.is_answered and not verdict.winner):
            return Tag("")
        return Tag("Clear winner", "good") if verdict.winner else Tag("Inconclusive", "warn")

    @property
    def notes(self) -> list[str]:
        """Without the one that only says again what the checks beneath it do."""
        notes = self.verdict.notes
        return notes[1:] if self.checks and self.verdict.leader and notes and " meets " in notes[0] else notes

    @property
    def settlements(self) -> list[tuple[str, list[str]]]:
        """Each side of a trade-off, and the requirements that would choose it."""
        return list(self.verdict.trade_off.settled_by.items()) if self.verdict.trade_off else []

    @property
    def ruled_out_count(self) -> int:
        return len(self.verdict.ruled_out)

    @cached_property
    def ruled_out(self) -> list[tuple[str, str]]:
        """The first few reasons, each with the cells that it rules out."""
        names = defaultdict(list)
        for name, reason in self.verdict.ruled_out.items():
            names[reason].append(name)
        return [
            (listed(cells) + " each" * (len(cells) > 1), reason) for reason, cells in list(names.items())[:MAX_REASONS]
        ]

    @property
    def has_more_reasons(self) -> bool:
        return len(set(self.verdict.ruled_out.values())) > MAX_REASONS


class Findings:
    """`verdicts` and `answers` are plain data. There are no verdicts until the experiment is done.

    `answers` is None if the result was stored without them.
    """

    def __init__(
        self,
        grid: Grid,
        verdicts: Sequence[Mapping[str, Any]],
        points: Mapping[int, Point],
        answers: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self._grid, self._verdicts, self._points, self._answers = grid, verdicts, points, answers
        self._index_of = {point.name: index for index, point in points.items()}
        self._tied = {name for verdict in verdicts for name in verdict["tied"]}
        self.is_contest = len(grid.contenders) > 1

    def __len__(self) -> int:
        return len(self._verdicts)

    def of_case(self, case: int) -> VerdictView:
        verdict = Verdict.model_validate(self._verdicts[case])
        grid = self._grid
        is_answered = grid.is_sweep and bool(grid.experiment.require) and len(self) == 1
        return VerdictView(
            case, grid.describe_case(case), verdict, self.is_contest, isinstance(grid, Finalists), is_answered
        )

    def leader(self, case: int) -> int | None:
        return self._index_of.get(self._verdicts[case]["leader"]) if self._verdicts else None

    def compared_with(self, case: int) -> int | None:
        return self._index_of.get(self._verdicts[case].get("compared_with") or "")

    def comparisons(self, index: int) -> int:
        """How many the verdict on this cell's case made at a look or, if it does not say, one for each rival."""
        stored = self._verdicts[self._grid.case_of(index)].get("comparisons") if self._verdicts else None
        return stored or max(len(self._grid.contenders) - 1, 1)

    def standing(self, index: int) -> Tag | None:
        if not self._verdicts:
            return None
        verdict, name = self._verdicts[self._grid.case_of(index)], self._points[index].name
        if name in verdict["ruled_out"]:
            return Tag("ruled out", "bad", f"It {verdict['ruled_out'][name]}.")
        if name in verdict.get("undecided", ()):
            return Tag("undecided", "warn", f"It {verdict['undecided'][name]}.")
        if not self.is_contest:
            return None
        if verdict.get("trade_off") and name in (verdict["leader"], verdict["trade_off"]["rival"]):
            return Tag("trade-off", "accent", "It is much better than the other side in one way, and worse in another.")
        if name == verdict["winner"]:
            return Tag("winner", "good", "It beats every other configuration that can win, clearly and by over 1%.")
        if name == verdict["leader"]:
            return Tag("leader", "good", "It leads, but is not shown to be better than all the others.")
        return Tag("tied", "accent", "The leader does not clearly beat it.") if name in self._tied else None

    def tally(self) -> str:
        """Who wins how many of the cases."""
        if len(self) < 2 or not self.is_contest:
            return ""
        if not any(verdict["leader"] or verdict.get("undecided") for verdict in self._verdicts):
            return f"Nothing qualifies in any of the {len(self):,} cases."
        winners = Counter(self._contender(self._index_of[v["winner"]]) for v in self._verdicts if v["winner"])
        parts = [f"{name} wins {count:,}" for name, count in winners.most_common(4)]
        rest = Counter({"others win {}": winners.total() - sum(count for _, count in winners.most_common(4))})
        rest.update(_why_no_winner(verdict) for verdict in self._verdicts if not verdict["winner"])
        parts += [text.format(f"{count:,}") for text, count in rest.items() if count]
        return f"Of {len(self):,} cases, {listed(parts, most=len(parts))}."

    def _contender(self, index: int) -> str:
        return ", ".join(each.describe(index) for each in self._grid.dimensions if not each.makes_cases)

    @cached_property
    def answers(self) -> list[Answer]:
        """For a finished sweep: which of the values tried meet the requirements."""
        if self._answers is not None:
            return [*map(Answer.model_validate, self._answers)]
        if not (self._verdicts and self._grid.experiment.require):
            return []
        outcomes = {
            index: SweepPoint(p.name, p.met, p.overloaded, None, p.stopped, p.outcome is Outcome.UNDECIDED)
            for index, p in self._points.items()
        }
        return work_out_answers(self._grid, outcomes, [*map(Verdict.model_validate, self._verdicts)])

    @property
    def summary(self) -> list[Sentence]:
        found = [Sentence(each.text, each.cell, self._index_of.get(each.cell or "")) for each in self.answers]
        return [*found, Sentence(tally)] if (tally := self.tally()) else found


def judged_by(grid: Grid, verdicts: Sequence[Mapping[str, Any]]) -> Figure:
    """The objective. If none was chosen, a verdict on how few workers will do goes by cost and not by the default."""
    return parse_figure(next((each.get("objective") for each in verdicts), None) or grid.experiment.objective)


def _why_no_winner(verdict: Mapping[str, Any]) -> str:
    if verdict.get("trade_off"):
        return "it is a trade-off in {}"
    if verdict["leader"]:
        return "there is no clear winner in {}"
    return "it is undecided in {}" if verdict.get("undecided") else "nothing qualifies in {}"
