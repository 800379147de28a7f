"""What `record` does for every system: its input, its file, its messages and its upload."""

import errno
import json
import socket

import pytest

from experiments.models import ApiToken, Trace, TraceImport
from queuelab_site.cli import main
from queuelab_site.commands import recording
from queuelab_site.recording.addresses import redacted, shown
from queuelab_site.recording.celery.losses import LossDetector
from queuelab_site.recording.session import Recorder
from queuelab_site.recording.writer import WriteError, Writer


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


class Jobs(Recorder):
    count = 20

    def record(self, session):
        session.connected()
        for number in range(self.count):
            job = {"uuid": str(number), "name": "mail", "runtime": 0.5}
            for kind, after in (("task-sent", 0), ("task-started", 0.25), ("task-succeeded", 0.75)):
                session.writer.event(job | {"type": kind, "timestamp": 1_700_000_000 + number + after})


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_recorder", lambda system, url, options: Jobs(url, options))
    return lambda *flags: main(["record", "--celery", "redis://x", "--out", str(tmp_path / "monday.jsonl"), *flags])


@pytest.fixture
def token(transactional_db, django_user_model, monkeypatch):
    monkeypatch.setenv("QUEUELAB_TOKEN", ApiToken.issue(django_user_model.objects.create(username="ann"), "test")[1])


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--celery"], 2, "give its address after the flag, or in QUEUELAB_RECORD_URL"),
        (["--celery", "sqs://key:s3cret@"], 2, "must start with redis://"),
        (["--celery", "redis://:s3cret@127.0.0.1:{port}", "--for", "soon"], 2, "--for: must be a time above 0"),
        (["--celery", "redis://:s3cret@127.0.0.1:{port}", "--for", "0"], 2, "--for: must be a time above 0"),
        (["--celery", "redis://:s3cret/x@127.0.0.1:{port}"], 2, "--celery: "),
        (["--celery", "redis://:s3cret@127.0.0.1:{port}/first"], 2, "--celery: "),
        (["--celery", "redis://:s3cret@127.0.0.1:{port}"], 1, "cannot record redis://127.0.0.1:"),
        (["--celery", "amqp://ann:s3cret@127.0.0.1:{port}//"], 1, "cannot record amqp://127.0.0.1:"),
        (["--rq", "redis://:s3cret@127.0.0.1:{port}/first"], 2, "--rq: must end in the number of Redis's database"),
        (["--bullmq", "redis://:s3cret@127.0.0.1:{port}?colour=red"], 2, "--bullmq: has a parameter that is not"),
        (["--rq", "redis://:s3cret@127.0.0.1:{port}", "--prefix", "a"], 2, "--prefix: is only for --celery, --sidekiq"),
        (["--rq", "redis://:s3cret@127.0.0.1:{port}", "--enable-events"], 2, "--enable-events: is only for --celery"),
    ],
)
def test_a_mistake_is_named_without_the_password_and_leaves_no_file(
    tmp_path, capsys, closed_port, arguments, code, words
):
    arguments = [each.format(port=closed_port) for each in arguments]

    assert main(["record", *arguments, "--out", str(tmp_path / "out.jsonl")]) == code

    said = capsys.readouterr().err
    assert words in said
    assert "s3cret" not in said
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "url",
    [
        "redis://:s3cret@db:1/0",
        "redis://ann:s3cret@1@db:1/0",
        "redis://ann:a/s3cret?#@db:1/0",
        "redis://:%733cret@db:1/0",
        "redis://db:1/0?password=s3cret",
    ],
)
def test_no_form_of_a_password_is_shown(url):
    assert shown(url) == "redis://db:1/0"
    assert redacted(f"{url} refused 's3cret'", url) == "redis://db:1/0 refused '***'"


def test_a_short_password_does_not_garble_messages():
    message = "cannot record redis://redis:6379"

    assert redacted(message, "redis://:redis@redis:6379") == message


def test_a_file_is_never_replaced(record, tmp_path, capsys):
    (tmp_path / "monday.jsonl").write_text("precious")

    assert record() == 2

    assert "exists" in capsys.readouterr().err
    assert (tmp_path / "monday.jsonl").read_text() == "precious"


def test_only_listed_fields_of_the_right_type_are_written_and_at_once(tmp_path):
    writer = Writer(tmp_path / "out", "celery")

    writer.event({"uuid": "1", "args": "(4111,)", "type": "task-sent", "name": {"a": 1}, "runtime": float("nan")})

    assert writer.path.read_text() == '{"type": "task-sent", "uuid": "1"}\n'
    writer.close()


def test_a_full_disk_is_not_taken_for_a_lost_connection(tmp_path, monkeypatch):
    def full(text):
        raise OSError(errno.ENOSPC, "No space left on device")

    writer = Writer(tmp_path / "out", "celery")
    monkeypatch.setattr(writer._file, "write", full)

    with pytest.raises(WriteError, match="No space left"):
        writer.begin(0)
    writer.close()


def heartbeats(*steps):
    """Each step is the clocks of the starts that come, and then a heartbeat's clock and count."""
    detector, found = LossDetector(), []
    for at, (starts, clock, processed) in enumerate(steps):
        for each in starts:
            detector.started(each)
        found.append(detector.heartbeat(at, clock, processed))
    return [each for each in found if each]


def test_starts_that_are_only_late_are_no_loss():
    batched = heartbeats(([], 10, 50), ([11], 20, 53), ([12, 13, 21], 30, 56), ([22, 23], 40, 56), ([], 50, 56))
    in_a_thread = heartbeats(([], 10, 0), ([], 20, 1), ([21], 30, 1), ([], 40, 1), ([], 50, 1))

    assert batched == in_a_thread == []


def test_each_loss_is_marked_once():
    steps = ([], 10, 0), ([11], 20, 3), ([21], 30, 4), ([], 40, 5), ([], 50, 5), ([], 60, 5)

    assert heartbeats(*steps) == [(0, 1), (2, 3)]


def test_an_upload_becomes_a_trace(record, token, live_server, capsys):
    assert record("--upload", live_server.url) == 0

    trace = Trace.objects.get()
    assert trace.name == "monday"
    assert f"Uploaded: {live_server.url}{trace.get_absolute_url()}" in capsys.readouterr().out


def test_a_large_upload_is_left_to_a_worker_that_is_yet_to_start(record, token, live_server, monkeypatch, capsys):
    monkeypatch.setattr("experiments.traces.receiving.SMALL_BYTES", 0)

    assert record("--upload", live_server.url) == 0

    assert "imports it when one starts" in capsys.readouterr().out
    assert TraceImport.objects.get().files == ["monday.jsonl"]


def test_a_wrong_token_is_refused_before_recording(record, token, live_server, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("QUEUELAB_TOKEN", "wrong")

    assert record("--upload", live_server.url) == 2

    assert "does not accept the token" in capsys.readouterr().err
    assert not (tmp_path / "monday.jsonl").exists()


def test_a_failed_upload_keeps_the_file(record, token, live_server, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("QUEUELAB_MAX_TRACE_MB", "1")
    monkeypatch.setattr(Jobs, "count", 5000)

    assert record("--upload", live_server.url) == 1

    assert "monday.jsonl is kept" in capsys.readouterr().err
    assert json.loads((tmp_path / "monday.jsonl").read_text().splitlines()[-1])["type"] == "queuelab-end"
