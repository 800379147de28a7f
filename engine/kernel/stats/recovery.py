"""How long after the last incident the waiting jobs are back in their earlier range."""

from engine.kernel.broker.limits import was_admitted, was_throttled
from engine.kernel.codes import NEVER, NONE, Blame, Cause, Feature
from engine.kernel.faults.dependencies import was_refused
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.broker import Delivery, Job

CALM_SAMPLES, _FEW_JOBS = 64, 20
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@inlined
def on_failure(s: State, delivery: Delivery, cause: int) -> None:
    recovery, job = s.recovery, s.jobs[delivery.job]
    refused = cause == Cause.ERROR and was_refused(s, delivery)
    if s.run.now_us >= recovery.first_incident_us and job.ready_us <= recovery.disturbed_until_us:
        is_own = cause == Cause.ERROR and not refused and was_admitted(s, delivery)
        job.blame = Blame.ITSELF if is_own else Blame.INCIDENT
    elif cause == Cause.ERROR and was_throttled(s, delivery):
        job.blame = Blame.LIMIT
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
def calm_start_us(s: State) -> int:
    return s.workload.warmup_us if s.workload.warmup_us < s.recovery.first_incident_us else 0


@compiled
def _take_calm_samples(s: State) -> None:
    """Take those that have fallen due. After the last, settle what counts as the usual range."""
    recovery = s.recovery
    step_us = (recovery.first_incident_us - calm_start_us(s)) // CALM_SAMPLES
    while recovery.next_sample_us <= s.run.now_us and recovery.sample < CALM_SAMPLES:
        if recovery.sample == NONE:
            recovery.calm_peak = recovery.last_waiting
        else:
            _insert_sample(s, recovery.sample, recovery.last_waiting)
        recovery.sample += 1
        samples_left = CALM_SAMPLES - 1 - recovery.sample
        # Even steps could all fall in the bursts of a periodic job.
        early_us = int(samples_left * _GOLDEN_RATIO % 1 * step_us)
        recovery.next_sample_us = recovery.first_incident_us - samples_left * step_us - early_us
    if recovery.sample == CALM_SAMPLES:
        recovery.next_sample_us = NEVER
        # Bursts and a cold start have high peaks, but are no measure of the usual.
        usual = max(2 * s.calm_samples[CALM_SAMPLES // 2], recovery.last_waiting) + _FEW_JOBS
        recovery.calm_waiting = min(recovery.calm_peak, usual)


@inlined
def _insert_sample(s: State, place: int, waiting: int) -> None:
    """They are kept in rising order."""
    while place and s.calm_samples[place - 1] > waiting:
        s.calm_samples[place], place = s.calm_samples[place - 1], place - 1
    s.calm_samples[place] = waiting


@inlined
def on_instant_end(s: State) -> None:
    run, recovery = s.run, s.recovery
    if not uses(s, Feature.INCIDENTS):
        return
    waiting = run.ready + run.connecting
    if run.now_us >= recovery.next_sample_us:
        _take_calm_samples(s)
    if run.now_us < recovery.first_incident_us:
        recovery.last_waiting, recovery.calm_peak = waiting, max(recovery.calm_peak, waiting)
    elif waiting > recovery.calm_waiting:
        recovery.took_us = NONE if recovery.aftershock_us == run.now_us else recovery.took_us
    elif recovery.took_us == NONE and not run.draining:
        # Once arrivals have stopped, any backlog clears.
        is_arriving = run.next_arrival_us < NEVER or run.last_arrival_us == run.now_us
        if is_arriving and recovery.disturbed_until_us <= run.now_us:
            recovery.took_us = run.now_us - recovery.disturbed_until_us
