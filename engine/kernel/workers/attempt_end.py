"""The end of attempts, and how the broker comes to hear of it."""

from engine.kernel.broker.deliveries import abandon, discard
from engine.kernel.broker.jobs import has_outcome, succeed
from engine.kernel.broker.leases import adapt, arm, is_leased
from engine.kernel.broker.queues import unpark
from engine.kernel.broker.retries import action_after, count_silence, fail_delivery
from engine.kernel.codes import NONE, Action, Cause, CopyState, Event, Feature, Logged, WaitsIn
from engine.kernel.events import log_event, schedule
from engine.kernel.faults.dependencies import end_call
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.structures import ring
from engine.kernel.workers.attempt_start import joined
from engine.kernel.workers.capacity import nudge, occupy, pool_of
from engine.kernel.workers.lifecycle import stop_if_drained
from engine.kernel.workers.prefetch_buffers import shelve


@inlined
def out_of_batch(s: State, index: int) -> int:
    """Take a copy out of its batch. Gives another copy of the batch, or NONE."""
    return ring.without(s.batch_ring, index, index) if s.uses & Feature.BATCHES else NONE


@inlined
def count_waste(s: State, copy: Row, end_us: int) -> None:
    if copy.job >= s.workload.first_measured:
        s.types[copy.type].wasted_us += max(end_us - copy.start_us, 0) * (
            copy.share if s.uses & Feature.BATCHES else 1.0
        )


@inlined
def close_attempt(s: State, index: int, cause: int) -> None:
    """Give back what the attempt held, other than its slot, and count it."""
    copy = s.copies[index]
    job_type = s.types[copy.type]
    s.run.last_activity_us = s.run.now_us
    if s.uses & Feature.SCALING:
        pool_of(s, copy.worker).running -= 1
    if s.uses & Feature.GATES:
        s.queues[copy.queue].running -= copy.admitted
        unpark(s, s.queues[copy.queue])
    if s.uses & Feature.DEPENDENCIES and job_type.dependency != NONE:
        end_call(s, job_type.dependency, copy, cause)
    useful = cause == Cause.SUCCESS
    if s.uses & Feature.CLAIMS:
        claim = s.claims[copy.job]
        claim.running -= 1
        if useful and s.workers[copy.worker].bad:
            cause, useful = Cause.UNACKNOWLEDGED, False
        elif useful:
            useful = not claim.succeeded
            claim.succeeded = True
    if not useful:
        count_waste(s, copy, s.run.now_us)
        job_type.timeouts += cause == Cause.TIMEOUT and copy.job >= s.workload.first_measured
    log_event(s, Logged.ENDED, copy.job, copy.worker, index, cause)


@inlined
def acknowledge(s: State, index: int, in_slot: bool) -> bool:
    """The broker hears how an attempt ended. True if the copy is to sleep in its slot."""
    copy = s.copies[index]
    if copy.cause != Cause.SUCCESS:
        return fail_delivery(s, index, copy.cause, in_slot)
    if s.uses & Feature.LEASES:
        s.workers[copy.worker].streak = 0
        if s.queues[copy.queue].lease_factor:
            adapt(s, s.queues[copy.queue], copy.end_us - copy.start_us)
    if not has_outcome(s, copy.job):
        succeed(s, copy.job, s.types[copy.type])
    discard(s, index)
    return False


@compiled
def _goes_unheard(s: State, index: int, in_slot: bool) -> bool:
    """The attempt ended on a worker that is bad or cut off. False if it retries in its slot, which needs no broker."""
    copy = s.copies[index]
    queue = s.queues[copy.queue]
    if s.workers[copy.worker].bad:
        if copy.current and not is_leased(s, copy):
            count_silence(s, copy)
        abandon(s, index)
        return True
    retries = copy.cause != Cause.SUCCESS and action_after(queue, copy.cause) == Action.RETRY
    if in_slot and retries and queue.waits_in == WaitsIn.SLOT:
        return False
    copy.state = CopyState.UNHEARD
    return True


@inlined
def report(s: State, index: int, in_slot: bool) -> bool:
    """End one attempt with its copy's cause. True if the copy is to sleep in its slot."""
    copy = s.copies[index]
    close_attempt(s, index, copy.cause)
    worker = s.workers[copy.worker]
    if s.uses & Feature.CLAIMS and worker.bad | worker.cut and _goes_unheard(s, index, in_slot):
        return False
    return acknowledge(s, index, in_slot)


@inlined
def _free_slot(s: State, worker: int) -> None:
    occupy(s, worker, -1)
    nudge(s, worker)
    stop_if_drained(s, worker)


@inlined
def end_batch(s: State, index: int) -> None:
    """Its failed jobs that sleep in the slot do so together, until the last is due."""
    worker = s.copies[index].worker
    sleepers, wake_us = NONE, 0
    while index != NONE:
        following = out_of_batch(s, index)
        if report(s, index, True) and s.uses & Feature.HOLDING:
            s.copies[index].state = CopyState.SLEEPING
            sleepers = joined(s, sleepers, index)
            wake_us = max(wake_us, s.copies[index].end_us)
            arm(s, index)
        index = following
    if sleepers == NONE:
        _free_slot(s, worker)
    else:
        s.copies[sleepers].end_us = wake_us
        schedule(s, wake_us, Event.RESUME, s.copies[sleepers].job, sleepers)


@compiled
def resume_batch(s: State, index: int) -> None:
    worker = s.copies[index].worker
    while index != NONE:
        following = out_of_batch(s, index)
        s.copies[index].resumed = True
        shelve(s, index)
        index = following
    _free_slot(s, worker)
