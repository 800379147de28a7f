"""Reads files batch by batch into one compact table of jobs and one of attempts, so that their text is never whole."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import polars as pl

from engine.spec.errors import SpecError, spec_error, unknown
from engine.spec.limits import SizeLimits
from engine.spec.trace import TraceMapping
from engine.traces.clock import SECOND
from engine.traces.content import read_ahead
from engine.traces.event_jobs import jobs_of, usable_jobs
from engine.traces.events import HAPPENING, EventLog, happenings, of_events
from engine.traces.mapping import CHOSEN_ROLES, TIME_ROLES, Columns
from engine.traces.names import Names, as_ids
from engine.traces.records import SLURM_IDS, of_records, without_steps
from engine.traces.remarks import Remarks
from engine.traces.rows import Rows
from engine.traces.tables import FAULT, ROW, TraceTable, categories
from engine.traces.values import YEAR, Values
from engine.units import listed

MAX_WORKERS = 100_000
MAX_ROWS = 2**31 - 1
PARTS_AT_ONCE = 2  # Of a log. Polars works on each with little more than one core.
_SHOWN_BY_LATER_ROWS = ("date_order", "decimal")


@dataclass
class Source:
    """One file, as far as it has been read. Its rows are numbered on from those of the files before it."""

    name: str
    table: TraceTable
    values: Values
    first_row: int
    is_log: bool
    rows: int = 0
    times_us: list[int] = field(default_factory=list)  # The least and the greatest of each batch.
    gaps_us: list[tuple[int, int]] = field(default_factory=list)

    @property
    def period_us(self) -> tuple[int, int]:
        return min(self.times_us), max(self.times_us)


class Reading:
    def __init__(self, mapping: TraceMapping, stack: ExitStack) -> None:
        most = SizeLimits.from_environment().job_types
        self.mapping, self.remarks = mapping, Remarks()
        self.names = {"type": Names(most), "queue": Names(most), "worker": Names(MAX_WORKERS)}
        self.jobs, self.attempts, self.log = Rows(), Rows(), EventLog(stack)
        self.sources: list[Source] = []
        self._next_row = 0

    def add(self, name: str, table: TraceTable, columns: Columns) -> None:
        """`name` is empty unless there are several files."""
        _check_has_times(table, columns)
        values = Values(columns, self.mapping, "comma" if table.has_decimal_commas else None, self.remarks)
        source = Source(name, table, values, self._next_row, bool(columns.format and columns.format.events))
        self.sources.append(source)
        put_off: dict[int, SpecError] = {}
        for number, frame in enumerate(_batches(table, columns, self.mapping)):
            try:
                self._add_batch(source, frame)
            except SpecError as error:
                if error.problems[0].field not in _SHOWN_BY_LATER_ROWS:
                    raise
                put_off[number] = error
        for number, frame in enumerate(_batches(table, columns, self.mapping) if put_off else ()):
            if number in put_off:
                self._add_batch(source, frame)
        for role in CHOSEN_ROLES:
            is_named = getattr(self.mapping, role) and role in columns.by_role
            if is_named and not values.has(role) and values.name(role) not in table.names:
                raise spec_error((role,), unknown("column", values.name(role), table.names))
        if self.mapping.failed and values.has("status") and not values.met_failed:
            self.remarks.note("failed", f'No value of "{values.name("status")}" was given as meaning failure.')
        if columns.format and columns.format.caveat:
            self.remarks.note("", columns.format.caveat)
        values.load(pl.DataFrame(schema=[ROW, FAULT]))  # Lets go of the last batch.

    def _add_batch(self, source: Source, frame: pl.DataFrame) -> None:
        values = source.values
        if frame.is_empty():
            return
        self._next_row = max(self._next_row, source.first_row + frame[ROW][-1] + 1)
        if self._next_row > MAX_ROWS:
            raise spec_error((), f"the limit is {MAX_ROWS:,} rows")
        frame = frame.with_columns(pl.col(ROW) + source.first_row) if source.first_row else frame
        if source.is_log:
            # The other lines of a log are not about jobs. One that is malformed might have been.
            frame = frame.with_columns(happenings(values, frame))
            frame = frame.filter(pl.col(HAPPENING).is_not_null() | pl.col(FAULT).is_not_null())
        values.load(without_steps(values, frame))
        if values.frame.is_empty():
            return
        rows = of_events(values) if source.is_log else of_records(values)
        rows = values.usable(rows.with_columns(**self._labels(source, rows)))
        if source.is_log:
            is_of_job = ~pl.col("event").is_in(["gap", "bound", "halted"])
            rows = self.remarks.without(rows, {"names no job": is_of_job & pl.col("id").is_null()})
            source.gaps_us += self.log.add(rows)
            times = rows["time"]
        else:
            times = self._add_jobs(rows)["arrival"]
        source.rows += len(times)
        source.times_us += [
            int(each)
            for each in times.to_frame().select(a=pl.first().min(), b=pl.first().max()).row(0)
            if each is not None
        ]

    def _labels(self, source: Source, rows: pl.DataFrame) -> dict[str, pl.Series]:
        values = source.values
        texts = {role: values.text(role) for role in ("type", "queue", "worker")}
        if values.has("call") and not values.has("type"):
            texts["type"] = values.text("call").str.extract(r"^([\w.]+)\(")
        prefix = ""
        if source.is_log:
            # Celery also names the host that sent a job.
            is_elsewhere = rows["event"].is_in(["sent", "received", "cancelled"]).fill_null(True)
            texts["worker"] = texts["worker"].cast(pl.String).set(is_elsewhere, None)
            # In containers, every worker may have the same process id.
            prefix = f"{source.name} " if source.name and values.columns.by_role.get("worker") == ["pid"] else ""
        wanted = [
            role
            for role in (*texts, "id", "key", "parent", "group")
            if source.is_log or values.has(role) or role == "type"
        ]
        return {
            role: self.names[role].coded(texts[role], prefix * (role == "worker"))
            if role in texts
            else as_ids(values.text(role))
            for role in wanted
        }

    def _add_jobs(self, jobs: pl.DataFrame) -> pl.DataFrame:
        duration = pl.col("duration")
        reasons = {
            "has no arrival time": pl.col("arrival").is_null(),
            "ends before it starts": duration < 0,
            "lasts for decades": duration > 20 * YEAR * SECOND,
        }
        self.jobs.append(jobs := self.remarks.without(jobs, reasons))
        return jobs

    def end_logs(self, gaps_us: list[tuple[int, int]]) -> None:
        """Make jobs of the events, once every file has been added."""
        parts = read_ahead(events for events in self.log.parts() if events.height)
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            while some := list(islice(parts, PARTS_AT_ONCE)):
                for jobs, attempts in pool.map(partial(jobs_of, log=self.log, gaps=gaps_us), some):
                    self._add_jobs(usable_jobs(jobs, self.log, gaps_us, self.remarks))
                    self.attempts.append(attempts)


def _check_has_times(table: TraceTable, columns: Columns) -> None:
    roles = columns.by_role.keys()
    if not (roles & {"arrival", "start", "time"} or roles >= {"end", "duration"}):
        among = listed([f'"{name[:40]}"' for name in table.names], 12) or "none"
        if table.names == [f"column {number}" for number in range(1, len(table.names) + 1)]:
            among += " (the file has no header)"
        raise spec_error(("arrival",), f"name the column that says when each job arrived; the columns are {among}")


def _batches(table: TraceTable, columns: Columns, mapping: TraceMapping) -> Iterator[pl.DataFrame]:
    uses = Counter(name for names in columns.by_role.values() for name in names)
    kinds: dict[str, pl.DataType] = {role: categories() for role in ("status", "type", "queue", "worker", "unread")}
    kinds |= dict.fromkeys(("id", "parent", "key", "attempts", "retries"), pl.Int64())
    if mapping.decimal != "comma":
        kinds |= dict.fromkeys((*TIME_ROLES, "time", "heard", "duration"), pl.Float64())
    types = {name: kind for role, kind in kinds.items() for name in columns.by_role.get(role, ())}
    types = {name: kind for name, kind in types.items() if uses[name] == 1 and name not in SLURM_IDS}
    try:
        yield from read_ahead(table.batches(list(uses), types))
    except pl.exceptions.PolarsError:
        raise spec_error((), f"the file cannot be read as {table.title}") from None
