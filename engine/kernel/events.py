"""The heap of future events, ordered by time, then kind, then job, so that ties have one answer."""

from engine.kernel.codes import NEVER, Feature
from engine.kernel.jit import State, Table, either, inlined

# A tag packs an event's kind, its job and its subject: a copy, a worker or an incident.
KIND_SHIFT = 59
JOB_SHIFT = 31
JOB_MASK = (1 << KIND_SHIFT - JOB_SHIFT) - 1
SUBJECT_MASK = (1 << JOB_SHIFT) - 1


@inlined
def later(time_us: int, wait_us: int) -> int:
    return min(time_us + wait_us, NEVER)


@inlined
def next_multiple(time_us: int, period_us: int) -> int:
    """The first multiple of the period at or after the time."""
    return min((time_us + period_us - 1) // period_us * period_us, NEVER)


@inlined
def _precedes(time_us: int, tag: int, other_us: int, other_tag: int) -> bool:
    # One comparison and no branch, which the processor could not predict.
    return time_us < other_us + (tag < other_tag)


@inlined
def heap_insert(heap: Table, size: int, time_us: int, tag: int) -> None:
    """The row after the last always holds NEVER, so an empty heap and a missing child need no test."""
    heap[size + 1].time_us = NEVER
    heap[size + 1].tag = 0
    hole = size
    while hole > 0:
        parent = heap[hole - 1 >> 1]
        if not _precedes(time_us, tag, parent.time_us, parent.tag):
            break
        heap[hole].time_us = parent.time_us
        heap[hole].tag = parent.tag
        hole = hole - 1 >> 1
    heap[hole].time_us = time_us
    heap[hole].tag = tag


@inlined
def heap_replace_first(heap: Table, size: int, time_us: int, tag: int) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        left, right = heap[2 * hole + 1], heap[2 * hole + 2]
        is_right = _precedes(right.time_us, right.tag, left.time_us, left.tag)
        child_us, child_tag = either(is_right, right.time_us, left.time_us), either(is_right, right.tag, left.tag)
        if not _precedes(child_us, child_tag, time_us, tag):
            break
        heap[hole].time_us = child_us
        heap[hole].tag = child_tag
        hole = 2 * hole + 1 + is_right
    heap[hole].time_us = time_us
    heap[hole].tag = tag


@inlined
def heap_remove_first(heap: Table, size: int) -> None:
    last = heap[size - 1]
    time_us, tag = last.time_us, last.tag
    last.time_us = NEVER
    heap_replace_first(heap, size - 1, time_us if size > 1 else NEVER, tag)


@inlined
def schedule(s: State, time_us: int, kind: int, job: int, subject: int) -> None:
    """Events are never taken back: a handler checks that its event still stands."""
    if time_us < NEVER:
        heap_insert(s.heap, s.run.heap_size, time_us, kind << KIND_SHIFT | job << JOB_SHIFT | subject)
        s.run.heap_size += 1


@inlined
def log_event(s: State, what: int, job: int, worker: int, copy: int, detail: int) -> None:
    """Add a row to the event log, if one is kept."""
    if s.uses & Feature.LOG:
        row = s.log[s.run.log_size]
        s.run.log_size += 1
        row.time_us = s.run.now_us
        row.what = what
        row.job = job
        row.worker = worker
        row.copy = copy
        row.detail = detail
