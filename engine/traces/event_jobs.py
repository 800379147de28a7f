"""Jobs and their attempts, from all that a log or a recording says happened to them."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.traces.clock import MAX_SKEW_US, SECOND
from engine.traces.events import EVENT, MAX_HALT_US, EventLog
from engine.traces.history import Outcome
from engine.traces.remarks import Remarks
from engine.traces.statuses import RowState
from engine.traces.tables import ROW

MAX_LAG_US = 15 * SECOND  # Of a recorder that polls, behind the worker's own log.
Gaps = Sequence[tuple[int, int]]

_NEVER = 2**62
_time, _event, _retries, _outcome = map(pl.col, ("time", "event", "retries", "outcome"))
_STARTS, _ENDS = _event == "started", _event.is_in(["succeeded", "failed", "retried", "interrupted"])
_FAILED = _outcome.is_in([Outcome.ERROR, Outcome.TIMEOUT])
_COLUMNS = {
    **dict.fromkeys(("time", "arrival", "ready", "duration", "wait", "retries", "key", "parent", "group"), pl.Int64),
    **dict.fromkeys(("type", "queue", "worker"), pl.Int32),
    **dict.fromkeys(("timed_out", "reads_failures"), pl.Boolean),
}


# Rows are in order of job, and these take a tenth of the time that `over("id")` does for a running value.
_IS_FIRST, _IS_LAST = (pl.col("id").ne_missing(pl.col("id").shift(step)) for step in (1, -1))


def _count_so_far(holds: pl.Expr) -> pl.Expr:
    total = holds.cast(pl.Int64).cum_sum()
    return total - pl.when(_IS_FIRST).then(total - holds).forward_fill()


def _latest(values: pl.Expr) -> pl.Expr:
    """The job's last that is not null, so far."""
    owner = pl.when(values.is_not_null()).then("id").forward_fill()
    return pl.when(owner == pl.col("id")).then(values.forward_fill())


def _at_end(values: pl.Expr) -> pl.Expr:
    return pl.when(_IS_LAST).then(values).backward_fill()


def jobs_of(events: pl.DataFrame, log: EventLog, gaps: Gaps) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The jobs, for `usable_jobs`, and their attempts. Several threads may call it at once.

    A job arrives with the first that is heard of it, and lasts as long as its last attempt that ran to an end.
    """
    # Even a column of nulls takes time to sort.
    events = _in_order(_with_columns(events, ("time", "duration", "retries")))
    events = _with_halts(_with_columns(events, _COLUMNS), log)
    jobs = _heard(events)
    attempts = _numbered(_paired(events, gaps).join(jobs.select("id", "most", job=ROW), on="id", maintain_order="left"))
    jobs, attempts = _ended(jobs, attempts, gaps), _with_retry_times(attempts, events)
    return jobs, attempts.select("job", "number", "outcome", "start", "duration", "due", "worker", "queue")


def usable_jobs(jobs: pl.DataFrame, log: EventLog, gaps: Gaps, remarks: Remarks) -> pl.DataFrame:
    """Without those of which too little was heard."""
    is_unsent, start = pl.col("sent").is_null(), pl.col("start")
    missed = "began while nothing was recorded" if gaps else "began before the recording did"
    if log.has_starts:
        # Of all the jobs of that time, only the slowest would be heard of.
        is_older = is_unsent & (start < (log.first_us or 0) - MAX_SKEW_US)
        # Only its end was heard, or not what it was: it would seem to take no time, or to have no worker.
        is_bare = is_unsent & ((start.is_null() & pl.col("ends_only")) | (pl.col("type").is_null() & log.has_types))
        jobs = remarks.without(jobs, {"began before the recording did": is_older})
        jobs = remarks.without(jobs, {missed: is_bare & (pl.col("state") != RowState.CANCELLED)})
    remarks.stands_in(jobs.filter("is_late", _time.is_not_null()).height, "when a worker took the job")
    names = (ROW, "id", "arrival", "ready", "start", "duration", "state", "failures", "partial")
    return jobs.select(*names, "type", "queue", "key", "parent", "group", is_listed=True)


def _with_columns(events: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    return events.with_columns(pl.lit(None, _COLUMNS[name]).alias(name) for name in names if name not in events.columns)


def _in_order(events: pl.DataFrame) -> pl.DataFrame:
    """By job and time, each event once, though several files may tell of it."""
    if events["time"].null_count():
        # Oban's log gives the time of a start, and only the duration with an end.
        ended = _latest(_time) + pl.col("duration")
        events = events.sort("id", ROW).with_columns(time=pl.coalesce(_time, ended))
    events = events.sort("id", "time", _ENDS, _event, ROW)
    is_copy = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in ("id", "time", "event", "is_exact"))
    events = events.filter(~(is_copy & _retries.eq_missing(_retries.shift())).fill_null(False))
    if events["is_exact"].n_unique() == 1:
        return events
    # A recorder and a worker's own log both tell of an attempt, but at slightly different times.
    logged = pl.col("is_exact") & (_STARTS | _ENDS)
    first, last = (pl.when(logged).then(_time).pipe(end).over("id") for end in (pl.Expr.min, pl.Expr.max))
    is_done = (logged & (_event == "succeeded")).any().over("id")
    is_covered = (_time >= first - SECOND) & ((_time <= last + MAX_LAG_US) | is_done)
    return events.filter(~((_STARTS | _ENDS) & ~logged & is_covered).fill_null(False))


def _with_halts(events: pl.DataFrame, log: EventLog) -> pl.DataFrame:
    if not (halts := pl.concat(log.halts)).height:
        return events
    failures = events.filter(_event == "failed").select(ROW, "time", "worker").drop_nulls().sort("time")
    halted = failures.join_asof(
        halts.sort("halt"), left_on="time", right_on="halt", by="worker", tolerance=MAX_HALT_US, check_sortedness=False
    ).drop_nulls()[ROW]
    is_halted = pl.col(ROW).is_in(halted.implode())
    return events.with_columns(event=pl.when(is_halted).then(pl.lit("interrupted", EVENT)).otherwise(_event))


def _heard(events: pl.DataFrame) -> pl.DataFrame:
    """What each job was, and when it came."""
    is_first = events.select(_IS_FIRST).to_series()
    least = partial(_least, events, is_first.arg_true().to_numpy())
    retries, fewest = _retries.fill_null(0), least(_retries)
    is_first_try = retries == fewest.fill_null(0).gather(is_first.cum_sum() - 1)
    return (
        # A retry is sent by the job itself.
        events.with_columns(parent=pl.when(pl.col("parent") != pl.col("id")).then("parent"))
        .with_columns(cancelled=_event == "cancelled", ends_only=_ENDS)
        .group_by("id", maintain_order=True)
        .agg(
            pl.col("time", "type", "queue", "key", "parent", "group").first(ignore_nulls=True),
            pl.col("wait", "reads_failures").first(ignore_nulls=True),
            pl.col("cancelled").any(),
            pl.col("ends_only").all(),
            last=_time.last(),
        )
        .with_columns(
            least(pl.col(ROW)).cast(events[ROW].dtype).alias(ROW),
            sent=least(pl.coalesce("arrival", pl.when((_event == "sent") & (retries == 0)).then(_time))),
            ready=least(pl.when(is_first_try).then("ready")),
            fewest=fewest,
            most=-least(-_retries),
        )
    )


def _least(events: pl.DataFrame, firsts: NDArray[np.uint32], values: pl.Expr) -> pl.Series:
    """Of each job's rows, which begin at `firsts`. Polars' `min` takes ten times as long on many small groups."""
    filled = events.select(values.cast(pl.Int64).fill_null(_NEVER)).to_series()
    return pl.Series(np.minimum.reduceat(filled.to_numpy(), firsts)).replace(_NEVER, None)


def _meets(gaps: Gaps, start: pl.Expr, end: pl.Expr) -> pl.Expr:
    if not gaps:
        return pl.lit(False)
    froms, untils = (pl.lit(pl.Series(sorted(times))) for times in zip(*gaps, strict=True))
    return froms.search_sorted(end.fill_null(0)) > untils.search_sorted(start.fill_null(end).fill_null(0), side="right")


def _paired(events: pl.DataFrame, gaps: Gaps) -> pl.DataFrame:
    """A row for each attempt, of which the start or the end may be missing."""
    runs = events.with_columns(told=_latest(_retries)).filter(_STARTS | _ENDS)
    runs = runs.with_columns(opened=_count_so_far(_STARTS), closed=_count_so_far(_ENDS))
    running = pl.col("opened") - pl.col("closed")
    # A quick retry can start before the end of the last attempt is reported, so ends go to starts in order. But where
    # some are missing, an end goes only with the start just before it.
    is_whole = _at_end((running == 0) & (_count_so_far(running < 0) == 0))
    adjacent = (_STARTS | _IS_FIRST | _ENDS.shift()).cum_sum()
    runs = runs.with_columns(slot=pl.when(~is_whole).then(adjacent).when(_STARTS).then("opened").otherwise("closed"))
    starts = runs.filter(_STARTS).select("id", "slot", "told", "worker", "arrival", start="time")
    ends = runs.filter(_ENDS).select(
        "id", "slot", "event", "said", "timed_out", "duration", "wait", end="time", ended_on="worker"
    )
    start, end, stated, said = map(pl.col, ("start", "end", "duration", "said"))
    # The two may be of different attempts.
    is_split = _meets(gaps, start, end)
    outcome = (
        pl.when(_event.is_null())
        .then(Outcome.UNSEEN)
        .when((_event == "interrupted") | said.is_in([RowState.UNDER_WAY, RowState.CANCELLED]))
        .then(Outcome.INTERRUPTED)
        .when((_event == "succeeded") & (said == RowState.DONE))
        .then(Outcome.DONE)
        .when("timed_out")
        .then(Outcome.TIMEOUT)
        .otherwise(Outcome.ERROR)
    )
    return (
        starts.join(ends, on=["id", "slot"], how="full", coalesce=True)
        .sort("id", "slot")
        .with_columns(
            start=pl.coalesce(pl.when(~is_split).then(start), end - stated, start),
            duration=pl.coalesce(stated, pl.when(~is_split).then(end - start)),
            worker=pl.coalesce("worker", "ended_on"),
            outcome=outcome,
        )
    )


def _numbered(attempts: pl.DataFrame) -> pl.DataFrame:
    """The count of retries that a job carries shows the failures that were not seen."""
    told, most = pl.col("told"), pl.col("most")
    told_next = pl.when(_IS_LAST).then(most).otherwise(told.shift(-1))
    did_fail = (_outcome == Outcome.UNSEEN) & (told_next > told)
    attempts = attempts.with_columns(outcome=pl.when(did_fail).then(Outcome.ERROR).otherwise(_outcome))
    attempts = attempts.with_columns(before=_count_so_far(_FAILED) - _FAILED)
    # Whether another attempt was sent for it, or is sure to be.
    is_retried = _FAILED & (
        ~_IS_LAST
        | (_event == "retried").fill_null(True)
        | (pl.col("said") == RowState.RETRYING)
        | (most > pl.max_horizontal(told, "before"))
    )
    attempts = attempts.with_columns(is_retried=is_retried.fill_null(False))
    unseen = (most - _at_end(_count_so_far(pl.col("is_retried")))).fill_null(0).clip(0)
    # Each job's values lie above those of the last, so that the running maximum begins anew.
    floor = _IS_FIRST.cast(pl.Int64).cum_sum() * 2**32
    skipped = ((told - pl.col("before")).fill_null(0).clip(0) + floor).cum_max() - floor
    attempts = attempts.with_columns(hidden=pl.min_horizontal(skipped, unseen))
    number = _count_so_far(pl.col("id").is_not_null())
    return attempts.with_columns(number=number + pl.col("hidden"), retries=pl.col("before") + pl.col("hidden"))


def _with_retry_times(attempts: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """When each retry fell due, and in which queue."""
    sent = events.filter(_retries > 0).with_columns(due=pl.coalesce("ready", pl.when(_event == "sent").then(_time)))
    sent = sent.group_by("id", "retries").agg(pl.col("due", "queue").first(ignore_nulls=True))
    attempts = attempts.join(sent, on=["id", "retries"], how="left", maintain_order="left")
    is_retry = (_retries > 0) & (_IS_FIRST | (_retries != _retries.shift()))
    due = pl.coalesce("due", "arrival", pl.col("start") - pl.col("wait"))
    return attempts.with_columns(due=pl.when(is_retry).then(due))


def _ended(jobs: pl.DataFrame, attempts: pl.DataFrame, gaps: Gaps) -> pl.DataFrame:
    said, state, start = map(pl.col, ("said", "state", "start"))
    after = (
        pl.when(_outcome == Outcome.DONE)
        .then(RowState.DONE)
        .when("is_retried")
        .then(RowState.RETRYING)
        .when(_FAILED)
        .then(RowState.FAILED)
        .when(said != RowState.DONE)
        .then(said)
        .otherwise(RowState.UNDER_WAY)
    )
    ran = pl.when(_outcome <= Outcome.TIMEOUT).then("duration")
    tried = attempts.with_columns(state=after, duration=ran, failed=_FAILED, done=_outcome == Outcome.DONE).group_by(
        "id"
    )
    tried_jobs = tried.agg(
        start.min(),
        state.last(),
        pl.col("duration").last(ignore_nulls=True),
        pl.col("failed", "is_retried").sum(),
        pl.col("done").any(),
    )
    is_open = state.is_in([RowState.RETRYING, RowState.UNDER_WAY])
    # Those from before the job was first heard of are not this recording's.
    unseen = (pl.col("most") - pl.col("fewest") - pl.col("is_retried").fill_null(0)).fill_null(0).clip(0)
    jobs = (
        jobs.join(tried_jobs, on="id", how="left")
        .with_columns(state.fill_null(RowState.UNDER_WAY))
        .with_columns(
            arrival=pl.min_horizontal("sent", _time, start, start - pl.col("wait")),
            # A second delivery may follow a success.
            state=pl.when("done")
            .then(RowState.DONE)
            .when(is_open & pl.col("cancelled"))
            .then(RowState.CANCELLED)
            .otherwise(state),
            failures=pl.col("failed").fill_null(0) + unseen * pl.col("reads_failures").fill_null(True),
            is_late=pl.col("sent").is_null() & pl.col("wait").is_null(),
        )
    )
    until = pl.when(is_open).then(_NEVER).otherwise("last")
    return jobs.with_columns(partial=pl.col("is_late") | _meets(gaps, pl.col("arrival"), until))
