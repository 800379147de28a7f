"""Tables that have a row for each attempt, which a repeated id gives away."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.spec.errors import spec_error
from engine.traces.history import Outcome
from engine.traces.remarks import Remarks
from engine.traces.rows import Rows, parts_by_id, repeated
from engine.traces.statuses import RowState
from engine.traces.tables import ROW

MAX_OVERLAP_US = 10**6  # Of one attempt with the next, on a clock of whole seconds.
MIN_RETRIES_TO_TELL = 20
# By state.
OUTCOMES = np.array([Outcome.DONE, Outcome.ERROR, Outcome.ERROR, Outcome.UNSEEN, Outcome.INTERRUPTED], np.int8)
_ENDED_BADLY = pl.col("state").is_in([RowState.FAILED, RowState.RETRYING])
_READ = (
    ROW,
    "id",
    "type",
    "arrival",
    "start",
    "duration",
    "number",
    "state",
    "timed_out",
    "failures",
    "worker",
    "queue",
)


def gather(jobs: Rows, attempts: Rows, joinable: NDArray[np.bool_], name: str, remarks: Remarks) -> bool:
    """Make one job of the `joinable` rows that are its attempts, and say whether any id repeats.

    A job arrives with its first attempt, and lasts and ends as its last did.
    """
    places = repeated(jobs["id"])
    if not len(places := places[joinable[places]]):
        return False
    kept = np.ones(len(jobs), np.bool_)
    for part in parts_by_id(places, jobs["id"]):
        rows = _with_retries(jobs.frame(part, _READ))
        others = int(rows["repeats"].sum()) - int(rows["retry"].sum())
        remarks.count("id", f'"{name}" repeats in ', others, "row", " with no sign of a retry. Each counts as a job.")
        rows = rows.with_columns(group=(~pl.col("retry")).cum_sum(), badly=_ENDED_BADLY)
        rows = rows.filter(pl.col("retry") | pl.col("retry").shift(-1, fill_value=False))
        if rows.height:
            remarks.note(
                "attempts", f'Rows with the same "{name}" were joined as attempts of one job; "none" keeps them apart.'
            )
            kept[rows.filter("retry")["place"].to_numpy()] = False
            _join(rows, jobs, attempts)
    jobs.take(kept)
    return True


def _with_retries(rows: pl.DataFrame) -> pl.DataFrame:
    start, number, before = pl.col("start"), pl.col("number"), pl.col("number").shift()
    rows = rows.sort("id", pl.coalesce(start, "arrival"), number, ~_ENDED_BADLY, "place")
    repeats = (pl.col("id") == pl.col("id").shift()) & pl.col("type").eq_missing(pl.col("type").shift())
    overlaps = start + MAX_OVERLAP_US < (start + pl.col("duration")).shift()
    # Some tables repeat the job's total of attempts in each of its rows.
    may_follow = ((number == before) & (number > 1)).fill_null(True) & _ENDED_BADLY.shift() & ~overlaps.fill_null(False)
    is_numbered = (repeats & (number > before)).fill_null(False)
    rows = rows.with_columns(repeats=repeats, retry=is_numbered | (repeats & may_follow).fill_null(False))
    if 2 * rows["retry"].sum() < rows["repeats"].sum():
        # Such ids name a batch or a schedule, so it takes both signs to show a retry.
        rows = rows.with_columns(retry=is_numbered & (number == before + 1) & _ENDED_BADLY.shift())
    return rows


def _join(rows: pl.DataFrame, jobs: Rows, attempts: Rows) -> None:
    whole = rows.group_by("group").agg(
        pl.col("place").first(),
        pl.col("state", "failures").last(),
        pl.col("duration").last(ignore_nulls=True),
        job=pl.col(ROW).first(),
        first_arrival=pl.col("arrival").first(),
        seen=pl.len() - 1 + pl.col("badly").last(),
    )
    whole = whole.with_columns(failures=pl.max_horizontal("failures", "seen"), is_listed=True)
    for name in "state", "failures", "duration", "is_listed":
        jobs.own(name)[whole["place"].to_numpy()] = whole[name].cast(pl.Int64).fill_null(-1).to_numpy()
    about = whole.select("group", "job", "first_arrival", unseen=pl.col("failures") - pl.col("seen"))
    rows = rows.join(about, on="group", maintain_order="left")
    # A row that another follows did fail, whatever its status says.
    failed = pl.col("badly") | pl.col("retry").shift(-1, fill_value=False)
    outcome = pl.when(failed).then(Outcome.ERROR).otherwise(pl.lit(pl.Series(OUTCOMES)).gather(pl.col("state")))
    is_queued_again = pl.col("arrival") > pl.col("first_arrival")
    attempts.append(
        rows.select(
            *("job", "start", "duration", "worker", "queue"),
            number=pl.col("group").cum_count().over("group") + pl.col("unseen"),
            outcome=pl.when("timed_out").then(Outcome.TIMEOUT).otherwise(outcome),
            due=pl.when(is_queued_again & pl.col("arrival").ne_missing(pl.col("start"))).then("arrival"),
        )
    )


def check_rows_are_jobs(jobs: Rows, name: str) -> None:
    """A second attempt for each first that failed is the mark of such a table, though no id joins them."""
    number, state = jobs["number"], jobs["state"]
    least = number.min(where=number >= 0, initial=np.iinfo(np.int32).max - 1)
    failed = np.count_nonzero((number == least) & ((state == RowState.FAILED) | (state == RowState.RETRYING)))
    if failed >= MIN_RETRIES_TO_TELL and abs(failed - np.count_nonzero(number == least + 1)) <= 0.05 * failed:
        raise spec_error(
            ("attempts",),
            f'by "{name}" each row seems to be one attempt, but no id tells of which job; give the column of ids, such '
            'as "job_id", or, if each row is a whole job, name the column of attempts',
        )
