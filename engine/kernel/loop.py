"""The event loop. It runs in slices, and all its state is in the tables, so a pause changes nothing."""

from engine.kernel.broker.breakers import switch
from engine.kernel.broker.jobs import arrive, shed_overflow
from engine.kernel.broker.queues import fit_duration_bands, make_ready, unpark
from engine.kernel.broker.retries import end_lease
from engine.kernel.codes import (
    NEVER,
    NONE,
    Cause,
    Circuit,
    CopyState,
    Event,
    Feature,
    JobState,
    Logged,
    Order,
    Status,
    WorkerState,
)
from engine.kernel.events import JOB_MASK, JOB_SHIFT, KIND_SHIFT, SUBJECT_MASK, heap_remove_first, log_event, schedule
from engine.kernel.faults.disruptions import end_grace, halt, heal
from engine.kernel.faults.incidents import on_incident, schedule_incidents
from engine.kernel.jit import State, compiled, inlined, prefetch, using_only
from engine.kernel.stats.observation import close_window, move_clock, note_due, observe, pass_marks, place_checkpoints
from engine.kernel.structures import bitset
from engine.kernel.workers.attempt_end import end_batch, resume_batch
from engine.kernel.workers.autoscaling import keep_watching, tick, tick_by
from engine.kernel.workers.capacity import nudge, refresh_room
from engine.kernel.workers.dispatch import pick
from engine.kernel.workers.lifecycle import hire, set_state
from engine.kernel.workers.polling import put_idle_to_sleep
from engine.kernel.workers.prefetch_buffers import shelve

_MANY_EVENTS = 64


@compiled
def begin(s: State) -> None:
    run = s.run
    run.next_arrival_us = s.arrivals[0].at_us
    schedule(s, 0, Event.WAKE, 0, 0)
    for index in range(run.queue_count):
        if s.queues[index].order == Order.SJF:
            fit_duration_bands(s, s.queues[index])
    for index in range(run.pool_count):
        pool = s.pools[index]
        for place in range(pool.worker_rows):
            s.workers[pool.first_worker + place].pool = index
            bitset.put(s, pool.vacant_bits, pool.worker_rows, place, True)
        while pool.members < pool.initial:
            hire(s, pool, 0)
    schedule_incidents(s)
    if s.uses & Feature.SCALING:
        tick_by(s, 1)
    place_checkpoints(s)
    pass_marks(s, 0)


@inlined
def _is_due(s: State, index: int, job: int, state: int) -> bool:
    """Whether an event about a copy still stands. The copy's row may have been used again since."""
    copy = s.copies[index]
    return bool(copy.state == state and copy.job == job and copy.end_us == s.run.now_us)


@compiled
def _handle_rare(s: State, kind: int, job: int, subject: int) -> None:
    now_us = s.run.now_us
    if kind >= Event.HEAL:
        s.run.beats_sent_us = now_us
    if kind == Event.LEASE_END:
        end_lease(s, job, subject)
    elif kind == Event.WAKE:
        if subject:
            nudge(s, subject - 1)
        if job:
            unpark(s, s.queues[job - 1])
    elif kind == Event.CALL_END:
        s.dependencies[subject].calls -= 1
    elif kind == Event.CRASH:
        if _is_due(s, subject, job, CopyState.RUNNING) and s.copies[subject].cause == Cause.CRASH:
            halt(s, s.copies[subject].worker, Cause.CRASH)
    elif kind == Event.RESUME:
        if _is_due(s, subject, job, CopyState.SLEEPING):
            resume_batch(s, subject)
    elif kind == Event.COUNTDOWN_END:
        if _is_due(s, subject, job, CopyState.COUNTING_DOWN):
            note_due(s, job)
            shelve(s, subject)
    elif kind == Event.WORKER_UP:
        if s.workers[subject].state == WorkerState.DOWN and s.workers[subject].up_us == now_us:
            set_state(s, subject, WorkerState.UP)
    elif kind == Event.READMIT:
        if s.workers[subject].ejected and s.workers[subject].readmit_us == now_us:
            s.workers[subject].ejected = False
            log_event(s, Logged.EJECTED, NONE, subject, NONE, 0)
            refresh_room(s, subject)
    elif kind == Event.HEAL:
        heal(s, subject)
    elif kind == Event.GRACE_END:
        end_grace(s, subject)
    elif kind == Event.PROBE:
        switch(s, subject, Circuit.PROBING)
    elif kind == Event.INCIDENT:
        on_incident(s, job, subject == 1)
    else:
        tick(s)


@inlined
def _prefetch_event(s: State, tag: int) -> None:
    """With thousands of slots, the rows of the next event have left the cache since they were last used."""
    job = tag >> JOB_SHIFT & JOB_MASK
    prefetch(s.jobs[job])
    if tag >> KIND_SHIFT == Event.END:
        prefetch(s.copies[tag & SUBJECT_MASK])


@inlined
def _handle_first(s: State) -> None:
    tag = s.heap[0].tag
    heap_remove_first(s.heap, s.run.heap_size)
    s.run.heap_size -= 1
    kind, job, subject = tag >> KIND_SHIFT, tag >> JOB_SHIFT & JOB_MASK, tag & SUBJECT_MASK
    if s.run.heap_size > _MANY_EVENTS:
        _prefetch_event(s, s.heap[0].tag)
    if kind == Event.END:
        if not s.uses & Feature.CLAIMS or (
            _is_due(s, subject, job, CopyState.RUNNING) and s.copies[subject].cause != Cause.CRASH
        ):
            end_batch(s, subject)
    elif kind == Event.DUE:
        if s.jobs[job].state == JobState.WAITING:
            note_due(s, job)
            make_ready(s, job, subject)
    else:
        _handle_rare(s, kind, job, subject)


@inlined
def _needs_room(s: State) -> bool:
    """Whether the next step could outgrow a table. `engine.runner.simulator` sizes the margins."""
    run = s.run
    if run.heap_size > run.heap_room:
        return True
    if s.uses & ~Feature.PLAIN and run.copies_live + min(run.ready, run.most_taken) >= run.copy_room:
        return True
    return s.uses & Feature.LOG != 0 and bool(run.log_size + run.ready > run.log_room)


@inlined
def _end_instant(s: State) -> None:
    if s.uses & Feature.BOUNDS:
        shed_overflow(s)
    if s.uses & Feature.POLLING:
        put_idle_to_sleep(s)
    if s.uses & Feature.SCALING:
        keep_watching(s)
    observe(s)


@compiled
def _stop_the_clock(s: State, until_us: int, has_more: bool) -> None:
    """With no more to happen, the work has ended already, and only an attempt that hangs is cut short."""
    if not has_more:
        close_window(s)
    if has_more or s.run.busy:
        move_clock(s, until_us)
        s.run.last_activity_us = until_us


@inlined
def _run_slice(s: State) -> int:
    run, first = s.run, s.heap[0]
    until_us = min(s.workload.until_us, NEVER - 1)
    while run.events < run.pause_at and not _needs_room(s):
        run.events += 1
        if first.time_us < run.next_arrival_us + (first.tag < Event.SCALE << KIND_SHIFT):
            _handle_first(s)
        else:
            arrive(s)
        if min(first.time_us, run.next_arrival_us) == run.now_us:
            continue
        if s.uses & Feature.LEASES:
            run.beats_sent_us = run.now_us
        pick(s)
        # Attempts of no length end in the instant in which they start.
        if first.time_us == run.now_us:
            continue
        _end_instant(s)
        if run.outcomes == s.workload.count and run.copies_held == 0 and not s.workload.cut_short:
            return Status.ENDED
        next_us = min(first.time_us, run.next_arrival_us)
        if next_us > until_us:
            if s.workload.until_us < NEVER:
                _stop_the_clock(s, until_us, next_us < NEVER or s.workload.cut_short != 0)
            return Status.ENDED
        move_clock(s, next_us)
        if s.uses & Feature.SCALING and next_us % s.scaler.interval_us == 0:
            tick_by(s, next_us)
        if next_us > run.pause_us:
            return Status.REACHED
    return Status.PAUSED


@compiled
def advance(s: State) -> int:
    if s.uses & ~Feature.PLAIN:
        return _run_slice(s)
    return _run_slice(using_only(s, Feature.PLAIN))
