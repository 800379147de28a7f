"""Stories of workers that stop, restart, fall silent or take turns."""

import pytest

from tests.engine.simulating import Run, ends, metrics, trace

ONE_LONG_TWO_HELD = ((0, 60), (1, 1), (1, 1))
HOLDS = {"prefetch": 2, "lease": 500}


def stopped(how, grace):
    """The worker that has the jobs is stopped at 10 s. Another has come at 5 s."""
    pools = [{"name": "old", "restart": 1000}, {"name": "new", "workers": 0}]
    incidents = [{"kind": "resize", "at": 5, "pool": "new", "workers": 1}]
    scale = {"pool": "old", "min": 0, "max": 1, "interval": 10, "signal": "ready", "grace": grace, "startup": 1000}
    if how == "deploy":
        incidents.append({"kind": "deploy", "at": 10, "pool": "old", "grace": grace})
    return trace(*ONE_LONG_TWO_HELD, pools=pools, incidents=incidents), {
        "autoscale": None if how == "deploy" else scale
    }


@pytest.mark.parametrize("how", ["deploy", "scale-down"])
@pytest.mark.parametrize(
    ("grace", "running", "release", "expected"),
    [
        (None, "requeue", "at_once", [60, 11, 12]),
        (None, "crash", "at_exit", [60, 61, 62]),
        (20, "requeue", "at_once", [90, 11, 12]),
        (20, "requeue", "at_exit", [90, 91, 92]),
        (20, "error", "at_once", [91, 11, 12]),
        (20, "crash", "at_once", [560, 11, 12]),
        (20, "crash", "at_exit", [560, 561, 562]),
    ],
)
def test_deploys_and_scale_downs_stop_a_worker_alike(how, grace, running, release, expected):
    scenario, policy = stopped(how, grace)
    assert ends(scenario, policy | {"delivery": HOLDS | {"release": release, "on": {"deploy": running}}}) == expected


@pytest.mark.parametrize(("place", "expected"), [("back", [27, 17]), ("front", [17, 27])])
def test_a_job_that_comes_back_can_keep_its_place(place, expected):
    scenario = trace((0, 10), (1, 10), incidents=[{"kind": "crash", "at": 2}])
    assert ends(scenario, {"delivery": {"requeue_at": place}}) == expected


@pytest.mark.parametrize(("when_due", "expected"), [("start", [11, 10, 12]), ("requeue", [12, 10, 11])])
def test_a_job_that_a_worker_held_until_due_can_rejoin_the_queue(when_due, expected):
    scenario = trace((0, 1, 0, "late"), (0, 10, 0, "now"), (1, 1, 0, "now"), job_types=[{"name": "late", "delay": 5}])
    assert ends(scenario, {"retry": {"waits_in": "worker", "when_due": when_due}}) == expected


def test_an_abandoned_job_is_lost_unless_it_has_a_lease():
    scenario = trace((0, 10), incidents=[{"kind": "crash", "at": 2}])
    assert metrics(scenario, {"delivery": {"on": {"crash": "abandon"}}}).dropped == 1
    assert ends(scenario, {"delivery": {"on": {"crash": "abandon"}, "lease": 60}}) == [70]


def test_a_worker_recycles_without_interrupting_a_job():
    scenario = trace((0, 1), (0, 5), (0, 1), pools=[{"concurrency": 2, "recycle_after": 2, "restart": 60}])
    assert ends(scenario) == [1, 5, 66]
    assert (metrics(scenario).crashes, metrics(scenario).retries) == (0, 0)
    assert ends(scenario, {"platform": {"recycles": "slot"}}) == [1, 5, 6]


def test_a_late_acknowledgement_can_be_refused():
    scenario, policy = trace((0, 7), pools=[{"workers": 3}]), {"retry": {"max_attempts": 3}}
    assert ends(scenario, policy | {"delivery": {"lease": 5}}) == [7]
    found = metrics(scenario, policy | {"delivery": {"lease": 5, "late_ack": "refuse"}})
    assert (found.dead, found.attempts) == (1, 3)


def test_a_consumer_timeout_returns_all_that_its_worker_holds():
    scenario = {"incidents": [{"kind": "inject", "at": 0, "count": 10_000}], "pools": [{"workers": 2}]}
    found = metrics(scenario, {"preset": "rabbitmq-quorum"})
    assert (found.lost, found.makespan) == (0, pytest.approx(5000, rel=0.01))


def test_a_recycled_slot_is_back_in_a_second_unless_told_otherwise():
    scenario, policy = trace((0, 1), (0, 1), pools=[{"recycle_after": 1}]), {"preset": "celery"}
    assert ends(scenario, policy) == [1, 3]
    assert ends(scenario | {"pools": [{"recycle_after": 1, "restart": 5}]}, policy) == [1, 7]


def test_heartbeats_can_run_out():
    scenario, delivery = trace((0, 100), pools=[{"workers": 2}]), {"lease": 10, "heartbeat": 5}
    duplicates = [metrics(scenario, {"delivery": delivery | {"renew_for": time}}).duplicates for time in (89, 90)]
    assert duplicates == [1, 0]


def test_a_blocking_attempt_costs_its_neighbour_the_lease_too():
    job_types = [{"name": "calm"}, {"name": "spin", "blocking_rate": 1}]
    policy = {"delivery": {"lease": 10, "heartbeat": 5, "on": {"expiry": "dead"}}}
    for spins, expected in (20, [None, None]), (7, [100, 8]):
        scenario = trace((0, 100, 0, "calm"), (1, spins, 0, "spin"), job_types=job_types, pools=[{"concurrency": 2}])
        assert ends(scenario, policy) == expected


@pytest.mark.parametrize("renewals", [{}, {"renew_for": 100}])
@pytest.mark.parametrize(("spins", "end"), [(8, 60), (9.5, None)])
def test_a_heartbeat_that_was_heard_late_counts_from_then(renewals, spins, end):
    """That of second 5 goes out at 8, so the lease lasts until 18."""
    job_types = [{"name": "calm"}, {"name": "spin", "blocking_rate": 1}]
    rows = (0, 60, 0, "calm"), (4, 4, 0, "spin"), (9, spins, 0, "spin")
    policy = {"delivery": {"lease": 10, "heartbeat": 5, "on": {"expiry": "dead"}} | renewals}
    assert ends(trace(*rows, job_types=job_types, pools=[{"concurrency": 2}]), policy)[0] == end


def test_a_sweep_returns_all_of_a_crashs_jobs_together_at_a_random_time():
    scenario = trace((0, 10), (0.001, 10), pools=[{"concurrency": 2}], incidents=[{"kind": "crash", "at": 2}])
    runs = [Run(scenario, {"delivery": {"lease": 30, "sweep": 60}}, replication) for replication in range(40)]
    times = [{*(run.jobs["ended_us"] / 1e6).tolist()} for run in runs]
    assert all(len(each) == 1 for each in times)
    assert 40 <= min(map(min, times)) < 50 < 90 < max(map(max, times)) < 100.001


def test_a_slot_that_always_polls_starts_one_job_an_interval():
    done = ends(trace(*[(0, 0.1)] * 4), {"delivery": {"poll": 2, "poll_when_busy": True}})
    assert [end - done[0] for end in done] == pytest.approx([0, 2, 4, 6])


def test_queues_can_be_taken_in_turn():
    scenario = trace(*((0, 1, 0, name) for name in "aaabbc"), job_types=[{"name": n, "queue": n} for n in "abc"])
    assert ends(scenario, {"platform": {"queue_choice": "round_robin"}}) == [1, 4, 6, 2, 5, 3]


@pytest.mark.parametrize(
    ("action", "slots", "expected"), [("dead", 1, [None, 6, 7]), ("dead", 2, [None, 1, 2]), ("retry", 1, [None, 3, 4])]
)
def test_a_slot_rests_after_a_hard_timeout(action, slots, expected):
    policy = {"timeout": 2, "retry": {"max_attempts": 1}, "delivery": {"on": {"timeout": action}}}
    scenario = trace((0, 9), (0, 1), (0, 1), pools=[{"concurrency": slots}])
    assert ends(scenario, policy | {"platform": {"timeout_restart": 3}}) == expected


def test_a_slot_does_not_rest_after_an_error():
    policy = {"timeout": 2, "delivery": {"on": {"timeout": "dead", "error": "dead"}}}
    assert ends(trace((0, 1, 1), (0, 1)), policy | {"platform": {"timeout_restart": 3}}) == [None, 2]


def test_a_deep_queue_serves_its_newest_job():
    assert ends(trace(*((at / 10, 1) for at in range(6))), {"lifo_above": 3}) == [1, 4, 5, 6, 3, 2]


@pytest.mark.parametrize(("limited_at", "expected"), [("start", [5, 5.5, 7.5, 9.5]), ("receipt", [5, 5.5, 6, 6.5])])
def test_jobs_that_pass_a_workers_rate_limit_while_its_slot_is_busy_start_close_together(limited_at, expected):
    policy = {"limits": {"rate": 0.5, "per": "worker"}, "delivery": {"prefetch": 4}}
    jobs = trace((0, 5), (0, 0.5), (0, 0.5), (0, 0.5))
    assert ends(jobs, policy | {"platform": {"rate_limited_at": limited_at}}) == expected
