"""Jobs from a batch of records, each of which is a whole job or one attempt."""

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.clock import DAY, MAX_SKEW_US, MINUTE, SECOND, step_of
from engine.traces.mapping import COUNTS_OF_ATTEMPTS
from engine.traces.statuses import RowState, check_unread, read_states
from engine.traces.tables import ROW
from engine.traces.values import YEAR, Values
from engine.units import show_time

SLURM_IDS = ("JobID", "JobIDRaw")
_SLURM_STEP = r"^(\d+(?:[_+]\d+)?)\.(?:batch|extern|interactive|\d+)\s*$"


def of_records(values: Values) -> pl.DataFrame:
    """It has a row for each of the batch's, faulty or not, and those of the columns of `Rows` that they can fill."""
    check_unread(values)
    format = values.columns.format
    times = {role: values.time(role) for role in ("arrival", "start", "end", "ready", "failed_at")}
    # Here and below, sums of empty columns would cost a large file a tenth of its time.
    if values.has("start"):
        _check_order(values, times["start"] - times["arrival"])
    counts = {role: values.count(role) for role in ("attempts", "retries", "failures", "ended", "snoozes", "count")}
    is_counted = any(map(values.has, COUNTS_OF_ATTEMPTS))
    shows_retry = (pl.max_horizontal("attempts", "ended") > 1) | (pl.max_horizontal("retries", "failures") > 0)
    was_retried = pl.DataFrame(counts).select(shows_retry).to_series() if is_counted else None
    states, timed_out = read_states(values, was_retried)
    jobs = pl.DataFrame(
        times
        | counts
        | {ROW: values.frame[ROW], "state": states, "timed_out": timed_out, "delay": values.duration("delay")}
        | {"duration": _durations(values, times)}
        | {role: values.text(role) for role in ("errors", "retries_left")}
    )
    arrival, start, end, duration, state = map(pl.col, ("arrival", "start", "end", "duration", "state"))
    number = pl.coalesce(pl.col("ended") + (state == RowState.UNDER_WAY), pl.col("retries") + 1, "attempts")
    earlier = (number - 1).fill_null(0).clip(0) if is_counted else pl.lit(0, pl.Int8)
    failures = earlier + ((state == RowState.FAILED) | (state == RowState.RETRYING))
    if is_counted:
        listed = pl.col("errors").str.count_matches(r'[^\\]"attempt":')
        errors = pl.when(pl.col("errors").str.starts_with("[")).then(listed) if values.has("errors") else None
        failures = pl.max_horizontal(pl.coalesce("failures", errors, failures), state == RowState.FAILED)
    if values.has("failed_at"):
        # A failure before the job's end was that of an earlier attempt.
        was_last = (state == RowState.DONE) & (pl.col("failed_at") >= end - MAX_SKEW_US)
        jobs = jobs.with_columns(state=pl.when(was_last).then(RowState.FAILED).otherwise(state))
        failures = pl.max_horizontal(failures, pl.col("failed_at").is_not_null())
    if values.has("end"):
        # While a later attempt runs, the end is still that of the one before.
        is_stale = (state == RowState.UNDER_WAY) | ((state == RowState.RETRYING) & (end < start))
        jobs = jobs.with_columns(duration=pl.coalesce(duration, pl.when(~is_stale).then(end - start)))
    more = {"number": number} if is_counted and not format else {}
    if format or not values.has("arrival"):
        more |= {"arrival": pl.coalesce(arrival, start, end - duration), "partial": _stand_ins(values, jobs)}
    if format:
        # A retry or a snooze overwrites the time at which the job first fell due.
        ready, may_retry = pl.col("ready"), pl.col("retries_left").fill_null("") != ""
        is_first = (earlier == 0) & (state != RowState.RETRYING) & (pl.col("snoozes").fill_null(0) == 0) & ~may_retry
        more["ready"] = pl.coalesce(arrival + pl.col("delay"), pl.when(is_first).then(ready))
        more["due"] = pl.when((earlier > 0) & (ready <= start)).then(ready)
        # Flower moves a retried job's arrival, and RQ does not say that it retried one.
        is_moved = (pl.col("retries") > 0) | (may_retry & (ready > arrival + SECOND))
        more["partial"] = more["partial"] | is_moved | (not format.has_arrivals)
    _remark(values)
    kept = {name: pl.col(name) for name in (ROW, "arrival", "start", "duration", "state", "timed_out", "count")}
    return jobs.select(**kept | more, failures=failures)


def without_steps(values: Values, frame: pl.DataFrame) -> pl.DataFrame:
    """Slurm's sacct follows job 71 with a row for each of its steps, such as 71.batch and 71.0."""
    name = next(iter(values.columns.by_role.get("id", ())), "")
    if name not in SLURM_IDS or frame.is_empty() or frame[name].dtype != pl.String:
        return frame
    ids = frame[name].str.strip_chars()
    jobs = pl.concat([ids, pl.Series([values.settled.get("last job", "")])])
    owners = ids.str.extract(_SLURM_STEP)
    is_step = owners.is_in(jobs.implode()).fill_null(False)
    values.settled["last job"] = (owners[-1] if is_step[-1] else ids[-1]) or ""
    values.remarks.count(
        "id", "Steps of jobs are not counted as jobs, which leaves out ", int(is_step.sum()), "row", "."
    )
    return frame.filter(~is_step)


def _durations(values: Values, times: dict[str, pl.Series]) -> pl.Series:
    """A column with a usual name for a duration, such as "elapsed", may hold more than the time that a job ran."""
    if not values.has("end"):
        return values.duration("duration")
    measured = times["end"] - times["start"]
    stated = values.duration("duration", measured)
    is_judged = "includes wait" in values.settled or values.columns.format or "duration" in values.columns.chosen
    if not is_judged and (both := (stated - measured).is_not_null()).any():
        rows = pl.DataFrame(times | {"stated": stated, "measured": measured}).filter(both)
        values.settled["includes wait"] = _includes_wait(values, rows)
    return measured if values.settled.get("includes wait") else stated


def _includes_wait(values: Values, rows: pl.DataFrame) -> bool:
    step = step_of(pl.concat([rows["start"], rows["end"]]).to_numpy())
    slack = MINUTE if step % MINUTE == 0 else max(min(step, SECOND), SECOND // 100)
    said, ran, name = rows["stated"], rows["measured"], values.name("duration")
    is_whole_stay = ((said - (rows["end"] - rows["arrival"])).abs() <= slack).fill_null(False)
    if is_whole_stay.sum() > 0.9 * len(rows) and (said - ran > 2 * slack).any():
        values.remarks.note("end", f'"{name}" includes the wait, so end minus start is taken for the duration.')
        return True
    is_odd = (said > 2 * ran + slack) | (ran > 2 * said + slack)
    if is_odd.sum() > len(rows) / 2 and not values.mapping.duration:
        first, second = (show_time(each.filter(is_odd)[0] / 1e6) for each in (said, ran))
        raise spec_error(
            ("duration",),
            f'"{name}" is far from end minus start for most jobs, such as {first} against {second}; name it if it '
            'is right, give its unit, or say "none"',
        )
    return False


def _check_order(values: Values, waits_us: pl.Series) -> None:
    """A column with a usual name for an arrival, such as "time", may hold something else."""
    if not waits_us.count():
        return
    if not (values.mapping.arrival or "order" in values.settled):
        is_odd = ~waits_us.drop_nulls().is_between(-MAX_SKEW_US, YEAR * 10**6)
        if 2 * is_odd.sum() > len(is_odd):
            raise spec_error(
                ("arrival",),
                f'"{values.name("arrival")}" was taken for the arrival, but most jobs start before it or years after; '
                'name the column, or say "none"',
            )
    is_early = waits_us < -DAY
    # If most do, the user has insisted on it.
    is_rare = values.settled.setdefault("order", 2 * is_early.sum() <= waits_us.count())
    if is_rare and not (values.columns.format or values.has("duration")):
        values.skip(values.frame[ROW].filter(is_early), "starts days before it arrives")


def _stand_ins(values: Values, jobs: pl.DataFrame) -> pl.Expr:
    """Whether a later time stands in for each arrival."""
    late = jobs["arrival"].is_null() & (jobs["start"].is_not_null() | jobs["end"].is_not_null())
    values.remarks.stands_in(int(late.sum()), "the start")
    if len(names := values.columns.by_role.get("arrival", [])) > 1:
        later = values.frame[names[0]].is_null() & jobs["arrival"].is_not_null()
        values.remarks.stands_in(int(later.sum()), f'"{names[1]}"')
        late |= later
    return pl.lit(late)


def _remark(values: Values) -> None:
    note, columns = values.remarks.note, values.columns
    if columns.format and not values.has("status") and "status" not in columns.chosen:
        note("status", "The export has no state, so no job counts as failed.")
    if (
        "ended" in (columns.format.fields if columns.format else ())
        and values.has("attempts")
        and not values.has("ended")
    ):
        note(
            "attempts",
            f'"{values.name("attempts")}" also counts each time that a job was postponed or rate-limited, so the '
            "failed attempts may be too many. Export attemptsMade.",
        )
    if values.has("end") and not values.has("start") and not values.has("duration"):
        note("start", "There is no start, and the time from arrival to end is no duration: it includes waiting.")
