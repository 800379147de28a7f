"""The contest among finalists: they must also hold at more load. A tie goes to cost, then today, then speed."""

from engine.planning.plan import Plan
from engine.results.comparing import Mask
from engine.results.contest import COSTS, INDIFFERENCE, LATENCY, LOST, Contest, is_full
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
        gaps, rows = self.gaps(self.objective, self.cells[close[0]]), [*map(self.row_of, self.ranked)]
        # Two cells that lose no job tie, though no number of runs shows them to be within some share of each other.
        level = [row for row in rows if is_unbeaten[row] and not (row in close or gaps.looks_worse()[row])]
        tied = close if self.objective.name in COSTS else close + level
        cheapest = self._cheapest(tied)
        leader, outdone = super()._break_tie(cheapest, is_unbeaten)
        outdone |= {*tied} - {*cheapest}
        today = next((row for row in rows if self.cells[row] is self.today and is_unbeaten[row]), None)
        if today is None or today in outdone or today not in self._cheapest([*tied, today]):
            return self._quickest(leader, [row for row in tied if row not in outdone]), outdone & {*close}
        looks_worse = gaps.looks_worse(INDIFFERENCE)[today]
        if today not in close or looks_worse:
            self.in_doubt.append(self.cells[close[0]])
        if leader != today and looks_worse:
            self.passed_over = self.cells[leader]
        self.tie_breaks = []
        return today, set()

    def _cheapest(self, rows: list[int]) -> list[int]:
        """Those that are not clearly dearer than another. Too few workers to keep up are no saving."""
        if self.objective.name in COSTS:
            return rows
        able = [row for row in rows if self._keeps_up(self.cells[row])]
        if not able:
            return rows
        least = self.best_first(self.cost, (self.cells[row] for row in able))[0]
        is_dearer = self.gaps(self.cost, least).is_worse(INDIFFERENCE)
        return [row for row in able if not is_dearer[row]]

    def _keeps_up(self, cell: CellResult) -> bool:
        return not (cell.overloaded or is_full(cell.metrics["utilization"], self.is_steady))

    @property
    def is_today_too_full(self) -> bool:
        """Which loses it a tie, though no figure shows it to be worse."""
        today = next((cell for cell in self.ranked if cell is self.today), None)
        return today is not None and not (today.overloaded or self._keeps_up(today)) and self._keeps_up(self.ranked[0])

    @property
    def dearer_ties(self) -> list[CellResult]:
        """The cells that the leader does not beat on the objective, and that clearly cost more."""
        is_dearer = self.gaps(self.cost, self.ranked[0]).is_worse(INDIFFERENCE)
        return [cell for cell in self.unbeaten if is_dearer[self.row_of(cell)]]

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
