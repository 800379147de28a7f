"""The raw event log: a page of it to read, or a part of it as CSV. Events are numbered from 0."""

from collections.abc import Callable
from functools import cache

import numpy as np

from engine.kernel.codes import NEVER, NONE, Cause, Circuit, JobState, Logged, WorkerState
from engine.kernel.state.run import LogEntry
from engine.replay.limits import limit_name
from engine.replay.run import OUTSIDE, Data, EnoughError, Replay
from engine.replay.wording import entries, sentence
from engine.results.spreadsheet import csv_field
from engine.runner.arrays import Rows, as_array, copied, joined

LOG_PAGE, LOG_PART = 50, 500_000
_CSV_ROWS_AT_ONCE = 50_000
_HEADER = "event,time,what,job,type,pool,worker,dependency,detail"

_KINDS = Logged.names()
_YES_OR_NO = {0: "no", 1: "yes"}
_DETAILS = {
    Logged.ENDED: Cause.names(),
    Logged.OUTCOME: JobState.names(),
    Logged.WORKER: WorkerState.names(),
    Logged.CIRCUIT: Circuit.names(),
    **dict.fromkeys((Logged.THROTTLED, Logged.CONNECTING), _YES_OR_NO),
    **dict.fromkeys((Logged.CUT_OFF, Logged.EJECTED, Logged.STOPPING, Logged.RESTING), _YES_OR_NO),
}


def _excerpt(run: Replay, first: int, from_us: int, count: int) -> tuple[int, Rows, bool]:
    """Up to `count` events from number `first` or time `from_us`, whichever is later, and whether more follow."""
    if first:
        run.approach(event=first)
    else:
        run.approach(time_us=from_us)
    parts, passed, wanted = [as_array(LogEntry, [])], run.events, count + 1

    def consume(rows: Rows) -> None:
        nonlocal passed, wanted
        skipped = min(max(first - passed, int(rows["time_us"].searchsorted(from_us))), len(rows))
        passed += skipped
        if skipped < len(rows):
            parts.append(copied(rows[skipped : skipped + wanted]))
            wanted -= len(parts[-1])
        if not wanted:
            raise EnoughError

    run.log(NEVER, consume)
    return passed, joined(*parts)[:count], not wanted


def log_page(run: Replay, first: int = 0, from_us: int = 0) -> Data:
    first, rows, has_more = _excerpt(run, first, from_us, LOG_PAGE)
    keys = ("time_us", "job", "text", "tone")
    return {
        "first": first,
        "has_more": has_more,
        "events": [
            {"number": number, "what": _KINDS[entry.what], **dict(zip(keys, sentence(run, entry), strict=True))}
            for number, entry in enumerate(entries(rows), first)
        ],
    }


def count_events(run: Replay) -> int:
    return run.ending().events


def log_csv(run: Replay, part: int = 0) -> str:
    """Times are seconds. If jobs can have keys, those are in a last column."""
    first, rows, _ = _excerpt(run, part * LOG_PART, 0, LOG_PART)
    starts = range(0, len(rows), _CSV_ROWS_AT_ONCE)
    header = f"{_HEADER}{',key' * bool(run.setup.resolved.keyed_types)}\n"
    return "".join([header, *(_csv_lines(run, rows[at : at + _CSV_ROWS_AT_ONCE], first + at) for at in starts)])


def _csv_lines(run: Replay, rows: Rows, first: int) -> str:
    resolved = run.setup.resolved
    types, dependencies = (
        [csv_field(name) for name in names] for names in (resolved.type_names, resolved.dependency_names)
    )
    workers = {row: _worker_fields(run, row) for row in np.unique(rows["worker"]).tolist()}
    key_field = cache(lambda key: _key_field(run, key))
    details = _detail_fields(run)
    columns = (rows[name] for name in ("time_us", "what", "job", "worker", "detail", "type", "key"))
    lines = []
    for number, (time_us, what, job, worker, detail, kind, key) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True), first
    ):
        shown = details[what](detail) if what in details else ""
        place = f"{csv_field(run.setup.pools[job].name)}," if what == Logged.RESIZED else workers[worker]
        subject = f"{job},{types[kind]}" if what <= Logged.OUTCOME else ","
        dependency = dependencies[job] if what == Logged.CIRCUIT else ""
        lines.append(
            f"{number},{_seconds(time_us)},{_KINDS[what]},{subject},{place},{dependency},{shown}{key_field(key)}\n"
        )
    return "".join(lines)


def _detail_fields(run: Replay) -> dict[int, Callable[[int], str]]:
    return {what: names.__getitem__ for what, names in _DETAILS.items()} | {
        Logged.ARRIVED: lambda parent: "" if parent == NONE else str(parent),
        Logged.STARTED: str,
        Logged.RESIZED: str,
        Logged.BACKING_OFF: _seconds,
        Logged.HELD_BACK: cache(lambda limit: csv_field(limit_name(run, limit))),
        Logged.MOVED: cache(lambda queue: csv_field(run.setup.queue_names[queue])),
    }


def _key_field(run: Replay, key: int) -> str:
    if not run.setup.resolved.keyed_types:
        return ""
    return "," if key == NONE else f",{csv_field(run.key_texts[key]) if key < NONE else key}"


def _seconds(time_us: int) -> str:
    return f"{time_us // 1_000_000}.{time_us % 1_000_000:06}"


def _worker_fields(run: Replay, row: int) -> str:
    if not 0 <= row < run.first_workers[-1]:
        return "," if row < 0 else f",{OUTSIDE}"
    pool, number = run.worker_of(row)
    return f"{csv_field(pool)},{number}"
