"""Which workers can take a job, and whose turn it is."""

from engine.kernel.broker import leases
from engine.kernel.broker.meters import meter_for
from engine.kernel.codes import NONE, Feature, WorkerState
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Queue
from engine.kernel.state.workers import Consumer, Pool, Worker
from engine.kernel.stats.totals import busy_area_at
from engine.kernel.structures import bitset, flat_bitset
from engine.kernel.workers import consumer_groups, polling, requests


@inlined
def pool_of(s: State, worker: int) -> Pool:
    return s.pools[s.workers[worker].pool if uses(s, Feature.POOLS) else 0]


@inlined
def first_consumer(s: State, pool: Pool) -> int:
    return pool.first_consumer if uses(s, Feature.POOLS) else 0


@inlined
def end_consumer(s: State, pool: Pool) -> int:
    return pool.end_consumer if uses(s, Feature.ROUTING) else 1


@inlined
def consumer_for(s: State, pool: Pool, queue: Queue) -> Consumer:
    """Through which the pool fetches from one of its queues."""
    offset = s.consumer_offsets[pool.first_offset + queue.fetch_mode] if uses(s, Feature.QUEUES) else 0
    return s.consumers[first_consumer(s, pool) + offset]


@inlined
def prefetches(s: State, consumer: Consumer) -> bool:
    return uses(s, Feature.PREFETCH) and consumer.prefetch > 0


@inlined
def is_fetching(s: State, worker: Worker) -> bool:
    if not uses(s, Feature.REDELIVERY):
        return True
    is_off = worker.draining | worker.leaving | worker.recycling | worker.cut | worker.ejected
    return (worker.state == WorkerState.UP) & (not is_off)


@inlined
def set_available(s: State, consumer: Consumer, available: bool) -> None:
    """An available consumer is offered the queues that become fetchable, and first looks at those that are."""
    if uses(s, Feature.ROUTING):
        consumer.suspended = not available
    if uses(s, Feature.POOLS):
        flat_bitset.put(s, s.dispatch.available_bits, consumer.index, available)
        if available and s.dispatch.fetchable:
            flat_bitset.put(s, s.dispatch.pending_bits, consumer.index, True)


@inlined
def free_slots(s: State, pool: Pool, worker: Worker) -> int:
    return pool.concurrency - worker.busy - (worker.resting if uses(s, Feature.RESTING) else 0)


@compiled
def is_within_limits(s: State, pool: Pool, consumer: Consumer, index: int) -> bool:
    """For a worker with a free slot and no prefetch."""
    held = s.prefetch_counts[consumer.first_count + index - pool.first_worker] if consumer.holds_limited else 0
    if held >= free_slots(s, pool, s.workers[index]):
        return False
    return consumer.limit == NONE or s.meters[meter_for(s, consumer.limit, index)].level > held


@inlined
def _refresh_consumer(s: State, pool: Pool, consumer: Consumer, index: int) -> None:
    worker, place = s.workers[index], index - pool.first_worker
    has_room = free_slots(s, pool, worker) > 0
    if prefetches(s, consumer):
        has_room = s.prefetch_counts[consumer.first_count + place] < consumer.prefetch
    elif uses(s, Feature.WORKER_LIMITS) and has_room:
        has_room = is_within_limits(s, pool, consumer, index)
    has_room &= is_fetching(s, worker)
    polling.on_worker_change(s, consumer, place)
    bitset.put(s, consumer.with_room, place, has_room)
    if requests.waits_in_line(s, consumer):
        wanted = free_slots(s, pool, worker) if consumer.requests_each > 1 else 1
        requests.set_count(s, pool, consumer, place, wanted * has_room)
    if uses(s, Feature.ROUTING) and consumer.suspended and has_room:
        set_available(s, consumer, True)


@inlined
def refresh_room(s: State, index: int) -> None:
    """Call after any change to a worker."""
    pool = pool_of(s, index)
    number = first_consumer(s, pool)
    while number < end_consumer(s, pool):
        _refresh_consumer(s, pool, s.consumers[number], index)
        number += 1
    if uses(s, Feature.SWEEPERS) and s.workers[index].sweeps != is_fetching(s, s.workers[index]):
        s.workers[index].sweeps = not s.workers[index].sweeps
        leases.change_sweepers(s, 1 if s.workers[index].sweeps else -1)
    if uses(s, Feature.PARKING) and pool.first_owner != NONE:
        consumer_groups.on_worker_change(s, pool, index, is_fetching(s, s.workers[index]))


@inlined
def occupy(s: State, index: int, change: int, queue: int) -> None:
    """Take or free slots, for that queue's jobs or, if it is NONE, for any."""
    pool, worker = pool_of(s, index), s.workers[index]
    worker.busy += change
    s.run.busy += change
    if uses(s, Feature.PARKING) and change < 0:
        worker.is_overdue = False
    if uses(s, Feature.SCALING):
        pool.busy_area, pool.accrued_us = busy_area_at(pool, s.run.now_us), s.run.now_us
        pool.busy += change
    # With a limit on each of many queues, there are as many consumers. A slot to spare shields the others.
    if uses(s, Feature.WORKER_LIMITS) and queue != NONE and _has_slot_to_spare(s, pool, worker):
        _refresh_consumer(s, pool, consumer_for(s, pool, s.queues[queue]), index)
    else:
        refresh_room(s, index)


@inlined
def _has_slot_to_spare(s: State, pool: Pool, worker: Worker) -> bool:
    is_simple = not uses(s, Feature.RESTING | Feature.REROUTES) and pool.first_owner == NONE
    return is_simple and pool.prefetched == 0 and free_slots(s, pool, worker) > 1


@inlined
def any_room(s: State, consumer: Consumer) -> bool:
    return polling.has_sleepers(s, consumer) | (consumer.with_room.top != 0)


@inlined
def pass_turn(s: State, pool: Pool, consumer: Consumer, worker: int) -> None:
    """The worker has been given a job, or a batch."""
    place = worker - pool.first_worker
    pool.turn = place + 1
    requests.on_served(s, consumer, place)
    polling.on_served(s, consumer, place)


@inlined
def next_worker(s: State, pool: Pool, consumer: Consumer) -> int:
    """Of those with room: the first in line, or else the first after the one last served. Or NONE."""
    if requests.waits_in_line(s, consumer):
        place = requests.first_in_line(s, consumer)
    elif polling.has_sleepers(s, consumer):
        place = polling.whose_turn(s, pool, consumer)
    else:
        place = bitset.next_around(s, consumer.with_room, pool.turn)
    return place if place == NONE else pool.first_worker + place
