"""Workers starting the jobs that they already hold."""

from engine.kernel import lookahead
from engine.kernel.broker import batching
from engine.kernel.broker.breakers import breaker_allows
from engine.kernel.broker.deliveries import discard
from engine.kernel.broker.jobs import drop_job, has_outcome
from engine.kernel.broker.meters import NOT_WOKEN
from engine.kernel.broker.offers import set_fetchable
from engine.kernel.broker.shedding import is_expired
from engine.kernel.codes import NONE, Drop, Feature
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.workers import Pool
from engine.kernel.structures import bitset, flat_bitset, ring
from engine.kernel.workers.attempt_start import begin_attempt, launch
from engine.kernel.workers.buffer_choice import (
    first_startable,
    may_start,
    meter_blocking,
    next_of_batch,
    refresh_oldest,
)
from engine.kernel.workers.capacity import (
    consumer_for,
    free_slots,
    is_fetching,
    is_within_limits,
    pool_of,
    refresh_room,
)
from engine.kernel.workers.fetching import hand_over, subqueue_to_fetch
from engine.kernel.workers.lifecycle import stop_if_drained
from engine.kernel.workers.polling import is_looking
from engine.kernel.workers.prefetch_buffers import activate, take_from_buffer
from engine.kernel.workers.queue_choice import add_candidates, choose_queue


@compiled
def _drop_expired(s: State, index: int) -> None:
    delivery = s.deliveries[index]
    if delivery.current and not has_outcome(s, delivery.job):
        drop_job(s, delivery.job, NONE, Drop.TTL)
    discard(s, index)


@inlined
def _start_from(s: State, pool: Pool, worker: int, buffer: int) -> None:
    queue = s.queues[s.buffers[buffer].queue]
    is_batched, first, count = batching.is_batched(s, queue), NONE, 0
    if is_batched:
        buffer = next_of_batch(s, worker, queue, NONE)
    while buffer != NONE:
        index = s.buffers[buffer].first
        take_from_buffer(s, index)
        if is_expired(s, s.deliveries[index].job):
            _drop_expired(s, index)
        else:
            first = begin_attempt(s, pool, queue, index, first)
            count += 1
        buffer = next_of_batch(s, worker, queue, first) if is_batched and count < queue.batch.size else NONE
    if is_batched:
        refresh_oldest(s, worker, queue)
    if first != NONE:
        launch(s, pool, queue, worker, first)
    else:
        refresh_room(s, worker)
        stop_if_drained(s, worker)


@compiled
def _first_of_mode(s: State, worker: int, fetch_mode: int) -> int:
    first = index = s.workers[worker].buffers
    while index != NONE and s.queues[s.buffers[index].queue].fetch_mode != fetch_mode:
        index = ring.following(s.buffer_ring, first, index)
    return index


@compiled
def _find_candidates(s: State, pool: Pool, worker: int) -> None:
    """The queues of which a free slot would bring a job nearer: by starting one, or by making room to prefetch one."""
    for word in range(s.dispatch.queue_words):
        s.bits[s.dispatch.candidate_bits + word] = 0
    index = s.workers[worker].buffers
    while index != NONE:
        following = ring.following(s.buffer_ring, s.workers[worker].buffers, index)
        if may_start(s, index):
            flat_bitset.put(s, s.dispatch.candidate_bits, s.buffers[index].queue, True)
        index = following
    if s.run.stalls or not is_fetching(s, s.workers[worker]):
        return
    for index in range(pool.first_consumer, pool.end_consumer):
        consumer = s.consumers[index]
        gains = _first_of_mode(s, worker, consumer.fetch_mode) != NONE
        gains = gains or (
            not consumer.prefetch and not consumer.has_partitions and is_within_limits(s, pool, consumer, worker)
        )
        if gains and is_looking(s, consumer, worker - pool.first_worker):
            add_candidates(s, consumer, True)


@compiled
def _choose_consumer(s: State, pool: Pool, worker: int) -> int:
    """Queues that are fetched differently wait in lines of their own, and a free slot chooses among the queues.

    Gives the buffer to start from, or NONE if it must choose again, perhaps after taking from the broker.
    """
    _find_candidates(s, pool, worker)
    queue = s.queues[choose_queue(s, pool)]
    consumer = consumer_for(s, pool, queue)
    buffer = _first_of_mode(s, worker, queue.fetch_mode)
    if buffer != NONE:
        pool.queue_turn = queue.index + 1
        return buffer
    subqueue = subqueue_to_fetch(s, consumer, queue)
    if subqueue != NONE:
        hand_over(s, pool, consumer, queue, subqueue, worker)
    else:
        set_fetchable(s, queue, False)
    return NONE


@inlined
def _fill_slots(s: State, index: int) -> None:
    worker, pool = s.workers[index], pool_of(s, index)
    while free_slots(s, pool, worker) > 0:
        buffer = first_startable(s, worker)
        if buffer == NONE:
            return
        if pool.end_consumer - pool.first_consumer > 1 and s.buffers[buffer].rank > 0:
            buffer = _choose_consumer(s, pool, index)
        if buffer != NONE:
            _start_from(s, pool, index, buffer)


@compiled
def _start_blocked(s: State) -> None:
    """Of the buffers that wait for one limit or breaker, the one that has waited longest goes first."""
    dispatch = s.dispatch
    while dispatch.woken.top:
        index = bitset.first(s, dispatch.woken)
        bitset.put(s, dispatch.woken, index, False)
        subqueue = s.subqueues[index]
        while subqueue.first_blocked != NONE and breaker_allows(s, subqueue.dependency):
            _try_again(s, subqueue.first_blocked)
    while dispatch.first_woken != NONE:
        index = dispatch.first_woken
        meter = s.meters[index]
        dispatch.first_woken = meter.next_woken
        while meter.first_blocked != NONE and meter_blocking(s, s.buffers[meter.first_blocked]) != index:
            _try_again(s, meter.first_blocked)
        meter.next_woken = NOT_WOKEN
        if meter.first_blocked != NONE:
            lookahead.on_still_blocked(s, meter.first_blocked)


@compiled
def _try_again(s: State, buffer: int) -> None:
    activate(s, buffer)
    _fill_slots(s, s.buffers[buffer].worker)


@inlined
def start_prefetched(s: State) -> bool:
    """Those that were held back go first. True if any worker had reason to look."""
    dispatch = s.dispatch
    if not uses(s, Feature.PREFETCH):
        return False
    if dispatch.woken.top | dispatch.first_woken + 1:
        _start_blocked(s)
    elif not dispatch.dirty.top:
        return False
    while dispatch.dirty.top:
        worker = bitset.first(s, dispatch.dirty)
        bitset.put(s, dispatch.dirty, worker, False)
        _fill_slots(s, worker)
    return True
