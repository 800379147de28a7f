"""A tuning from its first batch of runs to its result. Its driver runs each batch, anywhere and in any pieces."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from engine.planning.cells import Cell
from engine.planning.harms import HARMS
from engine.planning.plan import Plan
from engine.planning.replications import BUDGET, next_counts
from engine.results.contest import COSTS, cost_figure, is_full
from engine.results.result import ENGINE_VERSION, CellResult
from engine.runner import aggregation, rounds
from engine.runner.overload import overloaded
from engine.runner.partial_result import PartialResult
from engine.searching.steps import Stepper
from engine.spec.goals import Figure, Floats
from engine.tuning.conclusion import closest_of, conclude, unmet_of, usage_of
from engine.tuning.headroom import find_headroom
from engine.tuning.margin import FinalContest
from engine.tuning.misses import attempt_of, score_of, strains
from engine.tuning.result import SEARCH_SHARE, Exploration, Headroom, Tried, TuningResult
from engine.tuning.search import MAX_CONFIRMATIONS, Measuring, Search, SearchState, SearchStep
from engine.tuning.space import Space
from engine.tuning.standings import COST, FIRST_REQUIRED, LATENCY, LOST, Row, Standing, Trial

__all__ = ["SearchState", "Tuner", "on_front"]

MAX_FRESH = 3  # Times the experiment's replications, where the budget has runs to spare.
MIN_FRESH = 5
NEAR_LIMIT = 0.8  # The share of a limit below which it holds nothing back.


class Tuner:
    """Given the `state` of an earlier one, it carries on from there."""

    def __init__(self, space: Space, state: SearchState | None = None) -> None:
        self.space = space
        self.state = state or SearchState(budget=space.budget, limits=space.limits, is_capped=space.is_capped)
        self._search = Search(space, self.state)
        goals = [space.sample.objective, *(each.figure for each in space.sample.requirements)]
        delays = (each for each in goals if each.metric.name.startswith(("latency", "wait", "workflow_latency")))
        self._latency = next(delays, Figure.named("latency_p95"))
        self._cost = Figure.named("cost" if Figure.named("cost") in goals else "worker_seconds")
        self._today = [] if space.today is None else [space.today]  # It is run beside the finalists, to compare.
        self._take(self.state.step if state else self._search.first_step())
        if self.state.measuring:
            self._measure(self.state.measuring)

    @property
    def saved(self) -> str:
        return self.state.model_dump_json()

    def share_done(self, share_of_batch: float = 0) -> float:
        state = self.state
        if state.measuring:  # Nobody knows how many loads it will try, so each takes a part of what is left.
            return min(1 - (1 - SEARCH_SHARE) * 0.8 ** (len(state.measuring.outcomes) + share_of_batch), 0.999)
        return SEARCH_SHARE * min(
            (state.runs + share_of_batch * self.batch.runs) / (state.budget + state.extra_runs), 1
        )

    def _take(self, step: SearchStep) -> None:
        self.state.step = step
        loads = self.space.final_loads if step.is_final else [self.space.load]
        self.batch: Plan = self.space.batch(step.indexes, range(step.start, step.stop), step.is_final, loads)

    def _measure(self, measuring: Measuring) -> TuningResult | None:
        """Begin or resume the search for the best cell's headroom, on the replications that confirmed it."""
        space, state, best = self.space, self.state, measuring.result.best
        assert best is not None
        assert state.held is not None
        search = find_headroom(space, state.held, best)
        self._stepper: Stepper[Headroom] = Stepper(
            search, space.experiment, space.limits, None, measuring.outcomes, state.step.start
        )
        state.measuring = measuring
        return self._measured(measuring)

    def _measured(self, measuring: Measuring) -> TuningResult | None:
        measuring.outcomes, found = self._stepper.outcomes, measuring.result
        if (headroom := self._stepper.result) is None:
            self.batch = self._stepper.batch
            return None
        cells = [cell.with_samples(samples) for cell, samples in zip(found.cells, measuring.samples, strict=True)]
        (verdict,) = found.verdicts
        changes = {
            "cells": cells,
            "best": next(cell for cell in cells if cell.name == verdict.leader),
            "verdicts": [verdict.model_copy(update={"text": f"{verdict.text} {headroom.text}"})],
            "headroom": headroom.model_copy(update={"runs": measuring.runs}),
        }
        return found.model_copy(update=changes)

    def advance(self, partials: Iterable[PartialResult]) -> TuningResult | None:
        """Take in all the runs of `batch`. Gives the result, or else sets the next batch."""
        state = self.state
        if measuring := state.measuring:
            measuring.runs += self.batch.runs
            self._stepper.advance(partials)
            return self._measured(measuring)
        state.runs, state.steps = state.runs + self.batch.runs, state.steps + 1
        if state.step.is_final:
            return self._judge_finalists(aggregation.cells_of(self.batch, partials, range(len(self.batch.cells))))
        for partial in sorted(partials, key=lambda each: (int(each.cells[0]), int(each.replications[0, 0]))):
            self._record(partial)
        self._go_on()
        return None

    def advance_from(self, outputs: Iterable[bytes]) -> TuningResult | None:
        """The same, from what `run_chunk` gave for each of the batch's chunks."""
        return self.advance(map(PartialResult.from_bytes, outputs))

    def _go_on(self) -> None:
        self._take(self._search.next_step() or self._confirming(self._search.finalists()))

    def _confirming(self, finalists: list[int]) -> SearchStep:
        """On replications that no cell has met yet."""
        state, usual = self.state, self.space.replications
        finalists = list(dict.fromkeys([*finalists, *self._today]))
        spare = (state.budget + state.extra_runs - state.runs) // (len(finalists) * len(self.space.final_loads))
        count = max(usual, min(spare, max(MAX_FRESH * usual, MIN_FRESH)))
        if not any(self.space.cell(index).setup.has_chance for index in finalists):
            count = 1
        start, state.favourite = usual + state.fresh_used, finalists[0]
        return SearchStep(indexes=finalists, start=start, stop=start + count, is_final=True)

    def _rows(self, cell: Cell, figures: Floats) -> list[Row]:
        """One for each of the cell's runs."""
        batch, lost = self.batch, Figure.named("lost")

        def read(figure: Figure) -> Floats:
            return figures[:, batch.columns[figure]]

        with np.errstate(invalid="ignore", divide="ignore"):
            columns = [
                *map(read, (batch.objective, self._cost, self._latency)),
                read(lost) / lost.total(read),
                read(Figure.named("jobs")),
                *(np.divide(*batch.harms.counted(name, cell.setup.resolved, read)) for name in HARMS),
                *(
                    read(each.figure) / (each.figure.total(read) if each.needs_total else 1)
                    for each in batch.requirements
                ),
            ]
        return [[value if math.isfinite(value) else None for value in run] for run in np.stack(columns, 1).tolist()]

    def _record(self, partial: PartialResult) -> None:
        batch, step = self.batch, self.state.step
        trials = {trial.index: trial for trial in self.state.trials}
        for place, figures, stopped, backlogs in zip(
            partial.cells, partial.figures, partial.stopped, partial.backlogs, strict=True
        ):
            index, cell = step.indexes[place], batch.cells[place]
            trial = trials.get(index)
            if trial is None:
                trial = Trial(index=index, name=cell.name, level=step.level, is_exact=not cell.setup.has_chance)
                self.state.trials.append(trial)
            trial.rows += self._rows(cell, figures)
            trial.stopped |= bool(stopped.any())
            if partial.replications[0, 0] == 0:  # Its first run alone, which is the same however a batch is cut.
                trial.overloaded = bool(overloaded(backlogs[None, :1], np.array([not trial.is_exact]))[0])
                trial.price = None if trial.overloaded else self._price(figures[0])

    def _price(self, run: Floats) -> float | None:
        """What breaks a tie on the objective, as it will among the finalists."""
        columns, objective, is_steady = self.batch.columns, self.batch.objective, self.space.is_steady
        if objective.name in COSTS or is_full(run[columns[Figure.named("utilization")]], is_steady):
            return None
        is_priced = math.isfinite(run[columns[Figure.named("cost")]])
        price = float(run[columns[cost_figure(objective, is_priced, is_steady)]])
        return price if math.isfinite(price) else None

    def _looking_again(self, contest: FinalContest) -> SearchStep | None:
        """The finalists that are still in question, on more replications. Their first ones are run again, not kept."""
        state, batch = self.state, self.batch
        doubtful = [*contest.may_be_better, *contest.in_doubt]
        if contest.ranked and rounds.rests_on_little(contest.ranked[0]):
            doubtful += contest.ranked  # Should it fail, the next must take its place.
        names = {cell.name for cell in (*doubtful, *contest.ranked[:1])} if contest.ranked else set(contest.undecided)
        if not (batch.is_adaptive and contest.has_chance and (doubtful or not contest.ranked) and names):
            return None
        places = [
            place
            for place, cell in enumerate(contest.cells)
            if cell.name in names or state.step.indexes[place] in self._today
        ]
        work = sum(rounds.work_of_run(batch, place, contest.cells[place]) for place in places)
        work, runs = work * sum(self.space.final_loads), len(places) * len(self.space.final_loads)
        most = (BUDGET - state.confirming_work) / work
        if state.is_capped:
            most = min(most, (state.budget - state.runs) / runs)
        count = next((count for count in next_counts(batch.replications) if count <= most), None)
        if count is None:
            return None
        state.confirming_work += count * work
        state.extra_runs += count * runs * (not state.is_capped)
        indexes = [state.step.indexes[place] for place in places]
        return SearchStep(indexes=indexes, start=state.step.start, stop=state.step.start + count, is_final=True)

    def _judge_finalists(self, by_place: dict[int, CellResult]) -> TuningResult | None:
        state, space = self.state, self.space
        any_looked_met = any(each.looks_met for each in self._search.judge.standings(state.trials))
        today = next((place for place, index in enumerate(state.step.indexes) if index in self._today), None)
        contest = FinalContest(self.batch, [by_place[place] for place in range(len(by_place))], space.load, today)
        cells = contest.cells
        finalists = dict(zip(state.step.indexes, cells, strict=True))
        best = contest.ranked[0] if contest.ranked else None
        state.held = next((index for index, cell in finalists.items() if cell is best), None)
        unmet = [index for index, cell in finalists.items() if cell.name in contest.unfit or not contest.holds(cell)]
        state.unmet |= {index: unmet_of(contest, state.step.indexes.index(index)) for index in unmet}
        undecided = [index for index in unmet if finalists[index].name in contest.undecided]
        state.failed += [index for index in unmet if index not in (*undecided, *state.failed)]
        if step := self._looking_again(contest):
            self._take(step)
            return None
        state.failed += undecided
        may_resume = state.favourite in state.failed and state.confirmations + 1 < MAX_CONFIRMATIONS
        if may_resume and self._search.is_worth_resuming():
            state.undecided += undecided
            state.confirmations += 1
            state.fresh_used += self.batch.replications
            self._go_on()
            return None
        state.failed = [index for index in state.failed if index not in finalists]  # The verdict speaks of those.
        result = TuningResult(
            engine=ENGINE_VERSION,
            cells=cells,
            verdicts=[conclude(space, state, contest, any_looked_met)],
            best=best,
            runs=state.runs,
            search=self.exploration(contest),
            closest=None if best else closest_of(space, state).name,
            usage=usage_of(space, best) if best else None,
        )
        if not (best and space.has_traffic):
            return result
        return self._measure(Measuring(result=result, samples=[cell.samples for cell in cells]))

    def so_far(self) -> dict[str, Any]:
        """The keys that the result will have beside its cells and verdicts, as they stand."""
        return {"best": None, "runs": self.state.runs, "search": self.exploration().model_dump(mode="json")}

    def _binding(self, standings: list[Standing], contest: FinalContest | None) -> int | None:
        """Which requirement: the one that rules out most of the cells that would beat the best, if any does."""
        requirements = self.space.sample.requirements
        if not (requirements and standings):
            return None
        if contest and contest.ranked:
            # It may be today's cell, which the search need not have tried.
            loaded = contest.loaded[contest.row_of(contest.ranked[0])]
            best = score_of(contest.objective, loaded), attempt_of(loaded)
        else:
            hopes = ((each.score, each.attempt) for each in standings if each.looks_met and not contest)
            best = min(hopes, key=lambda pair: pair[0], default=(math.inf, standings[0].attempt))
        own, *of_cell = strains(requirements, [best[1], *(each.attempt for each in standings)])
        rows = {each.trial.index: row for each, row in zip(standings, of_cell, strict=True)}
        better = [each for each in standings if each.is_ahead_of(best[0])]
        missing = [each for each in better if max(rows[each.trial.index]) > 1]
        # One that is only just short of the limit may look as if it met it.
        nearest = self._search.closest_first(missing or [each for each in better if not each.looks_met])
        row = rows[nearest[0].trial.index] if nearest else own
        if max(row) < NEAR_LIMIT:
            return None
        counted = missing if best[0] < math.inf else []  # With no best, the closest cell decides.
        return max(range(len(row)), key=lambda n: (sum(rows[each.trial.index][n] > 1 for each in counted), row[n]))

    def _figures(self, cell: CellResult, binding: int | None) -> Row:
        of_type = cell.by_type[self._latency.job_type] if self._latency.job_type else cell.metrics
        done, lost = cell.metrics["done"] or 0, cell.metrics["lost"] or 0
        share = lost / (done + lost) if done + lost else None
        bound = None if binding is None else cell.checks[binding].mean
        return [cell.metrics[self._cost.name], of_type[self._latency.metric.name], share, bound]

    def exploration(self, contest: FinalContest | None = None) -> Exploration:
        """`contest` is that of the last finalists, once the search has ended."""
        state, judge = self.state, self._search.judge
        standings = self._search.standings() if state.trials else []
        place = self._binding(standings, contest)
        columns = [COST, LATENCY, LOST, None if place is None else FIRST_REQUIRED + place]
        found: dict[str, tuple[int, Row, bool]] = {}
        # Of a cell with a stopped run, the means of those that did end would flatter it.
        for standing in standings:
            trial = standing.trial
            means = [math.nan if n is None or trial.stopped else judge.moments(trial)[n][0] for n in columns]
            figures = [None if math.isnan(mean) else round(mean, 9) for mean in means]
            found[trial.name] = len(trial.rows), figures, standing.looks_met
        stopped = {each.name for each in state.trials if each.stopped}
        for cell in contest.loaded if contest else ():
            is_spoilt = cell.stopped or cell.name in stopped
            figures = [None] * len(columns) if is_spoilt else self._figures(cell, place)
            found[cell.name] = self.batch.replications, figures, bool(contest and not is_spoilt and contest.holds(cell))
        rows = [(name, *rest) for name, rest in found.items()]
        front = on_front([figures[:3] for _, _, figures, _ in rows])
        return Exploration(
            space=self.space.grid.size,
            budget=state.budget,
            replications=self.batch.replications if contest else self.space.replications,
            first_replication=state.step.start if contest else 0,
            finalists=state.step.indexes if contest else [],
            latency_metric=self._latency.name,
            cost_metric=self._cost.name,
            binding=None if place is None else self.space.sample.requirements[place].text,
            load=self.space.load,
            tried=[
                Tried(
                    name=name,
                    replications=count,
                    cost=cost,
                    latency=latency,
                    lost=lost,
                    binding=bound,
                    met=met,
                    pareto=pareto,
                )
                for (name, count, (cost, latency, lost, bound), met), pareto in zip(rows, front, strict=True)
            ],
        )


def on_front(rows: list[Row]) -> list[bool]:
    """Whether no other row is as low in every figure and lower in one. A row with a null never is."""
    table = np.array(rows, float)
    return [
        not (np.isnan(row).any() or ((table <= row).all(axis=1) & (table < row).any(axis=1)).any()) for row in table
    ]
