"""The jobs that a worker holds and has not started: a shelf for each group, on the worker's rack."""

from engine.kernel.broker.leases import arm
from engine.kernel.broker.queues import group_of
from engine.kernel.codes import NONE, CopyState
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.structures import bitset, ring
from engine.kernel.workers.capacity import nudge, pool_of, refresh_room


@inlined
def _shelf_for(s: State, worker: Row, group: int) -> int:
    index: int = worker.rack
    while index != NONE and s.shelves[index].group != group:
        index = ring.following(s.rack_ring, worker.rack, index)
    return index


@inlined
def _new_shelf(s: State, worker: int, group: int) -> int:
    run = s.run
    index: int = run.free_shelf
    if index == NONE:
        index = run.shelves_made
        run.shelves_made += 1
    else:
        run.free_shelf = s.shelves[index].next_free
    shelf = s.shelves[index]
    shelf.worker = worker
    shelf.group = group
    shelf.first = NONE
    shelf.count = shelf.stuck = 0
    shelf.oldest_us = run.now_us
    s.workers[worker].rack = ring.appended(s.rack_ring, s.workers[worker].rack, index)
    return index


@inlined
def _count(s: State, shelf: Row, change: int) -> None:
    shelf.count += change
    s.workers[shelf.worker].shelved += change
    pool_of(s, shelf.worker).shelved += change
    s.run.ready += change


@compiled
def shelve(s: State, index: int) -> None:
    """A copy that has slept in its slot goes to the front, to get the slot back."""
    copy = s.copies[index]
    group = group_of(s, copy.job)
    shelf_index = _shelf_for(s, s.workers[copy.worker], group)
    shelf = s.shelves[shelf_index if shelf_index != NONE else _new_shelf(s, copy.worker, group)]
    first = ring.appended(s.batch_ring, shelf.first, index)
    shelf.first = index if copy.resumed else first
    copy.since_us = s.run.now_us if copy.state == CopyState.COUNTING_DOWN else s.jobs[copy.job].ready_us
    shelf.oldest_us = min(shelf.oldest_us, copy.since_us)
    s.run.deliveries += 1
    copy.rank = -1 if copy.resumed else s.run.deliveries
    copy.state = CopyState.SHELVED
    _count(s, shelf, 1)
    arm(s, index)
    refresh_room(s, copy.worker)
    if s.workers[copy.worker].busy < pool_of(s, copy.worker).concurrency:
        nudge(s, copy.worker)


@inlined
def take_off(s: State, shelf_index: int, index: int) -> None:
    """Take a copy off its shelf. The shelf goes with its last copy."""
    shelf = s.shelves[shelf_index]
    shelf.first = ring.without(s.batch_ring, shelf.first, index)
    _count(s, shelf, -1)
    if shelf.count == 0:
        set_stuck(s, shelf_index, False)
        worker = s.workers[shelf.worker]
        worker.rack = ring.without(s.rack_ring, worker.rack, shelf_index)
        shelf.next_free = s.run.free_shelf
        s.run.free_shelf = shelf_index


@compiled
def unshelve(s: State, index: int) -> None:
    copy = s.copies[index]
    take_off(s, _shelf_for(s, s.workers[copy.worker], group_of(s, copy.job)), index)


@inlined
def set_stuck(s: State, index: int, stuck: bool) -> None:
    """A stuck shelf has a free slot but is throttled. Each group lists its own, to try in turn when it can go on."""
    if s.shelves[index].stuck != stuck:
        _toggle_stuck(s, index)


@compiled
def _toggle_stuck(s: State, index: int) -> None:
    shelf = s.shelves[index]
    group = s.groups[shelf.group]
    shelf.stuck = not shelf.stuck
    if shelf.stuck:
        s.run.stickings += 1
        shelf.stuck_at = s.run.stickings
        group.first_stuck = ring.appended(s.stuck_ring, group.first_stuck, index)
    else:
        group.first_stuck = ring.without(s.stuck_ring, group.first_stuck, index)
    bitset.put(s, s.run.stuck_bits, s.run.group_count, shelf.group, group.first_stuck != NONE)
