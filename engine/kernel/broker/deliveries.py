"""A delivery's life, from the broker handing a job to a worker until neither knows of it any more."""

from engine.kernel.broker import leases, limit_timers, parking
from engine.kernel.broker.jobs import drop_reference, has_outcome, ready_at
from engine.kernel.broker.routes import route_index, rules_index, rules_of
from engine.kernel.codes import NONE, DeliveryState, Feature, Logged
from engine.kernel.event_log import log_delivery
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Queue
from engine.kernel.structures import ring
from engine.kernel.structures.free_list import free_row, take_row


@inlined
def deliver(s: State, queue: Queue, job: int, worker: int) -> int:
    made = s.usage.deliveries.made
    index = take_row(s.usage.deliveries, s.free_deliveries)
    if index == made:
        s.deliveries[index].timer_us = NONE
        if uses(s, Feature.LEASES):
            s.late_beats[index] = 0
    delivery = s.deliveries[index]
    delivery.job = job
    delivery.number = s.jobs[job].number
    delivery.type = s.jobs[job].type
    delivery.queue = queue.index
    delivery.route = route_index(s, job)
    delivery.rules = rules_index(s, job)
    delivery.worker = worker
    s.jobs[job].references += 1
    s.usage.live_deliveries += 1
    if uses(s, Feature.REDELIVERY):
        delivery.state = DeliveryState.PREFETCHED
        delivery.current = True
        delivery.acknowledged = delivery.charged = delivery.resumed = False
        s.delivery_counts[job].acknowledged = False
        s.usage.held_deliveries += 1
        s.workers[worker].deliveries = ring.appended(s.worker_ring, s.workers[worker].deliveries, index)
    if uses(s, Feature.LEASES | Feature.LIMITS):
        delivery.delivered_us = s.run.now_us
    limit_timers.on_input(s, worker, limit_timers.TURNS_OF_A_RECEIPT)
    leases.grant(s, rules_of(s, delivery).lease, delivery)
    log_delivery(s, Logged.DELIVERED, index, 0)
    return index


@inlined
def _leave_worker(s: State, index: int) -> None:
    if uses(s, Feature.REDELIVERY):
        s.usage.held_deliveries -= 1
        worker = s.workers[s.deliveries[index].worker]
        worker.deliveries = ring.without(s.worker_ring, worker.deliveries, index)
    log_delivery(s, Logged.RELEASED, index, 0)


@inlined
def discard(s: State, index: int) -> None:
    delivery = s.deliveries[index]
    if not uses(s, Feature.REDELIVERY) or delivery.state != DeliveryState.ABANDONED:
        _leave_worker(s, index)
    parking.on_delivery_end(s, delivery)
    s.usage.live_deliveries -= 1
    delivery.state = DeliveryState.FREE
    free_row(s.usage.deliveries, s.free_deliveries, index)
    drop_reference(s, delivery.job)


@compiled
def hand_back(s: State, index: int) -> None:
    """The worker returns the job, which uses up no attempt. The broker cannot hear one that is cut off."""
    delivery = s.deliveries[index]
    if is_out_of_reach(s, delivery):
        abandon(s, index)
        return
    if delivery.current and not has_outcome(s, delivery.job):
        ready_at(s, delivery.job, s.run.now_us, rules_of(s, delivery).retry.requeues_in_place)
    discard(s, index)


@inlined
def is_out_of_reach(s: State, delivery: Delivery) -> bool:
    return s.workers[delivery.worker].cut and leases.is_leased(s, delivery)


@compiled
def abandon(s: State, index: int) -> None:
    """The worker will say no more about this delivery. Only its lease, if it has one, can bring the job back."""
    if leases.is_leased(s, s.deliveries[index]):
        leases.stop_renewing(s, index)
        _leave_worker(s, index)
        s.deliveries[index].state = DeliveryState.ABANDONED
    else:
        discard(s, index)
