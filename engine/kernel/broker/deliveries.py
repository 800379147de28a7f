"""A copy is one delivery of a job to a worker. It is `current` for as long as the broker counts on it."""

from engine.kernel.broker.leases import grant, is_leased, stop_renewing
from engine.kernel.broker.queues import queue_of
from engine.kernel.codes import NONE, CopyState, Feature, Logged
from engine.kernel.events import log_event
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.structures import ring


@inlined
def deliver(s: State, queue: Row, job: int, worker: int) -> int:
    run = s.run
    index: int = run.free_copy
    if index == NONE:
        index = run.copies_made
        run.copies_made += 1
    else:
        run.free_copy = s.copies[index].next_free
    copy = s.copies[index]
    copy.job = job
    copy.worker = worker
    copy.type = s.arrivals[job].type
    copy.queue = queue_of(s, job)
    run.copies_live += 1
    if s.uses & Feature.CLAIMS:
        copy.state = CopyState.SHELVED
        copy.current = True
        copy.acknowledged = copy.charged = copy.resumed = False
        run.copies_held += 1
        s.workers[worker].roster = ring.appended(s.roster_ring, s.workers[worker].roster, index)
    if s.uses & Feature.LEASES:
        grant(s, queue, copy)
    log_event(s, Logged.DELIVERED, job, worker, index, 0)
    return index


@inlined
def _leave_worker(s: State, index: int) -> None:
    copy = s.copies[index]
    if s.uses & Feature.CLAIMS:
        s.run.copies_held -= 1
        worker = s.workers[copy.worker]
        worker.roster = ring.without(s.roster_ring, worker.roster, index)
    log_event(s, Logged.RELEASED, copy.job, copy.worker, index, 0)


@inlined
def discard(s: State, index: int) -> None:
    copy = s.copies[index]
    if not s.uses & Feature.CLAIMS or copy.state != CopyState.ABANDONED:
        _leave_worker(s, index)
    s.run.copies_live -= 1
    copy.state = CopyState.FREE
    copy.next_free = s.run.free_copy
    s.run.free_copy = index


@compiled
def abandon(s: State, index: int) -> None:
    """The worker will say no more about this copy. Only its lease, if it has one, can bring the job back."""
    if is_leased(s, s.copies[index]):
        stop_renewing(s, index)
        _leave_worker(s, index)
        s.copies[index].state = CopyState.ABANDONED
    else:
        discard(s, index)
