"""Which workers can take a job, and whose turn it is."""

from engine.kernel.codes import NONE, Feature, WorkerState
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.structures import bitset, ring
from engine.kernel.workers.polling import polling_now, wake_up


@inlined
def pool_of(s: State, worker: int) -> Row:
    return s.pools[s.workers[worker].pool if s.uses & Feature.MANY else 0]


@compiled
def _held_in_manner(s: State, worker: Row, manner: int) -> int:
    count, index = 0, worker.rack
    while index != NONE:
        shelf = s.shelves[index]
        count += shelf.count if s.queues[s.groups[shelf.group].queue].manner == manner else 0
        index = ring.following(s.rack_ring, worker.rack, index)
    return count


@inlined
def held_through(s: State, pool: Row, tap: Row, worker: Row) -> int:
    """Each tap has a prefetch window of its own."""
    held: int = _held_in_manner(s, worker, tap.manner) if pool.end_tap - pool.first_tap > 1 else worker.shelved
    return held


@inlined
def _is_fetching(s: State, worker: Row) -> bool:
    if not s.uses & Feature.CLAIMS:
        return True
    return bool(worker.state == WorkerState.UP and not worker.draining | worker.leaving | worker.cut | worker.ejected)


@inlined
def is_fetching_now(s: State, pool: Row, tap: Row, worker: int) -> bool:
    """Whether the broker would hear the worker if it asked through the tap in this instant."""
    if s.run.stalls or not _is_fetching(s, s.workers[worker]):
        return False
    seat = tap.first_seat + worker - pool.first_worker
    return not tap.poll_us or s.seats[seat].asleep_us == NONE or s.seats[seat].phase_us == s.run.now_us % tap.poll_us


@inlined
def _refresh_tap(s: State, pool: Row, tap: Row, worker_index: int, fetching: bool) -> None:
    worker, place = s.workers[worker_index], worker_index - pool.first_worker
    has_room = worker.busy < pool.concurrency
    if s.uses & Feature.HOLDING and tap.hold_room:
        has_room = held_through(s, pool, tap, worker) < tap.hold_room
    if s.uses & Feature.POLLING and tap.poll_us:
        wake_up(s, tap, tap.first_seat + place)
    bitset.put(s, tap.room_bits, pool.worker_rows, place, fetching & has_room)


@inlined
def refresh_room(s: State, worker_index: int) -> None:
    """Call after any change to a worker. One that polls looks at once."""
    pool, fetching = pool_of(s, worker_index), _is_fetching(s, s.workers[worker_index])
    if s.uses & Feature.MANY:
        for tap in range(pool.first_tap, pool.end_tap):
            _refresh_tap(s, pool, s.taps[tap], worker_index, fetching)
    else:
        _refresh_tap(s, pool, s.taps[0], worker_index, fetching)


@inlined
def occupy(s: State, worker: int, change: int) -> None:
    """Take or free a slot."""
    s.workers[worker].busy += change
    s.run.busy += change
    refresh_room(s, worker)


@inlined
def any_room(s: State, pool: Row, tap: Row) -> bool:
    if s.uses & Feature.POLLING and tap.sleepers:
        return True
    return bitset.first_from(s, tap.room_bits, pool.worker_rows, 0) != NONE


@inlined
def next_worker(s: State, pool: Row, tap: Row) -> int:
    """The first worker with room after the one last served, or NONE."""
    place = bitset.next_around(s, tap.room_bits, pool.worker_rows, pool.turn)
    if s.uses & Feature.POLLING and tap.poll_us:
        place = polling_now(s, pool, tap, place)
    worker: int = place if place == NONE else pool.first_worker + place
    return worker


@inlined
def nudge(s: State, worker: int) -> None:
    """Have the worker try what it holds when slots next pick."""
    if s.uses & Feature.HOLDING and s.workers[worker].shelved and not s.workers[worker].restless:
        s.workers[worker].restless = True
        s.run.restless += 1
        bitset.put(s, s.run.restless_bits, s.run.worker_count, worker, True)
