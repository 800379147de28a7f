"""Ordering, timeouts, retries and job faults, in stories small enough to check on paper."""

import pytest

import engine
from engine.planning.retry_waits import retry_schedule
from engine.spec.retry import Retry
from tests.engine.simulating import ends, metrics, result, trace

FOUR_JOBS = trace((0, 4), (1, 3), (2, 1), (3, 2))


@pytest.mark.parametrize(
    ("order", "expected"), [("fifo", [4, 7, 8, 10]), ("lifo", [4, 10, 7, 6]), ("sjf", [4, 10, 5, 7])]
)
def test_orders(order, expected):
    assert ends(FOUR_JOBS, {"order": order}) == expected


def test_the_figures_of_a_small_run():
    found = metrics(FOUR_JOBS)
    assert (found.latency_mean, found.latency_p50, found.latency_p95, found.wait_mean) == (5.75, 6, 6.85, 3.25)
    assert (found.makespan, found.utilization, found.throughput, found.backlog_max) == (10, 1, 0.4, 4)
    assert (found.worker_seconds, found.on_time, found.recovery, found.batch_size_mean) == (10, None, None, None)


@pytest.mark.parametrize("order", ["fifo", "lifo", "sjf", "priority", "fair"])
def test_ties_go_to_the_lower_job_number(order):
    assert ends(trace((0, 1), (0, 1), (0, 1)), {"order": order}) == [1, 2, 3]


def test_all_of_an_instants_jobs_arrive_before_a_slot_picks():
    assert ends(trace((0, 5), (0, 1), (0, 3)), {"order": "sjf"}) == [9, 1, 4]


def test_a_retry_joins_at_the_back():
    assert ends(trace((0, 2, 1), (1, 5), (2.5, 1))) == [10, 7, 8]


def test_an_unsorted_trace_is_numbered_by_arrival():
    assert ends(trace((10, 1, 1), (0, 2))) == [2, 13]


@pytest.mark.parametrize(
    ("retry", "waits"),
    [
        ({"base": 2, "cap": 10}, [2, 4, 8, 10]),
        ({"factor": 3}, [1, 3, 9, 27]),
        ({"curve": "fixed", "base": 2, "offset": 1}, [3, 3, 3, 3]),
        ({"curve": "linear", "base": 2}, [2, 4, 6, 8]),
        ({"curve": "polynomial", "power": 4, "shift": 1, "offset": 15}, [15, 16, 31, 96]),
        ({"curve": "list", "delays": [5, "1m"]}, [5, 60, 60, 60]),
        ({"base": 0.7, "round": 1}, [0, 1, 2, 5]),
    ],
)
def test_curves_in_the_preview_and_in_a_run(retry, waits):
    assert [(wait.low, wait.high) for wait in retry_schedule(engine.parse(Retry, retry))] == [(w, w) for w in waits]
    assert ends(trace((0, 1, 4)), {"retry": retry}) == [5 + sum(waits)]


def test_a_tick_rounds_the_due_time_up():
    assert ends(trace((0, 1, 2)), {"retry": {"tick": 5}}) == [11]


@pytest.mark.parametrize(
    ("jitter", "low", "high"),
    [("full", 0, 10), ("equal", 5, 10), ("decorrelated", 10, 30), ({"low": 0.5, "add": 2, "add_per_retry": 3}, 5, 15)],
)
def test_jitter_is_uniform_over_its_range(jitter, low, high):
    scenario = trace(*[(0, 0, 1)] * 20_000)
    found = metrics(scenario, {"retry": {"base": 10, "jitter": jitter}})
    assert found.latency_mean == pytest.approx((low + high) / 2, abs=0.01 * (high - low))
    assert found.latency_p95 == pytest.approx(low + 0.95 * (high - low), abs=0.01 * (high - low))
    assert high - 0.02 < found.latency_max <= high


def test_an_attempt_that_ends_on_its_timeout_is_in_time():
    policy = {"timeout": 8, "retry": {"curve": "fixed", "max_attempts": 3}}
    found = metrics(trace((0, 8), (0, 9), pools=[{"workers": 2}]), policy)
    assert (found.done, found.dead, found.timeouts, found.makespan, found.wasted_seconds) == (1, 1, 3, 26, 24)


def test_waits_saturate_and_a_job_due_at_the_end_of_time_is_unfinished():
    found = metrics(trace((0, 1, 500)), {"retry": {"max_attempts": 200}})
    assert (found.unfinished, found.attempts) == (1, 42)
    assert found.makespan == pytest.approx(2**41)


def test_a_lasting_fault_fails_every_attempt_that_starts_before_it_clears():
    scenario = trace((0, 1), job_types=[{"fail_rate": 1, "fault_duration": 8}])
    assert ends(scenario, {"retry": {"base": 2}}) == [9]
    assert ends(scenario, {"retry": {"curve": "fixed", "max_attempts": 4}}) == [None]


def test_a_hang_keeps_its_slot_until_a_timeout():
    scenario = trace((0, 1), (0, 1), (0, 1), job_types=[{"hang_rate": 1}], pools=[{"workers": 2}])
    assert (metrics(scenario).unfinished, metrics(scenario).attempts) == (3, 2)
    assert metrics(scenario, {"timeout": 5}).dead == 3


def test_a_crash_takes_down_every_slot_of_its_worker():
    job_types = [{"name": "fine"}, {"name": "bomb", "poison_rate": 1, "poison_effect": "crash"}]
    scenario = trace((0, 5, 0, "fine"), (0, 1, 0, "bomb"), job_types=job_types, pools=[{"concurrency": 2}])
    found = metrics(scenario, {"retry": {"max_attempts": 3}})
    assert (found.dead, found.crashes, found.attempts) == (2, 3, 6)
    assert 10 <= found.makespan < 13


def test_speed_overhead_delay_and_deadline():
    scenario = trace((0, 4), (0, 4), job_types=[{"delay": 10, "deadline": 13}], pools=[{"speed": 2, "overhead": 1}])
    found = metrics(scenario)
    assert ends(scenario) == [13, 16]
    assert (found.wait_max, found.on_time, found.throughput) == (3, 0.5, 2 / 16)


def test_warm_up_jobs_run_but_are_not_measured():
    found = metrics(trace((0, 12), (10, 1), warmup=10))
    assert (found.jobs, found.attempts, found.latency_max, found.worker_seconds) == (1, 1, 3, 3)


def test_until_stops_the_clock_after_that_instant():
    found = metrics(trace((0, 5), (0, 5), (6, 1), until=5))
    assert (found.jobs, found.done, found.unfinished, found.makespan, found.wasted_seconds) == (2, 1, 1, 5, 0)


def test_a_retry_that_is_weeks_away_does_not_dilute_the_rates():
    found = metrics(trace((0, 1, 1), (0, 1)), {"retry": {"base": "2w"}})
    assert (found.utilization, found.throughput, found.worker_seconds, found.done) == (1, 0.5, 2, 2)


def test_a_lull_in_which_most_jobs_back_off_does_not_end_the_working_period():
    found = metrics(trace(*[(0, 1, 1)] * 20, pools=[{"workers": 20}]), {"retry": {"base": 8}})
    assert (found.throughput, found.utilization) == (2, 0.2)


def test_a_null_is_left_out_of_the_mean_and_counted():
    scenario = trace((0, 3), job_types=[{"poison_rate": 0.5}])
    cell = result(scenario, replications=40).cells[0]
    assert cell.metrics["latency_p95"] == 3
    assert cell.nulls["latency_p95"] == round(cell.metrics["dead"] * 40) > 0


def test_series_and_distributions_add_up_to_the_metrics():
    job_types = [{"rate": 2, "duration": {"dist": "exponential", "mean": 1}, "fail_rate": 0.3}]
    scenario = {"duration": 600, "job_types": job_types, "pools": [{"workers": 4}]}
    cell = result(scenario, {"retry": {"max_attempts": 3}}, replications=5).cells[0]
    widths = [end - start for start, end in zip([0, *cell.series.time], cell.series.time, strict=False)]
    for name in ("done", "lost", "retries"):
        total = sum(rate * width for rate, width in zip(getattr(cell.series, name), widths, strict=True))
        assert total == pytest.approx(cell.metrics[name], rel=1e-4)
    assert set(cell.series.workers) == {4}
    assert sum(int(count) * jobs for count, jobs in cell.attempts_per_job.items()) == pytest.approx(
        cell.metrics["attempts"]
    )
    curve = cell.latency_distribution
    median = next(seconds for seconds, share in zip(curve.seconds, curve.share, strict=True) if share >= 0.5)
    assert median == pytest.approx(cell.metrics["latency_p50"], rel=0.08)
