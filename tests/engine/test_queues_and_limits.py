"""Several queues and pools, limits, budgets, dependencies and breakers."""

import pytest

from tests.engine.simulating import Run, ends, metrics, result, trace

TWO_QUEUES = [{"name": "a", "queue": "first"}, {"name": "b", "queue": "second"}]
BAB = trace((0, 1, 0, "b"), (0, 1, 0, "a"), (0, 1, 0, "b"), job_types=TWO_QUEUES)


def backlog(count, workers=10, **scenario):
    return {"pools": [{"workers": workers}], "incidents": [{"kind": "inject", "at": 0, "count": count}]} | scenario


def calling(scenario, *incidents, **dependency):
    scenario = {"job_types": [{"dependency": "api"}]} | scenario
    return scenario | {
        "dependencies": [{"name": "api"} | dependency],
        "incidents": [*scenario.get("incidents", []), *incidents],
    }


def test_a_pool_takes_from_its_first_queue_that_has_a_job():
    assert ends(BAB) == [2, 1, 3]
    assert ends(BAB, {"pools": [{"queues": ["second", "first"]}]}) == [1, 3, 2]
    assert ends(BAB, {"routes": {"b": "first"}}) == [1, 2, 3]


def test_pools_pick_in_listed_order():
    assert ends(trace((0, 4), pools=[{"name": "slow"}, {"name": "fast", "speed": 4}])) == [4]


@pytest.mark.parametrize("queues", [2, 20])
def test_weights_share_the_slots_in_proportion(queues):
    job_types = [{"name": f"t{n}", "queue": f"q{n}"} for n in range(queues)]
    incidents = [{"kind": "inject", "at": 0, "type": f"t{n}", "count": 20_000} for n in range(0, queues, queues // 2)]
    cell = result({"job_types": job_types, "incidents": incidents, "until": 20_000}, {"weights": {"q0": 3}}).cells[0]
    assert cell.by_type["t0"]["done"] == pytest.approx(15_000, rel=0.015)


def test_fair_order_goes_on_after_the_type_last_served():
    rows = [(0, 1, 0, name) for name in "aaacb"]
    assert ends(trace(*rows, job_types=[{"name": name} for name in "abc"]), {"order": "fair"}) == [1, 4, 5, 3, 2]


def test_a_queue_overrides_the_policy_key_by_key():
    scenario = trace((0, 1, 2, "a"), (100, 1, 2, "b"), job_types=TWO_QUEUES)
    policy = {"retry": {"curve": "fixed", "base": 10}, "queues": {"second": {"retry": {"base": 3}}}}
    assert ends(scenario, policy) == [23, 109]


def test_results_by_type():
    by_type = result(BAB, replications=3).cells[0].by_type
    assert [(by_type[name]["done"], by_type[name]["latency_mean"], by_type[name]["wait_max"]) for name in "ab"] == [
        (1, 1, 0),
        (2, 2.5, 2),
    ]


def test_a_bounded_queue_drops_the_newest_arrivals_after_slots_have_picked():
    assert ends(trace(*[(0, 1)] * 4), {"limits": {"max_queue": 1}}) == [1, 2, None, None]


def test_a_bounded_queue_never_drops_a_retry():
    assert ends(trace((0, 1, 1), (1, 5)), {"limits": {"max_queue": 0}}) == [7, 6]


def test_a_job_past_its_ttl_is_dropped_when_its_turn_comes():
    found = metrics(backlog(10), {"limits": {"concurrency": 1, "ttl": 3}})
    assert (found.done, found.dropped, found.makespan) == (4, 6, 4)


def test_a_rate_limit_begins_full():
    assert ends(backlog(5), {"limits": {"rate": 2, "burst": 3}}) == [1, 1, 1, 1.5, 2]


def test_being_throttled_can_use_up_an_attempt():
    found = metrics(backlog(4), {"limits": {"concurrency": 1, "throttled": "fail"}, "retry": {"max_attempts": 2}})
    assert (found.done, found.dead, found.attempts) == (2, 2, 7)


def test_a_budget_allows_one_retry_for_every_ten_first_attempts():
    scenario = trace(*[(at * 10, 1, 1) for at in range(21)])
    found = metrics(scenario, {"retry": {"budget": {"ratio": 0.1, "burst": 1}}})
    assert (found.done, found.dead) == (3, 18)


def test_an_outage_refuses_the_calls_that_start_in_it():
    scenario = calling(trace((0, 1)), {"kind": "outage", "at": 0, "duration": 100}, fail_after=1)
    assert ends(scenario, {"retry": {"base": 10}}) == [155]
    assert ends(scenario, {"retry": {"base": 99}}) == [101]


def test_an_outage_can_hang_its_calls_or_hit_a_share():
    assert ends(calling(trace((5, 1)), {"kind": "outage", "at": 0, "duration": 100, "effect": "hang"})) == [102]
    scenario = calling(backlog(20_000), {"kind": "outage", "at": 0, "duration": "1d", "share": 0.3})
    assert metrics(scenario, {"retry": {"max_attempts": 1}}).dead == pytest.approx(6000, rel=0.04)


def test_a_call_beyond_capacity_or_rate_is_refused_and_takes_none():
    assert ends(calling(backlog(3), capacity=2)) == [1, 1, 2.05]
    assert ends(calling(backlog(3), rate=2)) == [1, 1, 2.05]


def test_calls_beyond_capacity_can_slow_down():
    assert ends(calling(backlog(4), capacity=2, overload="slow")) == [1, 1, 1.5, 2]


def test_a_slow_call_that_timed_out_keeps_its_place():
    scenario = calling(trace((0, 10), (5, 1), (10, 1)), capacity=1, overload="slow")
    assert ends(scenario, {"timeout": 3, "retry": {"max_attempts": 1}}) == [None, 7, 11]


STEADY = calling(
    {"jobs": 200, "job_types": [{"rate": 1, "arrivals": "constant", "duration": 0.5, "dependency": "api"}]}
    | {"pools": [{"workers": 4}]},
    {"kind": "outage", "at": 0, "duration": 100},
)
BREAKER = {"window": 5, "threshold": 1, "cooldown": 20}
THREE_TRIES = {"curve": "fixed", "max_attempts": 3}


def test_an_open_breaker_holds_jobs_and_lets_only_probes_through():
    found = metrics(STEADY, {"retry": THREE_TRIES, "breaker": BREAKER})
    assert (found.dead, found.attempts, found.unfinished) == (2, 207, 0)


def test_an_open_breaker_can_fail_jobs_at_once():
    found = metrics(STEADY, {"retry": THREE_TRIES, "breaker": BREAKER | {"when_open": "fail"}})
    assert found.dead >= 98
    assert found.wasted_seconds == pytest.approx(9 * 0.05)


@pytest.mark.parametrize("order", ["fifo", "lifo", "sjf", "priority", "fair"])
def test_a_breaker_holds_only_the_jobs_that_call_its_dependency(order):
    job_types = [{"name": "a", "dependency": "api"}, {"name": "b"}]
    scenario = calling(
        trace((0, 1, 0, "a"), (2, 1, 0, "b"), job_types=job_types), {"kind": "outage", "at": 0, "duration": 9}
    )
    assert ends(scenario, {"order": order, "breaker": {"window": 1, "cooldown": 50}}) == [51.05, 3]


def test_a_long_open_breaker_costs_no_polls_as_events():
    scenario = calling(trace((0, 1)), {"kind": "outage", "at": 0, "duration": 9})
    assert Run(scenario, {"breaker": {"window": 1, "cooldown": "3w"}, "delivery": {"poll": 1}}).events < 20
