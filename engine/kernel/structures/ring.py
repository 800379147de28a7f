"""Circular lists threaded through a table of `before` and `after` links. A list is named by its first row."""

from engine.kernel.codes import NONE
from engine.kernel.jit import Table, inlined


@inlined
def appended(ring: Table, first: int, row: int) -> int:
    """Put `row` last, and give the list's first row."""
    if first == NONE:
        ring[row].before = ring[row].after = row
        return row
    last = ring[first].before
    ring[row].before = last
    ring[row].after = first
    ring[last].after = ring[first].before = row
    return first


@inlined
def without(ring: Table, first: int, row: int) -> int:
    """Take `row` out, and give the list's first row, or NONE if it is now empty."""
    before = ring[row].before
    after: int = ring[row].after
    ring[before].after = after
    ring[after].before = before
    if after == row:
        return NONE
    return after if row == first else first


@inlined
def following(ring: Table, first: int, row: int) -> int:
    """The row after `row`, or NONE at the end."""
    after: int = ring[row].after
    return NONE if after == first else after
