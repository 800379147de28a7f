"""One figure in a table: its value, its interval, and how it differs from a baseline's."""

from dataclasses import dataclass

from engine import CellResult
from engine.planning.harms import HARMS
from engine.results.causes import why_lost
from engine.results.showing import metric_shown, show_margin, show_part
from engine.spec.goals import Figure
from engine.units import NOTHING, counted, listed, show_time
from experiments.results.changes import Baseline, Change, change_of
from experiments.results.checks import CheckView, Outcome, check_views, outcome_of
from experiments.results.findings import Tag
from experiments.results.points import Point, point_of, show_interval

SURVIVORS_ONLY = "partial"  # The tone of a latency that leaves out lost jobs.


@dataclass(frozen=True)
class TableEntry:
    value: str
    margin: str = ""
    detail: str = ""
    change: Change | None = None
    caveat: str = ""
    tone: str = ""
    interval: str = ""


def entry(cell: CellResult, figure: Figure, baseline: Baseline | None = None) -> TableEntry:
    metric, point = metric_shown(figure), point_of(cell, figure)
    if point.value is None:
        return TableEntry(NOTHING, detail=why_null(cell, figure), caveat="not measured")
    nulls = cell.nulls.get(figure.name, 0)
    is_cut_short = cell.stopped > cell.nulls.get("jobs", 0)
    interval = None if is_cut_short else point.interval
    ends = show_interval(metric, interval, point.jobs) if interval and interval[0] < interval[1] else ""
    ends *= ends != point.shown
    caveat, explanation = _caveat(cell, figure, point)
    details = [
        f"95% interval: {ends}." if ends else "",
        explanation,
        when_worst(cell, figure),
        f"The mean leaves out {nulls:,} of the runs. {why_null(cell, figure)}" if nulls else "",
        "A stopped run is counted only up to the moment at which it was stopped." if is_cut_short else "",
    ]
    caveats = [caveat, "up to the stop" if is_cut_short else f"leaves out {counted(nulls, 'run')}" if nulls else ""]
    is_harm = figure.metric.name in HARMS and point.value > 0
    return TableEntry(
        point.shown,
        show_margin(metric, point.value, interval),
        " ".join(filter(None, details)),
        change_of(cell, baseline, figure) if baseline and baseline.cell is not cell else None,
        ", ".join(filter(None, caveats)),
        "bad" if is_harm else "" if point.survivors is None else SURVIVORS_ONLY,
        ends,
    )


def _caveat(cell: CellResult, figure: Figure, point: Point) -> tuple[str, str]:
    """A few words to stand under the figure, and a sentence for its tooltip."""
    if point.survivors is not None:
        share, things = show_part(point.survivors, 1), "workflows" if "workflow" in figure.metric.name else "jobs"
        return f"only {share} done", f"Only {share} of the {things} get done, so it can look better than it is."
    if figure.metric.name != "lost" or figure.window or not point.lost:
        return "", ""
    why = "" if figure.job_type else why_lost(cell)
    return f"{point.lost} of jobs" * point.lost.endswith("%"), f"The lost jobs {why}." * bool(why)


def when_worst(cell: CellResult, figure: Figure) -> str:
    start = next((each.start for each in cell.worst_windows if figure.window and each.of == figure), None)
    return "" if start is None else f"The worst window usually begins {show_time(start)} into the run."


def check_entry(check: CheckView) -> TableEntry:
    outcome = check.outcome
    return TableEntry(f"{outcome.mark} {outcome.of_check}", detail=check.detail, caveat=check.reason, tone=outcome.tone)


def warnings(cell: CellResult) -> list[Tag]:
    tags = []
    if cell.overloaded:
        detail = "It cannot keep up with its traffic, so latency depends on the length of the run."
        tags.append(Tag("overloaded", "warn", detail))
    if cell.stopped:
        detail = f"It was stopped in {counted(cell.stopped, 'run')} because {cell.why_stopped}."
        tags.append(Tag("stopped early", "warn", detail))
    elif (outcome := outcome_of(cell)) and outcome is not Outcome.MET:
        which = listed([check.requirement for check in check_views(cell) if check.outcome is outcome], most=6)
        detail = {
            Outcome.MISSED: f"It misses {which}.",
            Outcome.UNDECIDED: f"Its runs are too few to tell whether it meets {which}.",
            Outcome.BAD_STRETCH: f"It meets {which} over the whole run, but not in its worst window.",
        }[outcome]
        tags.append(Tag(outcome.of_cell, outcome.tone, detail))
    return tags


def why_null(cell: CellResult, figure: Figure) -> str:
    metric = figure.metric
    if cell.predates(metric.name):
        return "Not measured: this result was stored before the metric existed. Run it again to measure it."
    if cell.stopped:
        return "A run was stopped before its end, or had nothing to measure."
    if figure.window and cell.mean(figure.whole_run) is not None:
        has_window = any(each.of == figure for each in cell.worst_windows)
        return "No window had enough jobs." if has_window else "This result has no windows of that length."
    return {
        "latency": "No job was done, so there is no latency.",
        "wait": "No job started, so there is no wait.",
        "on": "No job had a deadline.",
        "recovery": "There was no incident, or the queue had not recovered when arrivals stopped.",
        "batch": "No batch was started.",
        "workflow": "No workflow was completed. A workflow counts under the type of its first job.",
        "cost": "No pool has a price.",
    }.get(metric.name.partition("_")[0], "There was nothing to measure.")
