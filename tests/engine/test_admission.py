"""Stories of settings by job type, of limits, and of dependencies that refuse or keep callers waiting."""

import pytest

from tests.engine.simulating import ends, metrics, result, trace


def at_once(count, duration=1, at=0, **scenario):
    return trace(*[(at, duration)] * count, **scenario)


def calling(count, dependency, duration=1, at=0, **job_type):
    more = {"job_types": [{"dependency": "api"} | job_type], "dependencies": [{"name": "api"} | dependency]}
    return at_once(count, duration, at, pools=[{"workers": 10}], **more)


TWO_TYPES = trace(*((0, 1, 0, name) for name in "aaabbb"), pools=[{"workers": 6}])


def test_a_types_settings_lie_over_its_queues():
    scenario = trace((0, 5, 1, "a"), (0, 5, 1, "b"), (0, 5, 0, "c"), pools=[{"workers": 3}])
    policy = {
        "retry": {"curve": "fixed"},
        "queues": {"default": {"retry": {"base": 10}}},
        "types": {"a": {"retry": {"offset": 100}}, "c": {"timeout": 1}},
    }
    assert ends(scenario, policy) == [120, 20, None]


def test_retries_follow_their_new_queue():
    pools = [{"name": "main", "queues": ["default"]}, {"name": "slow", "queues": ["again"], "speed": 0.5}]
    policy = {"retry": {"curve": "fixed", "queue": "again"}, "queues": {"again": {"retry": {"base": 100}}}}
    assert ends(trace((0, 1, 2), pools=pools), policy) == [1 + 1 + 2 + 100 + 2]


def test_other_types_pass_one_that_is_at_its_limit():
    assert ends(TWO_TYPES, {"types": {"a": {"limits": {"rate": "6/min"}}}}) == [1, 11, 21, 1, 1, 1]


def test_a_type_with_its_own_rate_still_shares_its_queues_concurrency():
    policy = {"limits": {"concurrency": 2}, "types": {"a": {"limits": {"rate": 100, "burst": 3}}}}
    assert ends(TWO_TYPES, policy) == [1, 1, 2, 2, 3, 3]


def test_types_that_wait_for_a_shared_limit_still_take_turns():
    scenario = trace(*((n / 100, 1, 0, name) for n, name in enumerate("aaaaabbbc")), pools=[{"workers": 6}])
    policy = {"order": "fair", "limits": {"concurrency": 1}, "types": {"c": {"limits": {"concurrency": 5}}}}
    assert ends(scenario, policy)[:8] == [1, 2, 4, 6, 8, 3, 5, 7]


def test_a_type_can_be_exempt_from_its_queues_limit():
    policy = {"limits": {"concurrency": 1}, "types": {"b": {"limits": {"concurrency": "none"}}}}
    assert ends(TWO_TYPES, policy) == [1, 2, 3, 1, 1, 1]


def test_each_worker_can_have_the_rate():
    scenario = at_once(6, pools=[{"workers": 2}])
    assert ends(scenario, {"limits": {"rate": "1/min", "per": "worker"}}) == [1, 1, 61, 61, 121, 121]


def test_celery_gives_each_type_the_rate():
    policy = {"preset": "celery", "limits": {"rate": "6/min"}}
    assert ends(TWO_TYPES | {"pools": [{"concurrency": 6}]}, policy) == [1, 11, 21, 1, 11, 21]


def test_a_worker_at_one_queues_concurrency_serves_its_other_queues():
    job_types = [{"name": name, "queue": name} for name in "ab"]
    scenario = TWO_TYPES | {"job_types": job_types, "pools": [{"concurrency": 4}]}
    assert ends(scenario, {"queues": {"a": {"limits": {"concurrency": 1, "per": "worker"}}}}) == [1, 2, 3, 1, 1, 1]


@pytest.mark.parametrize(("start", "expected"), [("clock", [8, 8, 11, 11, 21]), ("first_use", [8, 8, 18, 18, 28])])
def test_a_window_allows_its_quota_at_once(start, expected):
    limits = {"rate": "2/10s", "window": 10, "window_start": start}
    assert ends(at_once(5, at=7, pools=[{"workers": 5}]), {"limits": limits}) == expected


def test_a_refusal_takes_time_and_can_ask_again():
    scenario = at_once(2, 2.5, pools=[{"workers": 2}])
    limits = {"concurrency": 1, "throttled": "fail", "fail_after": 1}
    retry = {"curve": "fixed", "base": 10}
    assert ends(scenario, {"limits": limits, "retry": retry}) == [2.5, 13.5]
    assert ends(scenario, {"limits": limits | {"retry_for": 3}, "retry": retry}) == [2.5, 15.5]
    assert ends(scenario, {"limits": limits | {"retry_for": 4}, "retry": retry}) == [2.5, 5.5]


def test_a_batch_can_count_once():
    policy = {"batch": {"size": 3, "limited_as": "batch"}, "limits": {"concurrency": 1}}
    assert ends(at_once(6, pools=[{"workers": 2}]), policy) == [3, 3, 3, 6, 6, 6]


def test_a_batch_takes_what_its_workers_limit_allows():
    policy = {"batch": {"size": 9}, "limits": {"concurrency": 2, "per": "worker"}}
    assert ends(at_once(5, pools=[{"concurrency": 4}]), policy) == [2, 2, 4, 4, 5]


def test_a_worker_sends_one_part_full_batch_a_tick():
    policy = {"batch": {"size": 100, "flush": "clock", "wait": 10}, "delivery": {"prefetch": 1}}
    assert ends(at_once(5, 0, at=1, pools=[{"concurrency": 2}]), policy) == [10, 10, 20, 20, 30]


def test_retry_after_waits_for_the_next_window():
    scenario = calling(3, {"rate": "2/min", "window": "1m"}, at=10)
    assert ends(scenario, {"retry": {"max_attempts": 2}}) == [11, 11, None]
    assert ends(scenario, {"retry": {"max_attempts": 2, "obey_retry_after": True}}) == [11, 11, 61]


def test_a_call_takes_its_units_and_a_large_one_leaves_a_debt():
    obeys = {"retry": {"obey_retry_after": True, "base": 0}}
    assert ends(calling(3, {"rate": 10, "burst": 100}, units=40), obeys) == [1, 1, 3]
    assert ends(calling(2, {"rate": 10}, units=500), obeys) == [1, 51]


@pytest.mark.parametrize(
    ("wait", "timeout", "expected", "timeouts"),
    [(None, None, [10, 20, 30], 0), (10, None, [10, 20, None], 0), (None, 15, [10, None, None], 2)],
)
def test_calls_wait_in_turn_for_a_connection(wait, timeout, expected, timeouts):
    scenario = calling(3, {"capacity": 1, "overload": "wait", "wait": wait}, 10)
    policy = {"timeout": timeout, "retry": {"max_attempts": 1}}
    assert ends(scenario, policy) == expected
    assert metrics(scenario, policy).timeouts == timeouts


def test_a_crash_frees_its_workers_connections():
    scenario = calling(2, {"capacity": 1, "overload": "wait"}, 10)
    assert ends(scenario | {"incidents": [{"kind": "crash", "at": 3, "count": 1}]}) == [23, 13]


def pooled(rate, slots, **scenario):
    job_type = {"rate": rate, "dependency": "db", "keys": {"count": 1}}
    dependency = {"name": "db", "capacity": 2, "overload": "wait"}
    return {
        "duration": "2h",
        "job_types": [job_type],
        "dependencies": [dependency],
        "pools": [{"workers": slots}],
    } | scenario


def test_jobs_that_wait_for_a_connection_have_not_recovered():
    slowdown = [{"kind": "slowdown", "at": "20m", "duration": "5m", "factor": 3}]
    few, many = (metrics(pooled(1.8, slots, incidents=slowdown)).recovery for slots in (2, 1000))
    assert many == pytest.approx(few, rel=0.01)
    assert few > 600


@pytest.mark.parametrize(
    ("rates", "policy"),
    [
        ((1.5, 2.2), {}),
        ((0.5, 1.9), {"limits": {"rate": 1, "window": 60, "throttled": "fail"}}),
        ((0.3, 1.2), {"limits": {"concurrency": 1, "per": "key", "throttled": "fail"}}),
    ],
)
def test_jobs_that_pile_up_for_a_connection_or_after_refusals_are_an_overload(rates, policy):
    retry = {"max_attempts": "unlimited", "curve": "fixed", "base": 30, "obey_retry_after": True}
    cells = [result(pooled(rate, 2000), policy | {"retry": retry}, replications=5).cells[0] for rate in rates]
    assert [cell.overloaded for cell in cells] == [False, True]


def test_a_cron_burst_before_an_incident_is_not_the_usual_backlog():
    steady, hourly = {"name": "steady", "rate": 1}, {"name": "hourly", "cron": "30 * * * *", "burst": 1000}
    scenario = {
        "duration": "80m",
        "pools": [{"workers": 4}],
        "incidents": [{"kind": "stall", "at": "40m", "duration": "10m"}],
    }
    without, found = (metrics(scenario | {"job_types": types}).recovery for types in ([steady], [steady, hourly]))
    assert found == pytest.approx(without, rel=0.1)


ORDERED = [{"preset": "kafka", "partitions": {"count": 2}}, {"in_order": True, "batch": {"size": 10, "wait": 2}}]


def half_an_outage(**dependency):
    return {
        "duration": 300,
        "job_types": [{"rate": 5, "duration": 0.1, "dependency": "db", "keys": {"count": 4}}],
        "pools": [{"workers": 2}],
        "dependencies": [{"name": "db"} | dependency],
        "incidents": [{"kind": "outage", "at": 60, "duration": 60, "share": 0.5}],
    }


@pytest.mark.parametrize("policy", ORDERED)
def test_an_ordered_batch_stops_at_a_refused_call_whether_or_not_connections_are_pooled(policy):
    pooled, plain = (metrics(half_an_outage(capacity=100, overload=each), policy) for each in ("wait", "fail"))
    assert pooled == plain


@pytest.mark.parametrize("policy", ORDERED)
def test_a_wait_for_a_connection_keeps_the_order(policy):
    found = metrics(half_an_outage(capacity=1, overload="wait", wait=0.5), policy)
    assert found.retries > 0
    assert found.out_of_order == 0


@pytest.mark.parametrize(
    ("job_type", "at"),
    [
        ({"rate": 1, "duration": 0.7, "profile": {"period": "24h", "factors": [0.5] * 9 + [2, 2] + [0.5] * 13}}, "58h"),
        ({"every": "1d", "burst": 1000, "duration": 0.7}, 86_460),
    ],
)
def test_a_harmless_incident_during_a_usual_backlog_needs_no_recovery(job_type, at):
    incident = {"kind": "slowdown", "pool": "workers", "at": at, "duration": 1, "factor": 1.0001}
    assert metrics({"duration": "4d", "job_types": [job_type], "incidents": [incident]}, {}).recovery < 1


@pytest.mark.parametrize("at", [9000, 12_600, 29_280, 29_400, 58_200])
def test_hourly_bursts_do_not_hide_the_backlog_of_an_incident(at):
    steady, hourly = {"rate": 5, "duration": 0.1}, {"name": "hourly", "every": "1h", "burst": 2000, "duration": 0.1}
    incident = {"kind": "slowdown", "pool": "workers", "at": at, "duration": 300, "factor": 20}
    alone, beside = (
        metrics({"duration": "18h", "job_types": types, "incidents": [incident]}, {}).recovery
        for types in ([steady], [steady, hourly])
    )
    assert alone > 200
    assert beside == pytest.approx(alone, rel=0.05)


@pytest.mark.parametrize(("rate", "served"), [(5, 5), (1, 1), ("20/min", 20), ("30/h", 1)])
def test_a_dependency_allows_a_seconds_worth_at_once_or_a_minutes_if_it_is_slower(rate, served):
    api = {"job_types": [{"dependency": "api"}], "dependencies": [{"name": "api", "rate": rate}]}
    scenario = trace(*[(0, 1)] * 30, pools=[{"workers": 30}], **api)
    assert metrics(scenario, {"retry": {"max_attempts": 1}}).done == served


def test_a_stall_that_meets_the_same_state_takes_as_long_to_recover_from():
    job_types = [{"name": "w", "every": 1, "duration": 1}, {"name": "c", "every": "5m", "burst": 360, "duration": 1}]
    for at in range(450, 15_000, 300):
        stall = {"kind": "stall", "at": at, "duration": 60}
        scenario = {"duration": at + 900, "job_types": job_types, "pools": [{"workers": 5}], "incidents": [stall]}
        assert metrics(scenario, {}).recovery == 9, at
