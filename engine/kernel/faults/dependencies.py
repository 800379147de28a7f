"""Calls to a dependency. Each is judged when its attempt starts."""

from engine.kernel.broker import breakers
from engine.kernel.codes import NONE, Cause, Event, Feature, IncidentKind, Purpose
from engine.kernel.events import schedule
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import happens, mixed, whole_us
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery
from engine.kernel.state.faults import Dependency
from engine.kernel.structures import ring
from engine.kernel.structures.token_bucket import whole_tokens


@compiled
def _outage_us(s: State, dependency: Dependency, delivery: Delivery) -> int:
    """How long the call takes to fail in an outage, or NONE if it meets none."""
    job, index = s.jobs[delivery.job], dependency.incidents
    while index != NONE:
        incident = s.incidents[index]
        key = mixed(job.key, incident.salt)
        if incident.kind == IncidentKind.OUTAGE and happens(incident.amount, key, Purpose.OUTAGE, job.attempts):
            delivery.call_hangs = incident.hangs
            return incident.end_us - s.run.now_us if incident.hangs else dependency.fail_after_us
        index = ring.following(s.incident_ring, dependency.incidents, index)
    return NONE


@inlined
def _refusal_us(s: State, dependency: Dependency, delivery: Delivery) -> int:
    if dependency.incidents != NONE:
        outage_us = _outage_us(s, dependency, delivery)
        if outage_us != NONE:
            return outage_us
    refused = dependency.calls >= dependency.capacity and not dependency.slows
    if not refused and dependency.token_bucket != NONE:
        bucket = s.token_buckets[dependency.token_bucket]
        refused = whole_tokens(s, bucket) < 1
        bucket.tokens -= 0.0 if refused else 1.0
    return dependency.fail_after_us if refused else NONE


@inlined
def forget_call(s: State, delivery: Delivery) -> None:
    if uses(s, Feature.DEPENDENCIES):
        delivery.calling = delivery.call_failed = delivery.call_hangs = False
        delivery.breaker_round = NONE


@inlined
def place_call(s: State, delivery: Delivery) -> bool:
    """False if the job's dependency refuses it. Either way, `delivery.work_us` becomes how long the call takes."""
    if not uses(s, Feature.DEPENDENCIES) or s.types[delivery.type].dependency == NONE:
        return True
    dependency = s.dependencies[s.types[delivery.type].dependency]
    breakers.on_call_start(s, dependency, delivery)
    dependency.first_calls += s.jobs[delivery.job].attempts == 1
    refusal_us = _refusal_us(s, dependency, delivery)
    if refusal_us != NONE:
        delivery.call_failed = True
        delivery.work_us = refusal_us
        return False
    delivery.calling = True
    dependency.calls += 1
    dependency.served += 1
    dependency.served_us += delivery.work_us
    stretch = dependency.stretch
    if dependency.calls > dependency.capacity:
        stretch *= dependency.calls / dependency.capacity
    if stretch != 1:
        delivery.work_us = whole_us(delivery.work_us * stretch)
    return True


@inlined
def start_call_at(s: State, delivery: Delivery, time_us: int) -> None:
    """A call that hangs does so until the outage ends, so what goes before it in the slot uses up some of the wait."""
    if uses(s, Feature.DEPENDENCIES) and delivery.call_hangs:
        delivery.work_us = max(delivery.work_us - (time_us - s.run.now_us), 0)


@inlined
def was_refused(s: State, delivery: Delivery) -> bool:
    return uses(s, Feature.DEPENDENCIES) and delivery.call_failed


@inlined
def end_call(s: State, delivery: Delivery, cause: int) -> None:
    if not uses(s, Feature.DEPENDENCIES) or s.types[delivery.type].dependency == NONE:
        return
    index = s.types[delivery.type].dependency
    dependency = s.dependencies[index]
    if delivery.calling:
        if cause == Cause.TIMEOUT and dependency.slows and delivery.call_end_us > s.run.now_us:
            schedule(s, delivery.call_end_us, Event.CALL_END, 0, index)
        else:
            dependency.calls -= 1
    breakers.on_call_end(s, index, delivery, cause)
