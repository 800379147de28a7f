"""Why jobs were lost, and where their time went."""

import pytest

from engine.kernel.codes import Loss, Spent
from engine.results.causes import LOSS_CAUSES, PLACES, time_spent
from tests.engine.random_specs import mixed_case
from tests.engine.simulating import result, trace
from tests.sweeps import sweep

ONCE = {"max_attempts": 1}
CRASH = [{"kind": "crash", "at": 1}]
THREE = trace((0, 10), (0, 10), (0, 10))


def test_every_cause_and_place_has_words():
    assert list(LOSS_CAUSES) == list(Loss.names().values())
    assert list(PLACES) == list(Spent.names().values())


@pytest.mark.parametrize(
    ("scenario", "policy", "expected"),
    [
        (trace((0, 1, 9)), {}, {"errors": 1}),
        (trace((0, 9)), {"timeout": 1}, {"timeouts": 1}),
        (trace((0, 9), incidents=CRASH), {"retry": ONCE, "delivery": {"on": {"crash": "retry"}}}, {"crashes": 1}),
        (trace((0, 9)), {"retry": ONCE, "delivery": {"lease": 1}}, {"leases": 1}),
        (trace((0, 1, 2)), {"retry": {"budget": {"ratio": 0, "burst": 1}}}, {"retry_budget": 1}),
        (THREE, {"limits": {"max_queue": 1}}, {"queue_full": 1}),
        (THREE, {"limits": {"ttl": 5}}, {"expired": 2}),
        (THREE, {"limits": {"rate": "1/h", "burst": 1, "throttled": "drop"}}, {"throttled": 2}),
        (trace((0, 9), incidents=CRASH), {"delivery": {"ack": "early"}}, {"early_ack": 1}),
        (trace((0, 9), incidents=CRASH), {"delivery": {"on": {"crash": "abandon"}}}, {"discarded": 1}),
        (THREE | {"until": 15}, {}, {"unfinished": 2}),
    ],
)
def test_lost_jobs_by_cause(scenario, policy, expected):
    assert result(scenario, policy).cells[0].lost_by_cause == expected


@pytest.mark.parametrize("seed", sweep(range(100), usual=20))
def test_the_causes_add_up_to_the_lost_jobs(seed):
    cell = result(*mixed_case(seed, 400), replications=3).cells[0]
    assert sum(cell.lost_by_cause.values()) == pytest.approx(cell.metrics["lost"] or 0)


def steady(workers=4, rate=1, **job_type):
    return {"jobs": 4000, "job_types": [{"rate": rate} | job_type], "pools": [{"workers": workers}]}


EXPONENTIAL = {"dist": "exponential", "mean": 1}
POOLED = {"dependencies": [{"name": "db", "capacity": 1, "overload": "wait"}]}


@pytest.mark.parametrize(
    ("scenario", "policy", "place"),
    [
        (steady(1, 0.8), {}, "worker"),
        (steady(8, 2, duration={"dist": "lognormal", "p50": 0.3, "p95": 5}), {"delivery": {"prefetch": 8}}, "prefetch"),
        (steady(20), {"limits": {"rate": 1.1, "burst": 1}}, "limit"),
        (steady(20, 0.8), {"limits": {"concurrency": 1}}, "limit"),
        (steady(2), {"preset": "celery", "limits": {"rate": 0.55}}, "limit"),
        (steady(20, 0.8, keys={"count": 9}), {"limits": {"rate": 0.1, "burst": 1, "per": "key"}}, "limit"),
        (steady(20, 1.6, keys={"count": 2}), {"in_order": True}, "key"),
        (steady(20, duration=0.1), {"batch": {"size": 10, "wait": 60}}, "batch"),
        (steady(4, 0.2), {"delivery": {"poll": 20}}, "broker"),
        (steady(delay=30), {}, "delay"),
        (steady(fail_rate=0.3), {"retry": {"base": 30, "max_attempts": 30, "curve": "fixed"}}, "backoff"),
        (steady(fail_rate=0.1), {"preset": "sqs", "retry": {"max_attempts": 30}}, "lease"),
        (steady(20, 0.8, dependency="db") | POOLED, {}, "connection"),
        (
            steady(20, dependency="api")
            | {"dependencies": [{"name": "api"}], "incidents": [{"kind": "outage", "at": 100, "duration": 900}]},
            {"retry": {"max_attempts": 999}, "breaker": {"window": 5, "cooldown": 60}},
            "breaker",
        ),
    ],
)
def test_the_time_goes_where_the_scenario_puts_it_and_adds_up_to_the_latency(scenario, policy, place):
    cell = result(scenario, policy, replications=30).cells[0]
    spent = time_spent(cell)
    assert max(spent.keys() - {"running"}, key=spent.get) == place
    assert sum(spent.values()) == pytest.approx(cell.metrics["latency_mean"], rel=0.15)


def test_an_idle_pool_that_serves_another_queue_is_no_free_worker():
    job_types = [{"name": "a", "queue": "a", "rate": 0.8}, {"name": "b", "queue": "b", "rate": 0.01}]
    pools = [{"name": "a", "queues": ["a"]}, {"name": "b", "queues": ["b"], "workers": 9}]
    cell = result({"jobs": 4000, "job_types": job_types, "pools": pools}, replications=10).cells[0]
    assert time_spent(cell, "a").keys() == {"worker", "running"}


def test_bursts_on_the_minute_are_not_missed():
    scenario = {"duration": "1h", "job_types": [{"every": "1m", "burst": 10}]}
    spent = time_spent(result(scenario, replications=20).cells[0])
    assert spent == pytest.approx({"worker": 4.5, "running": 1}, rel=0.2)
