"""A binary heap of times and tags. The row after the last holds NEVER, so an empty heap or child needs no test."""

from engine.kernel.codes import NEVER
from engine.kernel.jit import either, inlined
from engine.kernel.state.fields import Table
from engine.kernel.state.run import HeapEntry


@inlined
def precedes(time_us: int, tag: int, other_us: int, other_tag: int) -> bool:
    # One comparison and no branch, which the processor could not predict.
    return time_us < other_us + (tag < other_tag)


@inlined
def insert(heap: Table[HeapEntry], size: int, time_us: int, tag: int) -> None:
    heap[size + 1].time_us = NEVER
    heap[size + 1].tag = 0
    hole = size
    while hole > 0:
        parent = heap[hole - 1 >> 1]
        if not precedes(time_us, tag, parent.time_us, parent.tag):
            break
        heap[hole].time_us = parent.time_us
        heap[hole].tag = parent.tag
        hole = hole - 1 >> 1
    heap[hole].time_us = time_us
    heap[hole].tag = tag


@inlined
def replace_first(heap: Table[HeapEntry], size: int, time_us: int, tag: int) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        left, right = heap[2 * hole + 1], heap[2 * hole + 2]
        is_right = precedes(right.time_us, right.tag, left.time_us, left.tag)
        child_us, child_tag = either(is_right, right.time_us, left.time_us), either(is_right, right.tag, left.tag)
        if not precedes(child_us, child_tag, time_us, tag):
            break
        heap[hole].time_us = child_us
        heap[hole].tag = child_tag
        hole = 2 * hole + 1 + is_right
    heap[hole].time_us = time_us
    heap[hole].tag = tag


@inlined
def remove_first(heap: Table[HeapEntry], size: int) -> None:
    last = heap[size - 1]
    time_us, tag = last.time_us, last.tag
    last.time_us = NEVER
    replace_first(heap, size - 1, time_us if size > 1 else NEVER, tag)
