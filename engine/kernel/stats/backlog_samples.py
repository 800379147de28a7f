"""Readings that tell overload, one as each of PILE_CHECKS equal parts of the arrivals ends.

`s.pile` has the fewest jobs that waited in each part, and after those the worst queue's excess.
"""

import math

from engine.kernel.codes import NONE, Blame, CopyState, Event, Feature
from engine.kernel.events import JOB_MASK, JOB_SHIFT, KIND_SHIFT
from engine.kernel.jit import Row, State, compiled

PILE_CHECKS = 16
_LEAST_BUSY_PARTS = 4


@compiled
def _gathering(s: State) -> int:
    """How many ready jobs may be waiting only for their batch to leave."""
    count = 0
    for index in range(s.run.queue_count):
        count += min(s.queues[index].ready, s.queues[index].batch_size - 1)
    for index in range(s.run.shelves_made):
        count += min(s.shelves[index].count, s.queues[s.groups[s.shelves[index].group].queue].batch_size - 1)
    return count


@compiled
def _is_swamped(s: State, dependency: Row) -> bool:
    """Whether first attempts alone have asked more of it than it can give. Below that, retries do get through."""
    busy_us = dependency.first_calls * dependency.served_us / max(dependency.served, 1)
    if dependency.bucket != NONE and dependency.first_calls > s.buckets[dependency.bucket].per_us * s.run.now_us:
        return True
    return bool(busy_us > float(dependency.capacity) * s.run.now_us)


@compiled
def _crowded_out(s: State) -> int:
    """The jobs that wait, in backoff or for their lease, to go back to a dependency that cannot take them all."""
    count = 0
    for index in range(s.run.heap_size if s.uses & Feature.DEPENDENCIES else 0):
        kind, job = s.heap[index].tag >> KIND_SHIFT, s.heap[index].tag >> JOB_SHIFT & JOB_MASK
        if Event.COUNTDOWN_END <= kind <= Event.DUE and s.jobs[job].blame == Blame.CROWDING:
            count += _is_swamped(s, s.dependencies[s.types[s.arrivals[job].type].dependency])
    for index in range(s.run.copies_made if s.uses & Feature.DEPENDENCIES and s.uses & Feature.LEASES else 0):
        copy = s.copies[index]
        if copy.state == CopyState.ABANDONED and copy.charged and copy.call_failed:
            count += _is_swamped(s, s.dependencies[s.types[copy.type].dependency])
    return count


@compiled
def _excess(queue: Row, is_calm: bool) -> float:
    """How many more jobs came, since the last incident, than the queue serves in that time when it never runs dry.

    The unit is the spread of that many Poisson arrivals, so that a small queue counts like a busy one.
    """
    served = queue.entered - (queue.ready - queue.ready_before)
    is_busy = is_calm and queue.least_ready >= queue.batch_size
    queue.calm_parts = (queue.calm_parts + 1) * is_calm
    queue.calm_entered = (queue.calm_entered + queue.entered) * is_calm
    queue.busy_parts = (queue.busy_parts + is_busy) * is_calm
    queue.busy_served = (queue.busy_served + served * is_busy) * is_calm
    queue.busy_in_a_row = (queue.busy_in_a_row + 1) * is_busy
    queue.entered = 0
    queue.least_ready = queue.ready_before = queue.ready
    if queue.busy_in_a_row < _LEAST_BUSY_PARTS:
        return 0.0
    # The latest part counts if it is the quicker: more workers, or shedding, may have caught up since.
    excess: float = queue.calm_entered - queue.calm_parts * max(queue.busy_served / queue.busy_parts, float(served))
    return excess / math.sqrt(queue.calm_entered + 1)


@compiled
def read_piles(s: State) -> None:
    run = s.run
    s.pile[run.checkpoint] = min(run.least_ready, run.ready - _gathering(s)) + _crowded_out(s)
    is_calm = run.now_us < run.first_incident_us or run.part_start_us > max(run.disturbed_until_us, run.aftershock_us)
    s.pile[PILE_CHECKS] = 0.0
    for index in range(run.queue_count):
        s.pile[PILE_CHECKS] = max(s.pile[PILE_CHECKS], _excess(s.queues[index], is_calm))
    run.least_ready = run.ready
    run.part_start_us = run.now_us
    run.checkpoint += 1
