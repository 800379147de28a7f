"""One worker taking from one of the broker's queues."""

from engine.kernel.broker import batching, countdowns, keys, leases, limits, ordering, parking
from engine.kernel.broker.breakers import breaker_allows
from engine.kernel.broker.deliveries import deliver, hand_back
from engine.kernel.broker.jobs import drop_job
from engine.kernel.broker.queues import next_subqueue, take_next, withdraw
from engine.kernel.broker.routes import route_of, rules_of
from engine.kernel.broker.shedding import is_expired
from engine.kernel.codes import NONE, Cause, DeliveryState, Drop, Event, Feature
from engine.kernel.events import schedule
from engine.kernel.faults import connections
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Queue
from engine.kernel.state.workers import Consumer, Pool
from engine.kernel.stats import recovery
from engine.kernel.workers import heartbeats
from engine.kernel.workers.attempt_start import begin_attempt, launch
from engine.kernel.workers.capacity import free_slots, pass_turn, prefetches, refresh_room
from engine.kernel.workers.prefetch_buffers import add_to_buffer


@compiled
def _count_down(s: State, index: int) -> None:
    """The worker keeps the delivery, outside its slots and its prefetch, until the job's time comes."""
    delivery = s.deliveries[index]
    delivery.state = DeliveryState.COUNTING_DOWN
    delivery.end_us = s.countdowns[delivery.job]
    schedule(s, delivery.end_us, Event.COUNTDOWN_END, delivery.number, index)
    leases.arm(s, index)
    refresh_room(s, delivery.worker)


@compiled
def end_countdown(s: State, index: int) -> None:
    delivery = s.deliveries[index]
    worker = s.workers[delivery.worker]
    if rules_of(s, delivery).retry.requeues_when_due and not worker.cut:
        hand_back(s, index)
    else:
        recovery.on_due(s, s.jobs[delivery.job])
        add_to_buffer(s, index)


@compiled
def _may_fetch_batch(s: State, consumer: Consumer, queue: Queue, subqueue: int) -> bool:
    if countdowns.is_early(s, ordering.peek(s, queue, s.subqueues[subqueue])):
        return True
    is_due = batching.is_due_in_queue(s, queue, consumer.poll_us > 0)
    return is_due and limits.queue_allows(s, queue, batching.starts_of(queue.batch, queue.ready))


@inlined
def subqueue_to_fetch(s: State, consumer: Consumer, queue: Queue) -> int:
    """That of the next job, if a worker with room may have it, or NONE. A job to prefetch need not be admitted."""
    # Each test may ask for a wake-up, so those that no waiting can pass come first.
    if (
        batching.is_batched(s, queue)
        and queue.owner != NONE
        and not prefetches(s, consumer)
        and batching.is_stuck(s, queue)
    ):
        return NONE
    subqueue = next_subqueue(s, queue)
    if subqueue == NONE or prefetches(s, consumer):
        return subqueue
    if batching.is_batched(s, queue):
        return subqueue if _may_fetch_batch(s, consumer, queue, subqueue) else NONE
    return subqueue if limits.queue_allows(s, queue, 1) else NONE


@inlined
def _must_wait_on_worker(s: State, pool: Pool, consumer: Consumer, queue: Queue, worker: int, job: int) -> bool:
    if prefetches(s, consumer):
        held = s.prefetch_counts[consumer.first_count + worker - pool.first_worker]
        if held or free_slots(s, pool, s.workers[worker]) <= 0 or queue.batch.is_on:
            return True
    elif not (uses(s, Feature.WORKER_LIMITS) and consumer.holds_limited):
        return False
    return uses(s, Feature.LIMITS) and limits.meter_blocking_worker(s, route_of(s, job).subqueue, worker, 1) != NONE


@compiled
def _fits(s: State, queue: Queue, last: Delivery, job: int) -> bool:
    """Whether the worker's own limits let the job follow that delivery in its batch."""
    return queue.batch.counts_once or limits.meter_blocking_worker(s, route_of(s, job).subqueue, last.worker, 1) == NONE


@compiled
def _next_of_batch(s: State, queue: Queue, first: int) -> int:
    """Take the job that is to join the batch that starts with `first`, or give NONE."""
    if not (queue.batch.counts_once or limits.queue_allows(s, queue, 1)):
        return NONE
    last = s.deliveries[s.batch_ring[first].before]
    if uses(s, Feature.PARKING) and connections.is_judged(s, first, last) and last.cause == Cause.SUCCESS:
        job = keys.follower_of(s, last.job)
        if job != NONE and breaker_allows(s, s.types[s.jobs[job].type].dependency) and _fits(s, queue, last, job):
            withdraw(s, job)
            return job
    subqueue = next_subqueue(s, queue) if queue.owner == NONE else NONE
    if subqueue == NONE or (
        queue.batch.is_due_on_worker and not _fits(s, queue, last, ordering.peek(s, queue, s.subqueues[subqueue]))
    ):
        return NONE
    return take_next(s, queue, subqueue)


@inlined
def hand_over(s: State, pool: Pool, consumer: Consumer, queue: Queue, subqueue: int, worker: int) -> None:
    """Deliver one job to the worker's prefetch buffer, or one batch to a slot."""
    first, count, job = NONE, 0, take_next(s, queue, subqueue)
    if uses(s, Feature.ROUND_ROBIN):
        pool.queue_turn = queue.index + 1
    while job != NONE:
        if is_expired(s, job):
            drop_job(s, job, NONE, Drop.TTL)
        else:
            if first == NONE:
                pass_turn(s, pool, consumer, worker)
            index = deliver(s, queue, job, worker)
            heartbeats.on_delivery(s, index)
            if uses(s, Feature.PARKING) and not limits.is_counted_already(s, queue, first):
                parking.take_at_delivery(s, job)
                parking.on_owner_served(s, queue, job)
            if countdowns.is_early(s, job):
                _count_down(s, index)
            elif first == NONE and _must_wait_on_worker(s, pool, consumer, queue, worker, job):
                add_to_buffer(s, index)
            else:
                first = begin_attempt(s, pool, queue, index, first)
                count += 1
        parking.on_leave(s, job)
        job = (
            _next_of_batch(s, queue, first) if batching.is_batched(s, queue) and 0 < count < queue.batch.size else NONE
        )
    if first != NONE:
        launch(s, pool, queue, worker, first)
