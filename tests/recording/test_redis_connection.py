"""The recorders against a real Redis that goes away, is outrun, or refuses them."""

import argparse
import json
import time

import pytest
import redis

from queuelab_site.cli import main
from queuelab_site.recording import redis_monitor
from queuelab_site.recording.bullmq import BullMQRecorder
from queuelab_site.recording.rq import RQRecorder
from queuelab_site.recording.session import Session
from queuelab_site.recording.writer import Writer
from tests.deployment.services import Redis

pytestmark = pytest.mark.slow


@pytest.fixture
def server():
    server = Redis()
    server.client = redis.Redis.from_url(server.url)
    yield server
    server.client.close()
    server.stop()


def _record(kind, server, folder, *steps):
    """Each step runs after one of the recorder's rounds, and again after the next if it returns False."""
    steps = list(steps)

    class Stepped(Session):
        def connected(self, complete_until=None):
            super().connected(complete_until)
            if not steps:
                self.stop()
            elif steps[0](self.writer.counts) is not False:
                steps.pop(0)

    writer = Writer(folder / "recording.jsonl", "test")
    Stepped(server.url, writer, 120).run(kind(server.url, argparse.Namespace(prefix=None)))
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
        for job in ids:
            for kind in ("added", "waiting"):
                server.client.xadd("bull:mail:events", {"event": kind, "jobId": job}, maxlen=100, approximate=False)

    steps = lambda _: add([0]), lambda counts: counts["task-sent"] == 1, lambda _: add(range(1, jobs))
    kinds = [line["type"] for line in _record(BullMQRecorder, server, tmp_path, *steps)]

    assert ("queuelab-gap" in kinds, kinds.count("task-sent")) == (has_gap, 51 if has_gap else jobs)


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
