"""One metric along one thing that varies: lines for a number, bars for names."""

from collections.abc import Sequence
from typing import Any

from engine.metrics import Metric
from engine.planning.grid import Dimension, offsets
from engine.spec.goals import Requirement
from engine.units import RATE_UNITS, counted, show_metric
from experiments.results.charts.figure import Chart, TimeScale, band, colour, line, plain, time_scale
from experiments.results.charts.plotted import MET, Plotted, is_wide, log_ticks, names_axis

MAX_LINES = 15
MAX_BARS = 40
_FROM_ZERO = {"rangemode": "tozero"}


def sweep_lines(plotted: Plotted, swept: Dimension, others: Sequence[Dimension]) -> Chart:
    assert swept.numbers
    places = swept.ascending()
    lines = [[swept.moved(plotted.start + offset, place) for place in places] for offset in offsets(others)]
    every = [index for indexes in lines for index in indexes]
    values = [plotted.value(index) for index in every]
    is_log = is_wide(values)
    x_scale, y_scale = axis_scale(swept.unit, swept.numbers), axis_scale(plotted.figure.metric.unit, values, is_log)
    x = x_scale.of(swept.numbers[place] for place in places)
    data = []
    # A line takes the colour of its first cell, unless two lines would then look alike.
    firsts = [min(indexes) for indexes in lines]
    numbers = firsts if len(set(map(colour, firsts))) == len(lines) else range(len(lines))
    for number, indexes in zip(numbers, lines, strict=True):
        y = y_scale.of(map(plotted.value, indexes))
        low, high = (y_scale.of(plotted.end(index, which) for index in indexes) for which in (0, 1))
        # A log axis has no place for an interval that reaches 0.
        low = [end if not is_log or (end or 0) > 0 else mean for end, mean in zip(low, y, strict=True)]
        symbols = [_symbol(plotted, index) for index in indexes]
        name = ", ".join(other.describe(indexes[0]) for other in others)
        marker = {"size": 8 if len(places) <= 40 else 5, "symbol": symbols}
        data += [
            band(x, low, high, number),
            line(name, x, y, number, mode="lines+markers", marker=marker, **_hoverable(plotted, indexes)),
        ]
    y_axis = y_scale.axis(plotted.figure.label) | (
        log_axis(plotted.figure.metric, y_scale, values) if is_log else _FROM_ZERO
    )
    layout: dict[str, Any] = {
        "xaxis": x_scale.axis(swept.label) | ({"tickvals": x} if len(x) <= 8 else {}),
        "yaxis": y_axis,
        "showlegend": bool(others),
        "shapes": [limit_line(each, y_scale, "y") for each in plotted.limits if each.limit > 0 or not is_log],
    }
    notes = [
        "Bands are 95% intervals." if any(plotted.end(index, 1) for index in every) else "",
        "The scale is logarithmic." if is_log else "",
    ]
    if any(plotted.met(index) is not None for index in every):
        notes.append("Filled points meet the requirements; hollow ones do not.")
        if not others:
            layout["shapes"] += _met_stretches(x, [bool(plotted.met(index)) for index in every])
    if any(_symbol(plotted, index) == "x" for index in every):
        notes.append("A cross is ruled out, as for losing more jobs.")
    return plotted.chart(swept.label, every, data, layout, notes, 380)


def bars(plotted: Plotted, dimension: Dimension) -> Chart:
    every = [dimension.moved(plotted.start, place) for place in range(len(dimension))]
    indexes, sign = every, 1 if plotted.figure.metric.better == "lower" else -1
    if len(every) > MAX_BARS:
        indexes = sorted(every, key=lambda i: (plotted.value(i) is None, sign * (plotted.value(i) or 0)))[:MAX_BARS]
    scale = axis_scale(plotted.figure.metric.unit, [plotted.value(index) for index in indexes])
    x = scale.of(map(plotted.value, indexes))
    low, high = (scale.of(plotted.end(index, which) for index in indexes) for which in (0, 1))

    def gaps(ends: list[float | None]) -> list[float]:
        return [0 if end is None or mean is None else abs(end - mean) for end, mean in zip(ends, x, strict=True)]

    is_out = [plotted.is_ruled_out(index) for index in indexes]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": x,
        "marker": {"color": [colour(index) for index in indexes], "opacity": [0.35 if out else 1 for out in is_out]},
        "error_x": {"array": gaps(high), "arrayminus": gaps(low), "color": "#7c8798", "thickness": 1.5},
        **_hoverable(plotted, indexes),
    }
    names = names_axis(dimension, [dimension.place(index) for index in indexes], most=MAX_BARS)
    names["ticktext"] = [
        f"<b>{name}</b><br>{_caption(plotted, index)}" for name, index in zip(names["ticktext"], indexes, strict=True)
    ]
    layout = {
        "xaxis": scale.axis(plotted.figure.label) | _FROM_ZERO,
        "yaxis": names | {"range": [len(indexes) - 0.5, -0.5], "title": {"text": ""}},
        "bargap": 0.35,
        "shapes": [limit_line(each, scale, "x") for each in plotted.limits],
    }
    notes = [
        "Whiskers are 95% intervals." if any(high) else "",
        "Pale bars are ruled out." if any(is_out) else "",
        f"These are the best {MAX_BARS} of {len(every):,}." if len(every) > MAX_BARS else "",
    ]
    return plotted.chart(dimension.label, every, [trace], layout, notes, 90 + 42 * len(indexes))


def _caption(plotted: Plotted, index: int) -> str:
    """A short bar may be short only because the slow jobs were lost."""
    if index not in plotted.points:
        return "not finished"
    point, metric = plotted.points[index], plotted.figure.metric
    lost = f", {counted(point.lost, 'job')} lost" if point.lost and metric.name != "lost" else ""
    return show_metric(metric, point.value) + lost + ", stopped early" * point.stopped


def _symbol(plotted: Plotted, index: int) -> str:
    if plotted.met(index) is False:
        return "circle-open"
    return "x" if plotted.is_ruled_out(index) else "circle"


def _hoverable(plotted: Plotted, indexes: list[int]) -> dict[str, Any]:
    return {"customdata": indexes, "hovertext": [plotted.hover(index) for index in indexes], "hoverinfo": "text"}


def axis_scale(unit: str | None, values: Sequence[float | None], is_log: bool = False) -> TimeScale:
    if unit in ("time", "seconds"):
        return TimeScale("s", 1) if is_log else time_scale(max(value or 0 for value in values) or 3)
    if unit == "rate":
        highest = max(value or 0 for value in values)
        name, seconds = next((each for each in RATE_UNITS if highest * each[1] > 2), RATE_UNITS[0])
        return TimeScale(f"/{name}", 1 / seconds)
    return {"share": TimeScale("%", 0.01), "per_second": TimeScale("/s", 1)}.get(unit or "", TimeScale("", 1))


def log_axis(metric: Metric, scale: TimeScale, values: Sequence[float | None]) -> dict[str, Any]:
    known = [value for value in values if value]
    ticks = log_ticks(min(known), max(known), metric.unit == "seconds")
    labels = [show_metric(metric, tick) for tick in ticks]
    return {"type": "log", "tickvals": scale.of(ticks), "ticktext": labels, "ticksuffix": ""}


def limit_line(requirement: Requirement, scale: TimeScale, axis: str) -> dict[str, Any]:
    (limit,), other = scale.of([requirement.limit]), "x" if axis == "y" else "y"
    return {
        "type": "line",
        f"{other}ref": "paper",
        **{f"{other}0": 0, f"{other}1": 1, f"{axis}0": limit, f"{axis}1": limit},
        "line": {"color": MET, "width": 1.5, "dash": "dash"},
        "label": {"text": plain(requirement.text), "textposition": "end", "font": {"color": MET}},
    }


def _met_stretches(x: Sequence[Any], met: Sequence[bool]) -> list[dict[str, Any]]:
    """Shades from the first to the last point of each run of points that meet the requirements."""
    padded = [False, *met, False]
    starts = [x[n] for n in range(len(met)) if met[n] and not padded[n]]
    ends = [x[n] for n in range(len(met)) if met[n] and not padded[n + 2]]
    style = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": f"{MET}1c", "line": {"width": 0}}
    return [style | {"x0": start, "x1": end, "layer": "below"} for start, end in zip(starts, ends, strict=True)]
