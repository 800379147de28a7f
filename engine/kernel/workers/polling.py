"""Workers that found nothing and will look again.

Their idle polls are not events. Each tap keeps its sleepers ordered by where in the poll interval they look, so that
the next to look is found only when there is a job for it. The interval is cut into about as many arcs as there are
workers, and each arc is a treap, which stays quick when they all look at once. A seat is one worker at one tap.
`s.branches` holds each seat's two children, and the arcs' roots from `tap.first_root` on.
"""

from engine.kernel.broker.admission import wake_at
from engine.kernel.codes import NONE
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.rng import mixed
from engine.kernel.structures import bitset


@inlined
def _is_before(s: State, seat: int, phase_us: int, other: int) -> bool:
    return bool(s.seats[seat].phase_us < phase_us + (seat < other))


@compiled
def _insert(s: State, tap: Row, seat: int) -> None:
    phase_us, height = s.seats[seat].phase_us, mixed(0, seat)
    branch = tap.first_root + (phase_us >> tap.arc_shift)
    bitset.put(s, tap.arc_bits, tap.arcs, phase_us >> tap.arc_shift, True)
    tap.sleepers += 1
    while s.branches[branch] != NONE and mixed(0, s.branches[branch]) > height:
        branch = 2 * s.branches[branch] + _is_before(s, s.branches[branch], phase_us, seat)
    node, s.branches[branch] = s.branches[branch], seat
    left, right = 2 * seat, 2 * seat + 1
    while node != NONE:
        if _is_before(s, node, phase_us, seat):
            s.branches[left] = node
            left = 2 * node + 1
            node = s.branches[left]
        else:
            s.branches[right] = node
            right = 2 * node
            node = s.branches[right]
    s.branches[left] = s.branches[right] = NONE


@compiled
def _remove(s: State, tap: Row, seat: int) -> None:
    arc = s.seats[seat].phase_us >> tap.arc_shift
    branch = tap.first_root + arc
    while s.branches[branch] != seat:
        branch = 2 * s.branches[branch] + _is_before(s, s.branches[branch], s.seats[seat].phase_us, seat)
    left, right = s.branches[2 * seat], s.branches[2 * seat + 1]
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
    bitset.put(s, tap.arc_bits, tap.arcs, arc, s.branches[tap.first_root + arc] != NONE)
    tap.sleepers -= 1


@inlined
def _first_in_arc(s: State, tap: Row, arc: int, phase_us: int, seat: int) -> int:
    found, node = NONE, s.branches[tap.first_root + arc]
    while node != NONE:
        before = _is_before(s, node, phase_us, seat)
        found = found if before else node
        node = s.branches[2 * node + before]
    return found


@compiled
def _next_sleeper(s: State, tap: Row, phase_us: int) -> int:
    """The first that looks at or after the phase, going round. There must be one."""
    arc = phase_us >> tap.arc_shift
    seat = _first_in_arc(s, tap, arc, phase_us, 0)
    if seat == NONE:
        seat = _first_in_arc(s, tap, bitset.next_around(s, tap.arc_bits, tap.arcs, arc + 1), 0, 0)
    return seat


@compiled
def _polls_before(seat: Row, poll_us: int, time_us: int) -> int:
    polls: int = max(time_us - seat.asleep_us + poll_us - 1, 0) // poll_us
    return polls


@compiled
def wake_up(s: State, tap: Row, seat_index: int) -> None:
    seat = s.seats[seat_index]
    if seat.asleep_us != NONE:
        _remove(s, tap, seat_index)
        unmeasured = _polls_before(seat, tap.poll_us, min(s.workload.warmup_us, s.run.now_us))
        s.run.empty_polls += float(_polls_before(seat, tap.poll_us, s.run.now_us) - unmeasured)
        seat.asleep_us = NONE


@compiled
def put_idle_to_sleep(s: State) -> None:
    """At the end of an instant, every polling worker that still has room has found nothing."""
    for index in range(s.run.tap_count):
        tap = s.taps[index]
        rows = s.pools[tap.pool].worker_rows
        place = bitset.first_from(s, tap.room_bits, rows, 0) if tap.poll_us else NONE
        while place != NONE:
            bitset.put(s, tap.room_bits, rows, place, False)
            seat = s.seats[tap.first_seat + place]
            seat.asleep_us = s.run.now_us
            seat.phase_us = s.run.now_us % tap.poll_us
            _insert(s, tap, tap.first_seat + place)
            place = bitset.first_from(s, tap.room_bits, rows, place)


@compiled
def polling_now(s: State, pool: Row, tap: Row, awake: int) -> int:
    """Of the awake worker and the sleepers that look at this instant, the one whose turn it is.

    If there is none, slots look again when the next sleeper does.
    """
    if not tap.sleepers:
        return awake
    phase_us = s.run.now_us % tap.poll_us
    seat = _first_in_arc(s, tap, phase_us >> tap.arc_shift, phase_us, tap.first_seat + pool.turn)
    if seat == NONE or s.seats[seat].phase_us != phase_us:
        seat = _next_sleeper(s, tap, phase_us)
    wait_us = (s.seats[seat].phase_us - phase_us) % tap.poll_us
    if wait_us:
        if awake == NONE:
            tap.wake_us = wake_at(s, tap.wake_us, s.run.now_us + wait_us, NONE, NONE)
        return awake
    sleeper: int = seat - tap.first_seat
    if awake == NONE or (sleeper - pool.turn) % pool.worker_rows < (awake - pool.turn) % pool.worker_rows:
        return sleeper
    return awake


@compiled
def count_last_polls(s: State) -> None:
    for index in range(s.run.tap_count):
        tap = s.taps[index]
        while tap.sleepers:
            wake_up(s, tap, _next_sleeper(s, tap, 0))
