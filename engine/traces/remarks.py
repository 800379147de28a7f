"""What reading has to say of its files: notes on what was assumed, and the rows that could not be used."""

from collections import Counter

import polars as pl

from engine.traces.report import Note
from engine.traces.tables import FAULT, ROW
from engine.units import counted

ROWS_LISTED = 100
LATE = "which hides the time spent waiting and flattens bursts."


class Remarks:
    def __init__(self) -> None:
        self._notes: dict[object, Note | tuple[str, str, str, str]] = {}
        self._counts: Counter[object] = Counter()
        self.skipped = 0
        self.first_skipped: list[tuple[int, str]] = []  # Each one's ROW and reason, in order.

    def note(self, option: str, message: str, about: str = "") -> None:
        """Of the notes `about` one thing, the first is kept."""
        self._notes.setdefault((option, about or message), Note(option=option, message=message))

    def count(self, option: str, before: str, number: int, noun: str, after: str) -> None:
        """A note with a number in it, which is summed over the batches."""
        if number:
            key = option, before, noun, after
            self._notes[key] = key
            self._counts[key] += number

    def stands_in(self, jobs: int, what: str) -> None:
        self.count("arrival", "For ", jobs, "job", f" the arrival is taken from {what}, {LATE}")

    def skip(self, faults: pl.DataFrame) -> None:
        """Rows that have not been skipped before, each with its ROW and FAULT."""
        self.skipped += faults.height
        self.first_skipped = sorted(
            [*self.first_skipped, *faults.select(ROW, FAULT).bottom_k(ROWS_LISTED, by=ROW).rows()]
        )
        del self.first_skipped[ROWS_LISTED:]

    def without(self, rows: pl.DataFrame, reasons: dict[str, pl.Expr]) -> pl.DataFrame:
        """Skips the rows for which any of the reasons holds, and gives the others."""
        for reason, holds in reasons.items():
            if (is_so := rows.select(holds).to_series()).any():
                self.skip(rows.filter(is_so).with_columns(pl.lit(reason).alias(FAULT)))
                rows = rows.filter(~is_so.fill_null(False))
        return rows

    @property
    def notes(self) -> list[Note]:
        return [
            each
            if isinstance(each, Note)
            else Note(option=each[0], message=each[1] + counted(self._counts[key], each[2]) + each[3])
            for key, each in self._notes.items()
        ]
