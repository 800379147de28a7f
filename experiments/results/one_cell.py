"""All that is known of one cell."""

from dataclasses import dataclass
from functools import cached_property

from engine import CellResult
from engine.explain.describe import describe_policy
from engine.metrics import JOB_METRICS, METRICS, Metric
from engine.planning.cells import expand
from engine.planning.grid import Grid
from engine.planning.resolved_cell import ResolvedCell
from engine.results.relevance import unused_metrics
from engine.spec.goals import Figure
from experiments.results.charts import Chart
from experiments.results.charts.cells import SERIES, distributions, over_time
from experiments.results.entries import TableEntry, check_entry, entry, why_null
from experiments.results.points import show_interval

BY_TYPE = ("jobs", "lost", "latency_p50", "latency_p95", "latency_p99", "wait_p95", "retries", "duplicates", "on_time")
MAX_TYPES = 200


@dataclass(frozen=True)
class OneCell:
    grid: Grid
    index: int
    cell: CellResult
    baseline: CellResult | None

    @cached_property
    def _setup(self) -> ResolvedCell:
        return expand(self.grid.alone(self.index))[0].setup

    @cached_property
    def _unused(self) -> set[str]:
        return unused_metrics(self.grid.experiment, [self.cell, *filter(None, [self.baseline])])

    @property
    def policy(self) -> str:
        return describe_policy(self._setup.policy)

    @property
    def checks(self) -> list[tuple[str, TableEntry]]:
        return [(check.requirement, check_entry(check)) for check in self.cell.checks]

    @property
    def metrics(self) -> list[tuple[Metric, TableEntry, str, str]]:
        """Each with its figure, its interval, and its meaning or the reason for its nulls."""
        return [
            (
                metric,
                found := entry(self.cell, Figure(metric), self.baseline),
                show_interval(metric, self.cell.intervals.get(name)) if found.margin else "",
                why_null(self.cell, metric) if name in self.cell.nulls or self.cell.predates(name) else metric.meaning,
            )
            for name, metric in METRICS.items()
            if name not in self._unused
        ]

    @property
    def type_metrics(self) -> list[Metric]:
        return [metric for metric in JOB_METRICS if metric.name in {*BY_TYPE} - self._unused]

    @property
    def by_type(self) -> list[tuple[str, list[TableEntry]]]:
        names = list(self.cell.by_type)[:MAX_TYPES] if len(self.cell.by_type) > 1 else []
        metrics = self.type_metrics
        return [(name, [entry(self.cell, Figure(metric, name)) for metric in metrics]) for name in names]

    @property
    def charts(self) -> list[Chart]:
        cells, series = {self.index: self.cell}, self.cell.series
        if series is None:
            return distributions(cells)
        incidents = [self._setup.resolved.scenario.incidents]
        moving = [name for name in SERIES if len(set(getattr(series, name))) > 1]
        curves = [over_time(name, cells, incidents) for name in moving]
        return [*distributions(cells), *curves]
