"""From a file's bytes to a trace, and the report on it."""

import math
from collections import Counter

import numpy as np
import polars as pl

from engine.spec.errors import spec_error, unknown
from engine.spec.limits import SizeLimits
from engine.spec.trace import TraceMapping
from engine.traces.attempts import gathered
from engine.traces.clock import SECOND, evened, spread, tick_of
from engine.traces.content import as_text
from engine.traces.csv_table import CsvTable
from engine.traces.history import UNKNOWN
from engine.traces.jobs import of_events, of_records
from engine.traces.json_tables import json_table
from engine.traces.labels import RowState, read_types
from engine.traces.mapping import CHOSEN_ROLES, TIME_ROLES, Columns, key_of, map_columns, recognise
from engine.traces.report import Report, SkippedRow
from engine.traces.sidekiq_table import SidekiqLog, is_sidekiq_log
from engine.traces.tables import FAULT, ROW, TraceTable, categories
from engine.traces.trace import MAX_US, Trace
from engine.traces.values import EARLIEST_EPOCH_US, OWN_NAMES, YEAR, Values
from engine.units import counted, listed, show_time

SKIPPED_ROWS_LISTED = 100
MIN_ODD_GAP = 86_400
MIN_JOBS_OF_A_RECORDING = 100  # Fewer may have been written by hand.
MANY_TICKS = 20


def read_trace(content: bytes, mapping: TraceMapping) -> tuple[Trace, Report]:
    """Raises SpecError. A problem's path is the option that settles it, or empty if it is about the file."""
    table = open_table(content, mapping)
    return read_table(table, columns_of(table, mapping), mapping)


def open_table(content: bytes, mapping: TraceMapping, is_cut: bool = False) -> TraceTable:
    """`is_cut` says that this is only the beginning of the file."""
    if is_cut:
        content = content[: content.rfind(b"\n") + 1] or content.decode(errors="ignore").encode()
    content = as_text(content)
    if table := json_table(content, is_cut):
        return table
    if is_sidekiq_log(content):
        return SidekiqLog(content)
    return CsvTable(content, [name for role in CHOSEN_ROLES if (name := getattr(mapping, role))])


def columns_of(table: TraceTable, mapping: TraceMapping) -> Columns:
    format = table.format or recognise(table.names)
    if format and format.events and not any(event.encode() in table.content for event in format.events):
        format = table.format  # It only has the same names for its columns.
    return map_columns(table.names, format, mapping, table.is_complete)


def read_table(table: TraceTable, columns: Columns, mapping: TraceMapping) -> tuple[Trace, Report]:
    values = _values(table, columns, mapping)
    jobs = _usable(of_events(values) if columns.format and columns.format.events else of_records(values), values)
    faults = values.faults()
    shown = faults.head(SKIPPED_ROWS_LISTED)
    lines = table.lines(shown[ROW].to_list())
    skipped = [SkippedRow(line=line, reason=reason) for line, reason in zip(lines, shown[FAULT], strict=True)]
    if jobs.is_empty():
        first = f": {table.line_word} {skipped[0].line:,} {skipped[0].reason}" if skipped else ""
        raise spec_error((), f"the file holds no job that can be used{first}")
    span_us = jobs["arrival"][-1] - jobs["arrival"][0]
    jobs = _refined(jobs, values)
    trace = _trace(jobs, values)
    known_us = jobs["duration"].drop_nulls().to_numpy()
    _remark(trace, len(known_us), values)
    rank = math.ceil(0.95 * len(known_us)) - 1
    return trace, Report(
        jobs=len(trace),
        span=span_us / 1e6,
        duration_mean=round(float(known_us.mean()) / 1e6, 9) if len(known_us) else None,
        duration_p95=int(np.partition(known_us, rank)[rank]) / 1e6 if len(known_us) else None,
        failed=int(np.count_nonzero(trace.failed)),
        skipped=faults.height,
        failed_attempts=int(trace.failures.sum()),
        without_duration=len(trace) - len(known_us),
        job_types=len(trace.types),
        format=columns.format.title if columns.format else table.title,
        columns={role: names for role, names in columns.by_role.items() if values.has(role)},
        line_word=table.line_word,
        skipped_rows=skipped,
        notes=values.notes,
    )


def _values(table: TraceTable, columns: Columns, mapping: TraceMapping) -> Values:
    roles = columns.by_role.keys()
    if not (roles & {"arrival", "start", "time"} or roles >= {"end", "duration"}):
        among = listed([f'"{name[:40]}"' for name in table.names], 12) or "none"
        raise spec_error(("arrival",), f"name the column that says when each job arrived; the columns are {among}")
    uses = Counter(name for names in columns.by_role.values() for name in names)
    names = list(uses)
    kinds: dict[str, pl.DataType] = {"status": categories(), "type": categories(), "id": pl.Int64()}
    kinds |= dict.fromkeys((*TIME_ROLES, "duration") if mapping.decimal != "comma" else (), pl.Float64())
    types = {name: kind for role, kind in kinds.items() for name in columns.by_role.get(role, ()) if uses[name] == 1}
    try:
        frame = table.read_as(names, types)
    except pl.exceptions.PolarsError:
        raise spec_error((), f"the file cannot be read as {table.title}") from None
    if columns.format and columns.format.events:
        # The other lines of a log are not about jobs. One that is malformed might have been.
        event = frame[columns.by_role["event"][0]]
        frame = frame.filter(event.is_in(list(columns.format.events)).fill_null(False) | frame[FAULT].is_not_null())
    values = Values(frame, columns, mapping, "comma" if table.has_decimal_commas else None)
    for role in CHOSEN_ROLES:
        if getattr(mapping, role) and role in roles and not values.has(role) and values.name(role) not in table.names:
            raise spec_error((role,), unknown("column", values.name(role), table.names))
    return values


def _usable(jobs: pl.DataFrame, values: Values) -> pl.DataFrame:
    arrival, ready, start, duration = map(pl.col, ("arrival", "ready", "start", "duration"))
    never_ran = start.is_null() & duration.is_null()
    has_runs = any(jobs[name].null_count() < jobs.height for name in ("start", "duration"))
    reasons = {
        "has no arrival time": arrival.is_null(),
        "ends before it starts": duration < 0,
        "lasts for decades": duration > 20 * YEAR * SECOND,
        "was cancelled before it ran": never_ran & (pl.col("state") == RowState.CANCELLED) & has_runs,
        "was not yet due": never_ran & (ready > pl.max_horizontal(arrival.max(), start.max())),
    }
    for reason, is_so in reasons.items():
        values.skip(jobs.select(pl.col(ROW).filter(is_so)).to_series(), reason)
    if len(faulty := values.faults()[ROW]):
        jobs = jobs.filter(~pl.col(ROW).is_in(faulty.implode()))
    if jobs["ready"].null_count() < jobs.height:
        is_due = (ready > arrival) & (start.is_null() | (ready <= start))
        jobs = jobs.with_columns(arrival=pl.when(is_due).then(ready).otherwise(arrival))
    if "id" in jobs.columns:
        jobs = gathered(jobs, values)
    jobs = jobs.select("arrival", "start", "duration", "state", "failures", "type")
    return jobs if jobs["arrival"].is_sorted() else jobs.sort("arrival", maintain_order=True)


def _refined(jobs: pl.DataFrame, values: Values) -> pl.DataFrame:
    """A coarse clock makes a burst of each tick's jobs, and times a short job at nothing or at a whole tick."""
    at_us, name = jobs["arrival"].to_numpy(), key_of(values.columns.by_role.get("arrival", [""])[0])
    is_meant = name == "at" or (name in OWN_NAMES and at_us[0] < EARLIEST_EPOCH_US)
    if is_meant or len(jobs) < MIN_JOBS_OF_A_RECORDING:
        return jobs
    durations = jobs["duration"].drop_nulls()
    short_us = durations.gather_every(len(durations) // 1000 + 1).quantile(0.25) if len(durations) else SECOND
    tick = tick_of(jobs["start"].drop_nulls().to_numpy()) if values.has("end") else 0
    if (
        tick
        and (durations % tick == 0).all()
        and (even := jobs.select(evened(tick)).to_series()).ne(jobs["duration"]).any()
    ):
        jobs = jobs.with_columns(duration=even)
        values.note(
            "",
            f"Starts and ends are recorded only to {show_time(tick / 1e6)}, too coarse to time the shortest jobs. "
            "Those of a type all take their mean, so their spread is lost.",
        )
    elif (durations == 0).sum() > len(durations) / 4:
        values.note("", "Many durations are 0. If they were rounded down, the load is understated.")
    tick = tick_of(at_us)
    if tick * MANY_TICKS > (short_us or 0) and (moved := spread(at_us, tick)) is not None:
        jobs = jobs.with_columns(arrival=pl.Series(moved))
        values.note(
            "",
            f"Arrivals are recorded only to {show_time(tick / 1e6)}, so each is put at random within that time, but "
            'for clear bursts. Those in a column called "at" stay as they are.',
        )
    return jobs


def _trace(jobs: pl.DataFrame, values: Values) -> Trace:
    names = values.columns.by_role
    codes, types = read_types(
        jobs["type"].alias(names.get("type", [""])[0]), values, SizeLimits.from_environment().job_types
    )
    at_us = jobs["arrival"].to_numpy()
    # A column called "at" means what it does in an experiment file. Any other clock starts with the first job.
    if not (names.get("arrival") == ["at"] and 0 <= at_us[0] < EARLIEST_EPOCH_US):
        at_us = at_us - at_us[0]
    if at_us[-1] > MAX_US:
        raise spec_error(("time_unit",), f"the arrivals span {show_time(at_us[-1] / 1e6)}; check their unit")
    return Trace(
        at_us,
        jobs["duration"].fill_null(UNKNOWN).clip(UNKNOWN, MAX_US).to_numpy(),
        codes.to_numpy(),
        jobs["failures"].cast(pl.Int32).to_numpy(),
        (jobs["state"] == RowState.FAILED).to_numpy(),
        types,
    )


def _remark(trace: Trace, timed: int, values: Values) -> None:
    if not timed:
        values.note("duration", "No job has a duration, so a replay draws them from a distribution.")
    elif timed < len(trace):
        values.note("duration", f"A replay draws a duration for the {counted(len(trace) - timed, 'job')} with none.")
    if len(trace) > 20 and (gap := int(np.diff(trace.at_us).max()) / 1e6) > max(MIN_ODD_GAP, trace.last_arrival / 2):
        values.note("", f"No job arrives for {show_time(gap)}, over half of the trace, which lowers its mean rate.")
