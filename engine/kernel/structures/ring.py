"""Circular lists threaded through a table of `before` and `after` links. A list is named by its first row."""

from engine.kernel.codes import NONE
from engine.kernel.jit import inlined
from engine.kernel.state.fields import Table
from engine.kernel.state.run import RingLink


@inlined
def appended(ring: Table[RingLink], first: int, row: int) -> int:
    """Put `row` last, and give the list's first row."""
    if first == NONE:
        ring[row].before = ring[row].after = row
        return row
    insert_after(ring, ring[first].before, row)
    return first


@inlined
def insert_after(ring: Table[RingLink], before: int, row: int) -> None:
    after = ring[before].after
    ring[row].before = before
    ring[row].after = after
    ring[before].after = ring[after].before = row


@inlined
def without(ring: Table[RingLink], first: int, row: int) -> int:
    """Take `row` out, and give the list's first row, or NONE if it is now empty."""
    before = ring[row].before
    after = ring[row].after
    ring[before].after = after
    ring[after].before = before
    if after == row:
        return NONE
    return after if row == first else first


@inlined
def following(ring: Table[RingLink], first: int, row: int) -> int:
    """The row after `row`, or NONE at the end."""
    after = ring[row].after
    return NONE if after == first else after
