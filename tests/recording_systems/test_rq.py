from tests.importing.settings import settings_of
from tests.recording_systems.checks import (
    assert_agrees_with_the_application,
    facts,
    field,
    imported,
    kinds,
    of_type,
    wait_for_attempts,
)


def test_every_attempt_and_the_settings_are_recorded(application):
    app = application("rq")
    app.send({"name": "Mail", "label": "before", "queue": "later"})
    for _ in range(2):
        app.start_worker("high", "default")
    app.wait_until_idle(2)
    app.start_recording()
    private = {"description": "secret text", "job_id": "secret-customer", "result_ttl": 0}
    pieces = [{"name": "Thumbnail", "label": f"t{n}", "seconds": 0.5 * n, "queue": "later"} for n in range(2)]
    app.send(
        {"name": "Mail", "label": "private", "options": private, "then": {"name": "Mail", "label": "follower"}},
        {"name": "Mail", "label": "late", "delay": 1},
        {"name": "Charge", "label": "recovers", "fails": 2, "options": {"retry": {"max": 2, "interval": [0, 1]}}},
        {"name": "Charge", "label": "slow", "seconds": 60, "queue": "high", "options": {"job_timeout": 5}},
        {"name": "Charge", "label": "easy", "options": {"retry": {"max": 2, "interval": [0, 1]}}},
        {"name": "Report", "label": "sum", "after": pieces},
    )
    app.start_worker("later")
    wait_for_attempts(app, 12)
    app.wait_until_idle(3)
    app.stop_recording()

    assert_agrees_with_the_application(app)
    recovered = max(of_type(app, "Charge"), key=len)
    assert kinds(recovered) == ["sent", "started", "retried"] * 2 + ["sent", "started", "succeeded"]
    assert [event["retries"] for event in recovered[::3]] == [0, 1, 2]
    assert recovered[4]["timestamp"] < recovered[6]["eta"] <= recovered[6]["timestamp"] + 1.001
    assert [line["type"] for line in app.lines() if line.get("timed_out")] == ["task-failed"]
    [report], (first, last) = of_type(app, "Report"), of_type(app, "Thumbnail")
    assert field(report, "parent_id") == last[0]["uuid"]
    assert field(first, "group") == field(last, "group") is not None
    assert sum(field(events, "parent_id") in app.jobs() for events in of_type(app, "Mail")) == 1
    found = facts(app)
    assert (found["pools.default+high.queues"], found["pools.default+high.workers"]) == (["high", "default"], 2)
    assert found["policy.types.rq_app.Charge.retry"] == {"max_attempts": 3, "curve": "list", "delays": [0, 1]}
    assert found["policy.timeout"] == 180
    assert field(report, "hostname") in settings_of(app.recording).hosts["default+high"]
    experiment = imported(app)
    [today], pools = experiment["policies"], experiment["scenario"]["pools"]
    assert (today["name"], today["preset"], today["timeout"]) == ("today", "rq", 180)
    assert today["types"]["rq_app.Charge"]["retry"].items() >= found["policy.types.rq_app.Charge.retry"].items()
    assert {pool["name"]: pool["workers"] for pool in pools} == {"default+high": 2, "later": 1}
