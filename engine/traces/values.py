"""Turns each role's text into values, keeping account of the rows that fail and of what had to be assumed."""

import re
from typing import Any, cast

import numpy as np
import polars as pl

from engine.spec.errors import spec_error
from engine.spec.trace import TraceMapping
from engine.traces.clock import DAY, following, over_midnight
from engine.traces.dates import LATEST_US, read_dates
from engine.traces.mapping import Columns, key_of, unit_in
from engine.traces.numbers import MICROSECONDS_IN, SHORT_CLOCK, Numbers, tidy
from engine.traces.remarks import Remarks
from engine.traces.tables import FAULT, ROW
from engine.traces.trace import MAX_US
from engine.units import show_time

SAMPLE = 1000
EARLIEST_EPOCH_US = 631_152_000 * 10**6  # 1990
EPOCH_UNITS = ("s", "ms", "us", "ns")
YEAR = 365 * 86_400
SPREADSHEET_DAYS = (36_526, 55_000)  # 2000 to 2050
# Whole numbers this large are as likely to be milliseconds as seconds.
DOUBTFUL_TIME, DOUBTFUL_DURATION = 100_000, 100
OWN_NAMES = ("at", "arrival")  # Of times that were written for this program.
_NEVER = r"^(0(\.0+)?|-1|unknown|000[01]-0[01]-0[01].*)$|\b19(69|70)\b"


def _sample(texts: pl.Series) -> pl.Series:
    texts = texts.drop_nulls()
    return texts.gather_every(len(texts) // SAMPLE + 1)


def _as_epoch(numbers: pl.Series) -> pl.Series:
    """Each by its own size, as one export can mix seconds and milliseconds."""
    number, (low, high) = pl.first(), _ends(numbers)
    for size in map(MICROSECONDS_IN.__getitem__, EPOCH_UNITS):
        if low * size >= EARLIEST_EPOCH_US and high * size <= LATEST_US:
            return numbers * size
    scaled = (number * MICROSECONDS_IN[unit] for unit in EPOCH_UNITS)
    choices = (pl.when(us.is_between(EARLIEST_EPOCH_US, LATEST_US)).then(us) for us in scaled)
    return numbers.to_frame("number").select(pl.coalesce(choices)).to_series()


def _is_whole(numbers: pl.Series) -> bool:
    return (numbers == numbers.floor()).all()


def _ends(numbers: pl.Series) -> tuple[float, float]:
    return cast(float, numbers.min() or 0), cast(float, numbers.max() or 0)


def _span(numbers: pl.Series) -> float:
    low, high = _ends(numbers)
    return high - low


def _median(numbers: pl.Series) -> float:
    return numbers.cast(pl.Float64).quantile(0.5) or 0


class Values:
    """Reads a file's batches in turn, and keeps to what the earlier ones showed.

    Every series that it gives has a value or a null for each row of `frame`. Times are whole microseconds.
    """

    def __init__(self, columns: Columns, mapping: TraceMapping, decimal: str | None, remarks: Remarks) -> None:
        self.columns, self.mapping, self.remarks = columns, mapping, remarks
        self.filled: set[str] = set()  # The columns in which there was a value.
        self.settled: dict[str, Any] = {}  # What is judged once, by the first batch that can tell.
        self.met_failed = False  # Whether any status was among those that the user gave as failures.
        self._numbers = Numbers(mapping.decimal, decimal)
        self._date_orders: set[str] = set()
        self._counts_milliseconds = False
        self._plain_times: dict[str, tuple[float, float]] = {}  # By column: the least and the greatest.
        self._last_time_of_day: int | None = None
        self._empty: dict[type[pl.DataType], pl.Series] = {}

    def load(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self.filled |= {column.name for column in frame if column.null_count() < len(column)}
        self._faults = [frame.select(ROW, FAULT).drop_nulls()]
        self._times: list[pl.Series] = []  # Those read so far, the latest first.

    def has(self, role: str) -> bool:
        """In this batch or an earlier one."""
        return not self.filled.isdisjoint(self.columns.by_role.get(role, ()))

    def name(self, role: str) -> str:
        return self.columns.by_role[role][0]

    def skip(self, rows: pl.Series, reason: str) -> None:
        self._faults.append(pl.DataFrame({ROW: rows}).with_columns(pl.lit(reason).alias(FAULT)))

    def usable(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Without the batch's faulty rows, each of which is skipped for the first reason found."""
        if not (found := [faults for faults in self._faults if faults.height]):
            return rows
        self.remarks.skip(faults := pl.concat(found).unique(ROW, keep="first"))
        return rows.filter(~pl.col(ROW).is_in(faults[ROW].implode()))

    def text(self, role: str) -> pl.Series:
        return self._first(self.texts(role), pl.String)

    def time(self, role: str) -> pl.Series:
        found = [self._checked(each, self._time(each), "time") for each in self.texts(role)]
        self._times = found + self._times
        return self._first(found, pl.Int64)

    def count(self, role: str) -> pl.Series:
        counts = [(each, self._numbers.plain(each)) for each in self.texts(role)]
        whole = [(each, count.set((count != count.floor()) | (count > 1e9), None)) for each, count in counts]
        return self._first([self._checked(each, count, "count") for each, count in whole], pl.Int64)

    def duration(self, role: str, measured_us: pl.Series | None = None) -> pl.Series:
        """`measured_us` is end minus start, which tells the unit if nothing else does."""
        found = [self._checked(each, self._duration(each, measured_us), "duration") for each in self.texts(role)]
        return self._first(found, pl.Int64)

    def texts(self, role: str) -> list[pl.Series]:
        columns = [self.frame[name] for name in self.columns.by_role.get(role, ())]
        if self.has(f"{role}_day"):
            days = self.text(f"{role}_day").cast(pl.String).str.replace(r"([ T]00:00(:00(\.0+)?)?)?\s*$", " ")
            columns = [(days + columns[0].cast(pl.String).str.strip_chars()).alias(columns[0].name)]
        elif role == "arrival" and self.has("count") and columns and columns[0].dtype == pl.String:
            # Counts for whole days have no time of day.
            columns = [columns[0].str.replace(r"^\s*(\w+[-/.]\w+[-/.]\d+)\s*$", "${1} 00:00")]
        return [column for column in columns if column.null_count() < len(column)]

    def _first(self, columns: list[pl.Series], dtype: type[pl.DataType]) -> pl.Series:
        first, *others = columns or [self.nulls(dtype)]
        for other in others:
            first = first.zip_with(first.is_not_null(), other)
        return first

    def nulls(self, dtype: type[pl.DataType]) -> pl.Series:
        if dtype not in self._empty or len(self._empty[dtype]) < self.frame.height:
            self._empty[dtype] = pl.repeat(None, self.frame.height, dtype=dtype, eager=True)
        return self._empty[dtype].head(self.frame.height)

    def _checked(self, texts: pl.Series, values: pl.Series, what: str) -> pl.Series:
        lowest, (low, high) = -MAX_US if what == "time" else 0, _ends(values)
        if low < lowest or high > MAX_US:
            values = values.set(~values.is_between(lowest, MAX_US), None)
        if values.null_count() > texts.null_count():
            places = (values.is_null() & texts.is_not_null()).arg_true()
            unread = tidy(texts.gather(places))
            is_bad = unread.is_not_null() & (what != "time" or not texts.dtype.is_temporal())
            if what == "time":
                is_bad &= ~unread.str.contains(_NEVER)
            self.skip(self.frame[ROW].gather(places.filter(is_bad)), f'has no readable {what} in "{texts.name}"')
        if values.null_count() or not values.dtype.is_float():
            return values.round().cast(pl.Int64)
        return pl.Series(np.rint(values.to_numpy(), out=np.empty(len(values), np.int64), casting="unsafe"))

    def _time(self, texts: pl.Series) -> pl.Series:
        if isinstance(texts.dtype, pl.Datetime):
            times = texts.dt.epoch("us")
            times = times.set(times > LATEST_US, None) if _ends(times)[1] > LATEST_US else times
            return self._without_never(times)
        sample = _sample(texts)
        figures = self._numbers.plain(sample).drop_nulls()
        if 2 * len(figures) <= len(sample):
            sample = tidy(sample).drop_nulls()
            if 2 * self._numbers.with_units(sample).count() > len(sample):
                times = self._numbers.with_units(texts)
                return self._dated(times) if sample.str.contains(":").any() and _ends(times)[1] < DAY else times
            if len(figures) <= read_dates(sample, "dmy", set()).count():
                return self._without_never(read_dates(texts, self.mapping.date_order, self._date_orders))
        if (figures <= 0).any() and self._has_dates():
            figures = figures.filter(figures > 0)
        numbers, as_epoch = self._numbers.plain(texts), _as_epoch(figures).drop_nulls()
        if figures.is_empty() and self._has_dates():
            return _as_epoch(numbers)
        is_epoch = 2 * len(as_epoch) > len(figures) and _span(as_epoch) < 20 * YEAR * 1e6
        if unit := self.mapping.time_unit or unit_in(texts.name):
            times = numbers * MICROSECONDS_IN[unit]
            is_epoch = is_epoch and _median(figures) * MICROSECONDS_IN[unit] >= EARLIEST_EPOCH_US
            return times.set(times < EARLIEST_EPOCH_US, None) if is_epoch else times
        if is_epoch:
            self._counts_milliseconds |= _median(figures) > LATEST_US / 1e6
            return _as_epoch(numbers)
        self._assume_seconds(texts.name, figures)
        return numbers * 1e6

    def _without_never(self, times: pl.Series) -> pl.Series:
        """Among real dates, the first day of 1970 is a zero that stands for "never"."""
        return times.set(times < DAY, None) if _ends(times)[0] < DAY and self._has_dates(times) else times

    def _has_dates(self, *more: pl.Series) -> bool:
        return any(_ends(times)[1] > EARLIEST_EPOCH_US for times in (*more, *self._times))

    def _dated(self, times: pl.Series) -> pl.Series:
        if self._times:
            return following(times, self._first(self._times, pl.Int64))
        given = times.drop_nulls().round().cast(pl.Int64).to_numpy()
        dated = over_midnight(given)
        if self._last_time_of_day is not None:
            dated = dated + round((self._last_time_of_day - int(dated[0])) / DAY) * DAY
        self._last_time_of_day = int(dated[-1])
        if (dated != given).any() or (np.diff(given) < -DAY / 24).any():
            days = "cross midnight" if (dated != given).any() else "be of one day"
            self.remarks.note("", f"The times have no date, and were taken to {days}.", about="days")
        return times.scatter(times.is_not_null().arg_true(), dated)

    def _assume_seconds(self, name: str, figures: pl.Series) -> None:
        ends = [*_ends(figures), *self._plain_times.get(name, ())]
        self._plain_times[name] = min(ends), max(ends)
        span, low, high = max(ends) - min(ends), *SPREADSHEET_DAYS
        is_ours = key_of(name) in OWN_NAMES
        has_scale = self.has("duration") or self.has("end")
        if span > 2 * YEAR or (span >= DOUBTFUL_TIME and _is_whole(figures) and not is_ours and not has_scale):
            raise spec_error(
                ("time_unit",),
                f'the numbers in "{name}" name no unit: as "s" they span {show_time(span)}, and as "ms" '
                f"{show_time(span / 1000)}; say which it is",
            )
        if low <= min(ends) and max(ends) <= high and span < 400 and not is_ours and not _is_whole(figures):
            raise spec_error(
                ("time_unit",), f'the numbers in "{name}" may be a spreadsheet\'s days or seconds; say "d" or "s"'
            )
        if not is_ours:
            self.remarks.note("time_unit", "The times are numbers with no unit, and were read as seconds.")

    def _duration(self, texts: pl.Series, measured_us: pl.Series | None) -> pl.Series:
        if isinstance(texts.dtype, pl.Duration):
            return texts.dt.total_microseconds()
        numbers = self._numbers.plain(texts)
        durations = numbers
        if numbers.null_count() < len(numbers):
            if (about := f"unit of {texts.name}") not in self.settled:
                self.settled[about] = self._duration_unit(texts.name, numbers, measured_us)
            durations = numbers * MICROSECONDS_IN[self.settled[about]]
        if numbers.null_count() > texts.null_count():
            rest = (numbers.is_null() & texts.is_not_null()).arg_true()
            durations = durations.scatter(
                rest, self._numbers.with_units(texts.gather(rest), self._short(texts, measured_us))
            )
        return durations

    def _short(self, texts: pl.Series, measured_us: pl.Series | None) -> str:
        """The unit in which a duration such as "01:30" ends."""
        texts = texts.cast(pl.String)
        name, parts = texts.name, texts.str.strip_chars().str.extract_groups(SHORT_CLOCK).struct.unnest()
        is_doubtful = parts["1"].is_not_null() & parts["3"].is_null()
        if not is_doubtful.any() or (about := f"clock of {name}") in self.settled:
            return str(self.settled.get(f"clock of {name}", "s"))
        unit = self.mapping.duration_unit or {"s": "s", "m": "min"}.get(
            re.sub(r".*[hm]:([ms])+\W*$", r"\1", name.lower())
        )
        # Clocks with hours or with fractions beside it, as Slurm and spreadsheets write them, end in seconds.
        if not unit and (parts["3"].count() or texts.str.contains(r":.*:").any()):
            unit = "s"
        if not unit and measured_us is not None:
            ratio = _median((measured_us / self._numbers.with_units(texts, "s")).drop_nans())
            unit = "s" if 0.5 < ratio < 2 else "min" if 30 < ratio < 120 else None
        if not unit:
            raise spec_error(
                ("duration_unit",),
                f'"{texts.filter(is_doubtful)[0][:20]}" ({name}) may be minutes and seconds, or hours and minutes; '
                'say the unit in which it ends: "s" or "min"',
            )
        self.settled[about] = unit
        return unit

    def _duration_unit(self, name: str, numbers: pl.Series, measured_us: pl.Series | None) -> str:
        mapping, format = self.mapping, self.columns.format
        if unit := mapping.duration_unit or unit_in(name) or (format and format.duration_unit):
            return unit
        if measured_us is not None and (ratio := _median(_sample(measured_us / numbers).drop_nans())):
            for unit, size in MICROSECONDS_IN.items():
                if 0.5 < ratio / size < 2:
                    return unit
        if mapping.time_unit and mapping.time_unit != "d":
            return mapping.time_unit
        sample = _sample(numbers)
        in_time_unit = any(unit_in(each) in ("ms", "us", "ns") for each in self.columns.by_role.get("arrival", ()))
        if (self._counts_milliseconds or in_time_unit) and _is_whole(sample) and _median(sample) >= DOUBTFUL_DURATION:
            raise spec_error(
                ("duration_unit",),
                f'the times count fractions of a second, but "{name}" names no unit; say "ms", "s" or another',
            )
        self.remarks.note("duration_unit", f'"{name}" names no unit, and was read as seconds.')
        return "s"
