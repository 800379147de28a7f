"""A stretch of a run, ready to play: frames of its state, a timeline and a feed. Its size is bounded, however long."""

import math
from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from engine.explain.describe import describe_incident
from engine.kernel.codes import Cause, Logged, WorkerState
from engine.kernel.state.run import LogEntry
from engine.replay.moments import MAX_SHOWN, frame
from engine.replay.run import Data, EnoughError, Replay, among
from engine.replay.timeline import Timeline
from engine.replay.wording import entries, sentence
from engine.runner.arrays import Rows, as_array, view
from engine.spec.incidents import Inject, end_of
from engine.spec.values import microseconds

EVEN_FRAMES = 180
# This many instants on each side of the playhead get a frame of their own, for stepping.
STEPS = 40
TIMELINE_ROWS_BEFORE, TIMELINE_ROWS_AFTER = 4500, 7500
TYPICAL_ATTEMPTS_WIDE, MAX_ZOOM_OUT = 20, 4
FEED_LENGTH = 12
MAX_INCIDENTS = 100
_WIDTHS_US = [microseconds(width) for width in (0.001, 0.01, 0.1, 0.5, 2, 10, 30, 120, 600, 3600, 21_600, 604_800)]
_UNTOLD = (Logged.READY, Logged.DELIVERED, Logged.RELEASED)


def window(run: Replay, at_us: int, until_us: int, page: int = 0) -> Data:
    """For playing from `at_us` to `until_us`, with that page of the workers in the timeline.

    From `exact_from_us` to `exact_to_us`, every instant has its frame.
    """
    width_us = _timeline_width_us(run)
    start_us = max(at_us - MAX_ZOOM_OUT * width_us, -1)
    timeline = Timeline(run, page)
    before, after = _scan_before(run, timeline, start_us, at_us), _scan_after(run, timeline, until_us)
    is_exact = len(after.instants) <= STEPS + EVEN_FRAMES
    later = after.instants if is_exact else after.instants[:STEPS]
    even = () if is_exact else (at_us + (until_us - at_us) * step // EVEN_FRAMES for step in range(EVEN_FRAMES))
    times = sorted({*before.instants, at_us, *later, *even, until_us})
    if len(before.instants) < STEPS:
        times = sorted({max(start_us, 0), *times})
    recorded = _record(run, timeline, start_us, times, (before.limit_us, after.limit_us))
    recorded["timeline"] |= {"at_us": at_us, "width_us": width_us}
    return recorded | {
        "exact_from_us": times[0],
        "exact_to_us": until_us if is_exact else later[-1],
        "steps": [*before.instants, *later],
        "next_us": None if run.simulator.is_over else run.state.run.now_us,
    }


def latest(run: Replay, now_us: int, span_us: int = 60_000_000) -> Data:
    """A window with one frame, which tells nothing of what comes after `now_us`."""
    start_us, timeline = max(now_us - span_us * 2, -1), Timeline(run, workers=_workers_at(run, now_us))
    before = _scan_before(run, timeline, start_us, now_us)
    recorded = _record(run, timeline, start_us, [now_us], (before.limit_us, now_us))
    recorded["timeline"] |= {"at_us": now_us, "width_us": span_us * 2 // MAX_ZOOM_OUT}
    return recorded


def _workers_at(run: Replay, time_us: int) -> list[int]:
    """For each pool, enough lanes for the workers that it began with and those that it has then."""
    run.seek(time_us)
    pools = np.split(view(run.state.workers)["state"] != WorkerState.VACANT, run.first_workers[1:])
    lasts = (int(np.flatnonzero(present).max(initial=-1)) for present in pools)
    return [max(pool.workers, last + 1) for pool, last in zip(run.setup.pools, lasts, strict=False)]


def _timeline_width_us(run: Replay) -> int:
    """A round span that holds about twenty typical attempts."""
    wanted_us = 1e6 if run.typical_duration_us is None else run.typical_duration_us * TYPICAL_ATTEMPTS_WIDE
    return min(_WIDTHS_US, key=lambda width_us: abs(math.log(width_us / max(wanted_us, 1))))


@dataclass
class _Side:
    """On one side of the playhead: the nearest instants at which anything happens, and how far the timeline fits."""

    instants: list[int]
    limit_us: int


def _distinct(times: Rows) -> Rows:
    distinct: Rows = times[np.flatnonzero(np.diff(times, append=-1))]
    return distinct


def _scan_before(run: Replay, timeline: Timeline, start_us: int, at_us: int) -> _Side:
    instants = drawn = np.empty(0, np.int64)

    def consume(rows: Rows) -> None:
        nonlocal instants, drawn
        instants = _distinct(np.append(instants, rows["time_us"]))[-STEPS:]
        drawn = np.append(drawn, rows["time_us"][timeline.concerns(rows)])[-TIMELINE_ROWS_BEFORE:]

    run.seek(start_us)
    run.log(at_us, consume)
    return _Side(instants.tolist(), int(drawn[0]) if len(drawn) == TIMELINE_ROWS_BEFORE else start_us)


def _scan_after(run: Replay, timeline: Timeline, until_us: int) -> _Side:
    instants = drawn = np.empty(0, np.int64)
    most_instants = STEPS + EVEN_FRAMES + 1

    def consume(rows: Rows) -> None:
        nonlocal instants, drawn
        instants = _distinct(np.append(instants, rows["time_us"]))[:most_instants]
        drawn = np.append(drawn, rows["time_us"][timeline.concerns(rows)])[:TIMELINE_ROWS_AFTER]
        if len(instants) == most_instants and len(drawn) == TIMELINE_ROWS_AFTER:
            raise EnoughError

    run.log(until_us, consume)
    return _Side(instants.tolist(), int(drawn[-1]) - 1 if len(drawn) == TIMELINE_ROWS_AFTER else until_us)


def _record(run: Replay, timeline: Timeline, start_us: int, times: list[int], drawn: tuple[int, int]) -> Data:
    run.seek(start_us)
    (from_us, to_us), framed = drawn, set(times)
    frames: list[Data] = []
    feed: list[tuple[int, int | None, str, str]] = []
    news, is_drawing = as_array(LogEntry, []), False
    polls_when_busy = view(run.state.pools)["pace_us"].any()

    def consume(rows: Rows) -> None:
        nonlocal news
        # An attempt's success is told by its job's outcome.
        is_success = (rows["what"] == Logged.ENDED) & (rows["detail"] == Cause.SUCCESS)
        is_routine = (rows["what"] == Logged.RESTING) & ((rows["detail"] == 0) | polls_when_busy)
        told = rows[np.flatnonzero(~(among(rows["what"], _UNTOLD) | is_success | is_routine))[-FEED_LENGTH:]]
        news = np.concatenate([news, told])[-FEED_LENGTH:] if len(news) else told
        if is_drawing:
            timeline.follow(rows)

    for time_us in sorted({*times, *drawn}):
        run.log(time_us, consume)
        if time_us == from_us:
            timeline.begin(max(time_us, 0))
        is_drawing = from_us <= time_us < to_us
        if time_us in framed:
            frames.append(frame(run, time_us))
            feed += (sentence(run, entry) for entry in entries(news))
            news = news[:0]
    setup = run.setup
    counts = {"queue": setup.queue_names, "pool": setup.pools, "dependency": setup.resolved.dependency_names}
    is_cut_short = from_us > start_us
    return {
        "frames": frames,
        "feed": feed,
        "incidents": incidents(run, start_us, times[-1]),
        "left_out": {name: max(len(every) - MAX_SHOWN, 0) for name, every in counts.items()},
        "timeline": timeline.data() | {"from_us": from_us if is_cut_short else None, "to_us": to_us},
    }


def incidents(run: Replay, from_us: int, to_us: int) -> list[Data]:
    """Those that touch a stretch, other than the everyday dealings of single jobs. Of many, the last to end."""
    touching = (
        each
        for each in reversed(run.setup.resolved.scenario.incidents)
        if each.kind not in ("receive", "delete")
        and not (isinstance(each, Inject) and each.count == 1)
        and microseconds(each.at) <= to_us
        and microseconds(end_of(each)) >= from_us
    )
    return [
        {"from_us": microseconds(each.at), "to_us": microseconds(end_of(each)), "text": describe_incident(each)}
        for each in sorted(nlargest(MAX_INCIDENTS, touching, key=end_of), key=lambda each: each.at)
    ]
