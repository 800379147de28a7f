"""An upload's backtest as its page shows it: a table and a chart for each job type."""

from dataclasses import dataclass
from typing import Any

from engine.importing.backtest import ALL_JOBS, Course, Row
from engine.importing.imported import Imported
from engine.importing.wording import show_range
from engine.metrics import METRICS
from engine.results.trust import show_value
from engine.units import NOTHING, show_number, show_time
from experiments.results.charts import Chart, line, time_scale

MAX_INCIDENTS_SHADED = 100


@dataclass(frozen=True)
class Figure:
    label: str
    recorded: str
    simulated: str
    range: str
    matches: bool

    @classmethod
    def of(cls, row: Row) -> "Figure":
        simulated = NOTHING if row.simulated is None else show_value(row.metric, row.simulated)
        return cls(
            METRICS[row.metric].label, show_value(row.metric, row.recorded), simulated, show_range(row), row.matches
        )


@dataclass(frozen=True)
class Section:
    name: str
    figures: list[Figure]
    charts: list[Chart]

    @property
    def misses(self) -> int:
        return sum(not each.matches for each in self.figures)


def sections_of(imported: Imported) -> list[Section]:
    """All jobs first, and then the types that miss."""
    backtest, scenario = imported.backtest, imported.replay["scenario"]
    sections = [
        Section(
            name,
            [Figure.of(row) for row in backtest.rows if row.type == name],
            [_chart(each, _incidents_of(name, scenario)) for each in backtest.courses if each.type == name],
        )
        for name in dict.fromkeys([*(row.type for row in backtest.rows), *(each.type for each in backtest.courses)])
    ]
    return sorted(sections, key=lambda each: (each.name != ALL_JOBS, not each.misses))


def _incidents_of(name: str, scenario: dict[str, Any]) -> list[tuple[float, float]]:
    """From and to, of the outages and slowdowns that hit it."""
    calls = [each.get("dependency") for each in scenario.get("job_types", ()) if name in (ALL_JOBS, each.get("name"))]
    return [
        (each["at"], each["at"] + each["duration"])
        for each in scenario.get("incidents", ())
        if each["kind"] in ("outage", "slowdown") and each.get("dependency") in (None, *calls)
    ]


def _chart(course: Course, incidents: list[tuple[float, float]]) -> Chart:
    first, last = course.times[0], course.times[-1]
    scale, counts = time_scale(last), {"Recorded": course.recorded, "Simulated": course.simulated}
    spans = [scale.of((max(start, first), min(end, last))) for start, end in incidents if start < last and end > first]
    shade = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": "#e5484d20", "line": {"width": 0}}
    return Chart(
        course.label,
        [line(name, scale.of(course.times), row, index) for index, (name, row) in enumerate(counts.items())],
        {
            "xaxis": scale.axis("Since the start"),
            "yaxis": {"rangemode": "tozero"},
            "shapes": [shade | {"x0": start, "x1": end} for start, end in spans[:MAX_INCIDENTS_SHADED]],
        },
        columns=["Time", *counts],
        rows=[
            [show_time(time), *map(show_number, pair)]
            for time, *pair in zip(course.times, *counts.values(), strict=True)
        ],
        note="Incidents are shaded." if spans else "",
        height=250,
    )
