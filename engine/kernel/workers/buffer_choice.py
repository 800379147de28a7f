"""Which of the jobs that a worker holds may start.

A breaker splits a queue's jobs over several shelves. A batch fills from all of those that it does not hold back.
"""

from engine.kernel.broker.admission import breaker_allows, flush_at_us, limits_allow, wake_at
from engine.kernel.codes import NEVER, NONE, Feature
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.structures import ring
from engine.kernel.workers.prefetch_buffers import set_stuck


@inlined
def _is_open_to(s: State, shelf: Row, queue: Row) -> bool:
    group = s.groups[shelf.group]
    return bool(group.queue == queue.index) and breaker_allows(s, group)


@compiled
def _batch_count(s: State, worker: Row, queue: Row) -> int:
    count, index = 0, worker.rack
    while index != NONE:
        count += s.shelves[index].count if _is_open_to(s, s.shelves[index], queue) else 0
        index = ring.following(s.rack_ring, worker.rack, index)
    return count


@inlined
def gates_open(s: State, shelf: Row) -> bool:
    group = s.groups[shelf.group]
    queue, starts = s.queues[group.queue], 1
    if s.uses & Feature.BATCHES and queue.batched:
        starts = min(_batch_count(s, s.workers[shelf.worker], queue), queue.batch_size)
    return breaker_allows(s, group) and limits_allow(s, queue, starts)


@compiled
def _batch_is_due(s: State, shelf: Row) -> bool:
    """If not yet, the worker looks again when it is."""
    worker, queue = s.workers[shelf.worker], s.queues[s.groups[shelf.group].queue]
    due_us = flush_at_us(s, queue, _batch_count(s, worker, queue), shelf.oldest_us)
    if s.run.now_us < due_us < NEVER:
        worker.wake_us = wake_at(s, worker.wake_us, due_us, shelf.worker, NONE)
    return bool(due_us <= s.run.now_us)


@inlined
def _may_start(s: State, index: int) -> bool:
    shelf = s.shelves[index]
    gathers = s.uses & Feature.BATCHES != 0 and not s.copies[shelf.first].resumed
    if gathers and breaker_allows(s, s.groups[shelf.group]) and not _batch_is_due(s, shelf):
        return False
    if gates_open(s, shelf):
        return True
    set_stuck(s, index, True)
    return False


@inlined
def startable_shelf(s: State, worker: Row, manner: int) -> int:
    """Of the shelves that may start, the one whose first copy came first. Only of that manner, unless it is NONE."""
    best, best_rank, index = NONE, NEVER, worker.rack
    while index != NONE:
        rank = s.copies[s.shelves[index].first].rank
        wanted = manner == NONE or s.queues[s.groups[s.shelves[index].group].queue].manner == manner
        if wanted and rank < best_rank and _may_start(s, index):
            best, best_rank = index, rank
        index = ring.following(s.rack_ring, worker.rack, index)
    return best


@compiled
def mark_startable(s: State, pool: Row, worker: Row) -> None:
    """Give a new mark to each queue and tap of which the worker holds a job that may start."""
    s.run.markings += 1
    index = worker.rack
    while index != NONE:
        if _may_start(s, index):
            queue = s.queues[s.groups[s.shelves[index].group].queue]
            queue.marked = s.run.markings
            for tap in range(pool.first_tap, pool.end_tap):
                if s.taps[tap].manner == queue.manner:
                    s.taps[tap].marked = s.run.markings
        index = ring.following(s.rack_ring, worker.rack, index)


@compiled
def next_of_batch(s: State, worker: Row, queue: Row) -> int:
    """The shelf that has the queue's next copy, or NONE."""
    best, best_rank, index = NONE, NEVER, worker.rack
    while index != NONE:
        rank = s.copies[s.shelves[index].first].rank
        if rank < best_rank and _is_open_to(s, s.shelves[index], queue):
            best, best_rank = index, rank
        index = ring.following(s.rack_ring, worker.rack, index)
    return best


@compiled
def refresh_oldest(s: State, worker: Row, queue: Row) -> None:
    """After a batch has left. A shelf that still holds a whole one has no need of it."""
    index = worker.rack
    while index != NONE:
        shelf = s.shelves[index]
        if s.groups[shelf.group].queue == queue.index and shelf.count < queue.batch_size:
            shelf.oldest_us, copy = s.run.now_us, shelf.first
            while copy != NONE:
                shelf.oldest_us = min(shelf.oldest_us, s.copies[copy].since_us)
                copy = ring.following(s.batch_ring, shelf.first, copy)
        index = ring.following(s.rack_ring, worker.rack, index)
