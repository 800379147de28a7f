"""Where jobs spend their time, estimated from a few of the jobs in flight at a few times. It costs the loop nothing.

Time is cut into stretches. One moment of each is looked at, and stands for all of it.
"""

from engine.kernel.broker.routes import queue_of, route_of
from engine.kernel.codes import NEVER, NONE, Connection, DeliveryState, Feature, JobState, Spent
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery
from engine.kernel.state.workers import Pool, Worker
from engine.kernel.structures import flat_bitset
from engine.kernel.workers.capacity import free_slots, is_fetching, pool_of

PLACES = Spent.RUNNING + 1
_ROWS_LOOKED_AT = 32
_WIDENING = 16  # After the arrivals, each stretch is this part of the time since they ended.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@inlined
def _offset(s: State, salt: int) -> float:
    """From 0 to 1, and evenly spread over stretches and replications, so that nothing periodic is always missed."""
    return ((s.time_sampling.taken + 1) * _GOLDEN_RATIO * salt + s.workload.replication * 2**0.5) % 1


@compiled
def plan_next(s: State) -> None:
    sampling = s.time_sampling
    start_us = sampling.end_us
    sampling.width_us = max(sampling.step_us, (start_us - sampling.span_us) // _WIDENING)
    sampling.end_us = start_us + sampling.width_us
    is_on = sampling.step_us > 0 and sampling.end_us < NEVER
    sampling.next_us = start_us + 1 + int(_offset(s, 1) * sampling.width_us) if is_on else NEVER


@inlined
def _is_idle(s: State, pool: Pool, worker: Worker) -> bool:
    return is_fetching(s, worker) and free_slots(s, pool, worker) > 0


@compiled
def _mark_idle_consumers(s: State) -> None:
    for index in range(s.run.pool_count):
        pool, is_idle, place = s.pools[index], False, 0
        while place < pool.members and not is_idle:
            is_idle = _is_idle(s, pool, s.workers[s.members[pool.first_worker + place]])
            place += pool.members // _ROWS_LOOKED_AT + 1
        for consumer in range(pool.first_consumer, pool.end_consumer):
            flat_bitset.put(s, s.time_sampling.idle_bits, consumer, is_idle)


@inlined
def _has_idle_worker(s: State, job: int) -> bool:
    idle_bits = s.time_sampling.idle_bits
    if not uses(s, Feature.POOLS):
        return flat_bitset.has(s, idle_bits, 0)
    return flat_bitset.first_shared(s, queue_of(s, job).pool_bits, idle_bits, s.dispatch.consumer_words, 0) != NONE


@compiled
def _held_back_by(s: State, job: int) -> int:
    """For a job that a free slot does not take."""
    queue, route = queue_of(s, job), route_of(s, job)
    if uses(s, Feature.BREAKERS) and s.types[s.jobs[job].type].dependency != NONE and s.breaker.tripped:
        return Spent.BREAKER
    is_limited = route.rate != NONE or route.concurrency != NONE
    if queue.batch.is_on and (queue.ready < queue.batch.size or not is_limited):
        return Spent.BATCH
    return Spent.LIMIT if is_limited else Spent.BROKER


@inlined
def _place_of_job(s: State, index: int) -> int:
    state = s.jobs[index].state
    if state == JobState.WAITING:
        return Spent.BACKOFF if s.jobs[index].attempts else Spent.DELAY
    if state == JobState.HELD:
        return Spent.BREAKER
    if state == JobState.PARKED:
        route = route_of(s, index)
        return Spent.LIMIT if route.parking_rate != NONE or route.parking_concurrency != NONE else Spent.KEY
    return _held_back_by(s, index) if _has_idle_worker(s, index) else Spent.WORKER


@inlined
def _place_of_delivery(s: State, delivery: Delivery) -> int:
    state = delivery.state
    if state == DeliveryState.RUNNING:
        is_waiting = uses(s, Feature.CONNECTIONS) and delivery.connection == Connection.AWAITED
        return Spent.CONNECTION if is_waiting else Spent.RUNNING
    if state == DeliveryState.PREFETCHED:
        if free_slots(s, pool_of(s, delivery.worker), s.workers[delivery.worker]) > 0:
            return _held_back_by(s, delivery.job)
        return Spent.PREFETCH if _has_idle_worker(s, delivery.job) else Spent.WORKER
    if state == DeliveryState.COUNTING_DOWN or state == DeliveryState.SLEEPING:
        return Spent.BACKOFF if s.jobs[delivery.job].attempts else Spent.DELAY
    return Spent.PREFETCH if state == DeliveryState.RETAINED else Spent.LEASE


@inlined
def _count(s: State, job: int, place: int, stride: int) -> None:
    if s.jobs[job].measured:
        spent = s.time_spent[s.jobs[job].type * PLACES + place]
        spent.seconds += stride * (s.time_sampling.width_us / 1e6)
        spent.sightings += 1


@compiled
def take_sample(s: State) -> None:
    if s.run.ready:
        _mark_idle_consumers(s)
    stride = s.usage.jobs.made // _ROWS_LOOKED_AT + 1
    index = int(_offset(s, 3) * stride) if s.run.arrived > s.run.outcomes else s.usage.jobs.made
    while index < s.usage.jobs.made:
        if s.jobs[index].state < JobState.DELIVERED:
            _count(s, index, _place_of_job(s, index), stride)
        index += stride
    stride = s.usage.deliveries.made // _ROWS_LOOKED_AT + 1
    index = int(_offset(s, 5) * stride)
    while index < s.usage.deliveries.made:
        delivery = s.deliveries[index]
        is_only = not uses(s, Feature.REDELIVERY) or delivery.current or delivery.acknowledged
        if delivery.state != DeliveryState.FREE and is_only and s.jobs[delivery.job].state == JobState.DELIVERED:
            _count(s, delivery.job, _place_of_delivery(s, delivery), stride)
        index += stride
    s.time_sampling.taken += 1
    plan_next(s)
