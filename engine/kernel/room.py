"""Which workers can take a job, and whose turn it is."""

from engine.kernel import bitset
from engine.kernel.codes import NONE, Uses, WorkerState
from engine.kernel.jit import Row, State, inlined
from engine.kernel.polling import polling_now, wake_up


@inlined
def pool_of(s: State, worker: int) -> Row:
    return s.pools[s.workers[worker].pool if s.uses & Uses.MANY else 0]


@inlined
def _refresh_tap(s: State, pool: Row, tap: Row, worker_index: int, fetching: bool) -> None:
    worker, place = s.workers[worker_index], worker_index - pool.first_worker
    has_room = worker.busy < pool.concurrency
    if s.uses & Uses.HOLDING and tap.hold_room:
        has_room = worker.shelved < tap.hold_room
    if s.uses & Uses.POLLING and tap.poll_us:
        wake_up(s, tap, tap.first_seat + place)
    bitset.put(s, tap.room_bits, pool.worker_rows, place, fetching & has_room)


@inlined
def refresh_room(s: State, worker_index: int) -> None:
    """Call after any change to a worker. One that polls looks at once."""
    worker, pool = s.workers[worker_index], pool_of(s, worker_index)
    fetching = True
    if s.uses & Uses.CLAIMS:
        fetching = worker.state == WorkerState.UP and not worker.draining | worker.leaving | worker.cut | worker.ejected
    if s.uses & Uses.MANY:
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
    if s.uses & Uses.POLLING and tap.poll_us and s.branches[tap.sleepers] != NONE:
        return True
    return bitset.first_from(s, tap.room_bits, pool.worker_rows, 0) != NONE


@inlined
def next_worker(s: State, pool: Row, tap: Row) -> int:
    """The first worker with room after the one last served, or NONE."""
    place = bitset.next_around(s, tap.room_bits, pool.worker_rows, pool.turn)
    if s.uses & Uses.POLLING and tap.poll_us:
        place = polling_now(s, pool, tap, place)
    worker: int = place if place == NONE else pool.first_worker + place
    return worker


@inlined
def nudge(s: State, worker: int) -> None:
    """Have the worker try what it holds when slots next pick."""
    if s.uses & Uses.HOLDING and s.workers[worker].shelved and not s.workers[worker].restless:
        s.workers[worker].restless = True
        s.run.restless += 1
        bitset.put(s, s.run.restless_bits, s.run.worker_count, worker, True)
