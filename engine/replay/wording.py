"""The log's rows in plain words."""

from typing import NamedTuple

from engine.kernel.codes import NEVER, NONE, Answer, Cause, Circuit, JobState, Logged, WorkerState
from engine.replay.limits import limit_name
from engine.replay.run import OUTSIDE, Replay
from engine.runner.arrays import Rows
from engine.units import counted, show_time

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
    JobState.MERGED: ("was merged", ""),
}
_ANSWERS = {
    Answer.REFUSED: ": {} refused it",
    Answer.RATE_LIMITED: ": over the rate limit of {}",
    Answer.HANGS: ": its call to {} hung",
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
    (Logged.RESTING, 0): ("has a slot back", ""),
    (Logged.RECYCLING, 0): ("has reached recycle_after", "warn"),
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
    key: int
    answer: int


def entries(rows: Rows) -> list[LoggedEvent]:
    return list(map(LoggedEvent._make, rows[list(LoggedEvent._fields)].tolist()))


def show_span(span_us: int) -> str:
    return show_time(span_us / 1e6)


def backoff_of(entry: LoggedEvent) -> str:
    return "for ever" if entry.detail >= NEVER else f"for {show_span(entry.detail - entry.time_us)}"


def dependency_of(run: Replay, entry: LoggedEvent) -> str:
    resolved = run.setup.resolved
    index = resolved.dependency_of_type[entry.type]
    return "its batch's dependency" if index is None else resolved.dependency_names[index]


def refusal_of(run: Replay, entry: LoggedEvent) -> str:
    """What to add to the end of an attempt, if its dependency was the cause."""
    is_cause = entry.detail == Cause.ERROR or (entry.detail, entry.answer) == (Cause.TIMEOUT, Answer.HANGS)
    return _ANSWERS[entry.answer].format(dependency_of(run, entry)) if is_cause and entry.answer in _ANSWERS else ""


def why_slots_rest(run: Replay, worker: int) -> str:
    pool = run.state.pools[run.state.workers[worker].pool]
    reasons = {"to restart": pool.recycles_slots and pool.recycle_after, "until its next poll": pool.pace_us}
    reasons["after a timeout"] = run.setup.rests_after_timeouts
    return " or ".join(words for words, applies in reasons.items() if applies)


def sentence(run: Replay, entry: LoggedEvent) -> tuple[int, int | None, str, str]:
    """Its time, its job if it has one, the words that follow "Job 7" or stand alone, and a tone."""
    if entry.what in ABOUT_JOBS:
        return entry.time_us, entry.job, *_of_job(run, entry)
    if entry.what == Logged.CIRCUIT:
        words, tone = _OF_CIRCUITS[entry.detail]
        return entry.time_us, None, f"The breaker of {run.setup.resolved.dependency_names[entry.job]} {words}", tone
    if entry.what == Logged.RESIZED:
        pool = "The pool" if len(run.setup.pools) == 1 else f"The pool {run.setup.pools[entry.job].name}"
        return entry.time_us, None, f"{pool} is resized to {counted(entry.detail, 'worker')}", "warn"
    if entry.what == Logged.RESTING and entry.detail:
        words, tone = f"rests a slot {why_slots_rest(run, entry.worker)}", ""
    else:
        words, tone = _OF_WORKERS[entry.what, entry.detail]
    name = run.worker_name(entry.worker)
    return entry.time_us, None, f"{name.capitalize() if len(run.setup.pools) == 1 else name} {words}", tone


def _of_job(run: Replay, entry: LoggedEvent) -> tuple[str, str]:
    what, worker = entry.what, run.worker_name(entry.worker) if entry.worker >= 0 else ""
    if what == Logged.ARRIVED:
        return _arrival(run, entry), ""
    if worker == OUTSIDE and what in (Logged.STARTED, Logged.ENDED):
        return f"was received by {worker}" if what == Logged.STARTED else "is hidden while its lease lasts", ""
    if what == Logged.ENDED:
        tone = "good" if entry.detail == Cause.SUCCESS else "bad"
        return f"{CAUSES[entry.detail]} on {worker}{refusal_of(run, entry)}", tone
    if what == Logged.BACKING_OFF:
        return f"backs off {backoff_of(entry)}", "warn"
    if what == Logged.OUTCOME:
        is_merged_into = entry.detail == JobState.MERGED and entry.delivery != NONE
        return (f"was merged into job {entry.delivery}", "") if is_merged_into else _OUTCOMES[entry.detail]
    if what == Logged.HELD_BACK:
        return f"is held back by {limit_name(run, entry.detail)}", "warn"
    if what == Logged.MOVED:
        return f"moves to the queue {run.setup.queue_names[entry.detail]}", ""
    if what == Logged.THROTTLED:
        return (f"is refused by a limit on {worker}", "bad") if entry.detail else ("is admitted after all", "")
    if what == Logged.CONNECTING:
        connection = f"a connection to {dependency_of(run, entry)}"
        return (f"waits for {connection}", "warn") if entry.detail else (f"got {connection}", "")
    return {
        Logged.READY: ("is ready", ""),
        Logged.DELIVERED: (f"was delivered to {worker}", ""),
        Logged.STARTED: (f"started on {worker}", ""),
        Logged.LEASE_ENDED: (f"outlived its lease on {worker}", "warn"),
        Logged.RELEASED: (f"left {worker}", ""),
        Logged.RETAINED: (f"stays on {worker} until that exits", "warn"),
        Logged.ACK_REFUSED: (f"succeeded on {worker} too late to count", "bad"),
    }[what]


def _arrival(run: Replay, entry: LoggedEvent) -> str:
    names, key = run.setup.resolved.type_names, run.key_text(entry.key)
    facts = [names[entry.type]] * (len(names) > 1) + [f"key {key}"] * (key is not None)
    words = f"arrived ({', '.join(facts)})" if facts else "arrived"
    return words if entry.detail == NONE else f"{words}, as a step after job {entry.detail}"
