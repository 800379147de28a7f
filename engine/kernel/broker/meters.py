"""Meters: how much room a limit has for the fleet, or for one worker, key or partition.

A meter that is as good as new needs no row. Rows are found through a hash table, and the idle ones are freed whenever
the table has doubled, so memory follows the keys in use. A limit with few members has rows for them all.
"""

from engine.kernel.codes import NEVER, NONE, Event, LimitKind, Scope
from engine.kernel.events import later, next_multiple, wake_by
from engine.kernel.jit import compiled, either, inlined, preload, wrapped
from engine.kernel.rng import whole_us
from engine.kernel.state import State
from engine.kernel.state.admission import Limit, Meter
from engine.kernel.structures.free_list import free_row, row_after_next, take_row

MIN_METERS = 64
NOT_WOKEN = -2
_CACHED_METERS = 2048
# Ten tenths of a token must make one.
_ROUNDING = 1e-9
_GOLDEN_RATIO = wrapped(0x9E3779B97F4A7C15)
_LOW_BITS = 0x7FFFFFFF


@inlined
def _chain_of(s: State, limit: int, member: int) -> int:
    return wrapped((member + (limit << 20) + limit) * _GOLDEN_RATIO) >> 32 & s.usage.meter_mask


@inlined
def _link(s: State, index: int) -> None:
    chain = _chain_of(s, s.meters[index].limit, s.meters[index].member)
    s.meters[index].next = s.meter_index[chain]
    s.meter_index[chain] = index


@inlined
def _new_row(s: State, limit: int, member: int) -> int:
    index = take_row(s.usage.meters, s.free_meters)
    preload(s.meters, row_after_next(s.usage.meters, s.free_meters))
    meter = s.meters[index]
    meter.limit, meter.member, meter.level = limit, member, s.limits[limit].capacity
    meter.mark = meter.wake_us = NONE
    meter.job = meter.first_blocked = meter.parked.root = meter.parked.last = NONE
    meter.next_woken = NOT_WOKEN
    return index


@compiled
def begin(s: State) -> None:
    for index in range(s.limits.length):
        s.limits[index].meter = s.usage.meters.made if s.limits[index].fixed_meters else NONE
        for member in range(s.limits[index].fixed_meters):
            _new_row(s, index, member)
    s.usage.fixed_meters = s.usage.meters.made
    _sweep(s)


@inlined
def _is_idle(s: State, limit: Limit, meter: Meter) -> bool:
    """One that was looked up in this instant is not, so that a row stays valid for whoever found it."""
    now_us = s.run.now_us
    is_empty = (meter.job & meter.first_blocked & meter.parked.root) == NONE and meter.next_woken == NOT_WOKEN
    if not is_empty or meter.seen == now_us & _LOW_BITS:
        return False
    if limit.kind == LimitKind.TOKEN_BUCKET:
        return meter.level + (now_us - meter.mark) * limit.per_us >= limit.capacity and not limit.is_backdated
    if limit.kind == LimitKind.CONCURRENCY:
        return meter.level == limit.capacity
    return meter.mark < s.queues[limit.queue].round if limit.kind == LimitKind.ROUNDS else meter.mark <= now_us


@inlined
def chains_for(meters: int) -> int:
    chains = MIN_METERS
    while chains < meters:
        chains += chains
    return chains


@compiled
def _sweep(s: State) -> None:
    """Free the idle meters, and list the rest in a hash table with room for as many again."""
    usage, kept = s.usage, 0
    usage.meter_mask = chains_for(2 * (usage.meters.made - usage.fixed_meters)) - 1
    for chain in range(usage.meter_mask + 1):
        s.meter_index[chain] = NONE
    for index in range(usage.meters.made - 1, usage.fixed_meters - 1, -1):
        meter = s.meters[index]
        limit = s.limits[meter.limit]
        if _is_idle(s, limit, meter):
            free_row(usage.meters, s.free_meters, index)
        else:
            kept += 1
            _link(s, index)
    usage.sweep_at = usage.fixed_meters + max(2 * kept, MIN_METERS)


@compiled
def _find(s: State, limit: int, member: int) -> int:
    index = s.meter_index[_chain_of(s, limit, member)]
    while index != NONE and (s.meters[index].member != member or s.meters[index].limit != limit):
        index = s.meters[index].next
    if index == NONE:
        if not s.usage.meters.free and s.usage.meters.made >= s.usage.sweep_at:
            _sweep(s)
        index = _new_row(s, limit, member)
        _link(s, index)
    s.meters[index].seen = s.run.now_us & _LOW_BITS
    return index


@inlined
def outgrow_cache(s: State) -> bool:
    return s.usage.meters.made > _CACHED_METERS


@inlined
def preload_meter(s: State, limit: int, member: int, step: int) -> None:
    if limit != NONE and step == 0:
        preload(s.meter_index, _chain_of(s, limit, member))
    elif limit != NONE:
        preload(s.meters, s.meter_index[_chain_of(s, limit, member)])


@inlined
def meter_for(s: State, limit: int, member: int) -> int:
    """The row is valid for this instant, and for as long as the meter is not idle."""
    index = s.limits[limit].meter
    if index == NONE:
        return _find(s, limit, member)
    return index + either(s.limits[limit].scope == Scope.FLEET, 0, member)


@inlined
def has_room(s: State, index: int, amount: float) -> bool:
    """More than the whole capacity fits a meter that is full."""
    meter, now_us = s.meters[index], s.run.now_us
    limit = s.limits[meter.limit]
    if limit.kind == LimitKind.TOKEN_BUCKET:
        level = meter.level + (now_us - meter.mark) * limit.per_us
        meter.level = level if limit.is_backdated else min(level, limit.capacity)
        meter.mark = now_us
    elif limit.kind != LimitKind.CONCURRENCY and meter.mark <= now_us:
        meter.level = limit.capacity
    return meter.level + _ROUNDING >= min(amount, limit.capacity)


@inlined
def take(s: State, index: int, amount: float) -> None:
    """Call once it has been found to have room."""
    meter, now_us = s.meters[index], s.run.now_us
    limit = s.limits[meter.limit]
    meter.level -= amount
    if limit.kind > LimitKind.TOKEN_BUCKET and meter.mark <= now_us:
        by_clock = limit.kind == LimitKind.CLOCK_WINDOW
        meter.mark = next_multiple(now_us + 1, limit.period_us) if by_clock else later(now_us, limit.period_us)


@inlined
def backdate(s: State, index: int, since_us: int) -> None:
    """The bucket overflowed only until the job that is about to take a token asked for it."""
    meter = s.meters[index]
    limit = s.limits[meter.limit]
    meter.level = min(meter.level, limit.capacity + (s.run.now_us - since_us) * limit.per_us)


@inlined
def room_at_us(s: State, index: int, amount: float) -> int:
    """When it will have room if nothing more is taken or given back. Call once it has been found to have none."""
    meter = s.meters[index]
    limit = s.limits[meter.limit]
    if limit.kind != LimitKind.TOKEN_BUCKET:
        return NEVER if limit.kind == LimitKind.CONCURRENCY else meter.mark
    lacking = min(amount, limit.capacity) - meter.level - _ROUNDING
    return later(s.run.now_us, max(whole_us(lacking / limit.per_us + 0.5), 1))


@compiled
def admits_at_us(s: State, index: int, amount: float) -> int:
    return s.run.now_us if has_room(s, index, amount) else room_at_us(s, index, amount)


@inlined
def wake_at(s: State, index: int, time_us: int) -> None:
    if time_us < NEVER:
        s.meters[index].wake_us = wake_by(s, s.meters[index].wake_us, time_us, Event.WAKE_METER, index)
