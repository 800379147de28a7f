"""How jobs come into the run and leave it."""

from engine.kernel.broker.queues import group_of, make_ready, queue_of, withdraw
from engine.kernel.codes import NONE, Blame, Event, Feature, JobState, Logged, WaitsIn
from engine.kernel.events import later, log_event, schedule
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.structures import bitset


@inlined
def arrive(s: State) -> None:
    run = s.run
    job = run.arrived
    run.arrived += 1
    run.next_arrival_us = s.arrivals[job + 1].at_us
    s.jobs[job].attempts = 0
    s.jobs[job].blame = Blame.ITSELF
    if s.uses & Feature.CLAIMS:
        claim = s.claims[job]
        claim.used = claim.redeliveries = claim.running = claim.succeeded = 0
    if s.uses & Feature.DECORRELATED:
        s.last_waits[job] = 0
    log_event(s, Logged.ARRIVED, job, NONE, NONE, 0)
    delay_us = s.types[s.arrivals[job].type].delay_us
    if s.uses & Feature.COUNTDOWNS:
        in_worker = s.queues[queue_of(s, job)].waits_in == WaitsIn.WORKER
        s.countdowns[job] = later(run.now_us, delay_us) if in_worker else 0
        delay_us = 0 if in_worker else delay_us
    if delay_us:
        ready_at(s, job, later(run.now_us, delay_us), JobState.FRESH)
    else:
        make_ready(s, job, JobState.FRESH)


@compiled
def ready_at(s: State, job: int, time_us: int, state: int) -> None:
    """Even a job that is ready at once goes by an event, so that those of one instant queue in order of number."""
    s.jobs[job].state = JobState.WAITING
    schedule(s, time_us, Event.DUE, job, state)


@inlined
def has_outcome(s: State, job: int) -> bool:
    """Whether a job of which a copy is still about has an outcome, which takes a second copy."""
    return s.uses & Feature.CLAIMS != 0 and bool(s.jobs[job].state >= JobState.DONE)


@inlined
def conclude(s: State, job: int, outcome: int) -> None:
    conclude_on(s, job, outcome, NONE)


@inlined
def conclude_on(s: State, job: int, outcome: int, worker: int) -> None:
    """`worker` is the one that the job was lost with, or NONE."""
    run, row = s.run, s.jobs[job]
    if s.uses & (Feature.CLAIMS | Feature.BOUNDS) and row.state <= JobState.READY:
        withdraw(s, s.queues[queue_of(s, job)], s.groups[group_of(s, job)], job)
    row.state = outcome
    row.ended_us = run.last_activity_us = run.now_us
    run.outcomes += 1
    run.done += outcome == JobState.DONE
    log_event(s, Logged.OUTCOME, job, worker, NONE, outcome)


@inlined
def succeed(s: State, job: int, job_type: Row) -> None:
    conclude(s, job, JobState.DONE)
    job_type.done_in_window += s.run.warm & (s.run.quiet_us == NONE)


@inlined
def is_expired(s: State, queue: Row, job: int) -> bool:
    return s.uses & Feature.EXPIRY != 0 and bool(s.run.now_us - s.arrivals[job].at_us > queue.ttl_us)


@compiled
def shed_overflow(s: State) -> None:
    """Drop the newest arrivals of each queue that is over its bound."""
    run = s.run
    index = bitset.first_from(s, run.overfull_bits, run.queue_count, 0)
    while index != NONE:
        queue = s.queues[index]
        while queue.ready > queue.max_queue and queue.newest_fresh != NONE:
            job = queue.newest_fresh
            queue.newest_fresh = s.older_fresh[job]
            if s.jobs[job].state == JobState.FRESH:
                conclude(s, job, JobState.DROPPED)
        bitset.put(s, run.overfull_bits, run.queue_count, index, False)
        index = bitset.first_from(s, run.overfull_bits, run.queue_count, index)
