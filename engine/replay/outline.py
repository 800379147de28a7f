"""A whole run at a glance, and whether it is still the run whose figures were stored."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise

from engine.kernel.codes import NONE
from engine.metrics import COLUMN
from engine.replay.course import Recorder, shared_times
from engine.replay.run import BEFORE_START, Data, Replay
from engine.replay.windows import incidents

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

    With `course_of`, a job type or "" for all jobs, the same pass also takes the run's `course`.
    """
    last_us, window_end_us, events, stop_reason = run.ending()
    end_us = max(last_us, 1)
    # One retry that is weeks away must not squeeze the rest into a corner.
    quiet_us = end_us if window_end_us == NONE else max(window_end_us, 1)
    busy_us = quiet_us if end_us > 2 * quiet_us else end_us
    edges = sorted(
        {busy_us * step // STRETCHES for step in range(STRETCHES + 1)}
        | {busy_us + (end_us - busy_us) * step // TAIL_STRETCHES for step in range(TAIL_STRETCHES + 1)}
    )
    met = incidents(run, 0, end_us)
    recorder = None if course_of is None else Recorder(run, shared_times(busy_us, end_us, met), course_of)
    backlog = _highest_backlogs(run, [*edges, end_us + 1], (recorder or run).play)
    return {
        "jobs": run.arrived,
        "events": events,
        "end_us": end_us,
        "busy_us": busy_us,
        "stopped": stop_reason is not None,
        "stop_reason": stop_reason,
        "edges_us": edges,
        "backlog": backlog,
        "incidents": met,
    } | ({"course": recorder.finish()} if recorder else {})


def without_course(outline: Data, draws_course: bool) -> Data:
    """For a page. With `draws_course`, the backlog is the course's, which may be of one job type."""
    drawn = {key: value for key, value in outline.items() if key != "course"}
    if not draws_course:
        return drawn
    times_us, backlog = outline["course"]["times_us"], outline["course"]["values"]["backlog"]
    edges_us = [min(time_us, outline["end_us"]) for time_us in times_us]
    return drawn | {"edges_us": edges_us, "backlog": [*backlog[1:], backlog[-1]]}


def _highest_backlogs(run: Replay, edges_us: list[int], play: Callable[[int], None]) -> list[int]:
    """The kernel's own `backlog_max` is read, and set back, at each edge."""
    run.seek(BEFORE_START)
    run.spend()
    counts, stats, highest = run.state.run, run.state.stats, []
    for from_us, to_us in pairwise(edges_us):
        play(from_us)
        stats.backlog_max, stats.warmup_backlog_max = counts.arrived - counts.outcomes, 0
        play(to_us - 1)
        highest.append(max(stats.backlog_max, stats.warmup_backlog_max))
    return highest
