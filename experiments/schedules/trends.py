"""A schedule's metrics, and the engine's speed, over its runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import engine
from engine.metrics import METRICS
from engine.planning.harms import HARMS
from engine.results.showing import metric_shown, show_estimate
from engine.spec.goals import Figure, Requirement, parse_figure, parse_requirement
from engine.units import NOTHING, show_number
from experiments.models import Schedule, ScheduledRun
from experiments.results.charts import Chart, band, colour, line, plain, time_scale
from experiments.results.charts.figure import Numbers, Trace
from experiments.schedules.requirements import stored_outcomes

MAX_RUNS = 200
BANDS_FROM = 25  # With fewer runs, each has an error bar.
MAX_TABLE_ROWS = 300
MOST_HEADROOM = 400
MARK, LIMIT = "#7c8798", "#e5484d"
_UNKNOWN = (None, None, None)


@dataclass
class Trends:
    schedule: Schedule

    @cached_property
    def runs(self) -> list[ScheduledRun]:
        return list(self.schedule.runs.all().done().defer("samples", "outcomes")[:MAX_RUNS])[::-1]

    @cached_property
    def _times(self) -> list[Any]:
        zone = ZoneInfo(self.schedule.time_zone)
        return [f"{run.created_at.astimezone(zone):%Y-%m-%d %H:%M:%S}" for run in self.runs]

    @cached_property
    def _policies(self) -> dict[str, str]:
        """Each policy's latest name, by reference: renaming one does not break its line."""
        return {reference: each["name"] for run in self.runs for reference, each in run.figures.items()}

    @cached_property
    def _requirements(self) -> list[Requirement]:
        """Each is followed by itself in the worst window, if the last run tried that."""
        windows = {
            each.requirement: each.window for run in self.runs[-1:] for each in stored_outcomes(run) if each.window
        }
        found = []
        for requirement in map(parse_requirement, self.schedule.requirements):
            found.append(requirement)
            if requirement.text in windows:
                found.append(requirement.in_windows(windows[requirement.text]))
        return found

    @property
    def watched(self) -> list[Figure]:
        """What can raise a flag."""
        required = [each.figure for each in self._requirements]
        means = (each["metrics"].get("workflows", _UNKNOWN)[0] for run in self.runs for each in run.figures.values())
        has_workflows = any(means)
        harms = [Figure.named(name) for name in HARMS if has_workflows or name != "workflows_lost"]
        objective = self.schedule.objective or engine.Experiment.model_fields["objective"].default
        return list(dict.fromkeys([parse_figure(objective), *required, *harms]))

    @property
    def others(self) -> dict[str, str]:
        names = {figure.name for figure in self.watched}
        return {name: metric.label for name, metric in METRICS.items() if name not in names}

    def chart(self, figure: Figure) -> Chart:
        series = {
            reference: [_point(figure, run.figures.get(reference, {})) for run in self.runs]
            for reference in self._policies
        }
        limits = [each for each in self._requirements if each.figure == figure and not each.needs_total]
        highest = max((mean or 0 for points in series.values() for mean, _, _ in points), default=0)
        factor, axis = _scale(figure, max([highest, *(each.limit for each in limits)]))
        data: list[Trace] = []
        for index, (reference, points) in enumerate(series.items()):
            mean, low, high = (
                [None if end is None else end * factor for end in ends] for ends in zip(*points, strict=True)
            )
            name = self._policies[reference]
            shown = [_shown(figure, run.figures.get(reference, {})) for run in self.runs]
            hover = [f"{plain(name)}: {value}" + f" ({ends})" * bool(ends) for value, ends in shown]
            trace = self._line(name, mean, index, hover)
            if len(self.runs) < BANDS_FROM:
                trace["error_y"] = {"array": _gaps(high, mean), "arrayminus": _gaps(mean, low), "thickness": 1}
                trace["error_y"] |= {"width": 3, "color": colour(index)}
            else:
                data.append(band(self._times, low, high, index))
            data.append(trace)
        if limits:
            axis["autorangeoptions"] = {"include": 1.1 * factor * max(each.limit for each in limits)}
        layout = self._layout(axis)
        layout["showlegend"] = True
        for each in limits:
            level = each.limit * factor
            layout["shapes"].append({
                "type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": level, "y1": level,
                "line": {"color": LIMIT, "width": 1, "dash": "dash"},
                "name": plain(each.text), "showlegend": True,
            })  # fmt: skip
        columns = ["run", "policy", figure.label, "95% interval", "replications"]
        return Chart(figure.label, data, layout, columns, self._rows(figure), height=260, link=self._link)

    @property
    def headroom(self) -> Chart | None:
        """Of the audits: each fault that has broken the set-up, as a share of the size that it should survive."""
        limits = [run.limits or {} for run in self.runs]
        titles = {key: each["title"] for of_run in limits for key, each in of_run.items() if each["breaks_at"]}
        data, rows = [], []
        for index, (key, title) in enumerate(titles.items()):
            found = [of_run.get(key) for of_run in limits]
            shares = [each and min(100 * each["holds_at"] / each["aim"], MOST_HEADROOM) for each in found]
            hover = [plain(f"{title}: survives {each['survives']}") if each else "" for each in found]
            data.append(self._line(title, shares, index, hover))
        for run, time in reversed([*zip(self.runs, self._times, strict=True)]):
            of_run = (each for key, each in (run.limits or {}).items() if key in titles)
            rows += [[f"{run.number}, {time[:16]}", each["title"], each["survives"]] for each in of_run]
        layout = self._layout({"ticksuffix": "%"}) | {"showlegend": True}
        note = f"The size of each fault that it survives, over the size that it should, up to {MOST_HEADROOM}%."
        columns = ["run", "fault", "survives"]
        return Chart("Headroom", data, layout, columns, rows[:MAX_TABLE_ROWS], note, 360, self._link) if data else None

    def _rows(self, figure: Figure) -> list[list[str]]:
        rows: list[list[str]] = []
        for place, run in reversed([*enumerate(self.runs)]):
            if len(rows) >= MAX_TABLE_ROWS:
                return [*rows, [f"{place + 1:,} earlier runs are left out", "", "", "", ""]]
            for reference, name in self._policies.items():
                if of_policy := run.figures.get(reference):
                    value, ends = _shown(figure, of_policy)
                    count = show_number(of_policy["replications"]) if "replications" in of_policy else NOTHING
                    rows.append([f"{run.number}, {self._times[place][:16]}", name, value, ends or NOTHING, count])
        return rows

    @property
    def speed(self) -> Chart:
        speeds = [run.jobs_per_second for run in self.runs]
        shown = [NOTHING if speed is None else show_number(float(f"{speed:.3g}")) for speed in speeds]
        data = [self._line("jobs a second", speeds, 0, [f"{text} jobs a second" for text in shown])]
        rows = [
            [f"{run.number}, {time[:16]}", text, run.inputs["engine"]["version"]]
            for run, time, text in zip(self.runs, self._times, shown, strict=True)
        ]
        note = "Jobs simulated in a second of one core's time. It depends on the inputs and the worker's machine too."
        layout = self._layout({"tickformat": "~s"})
        return Chart(
            "The engine's speed", data, layout, ["run", "jobs a second", "engine"], rows[::-1], note, 260, self._link
        )

    @property
    def _link(self) -> str:
        return f"{self.schedule.get_absolute_url()}runs/"

    def _line(self, name: str, values: Numbers, index: int, hover: list[str]) -> Trace:
        return line(
            name,
            self._times,
            values,
            index,
            mode="lines+markers",
            marker={"size": 6 if len(self.runs) < BANDS_FROM else 4},
            customdata=[run.number for run in self.runs],
            hovertext=[
                f"<b>{run}</b>, {time[:16]}<br>{text}"
                for run, time, text in zip(self.runs, self._times, hover, strict=True)
            ],
            hoverinfo="text",
        )

    def _layout(self, yaxis: dict[str, Any]) -> dict[str, Any]:
        """With a mark at each run whose inputs or engine differ from those of the run before."""
        changed = [(run, time) for run, time in zip(self.runs, self._times, strict=True) if run.changes]
        dotted = {"color": MARK, "width": 1, "dash": "dot"}
        xaxis: dict[str, Any] = {"type": "date", "showgrid": False}
        if len(set(self._times)) == 1:
            # Plotly would spread the axis over a millisecond.
            xaxis |= {"tickvals": self._times[:1], "ticktext": [self._times[0][:16]]}
        return {
            "xaxis": xaxis,
            "yaxis": {"rangemode": "tozero", **yaxis},
            "shapes": [
                {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "x0": time, "x1": time, "line": dotted}
                for _, time in changed
            ],
            "annotations": [
                {
                    "text": "◆" if run.has_new_engine else "▼",
                    "hovertext": "<br>".join(map(plain, run.changes)),
                    **{"x": time, "yref": "paper", "y": 1, "yanchor": "middle", "showarrow": False},
                }
                for run, time in changed
            ],
        }


def _point(figure: Figure, of_policy: dict[str, Any]) -> Any:
    """The mean, and its interval's ends."""
    return of_policy.get("metrics", {}).get(figure.name, _UNKNOWN)


def _shown(figure: Figure, of_policy: dict[str, Any]) -> tuple[str, str]:
    """The mean, and its interval by its ends, since it is often lopsided. That is empty if it has no width."""
    (mean, low, high), metric = _point(figure, of_policy), metric_shown(figure)
    interval = None if low == high else (low, high)
    jobs = _point(Figure.named("jobs", figure.job_type), of_policy)[0]
    ends = [show_estimate(metric, end, interval, jobs) for end in interval or ()]
    return show_estimate(metric, mean, interval, jobs), " to ".join(ends)


def _scale(figure: Figure, highest: float) -> tuple[float, dict[str, Any]]:
    """What to multiply values by, and the axis that says so."""
    if figure.metric.unit == "seconds":
        scale = time_scale(highest)
        return 1 / scale.seconds, {"ticksuffix": f" {scale.unit}"}
    if figure.is_share:
        return 100, {"ticksuffix": "%"}
    return 1, {"ticksuffix": "/s" if figure.metric.unit == "per_second" else ""}


def _gaps(upper: Numbers, lower: Numbers) -> list[float]:
    return [0 if a is None or b is None else a - b for a, b in zip(upper, lower, strict=True)]
