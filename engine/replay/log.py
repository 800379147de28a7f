"""The raw event log: a page of it to read, or a part of it as CSV. Events are numbered from 0."""

import numpy as np

from engine.kernel.codes import NEVER, Cause, Circuit, JobState, Logged, WorkerState
from engine.kernel.tables import TABLES
from engine.replay.run import OUTSIDE, Data, EnoughError, Replay, Rows
from engine.replay.wording import entries, sentence
from engine.results.spreadsheet import csv_field

LOG_PAGE, LOG_PART = 50, 500_000
HEADER = "event,time,what,job,type,pool,worker,dependency,detail\n"


def _names(codes: type) -> dict[int, str]:
    return {code: name.lower() for name, code in vars(codes).items() if name.isupper()}


_KINDS = _names(Logged)
_YES_OR_NO = {0: "no", 1: "yes"}
_DETAILS = {
    Logged.ENDED: _names(Cause),
    Logged.OUTCOME: _names(JobState),
    Logged.WORKER: _names(WorkerState),
    Logged.CIRCUIT: _names(Circuit),
    Logged.CUT_OFF: _YES_OR_NO,
    Logged.EJECTED: _YES_OR_NO,
    Logged.STOPPING: _YES_OR_NO,
}


def _excerpt(run: Replay, first: int, from_us: int, count: int) -> tuple[int, Rows, bool]:
    """Up to `count` events from number `first` or time `from_us`, whichever is later, and whether more follow."""
    parts, passed, wanted = [TABLES["log"].empty(0)], 0, count + 1

    def consume(rows: Rows) -> None:
        nonlocal passed, wanted
        skipped = min(max(first - passed, int(rows["time_us"].searchsorted(from_us))), len(rows))
        passed += skipped
        if skipped < len(rows):
            parts.append(rows[skipped : skipped + wanted].copy())
            wanted -= len(parts[-1])
        if not wanted:
            raise EnoughError

    run.seek(-1)
    run.log(NEVER, consume)
    return passed, np.concatenate(parts)[:count], not wanted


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
    return _excerpt(run, NEVER, 0, 0)[0]


def log_csv(run: Replay, part: int = 0) -> str:
    """Times are seconds. `detail` is an attempt's place in its batch, when a retry is due, or a new state."""
    first, rows, _ = _excerpt(run, part * LOG_PART, 0, LOG_PART)
    resolved = run.setup.resolved
    types, dependencies = (
        [csv_field(name) for name in names] for names in (resolved.type_names, resolved.dependency_names)
    )
    workers = {row: _worker_fields(run, row) for row in np.unique(rows["worker"]).tolist()}
    type_of = run.simulator.table("arrivals")["type"][np.where(rows["what"] <= Logged.OUTCOME, rows["job"], 0)]
    columns = (*(rows[name] for name in ("time_us", "what", "job", "worker", "detail")), type_of)
    lines = [HEADER]
    for number, (time_us, what, job, worker, detail, kind) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True), first
    ):
        if what in _DETAILS:
            shown = _DETAILS[what][detail]
        else:
            shown = _seconds(detail) if what == Logged.BACKING_OFF else detail if what == Logged.STARTED else ""
        subject = f"{job},{types[kind]}" if what <= Logged.OUTCOME else ","
        dependency = dependencies[job] if what == Logged.CIRCUIT else ""
        lines.append(f"{number},{_seconds(time_us)},{_KINDS[what]},{subject},{workers[worker]},{dependency},{shown}\n")
    return "".join(lines)


def _seconds(time_us: int) -> str:
    return f"{time_us // 1_000_000}.{time_us % 1_000_000:06}"


def _worker_fields(run: Replay, row: int) -> str:
    if not 0 <= row < run.first_workers[-1]:
        return "," if row < 0 else f",{OUTSIDE}"
    pool, number = run.worker_of(row)
    return f"{csv_field(pool)},{number}"
