from tests.engine.simulating import ends, metrics, trace


def hit(scenario, kind, at, **keys):
    return scenario | {"incidents": [*scenario.get("incidents", []), {"kind": kind, "at": at} | keys]}


def test_a_slowdown_stretches_the_attempts_that_start_in_it():
    scenario = trace((0, 2), (2, 2), (10, 2))
    assert ends(hit(scenario, "slowdown", 1, duration=9, factor=3)) == [2, 8, 12]
    assert ends(hit(hit(scenario, "slowdown", 1, duration=9, factor=3), "slowdown", 2, duration=1, factor=0.5))[1] == 5


def test_a_stall_hands_nothing_out():
    assert ends(hit(trace((0, 2), (1, 1)), "stall", 1, duration=9)) == [2, 11]


def test_a_crash_hits_the_lowest_numbered_workers_or_one_by_number():
    scenario = trace((0, 10), (0, 10), pools=[{"workers": 2}])
    assert ends(hit(scenario, "crash", 1, count=1)) == [16, 10]
    assert ends(hit(scenario, "crash", 1, worker=1)) == [10, 16]


def test_a_deploy_drains_restarts_and_hands_back_without_using_an_attempt():
    scenario, once = trace((0, 10), (2, 1)), {"retry": {"max_attempts": 1}}
    assert ends(hit(scenario, "deploy", 1), once) == [10, 16]
    assert ends(hit(scenario, "deploy", 1, grace=3), once) == [20, 10]
    assert metrics(hit(scenario, "deploy", 1, grace=3)).crashes == 0


def test_new_workers_work_at_once_and_leaving_ones_finish_first():
    scenario = trace((0, 10), (0, 10), (0, 10), (0, 10))
    assert ends(hit(hit(scenario, "resize", 2, workers=2), "resize", 3, workers=1)) == [10, 12, 20, 30]
    assert metrics(hit(hit(scenario, "resize", 2, workers=2), "resize", 3, workers=1)).worker_seconds == 40
    assert ends(hit(hit(scenario, "resize", 1, workers=0), "resize", 2, workers=1)) == [10, 12, 22, 32]


def test_a_partitioned_worker_is_heard_only_when_it_ends():
    scenario = hit(trace((0, 10), pools=[{"workers": 2}]), "partition", 5, duration=60, count=1)
    assert ends(scenario) == [65]
    found = metrics(scenario, {"delivery": {"lease": 30, "heartbeat": 8}})
    assert (found.latency_max, found.duplicates, found.wasted_seconds) == (40, 1, 10)


def test_heartbeats_sent_in_a_short_partition_arrive_in_time():
    scenario = hit(trace((0, 100), pools=[{"workers": 2}]), "partition", 5, duration=25, count=1)
    assert metrics(scenario, {"delivery": {"lease": 30, "heartbeat": 8}}).attempts == 1


def test_a_cancel_fails_the_running_attempt_alone():
    assert ends(hit(trace((0, 10)), "cancel", 4, job=0)) == [15]
    assert ends(hit(trace((0, 3), (0, 3)), "cancel", 1, job=0), {"batch": {"size": 2}}) == [9, 6]


def test_an_injected_job_can_have_its_own_duration_and_attempts():
    found = metrics(hit({"job_types": [{"poison_rate": 1}]}, "inject", 0, duration=7, max_attempts=2))
    assert (found.attempts, found.makespan) == (2, 15)


def test_recovery_runs_until_the_ready_jobs_are_back_in_their_earlier_range():
    scenario = {"duration": 100, "job_types": [{"rate": 1, "arrivals": "constant", "duration": 0.5}]}
    assert metrics(hit(scenario, "stall", 10, duration=10)).recovery == 9.5
    assert metrics(hit(scenario, "stall", 10, duration=60)).recovery is None


SCALE = {"min": 1, "max": 10, "target": 10, "interval": 15, "startup": 5}


def test_the_autoscaler_adds_workers_after_their_start_up():
    scenario = hit({"job_types": [{"duration": 10}]}, "inject", 0, count=100)
    found = metrics(scenario, {"autoscale": SCALE | {"stabilize": 300}})
    assert (found.makespan, found.worker_seconds) == (120, 15 + 10 * 105)
    assert metrics(scenario, {"autoscale": SCALE}).makespan > 200


def test_the_autoscaler_starts_from_no_workers_on_the_tick_at_which_a_job_arrives():
    assert ends(trace((45, 1), pools=[{"workers": 0}]), {"autoscale": SCALE | {"min": 0}}) == [51]


def test_the_highest_numbered_worker_leaves_busy_or_not():
    scenario = trace((0, 1), (0, 100), pools=[{"workers": 2}])
    assert ends(scenario, {"autoscale": SCALE}) == [1, 100]
    for rule, crashes in ("requeue", 0), ("crash", 1):
        found = metrics(scenario, {"autoscale": SCALE | {"grace": 10}, "delivery": {"on": {"deploy": rule}}})
        assert (found.latency_max, found.crashes) == (125, crashes)


def test_a_crash_hits_a_worker_that_is_leaving():
    scenario = hit(hit(trace((0, 100), (0, 100), pools=[{"workers": 2}]), "resize", 1, workers=1), "crash", 8)
    assert metrics(scenario).crashes == 2


def test_a_pools_grace_stops_the_jobs_of_a_deploy_or_a_resize():
    scenario = trace((0, 10), (0, 10), pools=[{"workers": 2, "grace": 3}])
    assert ends(hit(scenario, "resize", 1, workers=1)) == [10, 20]
    assert ends(hit(scenario, "deploy", 1)) == [19, 19]
    assert ends(hit(scenario, "deploy", 1, grace=20)) == [10, 10]


def test_jobs_that_are_not_measured_count_only_by_what_they_do_to_the_others():
    found = metrics(hit(trace((1, 1)), "inject", 0, count=3, duration=2, measured=False))
    assert (found.jobs, found.done, found.lost, found.wait_max) == (1, 1, 0, 5)
