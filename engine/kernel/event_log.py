"""What replay reads: a row for each event, and a record of each job. Python empties both tables between slices."""

from engine.kernel.broker.routes import delay_us, route_index
from engine.kernel.codes import NONE, Answer, Feature, JobState, Logged
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State


@compiled
def _append(s: State, what: int, number: int, worker: int, delivery: int, detail: int) -> None:
    entry = s.log[s.usage.log_size]
    s.usage.log_size += 1
    entry.time_us = s.run.now_us
    entry.what = what
    entry.job = number
    entry.type = 0
    entry.worker = worker
    entry.delivery = delivery
    entry.detail = detail
    entry.key, entry.answer = NONE, Answer.NO_CALL


@compiled
def _append_of_job(s: State, what: int, job: int, worker: int, delivery: int, detail: int) -> None:
    _append(s, what, s.jobs[job].number, worker, delivery, detail)
    entry = s.log[s.usage.log_size - 1]
    entry.type = s.jobs[job].type
    if uses(s, Feature.KEYS):
        entry.key = s.job_meters[job].key
    if what == Logged.ENDED and uses(s, Feature.DEPENDENCIES) and worker != s.run.worker_count:
        entry.answer = s.deliveries[delivery].answer


@inlined
def _is_logged(s: State) -> bool:
    if not uses(s, Feature.LOG | Feature.LOG_COUNT):
        return False
    s.usage.log_total += 1
    return uses(s, Feature.LOG)


@inlined
def log_event(s: State, what: int, number: int, worker: int, detail: int) -> None:
    """For what happens to a worker, a pool or a breaker."""
    if _is_logged(s):
        _append(s, what, number, worker, NONE, detail)


@inlined
def log_job(s: State, what: int, job: int, detail: int) -> None:
    if _is_logged(s):
        _append_of_job(s, what, job, NONE, NONE, detail)


@inlined
def log_outcome(s: State, job: int, worker: int, why: int) -> None:
    if _is_logged(s):
        _append_of_job(s, Logged.OUTCOME, job, worker, why, s.jobs[job].state)


@inlined
def log_delivery(s: State, what: int, index: int, detail: int) -> None:
    if _is_logged(s):
        delivery = s.deliveries[index]
        _append_of_job(s, what, delivery.job, delivery.worker, index, detail)


@compiled
def _append_record(s: State, index: int) -> None:
    job, record = s.jobs[index], s.records[s.usage.record_count]
    s.usage.record_count += 1
    record.number = job.number
    record.draws_key = job.key
    record.type = job.type
    record.source = job.source
    record.state = job.state
    record.route = route_index(s, index)
    record.delay_us = delay_us(s, job)
    record.key = s.job_meters[index].key if uses(s, Feature.KEYS) else NONE
    record.parent = record.workflow = NONE
    if uses(s, Feature.WORKFLOWS):
        record.parent, record.workflow = s.lineages[index].parent, s.lineages[index].workflow
    record.measured = job.measured
    record.arrived_us = job.arrived_us
    record.duration_us = job.duration_us
    record.started_us = s.job_times[index].started_us if job.attempts else NONE
    record.ended_us = s.job_times[index].ended_us if job.state >= JobState.DONE else NONE
    record.attempts = record.used = job.attempts
    record.redeliveries = record.duplicates = 0
    if uses(s, Feature.REDELIVERY):
        counts = s.delivery_counts[index]
        record.used = counts.used
        record.redeliveries = counts.redeliveries
        record.duplicates = counts.duplicates


@inlined
def record_job(s: State, index: int) -> None:
    if uses(s, Feature.RECORDS):
        _append_record(s, index)


@compiled
def record_live_jobs(s: State) -> None:
    for index in range(s.usage.jobs.made):
        if s.jobs[index].state != JobState.FREE:
            _append_record(s, index)
