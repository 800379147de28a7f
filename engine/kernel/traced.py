"""The attempts of a traced job: as they were recorded, or else like those of its type that were."""

from engine.kernel.codes import NONE, Cause, Feature, Purpose
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.rng import draw, happens
from engine.kernel.state import State
from engine.kernel.state.broker import Job
from engine.kernel.state.workload import TracedDetails


@inlined
def has_details(s: State, job: Job) -> bool:
    return uses(s, Feature.TRACE_DETAILS) and job.failures < 0


@inlined
def details_of(s: State, job: Job) -> TracedDetails:
    return s.traced_details[~job.failures]


@compiled
def any_failure(s: State, job: Job) -> int:
    """The place in `s.traced_attempts` of a failure of the job's type, or NONE."""
    failures = s.traced_failures[job.type]
    chosen = int(draw(job.key, Purpose.LIKE_RECORDED, job.attempts) * failures.count)
    return failures.first + chosen if failures.count else NONE


@compiled
def attempt_of(s: State, job: Job) -> int:
    """The place of the recorded attempt that the job's latest is like, or NONE."""
    details = details_of(s, job)
    if job.attempts <= details.attempt_count:
        place = details.first_attempt + job.attempts - 1
        if s.traced_attempts[place].cause != NONE:
            return place
    fails = happens(s.traced_failures[job.type].rate, job.key, Purpose.UNRECORDED, job.attempts)
    return any_failure(s, job) if fails else NONE


@compiled
def cause_of(s: State, job: Job) -> int:
    details = details_of(s, job)
    if details.attempt_count < job.attempts <= details.failures:
        return Cause.ERROR
    place = attempt_of(s, job)
    return Cause.SUCCESS if place == NONE else s.traced_attempts[place].cause


@compiled
def is_fatal(s: State, job: Job) -> bool:
    place = attempt_of(s, job)
    return place != NONE and s.traced_attempts[place].is_fatal
