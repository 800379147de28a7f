"""The log's rows in plain words."""

from typing import NamedTuple

from engine.kernel.codes import NEVER, Cause, Circuit, JobState, Logged, WorkerState
from engine.replay.run import OUTSIDE, Replay
from engine.runner.arrays import Rows
from engine.units import show_time

CAUSES = {
    Cause.SUCCESS: "succeeded",
    Cause.ERROR: "failed",
    Cause.TIMEOUT: "timed out",
    Cause.CRASH: "was lost in a crash",
    Cause.EXPIRY: "outlived its lease",
    Cause.HANDED_BACK: "was handed back",
    Cause.UNACKNOWLEDGED: "was never acknowledged",
    Cause.HANG: "hung",
}
_OUTCOMES = {
    JobState.DONE: ("is done", "good"),
    JobState.DEAD: ("is dead", "bad"),
    JobState.DROPPED: ("was dropped", "bad"),
}
_OF_WORKERS = {
    (Logged.WORKER, WorkerState.UP): ("is up", "good"),
    (Logged.WORKER, WorkerState.DOWN): ("is down", "bad"),
    (Logged.WORKER, WorkerState.VACANT): ("has left", ""),
    (Logged.CUT_OFF, 1): ("is cut off", "bad"),
    (Logged.CUT_OFF, 0): ("is back in touch", "good"),
    (Logged.EJECTED, 1): ("is ejected", "bad"),
    (Logged.EJECTED, 0): ("is readmitted", "good"),
    (Logged.STOPPING, 1): ("is stopping", "warn"),
    (Logged.STOPPING, 0): ("stays after all", ""),
}
_OF_CIRCUITS = {
    Circuit.CLOSED: ("closed", "good"),
    Circuit.OPEN: ("opened", "bad"),
    Circuit.PROBING: ("lets a probe through", "warn"),
}
ABOUT_JOBS = range(Logged.ARRIVED, Logged.OUTCOME + 1)


class LoggedEvent(NamedTuple):
    """One row of the log."""

    time_us: int
    what: int
    job: int
    worker: int
    delivery: int
    detail: int
    type: int


def entries(rows: Rows) -> list[LoggedEvent]:
    return list(map(LoggedEvent._make, rows[list(LoggedEvent._fields)].tolist()))


def show_span(span_us: int) -> str:
    return show_time(span_us / 1e6)


def backoff_of(entry: LoggedEvent) -> str:
    return "for ever" if entry.detail >= NEVER else f"for {show_span(entry.detail - entry.time_us)}"


def sentence(run: Replay, entry: LoggedEvent) -> tuple[int, int | None, str, str]:
    """Its time, its job if it has one, the words that follow "Job 7" or stand alone, and a tone."""
    if entry.what in ABOUT_JOBS:
        return entry.time_us, entry.job, *_of_job(run, entry)
    if entry.what == Logged.CIRCUIT:
        words, tone = _OF_CIRCUITS[entry.detail]
        return entry.time_us, None, f"The breaker of {run.setup.resolved.dependency_names[entry.job]} {words}", tone
    words, tone = _OF_WORKERS[entry.what, entry.detail]
    name = run.worker_name(entry.worker)
    return entry.time_us, None, f"{name.capitalize() if len(run.setup.pools) == 1 else name} {words}", tone


def _of_job(run: Replay, entry: LoggedEvent) -> tuple[str, str]:
    what, worker = entry.what, run.worker_name(entry.worker) if entry.worker >= 0 else ""
    if what == Logged.ARRIVED:
        names = run.setup.resolved.type_names
        return f"arrived ({names[entry.type]})" if len(names) > 1 else "arrived", ""
    if worker == OUTSIDE and what in (Logged.STARTED, Logged.ENDED):
        return f"was received by {worker}" if what == Logged.STARTED else "is hidden while its lease lasts", ""
    if what == Logged.ENDED:
        return f"{CAUSES[entry.detail]} on {worker}", "good" if entry.detail == Cause.SUCCESS else "bad"
    if what == Logged.BACKING_OFF:
        return f"backs off {backoff_of(entry)}", "warn"
    if what == Logged.OUTCOME:
        return _OUTCOMES[entry.detail]
    return {
        Logged.READY: ("is ready", ""),
        Logged.DELIVERED: (f"was delivered to {worker}", ""),
        Logged.STARTED: (f"started on {worker}", ""),
        Logged.LEASE_ENDED: (f"outlived its lease on {worker}", "warn"),
        Logged.RELEASED: (f"left {worker}", ""),
    }[what]
