"""A job's own faults: errors, poison, crashes and hangs."""

from engine.kernel import traced
from engine.kernel.codes import NEVER, NONE, Cause, Drawn, Feature, Purpose
from engine.kernel.events import later
from engine.kernel.jit import compiled, either, inlined, uses
from engine.kernel.rng import draw, draw_us, happens
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery


@inlined
def own_fate(s: State, index: int) -> int:
    """The Cause with which the attempt that is starting ends, if nothing else interferes."""
    if not uses(s, Feature.FAULTS):
        return Cause.SUCCESS
    job = s.jobs[index]
    job_type, key, attempt = s.types[job.type], job.key, job.attempts
    if attempt <= job.failures:
        return Cause.ERROR
    if traced.has_details(s, job):
        cause = traced.cause_of(s, job)
        if cause != Cause.SUCCESS:
            return cause
    if job_type.has_rare_faults:
        return _fate_among_all(s, index)
    return either(happens(job_type.fail_rate, key, Purpose.FAILURE, attempt), Cause.ERROR, Cause.SUCCESS)


@compiled
def _fate_among_all(s: State, index: int) -> int:
    job = s.jobs[index]
    job_type, key, attempt = s.types[job.type], job.key, job.attempts
    if happens(job_type.poison_rate, key, Purpose.POISON, 0):
        return job_type.poison_cause
    if happens(job_type.crash_rate, key, Purpose.CRASH, attempt):
        return Cause.CRASH
    if happens(job_type.hang_rate, key, Purpose.HANG, attempt):
        return Cause.HANG
    if job_type.lasting_faults:
        return Cause.ERROR if has_lasting_fault(s, index) else Cause.SUCCESS
    return Cause.ERROR if happens(job_type.fail_rate, key, Purpose.FAILURE, attempt) else Cause.SUCCESS


@compiled
def traced_work_us(s: State, index: int) -> int:
    """How long the attempt that is starting takes, for a job that has details in the trace."""
    job = s.jobs[index]
    place = traced.attempt_of(s, job)
    if own_fate(s, index) == Cause.ERROR and traced.cause_of(s, job) == Cause.SUCCESS:
        place = traced.any_failure(s, job)  # Its type's own fault.
    return (
        job.duration_us
        if place == NONE or s.traced_attempts[place].duration_us == NONE
        else s.traced_attempts[place].duration_us
    )


@compiled
def has_lasting_fault(s: State, index: int) -> bool:
    """For a job that has started, of a type whose faults last."""
    job = s.jobs[index]
    if not happens(s.types[job.type].fail_rate, job.key, Purpose.FAILURE, 0):
        return False
    lasts_us = draw_us(s, job.type, Drawn.FAULT_DURATION, job.key, Purpose.FAULT_DURATION)
    return s.run.now_us - s.job_times[index].started_us < lasts_us


@compiled
def stop_us(s: State, delivery: Delivery, start_us: int) -> int:
    """When an attempt that begins its work at `start_us` kills its worker. One that hangs never gets further."""
    if delivery.cause == Cause.HANG:
        return NEVER
    job = s.jobs[delivery.job]
    return later(start_us, int(draw(job.key, Purpose.CRASH_POINT, job.attempts) * delivery.work_us))
