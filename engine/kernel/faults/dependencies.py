"""Calls to a dependency. Each is judged when its attempt starts."""

from engine.kernel.broker.breakers import record_call
from engine.kernel.codes import NONE, Cause, Circuit, Event, Kind, Purpose
from engine.kernel.events import schedule
from engine.kernel.jit import Row, State, compiled, inlined
from engine.kernel.rng import happens, job_key, mixed, whole_us
from engine.kernel.structures import ring
from engine.kernel.structures.token_bucket import whole_tokens


@compiled
def _outage_us(s: State, dependency: Row, copy: Row) -> int:
    """How long the call takes to fail in an outage, or NONE if it meets none."""
    job, index = copy.job, dependency.incidents
    while index != NONE:
        incident = s.incidents[index]
        key = mixed(job_key(s, job), incident.salt)
        if incident.kind == Kind.OUTAGE and happens(incident.amount, key, Purpose.OUTAGE, s.jobs[job].attempts):
            copy.blocked = incident.hangs
            fails_us: int = incident.end_us - s.run.now_us if incident.hangs else dependency.fail_after_us
            return fails_us
        index = ring.following(s.incident_ring, dependency.incidents, index)
    return NONE


@inlined
def _refusal_us(s: State, dependency: Row, copy: Row) -> int:
    if dependency.incidents != NONE:
        outage_us = _outage_us(s, dependency, copy)
        if outage_us != NONE:
            return outage_us
    refused = dependency.calls >= dependency.capacity and not dependency.slows
    if not refused and dependency.bucket != NONE:
        bucket = s.buckets[dependency.bucket]
        refused = whole_tokens(s, bucket) < 1
        bucket.tokens -= 0.0 if refused else 1.0
    fails_us: int = dependency.fail_after_us if refused else NONE
    return fails_us


@inlined
def place_call(s: State, dependency: Row, copy: Row) -> bool:
    """Whether the dependency serves the call. Either way, `copy.work_us` becomes how long it takes."""
    copy.breaker_round = dependency.round
    dependency.probes_left -= dependency.circuit == Circuit.PROBING
    dependency.first_calls += s.jobs[copy.job].attempts == 1
    refusal_us = _refusal_us(s, dependency, copy)
    if refusal_us != NONE:
        copy.call_failed = True
        copy.work_us = refusal_us
        return False
    copy.calling = True
    dependency.calls += 1
    dependency.served += 1
    dependency.served_us += copy.work_us
    stretch = dependency.stretch
    if dependency.calls > dependency.capacity:
        stretch *= dependency.calls / dependency.capacity
    if stretch != 1:
        copy.work_us = whole_us(copy.work_us * stretch)
    return True


@inlined
def end_call(s: State, index: int, copy: Row, cause: int) -> None:
    dependency = s.dependencies[index]
    if copy.calling:
        if cause == Cause.TIMEOUT and dependency.slows and copy.call_end_us > s.run.now_us:
            schedule(s, copy.call_end_us, Event.CALL_END, 0, index)
        else:
            dependency.calls -= 1
    if s.breaker.window and copy.breaker_round == dependency.round:
        if cause < Cause.CRASH:
            record_call(s, index, cause == Cause.TIMEOUT or copy.call_failed != 0)
        else:
            # A probe that was lost with its worker tells nothing, so another may go.
            dependency.probes_left += dependency.circuit == Circuit.PROBING
