"""Admission as an attempt starts: limits on starts a second and on attempts at once, and attempts that are refused.

A job that must wait does so in one of three places. A limit that is all one queue's holds that queue back. A prefetched
job waits in its buffer. Any other is parked in the broker, which `parking` sees to.
"""

from engine.kernel.broker import limit_timers, meters, parking
from engine.kernel.broker.breakers import breaker_allows
from engine.kernel.broker.offers import wake_queue, wake_throttled
from engine.kernel.codes import NONE, Admission, Feature, Scope
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Queue


@compiled
def blocking_meter(s: State, rate: int, concurrency: int, worker: int, starts: int) -> int:
    """The meter for which so many starts must wait, or NONE. It is woken when that may have changed."""
    if concurrency != NONE:
        index = meters.meter_for(s, concurrency, worker)
        if not meters.has_room(s, index, float(starts)):
            # Those that wait for either of two twins share a list, or they would all move from one to the other.
            return meters.meter_for(s, rate, worker) if rate != NONE and s.limits[concurrency].twin == rate else index
    if rate != NONE:
        index = meters.meter_for(s, rate, worker)
        if not meters.has_room(s, index, float(starts)):
            meters.wake_at(s, index, meters.room_at_us(s, index, float(starts)))
            return index
        if limit_timers.has_not_noticed(s, index, worker):
            return index
    return NONE


@inlined
def queue_allows(s: State, queue: Queue, starts: int) -> bool:
    if not uses(s, Feature.LIMITS) or (queue.rate & queue.concurrency) == NONE:
        return True
    return blocking_meter(s, queue.rate, queue.concurrency, NONE, starts) == NONE


@inlined
def meter_blocking_worker(s: State, index: int, worker: int, starts: int) -> int:
    """For jobs of that subqueue which the worker has in hand."""
    subqueue = s.subqueues[index]
    if not uses(s, Feature.LIMITS) or (subqueue.rate & subqueue.concurrency) == NONE:
        return NONE
    return blocking_meter(s, subqueue.rate, subqueue.concurrency, worker, starts)


@inlined
def _meter_of(s: State, limit: int, delivery: Delivery) -> int:
    """NONE if there is no such limit, or it goes by a key that the job lacks."""
    if limit == NONE:
        return NONE
    if uses(s, Feature.KEYS) and s.limits[limit].scope == Scope.KEY:
        key = s.job_meters[delivery.job].key
        return NONE if key == NONE else meters.meter_for(s, limit, key)
    return meters.meter_for(s, limit, delivery.worker)


@compiled
def _take_start(s: State, delivery: Delivery) -> int:
    route = s.routes[delivery.route]
    rate, concurrency = _meter_of(s, route.rate, delivery), _meter_of(s, route.concurrency, delivery)
    if concurrency != NONE and not meters.has_room(s, concurrency, 1.0):
        return Admission.THROTTLED
    if rate != NONE:
        if not meters.has_room(s, rate, 1.0):
            return Admission.THROTTLED
        if s.limits[route.rate].is_backdated:
            since_us = max(delivery.delivered_us, s.countdowns[delivery.job] if uses(s, Feature.COUNTDOWNS) else 0)
            if s.limits[route.rate].sleep_us:
                limit_timers.on_take(s, rate, delivery, since_us)
            meters.backdate(s, rate, since_us)
        meters.take(s, rate, 1.0)
    if concurrency != NONE:
        s.meters[concurrency].level -= 1
    limit_timers.on_input(s, delivery.worker, limit_timers.TURNS_OF_A_START)
    return Admission.COUNTED


@inlined
def admit(s: State, queue: Queue, delivery: Delivery, first: int) -> bool:
    """Take a start from its limits. False if it is refused. `first` is of the batch that it joins, or NONE."""
    if not uses(s, Feature.ADMISSION):
        return True
    if not breaker_allows(s, s.types[delivery.type].dependency):
        delivery.admission = Admission.SHUT_OUT
    elif is_counted_already(s, queue, first) and s.deliveries[first].admission != Admission.SHUT_OUT:
        delivery.admission = min(s.deliveries[first].admission, Admission.SHARED)
    else:
        delivery.admission = _take_start(s, delivery) if uses(s, Feature.LIMITS) else Admission.SHARED
    return was_admitted(s, delivery)


@inlined
def is_counted_already(s: State, queue: Queue, first: int) -> bool:
    """Whether a job that joins the batch that starts with `first`, which may be NONE, needs nothing of the limits."""
    return uses(s, Feature.BATCHES) and first != NONE and queue.batch.counts_once


@inlined
def was_admitted(s: State, delivery: Delivery) -> bool:
    return not uses(s, Feature.ADMISSION) or delivery.admission >= Admission.SHARED


@inlined
def was_throttled(s: State, delivery: Delivery) -> bool:
    return uses(s, Feature.LIMITS) and delivery.admission == Admission.THROTTLED


@compiled
def rate_admits_at_us(s: State, delivery: Delivery) -> int:
    index = _meter_of(s, s.routes[delivery.route].rate, delivery)
    return s.run.now_us if index == NONE else meters.admits_at_us(s, index, 1.0)


@inlined
def wake_meter(s: State, index: int) -> None:
    """Call when it may have gained room."""
    queue = s.limits[s.meters[index].limit].queue
    if queue != NONE:
        wake_queue(s, s.queues[queue])
    wake_throttled(s, index)
    parking.release_next(s, index)


@compiled
def _give_back(s: State, limit: int, delivery: Delivery) -> None:
    index = _meter_of(s, limit, delivery)
    if index != NONE:
        s.meters[index].level += 1
        wake_meter(s, index)
        if uses(s, Feature.PREFETCH) and s.limits[limit].twin != NONE:
            wake_throttled(s, _meter_of(s, s.limits[limit].twin, delivery))


@inlined
def on_attempt_end(s: State, delivery: Delivery) -> None:
    limit_timers.on_input(s, delivery.worker, limit_timers.TURNS_OF_AN_END)
    if uses(s, Feature.LIMITS) and delivery.admission == Admission.COUNTED:
        limit = s.routes[delivery.route].concurrency
        if limit != NONE:
            _give_back(s, limit, delivery)
