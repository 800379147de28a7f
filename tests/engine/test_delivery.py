"""Leases, acknowledgements, prefetch, polling and batches."""

import pytest

from tests.engine.simulating import Run, ends, metrics, trace


def workers(count, **keys):
    return [{"workers": count} | keys]


def test_a_lease_shorter_than_the_job_runs_it_again():
    scenario = trace((0, 70), pools=workers(3))
    found = metrics(scenario, {"delivery": {"lease": 30}})
    assert (found.done, found.attempts, found.duplicates, found.makespan, found.wasted_seconds) == (1, 3, 2, 130, 140)
    assert metrics(scenario, {"delivery": {"lease": 30}, "retry": {"max_attempts": 2}}).dead == 1
    assert metrics(scenario, {"delivery": {"lease": 30, "max_redeliveries": 1}}).dead == 1
    assert metrics(scenario, {"delivery": {"lease": 30, "on": {"expiry": "dead"}}}).attempts == 1


@pytest.mark.parametrize("delivery", [{"lease": 70}, {"lease": 30, "heartbeat": 30}, {"lease": 30, "ack": "early"}])
def test_ways_to_keep_a_lease_from_ending(delivery):
    assert metrics(trace((0, 70), pools=workers(3)), {"delivery": delivery}).attempts == 1


def test_a_late_success_takes_the_job_out_of_the_queue():
    assert metrics(trace((0, 40)), {"delivery": {"lease": 30}}).attempts == 1


def test_the_failure_of_an_attempt_whose_lease_has_ended_changes_nothing():
    assert ends(trace((0, 40, 1), pools=workers(2)), {"delivery": {"lease": 30}}) == [70]


def test_failures_can_wait_out_the_lease():
    assert ends(trace((0, 1, 2)), {"delivery": {"lease": 30, "on": {"error": "lease"}}}) == [61]


def test_an_adaptive_lease_follows_recent_durations():
    scenario = trace((0, 5), (10, 5, 1))
    delivery = {"lease": {"factor": 3, "min": 1, "max": 100}, "on": {"error": "lease"}}
    assert ends(scenario, {"delivery": delivery}) == [5, 30]
    assert ends(trace((0, 5, 1)), {"delivery": delivery}) == [105]


@pytest.mark.parametrize(
    ("delivery", "expected"),
    [({}, 16), ({"lease": 30}, 40), ({"lease": 30, "heartbeat": 3}, 43), ({"on": {"crash": "dead"}}, None)],
)
def test_when_the_job_of_a_dead_worker_returns(delivery, expected):
    scenario = trace((0, 10), pools=workers(1, restart=2), incidents=[{"kind": "crash", "at": 4}])
    assert ends(scenario, {"delivery": delivery}) == [expected]


def test_an_early_acknowledgement_loses_the_running_job_but_not_the_held_one():
    scenario = trace((0, 10), (0, 1, 1), incidents=[{"kind": "crash", "at": 4}])
    found = metrics(scenario, {"delivery": {"ack": "early", "prefetch": 1}})
    assert (found.dropped, found.done, found.latency_max) == (1, 1, 13)


def test_a_bad_worker_costs_a_lease_until_it_is_ejected():
    scenario = trace(*[(at, 1) for at in (0, 20, 40, 60)], pools=workers(2, bad_workers=1))
    assert ends(scenario, {"delivery": {"lease": 10}}) == [11, 31, 51, 71]
    assert ends(scenario, {"delivery": {"lease": 10, "eject_after": 2}}) == [11, 31, 41, 61]
    assert ends(scenario, {"delivery": {"lease": 10, "eject_after": 2, "eject_for": 25}}) == [11, 31, 41, 71]
    assert ends(scenario) == [None, 21, None, 61]


def test_a_countdown_held_in_a_worker_outlives_its_lease_and_every_copy_runs():
    scenario = trace((0, 1), job_types=[{"delay": 100}], pools=workers(8))
    found = metrics(scenario, {"retry": {"waits_in": "worker"}, "delivery": {"lease": 30}})
    assert (found.attempts, found.duplicates, found.latency_max, found.wait_max) == (4, 3, 101, 0)


@pytest.mark.parametrize(("waits_in", "expected"), [("queue", [12, 2]), ("worker", [12, 2]), ("slot", [12, 13])])
def test_only_a_retry_that_sleeps_in_its_slot_blocks_it(waits_in, expected):
    assert ends(trace((0, 1, 1), (0, 1)), {"retry": {"base": 10, "waits_in": waits_in}}) == expected


def test_a_prefetched_job_waits_behind_a_long_one_while_its_lease_runs():
    scenario = trace((0, 10), (0, 1), (0, 1), (0, 1), pools=workers(2))
    assert ends(scenario, {"delivery": {"prefetch": 1}}) == [10, 1, 11, 2]
    assert ends(scenario, {"delivery": {"prefetch": 1, "lease": 5, "ack": "early"}}) == [10, 1, 6, 2]


def test_a_throttled_job_keeps_its_place_and_blocks_its_neighbours_out():
    job_types = [{"name": "slow", "queue": "slow"}, {"name": "fast", "queue": "fast"}]
    scenario = trace(*[(0, 1, 0, "slow")] * 3, (2, 1, 0, "fast"), job_types=job_types)
    throttled = {"queues": {"slow": {"limits": {"rate": 0.1}}}}
    assert [ends(scenario, throttled | {"delivery": {"prefetch": held}})[3] for held in (0, 2, 3)] == [3, 12, 3]


def test_a_worker_that_found_nothing_looks_again_after_the_poll():
    found = metrics(trace((0, 1), (7, 1)), {"delivery": {"poll": 5}})
    assert (found.latency_max, found.empty_polls) == (5, 2)


def test_idle_polls_heartbeats_and_ticks_cost_no_events():
    policy = {"delivery": {"poll": 1, "lease": 3, "heartbeat": 1}, "autoscale": {"min": 50, "max": 99, "interval": 1}}
    near, far = (Run(trace((0, 1, 1), pools=workers(50)), policy | {"retry": {"base": base}}) for base in ("1m", "5w"))
    assert near.events == far.events < 20
    assert far.metrics["empty_polls"] == pytest.approx(50 * 5 * 7 * 86_400, rel=1e-5)


BUS = trace(*[(at, 0) for at in (10, 20, 30, 50, 70)], pools=workers(1, overhead=1))


@pytest.mark.parametrize("prefetch", [0, 3])
@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        ({}, [11, 21, 31, 51, 71]),
        ({"flush": "full"}, [31, 31, 31, None, None]),
        ({"flush": "clock", "wait": 60}, [31, 31, 31, 61, 121]),
        ({"flush": "linger", "wait": 60}, [31, 31, 31, 111, 111]),
    ],
)
def test_when_a_batch_leaves(batch, expected, prefetch):
    assert ends(BUS, {"batch": {"size": 3} | batch, "delivery": {"prefetch": prefetch}}) == expected


def test_lingering_goes_by_the_oldest_job_under_any_order():
    assert ends(BUS, {"order": "lifo", "batch": {"size": 9, "wait": 15}}) == [26, 26, 46, 66, 86]


def test_a_poller_finds_a_clock_batch_that_it_just_missed():
    assert ends(trace((1, 0)), {"batch": {"size": 3, "flush": "clock", "wait": 10}, "delivery": {"poll": 7}}) == [14]


def test_with_prefetch_a_batch_fills_only_from_what_its_worker_holds():
    found = metrics(trace(*[(0, 1)] * 6), {"batch": {"size": 3, "flush": "full"}, "delivery": {"prefetch": 2}})
    assert (found.batches, found.unfinished) == (0, 6)


def test_a_batch_ends_together_and_may_fail_together():
    scenario = trace((0, 1, 1), (0, 2))
    assert ends(scenario, {"batch": {"size": 2}}) == [5, 3]
    assert ends(scenario, {"batch": {"size": 2, "on_failure": "batch"}}) == [7, 7]
    found = metrics(scenario, {"batch": {"size": 2}, "timeout": 2.5, "retry": {"max_attempts": 1}})
    assert (found.timeouts, found.wasted_seconds, found.batch_size_mean) == (2, 2.5, 2)


def test_an_outside_consumer_hides_a_job_for_its_lease_or_deletes_it():
    incidents = [
        {"kind": "inject", "at": 0, "count": 2, "max_attempts": 2},
        {"kind": "receive", "at": 1, "count": 5},
        {"kind": "delete", "at": 2, "job": 1},
        {"kind": "receive", "at": 5},
        {"kind": "receive", "at": 12},
    ]
    scenario, policy = {"pools": workers(0), "incidents": incidents}, {"delivery": {"lease": 10, "heartbeat": 1}}
    found = metrics(scenario, policy)
    assert ends(scenario, policy) == [None, 2]
    assert (found.dead, found.attempts, found.duplicates, found.makespan) == (1, 3, 0, 22)


def test_a_batch_lingers_from_the_end_of_a_held_countdown():
    policy = {"batch": {"size": 5, "wait": 5}, "retry": {"waits_in": "worker"}}
    assert ends(trace((0, 1), job_types=[{"delay": 10}]), policy) == [16]


def test_a_batch_waits_for_its_tokens_and_is_no_larger_than_the_limits_allow():
    scenario = trace(*[(0, 0)] * 6)
    assert ends(scenario, {"batch": {"size": 3}, "limits": {"rate": 1, "burst": 3}}) == [0, 0, 0, 3, 3, 3]
    assert metrics(scenario, {"batch": {"size": 5, "flush": "full"}, "limits": {"concurrency": 2}}).batches == 3


def test_an_early_acknowledgement_does_not_get_through_a_partition():
    incidents = [{"kind": "partition", "at": 1, "duration": 50}, {"kind": "resize", "at": 2, "workers": 2}]
    policy = {"delivery": {"ack": "early", "prefetch": 1, "lease": 10}}
    assert ends(trace((0, 5), (0, 1), incidents=incidents), policy) == [51, 11]


def test_a_backoff_after_a_crash_does_not_cut_a_held_countdown_short():
    scenario = trace((0, 1), job_types=[{"delay": 100}], incidents=[{"kind": "crash", "at": 1}])
    assert ends(scenario, {"retry": {"waits_in": "worker"}, "delivery": {"on": {"crash": "retry"}}}) == [101]
