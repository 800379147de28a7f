"""The cells that a tuning tried: cost or latency against the requirement that binds, coloured by lost jobs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from engine.metrics import METRICS
from engine.results.showing import metric_shown, show_part
from engine.spec.goals import Figure, Requirement, parse_figure, parse_requirement
from engine.tuning.result import Exploration, Tried, times_the_load
from engine.units import show_metric
from experiments.results.charts.figure import PALETTE, Chart, plain
from experiments.results.charts.plotted import MAX_TABLE_ROWS, MET, is_wide
from experiments.results.charts.sweep import axis_scale, limit_line, log_axis
from experiments.results.points import flattered

_LOSSES = [[0, PALETTE[0]], [0.02, PALETTE[4]], [0.3, PALETTE[1]], [1, PALETTE[3]]]
_GREY = PALETTE[10]


def pareto(
    search: Exploration,
    objective: Figure,
    requirements: Sequence[Requirement],
    finalists: Sequence[str],
    best: str | None,
    link: str,
) -> Chart | None:
    latency, cost = parse_figure(search.latency_metric), METRICS[search.cost_metric]
    binding = parse_requirement(search.binding) if search.binding else None
    # A limit on cost is drawn across the other axis. A tuning that was stored without one has only latencies.
    drawn = binding if binding and binding.figure != Figure(cost) else None
    figure = replace(drawn.figure, of_jobs=drawn.of_jobs) if drawn else latency
    metric, label = metric_shown(figure), figure.label
    heights = {each.name: each.binding if drawn else each.latency for each in search.tried}
    across = latency if objective == latency != figure else Figure(cost)
    places = {each.name: each.latency if across == latency else each.cost for each in search.tried}
    cells = [each for each in search.tried if None not in (places[each.name], heights[each.name], each.lost)]
    if not cells:
        return None
    limits = [
        each
        for each in requirements
        if replace(each.figure, of_jobs=each.of_jobs) == figure and (each.limit > 0 or each == drawn)
    ]
    values = [heights[each.name] for each in cells]
    # Spare workers make a wait of 0, for which a log axis has no place.
    is_log = is_wide([value for value in values if value]) and all(each.limit > 0 for each in limits)
    on_axis = [*values, *(each.limit for each in limits)]
    floor = min((value for value in values if value), default=0) if is_log else 0
    if is_log and 0 in values:
        floor = min([floor, *(each.limit / 2 for each in limits)])  # Or a figure of 0 would seem to pass its limit.
    x_scale = axis_scale(across.metric.unit, [places[each.name] for each in cells])
    y_scale = axis_scale(metric.unit, on_axis, is_log)
    most_lost = max(each.lost or 0 for each in cells)
    # A loss puts a quick cell on the front as surely as a good setting does.
    lossy = flattered(
        {each.name: 1 - (each.lost or 0) for each in cells}, figure if figure.is_time_of_jobs else latency
    ) - {best}
    front = {each.name for each in cells if each.pareto} - lossy

    def symbol(cell: Tried) -> str:
        return ("triangle-up" if cell.name in lossy else "circle") + "-open" * (not cell.met)

    def row(cell: Tried) -> list[str]:
        remarks = {
            "best": cell.name == best,
            "finalist": cell.name in finalists and cell.name != best,
            "on the front": cell.name in front,
            "leaves out lost jobs": cell.name in lossy,
            "not shown to meet requirements": not cell.met,
        }
        figures = show_metric(across.metric, places[cell.name]), show_metric(metric, heights[cell.name])
        said = ", ".join(remark for remark, applies in remarks.items() if applies)
        return [cell.name, *figures, show_part(cell.lost or 0, 1), str(cell.replications), said]

    def points(chosen: list[Tried], **marker: Any) -> dict[str, Any]:
        hovers = (
            f"<b>{plain(name)}</b><br>{plain(across.label)} {spent}, {plain(label)} {delay}, {lost} lost"
            f"<br>{', '.join(filter(None, [f'runs: {count}', said]))}"
            for name, spent, delay, lost, count, said in map(row, chosen)
        )
        colours = {"color": [100 * (each.lost or 0) for each in chosen], "coloraxis": "coloraxis"}
        return {
            "type": "scatter",
            "mode": "markers",
            "x": x_scale.of(places[each.name] for each in chosen),
            "y": y_scale.of(max(heights[each.name] or 0, floor) for each in chosen),
            "marker": {"symbol": [*map(symbol, chosen)], **colours, **marker},
            "customdata": [finalists.index(each.name) if each.name in finalists else None for each in chosen],
            "hovertext": list(hovers),
            "hoverinfo": "text",
        }

    data = [
        points([each for each in cells if each.name not in front], size=7, opacity=0.45),
        points([each for each in cells if each.name in front], size=11, line={"width": 1.5, "color": _GREY}),
        points([each for each in cells if each.name == best])
        | {"marker": {"symbol": "star", "size": 20, "color": MET}},
    ]
    colour_bar = {"title": {"text": "jobs lost"}, "ticksuffix": "%", "thickness": 10, "outlinewidth": 0}
    y_axis = log_axis(metric, y_scale, [*on_axis, floor]) if is_log else {"rangemode": "tozero"}
    shapes = [limit_line(each, y_scale, "y") for each in limits]
    shapes += [limit_line(each, x_scale, "x") for each in requirements if each.figure == across]
    layout = {
        "xaxis": x_scale.axis(across.label),
        "yaxis": y_scale.axis(label) | y_axis,
        "coloraxis": {"colorscale": _LOSSES, "cmin": 0, "cmax": 100 * most_lost or 1, "colorbar": colour_bar}
        | {"showscale": most_lost > 0},
        "showlegend": False,
        "shapes": shapes,
    }
    notes = [
        f"The requirement that binds is {binding.text}." if binding else "",
        f"These figures are at {times_the_load(search.load)}, for the margin." * (search.load > 1),
        "Large points are the Pareto front: no configuration tried is better on one of cost, latency and lost jobs, "
        "and as good on the others.",
        "Hollow points are not shown to meet the requirements." if not all(each.met for each in cells) else "",
        "Triangles lose more jobs than others, so they look faster than they are, and are left off the front."
        * bool(lossy),
        "The star is the best configuration." if best else "",
        "" if most_lost else "No configuration lost a job.",
        "A figure of 0 is drawn at the bottom of the logarithmic scale." if is_log and 0 in values else "",
        "Most configurations had only one run, so their places are rough.",
    ]
    listed = sorted(cells, key=lambda each: (each.name not in finalists, each.name not in front, places[each.name]))
    columns = ["configuration", across.label, label, "jobs lost", "runs", "remarks"]
    rows = [*map(row, listed[:MAX_TABLE_ROWS])]
    title = "Cost, latency and lost jobs"
    if across == latency or not figure.is_time_of_jobs:
        title = f"The configurations tried, by {across.label} and {label}"
    return Chart(title, data, layout, columns, rows, " ".join(filter(None, notes)), 420, link)
