"""A file as columns of text, whatever its syntax. Only the columns that are asked for are ever read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from engine.traces.formats import Format
from engine.traces.recorder_lines import RecorderLines

HEAD_BYTES = 1 << 19
ROW, FAULT = "\0row", "\0fault"  # No column of a file has these names.
ROWS_SAMPLED = 200
# What a job was called with or gave back, which must not be taken for its type or its times.
PAYLOADS = {"args", "kwargs", "data", "payload", "params", "result", "returnvalue", "body"}
Types = Mapping[str, pl.DataType]


class TraceTable(ABC):
    title: str
    names: list[str]
    is_complete = True  # Whether `names` is all that a record can have.
    line_word = "line"
    format: Format | None = None  # If the syntax alone tells it.
    has_decimal_commas = False  # If nothing in a column says otherwise.
    recorder_lines: RecorderLines | None = None  # If they are wanted, `batches` adds to them.

    @abstractmethod
    def batches(self, names: Sequence[str], types: Types) -> Iterator[pl.DataFrame]:
        """Those columns, with each record's ROW and, if it is malformed, its FAULT. Empty rows are left out.

        A column is text or, where that is quicker, of the one of `types` that is given for it.
        """

    def sample(self) -> pl.DataFrame:
        """The first rows of the columns, as text."""
        return pl.DataFrame()

    def lines(self, rows: Sequence[int]) -> list[int]:
        """The lines of some rows, which are in rising order."""
        return [row + 1 for row in rows]


def head_lines(content: bytes, most: int) -> list[str]:
    """The whole lines with which a file begins."""
    end = content.find(b"\n", HEAD_BYTES)
    return [line.decode() for line in content[: end if end > 0 else None].split(b"\n", most)[:most]]


def categories() -> pl.Categorical:
    """Of its own: Polars would otherwise keep every file's words in one table."""
    return pl.Categorical(pl.Categories.random())


def fresh(dtype: pl.DataType) -> pl.DataType:
    """Each batch has categories of its own, so that they are its distinct words and do not pile up."""
    return categories() if isinstance(dtype, pl.Categorical) else dtype


def no_fault() -> pl.Expr:
    return pl.lit(None, pl.String).alias(FAULT)
