"""Hands out the rows of a table, the one freed last first. `stack` lists the free rows, and has room for them all."""

from engine.kernel.jit import inlined
from engine.kernel.state.fields import Table
from engine.kernel.state.run import FreeList


@inlined
def take_row(rows: FreeList, stack: Table[int]) -> int:
    if rows.free:
        rows.free -= 1
        return stack[rows.free]
    rows.made += 1
    return rows.made - 1


@inlined
def free_row(rows: FreeList, stack: Table[int], index: int) -> None:
    stack[rows.free] = index
    rows.free += 1


@inlined
def row_after_next(rows: FreeList, stack: Table[int]) -> int:
    """For loading it in time."""
    return stack[rows.free - 2] if rows.free > 1 else rows.made + 1
