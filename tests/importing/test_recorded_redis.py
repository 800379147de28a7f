"""The settings of Sidekiq, BullMQ and RQ, as the experiment has them."""

import json

import pytest

import engine
from engine.importing.assembling import assemble
from engine.importing.facts import Basis, Findings
from engine.spec.errors import SpecError
from tests.importing.settings import settings_of


@pytest.fixture
def imported(tmp_path):
    def run(system, *reports):
        lines = [
            {"type": "queuelab-settings", "timestamp": 100 * n, "system": system, "settings": settings}
            for n, settings in enumerate([*reports, reports[-1]])
        ]
        (path := tmp_path / "recording.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        found, jobs = settings_of(path), Findings()
        jobs.add(("scenario", "jobs"), 10, "typed", Basis.TYPED)
        for name in reports[-1]["types"]:
            for key in ("rate", "duration"):
                jobs.add(("job_types", name, key), 1, "typed", Basis.TYPED)
        built = assemble([found, jobs])
        experiment = engine.parse(engine.Experiment, built.experiment)
        return experiment.scenario, built.experiment["policies"][0], " ".join(each.what for each in built.unknowns)

    return run


def _workers(count, *queues, **more):
    return [{"name": f"{queues[0]}{n}", "queues": queues, **more} for n in range(count)]


def test_sidekiq_retries_weights_and_polling(imported):
    settings = {
        "workers": _workers(3, "high", "low", concurrency=10, weights={"high": 3, "low": 0}),
        "types": {
            "Mail": {"queue": "high", "retry": 5, "retry_queue": "low"},
            "Once": {"queue": "low", "retry": False},
            "Usual": {"queue": "low", "retry": True},
            "Hour": {"queue": "low", "retry": True, "retry_for": 3600},
        },
        "retry_lag": 4.52,
        "counts": {"failures_counted": 9, "failures_seen": 2},
    }
    scenario, policy, unknown = imported("sidekiq", settings)

    assert [(pool.workers, pool.concurrency, list(pool.queues)) for pool in scenario.pools] == [
        (3, 10, ["high", "low"])
    ]
    assert (policy["preset"], policy["weights"], policy["retry"]) == ("sidekiq", {"high": 3, "low": 1}, {"tick": 9})
    # Seven waits add up to 2,520 s and eight to 4,976 s.
    assert {name: each["retry"] for name, each in policy["types"].items()} == {
        "Mail": {"max_attempts": 6, "queue": "low"},
        "Once": {"max_attempts": 1},
        "Hour": {"max_attempts": 9},
    }
    for words in ("are estimates", "last failure of Once", "at least 7 failures", "jobs of Usual leave"):
        assert words in unknown


@pytest.mark.parametrize(("first", "weights"), [({"a": 90, "b": 0}, None), ({"a": 61, "b": 30}, {"a": 2, "b": 1})])
def test_the_weights_of_sidekiq_6_come_from_its_fetches(imported, first, weights):
    settings = {"workers": _workers(1, "a", "b", concurrency=5), "types": {"Mail": {"queue": "a"}}}

    assert imported("sidekiq", settings | {"asked_first": [first]})[1].get("weights") == weights


def test_bullmq_backoff_locks_and_limits(imported):
    mail = {"queue": "mail", "attempts": 4, "backoff": "exponential", "delay": 2, "jitter": 0.25, "priority": 3}
    settings = {
        "workers": _workers(2, "mail") + _workers(1, "sync"),
        "types": {"send": mail, "pull": {"queue": "sync", "attempts": 2, "backoff": "custom", "varies": ["attempts"]}},
        "queues": {
            "mail": {"lock_duration": 4, "stalled_interval": 30, "limit": 100, "window": 60},
            "sync": {"lock_duration": 30, "has_limiter": True, "window": 1, "concurrency": 7},
        },
    }
    scenario, policy, unknown = imported("bullmq", settings)

    retry = {"max_attempts": 4, "curve": "exponential", "base": 2, "jitter": {"low": 0.75}}
    assert policy["types"] == {"send": {"retry": retry}, "pull": {"retry": {"max_attempts": 2}}}
    assert policy["queues"] == {
        "mail": {"delivery": {"lease": 4, "heartbeat": 2}, "limits": {"rate": "100/60s", "window": 60}},
        "sync": {"limits": {"concurrency": 7}},
    }
    assert {each.name: each.priority for each in scenario.job_types} == {"send": 3, "pull": 0}
    for words in ("held no job back", "backoff of pull", "pull differed in attempts", "concurrency of the workers"):
        assert words in unknown


def test_rq_takes_its_intervals_from_the_end_and_the_usual_number_of_workers(imported):
    job = {"queue": "a", "timeout": -1, "max_retries": 5, "intervals": [10, 30, 60]}
    reports = [
        {"workers": _workers(count, "a", "b", concurrency=1), "types": {"app.send": job}, "orders": [["b", "a"]]}
        for count in (4, 4, 9)
    ]
    scenario, policy, unknown = imported("rq", *reports)

    retry = {"max_attempts": 6, "curve": "list", "delays": [10, 10, 10, 30, 60]}
    assert policy["types"]["app.send"] == {"retry": retry, "timeout": "none"}
    assert (scenario.pools[0].workers, policy["platform"]) == (4, {"queue_choice": "round_robin"})
    assert "from 4 to 9 workers" in unknown


@pytest.mark.parametrize("system", ["sidekiq", "bullmq", "rq"])
def test_damaged_settings_are_named(imported, system):
    with pytest.raises(SpecError, match=r"damaged at workers\.0\.queues"):
        imported(system, {"workers": [{"name": "w", "queues": 3}], "types": {}, "queues": {}})
