"""Which worker gets a job: the first in line, or the first to poll."""

import pytest

from engine.kernel.codes import Logged
from tests.engine.simulating import Run, ends, metrics, trace

BACKING_OFF = {"delivery": {"poll": 128}, "platform": {"poll_backoff": True}}


def takers(scenario, policy, replication=0):
    log = Run(scenario, policy, replication, logged=True).log
    return log["worker"][log["what"] == Logged.DELIVERED].tolist()


def choosing(choice, **platform):
    return {"platform": {"worker_choice": choice} | platform}


@pytest.mark.parametrize(("choice", "expected"), [("round_robin", [0, 1, 2]), ("longest_waiting", [2, 1, 0])])
def test_workers_line_up_as_they_finish(choice, expected):
    scenario = trace((0, 5), (0, 3), (0, 1), *[(10, 1)] * 3, pools=[{"workers": 3}])
    assert takers(scenario, choosing(choice)) == [0, 1, 2, *expected]


@pytest.mark.parametrize(
    ("choice", "rules", "expected"),
    [
        ("longest_waiting", {}, [0, 1, 0, 1]),
        ("longest_waiting_slot", {}, [0, 0, 1, 1]),
        ("longest_waiting_slot", {"delivery": {"prefetch": 1}}, [0, 1, 0, 1]),
        ("longest_waiting_slot", {"queues": {"other": {"delivery": {"poll": 1}}}}, [0, 1, 0, 1]),
    ],
)
def test_a_worker_has_one_place_in_line_or_one_for_each_slot(choice, rules, expected):
    job_types = [{"name": "job"}, {"name": "rare", "queue": "other"}]
    scenario = trace(*[(0, 9, 0, "job")] * 4, job_types=job_types, pools=[{"workers": 2, "concurrency": 2}])
    assert takers(scenario, choosing(choice) | rules) == expected


@pytest.mark.parametrize(("at", "earlier_job"), [(108.9, 0), (110, 1), (111.9, 1), (113, 0)])
def test_a_wait_that_times_out_begins_again_at_the_back(at, earlier_job):
    """One worker waits from 100 s to a tick between 109 and 110 s. The other does all that 3 s later."""
    scenario = trace((0, 100), (0, 103), (at, 1), pools=[{"workers": 2}])
    for replication in range(10):
        workers = takers(scenario, choosing("longest_waiting", wait_timeout=10), replication)
        assert workers[2] == workers[earlier_job]


@pytest.mark.parametrize(("timeout", "expected"), [(None, {0}), (1, {0, 1, 2})])
def test_only_waits_that_time_out_deal_differently_in_each_replication(timeout, expected):
    scenario, policy = trace((0, 1), pools=[{"workers": 3}]), choosing("longest_waiting", wait_timeout=timeout)
    assert {takers(scenario, policy, replication)[0] for replication in range(20)} == expected
    assert Run(scenario, policy).setup.has_chance == bool(timeout)


def test_workers_that_poll_are_not_in_line():
    scenario = trace((0, 1), (0, 3), (12, 1), pools=[{"workers": 2}])
    assert ends(scenario, choosing("longest_waiting") | {"delivery": {"poll": 10}}) == [1, 3, 14]


@pytest.mark.parametrize(("at", "found"), [(2, 2), (2.5, 4), (9, 16), (65, 128), (129, 256), (257, 384)])
def test_polls_slow_down_after_a_job_until_they_take_the_whole_interval(at, found):
    assert ends(trace((0, 1), (at, 1)), BACKING_OFF) == [1, found + 1]


def test_the_worker_that_had_the_last_job_takes_a_burst():
    scenario = trace(*((at, 0.25) for at in (0, 1, 2, 3)), pools=[{"workers": 3}])
    assert takers(scenario, BACKING_OFF) == [0, 0, 0, 0]
    assert ends(scenario, BACKING_OFF) == [0.25, 1.5, 2.75, 4]


def test_a_poller_that_backs_off_begins_anywhere_in_a_full_wait():
    runs = [Run(trace((0.001, 0)), BACKING_OFF, replication) for replication in range(40)]
    found = [run.metrics["makespan"] for run in runs]
    assert min(found) < 20 < 108 < max(found) < 128
    assert runs[0].setup.has_chance


def test_each_hasty_poll_that_finds_nothing_is_counted():
    """At 1, 2, 4 and 8 s. As with any poll, one in the run's last instant is not."""
    assert metrics(trace((0, 1), (9, 1)), BACKING_OFF).empty_polls == 4
