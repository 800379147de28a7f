"""The start of attempts. An attempt's whole fate is decided here, so that it needs one event."""

from engine.kernel.broker import batching, leases, limits
from engine.kernel.broker.batching import next_in_batch
from engine.kernel.broker.retries import earn_budget
from engine.kernel.codes import NEVER, NONE, Cause, DeliveryState, Event, Feature, Logged
from engine.kernel.event_log import log_delivery
from engine.kernel.events import later, schedule
from engine.kernel.faults import dependencies, job_faults
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import whole_us
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Queue
from engine.kernel.state.workers import Pool
from engine.kernel.stats.counting import count_first_start, count_retry
from engine.kernel.workers.capacity import occupy


@inlined
def count_start(s: State, queue: Queue, delivery: Delivery) -> None:
    job = s.jobs[delivery.job]
    job.attempts += 1
    if job.attempts == 1:
        job.started_us = s.run.now_us
        count_first_start(s, job)
        earn_budget(s, queue.retry)
    else:
        count_retry(s, job)
    if uses(s, Feature.REDELIVERY):
        counts, worker = s.delivery_counts[delivery.job], s.workers[delivery.worker]
        if counts.running or counts.succeeded:
            counts.duplicates += 1
            s.types[job.type].duplicates += job.measured
        counts.running += 1
        delivery.acknowledged |= queue.acks_early & (not worker.bad | worker.cut)


@inlined
def begin_attempt(s: State, pool: Pool, queue: Queue, index: int) -> None:
    """Set the delivery's `cause` and `work_us`, as they would be with no timeout and no batch."""
    delivery = s.deliveries[index]
    count_start(s, queue, delivery)
    delivery.state = DeliveryState.RUNNING
    delivery.start_us = s.run.now_us
    delivery.work_us = s.jobs[delivery.job].duration_us
    if pool.stretch != 1:
        delivery.work_us = whole_us(delivery.work_us * pool.stretch)
    if uses(s, Feature.SCALING):
        pool.running += 1
    dependencies.forget_call(s, delivery)
    if not limits.admit(s, queue, delivery):
        delivery.cause = Cause.ERROR
        delivery.work_us = 0
    elif not dependencies.place_call(s, delivery):
        delivery.cause = Cause.ERROR
    else:
        delivery.cause = job_faults.own_fate(s, s.jobs[delivery.job])


@inlined
def _any_admitted(s: State, first: int) -> bool:
    index = first
    while index != NONE and not limits.was_admitted(s, s.deliveries[index]):
        index = next_in_batch(s, first, index)
    return index != NONE


@inlined
def launch(s: State, pool: Pool, queue: Queue, worker: int, first: int) -> None:
    """Give a slot to a batch of begun attempts, often of one, and schedule its end."""
    now_us = s.run.now_us
    # Without even the overhead, if a limit or a breaker fails all of it at once.
    end_us = now_us + pool.overhead_us if _any_admitted(s, first) else now_us
    stop_us, shared, failed = NONE, Cause.SUCCESS, False
    index = first
    while index != NONE:
        delivery = s.deliveries[index]
        if uses(s, Feature.FAULTS) and delivery.cause >= Cause.CRASH and stop_us == NONE:
            stop_us, shared = job_faults.stop_us(s, delivery, end_us), delivery.cause
        dependencies.start_call_at(s, delivery, end_us)
        failed |= delivery.cause == Cause.ERROR
        end_us = later(end_us, delivery.work_us)
        index = next_in_batch(s, first, index)
    work_end_us = end_us
    if batching.is_batched(s, queue) and failed and queue.batch.fails_together and stop_us == NONE:
        shared = Cause.ERROR
    if uses(s, Feature.FAULTS):
        end_us = end_us if stop_us == NONE else stop_us
        if end_us - now_us > queue.timeout_us:
            end_us, shared = now_us + queue.timeout_us, Cause.TIMEOUT
    index, count = first, 0
    while index != NONE:
        delivery = s.deliveries[index]
        delivery.end_us = end_us
        delivery.call_end_us = work_end_us
        delivery.cause = delivery.cause if shared == Cause.SUCCESS else shared
        leases.arm_if_outlasted(s, index, end_us)
        log_delivery(s, Logged.STARTED, index, count)
        count += 1
        index = next_in_batch(s, first, index)
    batching.on_launch(s, pool, queue, first, count)
    schedule(s, end_us, Event.CRASH if shared == Cause.CRASH else Event.ATTEMPT_END, s.deliveries[first].number, first)
    if end_us == NEVER:
        count_hung(s, worker, 1)
    occupy(s, worker, 1)


@compiled
def count_hung(s: State, worker: int, change: int) -> None:
    s.workers[worker].hung += change
    s.run.hung += change
    if change > 0:
        s.run.hung_at_us = s.run.now_us
