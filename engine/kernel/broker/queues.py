"""Jobs joining and leaving the broker's queues."""

from engine.kernel.broker import ages, fair_keys, ordering, parking, shedding
from engine.kernel.broker.breakers import any_tripped, breaker_allows
from engine.kernel.broker.offers import set_fetchable
from engine.kernel.broker.routes import queue_of, route_of
from engine.kernel.codes import NONE, Feature, JobState, Logged
from engine.kernel.event_log import log_job
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Queue
from engine.kernel.structures import ring


@inlined
def _main_subqueue(s: State, queue: Queue) -> int:
    return queue.first_subqueue if uses(s, Feature.QUEUES) else 0


@inlined
def make_ready(s: State, index: int, since_us: int) -> None:
    queue = queue_of(s, index)
    s.jobs[index].ready_us = since_us
    fair_keys.on_ready(s, queue, index)
    _count_in(s, queue, index)


@compiled
def rejoin(s: State, index: int) -> None:
    """Make a job ready in the place that it had before."""
    _count_in(s, queue_of(s, index), index)


@inlined
def _count_in(s: State, queue: Queue, index: int) -> None:
    s.jobs[index].state = JobState.READY
    ordering.insert(s, queue, s.subqueues[_main_subqueue(s, queue)], index)
    s.run.ready += 1
    queue.ready += 1
    set_fetchable(s, queue, True)
    ages.on_ready(s, queue, index)
    shedding.on_ready(s, queue, index)
    if uses(s, Feature.PARKING):
        s.job_meters[index].was_parked = False
    log_job(s, Logged.READY, index, queue.index)


@inlined
def _count_out(s: State, queue: Queue, job: int) -> None:
    s.run.ready -= 1
    queue.ready -= 1
    queue.load.min_ready = min(queue.load.min_ready, queue.ready)
    set_fetchable(s, queue, queue.ready > 0)
    ages.on_unready(s, queue, job)
    shedding.on_unready(s, queue, job)
    s.jobs[job].state = JobState.DELIVERED


@inlined
def take_next(s: State, queue: Queue, subqueue: int) -> int:
    """The caller must end with `parking.on_leave`."""
    job = ordering.pop(s, queue, s.subqueues[subqueue])
    fair_keys.on_take(s, queue, job)
    _count_out(s, queue, job)
    return job


@compiled
def withdraw(s: State, index: int) -> None:
    """Take a ready job out of its queue, out of turn."""
    state, queue = s.jobs[index].state, queue_of(s, index)
    if state == JobState.PARKED:
        parking.lift(s, index)
    else:
        subqueue = route_of(s, index).subqueue if state == JobState.HELD else queue.first_subqueue
        ordering.remove(s, queue, s.subqueues[subqueue], index)
    fair_keys.on_withdraw(s, queue, index)
    _count_out(s, queue, index)
    parking.on_leave(s, index)


@inlined
def next_subqueue(s: State, queue: Queue) -> int:
    """The subqueue that has the queue's next job that nothing holds back by itself, or NONE."""
    index = _next_unparked(s, queue)
    while uses(s, Feature.PARKING) and index != NONE and parking.parks(s, queue, index):
        index = _next_unparked(s, queue)
    return index


@inlined
def _next_unparked(s: State, queue: Queue) -> int:
    main = _main_subqueue(s, queue)
    if uses(s, Feature.BREAKERS) and (any_tripped(s) or queue.released != NONE):
        return _next_despite_breakers(s, queue)
    return main if (s.subqueues[main].stored if uses(s, Feature.PARKING) else queue.ready) else NONE


@compiled
def _next_despite_breakers(s: State, queue: Queue) -> int:
    best, best_job = queue.first_subqueue, _first_allowed(s, queue)
    index = queue.released
    while index != NONE:
        subqueue, following = s.subqueues[index], ring.following(s.subqueue_ring, queue.released, index)
        if subqueue.stored and breaker_allows(s, subqueue.dependency):
            job = ordering.peek(s, queue, subqueue)
            if best_job == NONE or ordering.goes_before(s, queue, job, best_job):
                best, best_job = index, job
        else:
            subqueue.is_released = False
            queue.released = ring.without(s.subqueue_ring, queue.released, index)
        index = following
    return NONE if best_job == NONE else best


@compiled
def _first_allowed(s: State, queue: Queue) -> int:
    """Of the main subqueue, or NONE. Those before it are set aside, so that no job is passed over twice."""
    main = s.subqueues[queue.first_subqueue]
    while main.stored:
        job = ordering.peek(s, queue, main)
        home = s.subqueues[route_of(s, job).subqueue]
        if breaker_allows(s, home.dependency):
            return job
        ordering.remove(s, queue, main, job)
        s.jobs[job].state = JobState.HELD
        ordering.insert(s, queue, home, job)
        if uses(s, Feature.PARKING) and not parking.holds_up_the_rest(s, job):
            parking.on_leave(s, job)
    return NONE
