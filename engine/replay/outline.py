"""A whole run at a glance, and whether it is still the run whose figures were stored."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise

from engine.kernel.codes import NEVER, NONE
from engine.metrics import COLUMN
from engine.replay.course import Recorder, shared_times
from engine.replay.run import BEFORE_START, Data, Replay
from engine.replay.windows import incidents
from engine.runner.series import likely_span_us

STRETCHES, TAIL_STRETCHES = 500, 50
# Stored figures are rounded to this.
_ROUNDING = 1e-9


def differences(run: Replay, stored: Mapping[str, float | None]) -> list[Data]:
    """The metrics for which the run now gives something other than what was stored."""
    figures = run.figures()
    now = {name: None if math.isnan(figures[column]) else float(figures[column]) for name, column in COLUMN.items()}
    return [
        {"metric": name, "stored": then, "now": now[name]}
        for name, then in stored.items()
        if name in now and not _is_same(then, now[name])
    ]


def _is_same(then: float | None, now: float | None) -> bool:
    return then is now if then is None or now is None else math.isclose(then, now, rel_tol=1e-12, abs_tol=_ROUNDING)


def outline(run: Replay, course_of: str | None = None) -> Data:
    """`backlog[i]` is the most from `edges_us[i]` to the next edge, so no spike is lost. Work ends by `busy_us`.

    It takes one pass, and leaves the run at its end. With `course_of`, a job type or "" for all jobs, it takes a
    second for the run's `course`.
    """
    recorder, span_us = None, round(likely_span_us(run.setup.resolved))
    if course_of is not None:
        busy_us, end_us = _busy_and_end(run)
        recorder = Recorder(run, shared_times(busy_us, end_us, incidents(run, 0, end_us)), course_of)
    edges, backlog = _highest_backlogs(run, span_us, (recorder or run).play)
    busy_us, end_us = _busy_and_end(run)
    course = {"course": recorder.finish()} if recorder else {}
    if busy_us < span_us / 3:  # It ended so early that the chart would be coarse.
        edges, backlog = _highest_backlogs(run, busy_us, run.play)
    edges, backlog = _merged(edges, backlog, busy_us // STRETCHES // 2)
    _, _, events, stop_reason = run.ending()
    return {
        "jobs": run.arrived,
        "events": events,
        "end_us": end_us,
        "busy_us": busy_us,
        "stopped": stop_reason is not None,
        "stop_reason": stop_reason,
        "edges_us": edges,
        "backlog": backlog,
        "incidents": incidents(run, 0, end_us),
    } | course


def without_course(outline: Data, draws_course: bool) -> Data:
    """For a page. With `draws_course`, the backlog is the course's, which may be of one job type."""
    drawn = {key: value for key, value in outline.items() if key != "course"}
    if not draws_course:
        return drawn
    times_us, backlog = outline["course"]["times_us"], outline["course"]["values"]["backlog"]
    edges_us = [min(time_us, outline["end_us"]) for time_us in times_us]
    return drawn | {"edges_us": edges_us, "backlog": [*backlog[1:], backlog[-1]]}


def _busy_and_end(run: Replay) -> tuple[int, int]:
    """One retry that is weeks away must not squeeze the rest into a corner."""
    end_us = max(run.ending().time_us, 1)
    quiet_us = max(run.ending().window_end_us, 1)
    return quiet_us if _is_in_tail(end_us, run.ending().window_end_us) else end_us, end_us


def _is_in_tail(time_us: int, window_end_us: int) -> bool:
    return window_end_us != NONE and time_us > 2 * max(window_end_us, 1)


def _merged(edges_us: list[int], highest: list[int], width_us: int) -> tuple[list[int], list[int]]:
    """A run that far outlasts its likely span begins with thousands of stretches too narrow to be drawn."""
    kept = [0]
    for place in range(1, len(edges_us) - 1):
        if edges_us[place + 1] - edges_us[kept[-1]] > width_us:
            kept.append(place)
    kept.append(len(edges_us) - 1)
    return [edges_us[place] for place in kept], [max(highest[a:b]) for a, b in pairwise([*kept, len(highest)])]


def _highest_backlogs(run: Replay, span_us: int, play: Callable[[int], None]) -> tuple[list[int], list[int]]:
    """Edges, and the most from each. The end is not known yet, so stretches widen once `span_us` is past."""
    run.seek(BEFORE_START)
    counts, stats, from_us = run.state.run, run.state.stats, 0
    edges_us, highest = list[int](), list[int]()
    while not run.simulator.is_over or not edges_us:
        stretches = TAIL_STRETCHES if _is_in_tail(from_us, stats.window_end_us) else STRETCHES
        to_us = min(from_us + max(max(span_us, from_us) // stretches, 1), NEVER)
        play(from_us)
        # The kernel's own `backlog_max` is set back for the stretch, and then made the run's again.
        so_far, was_warm = stats.backlog_max, stats.warm
        stats.backlog_max, stats.warmup_backlog_max = counts.arrived - counts.outcomes, 0
        play(to_us - 1)
        edges_us.append(from_us)
        highest.append(max(stats.backlog_max, stats.warmup_backlog_max))
        if stats.warm == was_warm:
            stats.backlog_max = max(stats.backlog_max, so_far)
        from_us = to_us
    return [*edges_us, max(counts.now_us, edges_us[-1])], [*highest, counts.arrived - counts.outcomes]
