"""Workers that found nothing and will look again.

Their idle polls are not events. Each consumer keeps its sleepers ordered by where in the poll interval they look, so
that the next to look is found only when there is a job for it. The interval is cut into about as many arcs as there are
workers, and each arc is a treap, which stays quick when they all look at once. `s.branches` holds each poller's two
children, and the arcs' roots from `consumer.first_root` on.
"""

from engine.kernel.codes import NONE, Event, Feature
from engine.kernel.events import wake_by
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import mixed
from engine.kernel.state import State
from engine.kernel.state.workers import Consumer, Poller, Pool
from engine.kernel.structures import bitset


@inlined
def _is_before(s: State, poller: int, phase_us: int, other: int) -> bool:
    return s.pollers[poller].phase_us < phase_us + (poller < other)


@compiled
def _insert(s: State, consumer: Consumer, poller: int) -> None:
    phase_us, height = s.pollers[poller].phase_us, mixed(0, poller)
    branch = consumer.first_root + (phase_us >> consumer.arc_shift)
    bitset.put(s, consumer.filled_arcs, phase_us >> consumer.arc_shift, True)
    consumer.sleepers += 1
    while s.branches[branch] != NONE and mixed(0, s.branches[branch]) > height:
        branch = 2 * s.branches[branch] + _is_before(s, s.branches[branch], phase_us, poller)
    node, s.branches[branch] = s.branches[branch], poller
    left, right = 2 * poller, 2 * poller + 1
    while node != NONE:
        if _is_before(s, node, phase_us, poller):
            s.branches[left] = node
            left = 2 * node + 1
            node = s.branches[left]
        else:
            s.branches[right] = node
            right = 2 * node
            node = s.branches[right]
    s.branches[left] = s.branches[right] = NONE


@compiled
def _remove(s: State, consumer: Consumer, poller: int) -> None:
    arc = s.pollers[poller].phase_us >> consumer.arc_shift
    branch = consumer.first_root + arc
    while s.branches[branch] != poller:
        branch = 2 * s.branches[branch] + _is_before(s, s.branches[branch], s.pollers[poller].phase_us, poller)
    left, right = s.branches[2 * poller], s.branches[2 * poller + 1]
    while left != NONE and right != NONE:
        if mixed(0, left) > mixed(0, right):
            s.branches[branch] = left
            branch = 2 * left + 1
            left = s.branches[branch]
        else:
            s.branches[branch] = right
            branch = 2 * right
            right = s.branches[branch]
    s.branches[branch] = max(left, right)
    bitset.put(s, consumer.filled_arcs, arc, s.branches[consumer.first_root + arc] != NONE)
    consumer.sleepers -= 1


@inlined
def _first_in_arc(s: State, consumer: Consumer, arc: int, phase_us: int, poller: int) -> int:
    found, node = NONE, s.branches[consumer.first_root + arc]
    while node != NONE:
        before = _is_before(s, node, phase_us, poller)
        found = found if before else node
        node = s.branches[2 * node + before]
    return found


@compiled
def _next_sleeper(s: State, consumer: Consumer, phase_us: int) -> int:
    """The first that looks at or after the phase, going round. There must be one."""
    arc = phase_us >> consumer.arc_shift
    poller = _first_in_arc(s, consumer, arc, phase_us, 0)
    if poller == NONE:
        poller = _first_in_arc(s, consumer, bitset.next_around(s, consumer.filled_arcs, arc + 1), 0, 0)
    return poller


@compiled
def _polls_before(poller: Poller, poll_us: int, time_us: int) -> int:
    return max(time_us - poller.asleep_us + poll_us - 1, 0) // poll_us


@compiled
def _wake_up(s: State, consumer: Consumer, poller_index: int) -> None:
    poller = s.pollers[poller_index]
    if poller.asleep_us != NONE:
        _remove(s, consumer, poller_index)
        unmeasured = _polls_before(poller, consumer.poll_us, min(s.workload.warmup_us, s.run.now_us))
        s.stats.empty_polls += float(_polls_before(poller, consumer.poll_us, s.run.now_us) - unmeasured)
        poller.asleep_us = NONE


@inlined
def on_worker_change(s: State, consumer: Consumer, place: int) -> None:
    """A worker that polls looks at once whenever its state changes."""
    if uses(s, Feature.POLLING) and consumer.poll_us:
        _wake_up(s, consumer, consumer.first_poller + place)
        if not consumer.has_awake:
            consumer.has_awake = True
            consumer.next_awake = s.dispatch.first_awake
            s.dispatch.first_awake = consumer.index


@inlined
def put_idle_to_sleep(s: State) -> None:
    """At the end of an instant, every polling worker that still has room has found nothing."""
    while uses(s, Feature.POLLING) and s.dispatch.first_awake != NONE:
        consumer = s.consumers[s.dispatch.first_awake]
        s.dispatch.first_awake = consumer.next_awake
        consumer.has_awake = False
        _put_to_sleep(s, consumer)


@compiled
def _put_to_sleep(s: State, consumer: Consumer) -> None:
    while consumer.with_room.top:
        place = bitset.first(s, consumer.with_room)
        bitset.put(s, consumer.with_room, place, False)
        poller = s.pollers[consumer.first_poller + place]
        poller.asleep_us = s.run.now_us
        poller.phase_us = s.run.now_us % consumer.poll_us
        _insert(s, consumer, consumer.first_poller + place)


@inlined
def has_sleepers(s: State, consumer: Consumer) -> bool:
    return uses(s, Feature.POLLING) and consumer.sleepers > 0


@inlined
def is_looking(s: State, consumer: Consumer, place: int) -> bool:
    """Whether the worker at that place in its pool would ask the broker in this instant."""
    if not consumer.poll_us:
        return True
    poller = s.pollers[consumer.first_poller + place]
    return poller.asleep_us == NONE or poller.phase_us == s.run.now_us % consumer.poll_us


@compiled
def whose_turn(s: State, pool: Pool, consumer: Consumer, awake: int) -> int:
    """Of the awake worker and the sleepers that look at this instant, the place of the one whose turn it is.

    If there is none, the consumer is woken when its next sleeper looks.
    """
    phase_us = s.run.now_us % consumer.poll_us
    poller = _first_in_arc(s, consumer, phase_us >> consumer.arc_shift, phase_us, consumer.first_poller + pool.turn)
    if poller == NONE or s.pollers[poller].phase_us != phase_us:
        poller = _next_sleeper(s, consumer, phase_us)
    wait_us = (s.pollers[poller].phase_us - phase_us) % consumer.poll_us
    if wait_us:
        if awake == NONE:
            consumer.wake_us = wake_by(s, consumer.wake_us, s.run.now_us + wait_us, Event.WAKE_CONSUMER, consumer.index)
        return awake
    sleeper = poller - consumer.first_poller
    if awake == NONE or (sleeper - pool.turn) % pool.worker_rows < (awake - pool.turn) % pool.worker_rows:
        return sleeper
    return awake


@compiled
def count_last_polls(s: State) -> None:
    for index in range(s.run.consumer_count):
        consumer = s.consumers[index]
        while consumer.sleepers:
            _wake_up(s, consumer, _next_sleeper(s, consumer, 0))
