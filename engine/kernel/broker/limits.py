"""Admission: a queue's limits on starts a second and on attempts at once, and attempts that are failed unstarted."""

from engine.kernel.broker.breakers import breaker_allows
from engine.kernel.broker.offers import wake_queue
from engine.kernel.codes import NONE, UNLIMITED, Event, Feature
from engine.kernel.events import wake_by
from engine.kernel.jit import inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Limits, Queue
from engine.kernel.structures.token_bucket import filled_at_us, whole_tokens


@inlined
def _has_room(s: State, limits: Limits, starts: int) -> bool:
    if limits.running + starts > limits.max_running:
        return False
    return limits.token_bucket == NONE or whole_tokens(s, s.token_buckets[limits.token_bucket]) >= starts


@inlined
def limits_allow(s: State, queue: Queue, starts: int) -> bool:
    """Whether so many jobs may try to start. If they lack only tokens, the queue is woken when there are enough."""
    limits = queue.limits
    if not uses(s, Feature.LIMITS) or limits.fails or _has_room(s, limits, starts):
        return True
    if limits.running + starts <= limits.max_running:
        filled_us = filled_at_us(s, s.token_buckets[limits.token_bucket], starts)
        queue.wake_us = wake_by(s, queue.wake_us, filled_us, Event.WAKE_QUEUE, queue.index)
    return False


@inlined
def admit(s: State, queue: Queue, delivery: Delivery) -> bool:
    """Take a start from the queue's limits. False if a limit or a breaker fails the attempt at once."""
    if not uses(s, Feature.ADMISSION):
        return True
    limits = queue.limits
    delivery.admitted = breaker_allows(s, s.types[delivery.type].dependency) and _has_room(s, limits, 1)
    if delivery.admitted:
        limits.running += 1
        if limits.token_bucket != NONE:
            s.token_buckets[limits.token_bucket].tokens -= 1
    return delivery.admitted


@inlined
def was_admitted(s: State, delivery: Delivery) -> bool:
    return not uses(s, Feature.ADMISSION) or delivery.admitted


@inlined
def on_attempt_end(s: State, delivery: Delivery) -> None:
    if uses(s, Feature.ADMISSION) and delivery.admitted:
        queue = s.queues[delivery.queue]
        queue.limits.running -= 1
        if queue.limits.max_running < UNLIMITED:
            wake_queue(s, queue)
