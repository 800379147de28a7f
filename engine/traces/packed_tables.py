"""The tables that are not text: a workbook's sheets, and Parquet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import fastexcel
import polars as pl

from engine.spec.errors import spec_error, unknown
from engine.traces.content import Content, check_unpacked
from engine.traces.tables import PAYLOADS, ROW, ROWS_SAMPLED, TraceTable, Types, fresh, no_fault

PolarsDataType = pl.DataType | type[pl.DataType] | pl.datatypes.DataTypeClass
PARQUET_BATCH = 1 << 20
LEAST_BYTES_A_ROW = 25
_TIMES = (pl.Datetime, pl.Duration)


def sheet_as_csv(saved: bytes, sheet: str | None) -> bytes:
    """The named sheet, or else the longest: the others are mostly notes and summaries. Rows keep their numbers."""
    try:
        workbook = fastexcel.read_excel(saved)
        if sheet and sheet not in workbook.sheet_names:
            raise spec_error(("sheet",), unknown("sheet", sheet, workbook.sheet_names))
        sheets = (
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in ([sheet] if sheet else workbook.sheet_names)
        )
        longest = max(sheets, key=lambda each: (each.visible == "visible", each.height), default=None)
        cells = longest.to_polars() if longest else pl.DataFrame()
    except fastexcel.FastExcelError:
        raise spec_error((), "the file is an archive, or a spreadsheet that is damaged or locked") from None
    # A time of day or a duration comes as a date, counted from the last day of 1899.
    clocks = pl.all().str.replace(r"^1899-12-3[01] ", "").str.replace(r"^1900-01-(\d\d) ", "${1}-")
    return cells.select(clocks).write_csv(include_header=False).encode()


class ParquetTable(TraceTable):
    title = "Parquet"
    line_word = "record"

    def __init__(self, content: Content) -> None:
        self._content = content
        with self._rows() as rows:
            fields = _fields(rows.collect_schema().items())
            self._fields = {name: field for name, field in fields if field[1] != pl.Binary or _is_text(rows, field[0])}
            self.length: int = rows.select(pl.len()).collect().item()
        # It can hold far more rows than any file of text of its size.
        check_unpacked(self.length * LEAST_BYTES_A_ROW, content.is_streamed)
        self.names = list(self._fields)

    @contextmanager
    def _rows(self) -> Iterator[pl.LazyFrame]:
        try:
            with self._content.open() as stream:
                yield pl.scan_parquet(stream)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise spec_error((), "the file cannot be read as Parquet") from None

    def _read(self, names: Sequence[str], types: Types, first: int, count: int) -> pl.DataFrame:
        columns = {}
        for name in names:
            column, dtype = self._fields[name]
            wanted = types.get(name, pl.String())
            if isinstance(dtype, pl.Duration) and wanted != pl.Float64:
                column = column.dt.to_string()
            elif wanted == pl.Float64 and dtype.is_numeric():
                column = column.cast(pl.Float64)
            elif not (dtype.is_integer() if wanted == pl.Int64 else wanted == pl.Float64 and dtype in _TIMES):
                column = column.cast(pl.String)
                column = column.cast(fresh(wanted)) if isinstance(wanted, pl.Categorical) else column
            columns[name] = column
        with self._rows() as rows:
            return rows.slice(first, count).select(**columns).collect()

    def batches(self, names: Sequence[str], types: Types) -> Iterator[pl.DataFrame]:
        for first in range(0, self.length, PARQUET_BATCH):
            yield self._read(names, types, first, PARQUET_BATCH).with_row_index(ROW, first).with_columns(no_fault())

    def sample(self) -> pl.DataFrame:
        return self._read(self.names, {}, 0, ROWS_SAMPLED)

    def as_csv(self, most: int | None) -> bytes:
        count = min(most or self.length, self.length)
        check_unpacked(count * LEAST_BYTES_A_ROW)
        return self._read(self.names, {}, 0, count).write_csv().encode()


def _is_text(rows: pl.LazyFrame, column: pl.Expr) -> bool:
    """Some writers do not mark their strings as text."""
    try:
        rows.head(ROWS_SAMPLED).select(column.cast(pl.String)).collect()
    except pl.exceptions.ComputeError:
        return False
    return True


def _fields(
    schema: Iterable[tuple[str, PolarsDataType]], above: tuple[str, pl.Expr] | None = None
) -> Iterator[tuple[str, tuple[pl.Expr, PolarsDataType]]]:
    """The fields that hold one value each. One inside another is named like "job.started", as in JSON."""
    for place, (name, dtype) in enumerate(schema):
        path, column = (f"{above[0]}.{name}", above[1].struct[place]) if above else (name, pl.nth(place))
        if isinstance(dtype, pl.Struct) and name not in PAYLOADS:
            yield from _fields(dtype.to_schema().items(), (path, column))
        elif not dtype.is_nested() and not (dtype == pl.Binary and name in PAYLOADS):
            yield path, (column, dtype)
