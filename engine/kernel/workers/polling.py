"""Workers that found nothing and will look again.

Their idle polls are not events: the next to look is found only when there is a job for it. Those that look once in each
poll interval are in `poll_phases`. Where polls back off, one that has had a job lately looks sooner. It waits in the
list of its present interval, and is moved on for the looks that it has made whenever the lists are next used.
"""

from engine.kernel.codes import NEVER, NONE, Event, Feature, Purpose
from engine.kernel.events import wake_by
from engine.kernel.jit import compiled, inlined, uses, wrapped
from engine.kernel.rng import draw
from engine.kernel.state import State
from engine.kernel.state.workers import Consumer, Poller, Pool
from engine.kernel.structures import bitset, ring
from engine.kernel.workers import poll_phases

HALVINGS = 7


@inlined
def _interval_us(consumer: Consumer, halvings: int) -> int:
    return max(consumer.poll_us >> halvings, 1)


@inlined
def _sleep(s: State, consumer: Consumer, index: int, since_us: int) -> None:
    poller = s.pollers[index]
    poller.asleep_us = since_us
    if poller.halvings:
        level = consumer.first_level + poller.halvings
        s.poll_levels[level] = ring.appended(s.poller_ring, s.poll_levels[level], index)
        consumer.next_look_us = min(consumer.next_look_us, since_us + _interval_us(consumer, poller.halvings))
    else:
        poller.phase_us = since_us % consumer.poll_us
        poll_phases.insert(s, consumer, index)


@inlined
def _leave_level(s: State, consumer: Consumer, index: int) -> None:
    level = consumer.first_level + s.pollers[index].halvings
    s.poll_levels[level] = ring.without(s.poller_ring, s.poll_levels[level], index)
    s.stats.empty_polls += s.workload.warmup_us <= s.pollers[index].asleep_us < s.run.now_us


@inlined
def _list_as_awake(s: State, consumer: Consumer) -> None:
    if not consumer.has_awake:
        consumer.has_awake = True
        consumer.next_awake = s.dispatch.first_awake
        s.dispatch.first_awake = consumer.index


@compiled
def _catch_up(s: State, consumer: Consumer) -> None:
    """Move on the pollers that have looked since, and wake those that look now."""
    next_look_us = NEVER
    for halvings in range(HALVINGS, 0, -1):
        while s.poll_levels[consumer.first_level + halvings] != NONE:
            index = s.poll_levels[consumer.first_level + halvings]
            poller = s.pollers[index]
            look_us = poller.asleep_us + _interval_us(consumer, halvings)
            if look_us > s.run.now_us:
                next_look_us = min(next_look_us, look_us)
                break
            _leave_level(s, consumer, index)
            poller.halvings -= 1
            if look_us < s.run.now_us:
                _sleep(s, consumer, index, look_us)
            else:
                poller.asleep_us = NONE
                consumer.sleepers -= 1
                bitset.put(s, consumer.with_room, index - consumer.first_poller, True)
                _list_as_awake(s, consumer)
    consumer.next_look_us = next_look_us


@inlined
def _stay_up_to_date(s: State, consumer: Consumer) -> None:
    if consumer.next_look_us <= s.run.now_us:
        _catch_up(s, consumer)


@compiled
def _polls_before(poller: Poller, poll_us: int, time_us: int) -> int:
    return max(time_us - poller.asleep_us + poll_us - 1, 0) // poll_us


@compiled
def _wake_up(s: State, consumer: Consumer, index: int) -> None:
    _stay_up_to_date(s, consumer)
    poller = s.pollers[index]
    if poller.asleep_us == NONE:
        return
    if poller.halvings:
        _leave_level(s, consumer, index)
    else:
        poll_phases.remove(s, consumer, index)
        unmeasured = _polls_before(poller, consumer.poll_us, min(s.workload.warmup_us, s.run.now_us))
        s.stats.empty_polls += float(_polls_before(poller, consumer.poll_us, s.run.now_us) - unmeasured)
    poller.asleep_us = NONE
    consumer.sleepers -= 1


@inlined
def on_worker_change(s: State, consumer: Consumer, place: int) -> None:
    """A worker that polls looks at once whenever its state changes."""
    if uses(s, Feature.POLLING) and consumer.poll_us:
        _wake_up(s, consumer, consumer.first_poller + place)
        _list_as_awake(s, consumer)


@inlined
def on_served(s: State, consumer: Consumer, place: int) -> None:
    if uses(s, Feature.POLLING) and consumer.first_level != NONE:
        _wake_up(s, consumer, consumer.first_poller + place)
        s.pollers[consumer.first_poller + place].halvings = HALVINGS


@inlined
def put_idle_to_sleep(s: State) -> None:
    """At the end of an instant, every polling worker that still has room has found nothing."""
    while uses(s, Feature.POLLING) and s.dispatch.first_awake != NONE:
        consumer = s.consumers[s.dispatch.first_awake]
        s.dispatch.first_awake = consumer.next_awake
        _put_to_sleep(s, consumer)
        consumer.has_awake = False


@compiled
def _put_to_sleep(s: State, consumer: Consumer) -> None:
    _stay_up_to_date(s, consumer)
    while consumer.with_room.top:
        place, since_us = bitset.first(s, consumer.with_room), s.run.now_us
        bitset.put(s, consumer.with_room, place, False)
        if since_us == 0 and consumer.first_level != NONE and not s.pollers[consumer.first_poller + place].halvings:
            # Pollers that have backed off before are not in step with each other. The 2 keeps it apart from NONE.
            drawn = draw(wrapped(s.workload.key + s.pools[consumer.pool].salt), Purpose.PHASE, place)
            since_us = -2 - int(drawn * consumer.poll_us)
        _sleep(s, consumer, consumer.first_poller + place, since_us)
        consumer.sleepers += 1


@inlined
def has_sleepers(s: State, consumer: Consumer) -> bool:
    return uses(s, Feature.POLLING) and consumer.sleepers > 0


@compiled
def next_look_us(s: State, consumer: Consumer, place: int, time_us: int) -> int:
    """When the worker at that place in its pool asks the broker, at or after the time. NONE if it is not asleep."""
    poller = s.pollers[consumer.first_poller + place]
    look_us = poller.asleep_us
    if look_us == NONE:
        return NONE
    for halvings in range(poller.halvings, 0, -1):
        look_us += _interval_us(consumer, halvings)
        if look_us >= time_us:
            return look_us
    return time_us + (look_us - time_us) % consumer.poll_us


@inlined
def is_looking(s: State, consumer: Consumer, place: int) -> bool:
    """Whether the worker at that place in its pool would ask the broker in this instant."""
    return not consumer.poll_us or next_look_us(s, consumer, place, s.run.now_us) <= s.run.now_us


@compiled
def whose_turn(s: State, pool: Pool, consumer: Consumer) -> int:
    """Of the workers that are awake or look at this instant, the place of the one whose turn it is.

    If there is none, the consumer is woken when its next sleeper looks.
    """
    _stay_up_to_date(s, consumer)
    awake, look_us = bitset.next_around(s, consumer.with_room, pool.turn), consumer.next_look_us
    if consumer.filled_arcs.top:
        phase_us = s.run.now_us % consumer.poll_us
        arc, turn = phase_us >> consumer.arc_shift, consumer.first_poller + pool.turn
        poller = poll_phases.first_in_arc(s, consumer, arc, phase_us, turn)
        if poller == NONE or s.pollers[poller].phase_us != phase_us:
            poller = poll_phases.next_sleeper(s, consumer, phase_us)
        wait_us, sleeper = (s.pollers[poller].phase_us - phase_us) % consumer.poll_us, poller - consumer.first_poller
        if not wait_us:
            is_first = (
                awake == NONE or (sleeper - pool.turn) % pool.worker_rows < (awake - pool.turn) % pool.worker_rows
            )
            return sleeper if is_first else awake
        look_us = min(look_us, s.run.now_us + wait_us)
    if awake == NONE:
        consumer.wake_us = wake_by(s, consumer.wake_us, look_us, Event.WAKE_CONSUMER, consumer.index)
    return awake


@compiled
def count_last_polls(s: State) -> None:
    for index in range(s.run.consumer_count):
        consumer = s.consumers[index]
        _stay_up_to_date(s, consumer)
        while consumer.filled_arcs.top:
            _wake_up(s, consumer, poll_phases.next_sleeper(s, consumer, 0))
        for level in range(consumer.first_level, consumer.first_level + HALVINGS + 1):
            while consumer.sleepers and s.poll_levels[level] != NONE:
                _wake_up(s, consumer, s.poll_levels[level])
