"""CSV as people save it: any usual separator, and a title above the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.content import Content
from engine.traces.mapping import UNIT_OF_WORD, is_usual, key_of
from engine.traces.tables import FAULT, ROW, ROWS_SAMPLED, TraceTable, Types, fresh, head_lines

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "spaces": " "}
LINES_EXAMINED = 100
SAMPLE_BYTES = 1 << 16
MAX_COLUMNS = 2000
MAX_LINES_A_RECORD = 2000
_FIGURE = re.compile(r"\s*[-+]?\d[\d\s.,:/TZ+eE-]*")
# In a table whose columns are set apart by spaces. A single space within a date and time, or before a unit, is none.
_REMARK = r"^\s*([;#].*|[-=\s]*)$"
_WITHIN_A_CELL = r"(\d[-/.]\d\d(?:\d\d)?) (\d\d?:\d\d)|(\S) (\(|(?:[AP]M|UTC|ms|s|min|by \d+)(?:\s|$))"
_TIME = re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d")
_RULE = re.compile(r"[-=+|:\s]{3,}")
_TOO_WIDE = "has more fields than the header"

csv.field_size_limit(2**31 - 1)  # A job's arguments can be long.


@dataclass(frozen=True)
class _Layout:
    merit: tuple[int, ...]
    separator: str
    names: list[str]
    lines_above: int  # Those before the first record.


def _layout(lines: list[str], separator: str, wanted: set[str]) -> _Layout:
    """The header is the row of words with the most familiar names, or else the first that is as wide as the data."""
    reader = csv.reader((line.replace("\r", "") for line in lines), delimiter=separator, skipinitialspace=True)
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader if "".join(row).strip()]
    width, agreeing = max(Counter(len(row) for row, _ in rows).items(), key=lambda pair: pair[::-1], default=(1, 0))
    # With no header, the right separator is the one that sets most figures apart.
    apart = sum(bool(_FIGURE.fullmatch(cell)) for row, _ in rows for cell in row) * (width > 1)
    best = _Layout((0, False, agreeing * (width > 1), 0, apart), separator, [""] * width, 0)
    for place, (row, line) in enumerate(rows):
        if len(row) > MAX_COLUMNS:
            raise spec_error((), f"line {line:,} has more than {MAX_COLUMNS:,} columns")
        figures = sum(bool(_FIGURE.fullmatch(cell)) for cell in row)
        if figures and place > 10 and best.lines_above:
            break
        known = sum(is_usual(cell) or key_of(cell) in wanted for cell in row if cell)
        if (figures and known < figures + 2) or (not known and _TIME.search(" ".join(row))):
            continue
        below, line_below = rows[place + 1] if place + 1 < len(rows) else ([], 0)
        merit = (known, len(row) == width > 1 and bool(below), agreeing * (width > 1), sum(map(bool, row)), apart)
        if merit > best.merit and (known or below):
            units = [cell.strip("()[]").casefold() for cell in below]
            if any(unit in UNIT_OF_WORD for unit in units) and not any(map(_FIGURE.fullmatch, below)):
                units += [""] * len(row)
                row = [f"{a} ({b})" if b in UNIT_OF_WORD else a for a, b in zip(row, units, strict=False)]
                line = line_below
            elif _RULE.fullmatch("".join(below)):
                line = line_below
            best = _Layout(merit, separator, row, line)
    return best


def _merit(layout: _Layout, is_spaced: bool) -> tuple[int, ...]:
    """Spaces also stand between the words of a name, so they must set apart the rows' cells as well."""
    return (
        layout.merit if not is_spaced or (layout.merit[2] > 1 and (layout.merit[1] or not layout.lines_above)) else ()
    )


def _end_of_records(block: bytes, above: int) -> int:
    """A quoted field may hold line ends, so a block's last lines may belong to a record that goes on in the next."""
    first, end = 0, len(block)
    for _ in range(above):
        first = block.find(b"\n", first) + 1
    is_open = b'"' in block and block.count(b'"', first) % 2
    for _ in range(MAX_LINES_A_RECORD):
        if not is_open:
            return end
        if not (start := block.rfind(b"\n", first, end - 1) + 1):
            break
        is_open, end = not block.count(b'"', start, end) % 2, start
    return len(block)  # It was a stray one.


class _OpenQuoteError(Exception):
    """With its line in the block."""


def _tabbed(lines: pl.Series, gap: str) -> pl.Series:
    """Lines whose columns are set apart by spaces, with tabs in their place."""
    lines = lines.str.replace(_REMARK, "").str.strip_chars().str.replace_all(_WITHIN_A_CELL, "${1}${3}\x1f${2}${4}")
    return lines.str.replace_all(gap, "\t").str.replace_all("\x1f", " ")


class CsvTable(TraceTable):
    title = "CSV"

    def __init__(self, content: Content, wanted: Sequence[str], separator: str | None) -> None:
        lines, keys = head_lines(content.head, LINES_EXAMINED), set(map(key_of, wanted))
        separator = "comma" if content.is_workbook else separator
        tried = (
            [SEPARATORS[separator]] if separator else [s for s in ",;\t|" if any(s in line for line in lines)] or [","]
        )
        layouts = {("", each): _layout(lines, each, keys) for each in tried if each != " "}
        if separator == "spaces" or not (separator or max(each.merit[2] for each in layouts.values()) > len(lines) / 2):
            for gap in r"\s{2,}|\t", r"\s+":
                layouts[gap, "\t"] = _layout(_tabbed(pl.Series(lines), gap).to_list(), "\t", keys)
        self._gap, _ = best = max(layouts, key=lambda each: _merit(layouts[each], bool(each[0]) and not separator))
        layout = layouts[best]
        self._content, self._separator, self._above = content, layout.separator, layout.lines_above
        self._is_padded = not self._gap and any(f'{layout.separator} "' in line for line in lines)
        self.has_decimal_commas = layout.separator == ";"
        self.title = "Workbook" if content.is_workbook else self.title
        self.names = []
        for number, name in enumerate(layout.names, start=1):
            name = " ".join(name.replace("\0", "").split())[:100]
            self.names.append(f"{name} {number}" if name in self.names else name or f"column {number}")
        self._block_rows: list[int] = []  # How many each block had, with the empty ones.

    def _blocks(self, size: int | None = None) -> Iterator[tuple[bytes, int]]:
        """Whole records, and how many lines above them are none."""
        rest, above = b"", self._above
        for block in self._content.blocks(size):
            if self._gap:
                block = (_tabbed(pl.read_lines(block)["line"], self._gap).str.join("\n").item() + "\n").encode()
            block = rest + block
            end = _end_of_records(block, above)
            yield block[:end], above
            rest, above = block[end:], 0
        if rest:
            yield rest, 0

    def sample(self) -> pl.DataFrame:
        with suppress(pl.exceptions.PolarsError, _OpenQuoteError):
            block, above = next(self._blocks(SAMPLE_BYTES))
            return self._read(block, above, self.names, {})[0].drop(ROW, FAULT).head(ROWS_SAMPLED)
        return pl.DataFrame()

    def batches(self, names: Sequence[str], types: Types) -> Iterator[pl.DataFrame]:
        self._block_rows = []
        for block, above in self._blocks():
            try:
                frame, count = self._read(block, above, names, types)
            except _OpenQuoteError as error:
                before = sum(each.count(b"\n") for each, _ in islice(self._blocks(), len(self._block_rows)))
                raise spec_error(
                    (), f"line {before + error.args[0]:,} has a quotation mark that is not closed where its field ends"
                ) from None
            yield frame.with_columns(pl.col(ROW) + sum(self._block_rows))
            self._block_rows.append(count)

    def _read(self, block: bytes, above: int, names: Sequence[str], types: Types) -> tuple[pl.DataFrame, int]:
        if not self._is_padded:
            with suppress(pl.exceptions.PolarsError):
                first = self._scan(block[:SAMPLE_BYTES].rpartition(b"\n")[0], above).select(*types).collect()
                fits = [
                    n for n, t in types.items() if first[n].cast(fresh(t), strict=False).count() == first[n].count()
                ]
                plain = {name: fresh(types[name]) for name in fits}
                return self._select(self._scan(block, above, plain), names)
            with suppress(pl.exceptions.PolarsError):
                return self._select(self._scan(block, above), names)
        # Polars takes only strict quoting. The standard library is slower, takes more, and can say where it fails.
        tidy = io.StringIO()
        csv.writer(tidy, delimiter=self._separator).writerows(row for row, _ in self._records(block, above))
        return self._select(self._scan(tidy.getvalue().encode(), 0), names)

    def _scan(self, content: bytes, above: int, types: Types | None = None) -> pl.LazyFrame:
        return pl.scan_csv(
            content,
            has_header=False,
            separator=self._separator,
            skip_lines=above,
            schema={name: (types or {}).get(name, pl.String()) for name in (*self.names, FAULT)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )

    def _select(self, rows: pl.LazyFrame, names: Sequence[str]) -> tuple[pl.DataFrame, int]:
        frame = rows.select(pl.nth([self.names.index(name) for name in names]), FAULT).collect().with_row_index(ROW)
        if frame[FAULT].null_count() < frame.height:
            frame = frame.with_columns(
                pl.when(pl.col(FAULT).str.strip_chars() != "").then(pl.lit(_TOO_WIDE)).alias(FAULT)
            )
        # Telling an empty row from one that lacks only these columns takes them all, so do it only if need be.
        has_blanks = [frame[name].null_count() > 0 for name in names]
        is_full = any(
            not blanks and frame[name].dtype.is_numeric() for name, blanks in zip(names, has_blanks, strict=True)
        )
        if len(self.names) == 1 or (any(has_blanks) and not is_full):
            is_blank = pl.all_horizontal(pl.exclude(ROW).cast(pl.String).str.strip_chars().fill_null("") == "")
            if frame.select(is_blank.any()).item():
                return frame.filter(~rows.select(is_blank).collect().to_series()), frame.height
        return frame, frame.height

    def _records(self, block: bytes, above: int) -> Iterator[tuple[list[str], int]]:
        """Each record, and the line of the block on which it begins."""
        text = io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="\n")
        lines = (line.replace("\r", "") for line in islice(text, above, None))
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = above + 1
        try:
            for row in reader:
                yield row, line
                line = above + reader.line_num + 1
        except csv.Error:
            raise _OpenQuoteError(line) from None

    def lines(self, rows: Sequence[int]) -> list[int]:
        found, first, before = list[int](), 0, 0
        for count, (block, above) in zip(self._block_rows if rows else (), self._blocks(), strict=False):
            wanted = [row - first for row in rows if first <= row < first + count]
            lines = [above + row + 1 for row in wanted]
            if wanted and b'"' in block:
                with suppress(_OpenQuoteError):
                    starts = [line for _, line in islice(self._records(block, above), wanted[-1] + 1)]
                    lines = [starts[min(row, len(starts) - 1)] for row in wanted]
            found += [before + line for line in lines]
            first, before = first + count, before + block.count(b"\n")
            if first > rows[-1]:
                break
        return found
