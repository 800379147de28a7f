"""How long after the last incident the ready jobs are back in their earlier range."""

from engine.kernel.broker.limits import was_admitted
from engine.kernel.codes import NEVER, NONE, Blame, Cause, Feature
from engine.kernel.faults.dependencies import was_refused
from engine.kernel.jit import inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Job


@inlined
def on_failure(s: State, delivery: Delivery, cause: int) -> None:
    recovery, job = s.recovery, s.jobs[delivery.job]
    refused = cause == Cause.ERROR and was_refused(s, delivery)
    if s.run.now_us >= recovery.first_incident_us and job.ready_us <= recovery.disturbed_until_us:
        is_own = cause == Cause.ERROR and not refused and was_admitted(s, delivery)
        job.blame = Blame.ITSELF if is_own else Blame.INCIDENT
    else:
        job.blame = Blame.CROWDING if refused else Blame.ITSELF


@inlined
def on_due(s: State, job: Job) -> None:
    """The jobs that an incident brought, or made fail, can become ready after its end."""
    if uses(s, Feature.INCIDENTS) and (
        job.blame == Blame.INCIDENT if job.attempts else s.sources[job.source].of_incident
    ):
        s.recovery.aftershock_us = s.run.now_us


@inlined
def on_instant_end(s: State) -> None:
    run, recovery = s.run, s.recovery
    if not uses(s, Feature.INCIDENTS):
        return
    if run.now_us < recovery.first_incident_us:
        if s.stats.warm or recovery.first_incident_us <= s.workload.warmup_us:
            recovery.calm_ready = max(recovery.calm_ready, run.ready)
    elif run.ready > recovery.calm_ready:
        recovery.took_us = NONE if recovery.aftershock_us == run.now_us else recovery.took_us
    elif recovery.took_us == NONE and not run.draining:
        # Once arrivals have stopped, any backlog clears.
        is_arriving = run.next_arrival_us < NEVER or run.last_arrival_us == run.now_us
        if is_arriving and recovery.disturbed_until_us <= run.now_us:
            recovery.took_us = run.now_us - recovery.disturbed_until_us
