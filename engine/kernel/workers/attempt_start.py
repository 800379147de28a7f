"""The start of attempts. An attempt's whole fate is decided here, so that it needs one event."""

from engine.kernel.broker.admission import within_limits
from engine.kernel.broker.breakers import calls_allowed
from engine.kernel.broker.leases import arm
from engine.kernel.codes import NEVER, NONE, Cause, CopyState, Event, Feature, Logged, Purpose, Source
from engine.kernel.events import later, log_event, schedule
from engine.kernel.faults.dependencies import place_call
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.rng import draw, draw_us, happens, job_key, whole_us
from engine.kernel.structures import ring
from engine.kernel.workers.capacity import occupy


@inlined
def _own_fate(s: State, job_type: Row, job: int) -> int:
    arrival, attempt = s.arrivals[job], s.jobs[job].attempts
    if s.sources[arrival.source].kind == Source.TRACE and attempt <= s.trace[arrival.index].failures:
        return Cause.ERROR
    key = job_key(s, job)
    if happens(job_type.poison_rate, key, Purpose.POISON, 0):
        cause: int = job_type.poison_cause
        return cause
    if happens(job_type.crash_rate, key, Purpose.CRASH, attempt):
        return Cause.CRASH
    if happens(job_type.hang_rate, key, Purpose.HANG, attempt):
        return Cause.HANG
    if not happens(job_type.fail_rate, key, Purpose.FAILURE, 0 if job_type.lasting_faults else attempt):
        return Cause.SUCCESS
    return Cause.SUCCESS if job_type.lasting_faults and _fault_has_cleared(s, job, key) else Cause.ERROR


@compiled
def _fault_has_cleared(s: State, job: int, key: int) -> bool:
    lasts_us = draw_us(s, s.dists[2 * s.arrivals[job].type + 1], key, Purpose.FAULT_DURATION)
    return bool(s.run.now_us - s.jobs[job].started_us >= lasts_us)


@inlined
def _admitted(s: State, queue: Row, job_type: Row) -> bool:
    """Take a start from the queue's limits. False if a limit or a breaker fails the attempt at once."""
    if job_type.dependency != NONE and calls_allowed(s.dependencies[job_type.dependency]) == 0:
        return False
    if not within_limits(s, queue, 1):
        return False
    queue.running += 1
    if queue.bucket != NONE:
        s.buckets[queue.bucket].tokens -= 1
    return True


@inlined
def count_start(s: State, queue: Row, copy: Row) -> None:
    job = s.jobs[copy.job]
    job.attempts += 1
    if job.attempts == 1:
        job.started_us = s.run.now_us
        if s.uses & Feature.BUDGETS:
            queue.budget = min(queue.budget + queue.budget_earned, max(queue.budget_burst, 0))
    else:
        s.run.retries += 1
    if s.uses & Feature.CLAIMS:
        claim = s.claims[copy.job]
        if (claim.running or claim.succeeded) and copy.job >= s.workload.first_measured:
            s.types[copy.type].duplicates += 1
        claim.running += 1
        copy.acknowledged |= queue.acks_early and not s.workers[copy.worker].bad | s.workers[copy.worker].cut


@inlined
def begin_attempt(s: State, pool: Row, queue: Row, index: int) -> None:
    """Set the copy's `cause` and `work_us`, as they would be with no timeout and no batch."""
    copy = s.copies[index]
    job_type = s.types[copy.type]
    count_start(s, queue, copy)
    copy.state = CopyState.RUNNING
    copy.start_us = s.run.now_us
    copy.cause = Cause.SUCCESS
    copy.work_us = s.arrivals[copy.job].duration_us
    if pool.stretch != 1:
        copy.work_us = whole_us(copy.work_us * pool.stretch)
    if s.uses & Feature.SCALING:
        pool.running += 1
    if s.uses & Feature.DEPENDENCIES:
        copy.calling = copy.call_failed = copy.blocked = False
        copy.breaker_round = NONE
    if s.uses & Feature.GATES:
        copy.admitted = _admitted(s, queue, job_type)
        if not copy.admitted:
            copy.cause = Cause.ERROR
            copy.work_us = 0
            return
    calls = s.uses & Feature.DEPENDENCIES != 0 and job_type.dependency != NONE
    if calls and not place_call(s, s.dependencies[job_type.dependency], copy):
        copy.cause = Cause.ERROR
    elif s.uses & Feature.FAULTS:
        copy.cause = _own_fate(s, job_type, copy.job)


@inlined
def next_in_batch(s: State, first: int, index: int) -> int:
    return ring.following(s.batch_ring, first, index) if s.uses & Feature.BATCHES else NONE


@inlined
def joined(s: State, first: int, index: int) -> int:
    """Add a copy to the batch that starts with `first`, which may be NONE."""
    return ring.appended(s.batch_ring, first, index) if s.uses & Feature.BATCHES else index


@compiled
def _stop_us(s: State, copy: Row, start_us: int) -> int:
    """When a copy that begins its work at `start_us` kills its worker. One that hangs never gets further."""
    if copy.cause == Cause.HANG:
        return NEVER
    luck = draw(job_key(s, copy.job), Purpose.CRASH_POINT, s.jobs[copy.job].attempts)
    return later(start_us, int(luck * copy.work_us))


@inlined
def _any_admitted(s: State, first: int) -> bool:
    index = first
    while index != NONE and not s.copies[index].admitted:
        index = next_in_batch(s, first, index)
    return index != NONE


@inlined
def launch(s: State, pool: Row, queue: Row, worker: int, first: int) -> None:
    """Give a slot to a batch of begun attempts, often of one, and schedule its end."""
    now_us = s.run.now_us
    # Without even the overhead, if a limit or a breaker fails all of it at once.
    turned_away = s.uses & Feature.GATES != 0 and not _any_admitted(s, first)
    end_us = now_us if turned_away else now_us + pool.overhead_us
    stop_us, shared, failed = NONE, Cause.SUCCESS, False
    index = first
    while index != NONE:
        copy = s.copies[index]
        if s.uses & Feature.FAULTS and copy.cause >= Cause.CRASH and stop_us == NONE:
            stop_us, shared = _stop_us(s, copy, end_us), copy.cause
        if s.uses & Feature.DEPENDENCIES and copy.blocked:
            # It blocks until the outage ends, so what went before it in the slot has used up some of the wait.
            copy.work_us = max(copy.work_us - (end_us - now_us), 0)
        failed |= copy.cause == Cause.ERROR
        end_us = later(end_us, copy.work_us)
        index = next_in_batch(s, first, index)
    work_end_us = end_us
    if s.uses & Feature.BATCHES and failed and queue.fails_together and stop_us == NONE:
        shared = Cause.ERROR
    if s.uses & Feature.FAULTS:
        end_us = end_us if stop_us == NONE else stop_us
        if end_us - now_us > queue.timeout_us:
            end_us, shared = now_us + queue.timeout_us, Cause.TIMEOUT
    index, count = first, 0
    while index != NONE:
        copy = s.copies[index]
        copy.end_us = end_us
        copy.cause = copy.cause if shared == Cause.SUCCESS else shared
        if s.uses & Feature.DEPENDENCIES:
            copy.call_end_us = work_end_us
        if s.uses & Feature.LEASES and end_us >= copy.expires_us:
            arm(s, index)
        log_event(s, Logged.STARTED, copy.job, worker, index, count)
        count += 1
        index = next_in_batch(s, first, index)
    if s.uses & Feature.BATCHES:
        _share_slot(s, pool, queue, first, count)
    schedule(s, end_us, Event.CRASH if shared == Cause.CRASH else Event.END, s.copies[first].job, first)
    if end_us == NEVER:
        count_hung(s, worker, 1)
    occupy(s, worker, 1)


@compiled
def count_hung(s: State, worker: int, change: int) -> None:
    s.workers[worker].hung += change
    s.run.hung += change
    if change > 0:
        s.run.hung_at_us = s.run.now_us


@compiled
def _share_slot(s: State, pool: Row, queue: Row, first: int, count: int) -> None:
    """Count the batch, and give each attempt its share of the slot's time."""
    s.run.events += count - 1  # Each attempt is work, for the slice and for the budget.
    if queue.batched and s.run.warm:
        s.run.batches += 1
        s.run.batched += count
    overhead_us = pool.overhead_us / count + 1e-9
    total_us, index = 0.0, first
    while index != NONE:
        total_us += s.copies[index].work_us + overhead_us
        index = next_in_batch(s, first, index)
    index = first
    while index != NONE:
        s.copies[index].share = (s.copies[index].work_us + overhead_us) / total_us
        index = next_in_batch(s, first, index)
