"""The jobs that a worker holds and has not started: a buffer for each subqueue of which it has any.

A worker lists its active buffers in the order of their first deliveries. A buffer that cannot start leaves that list
until it is woken, so jobs that are held back cost nothing while they wait.
"""

from engine.kernel.broker import batching, leases
from engine.kernel.broker.offers import wake_throttled
from engine.kernel.codes import NONE, BufferState, DeliveryState, Feature
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Queue
from engine.kernel.state.workers import PrefetchBuffer
from engine.kernel.structures import bitset, ring
from engine.kernel.structures.free_list import free_row, take_row
from engine.kernel.workers.capacity import consumer_for, pool_of, refresh_room


@inlined
def mark_dirty(s: State, index: int) -> None:
    """Have the worker try its active buffers when slots next pick."""
    if uses(s, Feature.PREFETCH) and s.workers[index].buffers != NONE:
        bitset.put(s, s.dispatch.dirty, index, True)


@inlined
def _chain_of(s: State, worker: int, subqueue: int) -> int:
    # The count is made odd, so that no two workers of one subqueue share a chain.
    return worker * (s.run.subqueue_count | 1) + subqueue & s.dispatch.index_mask


@inlined
def find_buffer(s: State, worker: int, subqueue: int) -> int:
    index = s.buffer_index[_chain_of(s, worker, subqueue)]
    while index != NONE and (s.buffers[index].worker != worker or s.buffers[index].subqueue != subqueue):
        index = s.buffers[index].next
    return index


@inlined
def _link(s: State, index: int) -> None:
    """Put a buffer among its worker's active ones."""
    buffer = s.buffers[index]
    worker = s.workers[buffer.worker]
    buffer.state = BufferState.ACTIVE
    if worker.buffers == NONE or buffer.rank < s.buffers[worker.buffers].rank:
        ring.appended(s.buffer_ring, worker.buffers, index)
        worker.buffers = index
        return
    before = s.buffer_ring[worker.buffers].before
    while s.buffers[before].rank > buffer.rank:
        before = s.buffer_ring[before].before
    ring.insert_after(s.buffer_ring, before, index)


@inlined
def _unlink(s: State, index: int) -> None:
    """Take a buffer out of whichever list it is in."""
    buffer = s.buffers[index]
    if buffer.state == BufferState.ACTIVE:
        worker = s.workers[buffer.worker]
        worker.buffers = ring.without(s.buffer_ring, worker.buffers, index)
    elif buffer.state == BufferState.BLOCKED:
        subqueue = s.subqueues[buffer.blocked_on]
        subqueue.first_blocked = ring.without(s.buffer_ring, subqueue.first_blocked, index)
    elif buffer.state == BufferState.THROTTLED:
        meter = s.meters[buffer.blocked_on]
        meter.first_blocked = ring.without(s.buffer_ring, meter.first_blocked, index)


@compiled
def activate(s: State, index: int) -> None:
    """Also puts a buffer that is active already in its right place."""
    _unlink(s, index)
    _link(s, index)


@compiled
def deactivate(s: State, index: int, state: int, blocked_on: int) -> None:
    """The buffer waits in the list of that subqueue or meter, or for its batch."""
    buffer = s.buffers[index]
    _unlink(s, index)
    buffer.state, buffer.blocked_on = state, blocked_on
    if state == BufferState.THROTTLED:
        s.meters[blocked_on].first_blocked = ring.appended(s.buffer_ring, s.meters[blocked_on].first_blocked, index)
    elif state == BufferState.BLOCKED:
        subqueue = s.subqueues[blocked_on]
        subqueue.first_blocked = ring.appended(s.buffer_ring, subqueue.first_blocked, index)


@compiled
def wake_gathering(s: State, index: int) -> None:
    if s.buffers[index].count and s.buffers[index].state == BufferState.GATHERING:
        activate(s, index)
        mark_dirty(s, s.buffers[index].worker)


@compiled
def _wake_batch(s: State, worker: int, queue: Queue) -> None:
    """A breaker or a limit splits a queue's jobs over several buffers, and a batch fills from all of them."""
    for subqueue in range(queue.first_subqueue, queue.end_subqueue):
        index = find_buffer(s, worker, subqueue)
        if index != NONE:
            wake_gathering(s, index)


@inlined
def _new_buffer(s: State, worker: int, queue: Queue, subqueue: int) -> int:
    made = s.usage.buffers.made
    index = take_row(s.usage.buffers, s.free_buffers)
    if index == made:
        s.buffers[index].wake_us = NONE
    buffer, pool, chain = s.buffers[index], pool_of(s, worker), _chain_of(s, worker, subqueue)
    buffer.worker, buffer.subqueue, buffer.queue = worker, subqueue, queue.index
    buffer.counter = consumer_for(s, pool, queue).first_count + worker - pool.first_worker
    buffer.first, buffer.count = NONE, 0
    buffer.oldest_us = buffer.made_us = s.run.now_us
    buffer.rank = s.dispatch.last_rank
    buffer.next = s.buffer_index[chain]
    s.buffer_index[chain] = index
    _link(s, index)
    return index


@inlined
def _free_buffer(s: State, index: int) -> None:
    buffer = s.buffers[index]
    _unlink(s, index)
    chain = _chain_of(s, buffer.worker, buffer.subqueue)
    before = s.buffer_index[chain]
    if before == index:
        s.buffer_index[chain] = buffer.next
    else:
        while s.buffers[before].next != index:
            before = s.buffers[before].next
        s.buffers[before].next = buffer.next
    free_row(s.usage.buffers, s.free_buffers, index)


@inlined
def _count(s: State, buffer: PrefetchBuffer, change: int) -> None:
    buffer.count += change
    s.prefetch_counts[buffer.counter] += change
    pool_of(s, buffer.worker).prefetched += change
    s.run.ready += change


@compiled
def add_to_buffer(s: State, index: int) -> None:
    """A delivery that has slept in its slot goes to the front, to get the slot back."""
    delivery = s.deliveries[index]
    worker, queue, subqueue = delivery.worker, s.queues[delivery.queue], s.routes[delivery.route].subqueue
    s.dispatch.last_rank += 1
    delivery.rank = -s.dispatch.last_rank if delivery.resumed else s.dispatch.last_rank
    delivery.buffer = find_buffer(s, worker, subqueue)
    if delivery.buffer == NONE:
        delivery.buffer = _new_buffer(s, worker, queue, subqueue)
    buffer = s.buffers[delivery.buffer]
    buffer.first = ring.appended(s.batch_ring, buffer.first, index)
    _count(s, buffer, 1)
    if delivery.resumed:
        buffer.first = index
        _follow_first(s, delivery.buffer)
    if batching.is_batched(s, queue):
        was_early = delivery.state == DeliveryState.COUNTING_DOWN
        delivery.since_us = s.run.now_us if was_early else s.jobs[delivery.job].ready_us
        buffer.oldest_us = min(buffer.oldest_us, delivery.since_us)
        _wake_batch(s, worker, queue)
    delivery.state = DeliveryState.PREFETCHED
    leases.arm(s, index)
    refresh_room(s, worker)
    if s.workers[worker].busy < pool_of(s, worker).concurrency:
        mark_dirty(s, worker)


@inlined
def _follow_first(s: State, index: int) -> None:
    buffer = s.buffers[index]
    buffer.rank = s.deliveries[buffer.first].rank
    if buffer.state == BufferState.ACTIVE and s.buffer_ring[index].after != index:
        activate(s, index)


@inlined
def take_from_buffer(s: State, index: int) -> None:
    """The buffer goes with its last delivery."""
    buffer_index = s.deliveries[index].buffer
    buffer = s.buffers[buffer_index]
    buffer.first = ring.without(s.batch_ring, buffer.first, index)
    _count(s, buffer, -1)
    if buffer.state == BufferState.THROTTLED:
        wake_throttled(s, buffer.blocked_on)  # What now heads the list may need less of a limit.
    if buffer.count:
        _follow_first(s, buffer_index)
    else:
        _free_buffer(s, buffer_index)
