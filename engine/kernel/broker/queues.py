"""Jobs joining and leaving the broker's queues."""

from engine.kernel.broker import batching, ordering, shedding
from engine.kernel.broker.breakers import any_tripped, breaker_allows
from engine.kernel.broker.offers import set_fetchable
from engine.kernel.codes import NONE, Feature, JobState, Logged
from engine.kernel.event_log import log_job
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Queue
from engine.kernel.structures import ring


@inlined
def queue_of(s: State, job: int) -> Queue:
    return s.queues[s.types[s.jobs[job].type].queue if uses(s, Feature.QUEUES) else 0]


@inlined
def _main_subqueue(s: State, queue: Queue) -> int:
    return queue.first_subqueue if uses(s, Feature.QUEUES) else 0


@inlined
def make_ready(s: State, index: int) -> None:
    job, queue = s.jobs[index], queue_of(s, index)
    job.ready_us = s.run.now_us
    job.state = JobState.READY
    ordering.insert(s, queue, s.subqueues[_main_subqueue(s, queue)], index)
    s.run.ready += 1
    queue.ready += 1
    queue.load.entered += 1
    set_fetchable(s, queue, True)
    batching.on_ready(s, queue, index)
    shedding.on_ready(s, queue, index)
    log_job(s, Logged.READY, job, NONE, 0)


@inlined
def _count_out(s: State, queue: Queue, job: int) -> None:
    s.run.ready -= 1
    queue.ready -= 1
    queue.load.min_ready = min(queue.load.min_ready, queue.ready)
    set_fetchable(s, queue, queue.ready > 0)
    batching.on_unready(s, queue, job)
    shedding.on_unready(s, queue, job)


@inlined
def take_next(s: State, queue: Queue, subqueue: int) -> int:
    job = ordering.pop(s, queue, s.subqueues[subqueue])
    _count_out(s, queue, job)
    s.jobs[job].state = JobState.DELIVERED
    return job


@compiled
def withdraw(s: State, index: int) -> None:
    """Take a ready job out of its queue, out of turn."""
    job, queue = s.jobs[index], queue_of(s, index)
    subqueue = s.types[job.type].subqueue if job.state == JobState.HELD else queue.first_subqueue
    ordering.remove(s, queue, s.subqueues[subqueue], index)
    _count_out(s, queue, index)


@inlined
def next_subqueue(s: State, queue: Queue) -> int:
    """The subqueue that has the queue's next job that no breaker holds back, or NONE."""
    main = _main_subqueue(s, queue)
    if not uses(s, Feature.BREAKERS):
        return main if queue.ready else NONE
    if any_tripped(s) or queue.released != NONE:
        return _next_despite_breakers(s, queue)
    return main if queue.ready else NONE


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
        home = s.subqueues[s.types[s.jobs[job].type].subqueue]
        if breaker_allows(s, home.dependency):
            return job
        ordering.remove(s, queue, main, job)
        ordering.insert(s, queue, home, job)
        s.jobs[job].state = JobState.HELD
    return NONE
