"""The tables that are not text: a workbook's sheets, and Parquet."""

from typing import IO

import fastexcel
import polars as pl

from engine.spec.errors import spec_error, unknown

PARQUET_ROWS_AS_TEXT = 1_000_000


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


def parquet_as_csv(stream: IO[bytes]) -> bytes:
    try:
        rows = pl.scan_parquet(stream).select(~pl.selectors.nested() & ~pl.selectors.binary())
        return rows.head(PARQUET_ROWS_AS_TEXT).cast(pl.String).collect().write_csv().encode()
    except pl.exceptions.PolarsError:
        raise spec_error((), "the file cannot be read as Parquet") from None
