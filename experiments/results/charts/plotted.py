"""What the charts of one metric across cells share."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from engine.metrics import Metric
from engine.planning.grid import Dimension
from engine.results.showing import metric_shown, show_part
from engine.spec.goals import Figure, Requirement
from engine.units import NOTHING
from experiments.results.charts.figure import Chart, Trace, plain, shortened
from experiments.results.checks import Outcome
from experiments.results.findings import Tag
from experiments.results.points import Point, flattered, show_interval

MAX_TABLE_ROWS = 1000
LOG_SCALE_FROM = 30  # Largest over smallest.
MET = "#12a56b"
LOST = "#e5484d"


@dataclass(frozen=True)
class Plotted:
    """The figure to draw. `start` is the first cell of the slice that `held` describes."""

    figure: Figure
    points: Mapping[int, Point]
    standing: Callable[[int], Tag | None]
    limits: Sequence[Requirement]
    start: int
    held: str
    link: str

    @cached_property
    def metric(self) -> Metric:
        return metric_shown(self.figure)

    def flattered(self, indexes: Iterable[int]) -> set[int]:
        """Those that may look faster than the others only because they lose more jobs."""
        # A stopped run may have no counts, and would pass for one that finishes every job.
        known = {i: p.survivors for i in indexes if (p := self.points.get(i)) and p.jobs}
        return flattered(known, self.figure)

    def never_done(self, index: int) -> str:
        point, is_of_workflows = self.points[index], "workflow" in self.figure.metric.name
        return f"{show_part(1 - (point.survivors or 0), 1) if is_of_workflows else point.lost} never done"

    def caption(self, index: int) -> list[str]:
        """Its figure, and the jobs that it loses: a figure may be good only because of those."""
        point = self.points[index]
        is_said = self.figure.metric.name == "lost" and not self.figure.window
        return [point.shown, f"{point.lost} lost"] if point.lost and not is_said else [point.shown]

    def value(self, index: int) -> float | None:
        return self.points[index].value if index in self.points else None

    def end(self, index: int, which: int) -> float | None:
        interval = self.points[index].interval if index in self.points else None
        return interval[which] if interval else None

    def outcome(self, index: int) -> Outcome | None:
        return self.points[index].outcome if index in self.points else None

    def is_ruled_out(self, index: int) -> bool:
        standing = self.standing(index) if index in self.points else None
        return standing is not None and standing.tone == "bad"

    def is_undecided(self, index: int) -> bool:
        standing = self.standing(index) if index in self.points else None
        return standing is not None and standing.text == "undecided"

    def remarks(self, index: int) -> list[str]:
        point, standing = self.points[index], self.standing(index)
        remarks = [
            standing.text if standing else "",
            point.outcome.of_cell if point.outcome else "",
            "overloaded" * point.overloaded,
            "stopped early" * point.stopped,
        ]
        return list(dict.fromkeys(filter(None, remarks)))

    def hover(self, index: int) -> str:
        if index not in self.points:
            return ""
        figures, remarks = ", ".join(self.caption(index)), ", ".join(self.remarks(index))
        return f"<b>{plain(self.points[index].name)}</b><br>{plain(figures)}<br>{remarks}".removesuffix("<br>")

    def chart(
        self, by: str, indexes: Iterable[int], data: list[Trace], layout: dict[str, Any], notes: list[str], height: int
    ) -> Chart:
        metric, label = self.metric, self.figure.label
        finished = [index for index in indexes if index in self.points]
        rows = [
            [
                (point := self.points[index]).name,
                point.shown,
                show_interval(metric, point.interval, point.jobs),
                point.lost or ("none" if point.jobs else NOTHING),
                ", ".join(self.remarks(index)),
            ]
            for index in finished[:MAX_TABLE_ROWS]
        ]
        if len(finished) > len(rows):
            rows.append([f"{len(finished) - len(rows):,} more are in the CSV", "", "", "", ""])
        title = f"{label} by {by}" + (f", with {self.held}" if self.held else "")
        note = " ".join(filter(None, [*notes, "Click to open a configuration." if self.link else ""]))
        columns = ["configuration", label, "95% interval", "jobs lost", "remarks"]
        return Chart(title, data, layout, columns, rows, note, height, self.link)


def is_wide(values: Sequence[float | None]) -> bool:
    known = [value for value in values if value is not None]
    return bool(known) and min(known) > 0 and max(known) > LOG_SCALE_FROM * min(known)


def log_ticks(low: float, high: float, is_time: bool) -> list[float]:
    """Round values from a little below `low` to a little above `high`."""
    steps = (1, 3) if high < 1000 * low else (1,)
    ticks = [step * 10.0**power for power in range(-6, 13) for step in steps]
    if is_time:
        ticks = [*(tick for tick in ticks if tick <= 30), 120, 600, 7200, 43_200, 259_200, 2_592_000, 63_072_000]
    if is_time and high < 100 * low:
        ticks = sorted([*ticks, 60, 300, 1800, 3600, 21_600, 86_400])
    return [tick for tick in ticks if low / 3 <= tick <= high * 3]


def names_axis(dimension: Dimension, places: list[int], most: int = 12) -> dict[str, Any]:
    """Tiles stand at 0, 1, 2 and so on, so that Plotly never takes a name for a number or a date."""
    names = _telling_parts(dimension.names) if dimension.label == "finalist" else dimension.names
    ticks = range(0, len(places), math.ceil(len(places) / most))
    return {
        "title": {"text": plain(dimension.label)},
        "tickvals": list(ticks),
        "ticktext": [plain(shortened(names[places[tick]], 28)) for tick in ticks],
        "showgrid": False,
        "zeroline": False,
        "ticks": "",
        "ticklabelstandoff": 4,
        "fixedrange": len(places) <= most,
    }


def _telling_parts(names: list[str]) -> list[str]:
    """Finalists share most of their settings, which would crowd out those that tell them apart."""
    parts = [name.split(", ") for name in names]
    shared = set(parts[0]).intersection(*parts[1:])
    return [
        ", ".join(part for part in own if part not in shared) or name for own, name in zip(parts, names, strict=True)
    ]
