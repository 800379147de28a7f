"""The contest among finalists that must also hold at more load."""

from engine.planning.plan import Plan
from engine.results.contest import Contest
from engine.results.result import CellResult
from engine.searching.outcome import outcome_of
from engine.tuning.headroom import breach_of, effect, is_in_doubt
from engine.tuning.result import times_the_load


class FinalContest(Contest):
    """With a `load` above 1, the plan has each finalist twice: first all as written, and then all at that load.

    They are ranked, and shown, as written.
    """

    def __init__(self, plan: Plan, cells: list[CellResult], load: float) -> None:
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

    def holds(self, cell: CellResult) -> bool:
        return cell.meets_requirements and cell.name not in self.short_of_margin
