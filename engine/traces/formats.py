"""The records of each queue system, as tables of field names. Of a role's fields, the first with a value counts."""

from dataclasses import dataclass, field
from typing import Literal

Happening = Literal["sent", "received", "started", "succeeded", "failed", "retried", "cancelled"]


@dataclass(frozen=True)
class Format:
    """`fields` is by role. Beyond those of `TraceMapping` there are:

    retries, failures, errors: other ways to count attempts. `errors` is a list, and only its length is read.
    ready, delay, snoozes: when a scheduled job fell due, which is its arrival unless it was put back since.
    failed_at: a time that only a job that failed has.
    id, event, time, wait, heard: for a log, in which `events` says what each of a job's lines stands for.
    """

    title: str
    marks: str  # The fields that give it away.
    fields: dict[str, str]
    events: dict[str, Happening] = field(default_factory=dict)
    duration_unit: str = "s"
    caveat: str = ""


_SIDEKIQ_EVENTS: dict[str, Happening] = {"start": "started", "done": "succeeded", "fail": "failed"}

SIDEKIQ_TEXT = Format(
    "Sidekiq text log",
    "",
    {"id": "jid", "event": "event", "time": "time", "type": "class", "duration": "elapsed", "arrival": "enqueued_at"},
    _SIDEKIQ_EVENTS,
)
FORMATS = (
    Format(
        "Celery events",
        "type uuid timestamp",
        {
            **{"id": "uuid", "event": "type", "time": "timestamp", "heard": "local_received"},
            **{"type": "name", "duration": "runtime", "ready": "eta", "retries": "retries"},
        },
        {
            **{"task-sent": "sent", "task-received": "received", "task-started": "started"},
            **{"task-succeeded": "succeeded", "task-failed": "failed", "task-retried": "retried"},
            "task-revoked": "cancelled",
        },
    ),
    Format(
        "Flower",
        "uuid state received",
        {
            **{"arrival": "sent received", "start": "started", "end": "succeeded failed retried", "ready": "eta"},
            **{"duration": "runtime", "status": "state", "type": "name", "retries": "retries"},
        },
        caveat="Flower keeps only the times of a job's last attempt, so a retried job seems to arrive late.",
    ),
    Format(
        "django-celery-results",
        "task_id status date_done",
        {
            **{"arrival": "date_created date_done", "start": "date_started", "end": "date_done"},
            **{"status": "status", "type": "task_name"},
        },
        caveat="This table does not record when a job was enqueued, so arrivals are late and bursts are flattened.",
    ),
    Format(
        "Sidekiq JSON log",
        "ts msg lvl tid",
        {
            **{"id": "ctx.jid", "event": "msg", "time": "ts", "type": "ctx.class", "duration": "ctx.elapsed"},
            "arrival": "ctx.enqueued_at",
        },
        _SIDEKIQ_EVENTS,
    ),
    Format(
        "BullMQ",
        "timestamp processedOn",
        {
            **{"arrival": "timestamp", "start": "processedOn", "end": "finishedOn", "delay": "opts.delay"},
            **{"status": "state", "type": "name", "attempts": "attemptsStarted ats attemptsMade atm"},
        },
        duration_unit="ms",
    ),
    Format(
        "Oban",
        "worker inserted_at attempted_at",
        {
            **{"arrival": "inserted_at", "ready": "scheduled_at", "snoozes": "meta.snoozed", "start": "attempted_at"},
            **{"end": "completed_at discarded_at cancelled_at", "status": "state", "type": "worker"},
            **{"attempts": "attempt", "failures": "failures", "errors": "errors"},
        },
    ),
    Format(
        "Oban log",
        "source event worker system_time",
        {
            **{"id": "id", "event": "event", "time": "system_time", "wait": "queue_time"},
            **{"type": "worker", "duration": "duration", "status": "state"},
        },
        {"job:start": "started", "job:stop": "succeeded", "job:exception": "failed"},
        duration_unit="us",
    ),
    Format(
        "River",
        "kind attempted_at finalized_at",
        {
            **{"arrival": "created_at", "ready": "scheduled_at", "snoozes": "snoozes metadata.snoozes"},
            **{"start": "attempted_at", "end": "finalized_at", "status": "state", "type": "kind"},
            **{"attempts": "attempt", "failures": "failures", "errors": "errors"},
        },
    ),
)

EXIT_CODES = "exitcode exitstatus returncode"
ERRORS = "error errormessage errormsg errorclass exception lasterror failurereason failedreason"
FAILED_AT = "failed errored discarded died"
# For any other table: the usual names of each role, best first. Case, spaces and a unit do not count, and neither
# does an ending such as "_at" or "_time" on a column of times.
USUAL = {
    "arrival": "arrival arrived arrive arrives at enqueued enqueue queued submit submitted submission created creation "
    "create inserted sent published received request requested timestamp ts datetime time date t",
    "start": "start started begin began begun attempted processed dequeued",
    "end": "end ended finish finished completed completion complete done finalized stop stopped succeeded " + FAILED_AT,
    "duration": "duration runtime elapsed elapsedtime executiontime exectime processingtime servicetime service "
    "runduration jobduration taskduration executionduration dur took timetaken",
    "status": "status state outcome conclusion jobstatus taskstatus statuscode httpstatus "
    f"{EXIT_CODES} success succeeded ok failed result {ERRORS}",
    "type": "type jobtype tasktype jobclass wrapped class kind taskname jobname task job name handler function "
    "actor queue queuename",
    "attempts": "attempts attempt attemptsmade tries attemptcount attemptnumber attemptno try trynumber",
    "retries": "retries retrycount",
    "failures": "failures",
    "id": "jobid taskid jid jobuuid taskuuid messageid uuid id",
}
