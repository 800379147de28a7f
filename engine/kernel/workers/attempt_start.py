"""The start of attempts. An attempt's whole fate is decided here, so that it needs one event."""

from engine.kernel import traced
from engine.kernel.broker import batching, keys, leases, limits, uniqueness
from engine.kernel.broker.batching import next_in_batch
from engine.kernel.broker.retries import earn_budget
from engine.kernel.broker.routes import rules_of
from engine.kernel.codes import NEVER, NONE, Cause, DeliveryState, Event, Feature, HeldUntil, Logged
from engine.kernel.event_log import log_delivery
from engine.kernel.events import later, schedule
from engine.kernel.faults import connections, dependencies, job_faults
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import whole_us
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Queue
from engine.kernel.state.workers import Pool
from engine.kernel.stats.counting import count_first_start, count_retry
from engine.kernel.workers import heartbeats, recycling
from engine.kernel.workers.capacity import occupy, pool_of


@inlined
def count_start(s: State, delivery: Delivery) -> None:
    job = s.jobs[delivery.job]
    job.attempts += 1
    if job.attempts == 1:
        if uses(s, Feature.JOB_TIMES):
            s.job_times[delivery.job].started_us = s.run.now_us
        count_first_start(s, job)
        earn_budget(s, rules_of(s, delivery).retry)
        uniqueness.on_reaching(s, delivery.job, HeldUntil.START)
    else:
        count_retry(s, job)
    if uses(s, Feature.REDELIVERY):
        counts, worker = s.delivery_counts[delivery.job], s.workers[delivery.worker]
        if counts.running or counts.succeeded:
            counts.duplicates += 1
            s.types[job.type].duplicates += job.measured
        counts.running += 1
        delivery.acknowledged |= rules_of(s, delivery).acks_early & (not worker.bad | worker.cut)
        counts.acknowledged |= delivery.acknowledged


@inlined
def _judge(s: State, pool: Pool, queue: Queue, delivery: Delivery, first: int) -> None:
    """Set the delivery's `cause` and `work_us`, as they would be with no timeout and no batch."""
    delivery.work_us = s.jobs[delivery.job].duration_us
    if traced.has_details(s, s.jobs[delivery.job]):
        delivery.work_us = job_faults.traced_work_us(s, delivery.job)
    if pool.stretch != 1:
        delivery.work_us = whole_us(delivery.work_us * pool.stretch)
    dependencies.forget_call(s, delivery)
    if not limits.admit(s, queue, delivery, first):
        delivery.cause = Cause.ERROR
        delivery.work_us = 0
    elif not dependencies.place_call(s, delivery):
        delivery.cause = Cause.ERROR
    else:
        delivery.cause = job_faults.own_fate(s, delivery.job)


@inlined
def begin_attempt(s: State, pool: Pool, queue: Queue, index: int, first: int) -> int:
    """It joins the batch that starts with `first`, which may be NONE. Gives the batch's first."""
    delivery = s.deliveries[index]
    count_start(s, delivery)
    delivery.state = DeliveryState.RUNNING
    delivery.start_us = s.run.now_us
    keys.preload_ties(s, delivery.job)
    if uses(s, Feature.SCALING):
        pool.running += 1
    _judge(s, pool, queue, delivery, first)
    return batching.join_batch(s, first, index)


@inlined
def _any_admitted(s: State, first: int) -> bool:
    index = first
    while index != NONE and not limits.was_admitted(s, s.deliveries[index]):
        index = next_in_batch(s, first, index)
    return index != NONE


@inlined
def _timeout_at_us(s: State, first: int) -> int:
    timeout_us, index = NEVER, first
    while index != NONE:
        timeout_us = min(timeout_us, rules_of(s, s.deliveries[index]).timeout_us)
        index = next_in_batch(s, first, index) if uses(s, Feature.RULES) else NONE
    return s.deliveries[first].start_us + timeout_us


@inlined
def _schedule_end(s: State, pool: Pool, queue: Queue, first: int) -> None:
    """Of a batch whose work begins now."""
    leader, is_admitted = s.deliveries[first], _any_admitted(s, first)
    end_us = s.run.now_us
    if is_admitted:
        end_us += pool.overhead_us
    elif uses(s, Feature.SLOW_REFUSALS) and limits.was_throttled(s, leader):
        end_us += rules_of(s, leader).refusal_us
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
    if uses(s, Feature.FAULTS) and is_admitted:
        end_us, timeout_at_us = end_us if stop_us == NONE else stop_us, _timeout_at_us(s, first)
        if end_us > timeout_at_us:
            end_us, shared = timeout_at_us, Cause.TIMEOUT
    index = first
    while index != NONE:
        delivery = s.deliveries[index]
        delivery.end_us = end_us
        delivery.call_end_us = work_end_us
        delivery.cause = delivery.cause if shared == Cause.SUCCESS else shared
        leases.arm_if_outlasted(s, index, end_us)
        if limits.was_admitted(s, delivery):
            heartbeats.on_work_start(s, delivery)
        index = next_in_batch(s, first, index)
    schedule(s, end_us, Event.CRASH if shared == Cause.CRASH else Event.ATTEMPT_END, leader.number, first)
    if end_us == NEVER:
        count_hung(s, leader.worker, 1)


@inlined
def _set_going(s: State, pool: Pool, queue: Queue, first: int) -> None:
    if uses(s, Feature.CONNECTIONS) and connections.must_wait(s, first, _timeout_at_us(s, first)):
        count_hung(s, s.deliveries[first].worker, 1)
    else:
        _schedule_end(s, pool, queue, first)


@inlined
def launch(s: State, pool: Pool, queue: Queue, worker: int, first: int) -> None:
    """Give a slot to a batch of begun attempts, often of one."""
    index, count = first, 0
    while index != NONE:
        log_delivery(s, Logged.STARTED, index, count)
        if limits.was_throttled(s, s.deliveries[index]):
            log_delivery(s, Logged.THROTTLED, index, 1)
        count += 1
        index = next_in_batch(s, first, index)
    _set_going(s, pool, queue, first)
    batching.on_launch(s, pool, queue, first, count)
    occupy(s, worker, 1, queue.index)
    recycling.on_launch(s, pool, worker, count)


@compiled
def asks_again(s: State, first: int) -> bool:
    """An attempt has come to its end. If that was a limit's refusal, and there is time, its batch tries once more."""
    leader = s.deliveries[first]
    rules, queue, pool = rules_of(s, leader), s.queues[leader.queue], pool_of(s, leader.worker)
    if not rules.retry_for_us or not limits.was_throttled(s, leader) or _any_admitted(s, first):
        return False
    last_us = leader.start_us + rules.retry_for_us
    if rules.retry_for_us == NONE:
        last_us = leader.delivered_us + leader.lease_us if leases.is_leased(s, leader) else NONE
    if s.run.now_us + rules.refusal_us > last_us:
        return False
    index = first
    while index != NONE:
        _judge(s, pool, queue, s.deliveries[index], NONE if index == first else first)
        index = next_in_batch(s, first, index)
    index = first if _any_admitted(s, first) else NONE
    while index != NONE:
        s.deliveries[index].start_us = s.run.now_us
        log_delivery(s, Logged.THROTTLED, index, int(limits.was_throttled(s, s.deliveries[index])))
        index = next_in_batch(s, first, index)
    _set_going(s, pool, queue, first)
    return True


@compiled
def connect_next(s: State, dependency: int) -> None:
    first = connections.next_served(s, dependency)
    if first != NONE:
        leader = s.deliveries[first]
        count_hung(s, leader.worker, -1)
        _schedule_end(s, pool_of(s, leader.worker), s.queues[leader.queue], first)


@compiled
def end_connection_wait(s: State, first: int) -> None:
    if connections.gives_up(s, first):
        count_hung(s, s.deliveries[first].worker, -1)
        schedule(s, s.run.now_us, Event.ATTEMPT_END, s.deliveries[first].number, first)


@compiled
def count_hung(s: State, worker: int, change: int) -> None:
    """Of the slots whose attempts have no end in sight."""
    s.workers[worker].hung += change
    s.run.hung += change
    if change > 0:
        s.run.hung_at_us = s.run.now_us
