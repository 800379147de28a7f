"""Workers starting the jobs that they already hold."""

from engine.kernel.broker.admission import limits_allow
from engine.kernel.broker.deliveries import discard
from engine.kernel.broker.jobs import conclude, has_outcome, is_expired
from engine.kernel.codes import NONE, Feature, JobState, Purpose
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.rng import draw, mixed
from engine.kernel.structures import bitset
from engine.kernel.workers.attempt_start import begin_attempt, joined, launch
from engine.kernel.workers.buffer_choice import (
    gates_open,
    mark_startable,
    next_of_batch,
    refresh_oldest,
    startable_shelf,
)
from engine.kernel.workers.capacity import is_fetching_now, pool_of, refresh_room
from engine.kernel.workers.fetching import hand_over, luck_key, may_fetch
from engine.kernel.workers.lifecycle import stop_if_drained
from engine.kernel.workers.prefetch_buffers import set_stuck, take_off


@inlined
def _start_from(s: State, pool: Row, shelf_index: int) -> None:
    worker, queue = s.shelves[shelf_index].worker, s.queues[s.groups[s.shelves[shelf_index].group].queue]
    first, count = NONE, 0
    if s.uses & Feature.BATCHES and queue.batched:
        shelf_index = next_of_batch(s, s.workers[worker], queue)
    while shelf_index != NONE and limits_allow(s, queue, 1):
        index = s.shelves[shelf_index].first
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
        shelf_index = next_of_batch(s, s.workers[worker], queue) if count < queue.batch_size else NONE
    if s.uses & Feature.BATCHES and queue.batched:
        refresh_oldest(s, s.workers[worker], queue)
    if first != NONE:
        launch(s, pool, queue, worker, first)
    else:
        refresh_room(s, worker)
        stop_if_drained(s, worker)


@inlined
def _has_work_for(s: State, pool: Row, link: Row, worker: int) -> bool:
    """Whether the worker's free slot, if given to this link's tap, would bring a job of its queue nearer."""
    tap, queue = s.taps[link.tap], s.queues[link.queue]
    if queue.marked == s.run.markings:
        return True
    if not queue.ready or not is_fetching_now(s, pool, tap, worker):
        return False
    return bool(tap.marked == s.run.markings) if tap.hold_room else may_fetch(s, tap, queue)


@compiled
def _link_to_serve(s: State, pool: Row, worker: int) -> int:
    """By precedence or by weight, as a pool chooses among its queues."""
    key = luck_key(s, pool) if s.uses & Feature.WEIGHTS else 0
    chosen, total = NONE, 0.0
    mark_startable(s, pool, s.workers[worker])
    for index in range(pool.first_link, pool.end_link):
        if _has_work_for(s, pool, s.links[index], worker):
            if not s.uses & Feature.WEIGHTS:
                return index
            total += s.links[index].weight
            if draw(mixed(key, index), Purpose.WEIGHTS, 0) * total < s.links[index].weight:
                chosen = index
    return chosen


@compiled
def _shelf_among_taps(s: State, pool: Row, worker: int) -> int:
    """Queues that are fetched differently wait in lines of their own. NONE if the slot went to the broker instead."""
    link = s.links[_link_to_serve(s, pool, worker)]
    tap = s.taps[link.tap]
    shelf = startable_shelf(s, s.workers[worker], tap.manner)
    if shelf == NONE:
        hand_over(s, pool, tap, s.queues[link.queue], worker)
    return shelf


@compiled
def _fill_slots(s: State, index: int) -> None:
    worker, pool = s.workers[index], pool_of(s, index)
    while worker.busy < pool.concurrency:
        shelf = startable_shelf(s, worker, NONE)
        if shelf == NONE:
            return
        if pool.end_tap - pool.first_tap > 1 and not s.copies[s.shelves[shelf].first].resumed:
            shelf = _shelf_among_taps(s, pool, index)
        if shelf != NONE:
            _start_from(s, pool, shelf)


@compiled
def _longest_stuck(s: State, queue: Row) -> int:
    """Of the queue's shelves that may now go on, or NONE."""
    best = NONE
    for group in range(queue.first_group, queue.end_group):
        shelf = s.groups[group].first_stuck
        if shelf != NONE and (best == NONE or s.shelves[shelf].stuck_at < s.shelves[best].stuck_at):
            best = shelf if gates_open(s, s.shelves[shelf]) else best
    return best


@compiled
def _retry_stuck(s: State) -> None:
    run = s.run
    index = bitset.first_from(s, run.stuck_bits, run.group_count, 0)
    while index != NONE:
        queue = s.queues[s.groups[index].queue]
        shelf = _longest_stuck(s, queue)
        while shelf != NONE:
            set_stuck(s, shelf, False)
            _fill_slots(s, s.shelves[shelf].worker)
            shelf = _longest_stuck(s, queue)
        index = bitset.first_from(s, run.stuck_bits, run.group_count, queue.end_group)


@inlined
def start_held(s: State) -> bool:
    """Those that were throttled go first. True if any worker had reason to look."""
    run = s.run
    if s.uses & Feature.GATES and bitset.first_from(s, run.stuck_bits, run.group_count, 0) != NONE:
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
