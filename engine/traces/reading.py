"""From files to a trace, and the report on it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import polars as pl

from engine.spec.errors import Problem, SpecError, spec_error
from engine.spec.trace import TraceMapping
from engine.traces.assembly import trace_of
from engine.traces.batches import Reading
from engine.traces.content import Content, File
from engine.traces.csv_table import CsvTable
from engine.traces.formats import CELERY_EVENTS
from engine.traces.history import UNKNOWN
from engine.traces.joining import check_clocks, gaps_in
from engine.traces.json_tables import json_table
from engine.traces.mapping import CHOSEN_ROLES, Columns, key_of, map_columns, recognise
from engine.traces.recorder_lines import RecorderLines
from engine.traces.report import Report, SkippedRow
from engine.traces.rows import steps
from engine.traces.selection import keep_usable
from engine.traces.sidekiq_table import SidekiqLog, is_sidekiq_log
from engine.traces.span_table import SpanTable, is_spans
from engine.traces.statuses import like_statuses
from engine.traces.tables import TraceTable
from engine.traces.trace import Trace
from engine.units import counted, listed, show_time

MIN_ODD_GAP = 86_400
_CELERY_EVENT = "^(task|worker)-(sent|received|started|succeeded|failed|retried|online|heartbeat)$"


def read_trace(file: File, mapping: TraceMapping) -> tuple[Trace, Report]:
    """Raises SpecError. A problem's path is the option that settles it, or empty if it is about the file."""
    return read_traces([file], mapping)


def read_traces(
    files: Sequence[File], mapping: TraceMapping, recordings: Sequence[RecorderLines] = ()
) -> tuple[Trace, Report]:
    """As `read_trace`, of several files that tell of one system. A job that is in more than one counts once.

    `recordings` gets the recorder's own lines of each file.
    """
    with ExitStack() as stack:
        reading = Reading(mapping, stack)
        for name, file, lines in zip_longest(_names(files), files, recordings):
            with _about(name):
                table = open_table(file, mapping)
                table.recorder_lines = lines
                reading.add(name, table, columns_of(table, mapping, is_one_of_several=bool(name)))
        return _finish(reading)


def read_table(table: TraceTable, columns: Columns, mapping: TraceMapping) -> tuple[Trace, Report]:
    with ExitStack() as stack:
        reading = Reading(mapping, stack)
        reading.add("", table, columns)
        return _finish(reading)


def _names(files: Sequence[File]) -> list[str]:
    if len(files) == 1:
        return [""]
    names = [f"file {number}" if isinstance(file, bytes) else file.name for number, file in enumerate(files, start=1)]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, start=1)]


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        raise SpecError(
            Problem(each.path, f"{name and f'{name}: '}{each.message}") for each in error.problems
        ) from None


def open_table(file: File, mapping: TraceMapping, is_cut: bool = False) -> TraceTable:
    """`is_cut` says that this is only the beginning of the file."""
    content = Content(file, mapping.sheet, is_cut)
    if content.is_parquet:
        from engine.traces.packed_tables import ParquetTable

        return ParquetTable(content)
    wanted = [part for role in CHOSEN_ROLES if (name := getattr(mapping, role)) for part in (name, *name.split("+"))]
    table: TraceTable | None = None
    if not (content.is_workbook or mapping.separator):
        table = SpanTable(content) if is_spans(content.head) else json_table(content)
        table = table or (SidekiqLog(content) if is_sidekiq_log(content.head) else None)
    table = table or CsvTable(content, wanted, mapping.separator)
    del content.head  # Of each of many files, it would add up.
    return table


def columns_of(table: TraceTable, mapping: TraceMapping, is_one_of_several: bool = False) -> Columns:
    format, sample = table.format or recognise(table.names), table.sample()
    kinds = [each for each in sample if key_of(each.name) == "type"]
    if format is CELERY_EVENTS and not any(each.str.contains(_CELERY_EVENT).any() for each in kinds):
        format = None  # It only has the same names for its columns.
    if format and is_one_of_several:
        # The options are for the tables among them. These formats have names of their own.
        others = [role for role in CHOSEN_ROLES if getattr(mapping, role) not in (None, "none", *table.names)]
        mapping = mapping.model_copy(update=dict.fromkeys(others))
    columns = map_columns(table.names, sample, format, mapping, table.is_complete)
    if format or mapping.status or columns.by_role.keys() & {"status", "failed_at"}:
        return columns
    read = {name for names in columns.by_role.values() for name in names}
    unread = like_statuses(sample.select(each for each in sample if each.name not in read))
    return replace(columns, by_role=columns.by_role | {"unread": unread}) if unread else columns


def _finish(reading: Reading) -> tuple[Trace, Report]:
    jobs, sources, remarks = reading.jobs, reading.sources, reading.remarks
    check_clocks(sources)
    gaps_us = gaps_in(sources)
    reading.end_logs(gaps_us)
    keep_usable(reading)
    skipped = list(_skipped(reading))
    if not len(jobs):
        first = f": {sources[0].table.line_word} {skipped[0].line:,} {skipped[0].reason}" if skipped else ""
        raise spec_error((), f"the {'files hold' if len(sources) > 1 else 'file holds'} no job that can be used{first}")
    # The figures are the file's own, from before anything makes up for a coarse clock.
    span_us = int(jobs["arrival"][-1] - jobs["arrival"][0])
    timed, mean, p95 = _durations(reading)
    trace = trace_of(reading, gaps_us)
    _remark(trace, timed, reading)
    columns: dict[str, list[str]] = {}
    for values in (source.values for source in sources):
        for role, names in values.columns.by_role.items():
            if values.has(role) and role != "unread":
                columns[role] = list(dict.fromkeys([*columns.get(role, ()), *names]))
    titles = ((source.values.columns.format or source.table).title for source in sources)
    return trace, Report(
        jobs=len(trace),
        span=span_us / 1e6,
        duration_mean=mean,
        duration_p95=p95,
        failed=int(np.count_nonzero(trace.failed)),
        skipped=remarks.skipped,
        failed_attempts=int(trace.failures.sum()),
        without_duration=len(trace) - timed,
        job_types=len(trace.types),
        format=listed(list(dict.fromkeys(titles))),
        columns=columns,
        line_word=sources[0].table.line_word,
        skipped_rows=skipped,
        notes=remarks.notes,
    )


def _durations(reading: Reading) -> tuple[int, float | None, float | None]:
    """How many jobs have one, their mean and their p95."""
    durations_us = reading.jobs["duration"]
    unknown = int(np.count_nonzero(durations_us == UNKNOWN))
    if not (timed := len(durations_us) - unknown):
        return 0, None, None
    rank = unknown + math.ceil(0.95 * timed) - 1
    mean_us = (float(durations_us.sum(dtype=np.float64)) - UNKNOWN * unknown) / timed
    p95_us = pl.Series(durations_us).quantile(rank / max(len(durations_us) - 1, 1), "nearest") or 0
    return timed, round(mean_us / 1e6, 9), p95_us / 1e6


def _skipped(reading: Reading) -> Iterable[SkippedRow]:
    ends = [*(source.first_row for source in reading.sources[1:]), math.inf]
    for source, end in zip(reading.sources, ends, strict=True):
        own = [
            (row - source.first_row, why) for row, why in reading.remarks.first_skipped if source.first_row <= row < end
        ]
        lines = source.table.lines([row for row, _ in own])
        yield from (
            SkippedRow(line=line, reason=why, file=source.name) for line, (_, why) in zip(lines, own, strict=True)
        )


def _remark(trace: Trace, timed: int, reading: Reading) -> None:
    note, at_us = reading.remarks.note, trace.at_us
    if not timed:
        note("duration", "No job has a duration, so a replay draws them from a distribution.")
    elif timed < len(trace):
        note("duration", f"A replay draws a duration for the {counted(len(trace) - timed, 'job')} with none.")
    if gaps := trace.history.gaps_us:
        missed = show_time(sum(end - start for start, end in gaps) / 1e6)
        note(
            "",
            f"Nothing was recorded for {missed}, in {counted(len(gaps), 'gap')}. A replay lacks the jobs of that time.",
        )
    elif len(trace) > 20 and trace.last_arrival > MIN_ODD_GAP:
        gap = max(int(np.diff(at_us[step.start : step.stop + 1]).max(initial=0)) for step in steps(len(at_us))) / 1e6
        if gap > max(MIN_ODD_GAP, trace.last_arrival / 2):
            note("", f"No job arrives for {show_time(gap)}, over half of the trace, which lowers its mean rate.")
