"""One metric along one thing that varies: lines for a number, bars for names."""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.metrics import Metric
from engine.planning.grid import Dimension, offsets
from engine.spec.goals import Requirement
from engine.units import RATE_UNITS, show_metric
from experiments.results.charts.figure import Chart, TimeScale, Trace, band, colour, line, plain, time_scale
from experiments.results.charts.plotted import LOST, MET, Plotted, is_wide, log_ticks, names_axis
from experiments.results.checks import Outcome

MAX_LINES = 15
MAX_BARS = 40
MAX_LABELLED_POINTS = 8
BEYOND = 1.25  # How far an endless bar reaches, against the longest that ends.
_FROM_ZERO = {"rangemode": "tozero"}
_HOLLOW = {
    Outcome.BAD_STRETCH: "circle-open-dot",
    Outcome.UNDECIDED: "diamond-open",
    Outcome.MISSED: "circle-open",
    Outcome.NOT_JUDGED: "circle-open",
}
_MEANINGS = {
    "circle-open-dot": "A dot in a ring meets them only over the whole run.",
    "diamond-open": "A diamond is undecided.",
    "x": "A cross is ruled out, as for losing more jobs.",
}


def sweep_lines(plotted: Plotted, swept: Dimension, others: Sequence[Dimension]) -> Chart:
    assert swept.numbers
    places = swept.ascending()
    lines = [[swept.moved(plotted.start + offset, place) for place in places] for offset in offsets(others)]
    every = [index for indexes in lines for index in indexes]
    values = [plotted.value(index) for index in every]
    is_log = is_wide(values)
    x_scale, y_scale = axis_scale(swept.unit, swept.numbers), axis_scale(plotted.metric.unit, values, is_log)
    x = x_scale.of(swept.numbers[place] for place in places)
    data, lossy = [], plotted.flattered(every)
    apart: list[Trace] = []
    # A line takes the colour of its first cell, unless two lines would then look alike.
    firsts = [min(indexes) for indexes in lines]
    numbers = firsts if len(set(map(colour, firsts))) == len(lines) else range(len(lines))
    for number, indexes in zip(numbers, lines, strict=True):
        y = y_scale.of(None if index in lossy else plotted.value(index) for index in indexes)
        low, high = (y_scale.of(plotted.end(index, which) for index in indexes) for which in (0, 1))
        # A log axis has no place for an interval that reaches 0.
        low = [
            end if mean is not None and (not is_log or (end or 0) > 0) else mean
            for end, mean in zip(low, y, strict=True)
        ]
        symbols = [_symbol(plotted, index) for index in indexes]
        name = ", ".join(other.describe(indexes[0]) for other in others)
        marker = {"size": 8 if len(places) <= 40 else 5, "symbol": symbols}
        data += [
            band(x, low, high, number),
            line(name, x, y, number, mode="lines+markers", marker=marker, **_hoverable(plotted, indexes)),
        ]
        if own := {index: at for index, at in zip(indexes, x, strict=True) if index in lossy}:
            apart.append(_lossy_points(plotted, own, y_scale, number, len(lossy) <= MAX_LABELLED_POINTS))
    y_axis = y_scale.axis(plotted.figure.label) | (log_axis(plotted.metric, y_scale, values) if is_log else _FROM_ZERO)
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
    if any(map(plotted.outcome, every)):
        notes.append("Filled points meet the requirements; hollow ones do not.")
        if not others:
            layout["shapes"] += _met_stretches(x, [plotted.outcome(index) is Outcome.MET for index in every])
    used = {_symbol(plotted, index) for index in every if index not in lossy}
    notes += [meaning for symbol, meaning in _MEANINGS.items() if symbol in used]
    if any(plotted.value(index) is not None for index in lossy):
        notes.append("A triangle is kept off its line: it loses more jobs than others, so it looks faster than it is.")
    return plotted.chart(swept.label, every, [*data, *apart], layout, notes, 380)


def _lossy_points(
    plotted: Plotted, x: Mapping[int, float | None], scale: TimeScale, number: int, is_labelled: bool
) -> Trace:
    indexes = list(x)
    symbols = ["triangle-up" + "-open" * (plotted.outcome(index) in _HOLLOW) for index in indexes]
    return line(
        "",
        list(x.values()),
        scale.of(map(plotted.value, indexes)),
        number,
        mode="markers+text" if is_labelled else "markers",
        marker={"size": 9, "symbol": symbols, "color": colour(number), "opacity": 0.7},
        text=[plotted.never_done(index) for index in indexes] if is_labelled else None,
        textposition="top center",
        textfont={"color": LOST, "size": 11},
        showlegend=False,
        cliponaxis=False,
        **_hoverable(plotted, indexes),
    )


def bars(plotted: Plotted, dimension: Dimension) -> Chart:
    every = [dimension.moved(plotted.start, place) for place in range(len(dimension))]
    indexes, sign = every, 1 if plotted.figure.metric.better == "lower" else -1
    lossy = plotted.flattered(every)
    if len(every) > MAX_BARS:
        ranked = sorted(every, key=lambda i: (plotted.value(i) is None, i in lossy, sign * (plotted.value(i) or 0)))
        indexes = ranked[:MAX_BARS]
    scale = axis_scale(plotted.metric.unit, [plotted.value(index) for index in indexes])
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
    layout: dict[str, Any] = {
        "xaxis": scale.axis(plotted.figure.label) | _FROM_ZERO,
        "yaxis": names | {"range": [len(indexes) - 0.5, -0.5], "title": {"text": ""}},
        "bargap": 0.35,
        "shapes": [limit_line(each, scale, "x") for each in plotted.limits],
    }
    data = [trace]
    if lossy.intersection(indexes):
        (limit,) = scale.of([max((each.limit for each in plotted.limits), default=0)])
        end = BEYOND * max(each or 0 for each in (*x, *high, limit)) or 1
        data.append(_endless_bars(plotted, indexes, lossy, [end - (each or 0) for each in x]))
        layout |= {"barmode": "stack", "showlegend": False, "xaxis": layout["xaxis"] | {"range": [0, end]}}
    notes = [
        "A hatched bar has no end: it loses more jobs than others, and a lost job is never done." * (len(data) > 1),
        "Whiskers are 95% intervals." if any(high) else "",
        "Pale bars are ruled out." if any(is_out) else "",
        f"These are the best {MAX_BARS} of {len(every):,}." if len(every) > MAX_BARS else "",
    ]
    return plotted.chart(dimension.label, every, data, layout, notes, 90 + 42 * len(indexes))


def _endless_bars(plotted: Plotted, indexes: list[int], lossy: set[int], lengths: list[float]) -> Trace:
    """They carry the bars of cells that lose jobs on to the chart's edge, so those never look the shortest."""
    pattern = {"shape": "/", "fgcolor": LOST, "fgopacity": 0.3, "bgcolor": f"{LOST}14", "size": 8, "solidity": 0.25}
    return {
        "type": "bar",
        "orientation": "h",
        "x": [length if index in lossy else None for index, length in zip(indexes, lengths, strict=True)],
        "text": [f"{plotted.never_done(index)} →" if index in lossy else "" for index in indexes],
        "textposition": "inside",
        "textangle": 0,
        "textfont": {"color": LOST, "weight": 600},
        "marker": {"pattern": pattern, "line": {"width": 0}},
        **_hoverable(plotted, indexes),
    }


def _caption(plotted: Plotted, index: int) -> str:
    if index not in plotted.points:
        return "not finished"
    return plain(", ".join(plotted.caption(index))) + ", stopped early" * plotted.points[index].stopped


def _symbol(plotted: Plotted, index: int) -> str:
    if (outcome := plotted.outcome(index)) and outcome in _HOLLOW:
        return _HOLLOW[outcome]
    if plotted.is_undecided(index):
        return _HOLLOW[Outcome.UNDECIDED]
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
