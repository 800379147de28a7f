"""The cells that a tuning tried: cost against latency, coloured by lost jobs."""

from collections.abc import Sequence
from typing import Any

from engine.metrics import METRICS
from engine.results.showing import show_part
from engine.spec.goals import Requirement, parse_figure
from engine.tuning.result import Exploration, Tried
from engine.units import show_metric
from experiments.results.charts.figure import PALETTE, Chart, plain
from experiments.results.charts.plotted import MAX_TABLE_ROWS, MET, is_wide
from experiments.results.charts.sweep import axis_scale, limit_line, log_axis
from experiments.results.points import flattered

_LOSSES = [[0, PALETTE[0]], [0.02, PALETTE[4]], [0.3, PALETTE[1]], [1, PALETTE[3]]]
_GREY = PALETTE[10]


def pareto(
    search: Exploration, requirements: Sequence[Requirement], finalists: Sequence[str], best: str | None, link: str
) -> Chart | None:
    cells = [each for each in search.tried if None not in (each.cost, each.latency, each.lost)]
    if not cells:
        return None
    latency, latencies = parse_figure(search.latency_metric), [each.latency for each in cells]
    # Spare workers make a wait of 0, for which a log axis has no place.
    is_log = is_wide([value for value in latencies if value])
    floor = min((value for value in latencies if value), default=0) if is_log else 0
    cost = METRICS[search.cost_metric]
    x_scale, y_scale = axis_scale(cost.unit, [each.cost for each in cells]), axis_scale("seconds", latencies, is_log)
    most_lost = max(each.lost or 0 for each in cells)
    # A loss puts a quick cell on the front as surely as a good setting does.
    lossy = flattered({each.name: 1 - (each.lost or 0) for each in cells}, latency) - {best}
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
        figures = show_metric(cost, cell.cost), show_metric(latency.metric, cell.latency)
        said = ", ".join(remark for remark, applies in remarks.items() if applies)
        return [cell.name, *figures, show_part(cell.lost or 0, 1), str(cell.replications), said]

    def points(chosen: list[Tried], **marker: Any) -> dict[str, Any]:
        hovers = (
            f"<b>{plain(name)}</b><br>{cost.label} {spent}, {plain(latency.label)} {delay}, {lost} lost"
            f"<br>{', '.join(filter(None, [f'replications: {count}', said]))}"
            for name, spent, delay, lost, count, said in map(row, chosen)
        )
        colours = {"color": [100 * (each.lost or 0) for each in chosen], "coloraxis": "coloraxis"}
        return {
            "type": "scatter",
            "mode": "markers",
            "x": x_scale.of(each.cost for each in chosen),
            "y": y_scale.of(max(each.latency or 0, floor) for each in chosen),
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
    limits = [each for each in requirements if each.figure == latency and each.limit > 0]
    y_axis = log_axis(latency.metric, y_scale, latencies) if is_log else {"rangemode": "tozero"}
    layout = {
        "xaxis": x_scale.axis(cost.label),
        "yaxis": y_scale.axis(latency.label) | y_axis,
        "coloraxis": {"colorscale": _LOSSES, "cmin": 0, "cmax": 100 * most_lost or 1, "colorbar": colour_bar}
        | {"showscale": most_lost > 0},
        "showlegend": False,
        "shapes": [limit_line(each, y_scale, "y") for each in limits],
    }
    notes = [
        "Large points are the Pareto front: no cell tried is better on one of the three and as good on the others.",
        "Hollow points are not shown to meet the requirements." if not all(each.met for each in cells) else "",
        "Triangles lose more jobs than others, so they look faster than they are, and are left off the front."
        * bool(lossy),
        "The star is the best cell." if best else "",
        "" if most_lost else "No cell lost a job.",
        "A latency of 0 is drawn at the bottom of the logarithmic scale." if is_log and 0 in latencies else "",
        "Most cells had only one replication, so their places are rough.",
    ]
    listed = sorted(cells, key=lambda each: (each.name not in finalists, each.name not in front, each.cost))
    columns = ["cell", cost.label, latency.label, "jobs lost", "replications", "remarks"]
    rows = [*map(row, listed[:MAX_TABLE_ROWS])]
    return Chart("Cost, latency and lost jobs", data, layout, columns, rows, " ".join(filter(None, notes)), 420, link)
