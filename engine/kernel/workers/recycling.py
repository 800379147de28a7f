"""Workers that restart after so many attempts, and slots that rest: to restart, or until their next poll."""

from engine.kernel.broker.routes import rules_of
from engine.kernel.codes import NONE, Action, Cause, Feature, Logged
from engine.kernel.event_log import log_event
from engine.kernel.jit import inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery
from engine.kernel.state.workers import Pool
from engine.kernel.workers.capacity import pool_of
from engine.kernel.workers.lifecycle import rest_slot, wind_down


@inlined
def on_launch(s: State, pool: Pool, index: int, count: int) -> None:
    if uses(s, Feature.RECYCLING) and pool.recycle_after:
        worker = s.workers[index]
        worker.attempts += count
        if worker.attempts >= pool.recycle_after and not pool.recycles_slots and not worker.recycling:
            worker.recycling = True
            log_event(s, Logged.RECYCLING, NONE, index, 0)
            wind_down(s, index)


@inlined
def on_slot_free(s: State, delivery: Delivery) -> None:
    """The delivery is, or was, the last in that slot."""
    if uses(s, Feature.RESTING):
        worker, pool = s.workers[delivery.worker], pool_of(s, delivery.worker)
        until_us = delivery.start_us + s.queues[delivery.queue].pace_us
        if pool.recycles_slots and worker.attempts >= pool.recycle_after:
            worker.attempts -= pool.recycle_after
            until_us = max(until_us, s.run.now_us + pool.slot_restart_us)
        if delivery.cause == Cause.TIMEOUT and rules_of(s, delivery).retry.on_timeout == Action.DEAD:
            until_us = max(until_us, s.run.now_us + pool.timeout_restart_us)
        rest_slot(s, delivery.worker, until_us)
