"""The records of each queue system, with the traps that each has."""

import json
import random
from pathlib import Path

import pytest

from tests.traces.files import T, jobs_in, jobs_of, json_lines, read, skipped_in

RECORDING = Path(__file__).parents[1] / "data" / "celery-events.jsonl"


def at(seconds):
    return f"2025-03-14T10:{seconds // 60:02}:{seconds % 60:02}.000Z"


def test_a_recording_of_real_celery_workers():
    events = [json.loads(line) for line in RECORDING.read_text().splitlines()]
    # A worker can report a job before its sender does.
    heard = [(event["timestamp"], event["uuid"]) for event in events if "uuid" in event]
    sent = sorted({job: time for time, job in sorted(heard, reverse=True)}.values())
    trace, report = read(RECORDING.read_bytes())

    assert (report.format, report.jobs, report.failed, report.skipped) == ("Celery events", 25, 1, 0)
    assert report.failed_attempts == 42 - 24
    assert report.notes == []
    assert [job[0] for job in jobs_of(trace)] == pytest.approx([time - sent[0] for time in sent], abs=2e-6)
    random.Random(1).shuffle(events)
    assert jobs_in(json_lines(events)) == jobs_of(trace)


def test_celery_events():
    def event(kind, job, time, shift=0, **more):
        return {"type": kind, "uuid": job, "timestamp": T + time + shift, "local_received": T + time + 0.01} | more

    events = [
        {"type": "worker-heartbeat", "timestamp": T - 5},
        event("task-sent", "a", 0, name="mail", retries=0),
        event("task-started", "a", 1, shift=7200),
        event("task-sent", "a", 1.9, name="mail", retries=1, eta=at(30)),
        event("task-retried", "a", 2, shift=7200),
        event("task-started", "a", 30),
        event("task-failed", "a", 33),
        event("task-sent", "later", 1, name="report", retries=0, eta=at(20)),
        event("task-started", "later", 21),
        event("task-succeeded", "later", 26, runtime=4.5),
        event("task-received", "unsent", 5, name="mail", retries=0),
        event("task-sent", "revoked", 6, name="mail", retries=0),
        event("task-revoked", "revoked", 7),
        event("task-sent", "tomorrow", 8, name="mail", retries=0, eta="2025-03-15T10:00:00+00:00"),
    ]
    trace, report = read(json_lines(events))
    assert jobs_of(trace) == [(0, 3, "mail", 2), (5, None, "mail", 0), (20, 4.5, "report", 0)]
    assert report.failed == 1
    assert skipped_in(report) == [(12, "was cancelled before it ran"), (14, "was not yet due")]
    assert "For 1 job the arrival is taken from when a worker took the job" in report.notes[0].message


def test_a_task_that_began_before_the_recording_does_not_stretch_it():
    events = [
        {"type": "task-sent", "uuid": "a", "timestamp": T},
        {"type": "task-started", "uuid": "a", "timestamp": T + 1},
        {"type": "task-succeeded", "uuid": "old", "timestamp": T + 2, "runtime": 7200},
        {"type": "task-succeeded", "uuid": "a", "timestamp": T + 3, "runtime": 2},
        {"type": "task-succeeded", "uuid": "start lost", "timestamp": T + 9, "runtime": 4},
    ]
    trace, report = read(json_lines(events))
    assert jobs_of(trace) == [(0, 2, "", 0), (5, 4, "", 0)]
    assert skipped_in(report) == [(3, "began before the recording did")]


def test_flower():
    def task(uuid, state, **more):
        unknown = dict.fromkeys(("sent", "received", "started", "succeeded", "failed", "retried", "runtime", "eta"))
        return uuid, unknown | {"uuid": uuid, "name": "mail", "state": state, "retries": 0, "children": []} | more

    tasks = [
        task("a", "SUCCESS", sent=T, received=T + 1, started=T + 1, succeeded=T + 4, runtime=2.5),
        task("b", "FAILURE", received=T + 2, started=T + 5, retried=T + 1, failed=T + 6, retries=2),
        task("c", "STARTED", sent=T + 3, received=T + 3, started=T + 9, retried=T + 2, retries=1),
    ]
    trace, report = read(json.dumps(dict(tasks)))
    assert jobs_of(trace) == [(0, 2.5, "mail", 0), (2, 1, "mail", 3), (3, None, "mail", 1)]
    assert (report.format, report.failed) == ("Flower", 1)
    assert 'For 1 job the arrival is taken from "received"' in report.notes[0].message
    assert jobs_in(json.dumps(dict(tasks[:1]))) == [(0, 2.5, "mail", 0)]


def test_celery_results_without_starts_have_no_durations():
    text = "task_id\tstatus\ttask_name\tdate_created\tdate_done\n"
    text += "a\tFAILURE\t\\N\t2025-01-08 19:05:00.401907+00\t2025-01-08 19:05:00.401914+00\n"
    assert jobs_in(text) == [(0, None, "", 1)]


SIDEKIQ_LINES = {
    3: lambda time, jid, word, took: (
        f"{time} 77 TID-x Mail::Job JID-{jid} INFO: {word}" + (f": {took} sec" if took else "")
    ),
    7: lambda time, jid, word, took: (
        f"{time} pid=77 tid=x class=Mail::Job jid={jid}{f' elapsed={took}' if took else ''} INFO: {word}"
    ),
    8: lambda time, jid, word, took: (
        f"\x1b[1;34mINFO \x1b[0m {time} pid=77 tid=x jid={jid} class=Mail::Job"
        f"{f' elapsed={took}' if took else ''}: {word}"
    ),
    "JSON": lambda time, jid, word, took: json.dumps(
        {"ts": time, "pid": 77, "tid": "x", "lvl": "INFO", "msg": word}
        | {"ctx": {"jid": jid, "class": "Mail::Job"} | ({"elapsed": str(took) if took < 1 else took} if took else {})}
    ),
}


@pytest.mark.parametrize("version", SIDEKIQ_LINES)
def test_sidekiq_logs(version):
    happenings = [
        (0, "a", "start", None),
        (1, "a", "fail", 0.5),
        (2, "b", "start", None),
        (3, "b", "step 1: done", None),
        (4, "b", "fail", 2.25),
        (20, "a", "start", None),
        (22, "a", "done", 1.5),
        (30, "c", "start", None),
    ]
    trace, report = read("".join(SIDEKIQ_LINES[version](at(time), *rest) + "\n" for time, *rest in happenings))
    assert jobs_of(trace) == [(0, 1.5, "Mail::Job", 1), (2, 2.25, "Mail::Job", 1), (30, None, "Mail::Job", 0)]
    assert (report.failed, report.skipped) == (1, 0)


def test_sidekiq_arrivals_come_from_enqueued_at_where_it_is_logged():
    line = "INFO {} pid=1 tid=x jid={} class=A enqueued_at={} elapsed=1.0: done\n"
    text = line.format(at(50), "a", T * 1000) + line.format(at(51), "b", T + 9.5)
    assert [job[0] for job in jobs_in(text)] == [0, 9.5]


def test_bullmq():
    def job(name, state, made, ran, **more):
        times = {"timestamp": T * 1000, "processedOn": (T + 60) * 1000, "finishedOn": ran and (T + 60) * 1000 + ran}
        return times | {"name": name, "state": state, "attemptsMade": made, "attemptsStarted": made} | more

    records = [
        job("recovered", "completed", 3, 250, failedReason="was down", opts={"attempts": 5}),
        job("delayed", "completed", 1, 40, delay=0, opts={"delay": 30_000}),
        job("dead", "failed", 5, 1500, opts={}),
    ]
    trace, report = read(json_lines(records))
    assert jobs_of(trace) == [(0, 0.25, "recovered", 2), (0, 1.5, "dead", 5), (30, 0.04, "delayed", 0)]
    assert (report.format, report.failed) == ("BullMQ", 1)


@pytest.mark.parametrize(
    ("system", "kind", "created", "ends", "snoozed"),
    [
        ("Oban", "worker", "inserted_at", ("completed_at", "discarded_at"), {"meta": {"snoozed": 1}}),
        ("River", "kind", "created_at", ("finalized_at", "finalized_at"), {"metadata": {"snoozes": 1}}),
    ],
)
def test_oban_and_river(system, kind, created, ends, snoozed):
    def job(name, state, attempt, errors, **more):
        listed = [{"attempt": n + 1, "at": at(1), "error": 'bad "attempt": 9'} for n in range(errors)]
        row = {kind: name, "state": state, "attempt": attempt, "errors": listed, **dict.fromkeys(ends)}
        end = {} if state == "retryable" else {ends[state == "discarded"]: at(42)}
        return row | {created: at(0), "scheduled_at": at(30), "attempted_at": at(40)} | end | more

    records = [
        job("retried", "completed", 3, 2),
        job("dead", "discarded", 2, 2),
        job("waiting", "retryable", 1, 1, scheduled_at=at(90)),
        job("snoozed", "completed", 1, 0, **snoozed),
        job("scheduled", "completed", 1, 0),
    ]
    for text in json_lines(records), json.dumps(records):
        trace, report = read(text)
        assert (report.format, report.failed) == (system, 1)
        assert jobs_of(trace) == [
            *[(0, 2, "retried", 2), (0, 2, "dead", 2), (0, None, "waiting", 1)],
            *[(0, 2, "snoozed", 0), (30, 2, "scheduled", 0)],
        ]


def test_obans_log():
    def line(event, job, **more):
        return {"source": "oban", "event": f"job:{event}", "id": job, "worker": "Mail"} | more

    lines = [
        line("start", 1, system_time=T * 10**9),
        line("start", 2, system_time=(T + 9) * 10**9),
        line("exception", 1, state="failure", duration=500_000, queue_time=0),
        line("stop", 2, state="success", duration=250_000, queue_time=4_000_000),
    ]
    assert jobs_in(json_lines(lines)) == [(0, 0.5, "Mail", 1), (5, 0.25, "Mail", 0)]
