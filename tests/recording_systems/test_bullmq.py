import json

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


def _wait_until_done(app, *queues):
    wait_for(lambda: not any(app.redis.llen(f"bull:{queue}:active") for queue in queues))


def test_every_attempt_and_its_options_are_recorded(application):
    app = application("bullmq")
    app.send({"name": "Mail", "label": "before", "queue": "mail"})
    for _ in range(2):
        app.start_worker("default", json.dumps({"concurrency": 2}))
    app.wait_until_idle(2)
    app.start_recording()
    retries = {"attempts": 3, "backoff": {"type": "exponential", "delay": 200}, "priority": 2}
    pieces = [{"name": "Thumbnail", "label": f"t{n}", "seconds": 0.3 + n} for n in range(2)]
    app.send(
        *(
            {"name": "Mail", "label": f"m{n}", "queue": "mail", "options": {"removeOnComplete": True}}
            for n in range(14)
        ),
        {"name": "Charge", "label": "recovers", "fails": 2, "seconds": 0.2, "options": retries | {"jobId": "secret"}},
        {"name": "Charge", "label": "dies", "fails": 3, "options": retries},
        {"name": "Report", "label": "sum", "after": pieces},
    )
    app.start_worker("mail", json.dumps({"concurrency": 5}))
    wait_for_attempts(app, 24)
    _wait_until_done(app, "default", "mail")
    app.stop_recording()

    assert_agrees_with_the_application(app)
    recovered = next(events for events in of_type(app, "Charge") if "succeeded" in kinds(events))
    assert kinds(recovered) == ["sent", "started", "retried"] * 2 + ["sent", "started", "succeeded"]
    # The worker adds the backoff to a time within the attempt.
    assert recovered[4]["timestamp"] + 0.398 < recovered[6]["eta"] < recovered[6]["timestamp"] + 0.402
    [report], pieces = of_type(app, "Report"), of_type(app, "Thumbnail")
    assert field(report, "parent_id") == max(pieces, key=lambda events: events[-1]["timestamp"])[0]["uuid"]
    assert field(pieces[0], "group") == field(pieces[1], "group") is not None
    found = facts(app)
    assert found["pools.default.workers"] == 2
    assert found["policy.types.Charge.retry"] == {"max_attempts": 3, "curve": "exponential", "base": 0.2}
    assert found["job_types.Charge.priority"] == 2


def test_the_settings_of_a_worker_are_read_off_its_keys(application):
    app = application("bullmq")
    app.start_recording()
    app.send({"name": "Report", "label": "long", "seconds": 600}, {"name": "Mail", "copies": 500})
    limiter = {"max": 3, "duration": 1000}
    options = {"concurrency": 5, "lockDuration": 200_000, "stalledInterval": 450_000, "limiter": limiter}
    app.start_worker("default", json.dumps(options))
    under = "policy.queues.default"
    wanted = {f"{under}.delivery.lease": 200, f"{under}.limits.rate": "3/1s", "pools.default.workers": 1}
    wait_for(lambda: {key: value for key, value in facts(app).items() if key in wanted} == wanted, pause=0.5)
    app.stop_recording()

    # It is counted from when the worker sent its command, which a busy machine runs later.
    assert 450 <= facts(app)[f"{under}.delivery.sweep"] < 540
    assert field(*of_type(app, "Report"), "hostname") in settings_of(app.recording).hosts["default"]


def test_a_stalled_job_is_interrupted_and_uses_no_attempt(application):
    app = application("bullmq")
    options = json.dumps({"lockDuration": 1000, "stalledInterval": 300})
    worker = app.start_worker("default", options)
    app.start_recording()
    app.send({"name": "Report", "label": "long", "seconds": 600})
    wait_for(lambda: app.lines("task-started"))
    app.kill(worker)
    app.start_worker("default", options)
    wait_for(lambda: len(app.lines("task-started")) >= 2)
    app.stop_recording()

    assert kinds(*app.jobs().values())[:4] == ["sent", "started", "interrupted", "started"]
