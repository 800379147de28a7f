"""One worker taking from one of the broker's queues."""

from engine.kernel.broker.admission import batch_is_due, limits_allow, next_group
from engine.kernel.broker.deliveries import deliver
from engine.kernel.broker.jobs import conclude, is_expired
from engine.kernel.broker.leases import arm
from engine.kernel.broker.queues import first_lane, park, take_next
from engine.kernel.codes import NONE, CopyState, Event, Feature, JobState
from engine.kernel.events import schedule
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.rng import mixed
from engine.kernel.workers.attempt_start import begin_attempt, joined, launch
from engine.kernel.workers.capacity import held_through, refresh_room
from engine.kernel.workers.prefetch_buffers import shelve


@compiled
def _count_down(s: State, index: int) -> None:
    """The worker keeps the copy, off its slots and its shelves, until the job's time comes."""
    copy = s.copies[index]
    copy.state = CopyState.COUNTING_DOWN
    copy.end_us = s.countdowns[copy.job]
    schedule(s, copy.end_us, Event.COUNTDOWN_END, copy.job, index)
    arm(s, index)
    refresh_room(s, copy.worker)


@compiled
def _is_next_a_countdown(s: State, queue: Row, group: Row) -> bool:
    return bool(s.countdowns[s.lanes[group.first_lane + first_lane(s, queue, group)].root] > s.run.now_us)


@inlined
def may_fetch(s: State, tap: Row, queue: Row) -> bool:
    """Whether a worker with room may have the queue's next job. One that it would only hold need not pass the gates."""
    # Each test may ask for a wake-up, so those that no waiting can pass come first.
    group = next_group(s, queue)
    if group == NONE:
        return False
    if s.uses & Feature.HOLDING and tap.hold_room:
        return True
    if s.uses & Feature.COUNTDOWNS and queue.batched and _is_next_a_countdown(s, queue, s.groups[group]):
        return True
    if s.uses & Feature.BATCHES and queue.batched and not batch_is_due(s, queue, tap.poll_us > 0):
        return False
    if limits_allow(s, queue, min(queue.ready, queue.batch_size)):
        return True
    if s.uses & Feature.MANY and not queue.batched:
        park(s, queue)
    return False


@inlined
def hand_over(s: State, pool: Row, tap: Row, queue: Row, worker: int) -> None:
    """Deliver one job to the worker's shelf, or one batch to a slot."""
    shelving = False
    if s.uses & Feature.HOLDING and tap.hold_room:
        free = s.workers[worker].busy < pool.concurrency and held_through(s, pool, tap, s.workers[worker]) == 0
        shelving = not free or queue.batched != 0 or not limits_allow(s, queue, 1)
    first, count, group = NONE, 0, next_group(s, queue)
    while True:
        job = take_next(s, queue, s.groups[group])
        if is_expired(s, queue, job):
            conclude(s, job, JobState.DROPPED)
        else:
            pool.turn = worker - pool.first_worker + 1
            index = deliver(s, queue, job, worker)
            if s.uses & Feature.COUNTDOWNS and s.countdowns[job] > s.run.now_us:
                _count_down(s, index)
            elif shelving:
                shelve(s, index)
            else:
                begin_attempt(s, pool, queue, index)
                first = joined(s, first, index)
                count += 1
        if not s.uses & Feature.BATCHES or count == 0 or count == queue.batch_size:
            break
        group = next_group(s, queue)
        if group == NONE or not limits_allow(s, queue, 1):
            break
    if first != NONE:
        launch(s, pool, queue, worker, first)


@inlined
def luck_key(s: State, pool: Row) -> int:
    """For the pool's next draw among its queues."""
    pool.picks += 1
    return mixed(mixed(s.workload.key, pool.salt), pool.picks)
