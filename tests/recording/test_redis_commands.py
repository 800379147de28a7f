"""Stories told in the commands that MONITOR would show. tests/recording_systems runs the real systems."""

import argparse
import json
import pickle
import zlib
from collections import defaultdict
from types import SimpleNamespace

import pytest

from queuelab_site.recording.redis_monitor import Command
from queuelab_site.recording.rq import RQRecorder, function_name
from queuelab_site.recording.sidekiq import SidekiqRecorder
from queuelab_site.recording.sidekiq.lists import QueueCopy
from queuelab_site.recording.writer import Writer

A, B = "a" * 24, "b" * 24


class Story:
    def __init__(self, kind, folder, prefix=None):
        self.recorder = recorder = kind("redis://127.0.0.1:1", argparse.Namespace(prefix=prefix))
        recorder.writer = Writer(folder / "recording.jsonl", "test")
        recorder.read_settings, recorder._queue_names = lambda: None, list
        self.handlers = recorder.handlers()
        recorder.since = recorder.started = 0

    def tell(self, time, client, name, *arguments):
        self.recorder.now = time
        self.handlers[name.encode()](
            Command(time, client.encode(), [each if type(each) is bytes else str(each).encode() for each in arguments])
        )

    def beat(self, time, client, identity, *jobs):
        for thread, job in enumerate(jobs):
            self.tell(time, client, "hset", f"{identity}:work", thread, json.dumps({"payload": job}))
        info = json.dumps({"version": "7.3.9", "concurrency": 2, "weights": [{"default": 0}]})
        self.tell(time, client, "hset", identity, "info", info, "beat", time)

    def jobs(self, now):
        self.recorder.now = now
        self.recorder.finish(SimpleNamespace(started=0))
        self.recorder.writer.close()
        self.lines = [json.loads(line) for line in self.recorder.writer.path.read_text().splitlines()]
        jobs = defaultdict(list)
        for line in self.lines:
            if "uuid" in line:
                jobs[line["uuid"]].append((line["timestamp"], line["type"].removeprefix("task-")))
        return {uuid: sorted(events) for uuid, events in jobs.items()}


def _job(jid, name="Mail", **more):
    return json.dumps({"class": name, "jid": jid, "queue": "default", "args": ["secret"], "retry": True} | more)


@pytest.fixture
def sidekiq(tmp_path):
    return Story(SidekiqRecorder, tmp_path)


def test_a_wait_that_runs_out_ends_no_job(sidekiq):
    sidekiq.tell(1, "h:1", "brpop", "queue:default", 2)
    sidekiq.tell(1.5, "h:2", "brpop", "queue:default", 2)
    sidekiq.tell(2, "app:1", "lpush", "queue:default", _job(A))
    sidekiq.tell(3.55, "h:2", "brpop", "queue:default", 2)
    sidekiq.tell(5, "h:1", "brpop", "queue:default", 2)

    assert sidekiq.jobs(6) == {A: [(2, "sent"), (2, "started"), (5, "succeeded")]}
    assert sidekiq.lines[2]["estimated"] is True


@pytest.mark.parametrize("longer", [A, B])
def test_a_heartbeat_tells_which_of_two_jobs_has_ended(sidekiq, longer):
    for client in ("h:1", "h:2"):
        sidekiq.tell(1, client, "brpop", "queue:default", 2)
    sidekiq.tell(2, "app:1", "lpush", "queue:default", _job(A), _job(B))
    sidekiq.tell(3, "h:1", "brpop", "queue:default", 2)
    sidekiq.beat(4, "h:9", "web:1", _job(longer))
    sidekiq.tell(4.5, "h:2", "brpop", "queue:default", 2)

    jobs = sidekiq.jobs(5)
    assert jobs.pop(longer)[-1] == (4.5, "succeeded")
    assert jobs.popitem()[1][-1] == (3, "succeeded")
    assert {line["hostname"] for line in sidekiq.lines if line["type"] == "task-started"} == {"web:1"}


def test_the_job_of_a_process_that_falls_silent_is_interrupted(sidekiq):
    sidekiq.tell(1, "app:1", "lpush", "queue:default", _job(A))
    sidekiq.tell(2, "h:1", "brpop", "queue:default", 2)
    sidekiq.beat(4, "h:9", "web:1", _job(A))

    time, outcome = sidekiq.jobs(60)[A][-1]
    assert (outcome, sidekiq.lines[-1]["settings"]["workers"]) == ("interrupted", [])
    assert 4 <= time <= 15


def test_the_retries_of_active_job_are_attempts_of_one_job(sidekiq):
    first, second = (
        _job(jid, "JobWrapper", wrapped="MailJob", args=[{"job_id": "one", "executions": n}])
        for n, jid in enumerate((A, B))
    )
    sidekiq.tell(1, "app:1", "lpush", "queue:default", first)
    sidekiq.tell(2, "h:1", "brpop", "queue:default", 2)
    sidekiq.tell(3, "h:1", "zadd", "schedule", 6, second)
    sidekiq.tell(3.001, "h:1", "brpop", "queue:default", 9)
    sidekiq.tell(7, "h:5", "lpush", "queue:default", second)
    sidekiq.tell(8, "h:1", "brpop", "queue:default", 2)

    story = [(1, "sent"), (2, "started"), (3, "retried"), (3, "sent"), (7, "started"), (8, "succeeded")]
    assert sidekiq.jobs(9) == {A: story}
    assert [(each["name"], each.get("eta")) for each in sidekiq.lines[:2]] == [("MailJob", None), ("MailJob", 6)]


def test_other_namespaces_and_damaged_jobs_are_passed_over(tmp_path):
    story = Story(SidekiqRecorder, tmp_path, prefix="shop")
    story.tell(1, "app:1", "lpush", "blog:queue:default", _job(B))
    story.tell(1, "app:1", "lpush", "shop:queue:default", b"\xff{", "[]", _job(A, retry={"a": 1}, enqueued_at="x"))
    story.tell(1, "app:1", "zadd", "shop:retry", "nan", _job(B))
    for time in (2, 3, 4):
        story.tell(time, "h:1", "brpop", "shop:queue:default", 2)

    assert story.jobs(5) == {A: [(1, "sent"), (4, "started")]}


def test_a_long_backlog_is_read_ahead_of_its_turn_and_never_whole():
    queue = QueueCopy()
    queue.reset(10_000_000)
    for tick in range(200):
        for place in queue.wanted_page():
            queue.learn(place, 150 * tick + place)
        assert [queue.pop() for _ in range(150)] == list(range(150 * tick, 150 * tick + 150))
        assert len(queue.jobs) < 12_000


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        *((pickle.dumps(("app.send", None, (Bomb(), "x" * 9999), {}), n), "app.send") for n in (0, 2, 5)),
        (b'["app.send", null, ["secret"], {}]', "app.send"),
        (pickle.dumps(("ann@example.com",)), None),
        (b"\x94\xa8app.send", None),
        (b"", None),
    ],
)
def test_the_function_of_an_rq_job_is_read_without_running_its_pickle(data, name):
    assert function_name(zlib.compress(data)) == name


def test_an_rq_job_that_outlives_its_lease_was_interrupted_and_did_not_time_out(tmp_path):
    story = Story(RQRecorder, tmp_path)
    story.tell(1, "app:1", "hset", "rq:job:x", "created_at", "then", "timeout", 180, "status", "queued")
    story.tell(1, "app:1", "rpush", "rq:queue:default", "x")
    story.tell(2, "w:1", "hset", "rq:job:x", "status", "started", "worker_name", "w")
    story.tell(32, "w:2", "hset", "rq:job:x", "last_heartbeat", "now")
    story.tell(32, "w:2", "zadd", "rq:wip:default", "XX", 122, "x:attempt")
    story.tell(600, "w:3", "hset", "rq:job:x", "status", "failed")

    assert [*story.jobs(601).values()] == [[(1, "sent"), (2, "started"), (32, "interrupted"), (600, "failed")]]
    assert not any("timed_out" in line for line in story.lines)


def test_an_rq_retry_is_due_after_its_interval_though_its_score_is_in_whole_seconds(tmp_path):
    story = Story(RQRecorder, tmp_path)
    story.tell(1, "app:1", "hset", "rq:job:x", "created_at", "then", "retries_left", 1, "retry_intervals", "[5]")
    story.tell(1, "app:1", "rpush", "rq:queue:default", "x")
    story.tell(2, "w:1", "hset", "rq:job:x", "status", "started", "worker_name", "w")
    story.tell(3.75, "w:1", "zadd", "rq:scheduled:default", 8, "x")
    story.jobs(4)

    assert [line["eta"] for line in story.lines if "eta" in line] == [8.75]
