"""Workers coming and going in good order: starting, winding down, restarting and leaving."""

from engine.kernel.broker import leases
from engine.kernel.broker.deliveries import hand_back
from engine.kernel.broker.routes import rules_of
from engine.kernel.codes import NEVER, NONE, DeliveryState, Event, Feature, Logged, Purpose, WorkerState
from engine.kernel.event_log import log_delivery, log_event
from engine.kernel.events import later, schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import draw, mixed
from engine.kernel.state import State
from engine.kernel.state.workers import Pool
from engine.kernel.stats.totals import accrue_workers
from engine.kernel.structures import bitset, ring
from engine.kernel.workers.capacity import pool_of, refresh_room
from engine.kernel.workers.prefetch_buffers import take_from_buffer


@compiled
def _provision(s: State, pool: Pool, worker: int, change: int) -> None:
    accrue_workers(s)
    pool.provisioned += change
    s.stats.workers += change
    s.stats.slots += change * pool.concurrency
    s.stats.price += change * pool.price
    s.stats.workers_max = max(s.stats.workers_max, s.stats.workers)
    bitset.put(s, pool.vacant, worker - pool.first_worker, change < 0)


@compiled
def _set_state(s: State, index: int, state: int) -> None:
    worker, pool = s.workers[index], pool_of(s, index)
    worker.state = state
    log_event(s, Logged.WORKER, NONE, index, state)
    if pool.pace_us and not s.run.events:
        # Pollers that have long been running are not in step with each other.
        key = mixed(mixed(s.workload.key, pool.salt), index - pool.first_worker << 40)
        for slot in range(pool.concurrency):
            rest_slot(s, index, int(draw(key, Purpose.PHASE, slot) * pool.pace_us))
    refresh_room(s, index)


@compiled
def rest_slot(s: State, index: int, until_us: int) -> None:
    """The caller refreshes the worker's room."""
    if until_us > s.run.now_us:
        s.workers[index].resting += 1
        log_event(s, Logged.RESTING, NONE, index, 1)
        schedule(s, until_us, Event.REST_END, 0, index)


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
        log_event(s, Logged.STOPPING, NONE, index, int(worker.draining | worker.recycling))
        if not worker.draining | worker.recycling:
            _release_retained(s, index)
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
    worker.draining = worker.recycling = False
    worker.attempts = worker.blocked_until_us = worker.timers = worker.overdue_timers = 0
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
        if s.sweeping.awaits_traffic and not s.stats.workers and run.next_arrival_us == NEVER:
            s.sweeping.awaits_traffic = False
            leases.change_sweepers(s, 1)
    else:
        _go_down(s, index, pool.restart_us)


@compiled
def wind_down(s: State, index: int) -> None:
    """The worker is to stop. It starts nothing new, and hands back what it has not started: now, or as it exits."""
    log_event(s, Logged.STOPPING, NONE, index, 1)
    row = s.workers[index].deliveries
    last = NONE if row == NONE else s.worker_ring[row].before
    while row != NONE:
        delivery, following = s.deliveries[row], NONE if row == last else s.worker_ring[row].after
        if delivery.state <= DeliveryState.PREFETCHED and not delivery.resumed:
            if delivery.state == DeliveryState.PREFETCHED:
                take_from_buffer(s, row)
            if rules_of(s, delivery).retains and delivery.state != DeliveryState.RETAINED:
                log_delivery(s, Logged.RETAINED, row, 0)
            delivery.state = DeliveryState.RETAINED
            if not rules_of(s, delivery).retains:
                hand_back(s, row)
        row = following
    refresh_room(s, index)
    stop_if_drained(s, index)


@compiled
def _release_retained(s: State, index: int) -> None:
    row = s.workers[index].deliveries
    last = NONE if row == NONE else s.worker_ring[row].before
    while row != NONE:
        following = NONE if row == last else s.worker_ring[row].after
        if s.deliveries[row].state == DeliveryState.RETAINED:
            hand_back(s, row)
        row = following


@compiled
def _stop_unless_working(s: State, index: int) -> None:
    row = first = s.workers[index].deliveries
    while row != NONE and s.deliveries[row].state == DeliveryState.RETAINED:
        row = ring.following(s.worker_ring, first, row)
    if row == NONE:
        _release_retained(s, index)
        stop_worker(s, index)


@inlined
def stop_if_drained(s: State, index: int) -> None:
    worker = s.workers[index]
    if uses(s, Feature.REDELIVERY) and worker.draining | worker.leaving | worker.recycling and not worker.busy:
        _stop_unless_working(s, index)
