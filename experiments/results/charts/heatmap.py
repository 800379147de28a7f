"""One metric across two things that vary."""

import math
from collections.abc import Callable

from engine.planning.grid import Dimension
from engine.results.showing import show_estimate
from experiments.results.charts.figure import Chart, Trace, plain
from experiments.results.charts.plotted import MET, Plotted, is_wide, names_axis
from experiments.results.checks import Outcome

LABELLED_TILES = (8, 12)  # Across and down.
SHADES = ("#e9f6f2", "#b9dcf0", "#8f9ff5", "#5b4fd0", "#2e2178")
PALE_SHADES = SHADES[:3]  # Dark text can be read on all of these.
LOSSY_SHADE = "#f6c9cb"
_MARKS = {
    "winner": "★ winner",
    "leader": "☆ leader",
    "trade-off": "⇄ trade-off",
    "tied": "≈ tied",
    "undecided": "? undecided",
    "ruled out": "✕ ruled out",
}
_OUTCOMES = {
    Outcome.MET: "✓ meets",
    Outcome.BAD_STRETCH: "! bad stretch",
    Outcome.UNDECIDED: "? undecided",
    Outcome.MISSED: "✕ misses",
}


def heatmap(plotted: Plotted, across: Dimension, down: Dimension) -> Chart:
    metric, columns, rows = plotted.metric, across.ascending(), down.ascending()
    tiles = [[across.moved(down.moved(plotted.start, row), column) for column in columns] for row in rows]
    every = [index for row in tiles for index in row]
    lossy = plotted.flattered(every)
    known = [value for index in every if index not in lossy and (value := plotted.value(index)) is not None] or [0]
    is_log = is_wide(known)

    def shade(value: float | None) -> float | None:
        return value if value is None else float(f"{math.log10(value) if is_log else value:.5g}")

    # A range of at least a tenth of the value, or differences that are only noise would get the full range of shades.
    low, high = min(known), max(max(known), min(known) * 1.1) or 1
    ticks = [low * (high / low) ** (n / 3) if is_log else low + (high - low) * n / 3 for n in range(4)]
    is_labelled = len(columns) <= LABELLED_TILES[0] and len(rows) <= LABELLED_TILES[1]
    shades = PALE_SHADES if is_labelled else SHADES
    trace: Trace = {
        "type": "heatmap",
        "z": [[None if index in lossy else shade(plotted.value(index)) for index in row] for row in tiles],
        "zmin": shade(low),
        "zmax": shade(high),
        "customdata": tiles,
        "hovertext": [[plotted.hover(index) for index in row] for row in tiles],
        "hoverinfo": "text",
        "hoverongaps": bool(lossy),
        "colorscale": [[n / (len(shades) - 1), each] for n, each in enumerate(shades)],
        "reversescale": metric.better == "higher",
        "showscale": not is_labelled,
        "colorbar": {
            "tickvals": [shade(tick) for tick in ticks],
            "ticktext": [plain(show_estimate(metric, tick)) for tick in ticks],
            "thickness": 12,
            "outlinewidth": 0,
        },
    }
    data, notes = [trace], [f"Darker is {'higher' if metric.better == 'lower' else 'lower'}."]
    if is_labelled:
        text = [[_tile_text(plotted, index) for index in row] for row in tiles]
        trace |= {"text": text, "texttemplate": "%{text}", "textfont": {"color": "#141a2b"}, "xgap": 3, "ygap": 3}
    if lossy:
        data.append(_lossy_tiles(trace, tiles, lossy))
        notes.append("A red tile loses more jobs than others, so it has no place on the scale.")
    if not is_labelled and any(map(plotted.outcome, every)):
        data.append(_dots(tiles, lambda index: plotted.outcome(index) is Outcome.MET))
        notes.append("A green dot meets the requirements.")
    elif not is_labelled and any(map(plotted.is_ruled_out, every)):
        data.append(_dots(tiles, lambda index: not plotted.is_ruled_out(index)))
        notes.append("A configuration with no green dot is ruled out, as for losing more jobs.")
    y_range = [-0.5, len(rows) - 0.5]
    layout = {
        "xaxis": names_axis(across, columns) | {"range": [-0.5, len(columns) - 0.5]},
        "yaxis": names_axis(down, rows) | {"range": y_range if down.numbers else y_range[::-1]},
        "showlegend": False,
    }
    height = max(260, 80 + 70 * len(rows)) if is_labelled else 460
    return plotted.chart(f"{down.label} and {across.label}", every, data, layout, notes, height)


def _lossy_tiles(shaded: Trace, tiles: list[list[int]], lossy: set[int]) -> Trace:
    """They fill the gaps in the shaded tiles, which still answer a hover or a click there."""
    trace = {
        "type": "heatmap",
        "z": [[1 if index in lossy else None for index in row] for row in tiles],
        "colorscale": [[0, LOSSY_SHADE], [1, LOSSY_SHADE]],
        "showscale": False,
        "hoverinfo": "skip",
    }
    return trace | {key: shaded[key] for key in ("text", "texttemplate", "textfont", "xgap", "ygap") if key in shaded}


def _tile_text(plotted: Plotted, index: int) -> str:
    if index not in plotted.points:
        return ""
    point, standing = plotted.points[index], plotted.standing(index)
    mark = _OUTCOMES.get(point.outcome, "") if point.outcome else ""
    if standing and point.outcome in (None, Outcome.MET):
        mark = _MARKS[standing.text]
    value, *lost = map(plain, plotted.caption(index))
    return "<br>".join(filter(None, [f"<b>{value}</b>", *lost, "stopped early" if point.stopped else mark]))


def _dots(tiles: list[list[int]], is_good: Callable[[int], bool]) -> Trace:
    met = [(x, y) for y, row in enumerate(tiles) for x, index in enumerate(row) if is_good(index)]
    size = max(2, min(9, 250 // max(len(tiles), len(tiles[0]) // 2)))
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [x for x, _ in met],
        "y": [y for _, y in met],
        "marker": {"color": MET, "size": size, "line": {"color": "#fff", "width": 1 if size > 5 else 0}},
        "hoverinfo": "skip",
    }
