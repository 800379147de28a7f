"""CSV as people save it: any usual separator, and a title above the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import polars as pl

from engine.spec.errors import spec_error
from engine.traces.mapping import UNIT_OF_WORD, is_usual, key_of
from engine.traces.tables import FAULT, ROW, TraceTable, head_lines

SEPARATORS = ",;\t|"
LINES_EXAMINED = 100
SAMPLE_BYTES = 1 << 16
MAX_COLUMNS = 2000
_FIGURE = re.compile(r"\s*[-+]?\d[\d\s.,:/TZ+eE-]*")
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
    best = _Layout((0, False, agreeing * (width > 1)), separator, [""] * width, 0)
    for place, (row, line) in enumerate(rows):
        if len(row) > MAX_COLUMNS:
            raise spec_error((), f"line {line:,} has more than {MAX_COLUMNS:,} columns")
        figures = sum(bool(_FIGURE.fullmatch(cell)) for cell in row)
        if figures and place > 10 and best.lines_above:
            break
        known = sum(is_usual(cell) or key_of(cell) in wanted for cell in row if cell)
        if figures and known < figures + 2:
            continue
        below, line_below = rows[place + 1] if place + 1 < len(rows) else ([], 0)
        merit = (known, len(row) == width > 1 and bool(below), agreeing * (width > 1), sum(map(bool, row)))
        if merit > best.merit and (known or below):
            units = [cell.strip("()[]").casefold() for cell in below]
            if any(unit in UNIT_OF_WORD for unit in units) and not any(map(_FIGURE.fullmatch, below)):
                units += [""] * len(row)
                row = [f"{a} ({b})" if b in UNIT_OF_WORD else a for a, b in zip(row, units, strict=False)]
                line = line_below
            best = _Layout(merit, separator, row, line)
    return best


class CsvTable(TraceTable):
    title = "CSV"

    def __init__(self, content: bytes, wanted: Sequence[str]) -> None:
        lines, keys = head_lines(content, LINES_EXAMINED), set(map(key_of, wanted))
        present = [separator for separator in SEPARATORS if any(separator in line for line in lines)] or ","
        layout = max((_layout(lines, separator, keys) for separator in present), key=lambda each: each.merit)
        self.content, self._separator, self._above = content, layout.separator, layout.lines_above
        self._is_padded = any(f'{layout.separator} "' in line for line in lines)
        self.has_decimal_commas = layout.separator == ";"
        self.names = []
        for number, name in enumerate(layout.names, start=1):
            name = " ".join(name.replace("\0", "").split())[:100]
            self.names.append(f"{name} {number}" if name in self.names else name or f"column {number}")

    def read_as(self, names: Sequence[str], types: Mapping[str, pl.DataType]) -> pl.DataFrame:
        with suppress(pl.exceptions.PolarsError):
            if not self._is_padded:
                first = self._scan(self.content[:SAMPLE_BYTES].rpartition(b"\n")[0], self._above).collect()
                plain = {n: t for n, t in types.items() if first[n].cast(t, strict=False).count() == first[n].count()}
                return self._select(self._scan(self.content, self._above, plain), names)
        return self.read(names)

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        try:
            if not self._is_padded:
                return self._select(self._scan(self.content, self._above), names)
        except pl.exceptions.PolarsError:
            pass
        # Polars takes only strict quoting. The standard library is slower, takes more, and can say where it fails.
        tidy = io.StringIO()
        csv.writer(tidy, delimiter=self._separator).writerows(row for row, _ in self._records())
        return self._select(self._scan(tidy.getvalue().encode(), 0), names)

    def _scan(self, content: bytes, above: int, types: Mapping[str, pl.DataType] | None = None) -> pl.LazyFrame:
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

    def _select(self, rows: pl.LazyFrame, names: Sequence[str]) -> pl.DataFrame:
        frame = rows.select(pl.nth([self.names.index(name) for name in names]), FAULT).collect().with_row_index(ROW)
        if frame[FAULT].null_count() < frame.height:
            frame = frame.with_columns(
                pl.when(pl.col(FAULT).str.strip_chars() != "").then(pl.lit(_TOO_WIDE)).alias(FAULT)
            )
        # Telling an empty row from one that lacks only these columns takes them all, so do it only if need be.
        if len(self.names) == 1 or any(frame[name].null_count() for name in names):
            is_blank = pl.all_horizontal(pl.exclude(ROW).cast(pl.String).str.strip_chars().fill_null("") == "")
            if frame.select(is_blank.any()).item():
                frame = frame.filter(~rows.select(is_blank).collect().to_series())
        return frame

    def _records(self) -> Iterator[tuple[list[str], int]]:
        """Each record, and the line on which it begins."""
        text = io.TextIOWrapper(io.BytesIO(self.content), "utf-8", newline="\n")
        lines = (line.replace("\r", "") for line in islice(text, self._above, None))
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = self._above + 1
        try:
            for row in reader:
                yield row, line
                line = self._above + reader.line_num + 1
        except csv.Error:
            raise spec_error(
                (), f"line {line:,} has a quotation mark that is not closed where its field ends"
            ) from None

    def lines(self, rows: Sequence[int]) -> list[int]:
        if not rows or b'"' not in self.content:
            return [self._above + row + 1 for row in rows]
        wanted = set(rows)
        return [line for row, (_, line) in enumerate(islice(self._records(), rows[-1] + 1)) if row in wanted]
