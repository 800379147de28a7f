"""The records of each queue system, as tables of field names. Of a role's fields, the first with a value counts."""

from dataclasses import dataclass, field, replace
from typing import Literal

Happening = Literal[
    "sent", "received", "started", "succeeded", "failed", "retried", "interrupted", "cancelled",
    "halted",  # A worker stops the jobs that it runs, which then seem to fail.
    "gap", "bound",  # Of a recording: a time that it missed; its beginning or its end.
]  # fmt: skip


@dataclass(frozen=True)
class Format:
    """`fields` is by role. Beyond those of `TraceMapping` there are:

    failures, errors, ended: other ways to count attempts. `errors` is a list, and only its length is read.
    ready, delay: when a scheduled job fell due, which is its arrival unless it was put back since.
    snoozes, retries_left: signs that it was put back, or may have been.
    failed_at: a time that only a job that failed has.
    call: the job's type, followed by its arguments in brackets.
    group: shared by jobs that a later job waits for together.
    event, time, until, wait, heard, timed_out: for a log, in which `events` says what each line stands for.
    """

    title: str
    marks: str  # The fields that give it away.
    fields: dict[str, str]
    events: dict[str, Happening] = field(default_factory=dict)
    duration_unit: str = "s"
    caveat: str = ""
    has_arrivals: bool = True
    retrying: str = ""  # A status that here means that another attempt will come.
    halt: str = ""  # The pattern of the event "halted".
    is_exact: bool = True  # Whether it sees every attempt. Of two logs of one job, such a one is believed.


_SIDEKIQ_EVENTS: dict[str, Happening] = {"start": "started", "done": "succeeded", "fail": "failed"}
_SIDEKIQ_HALT = r"Terminating \d+ busy"
_ACTIVE_JOB = (
    "The log cannot show a retry by Active Job's retry_on, which it has as a success and a new job. If jobs use that, "
    "there are fewer jobs and more failed attempts than counted here."
)

SIDEKIQ_TEXT = Format(
    "Sidekiq text log",
    "",
    {
        **{"id": "jid", "event": "event", "time": "time", "type": "class", "duration": "elapsed"},
        **{"arrival": "enqueued_at", "queue": "queue", "worker": "pid"},
    },
    _SIDEKIQ_EVENTS,
    caveat=_ACTIVE_JOB,
    halt=_SIDEKIQ_HALT,
)
CELERY_EVENTS = Format(
    "Celery events",
    "type uuid timestamp",
    {
        **{"id": "uuid", "event": "type", "time": "timestamp", "heard": "local_received", "until": "until"},
        **{"type": "name", "duration": "runtime", "ready": "eta", "retries": "retries", "timed_out": "timed_out"},
        **{"queue": "queue", "worker": "hostname", "key": "key", "parent": "parent_id", "group": "group"},
    },
    {
        **{"task-sent": "sent", "task-received": "received", "task-started": "started"},
        **{"task-succeeded": "succeeded", "task-failed": "failed", "task-retried": "retried"},
        **{"task-interrupted": "interrupted", "task-revoked": "cancelled"},
        **{"queuelab-recording": "bound", "queuelab-end": "bound", "queuelab-gap": "gap"},
    },
)
RECORDING = replace(CELERY_EVENTS, title="Recording", is_exact=False)
FORMATS = (
    CELERY_EVENTS,
    Format(
        "Flower",
        "uuid state received",
        {
            **{"arrival": "sent received", "start": "started", "end": "succeeded failed retried", "ready": "eta"},
            **{"duration": "runtime", "status": "state", "type": "name", "retries": "retries"},
            **{"id": "uuid", "queue": "routing_key", "worker": "worker", "parent": "parent_id"},
        },
        caveat="Flower keeps only the times of a job's last attempt, so a retried job seems to arrive late.",
    ),
    Format(
        "django-celery-results",
        "task_id status date_done",
        {
            **{"arrival": "date_created date_done", "start": "date_started", "end": "date_done"},
            **{"status": "status", "type": "task_name", "id": "task_id", "worker": "worker"},
        },
        caveat="This table does not record when a job was enqueued, so arrivals are late and bursts are flattened. "
        "It cannot show retries either, so the failed attempts are only each job's last.",
        has_arrivals=False,
    ),
    Format(
        "Sidekiq JSON log",
        "ts msg lvl tid",
        {
            **{"id": "ctx.jid", "event": "msg", "time": "ts", "type": "ctx.class", "duration": "ctx.elapsed"},
            **{"arrival": "ctx.enqueued_at", "queue": "ctx.queue", "worker": "pid"},
        },
        _SIDEKIQ_EVENTS,
        caveat=_ACTIVE_JOB,
        halt=_SIDEKIQ_HALT,
    ),
    Format(
        "BullMQ",
        "timestamp processedOn",
        {
            **{"arrival": "timestamp", "start": "processedOn", "end": "finishedOn", "delay": "opts.delay"},
            **{"status": "state", "type": "name", "ended": "attemptsMade atm", "attempts": "attemptsStarted ats"},
            **{"id": "id", "queue": "queueName queue", "worker": "processedBy pb"},
        },
        duration_unit="ms",
    ),
    Format(
        "RQ",
        "origin created_at enqueued_at status",
        {
            **{"arrival": "created_at", "ready": "enqueued_at", "start": "started_at", "end": "ended_at"},
            **{"status": "status", "type": "func_name", "call": "description", "retries_left": "retries_left"},
            **{"retries": "number_of_retries", "id": "id", "queue": "origin", "worker": "worker_name"},
        },
        caveat="RQ's records cannot show the attempts that raised an error and were retried, so the failed attempts "
        "are only each job's last.",
    ),
    Format(
        "Oban",
        "worker inserted_at attempted_at",
        {
            **{"arrival": "inserted_at", "ready": "scheduled_at", "snoozes": "meta.snoozed", "start": "attempted_at"},
            **{"end": "completed_at discarded_at cancelled_at", "status": "state", "type": "worker"},
            **{"attempts": "attempt", "failures": "failures", "errors": "errors"},
            **{"id": "id", "queue": "queue", "worker": "node"},
        },
    ),
    Format(
        "Oban log",
        "source event worker system_time",
        {
            **{"id": "id", "event": "event", "time": "system_time", "wait": "queue_time"},
            **{"type": "worker", "duration": "duration", "status": "state", "queue": "queue"},
        },
        {"job:start": "started", "job:stop": "succeeded", "job:exception": "failed"},
        duration_unit="us",
        retrying="failure",
    ),
    Format(
        "River",
        "kind attempted_at finalized_at",
        {
            **{"arrival": "created_at", "ready": "scheduled_at", "snoozes": "snoozes metadata.snoozes"},
            **{"start": "attempted_at", "end": "finalized_at", "status": "state", "type": "kind"},
            **{"attempts": "attempt", "failures": "failures", "errors": "errors"},
            **{"id": "id", "queue": "queue", "worker": "client"},
        },
    ),
)

EXIT_CODES = "exitcode exitstatus returncode"
ERRORS = "error errormessage errormsg errorclass exception lasterror failurereason failedreason"
# Of a column that says yes or no.
FAILURE_FLAGS = "failed failure fail errored"
SUCCESS_FLAGS = "success succeeded successful ok passed"
QUEUES = "queue queuename"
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
    f"{EXIT_CODES} {SUCCESS_FLAGS} {FAILURE_FLAGS} result {ERRORS}",
    "type": "type jobtype tasktype jobclass wrapped class kind taskname jobname task job name handler function "
    f"actor {QUEUES}",
    "attempts": "attempts attempt attemptsmade tries attemptcount attemptnumber attemptno try trynumber",
    "retries": "retries retrycount",
    "failures": "failures failedattempts failurecount",
    "queue": f"{QUEUES} routingkey",
    "worker": "workername workerid hostname host worker node processedby",
    "key": "key jobkey tenant tenantid accountid customerid partitionkey concurrencykey messagegroupid",
    "parent": "parentid parent parentjobid parenttaskid",
    "count": "count jobs jobcount tasks messages requests arrivals",
    "id": "jobid taskid jid jobuuid taskuuid messageid uuid id",
}
