"""Which of the rows that were read are jobs, and in what order."""

import numpy as np
import polars as pl

from engine.spec.errors import spec_error
from engine.traces.attempts import check_rows_are_jobs, gather
from engine.traces.batches import Reading
from engine.traces.clock import SECOND
from engine.traces.history import UNKNOWN
from engine.traces.joining import drop_copies, source_of
from engine.traces.rows import NULL, is_sorted, order_of
from engine.traces.statuses import RowState
from engine.traces.tables import FAULT, ROW
from engine.units import show_time

MAX_COUNTED_JOBS = 30_000_000
MIN_ROWS_OF_A_TOTAL = 20  # So many counts that only rise are a running total.


def keep_usable(reading: Reading) -> None:
    """Leaves a row for each job, in order of arrival."""
    jobs, sources = reading.jobs, reading.sources
    if not len(jobs):
        return
    drop_copies(jobs, sources, reading.remarks)
    _skip_unrun(reading)
    tables = [each.values for each in sources if not each.values.columns.format]
    if tables and len(jobs):
        named = next((each.name("id") for each in tables if each.has("id")), None)
        joinable = np.array([not each.values.columns.format for each in sources])
        joinable = joinable[source_of(jobs[ROW], sources)] if not joinable.all() else np.broadcast_to(True, len(jobs))
        repeats = (
            named
            and reading.mapping.attempts != "none"
            and gather(jobs, reading.attempts, joinable, named, reading.remarks)
        )
        if not (repeats or reading.mapping.attempts) and tables[0].has("attempts"):
            check_rows_are_jobs(jobs, tables[0].name("attempts"))
    jobs.drop("number", "ready", *(() if "parent" in jobs else ("id",)))
    if not is_sorted(jobs[ROW]):
        jobs.take(order_of(jobs[ROW]))
    if not len(reading.attempts):
        jobs.drop(ROW)
    if not is_sorted(jobs["arrival"]):
        jobs.take(np.argsort(jobs["arrival"], kind="stable"))
    if "count" in jobs:
        _expand(reading)


def _skip_unrun(reading: Reading) -> None:
    jobs = reading.jobs
    is_cancelled = jobs["state"] == RowState.CANCELLED.value
    if "start" not in jobs and "duration" not in jobs:
        is_cancelled[:] = False
    if "ready" in jobs or is_cancelled.any():
        never_ran = (jobs["start"] == NULL) & (jobs["duration"] == UNKNOWN)
        is_early = ~is_cancelled & (jobs["ready"] > max(jobs["arrival"].max(), jobs["start"].max()))
        for reason, holds in ("was cancelled before it ran", is_cancelled), ("was not yet due", is_early):
            rows = pl.DataFrame({ROW: jobs[ROW][never_ran & holds]})
            reading.remarks.skip(rows.with_columns(pl.lit(reason).alias(FAULT)))
        jobs.take(~(never_ran & (is_cancelled | is_early)))
    if "ready" in jobs:
        ready, start = jobs["ready"], jobs["start"]
        np.copyto(jobs["arrival"], ready, where=(ready > jobs["arrival"]) & ((start == NULL) | (ready <= start)))


def _expand(reading: Reading) -> None:
    """Each row counts the jobs of an interval, which begins at its time."""
    jobs, name = reading.jobs, reading.sources[0].values.name("count")
    gaps = np.diff(np.unique(jobs["arrival"]))
    width = int(np.median(gaps)) if len(gaps) else 0
    counts = jobs["count"].clip(0)
    if not reading.mapping.count:
        is_regular = width >= SECOND and np.mean(np.abs(gaps / width - np.rint(gaps / width)) < 0.02) > 0.9
        is_total = (
            len(counts) > MIN_ROWS_OF_A_TOTAL
            and is_sorted(counts)
            and counts[0] < counts[len(counts) // 2] < counts[-1]
        )
        if is_total or not is_regular:
            raise spec_error(
                ("count",), f'"{name}" may count the jobs that arrived at each time; name it if it does, or say "none"'
            )
    if (total := int(counts.sum())) > MAX_COUNTED_JOBS:
        raise spec_error(
            ("count",),
            f'"{name}" adds up to {total:,} jobs, and the limit is {MAX_COUNTED_JOBS:,}; import a shorter time',
        )
    jobs.drop("count")
    jobs.take(np.repeat(np.arange(len(jobs)), counts))
    # The types of one interval arrive mixed.
    jobs["arrival"] = jobs["arrival"] + (np.random.default_rng(0).random(len(jobs)) * width).astype(np.int64)
    jobs.take(np.argsort(jobs["arrival"], kind="stable"))
    reading.remarks.note(
        "count",
        f'Each row stands for as many jobs as "{name}" says, which arrive at random in the {show_time(width / 1e6)} '
        "after its time. Bursts shorter than that are lost.",
    )
