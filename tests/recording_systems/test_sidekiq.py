import signal
import time

import pytest

from engine.spec.trace import TraceMapping
from engine.traces.history import Outcome
from engine.traces.reading import read_traces
from tests.deployment.services import wait_for
from tests.importing.settings import settings_of
from tests.recording_systems.checks import (
    assert_agrees_with_the_application,
    facts,
    field,
    kinds,
    of_type,
    wait_for_attempts,
)


@pytest.fixture
def app(application):
    """Its waits never run out. If one did just as a job came, the recorder could not tell whether it had got it."""
    app = application("sidekiq")
    app.environment["FETCH_SECONDS"] = "3600"
    return app


def start_recording(app):
    """The idle threads then ask again, as they would have within 2 s."""
    app.start_recording()
    idle = [each["id"] for each in app.redis.client_list() if "b" in each["flags"]]
    for client in idle:
        app.redis.client_unblock(client)
    app.wait_until_idle(len(idle))


def test_every_attempt_and_the_settings_are_recorded(app):
    app.start_worker("-c", "3", "-q", "default,9", "-q", "low,1")
    app.send(*({"name": "Thumbnail", "label": f"t{n}", "queue": "later", "seconds": 0.02} for n in range(30)))
    app.wait_until_idle(3)
    start_recording(app)
    sending = time.time()
    app.send(
        *({"name": "Mail", "label": f"secret{n}", "seconds": 0.05, "options": {"retry": 4}} for n in range(60)),
        {"name": "Charge", "label": "dies", "fails": 1, "options": {"retry": 0, "jid": "secret@example.com"}},
        {"name": "Report", "label": "late", "delay": 0.5, "queue": "low"},
        {"name": "Report", "label": "recovers", "fails": 1, "queue": "low"},
    )
    app.start_worker("-c", "1", "-q", "later")
    wait_for_attempts(app, 93)
    for payload in wait_for(lambda: app.redis.zrange("retry", 0, -1) or (len(app.attempts()) == 94 and [b""])):
        app.redis.execute_command("EVAL", "redis.call('zadd', 'retry', 'xx', 0, ARGV[1])", 0, payload)  # No jitter.
    wait_for_attempts(app, 94)
    app.wait_until_idle(4)
    app.stop_recording()

    assert_agrees_with_the_application(app)
    recovered, late = sorted(of_type(app, "Report"), key=len, reverse=True)
    assert sorted(kinds(recovered)) == ["retried", "sent", "sent", "started", "started", "succeeded"]
    retry = next(event for event in recovered if event.get("retries") == 1)
    first_start = next(event["timestamp"] for event in recovered if event["type"] == "task-started")
    assert first_start + 1 < retry["eta"] <= retry["timestamp"] + 10  # 1 s, and up to 9 of jitter.
    assert sending + 0.5 < late[0]["eta"] <= late[1]["timestamp"]
    found, hosts = facts(app), settings_of(app.recording).hosts
    assert (found["pools.default+low.workers"], found["pools.default+low.concurrency"]) == (1, 3)
    assert found["policy.weights"]["default"] > 1.5 * found["policy.weights"]["low"]
    assert found["policy.types.Mail.retry.max_attempts"] == 5
    assert found["policy.types.Charge.retry.max_attempts"] == 1
    assert {field(events, "hostname") for events in of_type(app, "Mail")} == set(hosts["default+low"])


def test_a_follower_has_its_parent_and_a_shutdown_interrupts(app):
    worker = app.start_worker("-c", "1", "-t", "1")
    app.wait_until_idle(1)
    start_recording(app)
    for n in range(30):
        app.send({"name": "Charge", "label": f"first{n}", "then": {"name": "Mail", "label": f"second{n}"}})
        wait_for_attempts(app, 2 * n + 2)
    app.send({"name": "Report", "label": "long", "seconds": 600, "fails": 1})
    wait_for((app.folder / "failed-long").exists)
    worker.send_signal(signal.SIGTERM)
    worker.wait()
    app.stop_recording()

    charges, mails, [report] = (of_type(app, name) for name in ("Charge", "Mail", "Report"))
    # A parent is missed if its thread happens to enqueue on a connection that has never fetched.
    assert sum(field(mail, "parent_id") == charge[0]["uuid"] for charge, mail in zip(charges, mails, strict=True)) >= 27
    assert sorted(kinds(report)) == ["interrupted", "sent", "sent", "started"]


def test_a_log_adds_the_failure_that_redis_does_not_show(app):
    with (log := app.folder / "sidekiq.log").open("w") as output:
        worker = app.start_worker("-c", "1", "-t", "1", stdout=output)
    app.wait_until_idle(1)
    start_recording(app)
    app.send(*({"name": "Mail", "label": str(n), "fails": n, "options": {"retry": False}} for n in range(2)))
    wait_for_attempts(app, 2)
    app.wait_until_idle(1)
    app.stop_recording()
    worker.terminate()
    worker.wait()

    alone, joined = (read_traces([app.recording, *more], TraceMapping())[0] for more in ([], [log]))
    assert list(alone.history.attempts.outcome) == [Outcome.DONE, Outcome.DONE]
    assert list(joined.history.attempts.outcome) == [Outcome.DONE, Outcome.ERROR]
    assert any("last failure of Mail" in unknown.what for unknown in settings_of(app.recording).unknowns)


@pytest.mark.parametrize("system", ["sidekiq", "rq"])
def test_without_monitor_the_settings_are_still_recorded(application, system):
    app = application(system)
    app.start_worker(*(["-q", "other"] if system == "sidekiq" else ["other"]))
    app.send({"name": "Mail", "options": {"retry": 2 if system == "sidekiq" else {"max": 2}}})
    wait_for(lambda: app.redis.exists("processes", "rq:workers"))
    app.start_recording("-monitor")

    assert "refuses MONITOR" in app.stop_recording()
    found = {key.replace("rq_app.", ""): value for key, value in facts(app).items()}
    assert found["pools.other.workers"] == 1
    assert found["policy.types.Mail.retry.max_attempts"] == 3
    assert any("refused MONITOR" in unknown.what for unknown in settings_of(app.recording).unknowns)
