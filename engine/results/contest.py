"""Which cell wins among those that share their circumstances, or why none does."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.planning.harms import HARMS
from engine.planning.plan import Plan
from engine.results.comparing import MIN_LEAD, Gaps, Mask, Scores
from engine.results.result import CellResult
from engine.results.showing import show_harm
from engine.results.statistics import RISK
from engine.spec.goals import Figure, Floats
from engine.units import counted

# A tie is settled once the rival looks no more than the first worse than the leader, and is surely within the second.
INDIFFERENCE = 2 * MIN_LEAD
ABOUT_AS_WELL = 0.05
WORTH_DROPPING_FOR = 0.1
COSTS = ("cost", "worker_seconds", "workers_mean")
ON_PURPOSE = ("expired", "queue_full", "throttled")
LATENCY, LOST, WORKERS = map(Figure.named, ("latency_p95", "lost", "workers_mean"))


def guarded(plan: Plan) -> list[str]:
    """The metrics of which a winner may not have more than another cell, since no requirement bounds them."""
    bounded = {each.figure.whole_run.name for each in plan.requirements if each.is_ceiling}
    bounded |= {"lost" for each in plan.requirements if each.figure.whole_run.name == "done" and not each.is_ceiling}
    return [name for name in HARMS if name not in bounded]


def contests(plan: Plan, cells: list[CellResult]) -> Iterator["Contest"]:
    groups: dict[str, list[int]] = {}
    for index, cell in enumerate(plan.cells):
        groups.setdefault(json.dumps(cell.case_values), []).append(index)
    return (Contest(plan, group, [cells[index] for index in group]) for group in groups.values())


@dataclass(frozen=True)
class Drawback:
    """A figure in which a cell is much worse than a rival."""

    figure: Figure
    rival: CellResult


class Contest:
    """`indexes` are the cells' places in the plan. A search ranks by the objective alone, as it has done all along."""

    def __init__(self, plan: Plan, indexes: list[int], cells: list[CellResult], is_search: bool = False) -> None:
        self.plan, self.indexes, self.cells = plan, indexes, cells
        self.setups = {cell.name: plan.cells[index].setup for cell, index in zip(cells, indexes, strict=True)}
        self.has_chance = any(setup.has_chance for setup in self.setups.values())
        self._row = {cell.name: row for row, cell in enumerate(cells)}
        self._scores: dict[Figure, Scores] = {}
        self._gaps: dict[tuple[Figure, str], Gaps] = {}
        self.objective, self.is_chosen = plan.objective, is_search or "objective" in plan.experiment.model_fields_set
        if not self.is_chosen and plan.requirements and self._varies_workers:
            # More workers are always faster, so the question is how few will do.
            self.objective, self.is_chosen = self.cost if self.is_steady else WORKERS, True
        self.ruled_out: dict[str, str] = {}
        self.undecided: dict[str, str] = {}
        self.in_doubt: list[CellResult] = []  # More replications of these could change the verdict.
        self.unbeaten: list[CellResult] = []
        self.tie_breaks: list[Drawback] = []  # Of cells that do about as well as the leader on the objective.
        self.trade_off: Drawback | None = None
        self._apply_requirements()
        self.eligible = self._remaining
        self._harms = [name for name in guarded(plan) if any(cell.metrics[name] for cell in self.eligible)]
        self._suspects: list[CellResult] = []
        for name in self._harms:
            self._apply_guard(name)
        self.ranked = self._remaining  # Best first.
        if len(self.ranked) > 1:
            self._rank()
        if self.ranked and not self.is_chosen and len(cells) > 1:
            self.trade_off = self._drops_on_purpose() or next(iter(self.drawbacks), None)
        in_front = {cell.name for cell in (*self.ranked[:1], *self.unbeaten, *self.may_be_better)}
        self.in_doubt += [cell for cell in self._suspects if cell.name in in_front]

    @property
    def winner(self) -> CellResult | None:
        is_open = self.unbeaten or self.trade_off or self.may_be_better or self.is_unproven
        return None if is_open or not self.ranked else self.ranked[0]

    @property
    def is_unproven(self) -> bool:
        return self.has_chance and all(cell.replications == 1 for cell in self.cells)

    def row_of(self, cell: CellResult) -> int:
        return self._row[cell.name]

    @cached_property
    def excluded_ahead(self) -> list[CellResult]:
        """The cells that look better than the leader but are ruled out or undecided, best first."""
        if not (self.ranked and (self.ruled_out or self.undecided)):
            return []
        looks_better = self.gaps(self.objective, self.ranked[0]).reversed().looks_worse()
        rows = sorted(self._row[name] for name in (*self.ruled_out, *self.undecided))
        rows = [row for row in rows if looks_better[row] and not self.cells[row].stopped]
        return [self.cells[row] for row in self.scores(self.objective).order(rows)] if rows else []

    def looks_ahead(self, cell: CellResult) -> bool:
        return any(each is cell for each in self.excluded_ahead)

    @cached_property
    def may_be_better(self) -> list[CellResult]:
        """The undecided cells that the leader does not beat, best first."""
        if not (self.ranked and self.undecided):
            return []
        is_beaten = self.gaps(self.objective, self.ranked[0]).is_worse()
        rows = [row for name in self.undecided if not is_beaten[row := self._row[name]]]
        return [self.cells[row] for row in self.scores(self.objective).order(rows)] if rows else []

    @cached_property
    def cost(self) -> Figure:
        """Under steady traffic workers are paid for all the time, and not only until the last job of a run."""
        if self.plan.objective.name in COSTS:
            return self.plan.objective
        if all(cell.metrics["cost"] is not None for cell in self.cells):
            return Figure.named("cost")
        return WORKERS if self.is_steady else Figure.named("worker_seconds")

    @cached_property
    def is_steady(self) -> bool:
        """Its jobs are a sample of traffic that goes on, and not one batch."""
        return all(setup.resolved.generates or setup.resolved.trace for setup in self.setups.values())

    @property
    def _varies_workers(self) -> bool:
        keys = [key for key in self.cells[0].values if ".pools." in key and key.endswith(".workers")]
        return any(cell.values[key] != self.cells[0].values[key] for key in keys for cell in self.cells)

    @property
    def _remaining(self) -> list[CellResult]:
        return [cell for cell in self.cells if cell.name not in self.ruled_out and cell.name not in self.undecided]

    def scores(self, figure: Figure) -> Scores:
        if figure not in self._scores:
            sign, is_harm = 1 if figure.metric.better == "lower" else -1, figure.name in HARMS
            runs = self._scaled(figure.name) if is_harm else [cell.samples[figure.name] for cell in self.cells]
            is_event = figure.metric.is_whole and figure.metric.name != "workers_max"
            self._scores[figure] = Scores(runs, self.has_chance, sign, is_event)  # type: ignore[arg-type]
        return self._scores[figure]

    def _scaled(self, harm: str) -> list[Floats]:
        """Merging, lost workflows and a tuning's scenarios give cells different totals, so counts are scaled to one."""
        pairs = [self.harm(harm, cell) for cell in self.cells]
        usual = max(max(float(np.nan_to_num(totals[0])) for _, totals in pairs), 1)
        return [counts * (usual / totals.clip(min=1)) for counts, totals in pairs]

    def harm(self, name: str, cell: CellResult) -> tuple[Floats, Floats]:
        """In each run, the count and the number of which that is a share."""
        resolved = self.setups[cell.name].resolved
        return self.plan.harms.counted(name, resolved, lambda figure: np.array(cell.samples[figure.name], float))

    def gaps(self, figure: Figure, other: CellResult) -> Gaps:
        """All the tests that could name a winner, at every look, share half the risk. Ties are broken with the rest."""
        tests = max(len(self.eligible) - 1, 1) * (1 + len(self._harms)) * self.plan.looks
        if (figure, other.name) not in self._gaps:
            self._gaps[figure, other.name] = self.scores(figure).against(self._row[other.name], RISK / 4 / tests)
        return self._gaps[figure, other.name]

    def gap(self, figure: Figure, cell: CellResult, other: CellResult) -> Gaps:
        gaps, row = self.gaps(figure, other), self._row[cell.name]
        return Gaps(gaps.mean[row], gaps.margin[row], gaps.base[row])

    def _apply_requirements(self) -> None:
        for cell in self.cells:
            if cell.stopped:
                self.ruled_out[cell.name] = f"was stopped in {counted(cell.stopped, 'run')}"
            elif missed := [check.requirement for check in cell.checks if check.missed]:
                self.ruled_out[cell.name] = f"misses {' and '.join(missed)}"
            elif nulls := cell.nulls.get(self.objective.name):
                self.ruled_out[cell.name] = f"has no {self.objective.label} in {counted(nulls, 'run')}"
            elif open_ := [check.requirement for check in cell.checks if check.undecided]:
                self.undecided[cell.name] = f"is undecided on {' and '.join(open_)}"

    def _apply_guard(self, name: str) -> None:
        """Latency covers only the jobs that are done, so a cell that clearly does more harm than another cannot win."""
        remaining, figure = self._remaining, Figure.named(name)
        if not remaining or len(self.cells) < 2:
            return
        least = self.cells[self.scores(figure).order([self._row[cell.name] for cell in remaining])[0]]
        gaps, label = self.gaps(figure, least), self.plan.harms.label(name)
        is_worse, looks_worse, is_close = gaps.is_worse(), gaps.looks_worse(), gaps.is_within(1 / 3)
        is_alarming = gaps.looks_much_worse & (gaps.mean >= 1)
        for row in np.flatnonzero(looks_worse).tolist():
            cell = self.cells[row]
            if cell.name in self.ruled_out:
                continue
            if is_worse[row] or is_alarming[row]:
                figures = " against ".join(show_harm(*self.harm(name, each)) for each in (cell, least))
                reason = f"more {label} than {least.name} ({figures})"
                if is_worse[row]:
                    self.undecided.pop(cell.name, None)
                    self.ruled_out[cell.name] = f"has {reason}"
                    continue
                self.undecided.setdefault(cell.name, f"may have {reason}")
            if not is_close[row]:
                self._suspects.append(cell)

    @cached_property
    def concerns(self) -> list[Figure]:
        """What can make a trade-off: whatever goes unseen in the objective, and no requirement bounds."""
        bounded = {
            (each.figure.job_type, each.figure.is_time_of_jobs or each.figure.metric.name)
            for each in self.plan.requirements
        }
        typed = [Figure.named(metric, name) for name in self.plan.compared_types for metric in ("latency_p95", "lost")]
        found = [each for each in typed if (each.job_type, each.is_time_of_jobs or "lost") not in bounded]
        if not bounded & {(None, name) for name in (*COSTS, "workers_max")}:
            found.append(self.cost)
        if not self.objective.is_time_of_jobs:
            found += [LATENCY, *[WORKERS] * (self.objective.name in COSTS)]
        return [each for each in found if each != self.objective and any(cell.mean(each) for cell in self.cells)]

    def _rank(self) -> None:
        order = self.scores(self.objective).order([self._row[cell.name] for cell in self.ranked])
        gaps = self.gaps(self.objective, self.cells[order[0]])
        is_unbeaten, is_close = ~gaps.is_worse(), gaps.is_within(ABOUT_AS_WELL)
        is_close[order[0]] = True
        is_settled = is_close & ~gaps.looks_worse(INDIFFERENCE)
        close = [row for row in order if is_close[row] and (is_unbeaten[row] or not self.is_chosen)]
        leader, outdone = self._break_tie(close, is_unbeaten)
        self.ranked = [self.cells[row] for row in (leader, *(row for row in order if row != leader))]
        unbeaten = [row for row in order if is_unbeaten[row] and row != leader and row not in outdone]
        self.unbeaten = [self.cells[row] for row in unbeaten]
        self.in_doubt += [self.cells[row] for row in unbeaten if not is_settled[row]]

    def _break_tie(self, close: list[int], is_unbeaten: Mask) -> tuple[int, set[int]]:
        """Of cells that do about as well, one is preferred if it is much better in some way and much worse in none.

        Gives the one that is preferred, and those to which it is.
        """
        leader, tried = close[0], set()
        while len(close) > 1 and self.concerns:
            tried.add(leader)
            gaps = [self.gaps(figure, self.cells[leader]) for figure in self.concerns]
            worse, better = (
                np.array([each.is_much_worse for each in side]) for side in (gaps, map(Gaps.reversed, gaps))
            )
            seems_worse = np.array([each.looks_much_worse for each in gaps])
            seems_better = np.array([each.reversed().looks_much_worse for each in gaps])
            if self.cost in self.concerns:
                # Where the objective cannot tell two cells apart, any saving counts.
                place = self.concerns.index(self.cost)
                worse[place] |= gaps[place].is_worse(INDIFFERENCE) & is_unbeaten
                better[place] |= gaps[place].reversed().is_worse(INDIFFERENCE) & is_unbeaten
            with np.errstate(invalid="ignore", divide="ignore"):
                shares = np.nan_to_num(np.array([each.mean / each.size for each in gaps]))
            is_preferred = better.any(axis=0) & ~(worse | seems_worse).any(axis=0)
            is_outdone = worse.any(axis=0) & ~(better | seems_better).any(axis=0)
            preferred = [row for row in close if row not in tried and is_preferred[row]]
            if not preferred:
                outdone = [row for row in close if is_outdone[row]]
                worst = np.where(worse, shares, 0).argmax(axis=0)
                self.tie_breaks = [Drawback(self.concerns[worst[row]], self.cells[row]) for row in outdone]
                return leader, set(outdone)
            leader = min(preferred, key=np.where(better, shares, 0).min(axis=0).round(2).tolist().__getitem__)
        return leader, set()

    @cached_property
    def drawbacks(self) -> list[Drawback]:
        """The leader's, each against the best cell that is much better in that way. The gravest comes first."""
        leader, *rivals = self.ranked
        found: list[tuple[float, int, Drawback]] = []
        for figure in self.concerns if rivals else ():
            gaps = self.gaps(figure, leader).reversed()
            # Too few workers to keep up are no saving.
            rows = [self._row[cell.name] for cell in rivals if not (figure == self.cost and cell.overloaded)]
            looks_much_worse, is_much_worse = gaps.looks_much_worse, gaps.is_much_worse
            if (row := next((row for row in rows if is_much_worse[row]), None)) is not None:
                found.append((-gaps.mean[row] / gaps.size[row], len(found), Drawback(figure, self.cells[row])))
            else:
                self.in_doubt += [self.cells[row] for row in rows if looks_much_worse[row]][:1]
        return [drawback for *_, drawback in sorted(found)]

    def _drops_on_purpose(self) -> Drawback | None:
        """The best cell that is well ahead of the leader, and is out only for dropping what it is set to drop."""
        leader = self.ranked[0]
        is_ahead = self.gaps(self.objective, leader).reversed().is_worse(WORTH_DROPPING_FOR)
        rows = [
            self._row[cell.name]
            for cell in self.eligible
            if cell.name in self.ruled_out or cell.name in self.undecided
            if is_ahead[self._row[cell.name]] and drops_on_purpose(cell, leader)
        ]
        if not rows:
            return None
        rival = self.cells[self.scores(self.objective).order(rows)[0]]
        self.ruled_out.pop(rival.name, None)
        self.undecided.pop(rival.name, None)
        return Drawback(LOST, rival)


def drops_on_purpose(cell: CellResult, other: CellResult) -> bool:
    """Nearly all that it loses beyond the other's losses, it is set to drop."""
    excess = (cell.metrics["lost"] or 0) - (other.metrics["lost"] or 0)
    own, others = (sum(each.lost_by_cause.get(cause, 0) for cause in ON_PURPOSE) for each in (cell, other))
    return excess > 0 and own - others >= 0.9 * excess
