"""Chooses the chart that shows all that varies: lines for one number, a heatmap for two things, else bars."""

from collections.abc import Mapping

from engine.planning.grid import Dimension, Grid, offsets
from engine.spec.goals import Figure, parse_requirement
from experiments.results.charts import Chart
from experiments.results.charts.heatmap import heatmap
from experiments.results.charts.plotted import Plotted
from experiments.results.charts.sweep import MAX_LINES, bars, sweep_lines
from experiments.results.choices import Choices, Select
from experiments.results.findings import Findings
from experiments.results.points import Point


def overview(
    grid: Grid, figure: Figure, points: Mapping[int, Point], findings: Findings, choices: Choices, link: str
) -> tuple[Chart | None, list[Select]]:
    """The chart, and a choice of value for each dimension that it has no room for."""
    if not grid.dimensions:
        return None, []
    drawn = _drawn(grid)
    fixed = [dimension for dimension in grid.dimensions if dimension not in drawn]
    leader = findings.leader(choices.number("case", len(grid.cases)) or 0) or 0
    selects = [_select(choices, grid.dimensions.index(each), each, leader) for each in fixed]
    start = sum(int(select.chosen) * each.stride for select, each in zip(selects, fixed, strict=True))
    requirements = map(parse_requirement, grid.experiment.require)
    limits = [
        each for each in requirements if each.figure in (figure, figure.whole_run) and each.of_jobs == figure.of_jobs
    ]
    held = ", ".join(each.describe(start) for each in fixed)
    plotted = Plotted(figure, points, findings.standing, limits, start, held, link)
    if drawn[0].numbers and not any(each.numbers for each in drawn[1:]) and len(offsets(drawn[1:])) <= MAX_LINES:
        return sweep_lines(plotted, drawn[0], drawn[1:]), selects
    return (heatmap(plotted, *drawn) if len(drawn) == 2 else bars(plotted, drawn[0])), selects


def _drawn(grid: Grid) -> list[Dimension]:
    """The dimensions that the chart shows, the horizontal one first."""
    numeric = sorted((each for each in grid.dimensions if each.numbers), key=len, reverse=True)
    others = [each for each in grid.dimensions if not each.numbers]
    if len(numeric) > 1:
        return numeric[:2]
    if numeric:
        while len(others) > 1 and len(offsets(others)) > MAX_LINES:
            others.pop()
        return [*numeric, *others]
    return others[:2][::-1]


def _select(choices: Choices, number: int, dimension: Dimension, leader: int) -> Select:
    options = {str(place): dimension.names[place] for place in dimension.ascending()}
    return choices.select(f"at{number}", dimension.label, options, str(dimension.place(leader)))
