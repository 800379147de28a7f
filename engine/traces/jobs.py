"""A row for each job, from records of whole jobs or from a log of what happened to them.

Both give the columns ROW, arrival, ready, start, duration, state, failures and type, with nulls for what is unknown.
Records add id and number, which tell whether a row is only one attempt.
"""

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.clock import DAY, HOUR, MINUTE, SECOND, step_of
from engine.traces.labels import RowState, read_states
from engine.traces.tables import ROW
from engine.traces.values import YEAR, Values
from engine.units import counted, show_time

MAX_SKEW_US = 100_000  # Between the clocks of two hosts.
_LATE = "which hides the time spent waiting and flattens bursts."
_STATE_AFTER = {
    "succeeded": RowState.DONE,
    "failed": RowState.FAILED,
    "retried": RowState.RETRYING,
    "cancelled": RowState.CANCELLED,
}


def _stands_in(values: Values, jobs: int, what: str) -> None:
    if jobs:
        values.note("arrival", f"For {counted(jobs, 'job')} the arrival is taken from {what}, {_LATE}")


def of_records(values: Values) -> pl.DataFrame:
    times = {role: values.time(role) for role in ("arrival", "start", "end", "ready", "failed_at")}
    # Here and below, sums of empty columns would cost a large file a tenth of its time.
    if values.has("start"):
        _check_order(values, times["start"] - times["arrival"])
    counts = {role: values.count(role) for role in ("attempts", "retries", "failures", "snoozes")}
    is_counted = any(map(values.has, counts))
    was_retried = (counts["attempts"] > 1) | (counts["retries"] > 0) | (counts["failures"] > 0) if is_counted else None
    jobs = pl.DataFrame(
        times
        | counts
        | {
            ROW: values.frame[ROW],
            "duration": _durations(values, times),
            "delay": values.duration("delay"),
            "state": read_states(values, was_retried),
            "id": values.text("id"),
            "type": values.text("type"),
            "errors": values.text("errors"),
        }
    )
    arrival, start, end, duration, state = map(pl.col, ("arrival", "start", "end", "duration", "state"))
    number = pl.coalesce(pl.col("retries") + 1, "attempts") if is_counted else pl.lit(None, pl.Int64)
    earlier = (number - 1).fill_null(0).clip(0)
    ended_badly = (state == RowState.FAILED) | (state == RowState.RETRYING)
    errors = pl.when(pl.col("errors").str.starts_with("[")).then(pl.col("errors").str.count_matches(r'[^\\]"attempt":'))
    failures = pl.coalesce("failures", errors if values.has("errors") else None, earlier + ended_badly)
    if values.has("failed_at"):
        # A failure before the job's end was that of an earlier attempt.
        was_last = (state == RowState.DONE) & (pl.col("failed_at") >= end - MAX_SKEW_US)
        jobs = jobs.with_columns(state=pl.when(was_last).then(RowState.FAILED).otherwise(state))
        failures = pl.max_horizontal(failures, pl.col("failed_at").is_not_null())
    # A retry or a snooze overwrites the time at which the job first fell due.
    is_first_due = (earlier == 0) & (state != RowState.RETRYING) & (pl.col("snoozes").fill_null(0) == 0)
    # While a later attempt runs, the end is still that of the one before.
    is_stale = (state == RowState.UNDER_WAY) | ((state == RowState.RETRYING) & (end < start))
    if values.has("end"):
        jobs = jobs.with_columns(duration=pl.coalesce(duration, pl.when(~is_stale).then(end - start)))
    ready = pl.coalesce(arrival + pl.col("delay"), pl.when(is_first_due).then("ready"))
    _remark_on_records(values, jobs)
    return jobs.select(
        *(ROW, "id", "start", "duration", "state", "type"),
        number=number,
        arrival=pl.coalesce(arrival, start, end - duration) if _may_stand_in(values) else arrival,
        ready=ready if values.columns.format else "ready",
        failures=pl.max_horizontal(failures, state == RowState.FAILED),
    )


def _durations(values: Values, times: dict[str, pl.Series]) -> pl.Series:
    """A column with a usual name for a duration, such as "elapsed", may hold more than the time that a job ran."""
    if not values.has("end"):
        return values.duration("duration")
    measured = times["end"] - times["start"]
    stated = values.duration("duration", measured)
    if values.columns.format or values.mapping.duration or not (both := (stated - measured).is_not_null()).any():
        return stated
    rows = pl.DataFrame(times | {"stated": stated, "measured": measured}).filter(both)
    step = step_of(pl.concat([rows["start"], rows["end"]]).to_numpy())
    slack = MINUTE if step % MINUTE == 0 else max(min(step, SECOND), SECOND // 100)
    said, ran, name = rows["stated"], rows["measured"], values.name("duration")
    is_whole_stay = ((said - (rows["end"] - rows["arrival"])).abs() <= slack).fill_null(False)
    if is_whole_stay.sum() > 0.9 * len(rows) and (said - ran > 2 * slack).any():
        values.note("duration", f'"{name}" includes the wait, so end minus start is taken for the duration.')
        return measured
    if (is_odd := (said > 2 * ran + slack) | (ran > 2 * said + slack)).sum() > len(rows) / 2:
        first, second = (show_time(each.filter(is_odd)[0] / 1e6) for each in (said, ran))
        raise spec_error(
            ("duration",),
            f'"{name}" is far from end minus start for most jobs, such as {first} against {second}; name it if it '
            'is right, give its unit, or say "none"',
        )
    return stated


def _check_order(values: Values, waits_us: pl.Series) -> None:
    """A column with a usual name for an arrival, such as "time", may hold something else."""
    is_odd = ~waits_us.drop_nulls().is_between(-MAX_SKEW_US, YEAR * 10**6)
    if 2 * is_odd.sum() > len(is_odd) and not values.mapping.arrival:
        raise spec_error(
            ("arrival",),
            f'"{values.name("arrival")}" was taken for the arrival, but most jobs start before it or years after; '
            'name the column, or say "none"',
        )
    if len(is_odd) and not (values.columns.format or values.mapping.arrival or values.has("duration")):
        values.skip(values.frame[ROW].filter(waits_us < -DAY), "starts days before it arrives")


def _may_stand_in(values: Values) -> bool:
    return values.columns.format is not None or not values.has("arrival")


def _remark_on_records(values: Values, jobs: pl.DataFrame) -> None:
    format = values.columns.format
    if _may_stand_in(values):
        started = jobs["start"].is_not_null() | jobs["end"].is_not_null()
        _stands_in(values, int((jobs["arrival"].is_null() & started).sum()), "the start")
    if format and len(names := values.columns.by_role.get("arrival", [])) > 1:
        late = values.frame[names[0]].is_null() & jobs["arrival"].is_not_null()
        _stands_in(values, int(late.sum()), f'"{names[1]}"')
    if format and format.caveat:
        values.note("", format.caveat)
    if format and not values.has("status"):
        values.note("status", "The export has no state, so no job counts as failed.")
    if values.has("end") and not values.has("start") and not values.has("duration"):
        values.note("start", "There is no start, and the time from arrival to end is no duration: it includes waiting.")


def of_events(values: Values) -> pl.DataFrame:
    """A job arrives with the first that is heard of it, and lasts as long as its last attempt that ended."""
    time, event, duration = pl.col("time"), pl.col("event"), pl.col("duration")
    assert values.columns.format
    happenings = values.columns.format.events
    events = pl.DataFrame(
        {role: values.time(role) for role in ("time", "heard", "arrival", "ready")}
        | {role: values.duration(role) for role in ("duration", "wait")}
        | {role: values.text(role) for role in ("id", "type")}
        | {
            ROW: values.frame[ROW],
            "event": values.text("event").replace_strict(happenings, default=None, return_dtype=pl.String),
            "retries": values.count("retries"),
            "said": read_states(values),
        }
    )
    values.skip(events.filter(pl.col("id").is_null())[ROW], "names no job")
    events = events.filter(~pl.col(ROW).is_in(values.faults()[ROW].implode()))
    # Celery's receiver shifts the times of a host in another zone by whole hours.
    shift = ((time - pl.col("heard")) / HOUR).round().cast(pl.Int64) * HOUR
    ends = event.is_in(["succeeded", "failed", "retried"])
    events = events.with_columns(time=time - shift.fill_null(0))
    if not events["time"].null_count():
        events = events.sort("time", ends, maintain_order=True)
    # Other events can fall between a start and its end, such as the sending of the retry.
    attempts = events.filter(ends | (event == "started")).sort("id", maintain_order=True)
    its_start = pl.when(ends & (pl.col("id") == pl.col("id").shift()) & (event.shift() == "started")).then(time.shift())
    attempts = attempts.with_columns(
        duration=pl.coalesce(duration, time - its_start), began=pl.coalesce(its_start, time - duration, time)
    )
    tried = attempts.with_columns(failure=event.is_in(["failed", "retried"])).group_by("id")
    said = pl.when(pl.col("said") != RowState.DONE).then("said")
    last = said.otherwise(event.replace_strict(_STATE_AFTER, default=RowState.UNDER_WAY, return_dtype=pl.Int32))
    tried_jobs = tried.agg(
        pl.col("wait").drop_nulls().first(),
        duration=duration.drop_nulls().last(),
        start=pl.col("began").min(),
        failures=pl.col("failure").sum(),
    ).join(attempts.select("id", state=last).unique("id", keep="last"), on="id")
    jobs = (
        events.with_columns(
            sent=pl.coalesce("arrival", pl.when(event == "sent").then(time)),
            ready=pl.when(pl.col("retries").fill_null(0) == 0).then("ready"),
            cancelled=event == "cancelled",
        )
        .group_by("id")
        .agg(pl.col(ROW, "time", "sent", "ready").min(), pl.col("type").drop_nulls().first(), pl.col("cancelled").any())
        .join(tried_jobs, on="id", how="left")
        .sort(ROW)
    )
    if (events["event"] == "started").any():
        # Of all the jobs of that time, only the slowest would be heard of.
        is_older = pl.col("sent").is_null() & (pl.col("start") < time.min() - MAX_SKEW_US)
        values.skip(jobs.filter(is_older)[ROW], "began before the recording did")
        jobs = jobs.filter(~is_older.fill_null(False))
    late = int((jobs["sent"].is_null() & jobs["wait"].is_null() & jobs["time"].is_not_null()).sum())
    _stands_in(values, late, "when a worker took the job")
    otherwise = pl.when("cancelled").then(RowState.CANCELLED).otherwise(RowState.UNDER_WAY)
    return jobs.select(
        *(ROW, "ready", "start", "duration", "type"),
        arrival=pl.min_horizontal("sent", time, "start", pl.col("start") - pl.col("wait")),
        state=pl.coalesce("state", otherwise),
        failures=pl.col("failures").fill_null(0),
    )
