"""Workers starting the jobs that they already hold."""

from engine.kernel import bitset, ring
from engine.kernel.codes import NEVER, NONE, CopyState, Event, JobState, Uses
from engine.kernel.copies import discard
from engine.kernel.events import schedule
from engine.kernel.gates import breaker_allows, flush_at_us, limits_allow, wake_at
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.leases import arm
from engine.kernel.outcomes import conclude, has_outcome, is_expired
from engine.kernel.room import pool_of, refresh_room
from engine.kernel.shelves import find_oldest, set_stuck, take_off
from engine.kernel.staffing import stop_if_drained
from engine.kernel.starts import begin_attempt, joined, launch


@compiled
def count_down(s: State, index: int) -> None:
    """The worker keeps the copy, off its slots and its shelves, until the job's time comes."""
    copy = s.copies[index]
    copy.state = CopyState.COUNTING_DOWN
    copy.end_us = s.countdowns[copy.job]
    schedule(s, copy.end_us, Event.COUNTDOWN_END, copy.job, index)
    arm(s, index)


@inlined
def _gates_open(s: State, shelf: Row) -> bool:
    group = s.groups[shelf.group]
    queue = s.queues[group.queue]
    return breaker_allows(s, group) and limits_allow(s, queue, min(shelf.count, queue.batch_size))


@inlined
def _may_start(s: State, index: int) -> bool:
    shelf = s.shelves[index]
    group = s.groups[shelf.group]
    if s.uses & Uses.BATCHES and not s.copies[shelf.first].resumed:
        due_us = flush_at_us(s, s.queues[group.queue], shelf.count, shelf.oldest_us)
        if due_us > s.run.now_us:
            if due_us < NEVER:
                worker = s.workers[shelf.worker]
                worker.wake_us = wake_at(s, worker.wake_us, due_us, shelf.worker, NONE)
            return False
    if _gates_open(s, shelf):
        return True
    set_stuck(s, index, True)
    return False


@inlined
def _next_shelf(s: State, worker: Row) -> int:
    """Of the shelves that may start, the one whose first copy came first."""
    best, best_rank, index = NONE, NEVER, worker.rack
    while index != NONE:
        rank = s.copies[s.shelves[index].first].rank
        if rank < best_rank and _may_start(s, index):
            best, best_rank = index, rank
        index = ring.following(s.rack_ring, worker.rack, index)
    return best


@inlined
def _start_from(s: State, pool: Row, shelf_index: int) -> None:
    shelf = s.shelves[shelf_index]
    worker, group = shelf.worker, s.groups[shelf.group]
    queue = s.queues[group.queue]
    first, count = NONE, 0
    while shelf.count and count < queue.batch_size and breaker_allows(s, group) and limits_allow(s, queue, 1):
        index = shelf.first
        copy = s.copies[index]
        take_off(s, shelf_index, index)
        if is_expired(s, queue, copy.job):
            if copy.current and not has_outcome(s, copy.job):
                conclude(s, copy.job, JobState.DROPPED)
            discard(s, index)
        else:
            begin_attempt(s, pool, queue, index)
            first = joined(s, first, index)
            count += 1
    if s.uses & Uses.BATCHES and 0 < shelf.count < queue.batch_size:
        find_oldest(s, shelf)
    if first != NONE:
        launch(s, pool, queue, worker, first)
    else:
        refresh_room(s, worker)
        stop_if_drained(s, worker)


@compiled
def _fill_slots(s: State, index: int) -> None:
    worker, pool = s.workers[index], pool_of(s, index)
    while worker.busy < pool.concurrency:
        shelf = _next_shelf(s, worker)
        if shelf == NONE:
            return
        _start_from(s, pool, shelf)


@compiled
def _retry_stuck(s: State) -> None:
    run = s.run
    index = bitset.first_from(s, run.stuck_bits, run.group_count, 0)
    while index != NONE:
        group = s.groups[index]
        while group.first_stuck != NONE and _gates_open(s, s.shelves[group.first_stuck]):
            shelf = group.first_stuck
            set_stuck(s, shelf, False)
            _fill_slots(s, s.shelves[shelf].worker)
        index = bitset.first_from(s, run.stuck_bits, run.group_count, index + 1)


@inlined
def start_held(s: State) -> bool:
    """Those that were throttled go first. True if any worker had reason to look."""
    run = s.run
    if s.uses & Uses.GATES and bitset.first_from(s, run.stuck_bits, run.group_count, 0) != NONE:
        _retry_stuck(s)
    looked = run.restless > 0
    worker = 0
    while run.restless:
        worker = bitset.first_from(s, run.restless_bits, run.worker_count, worker)
        bitset.put(s, run.restless_bits, run.worker_count, worker, False)
        s.workers[worker].restless = False
        run.restless -= 1
        _fill_slots(s, worker)
    return bool(looked)
