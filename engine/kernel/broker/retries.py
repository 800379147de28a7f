"""What the broker does when a delivery fails: retry it, requeue it, leave it to its lease, or give up."""

from engine.kernel.broker.backoff import wait_us
from engine.kernel.broker.deliveries import abandon, discard
from engine.kernel.broker.jobs import conclude, has_outcome, ready_at
from engine.kernel.broker.leases import is_leased
from engine.kernel.codes import (
    NONE,
    Action,
    Cause,
    CopyState,
    Event,
    Feature,
    JobState,
    Logged,
    Purpose,
    WaitsIn,
    WorkerState,
)
from engine.kernel.events import later, log_event, next_multiple, schedule
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.rng import draw, job_key
from engine.kernel.stats.observation import note_failure
from engine.kernel.workers.capacity import refresh_room

# Budgets count in millionths of a token, so that sums are exact.
TOKEN = 1_000_000


@inlined
def action_after(queue: Row, cause: int) -> int:
    action: int = queue.on_error
    if cause == Cause.TIMEOUT:
        action = queue.on_timeout
    elif cause >= Cause.CRASH:
        action = queue.on_crash if cause == Cause.CRASH else queue.on_expiry
    return action


@inlined
def _charge(s: State, queue: Row, copy: Row, cause: int) -> int:
    """Count the failure against the job. Gives the number of the retry that it is due, or NONE."""
    used: int = s.jobs[copy.job].attempts
    redeliveries: int = 0
    if s.uses & Feature.CLAIMS:
        claim = s.claims[copy.job]
        apart = cause >= Cause.CRASH and queue.max_redeliveries != NONE
        claim.redeliveries += apart
        claim.used += copy.charged or not apart
        used, redeliveries = claim.used, claim.redeliveries if apart else 0
        if apart and redeliveries > queue.max_redeliveries:
            return NONE
    own_limit = s.sources[s.arrivals[copy.job].source].max_attempts
    return NONE if used >= (own_limit or queue.max_attempts) else redeliveries or used


@inlined
def _budget_allows(s: State, queue: Row) -> bool:
    if not s.uses & Feature.BUDGETS or queue.budget_burst == NONE:
        return True
    allowed: bool = queue.budget >= TOKEN
    queue.budget -= TOKEN if allowed else 0
    return allowed


@inlined
def _due_us(s: State, queue: Row, job: int, retry: int) -> int:
    previous_us = s.last_waits[job] if s.uses & Feature.DECORRELATED else 0
    waited_us = wait_us(queue, s.delays, retry, previous_us, draw(job_key(s, job), Purpose.JITTER, retry))
    if s.uses & Feature.DECORRELATED:
        s.last_waits[job] = waited_us
    due_us = later(s.run.now_us, waited_us)
    return next_multiple(due_us, queue.tick_us) if queue.tick_us else due_us


@compiled
def follow_failure(s: State, index: int, cause: int, in_slot: bool) -> bool:
    """Decide what becomes of the job of a current copy. True if the copy is to sleep in its slot until its `end_us`."""
    copy = s.copies[index]
    job, queue = copy.job, s.queues[copy.queue]
    action = action_after(queue, cause)
    retry = _charge(s, queue, copy, cause)
    own_failure = cause < Cause.CRASH or (s.uses & Feature.CLAIMS != 0 and copy.charged)
    if (
        action == Action.DEAD
        or retry == NONE
        or ((own_failure or action == Action.RETRY) and not _budget_allows(s, queue))
    ):
        conclude(s, job, JobState.DEAD)
        return False
    note_failure(s, copy, cause)
    due_us = s.run.now_us
    if action == Action.RETRY:
        due_us = _due_us(s, queue, job, retry)
        log_event(s, Logged.BACKING_OFF, job, copy.worker, index, due_us)
        if in_slot and queue.waits_in == WaitsIn.SLOT:
            copy.end_us = due_us
            return True
        if queue.waits_in == WaitsIn.WORKER:
            s.countdowns[job] = max(s.countdowns[job], due_us)
            due_us = s.run.now_us
    ready_at(s, job, due_us, JobState.READY)
    return False


@compiled
def fail_delivery(s: State, index: int, cause: int, in_slot: bool) -> bool:
    """A worker has failed a copy, or lost it. True if the copy is to sleep in its slot; otherwise it is gone."""
    copy = s.copies[index]
    if s.uses & Feature.CLAIMS and (not copy.current or has_outcome(s, copy.job)):
        discard(s, index)
        return False
    if is_leased(s, copy) and action_after(s.queues[copy.queue], cause) == Action.LEASE:
        copy.charged = cause < Cause.CRASH
        abandon(s, index)
        return False
    if s.uses & Feature.CLAIMS:
        s.workers[copy.worker].streak *= cause == Cause.CRASH
    if follow_failure(s, index, cause, in_slot):
        return True
    discard(s, index)
    return False


@compiled
def count_silence(s: State, copy: Row) -> None:
    """A delivery has gone unacknowledged. Enough in a row get the worker ejected."""
    queue, worker = s.queues[copy.queue], s.workers[copy.worker]
    if queue.eject_after == 0 or worker.ejected or worker.state == WorkerState.VACANT:
        return
    worker.streak += 1
    if worker.streak >= queue.eject_after:
        worker.streak = 0
        worker.ejected = True
        log_event(s, Logged.EJECTED, NONE, copy.worker, NONE, 1)
        worker.readmit_us = later(s.run.now_us, queue.eject_us)
        schedule(s, worker.readmit_us, Event.READMIT, 0, copy.worker)
        refresh_room(s, copy.worker)


@compiled
def end_lease(s: State, job: int, index: int) -> None:
    copy = s.copies[index]
    if copy.state == CopyState.FREE or copy.job != job or not is_leased(s, copy):
        return
    if copy.renewing or copy.expires_us != s.run.now_us:
        return
    copy.current = False
    log_event(s, Logged.LEASE_ENDED, job, copy.worker, index, 0)
    count_silence(s, copy)
    if not has_outcome(s, job):
        follow_failure(s, index, Cause.EXPIRY, False)
    if copy.state == CopyState.ABANDONED:
        discard(s, index)
