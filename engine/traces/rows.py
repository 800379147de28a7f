"""Tables of whole numbers that grow batch by batch, for files of many millions of rows.

They are NumPy's and not Polars', whose allocator keeps what is freed, and which would store a column of nulls in full.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.traces.history import UNKNOWN
from engine.traces.tables import ROW

NULL = np.iinfo(np.int64).min  # Times and ids may be negative, so UNKNOWN will not do for them.
STEP = 1 << 20
COLUMNS_AT_ONCE = 2  # Reordering one mostly waits for memory.
FIRST_ROOM = 1 << 25  # Rows, once there is a second batch.
_COLUMNS: dict[str, tuple[type[np.generic], int]] = {
    **dict.fromkeys(("arrival", "ready", "start", "due", "id", "key", "parent", "group"), (np.int64, NULL)),
    **dict.fromkeys(("number", "type", "queue", "worker", "count", "job", ROW), (np.int32, UNKNOWN)),
    **dict.fromkeys(("timed_out", "partial", "is_listed"), (np.bool_, False)),
    **dict.fromkeys(("state", "outcome"), (np.int8, 0)),
    "duration": (np.int64, UNKNOWN),
    "failures": (np.int32, 0),
}


class Rows:
    """A column that has no value takes no memory, and reads as blanks."""

    def __init__(self) -> None:
        self._columns: dict[str, NDArray[Any]] = {}
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self._columns:
            return self._columns[name][: self._length]
        dtype, blank = _COLUMNS[name]
        return np.broadcast_to(np.array(blank, dtype), self._length)

    def __setitem__(self, name: str, column: NDArray[Any]) -> None:
        self._columns[name] = column

    def get(self, name: str) -> NDArray[Any] | None:
        return self[name] if name in self._columns else None

    def own(self, name: str) -> NDArray[Any]:
        """The column, to write to."""
        if name not in self._columns:
            self._columns[name] = self[name].copy()
        return self[name]

    def drop(self, *names: str) -> None:
        for name in names:
            self._columns.pop(name, None)

    def append(self, frame: pl.DataFrame) -> None:
        columns = {}
        for column in frame:
            if column.any() if column.dtype == pl.Boolean else column.null_count() < len(column):
                blank = _COLUMNS[column.name][1]
                filled = column.cast(pl.Int64).fill_null(int(blank)) if column.null_count() else column
                columns[column.name] = filled.to_numpy()
        self._write(columns, frame.height)

    def extend(self, columns: dict[str, NDArray[Any]]) -> None:
        """As `append`, but an empty table takes over the arrays themselves."""
        length = len(next(iter(columns.values())))
        if self._length:
            self._write(columns, length, has_room=False)
        else:
            self._columns, self._length = columns, length

    def _write(self, columns: dict[str, NDArray[Any]], length: int, has_room: bool = True) -> None:
        start, end = self._length, self._length + length
        for name in {*self._columns, *columns}:
            dtype, blank = _COLUMNS[name]
            if len(self._columns.get(name, ())) < end:
                # Pages that are never written to take no memory.
                longer = np.empty(max(2 * end, min(64 * end, FIRST_ROOM)) if start and has_room else end, dtype)
                longer[:start] = self[name]
                self._columns[name] = longer
            self._columns[name][start:end] = columns.pop(name, blank)
        self._length = end

    def take(self, index: NDArray[Any]) -> None:
        """Keep the rows of a mask, or those of a list of places in its order."""
        length = int(np.count_nonzero(index)) if index.dtype == np.bool_ else len(index)
        if index.dtype != np.bool_ or length < self._length:

            def keep(name: str) -> None:
                self._columns[name] = self[name][index] if index.dtype == np.bool_ else self[name].take(index)

            with ThreadPoolExecutor(COLUMNS_AT_ONCE) as pool:
                list(pool.map(keep, list(self._columns)))
            self._length = length

    def frame(self, places: NDArray[np.intp], names: Iterable[str]) -> pl.DataFrame:
        """Some of the rows, each with its "place"."""
        columns = [pl.Series("place", places)]
        for name in names:
            column, blank = pl.Series(name, self[name][places]), _COLUMNS[name][1]
            columns.append(column.set(column == blank, None) if blank else column)
        return pl.DataFrame(columns)


def steps(length: int) -> list[slice]:
    """For a pass whose temporary arrays should stay small."""
    return [slice(start, start + STEP) for start in range(0, length, STEP)]


def is_sorted(column: NDArray[Any]) -> bool:
    return bool((column[1:] >= column[:-1]).all())


def order_of(column: NDArray[np.int32]) -> NDArray[np.int64]:
    """A stable `argsort`. NumPy sorts values several times as fast as places, so each value carries its place."""
    keys = column.astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    keys &= 2**32 - 1
    return keys


def parts_by_id(places: NDArray[np.intp], ids: NDArray[np.int64]) -> Iterable[NDArray[np.intp]]:
    """`places` in parts small enough to work on, with the rows of one id in the same part."""
    count = len(places) // STEP + 1
    part = np.empty(len(places), np.int16)
    for step in steps(len(places)):
        part[step] = pl.Series(ids[places[step]]).hash().to_numpy() % count
    return (places[part == number] for number in range(count))


def repeated(ids: NDArray[np.int64]) -> NDArray[np.intp]:
    """The places of the ids that occur more than once."""
    if (ids[1:] > ids[:-1]).all():
        return np.empty(0, np.intp)
    ordered = np.sort(ids)
    repeats = pl.Series(ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != NULL)]).unique()
    del ordered
    return np.flatnonzero(pl.Series(ids).is_in(repeats.implode()).to_numpy()) if len(repeats) else np.empty(0, np.intp)
