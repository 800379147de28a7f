"""What takes work away from a worker: crashes, deploys, shrinking, partitions and cancellations."""

from engine.kernel.broker.batching import leave_batch, next_in_batch
from engine.kernel.broker.deliveries import discard, hand_back, is_out_of_reach
from engine.kernel.broker.jobs import drop_job, has_outcome
from engine.kernel.broker.leases import has_run_out, is_leased, resume_renewing
from engine.kernel.broker.limits import was_throttled
from engine.kernel.broker.retries import expire, fail_delivery
from engine.kernel.broker.routes import rules_of
from engine.kernel.codes import (
    NEVER,
    NONE,
    Admission,
    Cause,
    DeliveryState,
    Drop,
    Event,
    Logged,
    WorkerState,
)
from engine.kernel.event_log import log_event
from engine.kernel.events import later, schedule
from engine.kernel.jit import compiled, inlined
from engine.kernel.state import State
from engine.kernel.state.workers import Pool, Worker
from engine.kernel.workers.attempt_end import acknowledge, close_attempt, end_attempt
from engine.kernel.workers.attempt_start import count_hung
from engine.kernel.workers.capacity import occupy, refresh_room
from engine.kernel.workers.heartbeats import stop_heartbeats
from engine.kernel.workers.lifecycle import add_worker, stop_if_drained, stop_worker, wind_down
from engine.kernel.workers.prefetch_buffers import take_from_buffer


@compiled
def _take_away(s: State, index: int, cause: int) -> None:
    """`cause` is CRASH, HANDED_BACK or, for an attempt that a shutdown fails, ERROR."""
    delivery = s.deliveries[index]
    is_running, is_unheard = delivery.state == DeliveryState.RUNNING, is_out_of_reach(s, delivery)
    if is_running:
        s.run.interrupted += s.workers[delivery.worker].leaving
        close_attempt(s, index, Cause.UNACKNOWLEDGED if is_unheard and cause != Cause.CRASH else cause)
    elif delivery.state == DeliveryState.PREFETCHED:
        take_from_buffer(s, index)
    if cause == Cause.CRASH and delivery.acknowledged:
        if delivery.current and not has_outcome(s, delivery.job):
            drop_job(s, delivery.job, delivery.worker, Drop.ACKNOWLEDGED_EARLY)
        discard(s, index)
    elif cause == Cause.CRASH or (cause == Cause.ERROR and is_running and not is_unheard):
        fail_delivery(s, index, cause, False)
    else:
        hand_back(s, index)


@compiled
def _halt(s: State, index: int, reason: int) -> None:
    """Stop a worker now, by a CRASH or else at the end of a grace. A scale-down that kills a job counts as a crash."""
    worker = s.workers[index]
    kills = crashes = reason == Cause.CRASH
    while worker.deliveries != NONE:
        cause = Cause.CRASH if crashes else rules_of(s, s.deliveries[worker.deliveries]).on_shutdown
        kills |= cause == Cause.CRASH and s.run.now_us == worker.kill_us
        _take_away(s, worker.deliveries, cause)
    s.stats.crashes += kills & s.stats.warm
    count_hung(s, index, -worker.hung)
    occupy(s, index, -worker.busy, NONE)
    stop_worker(s, index)


@inlined
def crash(s: State, index: int) -> None:
    _halt(s, index, Cause.CRASH)


@compiled
def on_lease_timer(s: State, number: int, index: int) -> None:
    if has_run_out(s, number, index):
        delivery = s.deliveries[index]
        hits_worker = rules_of(s, delivery).lease.hits_worker and delivery.state != DeliveryState.ABANDONED
        expire(s, index)
        if hits_worker:
            _close_channel(s, delivery.worker)


@compiled
def _close_channel(s: State, worker: int) -> None:
    """All the worker's leases end, and it forgets the jobs that it has not started."""
    index = s.workers[worker].deliveries
    last = NONE if index == NONE else s.worker_ring[index].before
    while index != NONE:
        delivery, following = s.deliveries[index], NONE if index == last else s.worker_ring[index].after
        if is_leased(s, delivery):
            expire(s, index)
        if delivery.state <= DeliveryState.PREFETCHED and not delivery.current:
            _take_away(s, index, Cause.HANDED_BACK)
        index = following
    refresh_room(s, worker)
    stop_if_drained(s, worker)


@compiled
def drain(s: State, index: int, grace_us: int) -> None:
    worker = s.workers[index]
    if not worker.draining:
        worker.draining = True
        s.run.draining += 1
        worker.grace_us = later(s.run.now_us, grace_us)
        schedule(s, worker.grace_us, Event.GRACE_END, 0, index)
        wind_down(s, index)


@compiled
def resize(s: State, pool: Pool, workers: int, startup_us: int, grace_us: int) -> None:
    s.run.events += abs(workers - pool.members)
    s.stats.scalings += s.stats.warm & (workers != pool.members)
    if workers != pool.members:
        log_event(s, Logged.RESIZED, s.workers[pool.first_worker].pool, NONE, workers)
    while pool.members < workers:
        add_worker(s, pool, startup_us)
    while pool.members > workers:
        pool.members -= 1
        index = s.members[pool.first_worker + pool.members]
        worker = s.workers[index]
        worker.leaving = True
        worker.kill_us = later(s.run.now_us, grace_us)
        wind_down(s, index)
        if worker.leaving:
            schedule(s, worker.kill_us, Event.GRACE_END, 0, index)


@compiled
def end_grace(s: State, index: int) -> None:
    worker = s.workers[index]
    if s.run.now_us == worker.kill_us or s.run.now_us == worker.grace_us:
        _halt(s, index, Cause.HANDED_BACK)


@compiled
def cut_off(s: State, index: int, until_us: int) -> None:
    worker = s.workers[index]
    if not worker.cut:
        worker.cut = True
        log_event(s, Logged.CUT_OFF, NONE, index, 1)
        worker.cut_since_us = worker.heal_us = s.run.now_us
        stop_heartbeats(s, worker)
        refresh_room(s, index)
    if until_us > worker.heal_us:
        worker.heal_us = until_us
        schedule(s, until_us, Event.HEAL, 0, index)


@compiled
def _hear_again(s: State, index: int, worker: Worker) -> None:
    delivery = s.deliveries[index]
    has_started = delivery.state >= DeliveryState.RUNNING or delivery.resumed
    if has_started and rules_of(s, delivery).acks_early and not worker.bad and not delivery.acknowledged:
        delivery.acknowledged = s.delivery_counts[delivery.job].acknowledged = True
    if worker.blocked_until_us <= s.run.now_us:
        resume_renewing(s, index, worker.cut_since_us)


@compiled
def heal(s: State, index: int) -> None:
    worker = s.workers[index]
    if not worker.cut or worker.heal_us != s.run.now_us:
        return
    worker.cut = False
    log_event(s, Logged.CUT_OFF, NONE, index, 0)
    delivery = worker.deliveries
    last = NONE if delivery == NONE else s.worker_ring[delivery].before
    while delivery != NONE:
        following = NONE if delivery == last else s.worker_ring[delivery].after
        if s.deliveries[delivery].state == DeliveryState.UNHEARD:
            acknowledge(s, delivery, False)
        else:
            _hear_again(s, delivery, worker)
        delivery = following
    refresh_room(s, index)
    if worker.state == WorkerState.UP:
        stop_if_drained(s, index)


@compiled
def cancel(s: State, number: int) -> None:
    """End each running attempt of the job in an error. Its batch goes on, unless that fails or connects together."""
    for index in range(s.usage.deliveries.made):
        delivery = s.deliveries[index]
        if delivery.state != DeliveryState.RUNNING or delivery.number != number:
            continue
        queue = s.queues[delivery.queue]
        if next_in_batch(s, index, index) == NONE or queue.batch.fails_together or queue.connection_pool != NONE:
            if delivery.end_us == NEVER:
                count_hung(s, delivery.worker, -1)
            member = index
            while member != NONE:
                s.deliveries[member].cause = Cause.ERROR
                s.deliveries[member].end_us = s.run.now_us
                if was_throttled(s, s.deliveries[member]):
                    s.deliveries[member].admission = Admission.SHUT_OUT  # So that it does not ask again.
                member = next_in_batch(s, index, member)
            schedule(s, s.run.now_us, Event.ATTEMPT_END, number, index)
        else:
            other = leave_batch(s, index)
            kind = Event.CRASH if delivery.cause == Cause.CRASH else Event.ATTEMPT_END
            schedule(s, delivery.end_us, kind, s.deliveries[other].number, other)
            delivery.cause = Cause.ERROR
            end_attempt(s, index, False)
