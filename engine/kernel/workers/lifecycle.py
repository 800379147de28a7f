"""Workers coming and going in good order: starting, restarting and leaving."""

from engine.kernel.codes import NONE, Event, Feature, Logged, WorkerState
from engine.kernel.event_log import log_event
from engine.kernel.events import later, schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.workers import Pool
from engine.kernel.stats.totals import accrue_workers
from engine.kernel.structures import bitset
from engine.kernel.workers.capacity import pool_of, refresh_room


@compiled
def _provision(s: State, pool: Pool, worker: int, change: int) -> None:
    accrue_workers(s)
    s.stats.workers += change
    s.stats.slots += change * pool.concurrency
    bitset.put(s, pool.vacant, worker - pool.first_worker, change < 0)


@compiled
def _set_state(s: State, index: int, state: int) -> None:
    s.workers[index].state = state
    log_event(s, Logged.WORKER, NONE, index, state)
    refresh_room(s, index)


@compiled
def _go_down(s: State, index: int, for_us: int) -> None:
    worker = s.workers[index]
    worker.up_us = later(s.run.now_us, for_us)
    schedule(s, worker.up_us, Event.WORKER_UP, 0, index)
    _set_state(s, index, WorkerState.DOWN)


@compiled
def come_up(s: State, index: int) -> None:
    if s.workers[index].state == WorkerState.DOWN and s.workers[index].up_us == s.run.now_us:
        _set_state(s, index, WorkerState.UP)


@compiled
def start_pool(s: State, index: int) -> None:
    pool = s.pools[index]
    for place in range(pool.worker_rows):
        s.workers[pool.first_worker + place].pool = index
        bitset.put(s, pool.vacant, place, True)
    while pool.members < pool.initial_workers:
        add_worker(s, pool, 0)


@compiled
def add_worker(s: State, pool: Pool, startup_us: int) -> None:
    """Add a worker. If so many are still leaving that no row is vacant, one of those stays instead."""
    place = bitset.first(s, pool.vacant)
    index = pool.first_worker + max(place, 0)
    while place == NONE and not s.workers[index].leaving:
        index += 1
    worker = s.workers[index]
    worker.bad = pool.members < pool.bad_workers
    worker.leaving = False
    worker.kill_us = NONE
    s.members[pool.first_worker + pool.members] = index
    pool.members += 1
    if place == NONE:
        log_event(s, Logged.STOPPING, NONE, index, int(worker.draining))
        refresh_room(s, index)
        return
    _provision(s, pool, index, 1)
    if startup_us:
        _go_down(s, index, startup_us)
    else:
        _set_state(s, index, WorkerState.UP)


@compiled
def stop_worker(s: State, index: int) -> None:
    """A worker that has no deliveries left goes: for good if it was leaving, and otherwise to restart."""
    run, worker, pool = s.run, s.workers[index], pool_of(s, index)
    if worker.draining:
        run.draining -= 1
        s.recovery.disturbed_until_us = max(s.recovery.disturbed_until_us, later(run.now_us, pool.restart_us))
    worker.draining = False
    worker.grace_us = worker.kill_us = worker.up_us = NONE
    if worker.leaving:
        if worker.cut:
            log_event(s, Logged.CUT_OFF, NONE, index, 0)
        if worker.ejected:
            log_event(s, Logged.EJECTED, NONE, index, 0)
        worker.leaving = worker.cut = worker.ejected = False
        worker.silences = 0
        _provision(s, pool, index, -1)
        _set_state(s, index, WorkerState.VACANT)
    else:
        _go_down(s, index, pool.restart_us)


@inlined
def stop_if_drained(s: State, index: int) -> None:
    worker = s.workers[index]
    if uses(s, Feature.REDELIVERY) and worker.draining | worker.leaving and worker.deliveries == NONE:
        stop_worker(s, index)
