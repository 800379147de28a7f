"""How jobs come into the run and leave it. Only jobs in flight have rows."""

from engine.kernel import lookahead
from engine.kernel.broker import countdowns, keys, shedding, uniqueness, workflows
from engine.kernel.broker.queues import make_ready, rejoin, withdraw
from engine.kernel.broker.routes import delay_us
from engine.kernel.codes import NONE, Blame, Cause, Drop, Event, Feature, HeldUntil, JobState, Logged, Loss
from engine.kernel.event_log import log_job, log_outcome, record_job
from engine.kernel.events import later, schedule
from engine.kernel.jit import compiled, inlined, is_checked, uses
from engine.kernel.state import State
from engine.kernel.state.workload import Arrival
from engine.kernel.stats import recovery
from engine.kernel.stats.counting import count_loss, count_outcome, count_waiting
from engine.kernel.structures.free_list import free_row, row_after_next, take_row


@inlined
def _new_row(s: State) -> int:
    index = take_row(s.usage.jobs, s.free_jobs)
    if lookahead.has_many_jobs(s):
        lookahead.load_job(s, row_after_next(s.usage.jobs, s.free_jobs))
    if uses(s, Feature.REDELIVERY):
        counts = s.delivery_counts[index]
        counts.used = counts.redeliveries = counts.running = counts.duplicates = 0
        counts.succeeded = False
    if uses(s, Feature.DECORRELATED):
        s.last_waits[index] = 0
    countdowns.on_new_job(s, index)
    return index


@inlined
def enqueue(s: State, arrival: Arrival, join: int) -> None:
    """A new job arrives now: from outside, or from that join of a workflow."""
    run, index = s.run, _new_row(s)
    job, job_type = s.jobs[index], s.types[arrival.type]
    job.number = run.arrived
    job.key, job.duration_us, job.failures = arrival.key, arrival.duration_us, arrival.failures
    job.type, job.source = arrival.type, arrival.source
    job.arrived_us = run.now_us
    job.attempts = job.references = 0
    job.blame = Blame.ITSELF
    job.measured = s.stats.warm
    job.fresh = True
    run.arrived += 1
    job_type.arrived += 1
    if uses(s, Feature.INCIDENTS) and s.sources[job.source].unmeasured:
        job.measured = False
        job_type.unmeasured += 1
    if uses(s, Feature.INCIDENTS) and s.named_jobs[run.next_named_job].number == job.number:
        s.named_jobs[run.next_named_job].job = index
        run.next_named_job += 1
    if uses(s, Feature.REROUTES):
        s.job_routes[index] = job.type
    workflows.on_new_job(s, index, join)
    if uses(s, Feature.JOB_METERS):
        keys.on_new_job(s, index, NONE if join == NONE else s.joins[join].key)
    log_job(s, Logged.ARRIVED, index, NONE if join == NONE else s.joins[join].number)
    if uses(s, Feature.JOB_METERS) and not _takes_key(s, index):
        return
    ready_us = run.now_us
    if job_type.delay_us:
        ready_us = countdowns.ready_at_us(s, index, later(run.now_us, delay_us(s, job)))
    if ready_us == run.now_us:
        make_ready(s, index, ready_us if join == NONE else workflows.ready_since_us(s, join))
    else:
        ready_at(s, index, ready_us, False)


@compiled
def _takes_key(s: State, index: int) -> bool:
    """False if the new job is merged into another."""
    if s.types[s.jobs[index].type].unique != NONE:
        s.jobs[index].state = JobState.DELIVERED  # It is in no queue yet.
        merged = uniqueness.job_to_merge(s, index)
        if merged != NONE:
            _conclude_rarely(s, merged, JobState.MERGED, NONE, uniqueness.holder_of_key(s, index))
        if merged == index:
            return False
    keys.join_sequences(s, index)
    return True


@compiled
def ready_at(s: State, index: int, time_us: int, keeps_place: bool) -> None:
    """Even a job that is ready at once goes by an event, so that those of one instant queue in order of number."""
    job = s.jobs[index]
    job.state = JobState.WAITING
    count_waiting(s, index, 1)
    schedule(s, time_us, Event.DUE_IN_PLACE if keeps_place else Event.DUE, job.number, index)


@inlined
def on_due(s: State, event: int, number: int, index: int) -> None:
    job = s.jobs[index]
    if job.state == JobState.WAITING and job.number == number:
        count_waiting(s, index, -1)
        recovery.on_due(s, job)
        if event == Event.DUE_IN_PLACE:
            rejoin(s, index)
        else:
            make_ready(s, index, s.run.now_us)


@inlined
def has_outcome(s: State, job: int) -> bool:
    """For a job that a delivery refers to: whether another of its deliveries has finished it already."""
    return uses(s, Feature.REDELIVERY) and s.jobs[job].state >= JobState.DONE


@inlined
def conclude(s: State, index: int, outcome: int, worker: int, why: int) -> None:
    """Give a job its outcome. `worker` is the one that it was lost with, or NONE. `why` is for the log."""
    job = s.jobs[index]
    if is_checked():
        assert job.state < JobState.DONE, "a job gets a second outcome"
    if uses(s, Feature.WITHDRAWALS) and job.state != JobState.DELIVERED:
        if job.state == JobState.WAITING:
            count_waiting(s, index, -1)
        else:
            withdraw(s, index)
    job.state = outcome
    s.run.last_activity_us = s.run.now_us
    if uses(s, Feature.JOB_TIMES):
        s.job_times[index].ended_us = s.run.now_us
    count_outcome(s, index, outcome)
    log_outcome(s, index, worker, why)
    if uses(s, Feature.JOB_METERS):
        keys.on_outcome(s, index)
        uniqueness.on_reaching(s, index, HeldUntil.END)
    if uses(s, Feature.WORKFLOWS):
        workflows.on_outcome(s, index)
    _free_if_unused(s, index)


@compiled
def _conclude_rarely(s: State, index: int, outcome: int, worker: int, why: int) -> None:
    """`conclude`, for the many places where a job does not succeed, so that it is inlined only where they do."""
    conclude(s, index, outcome, worker, why)


@inlined
def drop_job(s: State, index: int, worker: int, why: int) -> None:
    """`why` is a Drop."""
    count_loss(s, s.jobs[index], Loss.QUEUE_FULL + why)
    _conclude_rarely(s, index, JobState.DROPPED, worker, why)


@inlined
def give_up(s: State, index: int, cause: int, is_over_budget: bool) -> None:
    count_loss(s, s.jobs[index], Loss.RETRY_BUDGET if is_over_budget else Loss.ERRORS + cause - Cause.ERROR)
    _conclude_rarely(s, index, JobState.DEAD, NONE, cause)


@inlined
def shed_surplus(s: State) -> bool:
    """Call when slots have picked. True if they must pick again, as parked jobs may have waited for a dropped one."""
    has_dropped = False
    while True:
        index = shedding.next_surplus(s)
        if index == NONE:
            break
        drop_job(s, index, NONE, Drop.MAX_QUEUE)
        has_dropped = True
    if has_dropped and uses(s, Feature.PARKING):
        schedule(s, s.run.now_us, Event.WAKE_QUEUE, 0, 0)
        return True
    return False


@inlined
def _free_if_unused(s: State, index: int) -> None:
    job = s.jobs[index]
    if job.references == 0 and job.state >= JobState.DONE:
        record_job(s, index)
        job.state = JobState.FREE
        free_row(s.usage.jobs, s.free_jobs, index)


@inlined
def drop_reference(s: State, index: int) -> None:
    s.jobs[index].references -= 1
    _free_if_unused(s, index)


@compiled
def enqueue_child(s: State, join: int) -> None:
    """One for each event."""
    workflows.draw_child(s, join)
    enqueue(s, s.child_arrival, join)
