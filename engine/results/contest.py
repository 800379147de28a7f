"""Which cell wins among those that share their circumstances, or why none does."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.planning import estimates
from engine.planning.harms import HARMS
from engine.planning.plan import Plan, asks_for_fewest_workers
from engine.results.comparing import MIN_LEAD, MUCH_WORSE_SHARE, Mask, Rivals
from engine.results.result import CellResult
from engine.results.showing import RARE_SHARE, done_share, is_flattered, show_harm
from engine.results.trust import FaultDoubt, fault_doubt
from engine.spec.goals import Figure
from engine.units import counted

# A tie is settled once the rival looks no more than the first worse than the leader, and is surely within the second.
INDIFFERENCE = 2 * MIN_LEAD
ABOUT_AS_WELL = 0.05
WORTH_DROPPING_FOR = 0.1
LITTLE_HARM = 0.01  # Of the jobs: too few to make a p95 look much better.
ONE_WORKER = 1e-4  # In a fleet of any usual size.
FULL = 0.97  # Utilization.
COSTS = ("cost", "worker_seconds", "workers_mean")
ON_PURPOSE = ("expired", "queue_full", "throttled")
LATENCY, LOST, WORKERS = map(Figure.named, ("latency_p95", "lost", "workers_mean"))


def guarded(plan: Plan) -> list[str]:
    """The metrics of which a winner may not have more than another cell, since no requirement bounds them."""
    bounded = {each.figure.whole_run.name for each in plan.requirements if each.is_ceiling}
    bounded |= {"lost" for each in plan.requirements if each.figure.whole_run.name == "done" and not each.is_ceiling}
    return [name for name in HARMS if name not in bounded]


def is_full(utilization: float | None, is_steady: bool) -> bool:
    """So near its capacity that a run cannot show whether it keeps up. One batch may well keep every worker busy."""
    return is_steady and (utilization or 0) >= FULL


def cost_figure(objective: Figure, is_priced: bool, is_steady: bool) -> Figure:
    """Under steady traffic workers are paid for all the time, and not only until the last job of a run."""
    if objective.name in COSTS:
        return objective
    if is_priced:
        return Figure.named("cost")
    return WORKERS if is_steady else Figure.named("worker_seconds")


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


class Contest(Rivals):
    """A search has ranked by the objective alone all along, so for it that counts as chosen."""

    def __init__(self, plan: Plan, indexes: list[int], cells: list[CellResult], is_search: bool = False) -> None:
        super().__init__(plan, indexes, cells)
        self.objective, experiment = plan.objective, plan.experiment
        self.is_chosen = is_search or "objective" in experiment.model_fields_set or asks_for_fewest_workers(experiment)
        self.ruled_out: dict[str, str] = {}
        self.undecided: dict[str, str] = {}
        self.in_doubt: list[CellResult] = []  # More replications of these could change the verdict.
        self.unbeaten: list[CellResult] = []
        self.tie_breaks: list[Drawback] = []  # Of cells that do about as well as the leader on the objective.
        self.trade_off: Drawback | None = None
        self._apply_requirements()
        if self.objective.name in COSTS and (is_search or not all(cell.overloaded for cell in self._remaining)):
            # Too few workers to keep up are no saving.
            self.ruled_out |= {
                cell.name: "is overloaded" for cell in cells if cell.overloaded and cell.name not in self.ruled_out
            }
            self.undecided = {name: why for name, why in self.undecided.items() if name not in self.ruled_out}
        self.eligible, self.unfit = self._remaining, set(self.ruled_out)  # Unfit whatever its rivals do.
        self._harms = [name for name in guarded(plan) if any(cell.metrics[name] for cell in self.eligible)]
        self.tests = max(len(self.eligible) - 1, 1) * (1 + len(self._harms))
        self._suspects: list[tuple[CellResult, CellResult]] = []  # Each with the cell that may do less harm.
        for name in self._harms:
            self._apply_guard(name, cells)
        if self._harms:
            best = self.best_first(self.objective, self._remaining)[0]
            self._readmit(spared := [cell for cell in self._far_ahead_of(best) if self._does_little_harm(cell, best)])
            for name in self._harms:
                self._apply_guard(name, spared)
        self.ranked = self._remaining  # Best first.
        if len(self.ranked) > 1:
            self._rank()
        if self.ranked and not self.is_chosen and len(cells) > 1:
            self.trade_off = self._gains_by_harm() or self._meets_by_losing() or next(iter(self.drawbacks), None)
        in_front = {cell.name for cell in (*self.ranked[:1], *self.unbeaten, *self.may_be_better)}
        self.in_doubt += [each for pair in self._suspects if pair[0].name in in_front for each in pair]

    @property
    def winner(self) -> CellResult | None:
        is_open = self.unbeaten or self.trade_off or self.may_be_better or self.is_unproven or self.fault_doubt
        return None if is_open or not self.ranked else self.ranked[0]

    @cached_property
    def fault_doubt(self) -> FaultDoubt | None:
        return fault_doubt(self.ranked[0], self.eligible, self.setups) if self.ranked else None

    @property
    def is_unproven(self) -> bool:
        return self.has_chance and all(cell.replications == 1 for cell in self.cells)

    @cached_property
    def excluded_ahead(self) -> list[CellResult]:
        """The cells that look better than the leader but are ruled out or undecided, best first."""
        if not (self.ranked and (self.ruled_out or self.undecided)):
            return []
        looks_better = self.gaps(self.objective, self.ranked[0]).reversed().looks_worse()
        rows = sorted(self._row[name] for name in (*self.ruled_out, *self.undecided))
        return self.best_first(
            self.objective, (self.cells[n] for n in rows if looks_better[n] and not self.cells[n].stopped)
        )

    def looks_ahead(self, cell: CellResult) -> bool:
        return any(each is cell for each in self.excluded_ahead)

    @cached_property
    def may_be_better(self) -> list[CellResult]:
        """The undecided cells that the leader does not beat, best first."""
        if not (self.ranked and self.undecided):
            return []
        is_beaten = self.gaps(self.objective, self.ranked[0]).is_worse()
        rows = map(self._row.__getitem__, self.undecided)
        return self.best_first(self.objective, (self.cells[row] for row in rows if not is_beaten[row]))

    @cached_property
    def cost(self) -> Figure:
        is_priced = all(cell.metrics["cost"] is not None for cell in self.cells)
        return cost_figure(self.objective, is_priced, self.is_steady)

    @cached_property
    def is_steady(self) -> bool:
        return all(map(estimates.is_steady, {setup.resolved for setup in self.setups.values()}))

    @property
    def _remaining(self) -> list[CellResult]:
        return [cell for cell in self.cells if cell.name not in self.ruled_out and cell.name not in self.undecided]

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

    def _apply_guard(self, name: str, among: list[CellResult]) -> None:
        """Latency covers only the jobs that are done, so a cell that clearly does more harm than another cannot win."""
        names, figure = {cell.name for cell in among}, Figure.named(name)
        remaining = [cell for cell in self._remaining if cell.name in names]
        if not remaining or len(among) < 2:
            return
        least = self.best_first(figure, remaining)[0]
        gaps, label = self.gaps(figure, least), self.plan.harms.label(name)
        is_worse, looks_worse, is_close = gaps.is_worse(), gaps.looks_worse(), gaps.is_within(1 / 3)
        is_alarming = gaps.looks_much_worse & (gaps.mean >= 1)
        for row in np.flatnonzero(looks_worse).tolist():
            cell = self.cells[row]
            if cell.name in self.ruled_out or cell.name not in names:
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
                self._suspects.append((cell, least))

    @cached_property
    def concerns(self) -> list[Figure]:
        """What can make a trade-off: whatever goes unseen in the objective, and no requirement bounds."""
        bounded = {
            (each.figure.job_type, each.figure.is_time_of_jobs or each.figure.metric.name)
            for each in self.plan.requirements
        }
        typed = self.plan.compared_figures
        found = [each for each in typed if (each.job_type, each.is_time_of_jobs or "lost") not in bounded]
        if not bounded & {(None, name) for name in (*COSTS, "workers_max")}:
            found.append(self.cost)
        if not self.objective.is_time_of_jobs:
            found += [LATENCY, *[WORKERS] * (self.objective.name in COSTS)]
        return [each for each in found if each != self.objective and any(cell.mean(each) for cell in self.cells)]

    def _rank(self) -> None:
        order = [*map(self.row_of, self.best_first(self.objective, self.ranked))]
        gaps = self.gaps(self.objective, self.cells[order[0]])
        is_unbeaten, is_close = (
            ~gaps.is_worse(ONE_WORKER if self.objective == WORKERS else MIN_LEAD),
            gaps.is_within(ABOUT_AS_WELL),
        )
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
            worse = np.array([each.is_much_worse for each in gaps])
            better = np.array([each.reversed().is_much_worse for each in gaps])
            seems_worse = np.array([each.looks_much_worse for each in gaps])
            seems_better = np.array([each.reversed().looks_much_worse for each in gaps])
            if self.cost in self.concerns:
                # Where the objective cannot tell two cells apart, any saving counts.
                place = self.concerns.index(self.cost)
                worse[place] |= gaps[place].is_worse(INDIFFERENCE) & is_unbeaten
                better[place] |= gaps[place].reversed().is_worse(INDIFFERENCE) & is_unbeaten
            with np.errstate(invalid="ignore", divide="ignore"):
                shares = np.nan_to_num(np.array([each.mean / each.size for each in gaps]))
            is_preferred: Mask = np.asarray(better.any(axis=0) & ~(worse | seems_worse).any(axis=0))
            is_outdone: Mask = np.asarray(worse.any(axis=0) & ~(better | seems_better).any(axis=0))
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

    def _far_ahead_of(self, other: CellResult, share: float = MUCH_WORSE_SHARE) -> list[CellResult]:
        """The cells that are out only for the harm that they do, and that beat the other by that share."""
        is_ahead = self.gaps(self.objective, other).reversed().is_worse(share)
        is_out = self.ruled_out.keys() | self.undecided.keys()
        return [cell for cell in self.eligible if cell.name in is_out and is_ahead[self.row_of(cell)]]

    def _harm_gaps(self, cell: CellResult, other: CellResult) -> dict[str, float]:
        def share(name: str, of: CellResult) -> float:
            counts, totals = self.harm(name, of)
            return float(counts.sum() / max(totals.sum(), 1))

        return {name: share(name, cell) - share(name, other) for name in self._harms}

    def _more_harm(self, cell: CellResult, other: CellResult) -> float:
        return max(self._harm_gaps(cell, other).values())

    def _does_little_harm(self, cell: CellResult, other: CellResult) -> bool:
        """A few jobs in all may be every job of one type."""
        by_type = (done_share(other, name) - done_share(cell, name) for name in cell.by_type)
        return self._more_harm(cell, other) <= RARE_SHARE and max(by_type) <= LITTLE_HARM

    def _readmit(self, cells: Iterable[CellResult]) -> None:
        for cell in list(cells):
            self.ruled_out.pop(cell.name, None)
            self.undecided.pop(cell.name, None)

    def _gains_by_harm(self) -> Drawback | None:
        """The best cell that is well ahead of the leader for dropping jobs on purpose, or far ahead for little harm."""
        leader = self.ranked[0]
        rivals = [cell for cell in self._far_ahead_of(leader, WORTH_DROPPING_FOR) if drops_on_purpose(cell, leader)]
        rivals += [cell for cell in self._far_ahead_of(leader) if self._more_harm(cell, leader) <= LITTLE_HARM]
        if not rivals:
            return None
        self._readmit(rivals := self.best_first(self.objective, rivals)[:1])
        gaps = self._harm_gaps(rivals[0], leader)
        return Drawback(Figure.named(max(gaps, key=gaps.__getitem__)), rivals[0])

    def _meets_by_losing(self) -> Drawback | None:
        """The leader is fast enough only for the jobs that it keeps, and a cell that is not keeps many more."""
        leader = self.ranked[0]
        for cell in self.best_first(LOST, self.cells)[:1] if "lost" in guarded(self.plan) else ():
            pairs = zip(self.plan.requirements, cell.checks, strict=True)
            unmet = [requirement.figure.whole_run for requirement, check in pairs if not check.met]
            if unmet and not cell.stopped and all(is_flattered(leader, cell, figure) for figure in unmet):
                return Drawback(LOST, cell) if self.gap(LOST, leader, cell).is_much_worse else None
        return None


def drops_on_purpose(cell: CellResult, other: CellResult) -> bool:
    """Nearly all that it loses beyond the other's losses, it is set to drop."""
    excess = (cell.metrics["lost"] or 0) - (other.metrics["lost"] or 0)
    own, others = (sum(each.lost_by_cause.get(cause, 0) for cause in ON_PURPOSE) for each in (cell, other))
    return excess > 0 and own - others >= 0.9 * excess
