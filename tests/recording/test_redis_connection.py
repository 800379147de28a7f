"""The recorders against a real Redis that goes away, is outrun, or refuses them."""

import argparse
import io
import json
import time
from contextlib import redirect_stderr
from threading import Thread

import pytest
import redis

from queuelab_site.cli import main
from queuelab_site.recording import redis_monitor
from queuelab_site.recording.bullmq import BullMQRecorder
from queuelab_site.recording.bullmq import recorder as bullmq
from queuelab_site.recording.rq import RQRecorder
from queuelab_site.recording.session import Session
from queuelab_site.recording.writer import Writer
from tests.deployment.services import Redis, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def server():
    server = Redis()
    server.client = redis.Redis.from_url(server.url)
    yield server
    server.client.close()
    server.stop()


def _record(kind, server, folder, *steps, query=""):
    """Each step runs after one of the recorder's rounds, and again after the next if it returns False."""
    steps = list(steps)

    class Stepped(Session):
        def connected(self, complete_until=None, has_resumed=False):
            super().connected(complete_until, has_resumed)
            if not steps:
                self.stop()
            elif steps[0](self.writer.counts) is not False:
                steps.pop(0)

    writer = Writer(folder / "recording.jsonl", "test")
    Stepped(server.url, writer, 120).run(kind(server.url + query, argparse.Namespace(prefix=None)))
    assert not steps
    return [json.loads(line) for line in writer.path.read_text().splitlines()]


@pytest.mark.parametrize("trouble", ["closed", "behind"])
def test_a_monitor_that_is_cut_off_or_lags_marks_a_gap_and_goes_on(server, tmp_path, monkeypatch, trouble):
    monkeypatch.setattr(redis_monitor, "MAX_LAG_SECONDS", 1)

    def disturb(_):
        if trouble == "closed":
            server.client.client_kill_filter(_type="normal", skipme=True)
        else:
            server.client.eval("for n = 1, 200000 do redis.call('hget', 'other', n) end", 0)
            time.sleep(1.1)

    def enqueue(counts):
        server.client.rpush("rq:queue:default", f"job {time.time()}")
        return counts["task-sent"] > 0

    lines = _record(RQRecorder, server, tmp_path, disturb, lambda counts: counts["queuelab-gap"] > 0, enqueue)

    gap, sent = (next(line for line in lines if line["type"] == kind) for kind in ("queuelab-gap", "task-sent"))
    assert gap["timestamp"] < gap["until"] < sent["timestamp"] + 0.1


@pytest.mark.parametrize(("jobs", "has_gap"), [(20, False), (300, True)])
def test_events_that_bullmq_trims_before_they_are_read_are_a_gap(server, tmp_path, jobs, has_gap):
    def add(ids):
        _add_jobs(server, ids, maxlen=100, approximate=False)

    steps = lambda _: add([0]), lambda counts: counts["task-sent"] == 1, lambda _: add(range(1, jobs))
    kinds = [line["type"] for line in _record(BullMQRecorder, server, tmp_path, *steps)]

    assert ("queuelab-gap" in kinds, kinds.count("task-sent")) == (has_gap, 51 if has_gap else jobs)


def _add_jobs(server, ids, **options):
    with server.client.pipeline() as pipeline:
        for job in ids:
            for kind in ("added", "waiting"):
                pipeline.xadd("bull:mail:events", {"event": kind, "jobId": job}, **options)
        pipeline.execute()


def test_events_that_bullmq_trims_just_after_they_are_read_are_no_gap(server, tmp_path):
    def add(*ids):
        time.sleep(0.002)  # So that the ids of the stream do not show that nothing lies between.
        _add_jobs(server, ids, maxlen=100, approximate=False)

    class Outrun(BullMQRecorder):
        def _lookups(self, events):
            if events and events[0].job_id == b"2":
                add(*range(3, 52))
            return super()._lookups(events)

    steps = lambda _: add(1), lambda counts: counts["task-sent"] == 1, lambda _: add(2), lambda n: n["task-sent"] == 51

    assert "queuelab-gap" not in [line["type"] for line in _record(Outrun, server, tmp_path, *steps)]


@pytest.mark.parametrize("seconds", [60, 0])
def test_the_end_reads_the_events_that_bullmq_still_has_or_marks_them(server, tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(bullmq, "_BATCH", 10)
    monkeypatch.setattr(bullmq, "CATCH_UP_SECONDS", seconds)
    steps = lambda _: _add_jobs(server, [1]), lambda n: n["task-sent"] == 1, lambda _: _add_jobs(server, range(2, 101))

    kinds = [line["type"] for line in _record(BullMQRecorder, server, tmp_path, *steps)]

    assert ("queuelab-gap" in kinds, kinds.count("task-sent")) == ((False, 100) if seconds else (True, 11))


def test_only_the_ids_that_bullmq_counts_are_stored_whatever_the_address_says_of_replies(server, tmp_path):
    steps = lambda _: _add_jobs(server, [7, "0412345678", "ann@example.com"]), lambda counts: counts["task-sent"] == 3

    text = json.dumps(_record(BullMQRecorder, server, tmp_path, *steps, query="?decode_responses=true&protocol=3"))

    assert [each for each in ("mail:7", "0412345678", "ann@") if each in text] == ["mail:7"]


@pytest.mark.parametrize("has_restarted", [False, True])
def test_a_lost_connection_is_no_gap_while_bullmq_still_has_the_events(server, tmp_path, has_restarted):
    def disturb(_):
        if has_restarted:
            server.stop()
            server.start()
        server.client.client_kill_filter(_type="normal", skipme=True)
        _add_jobs(server, [2])

    steps = lambda _: _add_jobs(server, [1]), lambda n: n["task-sent"] == 1, disturb, lambda n: n["task-sent"] == 2
    lines = _record(BullMQRecorder, server, tmp_path, *steps)

    assert any(line["type"] == "queuelab-gap" for line in lines) == has_restarted


def test_a_redis_that_is_busy_for_a_while_leaves_a_gap_and_does_not_end_the_recording(server, tmp_path):
    def kill_the_script_once_it_has_been_met():
        wait_for(lambda: "connection is lost" in said.getvalue())
        server.client.script_kill()

    def begin_a_script(_):
        server.client.config_set("lua-time-limit", 1)
        script.send_command("EVAL", "while true do end", 0)
        killer.start()

    script, killer = (
        server.client.connection_pool.make_connection(),
        Thread(target=kill_the_script_once_it_has_been_met),
    )
    with redirect_stderr(io.StringIO()) as said:
        lines = _record(RQRecorder, server, tmp_path, begin_a_script, lambda counts: counts["queuelab-gap"] > 0)
    killer.join()
    script.disconnect()

    assert "BUSY" in said.getvalue()
    assert all(line["settings"].get("has_jobs", True) for line in lines if "settings" in line)


def test_a_warm_up_lasts_until_its_first_questions_are_answered(server, tmp_path, monkeypatch):
    """Or Sidekiq's jobs would be taken from a copy of a queue whose length is not known yet."""
    monkeypatch.setattr(redis_monitor, "MAX_LAG_SECONDS", 100)
    monkeypatch.setattr(redis_monitor, "_TICK_SECONDS", 0.002)
    story = []

    class Slow(RQRecorder):
        warm_up_seconds = 0.01

        def tick(self):
            if not story:
                time.sleep(0.02)
                server.client.eval("for n = 1, 10000 do redis.call('hget', 'other', n) end", 0)
                story.append("asked")
                self.ask([("LLEN", "queue")], lambda _: story.append("answered"))

        def begin(self):
            story.append("begun")

    _record(Slow, server, tmp_path)

    assert story == ["asked", "answered", "begun"]


def test_a_monitor_that_is_withdrawn_leaves_a_gap_to_the_end(server, tmp_path):
    class Withdrawn(RQRecorder):
        def listen(self, session):
            if session.started:
                session.stop()
            super().listen(session)

    def withdraw(_):
        server.client.execute_command("ACL", "SETUSER", "default", "-monitor")
        server.client.client_kill_filter(_type="normal", skipme=True)

    *_, gap, end = _record(Withdrawn, server, tmp_path, withdraw)

    assert (gap["type"], gap["until"]) == ("queuelab-gap", end["timestamp"])


@pytest.mark.parametrize(
    ("system", "command", "words"),
    [
        ("rq", ("REPLICAOF", "127.0.0.1", "{port}"), "this Redis is a replica"),
        ("bullmq", ("ACL", "SETUSER", "default", "-scan"), "Redis refused a command"),
        ("sidekiq", ("CONFIG", "SET", "requirepass", "other"), "cannot record redis://127.0.0.1"),
    ],
)
def test_a_refusal_is_explained(server, tmp_path, capsys, system, command, words):
    server.client.execute_command(*(each.format(port=server.port) for each in command))

    assert main(["record", f"--{system}", server.url, "--for", "5s", "--out", str(tmp_path / "out.jsonl")]) == 1
    assert words in capsys.readouterr().err
