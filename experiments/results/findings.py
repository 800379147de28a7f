"""The verdicts, and what they add up to when there are many."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from engine import Verdict
from engine.planning.grid import Grid
from engine.results.sweeps import SweepPoint, answers
from engine.tuning.finalists import Finalists
from engine.units import listed
from experiments.results.points import Point

MAX_REASONS = 8


class Tag(NamedTuple):
    text: str
    tone: str = ""
    detail: str = ""


@dataclass(frozen=True)
class VerdictView:
    case: int
    label: str
    verdict: Verdict
    is_contest: bool
    is_of_finalists: bool
    is_answered: bool  # A sweep's neighbouring values are bound to tie, which leaves its answer no less clear.

    @property
    def tag(self) -> Tag:
        if self.verdict.leader is None:
            return Tag("Nothing qualifies", "bad")
        if self.is_of_finalists:
            return Tag("Confirmed", "good")
        if not self.is_contest or (self.is_answered and not self.verdict.winner):
            return Tag("")
        return Tag("Clear winner", "good") if self.verdict.winner else Tag("Inconclusive", "warn")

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
    """`verdicts` are plain data, and empty until the experiment is done."""

    def __init__(self, grid: Grid, verdicts: Sequence[Mapping[str, Any]], points: Mapping[int, Point]) -> None:
        self._grid, self._verdicts, self._points = grid, verdicts, points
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

    def standing(self, index: int) -> Tag | None:
        if not self._verdicts:
            return None
        verdict, name = self._verdicts[self._grid.case_of(index)], self._points[index].name
        if name in verdict["ruled_out"]:
            return Tag("ruled out", "bad", f"It {verdict['ruled_out'][name]}.")
        if not self.is_contest:
            return None
        if name == verdict["winner"]:
            return Tag("winner", "good", "It beats every other cell that can win, clearly and by over 1%.")
        if name == verdict["leader"]:
            return Tag("leader", "good", "It has the best figure, but is not clearly better than all the others.")
        return Tag("tied", "accent", "The leader does not clearly beat it.") if name in self._tied else None

    def tally(self) -> str:
        """Who wins how many of the cases."""
        if len(self) < 2 or not self.is_contest:
            return ""
        if not any(verdict["leader"] for verdict in self._verdicts):
            return f"Nothing qualifies in any of the {len(self):,} cases."
        winners = Counter(self._contender(self._index_of[v["winner"]]) for v in self._verdicts if v["winner"])
        parts = [f"{name} wins {count:,}" for name, count in winners.most_common(4)]
        rest = {
            "others win {}": winners.total() - sum(count for _, count in winners.most_common(4)),
            "there is no clear winner in {}": sum(bool(v["leader"] and not v["winner"]) for v in self._verdicts),
            "nothing qualifies in {}": sum(not verdict["leader"] for verdict in self._verdicts),
        }
        parts += [text.format(f"{count:,}") for text, count in rest.items() if count]
        return f"Of {len(self):,} cases, {listed(parts, most=len(parts))}."

    def _contender(self, index: int) -> str:
        return ", ".join(each.describe(index) for each in self._grid.dimensions if not each.makes_cases)

    def where_met(self) -> list[str]:
        """For a finished sweep: which of the values tried meet the requirements."""
        if not self._verdicts:
            return []
        outcomes = {i: SweepPoint(p.name, bool(p.met), p.overloaded, None, p.stopped) for i, p in self._points.items()}
        return [each.text for each in answers(self._grid, outcomes, [*map(Verdict.model_validate, self._verdicts)])]
