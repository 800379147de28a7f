"""The columns of names, such as job types and queues, as numbers that mean the same in every batch and file."""

import re
import unicodedata

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.traces.history import UNKNOWN, Labels
from engine.traces.rows import steps
from engine.traces.tables import categories

LONGEST_NAME = 120
FIRST_ROWS = 1000
_NOISE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]")


def cleaned(text: str) -> str:
    return " ".join(_NOISE.sub(lambda found: " " * (len(found[0]) == 1), unicodedata.normalize("NFC", text)).split())


class Words:
    """A column's `distinct` words, with null as the last if it has any."""

    def __init__(self, texts: pl.Series) -> None:
        texts = texts if isinstance(texts.dtype, pl.Categorical) else texts.cast(pl.String).cast(categories())
        assert isinstance(texts.dtype, pl.Categorical)
        self._places, self.distinct = texts.to_physical(), texts.dtype.categories.to_series()
        if texts.null_count():
            self._places = self._places.fill_null(len(self.distinct))
            self.distinct = self.distinct.extend_constant(None, 1)

    def coded(self, codes: list[int | None], dtype: type[pl.DataType] = pl.Int32) -> pl.Series:
        """The column, with each of `distinct` replaced by its code."""
        return pl.Series(codes, dtype=dtype).gather(self._places)


class Names:
    """It gives up beyond `most`, and `count` is then only as many as it had met."""

    def __init__(self, most: int) -> None:
        self.most, self.count = most, 0
        self._codes: dict[str, int] = {}

    def coded(self, texts: pl.Series, prefix: str = "") -> pl.Series:
        if texts.null_count() < len(texts) and self.count <= self.most:
            texts = texts if isinstance(texts.dtype, pl.Categorical) else texts.cast(pl.String)
            words = Words(texts)
            self.count = max(self.count, words.distinct.count())
            if self.count <= self.most:
                # Polars lists them in another order each time, and most are then numbered as they will stay.
                for text in texts.head(FIRST_ROWS).unique(maintain_order=True):
                    self._code(prefix, text)
                codes = [self._code(prefix, text) for text in words.distinct]
                self.count = len(self._codes)
                return words.coded(codes)
        return pl.repeat(None, len(texts), dtype=pl.Int32, eager=True)

    def _code(self, prefix: str, text: str | None) -> int | None:
        name = cleaned(text or "")[:LONGEST_NAME].strip()
        return None if name in ("", "\\N") else self.code_of(prefix + name)

    def code_of(self, name: str) -> int:
        return self._codes.setdefault(name, len(self._codes))

    def labels(self, *columns: NDArray[np.int32], any_case: bool = False) -> list[Labels]:
        """Renumbers the columns in place, so that `names` has those that they use, in order of first appearance.

        With `any_case`, the spellings of a name are one, and it takes the commonest.
        """
        texts, groups = list(self._codes), dict[str, list[int]]()
        seen: dict[int, None] = {}
        for part in (column[step] for column in columns for step in steps(len(column))):
            for some in part[:FIRST_ROWS], part:
                if len(seen) - (UNKNOWN in seen) < len(texts):
                    seen |= dict.fromkeys(pl.Series(some).unique(maintain_order=True))
        for code in filter(UNKNOWN.__ne__, seen):
            name = unicodedata.normalize("NFKC", texts[code]).casefold() if any_case else texts[code]
            groups.setdefault(name, []).append(code)
        table, counts = np.full(len(texts) + 1, UNKNOWN, np.int32), np.zeros(len(texts) + 1, np.intp)
        for number, codes in enumerate(groups.values()):
            table[codes] = number
        if (table[:-1] != np.arange(len(texts))).any():
            for part in (column[step] for column in columns for step in steps(len(column))):
                if any(len(codes) > 1 for codes in groups.values()):
                    counts += np.bincount(part + 1, minlength=len(counts))
                part[:] = table.take(part)
        names = tuple(texts[max(codes, key=lambda code: counts[code + 1])] for codes in groups.values())
        return [Labels(column, names) for column in columns]


def as_ids(texts: pl.Series) -> pl.Series:
    """Numbers that are equal where the texts are. The texts themselves are users' data, and are not kept."""
    if texts.dtype.is_integer() or texts.null_count() == len(texts):
        return texts.cast(pl.Int64, wrap_numerical=True)
    texts = texts.cast(pl.String)
    numbers = texts.cast(pl.Int64, strict=False)
    if numbers.null_count() == texts.null_count():
        return numbers
    hashes = (
        texts.hash()
        .reinterpret(signed=True)
        .set(texts.is_in(["", "\\N", "NULL", "null", "None"], nulls_equal=True) | texts.is_null(), None)
    )
    return numbers.zip_with(numbers.is_not_null(), hashes) if numbers.count() else hashes
