"""Workers that fall silent for a while, because an attempt blocks the thread that sends their heartbeats."""

from engine.kernel.broker.leases import resume_renewing, stop_renewing
from engine.kernel.codes import NONE, Event, Feature, Purpose
from engine.kernel.events import schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import happens
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery
from engine.kernel.state.workers import Worker
from engine.kernel.structures import ring


@compiled
def stop_heartbeats(s: State, worker: Worker) -> None:
    index = worker.deliveries
    while index != NONE:
        stop_renewing(s, index)
        index = ring.following(s.worker_ring, worker.deliveries, index)


@inlined
def on_delivery(s: State, index: int) -> None:
    if uses(s, Feature.BLOCKING) and s.workers[s.deliveries[index].worker].blocked_until_us > s.run.now_us:
        stop_renewing(s, index)


@inlined
def on_work_start(s: State, delivery: Delivery) -> None:
    if uses(s, Feature.BLOCKING):
        _block_by_chance(s, delivery)


@compiled
def _block_by_chance(s: State, delivery: Delivery) -> None:
    job, worker = s.jobs[delivery.job], s.workers[delivery.worker]
    if not happens(s.types[job.type].blocking_rate, job.key, Purpose.BLOCKING, job.attempts):
        return
    if worker.blocked_until_us <= s.run.now_us < delivery.end_us:
        worker.blocked_since_us = s.run.now_us
        stop_heartbeats(s, worker)
    if delivery.end_us > max(worker.blocked_until_us, s.run.now_us):
        worker.blocked_until_us = delivery.end_us
        schedule(s, delivery.end_us, Event.UNBLOCK, 0, delivery.worker)


@compiled
def unblock(s: State, worker: Worker) -> None:
    """The heartbeats that fell due meanwhile go out."""
    index = worker.deliveries if worker.blocked_until_us == s.run.now_us and not worker.cut else NONE
    while index != NONE:
        resume_renewing(s, index, worker.blocked_since_us)
        index = ring.following(s.worker_ring, worker.deliveries, index)
