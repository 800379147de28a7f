"""All that an experiment's results show, for one set of a reader's choices."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from django.core.paginator import Page, Paginator

from engine import CellResult
from engine.metrics import JOB_METRICS, METRICS
from engine.planning.cells import expand
from engine.planning.grid import Grid
from engine.results.relevance import unused_metrics
from engine.results.tables import replications_text
from engine.spec.goals import Figure, parse_requirement
from engine.spec.incidents import Momentary
from engine.units import NOTHING, counted
from experiments.results import matrix
from experiments.results.changes import NOT_COMPARABLE, Baseline
from experiments.results.charts import Chart, colour
from experiments.results.charts.breakdowns import breakdowns
from experiments.results.charts.cells import SERIES, distributions, over_time
from experiments.results.charts.sweep import MAX_LINES
from experiments.results.checks import check_views
from experiments.results.choices import Choices, Select
from experiments.results.differences import Differences, differences, settings_of
from experiments.results.entries import SURVIVORS_ONLY, why_null
from experiments.results.findings import Findings, Sentence, Tag, VerdictView, judged_by
from experiments.results.overview import overview
from experiments.results.points import Cells, Point, flattered

ROWS_A_PAGE = 30
VERDICTS_A_PAGE = 4
MAX_TYPE_ROWS = 36
SWEEP_STEP = 5  # It shares no factor with the number of colours, so the rows that it picks all differ in colour.


class Reading:
    """`link` is the address of the cells' own pages, up to the index. A report has none."""

    rows_a_page = ROWS_A_PAGE
    verdicts_a_page = VERDICTS_A_PAGE

    def __init__(
        self,
        grid: Grid,
        cells: Cells,
        verdicts: Sequence[Mapping[str, Any]],
        answers: Sequence[Mapping[str, Any]] | None,
        choices: Choices,
        link: str = "",
    ) -> None:
        self.grid, self.choices, self.link = grid, choices, link
        self._cells = cells
        self.objective = judged_by(grid, verdicts)
        self.experiment = grid.experiment.model_copy(update={"objective": self.objective.name})
        self.points = cells.points(self.objective)
        self.findings = Findings(grid, verdicts, self.points, answers)
        self.case = choices.number("case", len(grid.cases)) if len(grid.cases) > 1 else None
        self.baseline = choices.number("baseline", grid.size) or 0

    def _points_of(self, figure: Figure) -> dict[int, Point]:
        return self.points if figure == self.objective else self._cells.points(figure)

    # The verdicts

    @cached_property
    def verdict_page(self) -> "Page[int]":
        cases = range(len(self.findings)) if self.case is None or not self.findings else [self.case]
        return Paginator(cases, self.verdicts_a_page).get_page(self.choices.query.get("verdicts"))

    @cached_property
    def shown_findings(self) -> list[tuple[VerdictView, str]]:
        """Each with the address of the view that has only its cells."""
        return [(self.findings.of_case(n), self.choices.url(case=n, page=None)) for n in self.verdict_page]

    @cached_property
    def summary(self) -> list[Sentence]:
        return self.findings.summary

    @cached_property
    def finding(self) -> VerdictView:
        """The verdict of the one case that is shown, with the checks of its leader or of its only cell."""
        cells = self.grid.cells_of(self.case or 0)
        index = self._leader if len(cells) > 1 else cells[0]
        checks = check_views(self._loaded[index]) if index is not None and index in self._loaded else []
        return replace(self.findings.of_case(self.case or 0), checks=checks)

    @cached_property
    def _leader(self) -> int | None:
        return self.findings.leader(self.case or 0) if self.has_one_case else None

    @property
    def has_one_case(self) -> bool:
        return self.case is not None or len(self.grid.cases) == 1

    @property
    def case_label(self) -> str:
        return "" if self.case is None else self.grid.describe_case(self.case)

    @property
    def every_case_url(self) -> str:
        return self.choices.url(case=None, page=None)

    # The table

    @cached_property
    def _figures_by_name(self) -> dict[str, Figure]:
        """What can be charted and sorted by: each metric, of the chosen job type if there is one."""
        job_type = self.type_select.chosen
        figures = [Figure(metric, job_type or None) for metric in (JOB_METRICS if job_type else METRICS.values())]
        return {figure.name: figure for figure in (figures if job_type else [*self._goals, *figures])}

    def _chosen_figure(self, name: str) -> Figure | None:
        """A metric that was chosen under one job type stays chosen under the next."""
        metric, job_type = name.rpartition(".")[2], self.type_select.chosen
        figures = self._figures_by_name
        return figures.get(name) or figures.get(f"{job_type}.{metric}" if job_type else metric)

    @cached_property
    def _goals(self) -> list[Figure]:
        """The objective, the figures that are required, and the worst windows."""
        windows = [each.of for cell in self._first for each in cell.worst_windows]
        return [self.objective, *(parse_requirement(text).figure for text in self.experiment.require), *windows]

    @cached_property
    def _first(self) -> list[CellResult]:
        return list(self._cells.load(list(self.points)[:1]).values())

    @cached_property
    def type_select(self) -> Select:
        names = [name for cell in self._first if len(cell.by_type) > 1 for name in cell.by_type]
        return self.choices.select("type", "Job type", {"": "All jobs"} | {name: name for name in names})

    @cached_property
    def page(self) -> "Page[int]":
        cases = range(len(self.grid.cases)) if self.case is None else [self.case]
        indexes = [index for case in cases for index in self.grid.cells_of(case) if index in self.points]
        if sorting := self._sorting:
            points, sign = self._points_of(sorting[0]), sorting[1]
            values = {index: points[index].value for index in indexes}
            # A lost job takes longer than any that is done.
            slowest = flattered({index: points[index].survivors for index in indexes}, sorting[0])
            indexes.sort(key=lambda i: (values[i] is None, sign * (i in slowest), sign * (values[i] or 0)))
        elif self.has_one_case:
            # The leader must not be hidden on a later page.
            leader = self._leader if len(indexes) > self.rows_a_page else None
            indexes.sort(key=lambda index: (index != self.grid.baseline_for(index, self.baseline), index != leader))
        return Paginator(indexes, self.rows_a_page).get_page(self.choices.query.get("page"))

    @cached_property
    def _sorting(self) -> tuple[Figure, int] | None:
        chosen = self.choices.query.get("sort", "")
        name = chosen.removeprefix("-")
        figure = self._chosen_figure(name) or next((each for each in self._goals if each.name == name), None)
        return (figure, 1 if chosen == name else -1) if figure else None

    @cached_property
    def _baselines(self) -> dict[int, int]:
        return {index: self.grid.baseline_for(index, self.baseline) for index in self.page}

    @cached_property
    def _loaded(self) -> dict[int, CellResult]:
        wanted = {*self._baselines, *self._baselines.values(), self._leader}
        return self._cells.load(index for index in wanted if index is not None and index in self.points)

    @cached_property
    def column_sets(self) -> list[str]:
        names = [name for name in matrix.COLUMN_SETS if self._figures(name)]
        return [*names, "requirements"] if self.experiment.require else names

    @cached_property
    def column_set(self) -> str:
        return self.choices.among("columns", dict.fromkeys(self.column_sets))

    @property
    def column_links(self) -> list[tuple[str, str, bool]]:
        return [(name, self.choices.url(columns=name), name == self.column_set) for name in self.column_sets]

    def with_columns(self, column_set: str, job_type: str = "") -> Self:
        """The same rows with another set of columns."""
        other = copy(self)
        other.column_set, other.type_select = column_set, replace(self.type_select, chosen=job_type)
        vars(other).pop("rows", None)
        return other

    @cached_property
    def by_type(self) -> list[Self]:
        """The same rows for as many job types as fit, beginning with the one that the verdict is about."""
        names = list(self.type_select.options)[1:]
        about = self.finding.verdict.job_type if self.findings and self.has_one_case else None
        names = sorted(names, key=lambda name: name != about)[: MAX_TYPE_ROWS // max(len(self.page), 1)]
        is_wanted = len(names) > 1 and not self.type_select.chosen
        return [self.with_columns("main", name) for name in names] if is_wanted else []

    @property
    def types_left_out(self) -> int:
        return len(self.type_select.options) - 1 - len(self.by_type)

    def _figures(self, column_set: str) -> list[Figure]:
        cells = list(self._loaded.values())
        return matrix.figures_of(column_set, self.experiment, self.type_select.chosen, cells, self._unused)

    @cached_property
    def _unused(self) -> set[str]:
        return unused_metrics(self.experiment, list(self._loaded.values()))

    @property
    def columns(self) -> list[matrix.Column]:
        columns = [self._column(figure) for figure in self._figures(self.column_set)]
        return columns or [matrix.Column(text, "") for text in self.experiment.require]

    def _column(self, figure: Figure) -> matrix.Column:
        sign = self._sorting[1] if self._sorting and self._sorting[0] == figure else 0
        order, then = {0: ("", figure.name), 1: ("ascending", f"-{figure.name}"), -1: ("descending", None)}[sign]
        label = figure.metric.label if self.type_select.chosen else figure.label
        url = self.choices.url(sort=then, page=None)
        return matrix.Column(label, figure.metric.meaning, figure == self.objective, url, order)

    @cached_property
    def rows(self) -> list[matrix.Row]:
        figures, rows, last_case = self._figures(self.column_set), [], None
        is_grouped = self.findings.is_contest and not self.has_one_case and not self._sorting
        for index, baseline in self._baselines.items():
            cell, case = self._loaded[index], self.grid.case_of(index)
            rows.append(
                matrix.Row(
                    index,
                    cell.name,
                    colour(index) if index in self._drawn else "",
                    matrix.tags_of(cell, self.findings.standing(index)),
                    matrix.entries_of(cell, figures, self._baseline_of(index)),
                    index == baseline and self.grid.size > 1,
                    self.choices.url(baseline=index) if self.grid.size > 1 else "",
                    self.grid.describe_case(case) if is_grouped and case != last_case else "",
                    counted(cell.replications, "run") * (len(self._replications) > 1),
                )
            )
            last_case = case
        return rows

    def _baseline_of(self, index: int) -> Baseline | None:
        cell = self._loaded.get(self._baselines[index])
        return Baseline(cell, self.findings.comparisons(index)) if cell else None

    @cached_property
    def _replications(self) -> set[int]:
        return {self._loaded[index].replications for index in self.page}

    @property
    def has_intervals(self) -> bool:
        return self._replications != {1}

    @property
    def replications(self) -> str:
        """Of the rows on this page."""
        return replications_text([self._loaded[index] for index in self.page]) if self.page else ""

    @property
    def has_uneven_replications(self) -> bool:
        return len(self._replications) > 1

    @property
    def pairing(self) -> str:
        return matrix.pairing(self._loaded, self._baselines)

    @property
    def key(self) -> list[Tag]:
        """What the warnings and the nulls on this page mean. A tooltip alone cannot be read on a phone."""
        tags = dict.fromkeys(tag for row in self.rows for tag in row.tags if tag.tone == "warn")
        labels: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for figure in self._figures(self.column_set):
            for cell in map(self._loaded.__getitem__, self.page):
                if cell.nulls.get(figure.name) or cell.mean(figure) is None:
                    labels[why_null(cell, figure)][figure.label] = None
        return [*tags, *(Tag(NOTHING, "", f"{', '.join(of).capitalize()}: {why}") for why, of in labels.items())]

    @property
    def has_survivors(self) -> bool:
        entries = [each for table in (self, *self.by_type) for row in table.rows for each in row.entries]
        return any(e.tone == SURVIVORS_ONLY or (e.change and e.change.text == NOT_COMPARABLE) for e in entries)

    @cached_property
    def policy_differences(self) -> tuple[list[str], Differences]:
        """The names of the policies on this page, and how they differ."""
        policies = [self.experiment.policies[n] for n in sorted({self.grid.policy_number(i) for i in self.page})]
        pools = self.experiment.scenario.pools
        found = differences([settings_of(each, pools) | {"name": ""} for each in policies], "policy.")
        # A value that `vary` replaces was never run.
        varied = tuple(f"{key}." for key in self.experiment.vary)
        rows = [(key, values) for key, values in found.rows if not f"policy.{key}.".startswith(varied)]
        return [policy.name for policy in policies], Differences(rows, found.left_out)

    # The charts

    @property
    def is_sweep(self) -> bool:
        """A sweep's chart says more than its table, so it comes first."""
        return self.grid.is_sweep

    @cached_property
    def metric_select(self) -> Select:
        options = {
            name: each.label for name, each in self._figures_by_name.items() if each.metric.name not in self._unused
        }
        wanted = (self.choices.query.get("metric", ""), self._charted.name, self._charted.whole_run.name)
        figures = filter(None, map(self._chosen_figure, wanted))
        default = next((figure.name for figure in figures if figure.name in options), None)
        return self.choices.select("metric", "Metric", options, default)

    @cached_property
    def _charted(self) -> Figure:
        """The objective, unless this is a sweep whose answer turns on another figure: the one most often missed."""
        checks = [check for cell in self._loaded.values() for check in cell.checks if self.is_sweep]
        if hidden := [check.worst_window for check in checks if check.hides_bad_stretch and check.worst_window]:
            return parse_requirement(hidden[0].requirement).figure
        missed = Counter(parse_requirement(check.requirement).figure for check in checks if not check.met)
        return self.objective if self.objective in missed or not missed else missed.most_common(1)[0][0]

    @cached_property
    def overview(self) -> tuple[Chart | None, list[Select]]:
        figure = self._figures_by_name[self.metric_select.chosen]
        return overview(self.grid, figure, self._points_of(figure), self.findings, self.choices, self.link)

    @cached_property
    def _drawn(self) -> dict[int, CellResult]:
        return {index: cell for index, cell in self._picked.items() if cell.series}

    @cached_property
    def _picked(self) -> dict[int, CellResult]:
        """The cells to chart: the table's first rows, or a spread of a sweep's, and always the leader."""
        rows = list(self.page)
        if len(rows) > MAX_LINES and self.is_sweep and not self._sorting:
            rows = [index for place, index in enumerate(rows) if place % SWEEP_STEP == 0 or index == self._leader]
        first = sorted(rows, key=lambda index: index != self._leader)[:MAX_LINES]
        return {index: self._loaded[index] for index in sorted(first)}

    @property
    def drawn_note(self) -> str:
        if not self._drawn:
            return "An experiment of over 100 configurations keeps no curves. One that is run alone has its own."
        if len(self._drawn) == self.page.paginator.count:
            return ""
        return f"The charts below show the {len(self._drawn)} rows that are marked with a colour."

    @property
    def distributions(self) -> list[Chart]:
        return distributions(self._drawn)

    @property
    def breakdowns(self) -> list[Chart]:
        """Only where every row has its bar, or the note above the charts says which do."""
        is_told = self._drawn or len(self._picked) == self.page.paginator.count
        return breakdowns(self._picked, self.type_select.chosen or None) if is_told else []

    @cached_property
    def series(self) -> str:
        return self.choices.among("series", SERIES)

    @property
    def series_links(self) -> list[tuple[str, str, bool]]:
        return [(each.tab, self.choices.url(series=name), name == self.series) for name, each in SERIES.items()]

    @property
    def series_chart(self) -> Chart | None:
        return self.chart_over_time(self.series) if self._drawn else None

    def varies(self, series: str) -> bool:
        """Whether its chart would be more than one flat line."""
        return len({value for cell in self._drawn.values() for value in getattr(cell.series, series)}) > 1

    def chart_over_time(self, series: str) -> Chart:
        return over_time(series, self._drawn, self._incidents)

    @cached_property
    def _incidents(self) -> list[Sequence[Momentary]]:
        return [incidents_of(self.grid, index) for index in self._drawn]


def incidents_of(grid: Grid, index: int) -> Sequence[Momentary]:
    if any(key.startswith("scenario.incidents") for key in grid.axes):
        return expand(grid.alone(index))[0].setup.resolved.scenario.incidents
    return grid.experiment.scenario.incidents
