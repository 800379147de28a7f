"""Tables that have a row for each attempt, which a repeated id gives away."""

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.labels import RowState
from engine.traces.values import Values
from engine.units import counted

MAX_OVERLAP_US = 10**6  # Of one attempt with the next, on a clock of whole seconds.
MIN_RETRIES_TO_TELL = 20
_ENDED_BADLY = pl.col("state").is_in([RowState.FAILED, RowState.RETRYING])


def gathered(jobs: pl.DataFrame, values: Values) -> pl.DataFrame:
    """A job arrives with its first attempt, and lasts and ends as its last did."""
    ids = jobs["id"].drop_nulls()
    if (ids.dtype.is_integer() and (ids[1:] > ids[:-1]).all()) or ids.hash().n_unique() == len(ids):
        _check_rows_are_jobs(jobs, values)
        return jobs
    start, number, before = pl.col("start"), pl.col("number"), pl.col("number").shift()
    rows = jobs.with_row_index("place").sort("id", pl.coalesce(start, "arrival"), number, ~_ENDED_BADLY, "place")
    repeats = (pl.col("id") == pl.col("id").shift()) & pl.col("type").eq_missing(pl.col("type").shift())
    overlaps = start + MAX_OVERLAP_US < (start + pl.col("duration")).shift()
    # Some tables repeat the job's total of attempts in each of its rows.
    may_follow = ((number == before) & (number > 1)).fill_null(True) & _ENDED_BADLY.shift() & ~overlaps.fill_null(False)
    is_numbered = (repeats & (number > before)).fill_null(False)
    rows = rows.with_columns(repeats=repeats, retry=is_numbered | (repeats & may_follow).fill_null(False))
    if 2 * rows["retry"].sum() < rows["repeats"].sum():
        # Such ids name a batch or a schedule, so it takes both signs to show a retry.
        rows = rows.with_columns(retry=is_numbered & (number == before + 1) & _ENDED_BADLY.shift())
    retries, name = int(rows["retry"].sum()), values.name("id")
    if others := int(rows["repeats"].sum()) - retries:
        values.note("", f'"{name}" repeats in {counted(others, "row")} with no sign of a retry. Each counts as a job.')
    if not retries:
        return jobs
    values.note("attempts", f'Rows with the same "{name}" were joined as attempts of one job; "none" keeps them apart.')
    return (
        rows.with_columns(badly=_ENDED_BADLY)
        .group_by((~pl.col("retry")).cum_sum())
        .agg(
            pl.col("place", "arrival", "start", "type").first(),
            pl.col("state", "failures").last(),
            pl.col("duration").last(ignore_nulls=True),
            seen=pl.len() - 1 + pl.col("badly").last(),
        )
        .with_columns(failures=pl.max_horizontal("failures", "seen"))
        .sort("place")
    )


def _check_rows_are_jobs(jobs: pl.DataFrame, values: Values) -> None:
    """A second attempt for each first that failed is the mark of such a table, though no id joins them."""
    if values.columns.format or values.mapping.attempts or not values.has("attempts"):
        return
    number = pl.col("number") - pl.col("number").min()
    failed, second = jobs.select(a=((number == 0) & _ENDED_BADLY).sum(), b=(number == 1).sum()).row(0)
    if failed >= MIN_RETRIES_TO_TELL and abs(failed - second) <= 0.05 * failed:
        raise spec_error(
            ("attempts",),
            f'by "{values.name("attempts")}" each row seems to be one attempt, but no id tells of which job; call that '
            'column "job_id" or, if each row is a whole job, name the column of attempts',
        )
