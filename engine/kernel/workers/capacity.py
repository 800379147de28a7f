"""Which workers can take a job, and whose turn it is."""

from engine.kernel.codes import NONE, Feature, WorkerState
from engine.kernel.jit import inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Queue
from engine.kernel.state.workers import Consumer, Pool, Worker
from engine.kernel.structures import bitset, flat_bitset
from engine.kernel.workers import polling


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
    index = first_consumer(s, pool)
    while uses(s, Feature.QUEUES) and s.consumers[index].fetch_mode != queue.fetch_mode:
        index += 1
    return s.consumers[index]


@inlined
def prefetches(s: State, consumer: Consumer) -> bool:
    return uses(s, Feature.PREFETCH) and consumer.prefetch > 0


@inlined
def is_fetching(s: State, worker: Worker) -> bool:
    if not uses(s, Feature.REDELIVERY):
        return True
    return (worker.state == WorkerState.UP) & (not worker.draining | worker.leaving | worker.cut | worker.ejected)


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
def refresh_room(s: State, index: int) -> None:
    """Call after any change to a worker."""
    pool, worker = pool_of(s, index), s.workers[index]
    place, fetching = index - pool.first_worker, is_fetching(s, worker)
    number = first_consumer(s, pool)
    while number < end_consumer(s, pool):
        consumer = s.consumers[number]
        has_room = worker.busy < pool.concurrency
        if prefetches(s, consumer):
            has_room = s.prefetch_counts[consumer.first_count + place] < consumer.prefetch
        polling.on_worker_change(s, consumer, place)
        bitset.put(s, consumer.with_room, place, fetching & has_room)
        if uses(s, Feature.ROUTING) and consumer.suspended and fetching & has_room:
            set_available(s, consumer, True)
        number += 1


@inlined
def occupy(s: State, worker: int, change: int) -> None:
    """Take or free a slot."""
    s.workers[worker].busy += change
    s.run.busy += change
    refresh_room(s, worker)


@inlined
def any_room(s: State, consumer: Consumer) -> bool:
    return polling.has_sleepers(s, consumer) | (consumer.with_room.top != 0)


@inlined
def next_worker(s: State, pool: Pool, consumer: Consumer) -> int:
    """The first worker with room after the one last served, or NONE."""
    place = bitset.next_around(s, consumer.with_room, pool.turn)
    if polling.has_sleepers(s, consumer):
        place = polling.whose_turn(s, pool, consumer, place)
    return place if place == NONE else pool.first_worker + place
