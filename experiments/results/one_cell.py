"""All that is known of one cell."""

from dataclasses import dataclass
from functools import cached_property

from engine import CellResult
from engine.explain.describe import describe_policy
from engine.metrics import METRICS, Metric
from engine.planning.cells import expand
from engine.planning.grid import Grid
from engine.planning.resolved_cell import ResolvedCell
from engine.results.relevance import type_figures, unused_metrics
from engine.spec.goals import Figure
from experiments.results.changes import Baseline
from experiments.results.charts import Chart
from experiments.results.charts.breakdowns import breakdowns_of_one
from experiments.results.charts.cells import SERIES, distributions, over_time
from experiments.results.checks import CheckView, check_views
from experiments.results.entries import TableEntry, entry, when_worst, why_null

MAX_TYPES = 200


@dataclass(frozen=True)
class OneCell:
    grid: Grid
    index: int
    cell: CellResult
    baseline: Baseline | None

    @cached_property
    def _setup(self) -> ResolvedCell:
        return expand(self.grid.alone(self.index))[0].setup

    @cached_property
    def _unused(self) -> set[str]:
        return unused_metrics(self.grid.experiment, [self.cell, self.baseline.cell] if self.baseline else [self.cell])

    @property
    def policy(self) -> str:
        return describe_policy(self._setup.policy)

    @property
    def checks(self) -> list[CheckView]:
        return check_views(self.cell)

    @property
    def metrics(self) -> list[tuple[Figure, TableEntry, str]]:
        """Each with its meaning, or the reason for its nulls. A worst window follows its figure for the whole run."""
        figures = [Figure(metric) for name, metric in METRICS.items() if name not in self._unused]
        figures += [each.of for each in self.cell.worst_windows]
        order = list(METRICS)
        figures.sort(key=lambda figure: order.index(figure.metric.name))
        return [(each, entry(self.cell, each, self.baseline), self._meaning(each)) for each in figures]

    def _meaning(self, figure: Figure) -> str:
        if figure.name in self.cell.nulls or self.cell.mean(figure) is None:
            return why_null(self.cell, figure)
        return when_worst(self.cell, figure) or figure.metric.meaning

    @cached_property
    def type_metrics(self) -> list[Metric]:
        return type_figures(self.grid.experiment, [self.cell])

    @property
    def by_type(self) -> list[tuple[str, list[TableEntry]]]:
        names = list(self.cell.by_type)[:MAX_TYPES] if len(self.cell.by_type) > 1 else []
        metrics = self.type_metrics
        return [(name, [entry(self.cell, Figure(metric, name)) for metric in metrics]) for name in names]

    @property
    def charts(self) -> list[Chart]:
        cells, series = {self.index: self.cell}, self.cell.series
        where = breakdowns_of_one(self.cell)
        if series is None:
            return [*where, *distributions(cells)]
        incidents = [self._setup.resolved.scenario.incidents]
        moving = [name for name in SERIES if len(set(getattr(series, name))) > 1]
        curves = [over_time(name, cells, incidents) for name in moving]
        return [*where, *distributions(cells), *curves]
