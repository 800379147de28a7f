"""Charts with a line or bar for each cell, in the cell's own colour."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from engine import CellResult
from engine.explain.describe import describe_incident
from engine.metrics import METRICS
from engine.results.result import LatencyDistribution, Series
from engine.results.showing import done_share, show_part
from engine.spec.incidents import Momentary, end_of
from engine.units import NOTHING, listed, show_metric, show_number, show_share, show_time
from experiments.results.charts.figure import Chart, TimeScale, Trace, colour, line, plain, shortened, time_scale
from experiments.results.charts.plotted import log_ticks
from experiments.results.points import show_jobs

MAX_INCIDENTS = 50
MAX_LABELLED_INCIDENTS = 8
SHARES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999)
LEVEL_BEYOND = 2  # How far past the slowest job a line that has levelled off is drawn.
LOWEST_LEFT = -4.1  # The power of ten of the least share of jobs not done that the distribution shows.
HEADROOM = 1.12  # Keeps the lines clear of the incidents' labels.
INCIDENT = "#e5484d"


@dataclass(frozen=True)
class SeriesKind:
    tab: str
    title: str
    axis: str
    is_rate: bool = False


SERIES = {
    "backlog": SeriesKind("Backlog", "Backlog over time", "jobs with no outcome"),
    "ready": SeriesKind("Ready", "Ready jobs over time", "jobs waiting for a slot"),
    "busy": SeriesKind("Busy slots", "Busy slots over time", "slots"),
    "workers": SeriesKind("Workers", "Workers over time", "workers"),
    "retries": SeriesKind("Retries", "Retries over time", "retries a second", True),
    "done": SeriesKind("Done", "Jobs done over time", "jobs a second", True),
    "lost": SeriesKind("Lost", "Jobs lost over time", "dead or dropped a second", True),
}


def over_time(name: str, cells: Mapping[int, CellResult], incidents: Sequence[Sequence[Momentary]]) -> Chart:
    """`incidents` has each cell's own. Only those that all the cells met are shaded."""
    kind = SERIES[name]
    series = {index: cell.series for index, cell in cells.items() if cell.series}
    end = max(_end_of_activity(each, cells[index].metrics["jobs"] or 0) for index, each in series.items())
    scale = time_scale(end)
    hover = {"hovertemplate": "%{fullData.name}<br>%{y:,.3~r} at %{x}<extra></extra>"}
    data = [
        line(cells[index].name, scale.of(_middles(each)), _rounded(getattr(each, name)), index, **hover)
        for index, each in series.items()
    ]
    _solid_if_alone(data)
    highest = max((value for each in data for value in each["y"]), default=0)
    shared = [each for each in incidents[0][:MAX_INCIDENTS] if all(each in others for others in incidents[1:])]
    layout = {
        "xaxis": scale.axis("simulated time") | {"range": scale.of([0, end]), "hoverformat": ".3~r"},
        "yaxis": {"title": {"text": kind.axis}, "range": [0, (highest or 1) * HEADROOM]},
        "shapes": [_shaded(each, scale, _label(each, shared)) for each in shared],
        "showlegend": len(cells) > 1,
    }
    times = max((each.time for each in series.values()), key=lambda time: time[-1:])
    rows = [[show_time(time), *(_value_at(each, name, time) for each in series.values())] for time in times]
    notes = [
        "Means over the runs.",
        _stopped_note(cells),
        f"Shaded: {'; '.join(map(describe_incident, shared))}." if 0 < len(shared) <= 3 else "",
        "Incidents are shaded." if len(shared) > 3 else "",
        "Some incidents are not shaded: they differ between the configurations, or are too many."
        if any(len(each) > len(shared) for each in incidents)
        else "",
        f"A few jobs go on until {show_time(times[-1])}; see the table." if times and times[-1] > 2 * end else "",
    ]
    columns = ["up to", *(cells[index].name for index in series)]
    return Chart(kind.title, data, layout, columns, rows, " ".join(filter(None, notes)), 340)


def _stopped_note(cells: Mapping[int, CellResult]) -> str:
    names = [cell.name for cell in cells.values() if cell.stopped]
    return f"Stopped early, so incomplete: {listed(names)}." if names else ""


def _solid_if_alone(lines: list[Trace]) -> None:
    if len(lines) == 1:
        lines[0]["line"]["dash"] = "solid"


def _middles(series: Series) -> list[float]:
    return [(start + end) / 2 for start, end in zip([0.0, *series.time], series.time, strict=False)]


def _rounded(values: Sequence[float]) -> list[float]:
    return [float(f"{value:.4g}") for value in values]


def _end_of_activity(series: Series, jobs: float) -> float:
    """When all but a trickle of the work is over: one retry that is weeks away must not squash the rest."""
    busiest = max(series.busy, default=0)
    active = [
        time
        for time, busy, backlog in zip(series.time, series.busy, series.backlog, strict=True)
        if busy >= busiest / 100 or backlog > jobs / 50
    ]
    return active[-1] if active else 1


def _value_at(series: Series, name: str, time: float) -> str:
    place = bisect_left(series.time, time)
    if place == len(series.time):
        return NOTHING
    value = getattr(series, name)[place]
    if SERIES[name].is_rate:
        return show_metric(METRICS["throughput"], value)
    return "<0.1" if 0 < value < 0.1 else show_number(round(value, 1))


def _label(incident: Momentary, incidents: Sequence[Momentary]) -> str:
    """Incidents that begin together share one label."""
    together = [each for each in incidents if each.at == incident.at]
    has_label = incident is together[0] and len(incidents) <= MAX_LABELLED_INCIDENTS
    return ", ".join(each.kind for each in together) if has_label else ""


def _shaded(incident: Momentary, scale: TimeScale, text: str) -> dict[str, Any]:
    start, end = scale.of([incident.at, end_of(incident)])
    label = {"text": text, "textposition": "top left", "xanchor": "left", "textangle": 0}
    return {
        "type": "rect",
        "yref": "paper",
        **{"x0": start, "x1": end, "y0": 0, "y1": 1},
        "layer": "below",
        "fillcolor": f"{INCIDENT}20",
        "line": {"width": 1 if start == end else 0, "color": INCIDENT, "dash": "dot"},
        "label": label | {"font": {"color": INCIDENT, "size": 11}},
    }


def distributions(cells: Mapping[int, CellResult]) -> list[Chart]:
    """Of the cells that have any: a run that was stopped may have left no figures."""
    cells = {index: cell for index, cell in cells.items() if cell.attempts_per_job or not cell.stopped}
    if not cells:
        return []
    has_curves = any(cell.latency_distribution for cell in cells.values())
    charts = [latency_distribution(cells), attempts_per_job(cells)] if has_curves else [attempts_per_job(cells)]
    return [replace(chart, note=f"{chart.note} {_stopped_note(cells)}".strip()) for chart in charts]


def latency_distribution(cells: Mapping[int, CellResult]) -> Chart:
    """The share of all jobs that are done within each time. The scale stretches the tail, where policies differ."""
    curves = {index: each for index, cell in cells.items() if (each := cell.latency_distribution) and each.seconds}
    done = {index: done_share(cells[index]) for index in curves}
    tails = {index: _tail(curve, done[index]) for index, curve in curves.items()}
    times = [time for tail in tails.values() for time, _ in tail]
    first, last = min(times, default=1), max(times, default=1)
    data = []
    for index, tail in tails.items():
        # Lost jobs are never done, so the line goes on level to the edge.
        x, left = zip(*tail, *[(last * LEVEL_BEYOND, tail[-1][1])] * (done[index] < 1), strict=True)
        texts = [f"{show_share(1 - each)} done within {show_time(time)}" for time, each in zip(x, left, strict=True)]
        # A last point beyond the axis, so that even jobs that all take the same time draw a line.
        y = _rounded([max(each, 1e-7) for each in left])
        hover = {"text": texts, "hovertemplate": "%{fullData.name}<br>%{text}<extra></extra>"}
        data.append(line(cells[index].name, _rounded(x), y, index, **hover))
    _solid_if_alone(data)
    ticks = log_ticks(first, last, is_time=True)
    lefts = [1, 0.5, 0.1, 0.05, 0.01, 0.001, 0.0001]
    layout = {
        "xaxis": {"title": {"text": "latency"}, "type": "log", "tickvals": ticks, "ticktext": [*map(show_time, ticks)]},
        "yaxis": {
            "title": {"text": "jobs done within that time"},
            "type": "log",
            "range": [0.1, LOWEST_LEFT],
            "tickvals": lefts,
            "ticktext": [show_share(1 - each) for each in lefts],
        },
        "annotations": _levels(done),
        "showlegend": len(cells) > 1,
    }
    rows = [
        [
            cells[index].name,
            *(_quantile(curve, share / max(done[index], 1e-12)) for share in SHARES),
            show_part(done[index], 1),
        ]
        for index, curve in curves.items()
    ]
    columns = ["configuration", *(f"{show_share(share)} within" for share in SHARES), "ever done"]
    nothing = "No finished run had a done job." if any(cell.stopped for cell in cells.values()) else "No job was done."
    levels = " A line that levels off has lost the rest of its jobs." * any(share < 1 for share in done.values())
    note = f"Higher and further left is better.{levels}" if curves else nothing
    return Chart("Latency distribution", data, layout, columns, rows, note, 340)


def _levels(done: Mapping[int, float]) -> list[dict[str, Any]]:
    """The share done, at the end of each line that levels off, unless it would cover another line's."""
    labels: list[dict[str, Any]] = []
    for index, share in done.items():
        height = math.log10(max(1 - share, 1e-9))
        if height > LOWEST_LEFT and all(abs(height - label["y"]) > 0.25 for label in labels):
            text, font = f"{show_part(share, 1)} done", {"color": colour(index), "size": 11}
            place = {"xref": "paper", "x": 1, "xanchor": "right", "y": height, "yanchor": "bottom"}
            labels.append({"text": text, "font": font, "showarrow": False, **place})
    return labels


def _tail(curve: LatencyDistribution, done: float) -> list[tuple[float, float]]:
    """Each time, and the share of all jobs that are not done by then."""
    points = [(time, share) for time, share in zip(curve.seconds, curve.share, strict=True) if time > 0]
    # The quickest few jobs would take up most of a log axis.
    points = points[max(0, sum(share < 0.02 for _, share in points) - 1) :]
    return [(time, 1 - share * done) for time, share in points]


def _quantile(curve: LatencyDistribution, share_of_done: float) -> str:
    if share_of_done > 1:
        return "never"
    return show_time(curve.seconds[min(bisect_left(curve.share, share_of_done), len(curve.seconds) - 1)])


def attempts_per_job(cells: Mapping[int, CellResult]) -> Chart:
    used = {attempts for cell in cells.values() for attempts, jobs in cell.attempts_per_job.items() if jobs}
    counts = sorted(used, key=lambda attempts: int(attempts.removesuffix("+")))
    jobs = {index: [cell.attempts_per_job.get(attempts, 0) for attempts in counts] for index, cell in cells.items()}
    data = [
        {
            "type": "bar",
            "name": plain(shortened(cells[index].name, 48)),
            "x": counts,
            "y": _rounded(each),
            "marker": {"color": colour(index)},
            "hovertext": [*map(show_jobs, each)],
            "hovertemplate": "%{fullData.name}<br>attempts: %{x}, jobs: %{hovertext}<extra></extra>",
        }
        for index, each in jobs.items()
    ]
    layout = {
        "xaxis": {"title": {"text": "attempts started"}, "type": "category"},
        "yaxis": {
            "title": {"text": "jobs"},
            "type": "log",
            "dtick": 1,
            "tickformat": ",~r",
            "autorangeoptions": {"include": 1},
        },
        "showlegend": len(cells) > 1,
    }
    rows = [[cells[index].name, *map(show_jobs, each)] for index, each in jobs.items()]
    note = "Mean jobs a run, on a logarithmic scale."
    return Chart("Attempts per job", data, layout, ["configuration", *counts], rows, note, 340)
