"""Workers coming and going in good order: hiring, restarting and leaving."""

from engine.kernel.codes import NONE, Event, Feature, Logged, WorkerState
from engine.kernel.events import later, log_event, schedule
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.structures import bitset
from engine.kernel.workers.capacity import pool_of, refresh_room


@compiled
def accrue_staffing(s: State, time_us: int) -> None:
    run = s.run
    elapsed_us = float(time_us - run.staffed_at_us)
    run.worker_area += run.workers * elapsed_us
    run.slot_area += run.slots * elapsed_us
    run.staffed_at_us = time_us


@compiled
def _provision(s: State, pool: Row, worker: int, change: int) -> None:
    accrue_staffing(s, s.run.now_us)
    s.run.workers += change
    s.run.slots += change * pool.concurrency
    bitset.put(s, pool.vacant_bits, pool.worker_rows, worker - pool.first_worker, change < 0)


@compiled
def set_state(s: State, index: int, state: int) -> None:
    s.workers[index].state = state
    log_event(s, Logged.WORKER, NONE, index, NONE, state)
    refresh_room(s, index)


@compiled
def _go_down(s: State, index: int, for_us: int) -> None:
    worker = s.workers[index]
    worker.up_us = later(s.run.now_us, for_us)
    schedule(s, worker.up_us, Event.WORKER_UP, 0, index)
    set_state(s, index, WorkerState.DOWN)


@compiled
def hire(s: State, pool: Row, startup_us: int) -> None:
    """Add a worker. If so many are still leaving that no row is vacant, one of those stays instead."""
    place = bitset.first_from(s, pool.vacant_bits, pool.worker_rows, 0)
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
        log_event(s, Logged.STOPPING, NONE, index, NONE, worker.draining)
        refresh_room(s, index)
        return
    _provision(s, pool, index, 1)
    if startup_us:
        _go_down(s, index, startup_us)
    else:
        set_state(s, index, WorkerState.UP)


@compiled
def stop_worker(s: State, index: int) -> None:
    """A worker that has no copies left goes: for good if it was leaving, and otherwise to restart."""
    run, worker, pool = s.run, s.workers[index], pool_of(s, index)
    if worker.draining:
        run.draining -= 1
        run.disturbed_until_us = max(run.disturbed_until_us, later(run.now_us, pool.restart_us))
    worker.draining = False
    worker.grace_us = worker.kill_us = worker.up_us = NONE
    if worker.leaving:
        if worker.cut:
            log_event(s, Logged.CUT_OFF, NONE, index, NONE, 0)
        if worker.ejected:
            log_event(s, Logged.EJECTED, NONE, index, NONE, 0)
        worker.leaving = worker.cut = worker.ejected = False
        worker.streak = 0
        _provision(s, pool, index, -1)
        set_state(s, index, WorkerState.VACANT)
    else:
        _go_down(s, index, pool.restart_us)


@inlined
def stop_if_drained(s: State, index: int) -> None:
    worker = s.workers[index]
    if s.uses & Feature.CLAIMS and worker.draining | worker.leaving and worker.roster == NONE:
        stop_worker(s, index)
