"""How jobs come into the run and leave it. Only jobs in flight have rows."""

from engine.kernel.broker import countdowns, shedding
from engine.kernel.broker.queues import make_ready, queue_of, withdraw
from engine.kernel.codes import NONE, Blame, Event, Feature, JobState, Logged, Purpose
from engine.kernel.event_log import log_job, record_job
from engine.kernel.events import later, schedule
from engine.kernel.jit import compiled, inlined, is_checked, uses
from engine.kernel.rng import draw_us, key_for
from engine.kernel.state import State
from engine.kernel.state.workload import Arrival
from engine.kernel.stats import recovery
from engine.kernel.stats.counting import count_outcome


@inlined
def _new_row(s: State) -> int:
    rows = s.usage.jobs
    index = rows.first_free
    if index == NONE:
        index = rows.made
        rows.made += 1
    else:
        rows.first_free = s.jobs[index].sibling
    if uses(s, Feature.REDELIVERY):
        counts = s.delivery_counts[index]
        counts.used = counts.redeliveries = counts.running = counts.duplicates = 0
        counts.succeeded = False
    if uses(s, Feature.DECORRELATED):
        s.last_waits[index] = 0
    countdowns.on_new_job(s, index)
    return index


@inlined
def enqueue(s: State, arrival: Arrival) -> None:
    """A new job arrives now."""
    run, index = s.run, _new_row(s)
    job, job_type = s.jobs[index], s.types[arrival.type]
    job.number = run.arrived
    job.key, job.duration_us, job.failures = arrival.key, arrival.duration_us, arrival.failures
    job.type, job.source = arrival.type, arrival.source
    job.arrived_us = run.last_arrival_us = run.now_us
    job.attempts = job.references = 0
    job.blame = Blame.ITSELF
    job.measured = s.stats.warm
    job.fresh = True
    run.arrived += 1
    job_type.arrived += 1
    if uses(s, Feature.INCIDENTS) and s.named_jobs[run.next_named_job].number == job.number:
        s.named_jobs[run.next_named_job].job = index
        run.next_named_job += 1
    log_job(s, Logged.ARRIVED, job, NONE, 0)
    ready_us = run.now_us
    if job_type.delay_us:
        ready_us = countdowns.ready_at_us(s, queue_of(s, index), index, later(run.now_us, job_type.delay_us))
    if ready_us == run.now_us:
        make_ready(s, index)
    else:
        ready_at(s, index, ready_us)


@compiled
def ready_at(s: State, index: int, time_us: int) -> None:
    """Even a job that is ready at once goes by an event, so that those of one instant queue in order of number."""
    job = s.jobs[index]
    job.state = JobState.WAITING
    s.types[job.type].waiting += 1
    schedule(s, time_us, Event.DUE, job.number, index)


@inlined
def on_due(s: State, number: int, index: int) -> None:
    job = s.jobs[index]
    if job.state == JobState.WAITING and job.number == number:
        s.types[job.type].waiting -= 1
        recovery.on_due(s, job)
        make_ready(s, index)


@inlined
def has_outcome(s: State, job: int) -> bool:
    """For a job that a delivery refers to: whether another of its deliveries has finished it already."""
    return uses(s, Feature.REDELIVERY) and s.jobs[job].state >= JobState.DONE


@inlined
def conclude(s: State, index: int, outcome: int, worker: int) -> None:
    """Give a job its outcome. `worker` is the one that it was lost with, or NONE."""
    job = s.jobs[index]
    if is_checked():
        assert job.state < JobState.DONE, "a job gets a second outcome"
    if uses(s, Feature.WITHDRAWALS) and job.state != JobState.DELIVERED:
        if job.state == JobState.WAITING:
            s.types[job.type].waiting -= 1
        else:
            withdraw(s, index)
    job.state = outcome
    job.ended_us = s.run.last_activity_us = s.run.now_us
    count_outcome(s, job, outcome)
    log_job(s, Logged.OUTCOME, job, worker, outcome)
    if uses(s, Feature.CHILDREN) and outcome == JobState.DONE and s.types[job.type].child_count:
        job.references += 1
        s.child_counts[index] = 0
        schedule(s, s.run.now_us, Event.CHILD, job.number, index)
    _free_if_unused(s, index)


@compiled
def lose(s: State, index: int, outcome: int, worker: int) -> None:
    """`conclude`, for the many places where a job dies or is dropped, so that it is inlined only where jobs succeed."""
    conclude(s, index, outcome, worker)


@inlined
def shed_surplus(s: State) -> None:
    """Call when an instant is over."""
    while True:
        index = shedding.next_surplus(s)
        if index == NONE:
            return
        lose(s, index, JobState.DROPPED, NONE)


@inlined
def _free_if_unused(s: State, index: int) -> None:
    job = s.jobs[index]
    if job.references == 0 and job.state >= JobState.DONE:
        record_job(s, index)
        job.state = JobState.FREE
        job.sibling = s.usage.jobs.first_free
        s.usage.jobs.first_free = index


@inlined
def drop_reference(s: State, index: int) -> None:
    s.jobs[index].references -= 1
    _free_if_unused(s, index)


@compiled
def enqueue_child(s: State, index: int) -> None:
    """One for each event. Its key comes from its parent's, so it meets the same draws whenever the parent succeeds."""
    parent, child = s.jobs[index], s.child_arrival
    parent_type = s.types[parent.type]
    child.key = key_for(parent.key, Purpose.CHILD, s.child_counts[index])
    child.type, child.source, child.failures = parent_type.child_type, s.workload.source_count, 0
    child.duration_us = draw_us(s, s.distributions[2 * child.type], child.key, Purpose.DURATION)
    enqueue(s, child)
    s.child_counts[index] += 1
    if s.child_counts[index] < parent_type.child_count:
        schedule(s, s.run.now_us, Event.CHILD, parent.number, index)
    else:
        drop_reference(s, index)
