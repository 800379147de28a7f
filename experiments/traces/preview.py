"""What the upload page shows before anything is stored: what each file is, and how the first table would be read.

It looks at no more than each file's beginning, however far that unpacks.
"""

import io
import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import polars as pl

from engine import SpecError
from engine.importing.configs import kind_of
from engine.importing.monitoring import is_monitoring
from engine.importing.sorting import HEAD, naming
from engine.importing.source import Source
from engine.traces.content import Content
from engine.traces.history import UNKNOWN
from engine.traces.mapping import Columns, recognise
from engine.traces.packed_tables import ParquetTable
from engine.traces.reading import columns_of, open_table, read_table
from engine.traces.report import Report
from engine.traces.tables import TraceTable
from engine.traces.trace import Trace
from engine.units import NOTHING, show_time
from experiments.traces.library import Upload
from experiments.traces.receiving import PREVIEW_BYTES, SentFile

ROWS_SHOWN = 6
COLUMNS_SHOWN = 40
CHARACTERS_SHOWN = 40
MAX_SHEET_BYTES = 40_000_000
MAX_PARQUET_ROWS = 200_000
JOBS = "Jobs"
_KINDS = {
    "kubernetes": "Kubernetes objects",
    "terraform": "Terraform",
    "cloudformation": "CloudFormation",
    "aws": "SQS and Lambda settings",
    "sidekiq": "Sidekiq's settings",
}


@dataclass(frozen=True)
class Beginning:
    name: str
    content: bytes
    is_cut: bool


@dataclass
class Preview:
    errors: list[SpecError] = field(default_factory=list)
    kinds: list[tuple[str, str]] = field(default_factory=list)  # A file, and what it holds.
    shown: Beginning | None = None
    names: list[str] = field(default_factory=list)
    found: dict[str, str] = field(default_factory=dict)  # By role, the columns that are read.
    headings: list[tuple[str, str]] = field(default_factory=list)  # A column, and what it is read as.
    rows: list[list[str]] = field(default_factory=list)
    report: Report | None = None
    jobs: list[list[str]] = field(default_factory=list)

    def read(self, files: Sequence[SentFile], cut: Collection[str], upload: Upload) -> None:
        """Go as far as the files and the mapping allow, so that what is wrong can be seen and put right.

        `cut` are the numbers of the files of which only the beginning was sent.
        """
        is_settled = False
        for number, file in enumerate(files):
            try:
                with naming(Source(file.name, Path())):
                    beginning = _beginning_of(file, str(number) in cut)
                    self.kinds.append((file.name, kind := _kind_of(beginning)))
                    if beginning and kind == JOBS and not is_settled:
                        table = open_table(beginning.content, upload, beginning.is_cut)
                        # The mapping is for the tables among them, so one of those is shown if there is any.
                        is_settled = not (table.format or recognise(table.names))
                        if is_settled or not self.shown:
                            self._read_table(beginning, table, upload, len(files) > 1)
            except SpecError as error:
                self.errors.append(error)

    def _read_table(self, beginning: Beginning, table: TraceTable, upload: Upload, is_one_of_several: bool) -> None:
        self.shown, self.names, self.found, self.report, self.rows = beginning, table.names, {}, None, []
        columns = columns_of(table, upload, is_one_of_several)
        self.found = {role: ", ".join(n for n in names if n in table.names) for role, names in columns.by_role.items()}
        self._show_rows(table, columns)
        trace, self.report = read_table(table, columns, upload)
        self.jobs = _first_jobs(trace)

    def _show_rows(self, table: TraceTable, columns: Columns) -> None:
        role_of = {name: role for role, names in columns.by_role.items() for name in names}
        names = sorted(table.names, key=lambda name: name not in role_of)[:COLUMNS_SHOWN]
        try:
            rows = next(table.batches(names, {}), pl.DataFrame()).head(ROWS_SHOWN).to_dicts() if names else []
        except pl.exceptions.PolarsError:
            return
        self.headings = [(name, role_of.get(name, "")) for name in names]
        self.rows = [[(row[name] or "")[:CHARACTERS_SHOWN] for name in names] for row in rows]


def _beginning_of(file: SentFile, is_cut: bool) -> Beginning | None:
    """None for a large workbook or Parquet file, which can only be read whole."""
    saved, is_cut = file.stream.read(PREVIEW_BYTES), is_cut or file.size > PREVIEW_BYTES
    content = Content(saved)
    if content.is_parquet:
        return None if is_cut or ParquetTable(content).length > MAX_PARQUET_ROWS else Beginning(file.name, saved, False)
    if content.is_workbook:
        with suppress(zipfile.BadZipFile):
            is_cut |= sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(saved)).infolist()) > MAX_SHEET_BYTES
        return None if is_cut else Beginning(file.name, saved, False)
    return Beginning(file.name, saved, is_cut or len(list(islice(content.blocks(PREVIEW_BYTES), 2))) > 1)


def _kind_of(beginning: Beginning | None) -> str:
    if beginning is None:
        return f"{JOBS}. A workbook or a Parquet file of this size has no preview, but can be imported"
    content = Content(beginning.content, is_cut=beginning.is_cut)
    if content.is_parquet or content.is_workbook:
        return JOBS
    head = content.head[: 4 * HEAD].decode(errors="ignore")[:HEAD]
    return _KINDS[kind] if (kind := kind_of(head)) else "Metrics" if is_monitoring(head) else JOBS


def _first_jobs(trace: Trace) -> list[list[str]]:
    return [
        [
            show_time(trace.at_us[job] / 1e6),
            NOTHING if trace.duration_us[job] == UNKNOWN else show_time(trace.duration_us[job] / 1e6),
            trace.types[trace.type[job]] or "job",
            str(trace.failures[job]),
        ]
        for job in range(min(len(trace), ROWS_SHOWN))
    ]
