"""What takes work away from a worker: crashes, deploys, shrinking, partitions and cancellations."""

from engine.kernel.broker.deliveries import abandon, discard
from engine.kernel.broker.jobs import conclude_on, has_outcome, ready_at
from engine.kernel.broker.leases import is_leased, resume_renewing, stop_renewing
from engine.kernel.broker.retries import fail_delivery
from engine.kernel.codes import NEVER, NONE, Cause, CopyState, Event, JobState, Logged, WorkerState
from engine.kernel.events import later, log_event, schedule
from engine.kernel.jit import Row, State, compiled
from engine.kernel.structures import ring
from engine.kernel.workers.attempt_end import acknowledge, close_attempt, out_of_batch, report
from engine.kernel.workers.attempt_start import count_hung, next_in_batch
from engine.kernel.workers.capacity import occupy, refresh_room
from engine.kernel.workers.lifecycle import hire, stop_if_drained, stop_worker
from engine.kernel.workers.prefetch_buffers import unshelve


@compiled
def _take_away(s: State, index: int, cause: int) -> None:
    copy = s.copies[index]
    is_unheard = cause == Cause.HANDED_BACK and s.workers[copy.worker].cut and is_leased(s, copy)
    if copy.state == CopyState.RUNNING:
        close_attempt(s, index, Cause.UNACKNOWLEDGED if is_unheard else cause)
    elif copy.state == CopyState.SHELVED:
        unshelve(s, index)
    if cause == Cause.CRASH and not copy.acknowledged:
        fail_delivery(s, index, cause, False)
        return
    if is_unheard:
        abandon(s, index)
        return
    if copy.current and not has_outcome(s, copy.job):
        if cause == Cause.CRASH:
            conclude_on(s, copy.job, JobState.DROPPED, copy.worker)
        else:
            ready_at(s, copy.job, s.run.now_us, JobState.READY)
    discard(s, index)


@compiled
def halt(s: State, index: int, cause: int) -> None:
    """Stop a worker now, by a crash or at the end of a deploy's grace."""
    worker = s.workers[index]
    s.run.crashes += cause == Cause.CRASH and s.run.warm
    while worker.roster != NONE:
        _take_away(s, worker.roster, Cause.CRASH if s.queues[s.copies[worker.roster].queue].dies_at_deploy else cause)
    count_hung(s, index, -worker.hung)
    occupy(s, index, -worker.busy)
    stop_worker(s, index)


@compiled
def _wind_down(s: State, index: int) -> None:
    """Hand back what the worker has not started, and stop it if that was all."""
    log_event(s, Logged.STOPPING, NONE, index, NONE, 1)
    worker = s.workers[index]
    copy = worker.roster
    last = NONE if copy == NONE else s.roster_ring[copy].before
    while copy != NONE:
        following = NONE if copy == last else s.roster_ring[copy].after
        if s.copies[copy].state <= CopyState.SHELVED and not s.copies[copy].resumed:
            _take_away(s, copy, Cause.HANDED_BACK)
        copy = following
    refresh_room(s, index)
    stop_if_drained(s, index)


@compiled
def drain(s: State, index: int, grace_us: int) -> None:
    worker = s.workers[index]
    if not worker.draining:
        worker.draining = True
        s.run.draining += 1
        worker.grace_us = later(s.run.now_us, grace_us)
        schedule(s, worker.grace_us, Event.GRACE_END, 0, index)
        _wind_down(s, index)


@compiled
def resize(s: State, pool: Row, workers: int, startup_us: int, grace_us: int) -> None:
    s.run.events += abs(workers - pool.members)
    while pool.members < workers:
        hire(s, pool, startup_us)
    while pool.members > workers:
        pool.members -= 1
        index = s.members[pool.first_worker + pool.members]
        worker = s.workers[index]
        worker.leaving = True
        worker.kill_us = later(s.run.now_us, grace_us)
        _wind_down(s, index)
        if worker.leaving:
            schedule(s, worker.kill_us, Event.GRACE_END, 0, index)


@compiled
def end_grace(s: State, index: int) -> None:
    worker = s.workers[index]
    if s.run.now_us == worker.kill_us or s.run.now_us == worker.grace_us:
        halt(s, index, Cause.CRASH if s.run.now_us == worker.kill_us else Cause.HANDED_BACK)


@compiled
def cut_off(s: State, index: int, until_us: int) -> None:
    worker = s.workers[index]
    if not worker.cut:
        worker.cut = True
        log_event(s, Logged.CUT_OFF, NONE, index, NONE, 1)
        worker.cut_since_us = worker.heal_us = s.run.now_us
        copy = worker.roster
        while copy != NONE:
            stop_renewing(s, copy)
            copy = ring.following(s.roster_ring, worker.roster, copy)
        refresh_room(s, index)
    if until_us > worker.heal_us:
        worker.heal_us = until_us
        schedule(s, until_us, Event.HEAL, 0, index)


@compiled
def _hear_again(s: State, copy: Row, worker: Row) -> None:
    has_started = copy.state >= CopyState.RUNNING or copy.resumed
    copy.acknowledged = has_started and s.queues[copy.queue].acks_early and not worker.bad
    resume_renewing(s, copy, worker.cut_since_us)


@compiled
def heal(s: State, index: int) -> None:
    worker = s.workers[index]
    if not worker.cut or worker.heal_us != s.run.now_us:
        return
    worker.cut = False
    log_event(s, Logged.CUT_OFF, NONE, index, NONE, 0)
    copy = worker.roster
    last = NONE if copy == NONE else s.roster_ring[copy].before
    while copy != NONE:
        following = NONE if copy == last else s.roster_ring[copy].after
        if s.copies[copy].state == CopyState.UNHEARD:
            acknowledge(s, copy, False)
        else:
            _hear_again(s, s.copies[copy], worker)
        copy = following
    refresh_room(s, index)
    if worker.state == WorkerState.UP:
        stop_if_drained(s, index)


@compiled
def cancel(s: State, job: int) -> None:
    """End each running attempt of the job in an error. The rest of a batch goes on, unless it fails together."""
    for index in range(s.run.copies_made):
        copy = s.copies[index]
        if copy.state != CopyState.RUNNING or copy.job != job:
            continue
        if next_in_batch(s, index, index) == NONE or s.queues[copy.queue].fails_together:
            if copy.end_us == NEVER:
                count_hung(s, copy.worker, -1)
            member = index
            while member != NONE:
                s.copies[member].cause = Cause.ERROR
                s.copies[member].end_us = s.run.now_us
                member = next_in_batch(s, index, member)
            schedule(s, s.run.now_us, Event.END, job, index)
        else:
            other = out_of_batch(s, index)
            kind = Event.CRASH if copy.cause == Cause.CRASH else Event.END
            schedule(s, copy.end_us, kind, s.copies[other].job, other)
            copy.cause = Cause.ERROR
            report(s, index, False)
