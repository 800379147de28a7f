"""Which of a pool's workers share the partitions of its queues, as in a Kafka consumer group."""

from engine.kernel.broker import meters, parking
from engine.kernel.broker.offers import wake_queue
from engine.kernel.codes import NONE, DeliveryState, Event, Feature, WorkerState
from engine.kernel.events import later, schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery
from engine.kernel.state.workers import Pool


@compiled
def _rebalance(s: State, pool: Pool) -> None:
    """Call before the members change. The jobs that wait for an owner may then have another."""
    if s.run.events:
        pool.changed_us = s.run.now_us
    limit = pool.first_owner
    while limit != NONE:
        for place in range(pool.group_size if s.limits[limit].parked else 0):
            meter = s.meters[meters.meter_for(s, limit, s.group_members[pool.first_worker + place])]
            while meter.parked.root != NONE:
                parking.unpark(s, meter.parked.root)
        wake_queue(s, s.queues[s.limits[limit].owned_queue])
        limit = s.limits[limit].next_owner


@compiled
def _set_member(s: State, pool: Pool, index: int, is_member: bool) -> None:
    """Members are listed in the order of their rows."""
    _rebalance(s, pool)
    s.workers[index].is_member, s.workers[index].session_end_us = is_member, NONE
    place = end = pool.first_worker + pool.group_size
    while place > pool.first_worker and s.group_members[place - 1] >= index:
        place -= 1
    if is_member:
        for moved in range(end, place, -1):
            s.group_members[moved] = s.group_members[moved - 1]
        s.group_members[place] = index
    else:
        for moved in range(place, end - 1):
            s.group_members[moved] = s.group_members[moved + 1]
    pool.group_size += 1 if is_member else -1


@compiled
def _update_membership(s: State, pool: Pool, index: int, is_active: bool) -> None:
    """A member that has crashed or is cut off keeps its partitions until its session ends."""
    worker = s.workers[index]
    is_silent = (worker.state == WorkerState.DOWN or worker.cut) and not worker.leaving
    if is_active and worker.session_end_us != NONE:
        worker.session_end_us = NONE
        _rebalance(s, pool)
    elif worker.is_member and pool.session_us and is_silent:
        if worker.session_end_us == NONE:
            worker.session_end_us = later(s.run.now_us, pool.session_us)
            schedule(s, worker.session_end_us, Event.SESSION_END, 0, index)
    elif is_active != worker.is_member:
        _set_member(s, pool, index, is_active)


@inlined
def on_worker_change(s: State, pool: Pool, index: int, is_fetching: bool) -> None:
    worker = s.workers[index]
    is_active = is_fetching and not worker.is_overdue
    if not (is_active and worker.is_member and worker.session_end_us == NONE):
        _update_membership(s, pool, index, is_active)
    limit = pool.first_owner if is_active else NONE
    while limit != NONE:
        if s.limits[limit].parked:
            parking.release_next(s, meters.meter_for(s, limit, index))
        limit = s.limits[limit].next_owner


@compiled
def end_session(s: State, index: int) -> None:
    if s.workers[index].session_end_us == s.run.now_us:
        _set_member(s, s.pools[s.workers[index].pool], index, False)


@inlined
def on_lease_end(s: State, delivery: Delivery) -> None:
    """A worker that outlasts a lease is out of the group until it next frees a slot."""
    if uses(s, Feature.PARKING) and s.queues[delivery.queue].owner != NONE and delivery.state == DeliveryState.RUNNING:
        worker = s.workers[delivery.worker]
        worker.is_overdue = True
        if worker.is_member:
            _set_member(s, s.pools[worker.pool], delivery.worker, False)
