"""Results as people read them: with no more digits than their intervals support, and no fractions of a job."""

import math

from engine.metrics import Metric
from engine.results.result import CellResult, Check
from engine.spec.goals import Figure, Floats, parse_requirement
from engine.units import NOTHING, listed, show_metric, show_number, show_roughly, show_share, show_time, unit_for

Interval = tuple[float, float] | None
RARE_SHARE, TINY_SHARE = 0.001, 0.0001
LOPSIDED = 2  # An interval that reaches so many times further on one side is shown by its ends.
_OF_JOBS = ("lost", "dead", "dropped", "unfinished", "duplicates", "timeouts", "retries", "merged", "out_of_order")
_SHARE = Metric("share", "share", "share", "")


def _reach(value: float, interval: Interval) -> tuple[float, float]:
    """To the nearer end of the interval, and to the further."""
    near, far = sorted((value - interval[0], interval[1] - value)) if interval else (0, 0)
    return (max(near, 0), far) if far > 1e-9 * abs(value) else (0, 0)


def rounded(metric: Metric, value: float, interval: Interval = None) -> float:
    """To the first digit that is in doubt, but to two digits at least."""
    size, margin = unit_for(metric.unit, value)[0], sum(_reach(value, interval)) / 2
    if value and margin:
        place = min(math.floor(math.log10(margin / size)), math.floor(math.log10(abs(value) / size)) - 1)
        # Nearly all is not all.
        if metric.unit != "share" or round(value / size, -place) < 100:
            value = round(value / size, -place) * size
    return round(value) if metric.is_whole and abs(value) >= 1 else value


def show_estimate(metric: Metric, value: float | None, interval: Interval = None, jobs: float | None = None) -> str:
    """A mean over runs. A count below one is given as how rare it is: among `jobs`, if it is a count of jobs."""
    if value is None:
        return NOTHING
    if metric.unit == "share" and 0 < value < TINY_SHARE:
        return f"<{show_share(TINY_SHARE)}"
    if not (metric.is_whole and 0 < value < 1):
        near = rounded(metric, value, interval)
        return show_metric(metric, round(value) if jobs and metric.is_whole and value <= jobs < near else near)
    if jobs and metric.name in _OF_JOBS:
        return f"1 in {show_roughly(jobs / value)}"
    return f"1 in {show_roughly(round(1 / value))} runs" if value < 2 / 3 else "about 1"


def show_margin(metric: Metric, value: float | None, interval: Interval) -> str:
    """What follows an estimate, in its unit: "±0.2", or "(3.9 to 9.1)". Empty if there is nothing to add."""
    if value is None or interval is None or (metric.is_whole and value < 1):
        return ""
    (near, far), size = _reach(value, interval), unit_for(metric.unit, rounded(metric, value, interval))[0]
    if far <= abs(value) / 500 or (metric.is_whole and far <= 0.55):
        return ""
    if not value:
        return f"(up to {show_estimate(metric, interval[1], interval)})"
    if (far > LOPSIDED * near and far > abs(value) / 10) or (far > value and interval[0] >= 0):
        low, high = (show_number(_to_digits(metric, end / size * (end > value / 1000), 2)) for end in interval)
        return f"({low} to {high})"
    return f"±{show_number(_to_digits(metric, far / size, 1))}"


def _to_digits(metric: Metric, number: float, digits: int) -> float:
    number = float(f"{number:.{digits}g}")
    return round(number) if metric.is_whole else number


def metric_shown(figure: Figure) -> Metric:
    return _SHARE if figure.of_jobs else figure.metric


def show_figure(cell: CellResult, figure: Figure, with_margin: bool = False) -> str:
    metric, value, interval = metric_shown(figure), cell.mean(figure), cell.interval(figure)
    shown = show_estimate(metric, value, interval, cell.mean(Figure.named("jobs", figure.job_type)))
    margin = show_margin(metric, value, interval) if with_margin else ""
    return f"{shown} {margin}".strip()


def show_part(count: float, total: float) -> str:
    """ "none", "1 in 27,000" or "75%"."""
    if not count or not total:
        return "none"
    share = count / total
    if share < RARE_SHARE:
        return f"1 in {show_roughly(1 / share)}"
    return show_share(float(f"{share:.2g}") if share < 0.99 else share)


def show_harm(counts: Floats, totals: Floats) -> str:
    return show_part(float(counts.sum()), float(totals.sum()))


def describe_check(check: Check) -> str:
    """What decided it: "at most 28.4 s", "none in 2 million jobs", or "between 27 s and 31.2 s"."""
    requirement = parse_requirement(check.requirement)
    if check.bound is None:
        is_windowed = requirement.figure.window and requirement.figure.metric.name.startswith("latency")
        return "a window had no job done" if is_windowed else "a run had nothing to measure"
    if check.jobs_seen is not None and check.met:
        jobs = f"{show_roughly(check.jobs_seen)} job{'s' * (check.jobs_seen != 1)}"
        return f"{'none' if requirement.is_ceiling else 'all'} in {jobs}"
    if check.jobs_seen is not None and requirement.is_ceiling and check.mean is not None:
        metric = requirement.figure.metric
        if requirement.of_jobs:
            return show_part(check.mean, 1)
        return show_estimate(metric, check.mean, check.interval) + " a run" * (metric.is_whole and check.mean >= 2 / 3)
    if check.undecided and check.interval:
        return "between {} and {}".format(*map(requirement.show, check.interval))
    if check.interval is None or check.interval[0] == check.interval[1] or check.jobs_seen is not None:
        # Engine 1 stored only a bound, which was too narrow for rare events.
        return "its bound was " * (check.mean is None) + requirement.show(check.bound)
    metric = requirement.figure.metric
    # Single runs go well beyond the mean of a maximum or a count.
    average = " on average" * (metric.name.endswith("_max") or (metric.is_whole and not requirement.of_jobs))
    return f"at {'most' if check.met == requirement.is_ceiling else 'least'} {requirement.show(check.bound)}{average}"


def describe_checks(checks: list[Check]) -> str:
    return listed([f"{check.requirement} ({describe_check(check)})" for check in checks], most=6)


def describe_bad_stretch(check: Check) -> str:
    """For a check that hides one: "12 min in the worst 5 min"."""
    assert check.worst_window is not None
    worst = check.worst_window
    requirement = parse_requirement(worst.requirement)
    value = rounded(metric_shown(requirement.figure), worst.mean or 0, worst.interval)
    shown = requirement.show(worst.mean or 0 if requirement.allows(value) else value)
    return f"{shown} in the worst {show_time(requirement.figure.window)}"


def done_share(cell: CellResult, job_type: str | None = None) -> float:
    done, lost = (cell.mean(Figure.named(name, job_type)) or 0 for name in ("done", "lost"))
    return done / (done + lost) if lost else 1.0


def tolerated_loss(figure: Figure) -> float:
    """Losing fewer jobs than this share hardly moves the figure: it is a fifth of those beyond a percentile."""
    return {"p50": 0.1, "p99": 0.002, "max": 0.002}.get(figure.metric.name.rpartition("_")[2], 0.01)


def _finished_share(cell: CellResult, figure: Figure) -> float:
    if figure.metric.name.startswith("wait") and (lost := cell.metrics["lost"]):
        # A job that started has a wait, whatever became of it.
        unstarted = cell.attempts_per_job.get("0", 0) - (cell.metrics["merged"] or 0)
        return 1 - (1 - done_share(cell, figure.job_type)) * min(max(unstarted / lost, 0), 1)
    if not figure.metric.name.startswith("workflow"):
        return done_share(cell, figure.job_type)
    lost, total = (cell.mean(Figure.named(name, figure.job_type)) or 0 for name in ("workflows_lost", "workflows"))
    return 1 - lost / total if total else 1.0


def survivors(cell: CellResult, figure: Figure) -> float | None:
    """The share of the jobs that a latency or a wait covers, if it leaves out enough lost ones to mislead."""
    if not figure.is_time_of_jobs:
        return None
    share = _finished_share(cell, figure)
    return share if 1 - share > tolerated_loss(figure) else None


def is_flattered(cell: CellResult, other: CellResult, figure: Figure) -> bool:
    """Whether the cell may look faster than the other only because it loses more jobs."""
    return figure.is_time_of_jobs and _finished_share(other, figure) - _finished_share(cell, figure) > tolerated_loss(
        figure
    )
