"""Puts several files on one clock, and counts once a job that more than one of them has."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.spec.errors import spec_error
from engine.traces.batches import Source
from engine.traces.clock import MINUTE
from engine.traces.formats import RECORDING
from engine.traces.remarks import Remarks
from engine.traces.rows import Rows, parts_by_id, repeated
from engine.traces.statuses import RowState
from engine.traces.tables import ROW
from engine.traces.trace import grouped
from engine.traces.values import EARLIEST_EPOCH_US

SAME_JOBS = 0.9  # Of the rows of one period, the share that two files with no ids must have in common.
MANY_ROWS = 50  # A time between files in which so many were to be expected is a gap.


def check_clocks(sources: Sequence[Source]) -> None:
    are_own = all(each.values.columns.by_role.get("arrival") == ["at"] for each in sources)
    for source in sources if len(sources) > 1 else ():
        if source.times_us and source.period_us[1] < EARLIEST_EPOCH_US and not are_own:
            raise spec_error(
                (),
                f"{source.name} has no dates, so it cannot be put on one clock with the other files; export it "
                'with dates or, if all the files count from the same moment, call their arrivals "at"',
            )
        if source.values.has("count") != sources[0].values.has("count"):
            raise spec_error(
                (),
                f"of {sources[0].name} and {source.name}, one lists jobs and the other counts them; import them apart",
            )


def gaps_in(sources: Sequence[Source]) -> list[tuple[int, int]]:
    """The times that a recording missed, less those that another recording saw, and the times between files."""
    timed = [source for source in sources if source.times_us]
    gaps = _gaps_between(timed) if timed else []
    for source in timed:
        own = source.gaps_us
        # A worker's log does not make up for one: it has neither arrivals nor the other workers' jobs.
        for other in timed:
            if other is not source and other.values.columns.format == source.values.columns.format:
                edges = [
                    other.period_us[0],
                    *(time for gap in sorted(other.gaps_us) for time in gap),
                    other.period_us[1],
                ]
                for start, end in zip(edges[::2], edges[1::2], strict=True):
                    own = [part for a, b in own for part in ((a, min(b, start)), (max(a, end), b)) if part[0] < part[1]]
        gaps += own
    return sorted(set(gaps))


def _gaps_between(sources: Sequence[Source]) -> list[tuple[int, int]]:
    """The times that no file covers, as between Monday's log and Friday's."""
    periods = sorted(source.period_us for source in sources)
    holes, covered = [], periods[0][1]
    for start, end in periods[1:]:
        holes += [(covered, start)] * (start > covered)
        covered = max(covered, end)
    if all(source.table.format is RECORDING for source in sources):  # These say when they began and ended.
        return holes
    usual = (covered - periods[0][0] - sum(end - start for start, end in holes)) / sum(each.rows for each in sources)
    return [(start, end) for start, end in holes if end - start > max(MINUTE, MANY_ROWS * usual)]


def source_of(rows: NDArray[np.int32], sources: Sequence[Source]) -> NDArray[np.int16]:
    return (np.searchsorted([source.first_row for source in sources], rows, side="right") - 1).astype(np.int16)


def drop_copies(jobs: Rows, sources: Sequence[Source], remarks: Remarks) -> None:
    """Logs have been joined already, event by event. Of two records of one job, the later or fuller is kept."""
    if all(source.is_log for source in sources) or len(sources) == 1:
        return
    file, kept = source_of(jobs[ROW], sources), np.ones(len(jobs), np.bool_)
    # A table's own "id" may only number its rows, so there the times must agree as well.
    is_whole = np.array([source.values.columns.format is not None for source in sources])
    is_log = np.array([source.is_log for source in sources])
    for places in parts_by_id(repeated(jobs["id"]), jobs["id"]):
        rows = jobs.frame(places, ("id", "type", "arrival", "start", "duration", "state"))
        rows = rows.with_columns(file=file[places], is_whole=is_whole[file[places]], is_log=is_log[file[places]])
        kept[_copies(rows).to_numpy()] = False
    if not all(source.values.has("id") for source in sources):
        for (one, ours), (other, theirs) in combinations(
            zip(sources, grouped(np.arange(len(jobs)), file, len(sources)), strict=True), 2
        ):
            if len(ours) and len(theirs) and not (one.values.has("id") and other.values.has("id")):
                kept[_alike(jobs, one, ours[kept[ours]], other, theirs[kept[theirs]])] = False
    remarks.count(
        "",
        "The files overlap, and ",
        len(jobs) - int(kept.sum()),
        "row",
        " that repeated another file's did not count.",
    )
    jobs.take(kept)


def _copies(rows: pl.DataFrame) -> pl.Series:
    is_open, file = pl.col("state") == RowState.UNDER_WAY, pl.col("file")
    # An id that is text is unique, where a small number may be any table's.
    is_hashed = pl.col("id").abs() > 2**40
    rows = rows.with_columns(
        is_one=pl.col("is_whole").any().over("id", "type") & (is_hashed | pl.col("is_whole").all().over("id", "type"))
    )
    rows = rows.sort("is_log", ~is_open, pl.col("state") != RowState.RETRYING, "start", "file", nulls_last=False)
    job = [pl.col("id"), pl.col("type"), pl.when(~pl.col("is_one")).then("arrival")]
    attempt = [*job, *(pl.when(~pl.col("is_one")).then(name) for name in ("start", "duration"))]
    is_outdated = (file != file.last().over(attempt)) | (is_open & (file != file.last().over(job)))
    return rows.filter(is_outdated)["place"]


def _alike(
    jobs: Rows, one: Source, ours: NDArray[np.intp], other: Source, theirs: NDArray[np.intp]
) -> NDArray[np.intp]:
    """With no ids, the other file's rows that are the first one's. Two workers' logs share only a few, by chance."""
    start, end = max(one.period_us[0], other.period_us[0]), min(one.period_us[1], other.period_us[1])
    if start >= end and one.period_us != other.period_us and min(len(ours), len(theirs)) > 1:
        return np.empty(0, np.intp)
    ours, theirs = (each[(jobs["arrival"][each] >= start) & (jobs["arrival"][each] <= end)] for each in (ours, theirs))
    if one.is_log or other.is_log or one.table.names != other.table.names:
        if len(np.intersect1d(jobs["type"][ours], jobs["type"][theirs])):
            raise spec_error(
                ("id",),
                f"{one.name} and {other.name} cover the same time, and with no job id in both there is no telling "
                "whether they hold the same jobs; name the column of ids, or import them apart",
            )
        return np.empty(0, np.intp)
    names = ["arrival", "start", "duration", "type", "worker", "count"]
    frames = [
        jobs.frame(places, names).with_columns(nth=pl.col("place").cum_count().over(names)) for places in (ours, theirs)
    ]
    copies = frames[1].join(frames[0], on=[*names, "nth"], how="semi", nulls_equal=True)["place"].to_numpy()
    # On a coarse clock, rows that say little are mostly alike anyway.
    share = SAME_JOBS if 2 * (frames[0]["nth"] == 1).sum() > len(ours) else 1
    return copies if len(copies) >= share * min(len(ours), len(theirs)) else np.empty(0, np.intp)
