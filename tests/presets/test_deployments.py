"""What the real systems do under a limit, a backlog or a shutdown, with figures that can be checked on paper."""

import numpy as np
import pytest

from tests.engine.simulating import Run, ends, metrics, trace


def backlog(count, duration, pool, **job_type):
    incidents = [{"kind": "inject", "at": 0, "count": count}]
    return {"job_types": [{"duration": duration} | job_type], "pools": [pool], "incidents": incidents}


def test_celerys_rate_limit_counts_each_worker_and_so_overruns_an_api():
    api = {"dependencies": [{"name": "api", "rate": "30/min", "window": "1m"}]}
    scenario = backlog(120, 0.1, {"workers": 3}, dependency="api") | api
    assert metrics(scenario, {"preset": "celery", "limits": {"rate": "30/min"}}).retries > 50
    third = metrics(scenario, {"preset": "celery", "limits": {"rate": "10/min"}})
    assert (third.retries, third.latency_max) == (0, pytest.approx(240, rel=0.05))


def test_celerys_rate_limit_counts_each_task_type():
    scenario = trace((0, 1, 0, "a"), (0, 1, 0, "b"), (0, 1, 0, "a"), pools=[{"concurrency": 3}])
    assert ends(scenario, {"preset": "celery", "limits": {"rate": "1/min"}}) == [1, 1, 61]


def test_celery_takes_its_queues_in_turn_and_sidekiq_in_order():
    types = [{"name": "a", "queue": "a"}, {"name": "b", "queue": "b"}]
    scenario = trace((0, 1, 0, "a"), (0, 1, 0, "a"), (0, 1, 0, "b"), job_types=types)
    assert ends(scenario, {"preset": "celery"}) == [1, 3, 2]
    assert ends(scenario, {"preset": "sidekiq"}) == [1, 2, 3]


def test_celery_batches_flushes_one_prefetch_window_at_each_tick():
    policy = {"preset": "celery", "batch": {"size": 500, "flush": "clock", "wait": 5}}
    run = metrics(backlog(3200, 0.001, {"concurrency": 8}), policy)
    assert (run.batch_size_mean, run.throughput) == (32, pytest.approx(32 / 5, rel=0.02))


@pytest.mark.parametrize(("grace", "earliest", "latest"), [(20, 3601, 3705), (None, 95, 99)])
def test_celery_hands_back_prefetched_jobs_only_if_it_lives_to_exit(grace, earliest, latest):
    scenario = trace((0, 90), (1, 1), (1, 1), incidents=[{"kind": "deploy", "at": 10, "grace": grace}])
    assert all(earliest <= end <= latest for end in ends(scenario, {"preset": "celery"})[1:])


def test_sidekiq_hands_back_its_jobs_in_a_scale_down():
    scaler = {"max": 4, "target": 1, "signal": "ready", "grace": 25}
    run = metrics(backlog(4, 300, {"workers": 4}), {"preset": "sidekiq", "autoscale": scaler})
    assert (run.lost, run.crashes) == (0, 0)
    assert run.wasted_seconds > 100


def test_sidekiq_hands_back_to_the_front():
    scenario = trace((0, 50), (1, 50), pools=[{"restart": 0}], incidents=[{"kind": "deploy", "at": 5, "grace": 25}])
    assert ends(scenario, {"preset": "sidekiq"}) == [80, 130]


def test_lifeline_rescues_an_oban_job_that_still_runs():
    scenario = trace((0, "35m"), pools=[{"concurrency": 10}])
    assert metrics(scenario, {"preset": "oban", "delivery": {"lease": "10m"}}).duplicates == 3
    assert metrics(scenario, {"preset": "oban", "delivery": {"lease": "40m"}}).duplicates == 0


def test_a_bullmq_limit_opens_its_window_with_the_first_job():
    policy = {"preset": "bullmq", "limits": {"rate": "2/min", "window": "1m"}}
    assert ends(trace(*[(50, 1)] * 3, pools=[{"concurrency": 3}]), policy) == [51, 51, 111]


def test_a_pg_boss_slot_starts_one_job_in_two_seconds():
    assert metrics(backlog(300, 0.1, {"concurrency": 3}), {"preset": "pg-boss"}).makespan == pytest.approx(199, abs=1.2)


@pytest.mark.parametrize(("seconds", "done"), [(299, 1), (301, 0)])
def test_a_kafka_poll_that_takes_over_five_minutes_is_repeated_for_ever(seconds, done):
    run = metrics(trace((0, seconds), pools=[{"workers": 2}], until="1h"), {"preset": "kafka"})
    assert (run.done, run.attempts > 9) == (done, not done)


def test_kafka_clears_a_backlog_of_slow_records_only_in_smaller_polls():
    scenario = backlog(1000, 0.7, {}) | {"until": "1h"}
    assert metrics(scenario, {"preset": "kafka"}).done == 0
    assert metrics(scenario, {"preset": "kafka", "batch": {"size": 400}}).makespan == pytest.approx(700, abs=5)


@pytest.mark.parametrize(("minutes", "duplicates"), [(59, 0), (61, 1)])
def test_pubsub_renews_a_lease_for_an_hour(minutes, duplicates):
    assert metrics(trace((0, minutes * 60), pools=[{"concurrency": 10}]), {"preset": "pubsub"}).duplicates == duplicates


def test_lambda_takes_a_minute_and_a_half_to_ramp_up_to_a_burst():
    # 5 + 5t slots do 95% of 20,000 s of work when 5t + 2.5t² = 19,000, at 86 s, and a batch takes 2 s.
    run = metrics(backlog(100_000, 0.2, {"workers": 1000}), {"preset": "sqs-lambda"})
    assert run.latency_p95 == pytest.approx(88, rel=0.03)


def test_lambdas_throttling_kills_some_jobs_unrun_until_the_lease_and_the_attempts_are_raised():
    scenario = backlog(1500, 0.2, {"workers": 5})
    policy = {"preset": "sqs-lambda", "batch": {"size": 1}, "limits": {"concurrency": 1, "throttled": "fail"}}
    assert 0 < metrics(scenario, policy | {"retry": {"max_attempts": 1}}).dead < 150
    assert metrics(scenario, policy | {"retry": {"max_attempts": 5}, "delivery": {"lease": 180}}).lost == 0


def test_a_dramatiq_retry_joins_the_back_of_the_queue_where_celerys_skips_it():
    scenario = trace((0, 1, 1), *[(5, 10)] * 20)
    retry = {"curve": "fixed", "base": 15, "jitter": "none"}
    assert ends(scenario, {"preset": "dramatiq", "retry": retry})[0] > 200
    assert ends(scenario, {"preset": "celery", "retry": retry})[0] < 80


@pytest.mark.parametrize(
    ("rate", "seconds", "slots", "real_starts"),
    [
        (2, 0.1, 2, [20, 20, 11, 9, 9]),
        (10, 0.05, 2, [54, 9, 10, 9, 9]),
        (10, 0.3, 8, [53, 65, 65, 65, 64]),
        (1, 0.1, 20, [9] * 5),
    ],
)
def test_celerys_rate_limit_stalls_in_a_backlog_as_the_real_one_does(rate, seconds, slots, real_starts):
    """The real starts are those of one Celery 5.7 worker, in each 10 s of a backlog of 900 jobs."""
    scenario = {"pools": [{"concurrency": slots}], "incidents": [{"kind": "inject", "at": 0, "count": 900}]}
    run = Run(scenario | {"job_types": [{"duration": seconds}]}, {"preset": "celery", "limits": {"rate": rate}})
    starts = np.bincount(run.jobs["started_us"] // 10**7)[:5].tolist()
    assert starts == [pytest.approx(each, rel=0.3, abs=2) for each in real_starts]
