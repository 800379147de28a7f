"""Settings that should change nothing, each added to random mixes that do not have it."""

import pytest

from tests.engine.random_specs import layers, mixed_case
from tests.engine.simulating import Run

MANY = 10**6
LIMITS = ("fleet_limits", "worker_limits", "key_limits", "refusals")
BY_KEY = ("keys", "key_limits", "refusals", "unique", "in_order", "fair_keys", "partitions")
SCALERS = ("scalers", "kubernetes", "horizon", "lambda_ramp")
FATE = ["arrived_us", "attempts", "ended_us", "state"]


def assert_same(case, other, but=()):
    first, second = Run(*case), Run(*other)
    assert first.jobs[FATE].tolist() == second.jobs[FATE].tolist()
    assert first.metrics | dict.fromkeys(but) == second.metrics | dict.fromkeys(but)


def drop(policy, table, *keys):
    for rules in layers(policy):
        for key in keys:
            (rules.get(table, {}) if table else rules).pop(key, None)


def added(table, name, **keys):
    return table | {name: table.get(name, {}) | keys}


def with_each(scenario, rows, **keys):
    return scenario | {rows: [each | keys for each in scenario[rows]]}


def case_with_fixed_leases(seed):
    """A type that has any setting of its own also learns an adaptive lease by itself."""
    scenario, policy = mixed_case(seed, without=["retry_queue"])
    for delivery in (rules.get("delivery", {}) for rules in layers(policy)):
        delivery |= {"lease": 3} if isinstance(delivery.get("lease"), dict) else {}
    return scenario, policy


def keyed_case(seed, count):
    """A rule by key moves countdowns into the broker, and a key's jobs into one batch, so there are neither."""
    scenario, policy = mixed_case(seed, without=(*BY_KEY, *LIMITS))
    drop(policy, "retry", "waits_in")
    drop(policy, "limits", "rate", "concurrency")
    return with_each(scenario, "job_types", keys={"count": count}), policy


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("per", ["fleet", "worker", "key"])
@pytest.mark.parametrize("limit", [{"rate": MANY, "burst": MANY}, {"rate": MANY, "window": 3}, {"concurrency": MANY}])
def test_a_limit_that_is_never_reached(limit, per, seed):
    scenario, policy = keyed_case(seed, 3)
    drop(policy, "limits", "burst")
    if per == "worker":
        drop(policy, None, "batch")
    # A worker polls apart for each queue on which it has a limit of its own.
    but = ["empty_polls"] * (per == "worker")
    assert_same((scenario, policy), (scenario, added(policy, "limits", per=per, **limit)), but)


@pytest.mark.parametrize("seed", range(20))
def test_keys_with_no_rule(seed):
    scenario, policy = mixed_case(seed, without=BY_KEY)
    keyed = with_each(scenario, "job_types", keys={"count": 3})
    assert_same((scenario, policy), (keyed, policy), but=["out_of_order"])


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("rule", [{"unique": {}}, {"unique": {"ttl": 9, "keep": "last"}}, {"in_order": True}])
def test_a_rule_by_key_where_no_two_jobs_share_one(rule, seed):
    scenario, policy = keyed_case(seed, 100 * MANY)
    assert_same((scenario, policy), (scenario, policy | rule))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("like", [None, "hpa", "keda", "lambda", "horizon"])
def test_a_scaler_with_no_room_to_move(like, seed):
    scenario, policy = mixed_case(seed, without=SCALERS)
    scenario["incidents"] = [each for each in scenario["incidents"] if each["kind"] != "resize"]
    policy.pop("autoscale", None)
    fixed = [{"pool": p["name"], "like": like, "min": p["workers"], "max": p["workers"]} for p in scenario["pools"]]
    # Its last ticks prolong a run in which a job is stranded, and with it the polls.
    assert_same((scenario, policy), (scenario, policy | {"autoscale": fixed}), but=["empty_polls"])


@pytest.mark.parametrize("seed", range(20))
def test_a_type_that_repeats_its_queues_settings(seed):
    scenario, policy = case_with_fixed_leases(seed)
    drop(policy, None, "queues", "types")
    own = {"timeout": policy.get("timeout"), "retry": {"max_attempts": policy["retry"]["max_attempts"]}}
    assert_same((scenario, policy), (scenario, policy | {"types": {"t0": own}}))


@pytest.mark.parametrize("seed", range(20))
def test_retries_sent_to_their_own_queue(seed):
    scenario, policy = case_with_fixed_leases(seed)
    drop(policy, "retry", "waits_in")
    queue = policy.get("routes", {}).get("t0", scenario["job_types"][0]["queue"])
    own = added(policy.get("types", {}).get("t0", {}), "retry", queue=queue)
    assert_same((scenario, policy), (scenario, added(policy, "types", t0=own)))


@pytest.mark.parametrize("seed", range(20))
def test_a_depth_that_is_never_reached(seed):
    scenario, policy = mixed_case(seed, without=["lifo_above"])
    drop(policy, None, "order")
    assert_same((scenario, policy), (scenario, policy | {"lifo_above": MANY}))


@pytest.mark.parametrize("seed", range(20))
def test_recycling_that_never_comes(seed):
    scenario, policy = mixed_case(seed, without=["recycling"])
    assert_same((scenario, policy), (with_each(scenario, "pools", recycle_after=MANY), policy))


@pytest.mark.parametrize("seed", range(20))
def test_connections_that_never_run_out(seed):
    scenario, policy = mixed_case(seed, without=["connections"])
    drop(policy, None, "batch")
    unlimited = with_each(scenario, "dependencies", capacity=None, overload="fail")
    assert_same((unlimited, policy), (with_each(scenario, "dependencies", capacity=MANY, overload="wait"), policy))


@pytest.mark.parametrize("seed", range(20))
def test_a_sweep_at_every_tick_and_heartbeats_that_outlast_the_run(seed):
    scenario, policy = mixed_case(seed, using=["late_ack"], without=["sweep", "sweeping_workers", "missed_heartbeats"])
    drop(policy, "delivery", "heartbeat")
    policy = added(policy, "delivery", heartbeat=1) | {"timeout": 20}
    drop(policy, None, "batch")
    assert_same((scenario, policy), (scenario, added(policy, "delivery", sweep=1e-6, renew_for=MANY)))
