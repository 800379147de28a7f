"""One worker taking from one of the broker's queues."""

from engine.kernel.broker import batching, countdowns, leases, ordering
from engine.kernel.broker.deliveries import deliver
from engine.kernel.broker.jobs import lose
from engine.kernel.broker.limits import limits_allow
from engine.kernel.broker.queues import next_subqueue, take_next
from engine.kernel.broker.shedding import is_expired
from engine.kernel.codes import NONE, DeliveryState, Event, JobState
from engine.kernel.events import schedule
from engine.kernel.jit import compiled, inlined
from engine.kernel.state import State
from engine.kernel.state.broker import Queue
from engine.kernel.state.workers import Consumer, Pool
from engine.kernel.workers.attempt_start import begin_attempt, launch
from engine.kernel.workers.capacity import prefetches, refresh_room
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
def _may_fetch_batch(s: State, consumer: Consumer, queue: Queue, subqueue: int) -> bool:
    if countdowns.is_early(s, ordering.peek(s, queue, s.subqueues[subqueue])):
        return True
    is_due = batching.is_due_in_queue(s, queue, consumer.poll_us > 0)
    return is_due and limits_allow(s, queue, min(queue.ready, queue.batch.size))


@inlined
def may_fetch(s: State, consumer: Consumer, queue: Queue) -> bool:
    """Whether a worker with room may have the queue's next job. One that it would only hold need not be admitted."""
    # Each test may ask for a wake-up, so those that no waiting can pass come first.
    subqueue = next_subqueue(s, queue)
    if subqueue == NONE or prefetches(s, consumer):
        return subqueue != NONE
    if batching.is_batched(s, queue):
        return _may_fetch_batch(s, consumer, queue, subqueue)
    return limits_allow(s, queue, 1)


@inlined
def hand_over(s: State, pool: Pool, consumer: Consumer, queue: Queue, worker: int) -> None:
    """Deliver one job to the worker's prefetch buffer, or one batch to a slot."""
    place, buffering = worker - pool.first_worker, False
    if prefetches(s, consumer):
        is_free = s.workers[worker].busy < pool.concurrency and s.prefetch_counts[consumer.first_count + place] == 0
        buffering = not is_free or queue.batch.is_on or not limits_allow(s, queue, 1)
    first, count, subqueue = NONE, 0, next_subqueue(s, queue)
    while True:
        job = take_next(s, queue, subqueue)
        if is_expired(s, queue, job):
            lose(s, job, JobState.DROPPED, NONE)
        else:
            pool.turn = place + 1
            index = deliver(s, queue, job, worker)
            if countdowns.is_early(s, job):
                _count_down(s, index)
            elif buffering:
                add_to_buffer(s, index)
            else:
                begin_attempt(s, pool, queue, index)
                first = batching.join_batch(s, first, index)
                count += 1
        if not batching.is_batched(s, queue) or count == 0 or count == queue.batch.size:
            break
        subqueue = next_subqueue(s, queue)
        if subqueue == NONE or not limits_allow(s, queue, 1):
            break
    if first != NONE:
        launch(s, pool, queue, worker, first)
