"""Collects the rows of a cell's tables."""

from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np

from engine.kernel.codes import NONE
from engine.kernel.state.run import BitSet
from engine.kernel.structures import bitset, flat_bitset
from engine.runner.arrays import ITEMS, dtype_of

# Plain columns start as 0, but for these, which refer to rows.
_OF_REFERENCES = ("branches", "members", "buffer_index", "round_tails", "request_lines", "poll_levels")


@cache
def _blank_row(table: str) -> bytes:
    return bytes(ITEMS[table](NONE) if table in _OF_REFERENCES else ITEMS[table]())


class TableBuilder:
    """Each method that adds rows gives the index of the first. A row may still be changed after it is added."""

    def __init__(self) -> None:
        self.parts: dict[str, list[Any]] = defaultdict(list)
        self.lengths: dict[str, int] = defaultdict(int)

    def _add(self, table: str, part: Any, count: int) -> int:
        self.parts[table].append(part)
        self.lengths[table] += count
        return self.lengths[table] - count

    def add(self, table: str, row: Any) -> int:
        return self._add(table, row, 1)

    def add_all(self, table: str, values: Any) -> int:
        if not len(values):
            return self.lengths[table]
        return self._add(table, np.asarray(values, dtype_of(ITEMS[table])).tobytes(), len(values))

    def reserve(self, table: str, count: int) -> int:
        return self._add(table, _blank_row(table) * count, count) if count else self.lengths[table]

    def bitset(self, size: int) -> BitSet:
        first_bit = bitset.first_bit_for(size)
        words = (first_bit + size >> 6) + 1 if first_bit else 0
        return BitSet(first_bit=first_bit, start=self.reserve("bits", words))

    def flat_bitset(self, size: int, members: int = 0) -> int:
        """`members` has a bit for each."""
        words = flat_bitset.words_for(size)
        return self._add("bits", members.to_bytes(8 * words, "little"), words)
