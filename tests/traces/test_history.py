"""What a trace keeps of attempts, queues, workers, keys and parents, and how that is stored."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from engine.traces.history import Labels, Outcome
from engine.traces.trace import Trace
from tests.traces.files import T, attempts_of, event, jobs_of, json_lines, named, read, recording, skipped_in

DONE, ERROR, TIMEOUT, INTERRUPTED, UNSEEN = Outcome
SHOP = recording(
    event("sent", "a", 0, name="charge", queue="pay", retries=0, key="acme", hostname="web"),
    event("started", "a", 1, hostname="w1"),
    event("sent", "a", 2.9, name="charge", queue="slow", retries=1, eta=T + 10, parent_id="a"),
    event("retried", "a", 3, timed_out=True),
    event("started", "a", 11, hostname="w2"),
    event("interrupted", "a", 12),
    event("started", "a", 13, hostname="w1"),
    event("succeeded", "a", 15, runtime=1.5),
    event("sent", "b", 15, name="mail", queue="mail", retries=0, key="bolt"),
    event("received", "b", 15, name="mail", retries=0, parent_id="a", group="g"),
    event("started", "b", 16, hostname="w2"),
    event("failed", "b", 17),
    event("sent", "c", 18, name="mail", queue="mail", retries=0, key="acme", parent_id="unknown", group="g"),
    end=30,
)


def test_a_recording_gives_each_attempt():
    trace, report = read(SHOP)
    history = trace.history
    assert jobs_of(trace) == [(0, 1.5, "charge", 1), (15, 1, "mail", 1), (18, None, "mail", 0)]
    assert attempts_of(trace) == [
        (0, 1, TIMEOUT, 1, 2, None),
        (0, 2, INTERRUPTED, 11, 1, 10),
        (0, 3, DONE, 13, 1.5, None),
        (1, 1, ERROR, 16, 1, None),
    ]
    assert named(history.attempts.worker) == ["w1", "w2", "w1", "w2"]
    assert named(history.attempts.queue) == ["pay", "slow", "slow", "mail"]
    assert named(history.queue) == ["pay", "mail", "mail"]
    assert named(history.key) == ["0", "1", "0"]
    assert (history.parent.tolist(), history.group.tolist()) == ([-1, 0, -1], [-1, 0, 0])
    assert (trace.failed.tolist(), history.pending.tolist()) == ([False, True, False], [False, False, True])
    assert (history.epoch_us, history.end_us, history.partial) == (T * 10**6, 30 * 10**6, None)
    assert (report.format, report.skipped) == ("Recording", 0)


def test_a_quick_retry_may_start_before_the_failure_is_reported():
    trace, _ = read(
        recording(
            event("sent", "a", 0, retries=0),
            event("sent", "a", 1, retries=1),
            event("started", "a", 1.25),
            event("started", "a", 1.5),
            event("retried", "a", 2),
            event("succeeded", "a", 3),
        )
    )
    assert [each[:5] for each in attempts_of(trace)] == [(0, 1, ERROR, 1.25, 0.75), (0, 2, DONE, 1.5, 1.5)]
    assert trace.failures.tolist() == [1]


def test_jobs_that_meet_a_gap_are_neither_lost_nor_instant():
    def ran(job, sent, start):
        return event("sent", job, sent, name="x", retries=0), event("started", job, start)

    trace, report = read(
        recording(
            *ran("clear", 0, 1),
            event("succeeded", "clear", 2),
            *ran("ends in it", 3, 4),
            *ran("spans it", 5, 6),
            *ran("retried in it", 7, 8),
            {"type": "queuelab-gap", "timestamp": T + 10, "until": T + 20},
            event("succeeded", "spans it", 21),
            event("failed", "came in it", 22),
            event("received", "retried in it", 23, name="x", retries=2),
            event("started", "retried in it", 24),
            event("succeeded", "retried in it", 25),
            end=30,
        )
    )
    assert jobs_of(trace) == [(0, 1, "x", 0), (3, None, "x", 0), (5, None, "x", 0), (7, 1, "x", 2)]
    assert attempts_of(trace)[1:] == [
        *[(1, 1, UNSEEN, 4, None, None), (2, 1, DONE, 6, None, None)],
        *[(3, 1, ERROR, 8, None, None), (3, 3, DONE, 24, 1, None)],
    ]
    assert (report.failed, trace.history.partial.tolist()) == (0, [False, True, True, True])
    assert trace.history.gaps_us == ((10 * 10**6, 20 * 10**6),)
    assert [reason for _, reason in skipped_in(report)] == ["began while nothing was recorded"]


def test_a_job_that_was_under_way_counts_only_what_was_left_of_it():
    trace, report = read(
        recording(
            event("sent", "new", 0, name="x", retries=0),
            event("sent", "retry", 0, name="x", retries=3, eta=T + 5),
            event("failed", "running", 1),
            event("started", "prefetched", 1),
            event("succeeded", "prefetched", 2),
            event("started", "retry", 6),
            event("failed", "retry", 7),
        )
    )
    assert jobs_of(trace) == [(0, None, "x", 0), (5, 1, "x", 1)]
    assert attempts_of(trace) == [(1, 4, ERROR, 6, 1, 5)]
    assert trace.history.partial.tolist() == [False, True]
    assert {reason for _, reason in skipped_in(report)} == {"began before the recording did"}


TABLE = """\
job_id,parent_id,queue,hostname,tenant_id,enqueued_s,started_s,duration_s,status
a,,mail,h1,acme,0,1,2,timeout
b,a,bulk,h2,bolt,4,4,1,running
a,,mail,h2,acme,5,6,3,ok
"""


def test_a_table_gives_the_same():
    trace, _ = read(TABLE)
    history = trace.history
    assert attempts_of(trace) == [(0, 1, TIMEOUT, 1, 2, None), (0, 2, DONE, 6, 3, 5), (1, 1, UNSEEN, 4, 1, None)]
    assert (trace.types, named(history.queue)) == (("mail", "bulk"), ["mail", "bulk"])
    assert (named(history.attempts.worker), history.parent.tolist()) == (["h1", "h2", "h2"], [-1, 0])
    assert (history.pending.tolist(), history.epoch_us, history.has_arrivals) == ([False, True], None, True)


def test_columns_of_any_name_give_it():
    text = TABLE.replace("job_id,parent_id,queue,hostname,tenant_id", "a,b,c,d,e")
    trace, _ = read(text, id="a", parent="b", queue="c", worker="d", key="e")
    assert (named(trace.history.key), named(trace.history.queue)) == (["0", "1"], ["mail", "bulk"])
    assert attempts_of(trace) == attempts_of(read(TABLE)[0])


def test_a_worker_may_be_a_class():
    assert read("start,worker\n0,MyApp.Mailer\n1,Reports::Daily\n")[0].history.attempts.worker is None


def test_a_record_of_a_whole_job_gives_its_last_attempt():
    times = {"inserted_at": T, "scheduled_at": T + 30, "attempted_at": T + 31, "completed_at": T + 33}
    trace, _ = read(json_lines([{"worker": "Mail", "queue": "q", "state": "completed", "attempt": 3} | times]))
    assert attempts_of(trace) == [(0, 3, DONE, 31, 2, 30)]
    assert (trace.types, named(trace.history.queue), trace.history.attempts.worker) == (("Mail",), ["q"], None)


def test_starts_that_stand_in_for_arrivals_say_so():
    assert not read("started,finished\n0,1\n2,3\n")[0].history.has_arrivals


def test_a_job_that_is_moved_within_its_second_keeps_its_wait():
    rows = "".join(f"{T + job * 7 // 20},{T + job * 7 // 20 + 2},0.1\n" for job in range(300))
    trace, _ = read("created_at,started_at,duration_s\n" + rows)
    assert len(np.unique(trace.at_us)) == 300
    assert set(trace.history.attempts.start_us - trace.at_us) == {2 * 10**6}


def test_it_is_stored_whole_but_for_the_names_of_keys_and_workers():
    trace, _ = read(
        SHOP.replace(
            '{"type": "queuelab-end"',
            f'{{"type": "queuelab-gap", "until": {T + 25}, "timestamp": {T + 20}}}\n{{"type": "queuelab-end"',
        )
    )
    content = trace.to_bytes()
    stored = Trace.from_bytes(content)
    assert (jobs_of(stored), attempts_of(stored)) == (jobs_of(trace), attempts_of(trace))
    assert repr(replace(stored.history, attempts=None)) == repr(replace(trace.history, attempts=None))
    assert named(stored.history.attempts.queue) == named(trace.history.attempts.queue)
    assert named(stored.history.attempts.worker) == ["worker 1", "worker 2", "worker 1", "worker 2"]
    about = zipfile.ZipFile(io.BytesIO(content)).read("trace.json").decode()
    assert ("acme" in about, "w1" in about) == (False, False)


def test_the_first_layout_opens():
    content = io.BytesIO()
    columns = {"duration_us": np.int64([5, -1]), "type": np.int32([0, 0]), "failures": np.int32([0, 2])}
    np.savez(content, gap_us=np.int64([0, 10**6]), failed=np.array([False, True]), **columns)
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("trace.json", json.dumps({"layout": 1, "types": ["a"]}))
    assert jobs_of(Trace.from_bytes(content.getvalue())) == [(0, 5e-6, "a", 0), (1, None, "a", 2)]


@pytest.mark.parametrize(
    "change",
    [
        {"parent": np.int32([3, 0, 0])},
        {"group": np.int32([0, 0, -2])},
        {"pending": np.array([True])},
        {"queue": Labels(np.int32([0, 1, 2]), ("a", "b"))},
        {"key": Labels(np.int64([0, 0, 0]), ("a",))},
        {"end_us": -1},
        {"gaps_us": ((5, 2),)},
        {"job": np.int32([0, 0, 0, 3])},
        {"job": np.int32([0, 1, 0, 1])},
        {"number": np.int32([0, 1, 1, 1])},
        {"outcome": np.int8([0, 0, 0, 5])},
        {"start_us": np.int64([0, 0, 0, -5])},
        {"worker": Labels(np.int32([0, 0, 0, 1]), ("a",))},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_stored_history_that_points_astray_is_refused(change):
    trace, _ = read(SHOP)
    history = trace.history
    if not hasattr(history, next(iter(change))):
        change = {"attempts": replace(history.attempts, **change)}
    with pytest.raises(ValueError, match="is damaged"):
        Trace.from_bytes(replace(trace, history=replace(history, **change)).to_bytes())


def test_obans_log_tells_a_failure_that_will_be_retried_from_a_last_one():
    ends = [("exception", "failure"), ("exception", "discard"), ("stop", "discard"), ("stop", "snoozed")]
    lines = []
    for job, (kind, state) in enumerate(ends):
        about = {"source": "oban", "worker": "A", "id": job}
        lines.append(about | {"event": "job:start", "system_time": (T + job) * 10**9})
        lines.append(about | {"event": f"job:{kind}", "state": state, "duration": 5})
    trace, _ = read(json_lines(lines))
    assert (trace.failures.tolist(), trace.failed.tolist()) == ([1, 1, 1, 0], [False, True, True, False])
    assert trace.history.pending.tolist() == [True, False, False, True]
