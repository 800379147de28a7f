"""Consumers outside the pools, which receive jobs and delete them. They are the worker row after the last."""

from engine.kernel.broker.admission import next_group
from engine.kernel.broker.deliveries import abandon, deliver
from engine.kernel.broker.jobs import conclude, has_outcome, is_expired, ready_at, succeed
from engine.kernel.broker.queues import take_next
from engine.kernel.codes import NONE, Cause, Feature, JobState, Logged
from engine.kernel.events import log_event
from engine.kernel.jit import Row, State, compiled
from engine.kernel.workers.attempt_start import count_start


@compiled
def receive(s: State, queue: Row, count: int) -> None:
    """Each job taken is an attempt of which nothing more is known, so it is left to its lease."""
    outsider = s.run.worker_count
    while count and not s.run.stalls and next_group(s, queue) != NONE:
        job = take_next(s, queue, s.groups[next_group(s, queue)])
        if is_expired(s, queue, job):
            conclude(s, job, JobState.DROPPED)
            continue
        if s.uses & Feature.COUNTDOWNS and s.countdowns[job] > s.run.now_us:
            # A worker would hold it until then, as a program cannot be trusted to.
            ready_at(s, job, s.countdowns[job], JobState.READY)
            continue
        count -= 1
        index = deliver(s, queue, job, outsider)
        copy = s.copies[index]
        count_start(s, queue, copy)
        s.claims[job].running -= 1
        copy.acknowledged = copy.renewing = False
        log_event(s, Logged.STARTED, job, outsider, index, 0)
        log_event(s, Logged.ENDED, job, outsider, index, Cause.UNACKNOWLEDGED)
        abandon(s, index)


@compiled
def delete(s: State, job: int) -> None:
    if job < s.run.arrived and s.jobs[job].attempts and not has_outcome(s, job):
        s.claims[job].succeeded = True
        succeed(s, job, s.types[s.arrivals[job].type])
