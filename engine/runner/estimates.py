"""Each cell's means and their bounds. What the replications may have missed follows from the cell's mechanisms."""

from functools import cache

import numpy as np

from engine.kernel.codes import Feature
from engine.metrics import COLUMN
from engine.planning.arrivals import arrival_span
from engine.planning.distributions import duration_quantile
from engine.planning.plan import Plan
from engine.planning.rare_events import RareEvent, rare_events
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.results.statistics import RISK, Sample
from engine.runner.features import features
from engine.spec.goals import Figure, Floats, Requirement
from engine.spec.scenario import Scenario

BURST = 10  # Jobs, where one bad moment can lose many.
MAX_TAIL_GROWTH = 10

_LOSES_IN_BURSTS = Feature.MAX_QUEUE | Feature.TTL | Feature.BUDGETS | Feature.DEPENDENCIES | Feature.LIMITS
_FAILS = _LOSES_IN_BURSTS | Feature.FAULTS | Feature.REDELIVERY
_STRANDS = Feature.BATCHES | Feature.SCALING
_RESIZES = Feature.SCALING | Feature.INCIDENTS
# The mechanisms without which a count is not left to chance. Any other that is the same in every run is fixed.
_LEFT_TO_CHANCE_BY = {
    **dict.fromkeys(("lost", "done", "unfinished", "workflows_lost"), _FAILS | _STRANDS),
    **dict.fromkeys(("dead", "dropped", "attempts", "retries", "wasted_seconds"), _FAILS),
    "timeouts": Feature.FAULTS,
    "duplicates": Feature.REDELIVERY,
    "crashes": Feature.REDELIVERY,
    "merged": Feature.KEYS,
    "out_of_order": Feature.KEYS,
    "empty_polls": Feature.POLLING,
    "scalings": _RESIZES,
    "workers_max": Feature.SCALING,
    "workers_mean": Feature.SCALING,
}
_OF_LOSS = ("lost", "done", "dead", "dropped", "unfinished", "workflows_lost")
_OF_JOBS_HELD = (*_OF_LOSS, "attempts", "retries", "duplicates", "on_time")
_FOLLOW_LONG_JOBS = ("backlog_max", "recovery", "makespan", "wasted_seconds", "on_time")


def loses_in_bursts(scenario: Scenario, used: int) -> bool:
    """`used` are the cell's features."""
    is_strained = scenario.incidents or any(each.capacity or each.rate for each in scenario.dependencies)
    return bool(used & _LOSES_IN_BURSTS & ~(0 if is_strained else Feature.DEPENDENCIES) or scenario.until)


def tail_growth(resolved: ResolvedScenario, jobs: float) -> float:
    """Waits grow with the square of a long job. This is that square for a job ten times rarer than a run's longest."""
    growth, jobs = 1.0, max(jobs, 10)
    for duration in {each.duration for n, each in enumerate(resolved.job_types) if resolved.draws_durations(n)}:
        if longest := duration_quantile(duration, 1 - 1 / jobs):
            growth = max(growth, min(duration_quantile(duration, 1 - 0.1 / jobs) / longest, MAX_TAIL_GROWTH) ** 2)
    return float(f"{growth:.3g}")


class Estimates:
    """`figures` are by cell, replication and the plan's columns."""

    def __init__(self, plan: Plan, setups: list[ResolvedCell], figures: Floats) -> None:
        self._plan, self.setups, self.sample = plan, setups, Sample(figures)
        self._means: Floats = np.nan_to_num(self.sample.mean)
        self.has_chance = np.array([setup.has_chance for setup in setups])
        cells = [(setup.resolved.scenario, features(setup)) for setup in setups]
        # `until` cuts jobs off, as a fault does.
        self._features = np.array([used | _FAILS * bool(scenario.until) for scenario, used in cells])
        self._burst = np.array([BURST if loses_in_bursts(*cell) else 1 for cell in cells])
        jobs = self._mean("jobs").tolist()
        found = (rare_events(setup, figures.shape[1]) for setup in setups if figures.shape[1] > 1)
        self._rare_events = {row: events for row, events in enumerate(found) if events}
        growth_of = cache(tail_growth)
        growth = np.array([growth_of(setup.resolved, count) for setup, count in zip(setups, jobs, strict=True)])
        # These two numbers were chosen on the scenarios of `benchmarks.calibration`.
        weight = 0.3 + 2 / np.sqrt(figures.shape[1])
        self._tail_factor: Floats = np.maximum(np.minimum(growth - 1, MAX_TAIL_GROWTH) * weight, 1)

    def _mean(self, metric: str) -> Floats:
        return self._means[:, COLUMN[metric]]

    def runs_of(self, figure: Figure) -> Floats:
        return self.sample.values[:, :, self._plan.columns[figure]]

    def _event(self, figure: Figure) -> Floats:
        """By how much one more thing going wrong changes the figure of a run. 0 if nothing can."""
        name, jobs = figure.metric.name, self._mean("jobs").clip(min=1)
        if figure.job_type and (of_type := Figure.named("jobs", figure.job_type)) in self._plan.columns:
            jobs = self._means[:, self._plan.columns[of_type]].clip(min=1)
        size = np.full(len(jobs), float(figure.metric.unit == "seconds" or name in ("on_time", "backlog_max")))
        size *= name not in _LEFT_TO_CHANCE_BY
        if name in _LEFT_TO_CHANCE_BY:
            size += (self._features & _LEFT_TO_CHANCE_BY[name] != 0) * (self._burst if name in _OF_LOSS else 1)
            size *= self._mean("workflows") > 0 if name == "workflows_lost" else 1
            size *= self.sample.error[:, self._plan.columns[figure]] == 0 if name == "workers_mean" else 1
        if figure.metric.unit == "seconds":
            # A time that was 0 in every run could still be about a job's, or its share of that.
            latency = self._mean("latency_mean")
            is_summed = name.startswith("wait") and name != "wait_max"
            size *= np.maximum(BURST * self._mean("wait_mean"), latency / jobs) if is_summed else latency
            size *= self.sample.mean[:, self._plan.columns[figure]] == 0
        for row, events in self._rare_events.items():
            size[row] = max(size[row], sum(self._effect(event, figure, row, size[row] > 0) for event in events))
        size *= self.has_chance / (jobs if figure.is_share else 1)
        return size

    def _effect(self, event: RareEvent, figure: Figure, row: int, can_change: bool) -> float:
        """Of one on the figure. It counts for less if even one in all the runs is unlikely."""
        name, jobs = figure.metric.name, max(self._mean("jobs")[row], 1)
        setup = self.setups[row]
        if figure.job_type and event.pools.isdisjoint(
            setup.pools_of_queue(setup.queue_of_type[setup.resolved.type_index[figure.job_type]])
        ):
            return 0
        weight = min(event.per_run * self.sample.values.shape[1], 1)
        if not figure.is_time_of_jobs:
            return weight * event.jobs * (can_change and name in _OF_JOBS_HELD)
        summary, span = name.rpartition("_")[2], figure.window or arrival_span(setup.resolved)
        own = {"mean": event.jobs / jobs, "max": 1}.get(summary, 0) * event.delay * (not name.startswith("wait"))
        return weight * (event.added_wait(summary, self._mean("utilization")[row], span, jobs) + own)

    def _tail_factor_of(self, figure: Figure) -> Floats:
        follows = figure.is_time_of_jobs or figure.metric.name in _FOLLOW_LONG_JOBS
        return self._tail_factor if follows else np.ones_like(self._tail_factor)

    def intervals(self) -> tuple[Floats, Floats]:
        """At 95%, by cell and column."""
        figures = list(self._plan.columns)
        low, high = self.sample.bounds(
            RISK / 2 / self._plan.looks,
            [figure.metric.better == "lower" for figure in figures],
            np.stack([*map(self._event, figures)], axis=1),
            np.stack([*map(self._tail_factor_of, figures)], axis=1),
        )
        return low, np.minimum(high, [1 if figure.is_share else np.inf for figure in figures])

    def one_sided(self, requirement: Requirement) -> tuple[Sample, Floats, Floats]:
        """Its figure, or that as a share of its total, and the bounds that each hold at 95%."""
        figure = requirement.figure
        values, event = self.runs_of(figure), self._event(figure)
        if requirement.needs_total:
            totals = figure.total(self.runs_of)
            with np.errstate(invalid="ignore", divide="ignore"):
                values, event = values / totals, event / np.nan_to_num(totals).mean(axis=1).clip(min=1)
        sample = Sample(np.where(np.isfinite(values), values, np.nan))
        is_lower_better = figure.metric.better == "lower"
        low, high = sample.bounds(RISK / self._plan.looks, is_lower_better, event, self._tail_factor_of(figure))
        return (
            sample,
            low,
            np.minimum(high, 1)
            if figure.is_share or (requirement.of_jobs and figure.metric.name in _OF_LOSS)
            else high,
        )
