"""A consumer's sleeping pollers, ordered by where in the poll interval they look.

The interval is cut into about as many arcs as there are workers, and each arc is a treap, which stays quick when they
all look at once. `s.branches` holds each poller's two children, and the arcs' roots from `consumer.first_root` on.
"""

from engine.kernel.codes import NONE
from engine.kernel.jit import compiled, inlined
from engine.kernel.rng import mixed
from engine.kernel.state import State
from engine.kernel.state.workers import Consumer
from engine.kernel.structures import bitset


@inlined
def _is_before(s: State, poller: int, phase_us: int, other: int) -> bool:
    return s.pollers[poller].phase_us < phase_us + (poller < other)


@compiled
def insert(s: State, consumer: Consumer, poller: int) -> None:
    phase_us, height = s.pollers[poller].phase_us, mixed(0, poller)
    branch = consumer.first_root + (phase_us >> consumer.arc_shift)
    bitset.put(s, consumer.filled_arcs, phase_us >> consumer.arc_shift, True)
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
def remove(s: State, consumer: Consumer, poller: int) -> None:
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


@inlined
def first_in_arc(s: State, consumer: Consumer, arc: int, phase_us: int, poller: int) -> int:
    found, node = NONE, s.branches[consumer.first_root + arc]
    while node != NONE:
        before = _is_before(s, node, phase_us, poller)
        found = found if before else node
        node = s.branches[2 * node + before]
    return found


@compiled
def next_sleeper(s: State, consumer: Consumer, phase_us: int) -> int:
    """The first that looks at or after the phase, going round. There must be one."""
    arc = phase_us >> consumer.arc_shift
    poller = first_in_arc(s, consumer, arc, phase_us, 0)
    if poller == NONE:
        poller = first_in_arc(s, consumer, bitset.next_around(s, consumer.filled_arcs, arc + 1), 0, 0)
    return poller
