import pytest

import engine
from engine.explain.advice import advise
from tests.engine.simulating import experiment, metrics, trace


def job_type(**keys):
    return {"jobs": 10, "job_types": [{"rate": 1} | keys]}


SCENARIO = job_type()


def advice(scenario, policy):
    return " ".join(problem.message for problem in advise(engine.plan(experiment(scenario, policy))))


def outage(**keys):
    incident = {"kind": "outage", "at": 0, "duration": 100} | keys
    return job_type(dependency="api") | {"dependencies": [{"name": "api"}], "incidents": [incident]}


@pytest.mark.parametrize(
    ("scenario", "clashing", "mended", "field"),
    [
        (trace((0, 70)), {"delivery": {"lease": 30}}, {"delivery": {"lease": 30, "heartbeat": 9}}, "delivery.lease"),
        (
            job_type(delay=99),
            {"delivery": {"lease": 30}, "retry": {"waits_in": "worker"}},
            {"retry": {}},
            "retry.waits_in",
        ),
        (SCENARIO, {"batch": {"size": 5}, "delivery": {"prefetch": 2}}, {"delivery": {"prefetch": 5}}, "batch.size"),
        (SCENARIO, {"batch": {"size": 5, "flush": "full"}}, {"batch": {"size": 5}}, "batch.flush"),
        (outage(), {}, {"retry": {"max_attempts": 8}}, "retry.max_attempts"),
        (outage(effect="hang"), {"timeout": 10}, {"timeout": 30}, "retry.max_attempts"),
        (SCENARIO, {"delivery": {"lease": 3, "prefetch": 3}}, {"delivery": {"lease": 3}}, "delivery.prefetch"),
        (
            SCENARIO,
            {"delivery": {"lease": {"min": 1}, "heartbeat": 5}},
            {"delivery": {"lease": {"min": 5}, "heartbeat": 5}},
            "delivery.heartbeat",
        ),
        (outage(), {}, {"retry": {"tick": 60}}, "retry.max_attempts"),
        (
            SCENARIO,
            {"batch": {"size": 5}, "limits": {"rate": 9}},
            {"limits": {"rate": 9, "throttled": "fail"}},
            "batch.size",
        ),
        (SCENARIO, {"preset": "sqs", "retry": {"base": 5}}, {"preset": "none"}, "retry.base"),
        (
            SCENARIO,
            {"delivery": {"lease": 5}, "retry": {"waits_in": "slot"}},
            {"delivery": {"lease": 5, "ack": "early"}},
            "retry.waits_in",
        ),
    ],
)
def test_clashing_settings_are_pointed_out_until_mended(scenario, clashing, mended, field):
    assert [problem.field for problem in advise(engine.plan(experiment(scenario, clashing)))] == [f"policies.0.{field}"]
    assert advise(engine.plan(experiment(scenario, clashing | mended))) == []


def test_an_outage_that_few_calls_meet_kills_no_job():
    assert advice(outage(share="2%"), {}) == ""
    assert "can die" in advice(outage(share="60%"), {})


def test_a_short_lease_on_the_only_attempt_kills_the_job():
    policy = {"retry": {"max_attempts": 1}, "delivery": {"lease": 30}}
    assert "given up for dead" in advice(trace((0, 40)), policy)
    assert metrics(trace((0, 40)), policy).dead == 1


def test_an_incident_after_the_last_job_is_pointed_out():
    assert "jobs stop arriving at about 10 s" in advice(outage(at=60), {})
    backlog = {"incidents": [{"kind": "inject", "at": 0, "count": 99}, {"kind": "crash", "at": 60}]}
    assert advice(SCENARIO | backlog, {}) == ""


def test_the_last_job_is_found_through_profiles_and_surges():
    stall = {"kind": "stall", "at": 60, "duration": 1}
    assert advice(job_type(profile={"period": 400, "factors": [0.1, 1.9]}) | {"incidents": [stall]}, {}) == ""
    surge = {"kind": "surge", "at": 0, "duration": 8, "factor": 5}
    assert "at about 2 s" in advice(SCENARIO | {"incidents": [surge, stall | {"at": 7}]}, {})


def test_an_outage_of_a_dependency_that_nothing_calls_is_pointed_out():
    assert "no job type calls api" in advice(outage() | SCENARIO, {})
