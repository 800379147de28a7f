"""Series from the CSV files that Grafana's panels give, with or without formatting."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from engine.importing.monitoring.json_files import UnusableFileError
from engine.importing.monitoring.names import names_a_metric
from engine.importing.monitoring.series import Series
from engine.importing.run_times import Floats
from engine.spec.errors import SpecError
from engine.traces.dates import read_dates
from engine.traces.formats import USUAL
from engine.traces.mapping import is_usual, key_of

_TIME_HEADER = re.compile(r'(?:^|([,;\t|]))\s*("?)(time|timestamp) *\2\s*(?:([,;\t|])|$)', re.IGNORECASE)
_LINES_ABOVE = 10
_ROWS_EXAMINED = 30
_LONG_HEADERS = ({"series", "value"}, {"metric", "value"})
# The trace reader's own: jobs in each interval, or each job's length.
_TRACE_HEADER = re.compile(r"(n|num|(job|task|message)?[ _]?count|jobs|tasks|arrivals|duration.*|run ?time.*)", re.I)
_BLANKS = ("", "null", "undefined", "nan", "n/a", "na", "#n/a", "none", "-", "no data", "+inf", "-inf", "inf", "∞")
_CELL = r"^([-+]?(?:\d[\d.,' ]*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*(.*)$"
_TIMES = {"ns": 1e-9, "µs": 1e-6, "μs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60}
_TIMES |= {"minute": 60, "h": 3600, "hour": 3600, "d": 86_400, "day": 86_400, "week": 604_800}
_MULTIPLES = {"": 1, "K": 1e3, "k": 1e3, "M": 1e6, "Mil": 1e6, "B": 1e9, "Bil": 1e9}
_RATE = re.compile(r"(K|k|M|B|)\s*(?:[a-z]*\s*/\s*|[a-z]+p)(s|sec|m|min|h)")


@dataclass(frozen=True)
class _Table:
    headers: list[str]
    time: int
    rows: list[list[str]]
    is_marked: bool  # By the quotes or the "sep=" line that Grafana writes.
    separator: str

    def column(self, place: int) -> pl.Series:
        cells = [row[place] if place < len(row) else "" for row in self.rows]
        return pl.Series(self.headers[place], cells, pl.String).str.strip_chars()

    @property
    def others(self) -> list[int]:
        return [place for place, header in enumerate(self.headers) if header and place != self.time]

    @property
    def long(self) -> tuple[int, int] | None:
        """Where each row is one point: the columns of its series and of its value."""
        places = {self.headers[place].lower(): place for place in self.others}
        if set(places) not in _LONG_HEADERS:
            return None
        value = places.pop("value")
        return *places.values(), value  # type: ignore[return-value]


def _table(text: str) -> _Table | None:
    lines = text.split("\n", _LINES_ABOVE)
    for number, line in enumerate(lines[:_LINES_ABOVE]):
        if (match := _TIME_HEADER.search(line)) and (separator := match[1] or match[4]):
            body = io.StringIO("\n".join(lines[number:]))
            try:
                headers, *rows = csv.reader(body, delimiter=separator, skipinitialspace=True)
            except csv.Error:
                return None
            if match[3] in (names := [header.strip() for header in headers]):
                time = names.index(match[3])
                rows = [row for row in rows if len(row) > time and row[time].strip() and row != headers]
                is_marked = bool(match[2]) or lines[0].startswith("sep=")
                return _Table(names, time, rows, is_marked, separator)
    return None


def is_grafana_csv(head: str) -> bool:
    table = _table(head[: head.rfind("\n") + 1] or head)
    if table is None or not table.others:
        return False
    headers = [table.headers[place] for place in table.others]
    if table.long or any(map(names_a_metric, headers)):
        return True
    if table.headers[table.time].lower() != "time" or all(map(_TRACE_HEADER.fullmatch, headers)):
        return False
    has_durations = any(key_of(header) in USUAL["duration"].split() for header in headers)
    if not table.is_marked and (has_durations or all(map(is_usual, headers))):
        return False
    try:
        steps = np.abs(np.diff(_times(table.column(table.time).head(_ROWS_EXAMINED))[0]))
    except UnusableFileError:
        return table.is_marked and table.headers[table.time] == "Time" and not any(map(is_usual, headers))
    # One bad cell must not turn a chart into jobs, one for each row.
    are_figures = [len(_cells(table.column(place))[1]) <= len(table.rows) / 2 for place in table.others]
    # Nor must a column of remarks, unless the others are a trace's.
    is_chart = all(are_figures) or (any(are_figures) and not has_durations and not any(map(is_usual, headers)))
    # Jobs come when they will, and a chart's points come evenly.
    return is_chart and len(steps) > 1 and bool(steps.all() and np.mean(steps == np.median(steps)) > 0.7)


def read_csv(file: str, text: str) -> Iterator[Series]:
    table = _table(text)
    if table is None or not table.rows:
        raise UnusableFileError("has no rows under a header with a Time column")
    times, is_local = _times(table.column(table.time))
    if table.long:
        names, cells = map(table.column, table.long)
        groups = names.to_frame("name").with_row_index().group_by("name", maintain_order=True).agg("index")
        columns = [(times[rows], cells.gather(rows).alias(name)) for name, rows in groups.iter_rows()]
    else:
        columns = [(times, table.column(place)) for place in table.others]
    for place, (own_times, cells) in enumerate(columns):
        if is_local and len(np.unique(own_times)) < len(own_times):
            raise UnusableFileError("repeats a time, as when clocks go back; download it with Formatted data off")
        # Columns that share a legend are different series all the same.
        labels = {"column": str(place)}
        values = _values(cells, table.separator)
        yield Series(file, cells.name, labels, own_times, **values, origin="grafana", has_local_times=is_local)


def _times(texts: pl.Series) -> tuple[Floats, bool]:
    """And whether they lack a time zone."""
    numbers = texts.cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        epochs = numbers.to_numpy()
        if texts.str.contains("[eE]").any():
            raise UnusableFileError("has times that a spreadsheet has rounded; use the file as it was downloaded")
        if len(epochs) and epochs.min() < 1e8:
            raise UnusableFileError("has times that are neither dates nor epoch milliseconds")
        return (epochs / 1000 if len(epochs) and epochs.min() > 1e11 else epochs), False
    try:
        dates = read_dates(texts, None, set())
    except SpecError:
        raise UnusableFileError(
            f"has dates such as {texts[0][:40]!r}, with the day or the month first; download it with Formatted data off"
        ) from None
    if dates.has_nulls():
        raise UnusableFileError(f"has {texts.filter(dates.is_null())[0][:40]!r} for a time")
    return dates.to_numpy() / 1e6, not texts.str.contains(r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d:?\d\d)$").all()


def _cells(cells: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """Each one's number and unit, and the cells that are neither a figure nor a gap."""
    tidy = cells.str.replace_all(r"\s", " ")
    parts = tidy.str.extract_groups(_CELL).struct.rename_fields(["number", "unit"]).struct.unnest()
    return parts, cells.filter(parts["number"].is_null() & ~cells.str.to_lowercase().is_in(_BLANKS))


def _values(cells: pl.Series, separator: str) -> dict[str, Any]:
    parts, wrong = _cells(cells)
    digits = parts["number"].str.replace_all("[' ]", "")
    has_commas = digits.filter(digits.str.contains(",", literal=True))
    if has_commas.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$").all():
        if separator != "," and len(has_commas) and not digits.str.contains(r"\.|,.*,").any():
            raise UnusableFileError(f"has {has_commas[0]!r}, whose comma may mark thousands or decimals; use none")
        digits = digits.str.replace_all(",", "", literal=True)
    else:
        digits = digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    numbers = digits.cast(pl.Float64, strict=False)
    units = {text: _unit(text) for text in parts["unit"].drop_nulls().unique()}
    scales = {text: float(unit[1]) for text, unit in units.items() if unit}
    values = numbers * parts["unit"].replace_strict(scales, default=None, return_dtype=pl.Float64)
    wrong = pl.concat([wrong, cells.filter(digits.is_not_null() & values.is_null())])
    kinds = {unit[0] for unit in units.values() if unit and unit[0]}
    if len(wrong) or len(kinds) > 1:
        example = repr(wrong[0][:40]) if len(wrong) else "mixed units"
        raise UnusableFileError(f"has {example} under {cells.name[:120]!r}; download it with Formatted data off")
    is_abbreviated = any(text and text in _MULTIPLES for text in units)
    return {"values": values.to_numpy(), "unit": next(iter(kinds), None), "is_abbreviated": is_abbreviated}


def _unit(text: str) -> tuple[str | None, float] | None:
    """What it measures, and its size."""
    if text in _MULTIPLES:
        return None, _MULTIPLES[text]
    if text == "%":
        return "share", 0.01
    if seconds := _TIMES.get(text) or _TIMES.get(text.removesuffix("s")):
        return "time", seconds
    if rate := _RATE.fullmatch(text):
        return "rate", _MULTIPLES[rate[1]] / _TIMES["min" if rate[2] == "m" else rate[2]]
    return None
