"""Where the time went, and why jobs were lost: a bar for each cell or job type, in parts."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from engine import CellResult
from engine.metrics import METRICS
from engine.results.causes import LOSS_CAUSES, PLACES, about, time_spent
from engine.results.showing import show_estimate, show_part, survivors
from engine.spec.goals import Figure
from engine.units import NOTHING
from experiments.results.charts.figure import Chart, TimeScale, plain, shortened, time_scale

MAX_TYPES = 15
LEAST_PART = 0.001  # Of its bar. A place with less in every bar would only crowd the legend.
# Paler than the cells' colours, for which they must not be taken. A place or a cause keeps its own on every page.
_SHADES = (
    "#f2b65c", "#d98fc0", "#b79be8", "#c9a58a", "#ee8f8f", "#a9c96b",
    "#7fc8d9", "#d9d27a", "#8fa9f0", "#e8a37a", "#74c7a8", "#a6aebc",
)  # fmt: skip


class _Bar(NamedTuple):
    name: str
    parts: Mapping[str, float]
    caption: str
    show: Callable[[float], str]
    is_measured: bool


def breakdowns(cells: Mapping[int, CellResult], job_type: str | None = None) -> list[Chart]:
    """Those for which any cell has figures. Losses are not split by job type."""
    of = f"job of {job_type}" if job_type else "job"
    bars = [_time_bar(cell.name, cell, job_type) for cell in cells.values()]
    return [*_where_the_time_went(bars, "configuration", of), *([] if job_type else _why_lost(list(cells.values())))]


def breakdowns_of_one(cell: CellResult) -> list[Chart]:
    names = list(cell.time_spent)[:MAX_TYPES] if len(cell.by_type) > 1 else []
    bars = [_time_bar("all jobs", cell, None), *(_time_bar(name, cell, name) for name in names)]
    return [*_where_the_time_went(bars, "job type", "job"), *_why_lost([cell])]


def _time_bar(name: str, cell: CellResult, job_type: str | None) -> _Bar:
    parts = time_spent(cell, job_type) if cell.metrics["jobs"] else {}
    done = survivors(cell, Figure.named("latency_mean", job_type))
    caption = about(sum(parts.values())) if parts else "not measured"
    return _Bar(
        name, parts, caption if done is None else f"{caption}, {show_part(1 - done, 1)} lost", about, bool(parts)
    )


def _where_the_time_went(bars: list[_Bar], heading: str, job: str) -> list[Chart]:
    if not any(bar.parts for bar in bars):
        return []
    scale = time_scale(max(sum(bar.parts.values()) for bar in bars))
    note = f"Roughly how long the average {job} spends in each place, until it is done or lost."
    return [_stacked("Where the time went", note, heading, bars, PLACES, scale, "time")]


def _why_lost(cells: list[CellResult]) -> list[Chart]:
    if not any(cell.lost_by_cause for cell in cells):
        return []

    def bar(cell: CellResult) -> _Bar:
        jobs, interval = cell.metrics["jobs"], cell.intervals["lost"]
        caption = f"{show_part(sum(cell.lost_by_cause.values()), jobs or 0)} lost" if jobs else "not measured"
        show = partial(show_estimate, METRICS["lost"], interval=interval, jobs=jobs)
        return _Bar(cell.name, cell.lost_by_cause, caption, show, bool(jobs))

    bars, labels = [*map(bar, cells)], {cause: heading for cause, (_, heading) in LOSS_CAUSES.items()}
    return [
        _stacked(
            "Why jobs were lost", "Mean jobs a run.", "configuration", bars, labels, TimeScale("", 1), "jobs", least=0
        )
    ]


def _stacked(
    title: str,
    note: str,
    heading: str,
    bars: list[_Bar],
    labels: Mapping[str, str],
    scale: TimeScale,
    axis: str,
    least: float = LEAST_PART,
) -> Chart:
    used = [key for key in labels if any(bar.parts.get(key, 0) > least * sum(bar.parts.values()) for bar in bars)]
    shades = dict(zip(labels, _SHADES, strict=False))
    shown = {key: [bar.show(bar.parts.get(key, 0)) if bar.is_measured else NOTHING for bar in bars] for key in used}
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": labels[key],
            "x": scale.of(bar.parts.get(key, 0) for bar in bars),
            "marker": {"color": shades[key]},
            "hovertext": [f"{labels[key]}: {text}" for text in shown[key]],
            "hoverinfo": "text",
        }
        for key in used
    ]
    layout: dict[str, Any] = {
        "xaxis": scale.axis(axis) | {"rangemode": "tozero"},
        "yaxis": {
            "tickvals": list(range(len(bars))),
            "ticktext": [f"<b>{plain(shortened(bar.name, 28))}</b><br>{bar.caption}" for bar in bars],
            "range": [len(bars) - 0.5, -0.5],
            **{"showgrid": False, "zeroline": False, "fixedrange": True},
        },
        "barmode": "stack",
        "bargap": 0.35,
        "showlegend": True,
        "legend": {"traceorder": "normal"},
    }
    rows = [[bar.name, *(shown[key][row] for key in used)] for row, bar in enumerate(bars)]
    return Chart(title, data, layout, [heading, *map(labels.__getitem__, used)], rows, note, 110 + 40 * len(bars))
