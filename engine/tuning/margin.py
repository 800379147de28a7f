"""The contest among finalists: they must also hold at more load, and a tie goes to today, or else to a quicker one."""

from engine.planning.plan import Plan
from engine.results.comparing import Mask
from engine.results.contest import INDIFFERENCE, LATENCY, LOST, Contest
from engine.results.result import CellResult
from engine.searching.outcome import outcome_of
from engine.tuning.headroom import breach_of, effect, is_in_doubt
from engine.tuning.result import times_the_load


class FinalContest(Contest):
    """With a `load` above 1, the plan has each finalist twice: first all as written, and then all at that load.

    They are ranked, and shown, as written. `today` is the place of the present set-up, if it is among them.
    """

    def __init__(self, plan: Plan, cells: list[CellResult], load: float, today: int | None = None) -> None:
        self.today = None if today is None else cells[today]
        self.passed_over: CellResult | None = None  # It would lead, but for today's claim on a tie.
        count = len(cells) // (2 if load > 1 else 1)
        self._load, self.loaded = load, cells[-count:]
        self.short_of_margin: set[str] = set()
        super().__init__(plan, list(range(count)), cells[:count], is_search=True)

    def _apply_requirements(self) -> None:
        super()._apply_requirements()
        for place, cell in enumerate(self.cells if self._load > 1 else ()):
            if cell.name in self.ruled_out:
                continue
            usual = outcome_of(self.plan.cells[place].setup, cell)
            outcome = outcome_of(self.plan.cells[place + len(self.cells)].setup, self.loaded[place])
            if breach := breach_of(self.plan, outcome, usual):
                self.short_of_margin.add(cell.name)
                self.undecided.pop(cell.name, None)
                reasons = self.undecided if is_in_doubt(breach) else self.ruled_out
                reasons[cell.name] = f"{effect(breach)} at {times_the_load(self._load)}"

    def _break_tie(self, close: list[int], is_unbeaten: Mask) -> tuple[int, set[int]]:
        """A change has to earn its place: on the objective, in cost, or by being much better in another way."""
        leader, outdone = super()._break_tie(close, is_unbeaten)
        today = next((self.row_of(cell) for cell in self.ranked if cell is self.today), None)
        if today is None or not is_unbeaten[today] or today in outdone or self._is_wasteful(today, is_unbeaten):
            return self._quickest(leader, [row for row in close if row not in outdone]), outdone
        looks_worse = self.gaps(self.objective, self.cells[close[0]]).looks_worse(INDIFFERENCE)[today]
        if today not in close or looks_worse:
            self.in_doubt.append(self.cells[close[0]])
        if leader != today and looks_worse:
            self.passed_over = self.cells[leader]
        self.tie_breaks = []
        return today, set()

    def _is_wasteful(self, row: int, is_unbeaten: Mask) -> bool:
        """Whether it has the wrong size: it cannot keep up, or a tie that can is clearly cheaper."""
        ties = (cell for cell in self.ranked if is_unbeaten[self.row_of(cell)] and not cell.overloaded)
        return self.cells[row].overloaded or any(
            self.gaps(self.cost, each).is_worse(INDIFFERENCE)[row] for each in ties
        )

    def _quickest(self, leader: int, tied: list[int]) -> int:
        """The leader, unless one of its ties is clearly quicker, and neither for losing jobs nor at a price."""
        if self.objective.is_time_of_jobs:
            return leader
        first = self.cells[leader]
        gaps = self.gaps(LATENCY, first)
        is_better = gaps.reversed().is_worse()
        for figure in (self.objective, LOST, self.cost):
            is_better &= ~self.gaps(figure, first).looks_worse()
        for figure in self.concerns:
            is_better &= ~self.gaps(figure, first).looks_much_worse
        return min((row for row in tied if is_better[row]), key=gaps.mean.tolist().__getitem__, default=leader)

    def holds(self, cell: CellResult) -> bool:
        return cell.meets_requirements and cell.name not in self.short_of_margin
