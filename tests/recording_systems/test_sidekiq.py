import signal

import pytest

from engine.importing.recorded import read_settings
from engine.spec.trace import TraceMapping
from engine.traces.history import Outcome
from engine.traces.reading import read_traces
from tests.deployment.services import wait_for
from tests.recording_systems.checks import (
    assert_agrees_with_the_application,
    facts,
    field,
    kinds,
    of_type,
    wait_for_attempts,
)


def test_every_attempt_and_the_settings_are_recorded(application):
    app = application("sidekiq")
    app.start_worker("-c", "3", "-q", "default,4", "-q", "low,1")
    app.send(*({"name": "Thumbnail", "label": f"t{n}", "queue": "later", "seconds": 0.02} for n in range(30)))
    app.wait_until_idle(3)
    app.start_recording()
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
    assert 0.5 < retry["eta"] - retry["timestamp"] <= 10
    assert late[0]["timestamp"] + 0.3 < late[0]["eta"] <= late[1]["timestamp"]
    found, hosts = facts(app), read_settings(app.recording).hosts
    assert (found["pools.default+low.workers"], found["pools.default+low.concurrency"]) == (1, 3)
    assert found["policy.weights"]["default"] > 1.5 * found["policy.weights"]["low"]
    assert found["policy.types.Mail.retry.max_attempts"] == 5
    assert found["policy.types.Charge.retry.max_attempts"] == 1
    assert {field(events, "hostname") for events in of_type(app, "Mail")} == set(hosts["default+low"])


def test_a_follower_has_its_parent_and_a_shutdown_interrupts(application):
    app = application("sidekiq")
    worker = app.start_worker("-c", "1", "-t", "1")
    app.wait_until_idle(1)
    app.start_recording()
    app.send({"name": "Charge", "label": "first", "then": {"name": "Mail", "label": "second"}})
    wait_for_attempts(app, 2)
    app.send({"name": "Report", "label": "long", "seconds": 600, "fails": 1})
    wait_for((app.folder / "failed-long").exists)
    worker.send_signal(signal.SIGTERM)
    worker.wait()
    app.stop_recording()

    [charge], [mail], [report] = (of_type(app, name) for name in ("Charge", "Mail", "Report"))
    assert field(mail, "parent_id") == charge[0]["uuid"]
    assert sorted(kinds(report)) == ["interrupted", "sent", "sent", "started"]


def test_a_log_adds_the_failure_that_redis_does_not_show(application):
    app = application("sidekiq")
    with (log := app.folder / "sidekiq.log").open("w") as output:
        worker = app.start_worker("-c", "1", stdout=output)
    app.wait_until_idle(1)
    app.start_recording()
    app.send(*({"name": "Mail", "label": str(n), "fails": n, "options": {"retry": False}} for n in range(2)))
    wait_for_attempts(app, 2)
    app.wait_until_idle(1)
    app.stop_recording()
    worker.terminate()
    worker.wait()

    alone, joined = (read_traces([app.recording, *more], TraceMapping())[0] for more in ([], [log]))
    assert list(alone.history.attempts.outcome) == [Outcome.DONE, Outcome.DONE]
    assert list(joined.history.attempts.outcome) == [Outcome.DONE, Outcome.ERROR]
    assert any("last failure of Mail" in unknown.what for unknown in read_settings(app.recording).unknowns)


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
    assert any("refused MONITOR" in unknown.what for unknown in read_settings(app.recording).unknowns)
