"""Consumers outside the pools, which receive jobs and delete them. They are the worker row after the last."""

from engine.kernel.broker import countdowns, parking
from engine.kernel.broker.deliveries import abandon, deliver
from engine.kernel.broker.jobs import conclude, drop_job, ready_at
from engine.kernel.broker.queues import next_subqueue, take_next
from engine.kernel.broker.shedding import is_expired
from engine.kernel.codes import NONE, Cause, DeliveryState, Drop, Feature, JobState, Logged
from engine.kernel.event_log import log_delivery
from engine.kernel.jit import compiled, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Queue
from engine.kernel.state.faults import NamedJob
from engine.kernel.workers.attempt_start import count_start


@compiled
def receive(s: State, queue: Queue, count: int) -> None:
    """Each job taken is an attempt of which nothing more is known, so it is left to its lease."""
    while count and not s.run.stalls:
        subqueue = next_subqueue(s, queue)
        if subqueue == NONE:
            return
        job = take_next(s, queue, subqueue)
        if is_expired(s, job):
            drop_job(s, job, NONE, Drop.TTL)
        elif countdowns.is_early(s, job):
            # A worker would hold it until then, as a program cannot be trusted to.
            ready_at(s, job, s.countdowns[job], False)
        else:
            count -= 1
            index = deliver(s, queue, job, s.run.worker_count)
            delivery = s.deliveries[index]
            if uses(s, Feature.PARKING):
                parking.take_at_delivery(s, job)
            count_start(s, delivery)
            s.delivery_counts[job].running -= 1
            delivery.acknowledged = False
            log_delivery(s, Logged.STARTED, index, 0)
            log_delivery(s, Logged.ENDED, index, Cause.UNACKNOWLEDGED)
            abandon(s, index)
        parking.on_leave(s, job)


@compiled
def _give_back_limits(s: State, job: int) -> None:
    """An outside consumer's delivery stays until its lease ends, but must not hold its key that long."""
    ties = s.job_meters[job]
    for index in range(s.usage.deliveries.made if ties.key_slot != NONE else 0):
        delivery = s.deliveries[index]
        if delivery.state == DeliveryState.ABANDONED and delivery.job == job and delivery.worker == s.run.worker_count:
            parking.on_delivery_end(s, delivery)


@compiled
def delete(s: State, named: NamedJob) -> None:
    if named.job == NONE:
        return
    job = s.jobs[named.job]
    if job.number == named.number and job.attempts and job.state < JobState.DONE:
        s.delivery_counts[named.job].succeeded = True
        if uses(s, Feature.PARKING):
            _give_back_limits(s, named.job)
        conclude(s, named.job, JobState.DONE, NONE, NONE)
