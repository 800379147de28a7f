"""Jobs that the broker passes over when their turn comes: for a limit on their type or key, or for an earlier job.

Such a job is parked on the meter that it waits for, and costs nothing there. When the meter has room, its first job
goes back to its place in the queue. As that job leaves the queue again, for whatever reason, the next one follows.

Jobs that need several meters would all move from one to another as each fills in turn. So only the first of those that
need the same ones waits on a meter, and the rest wait in its *line*.
"""

from engine.kernel.broker import meters, ordering
from engine.kernel.broker.offers import wake_queue
from engine.kernel.broker.routes import queue_of, route_of
from engine.kernel.codes import NEVER, NONE, Feature, JobState, LimitKind, Logged, Order, Scope
from engine.kernel.event_log import log_job
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.admission import Limit
from engine.kernel.state.broker import Delivery, Queue
from engine.kernel.structures import bitset, priority_buckets
from engine.kernel.workers.polling import next_look_us


@inlined
def _meter_of(s: State, limit: int, job: int) -> int:
    """NONE if there is no such limit, or it goes by a key that the job lacks."""
    key = s.job_meters[job].key
    if limit == NONE or (key == NONE and s.limits[limit].scope == Scope.KEY):
        return NONE
    return meters.meter_for(s, limit, key)


@inlined
def owner_of(s: State, queue: Queue, job: int) -> int:
    """The worker that has the job's partition, or NONE if the group has no members."""
    pool = s.pools[s.limits[queue.owner].pool]
    partition = s.meters[s.job_meters[job].sequence].member
    return s.group_members[pool.first_worker + partition % pool.group_size] if pool.group_size else NONE


@inlined
def _owner_meter(s: State, queue: Queue, job: int) -> int:
    worker = NONE if queue.owner == NONE else owner_of(s, queue, job)
    return NONE if worker == NONE else meters.meter_for(s, queue.owner, worker)


@inlined
def _owner_fetches_at_us(s: State, limit: Limit, worker: int) -> int:
    pool, consumer = s.pools[limit.pool], s.consumers[limit.consumer]
    place, time_us = worker - pool.first_worker, max(s.run.now_us, pool.changed_us + limit.period_us)
    look_us = next_look_us(s, consumer, place, time_us) if consumer.poll_us else NONE
    if look_us != NONE:
        return look_us
    return time_us if bitset.has(s, consumer.with_room, place) else NEVER


@inlined
def _is_open(s: State, index: int) -> bool:
    """Whether it has room for one job. If not, it is woken when time alone will have made some."""
    limit = s.limits[s.meters[index].limit]
    if limit.kind == LimitKind.LINE:
        return s.meters[index].job == NONE
    if limit.kind == LimitKind.OWNER:
        open_us = _owner_fetches_at_us(s, limit, s.meters[index].member)
    else:
        open_us = s.run.now_us if meters.has_room(s, index, 1.0) else meters.room_at_us(s, index, 1.0)
    if open_us > s.run.now_us:
        meters.wake_at(s, index, open_us)
    return open_us == s.run.now_us


@inlined
def _if_shut(s: State, index: int) -> int:
    return NONE if index == NONE or _is_open(s, index) else index


@inlined
def limiting_meter(s: State, job: int) -> int:
    """The meter of a rate or a concurrency that has no room for the job, or NONE."""
    route = route_of(s, job)
    index = _if_shut(s, _meter_of(s, route.parking_concurrency, job))
    return _if_shut(s, _meter_of(s, route.parking_rate, job)) if index == NONE else index


@compiled
def parks(s: State, queue: Queue, subqueue: int) -> bool:
    """Park the subqueue's next job if it must wait."""
    job = ordering.peek(s, queue, s.subqueues[subqueue])
    ties, route = s.job_meters[job], route_of(s, job)
    index, limit = NONE, route.sequence
    if ties.sequence == NONE or s.meters[ties.sequence].job == job:
        index = limiting_meter(s, job)
        if index == NONE:
            index = _if_shut(s, _owner_meter(s, queue, job))
        if index == NONE:
            return False
        limit = s.meters[index].limit
    ordering.remove(s, queue, s.subqueues[subqueue], job)
    ties.parked_for = limit
    _park(s, job, index)
    if not ties.was_parked:
        ties.was_parked = True
        log_job(s, Logged.HELD_BACK, job, limit)
    return True


@compiled
def _wait_on(s: State, job: int, index: int) -> None:
    s.jobs[job].state, s.job_meters[job].parked_on = JobState.PARKED, index
    s.limits[s.job_meters[job].parked_for].parked += 1
    if index != NONE:
        meter = s.meters[index]
        priority_buckets.add_sorted(s, s.limits[meter.limit].order, meter.parked, job)


@compiled
def _takes_lead(s: State, job: int, line: int) -> bool:
    """Whether the job is now the first of its line. The one that it displaces waits in the line instead."""
    first = s.meters[line].job
    if first != NONE:
        if not priority_buckets.runs_before(s, s.limits[s.meters[line].limit].order, job, first):
            return False
        s.job_meters[first].line = NONE
        if s.jobs[first].state == JobState.PARKED:
            lift(s, first)
            _wait_on(s, first, line)
    s.meters[line].job, s.job_meters[job].line = job, line
    if queue_of(s, job).order == Order.FAIR:
        s.job_meters[job].round = s.run.events  # So that the types' lines take turns.
    return True


@compiled
def _park(s: State, job: int, index: int) -> None:
    ties, line = s.job_meters[job], route_of(s, job).line
    if index != NONE and line != NONE and ties.line == NONE:
        line = meters.meter_for(s, line, ties.key)
        index = index if _takes_lead(s, job, line) else line
    _wait_on(s, job, index)
    released_from, ties.released_from = ties.released_from, NONE
    if released_from != NONE:
        release_next(s, released_from)


@compiled
def lift(s: State, job: int) -> None:
    """Take a parked job from where it waits."""
    index = s.job_meters[job].parked_on
    s.limits[s.job_meters[job].parked_for].parked -= 1
    if index != NONE:
        priority_buckets.remove(s, s.limits[s.meters[index].limit].order, s.meters[index].parked, job)


@compiled
def unpark(s: State, job: int) -> None:
    queue = queue_of(s, job)
    lift(s, job)
    s.job_meters[job].released_from = s.job_meters[job].parked_on
    s.jobs[job].state = JobState.READY
    ordering.insert(s, queue, s.subqueues[queue.first_subqueue], job)
    wake_queue(s, queue)


@inlined
def release_next(s: State, index: int) -> None:
    if uses(s, Feature.PARKING) and s.meters[index].parked.root != NONE:
        _release_if_open(s, index)


@compiled
def _release_if_open(s: State, index: int) -> None:
    if _is_open(s, index):
        unpark(s, s.meters[index].parked.root)


@inlined
def on_leave(s: State, job: int) -> None:
    """Call when a job has left its place in the queue, and taken whatever it takes. Its row may have been freed."""
    if uses(s, Feature.PARKING) and (s.job_meters[job].released_from & s.job_meters[job].line) != NONE:
        _let_next_follow(s, job)


@inlined
def holds_up_the_rest(s: State, job: int) -> bool:
    """Whether the breaker that holds this job would hold all that are parked behind it, which may then stay parked."""
    index = s.job_meters[job].released_from
    return index == NONE or s.limits[s.meters[index].limit].has_one_dependency


@compiled
def _let_next_follow(s: State, job: int) -> None:
    ties = s.job_meters[job]
    released_from, line = ties.released_from, ties.line
    ties.released_from = ties.line = NONE
    if released_from != NONE:
        release_next(s, released_from)
    if line != NONE:
        s.meters[line].job = NONE
        release_next(s, line)


@inlined
def _taken(s: State, index: int) -> int:
    if index != NONE:
        meters.has_room(s, index, 1.0)
        meters.take(s, index, 1.0)
    return index


@compiled
def take_at_delivery(s: State, job: int) -> None:
    """Take from the limits by key."""
    ties, route = s.job_meters[job], route_of(s, job)
    if route.parking_rate != route.rate:
        _taken(s, _meter_of(s, route.parking_rate, job))
    if route.parking_concurrency != route.concurrency:
        ties.key_slot = _taken(s, _meter_of(s, route.parking_concurrency, job))


@inlined
def on_delivery_end(s: State, delivery: Delivery) -> None:
    """Call before a delivery stops being current, and for one that is gone."""
    if uses(s, Feature.PARKING) and delivery.current and s.job_meters[delivery.job].key_slot != NONE:
        index, s.job_meters[delivery.job].key_slot = s.job_meters[delivery.job].key_slot, NONE
        s.meters[index].level += 1
        release_next(s, index)


@inlined
def on_owner_served(s: State, queue: Queue, job: int) -> None:
    """The next job need not follow this one out, since the worker asks for it whenever it has room."""
    ties = s.job_meters[job]
    if ties.released_from != NONE and s.meters[ties.released_from].limit == queue.owner:
        ties.released_from = NONE
