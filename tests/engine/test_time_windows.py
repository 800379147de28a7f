"""The worst window, and requirements that must hold in every window."""

import numpy as np
import pytest

import engine
from engine.kernel.codes import JobState
from engine.spec.errors import SpecError
from engine.spec.goals import parse_requirement
from tests.engine.random_specs import mixed_case
from tests.engine.simulating import Run, experiment, result, trace
from tests.sweeps import sweep


def worst(scenario, policy, requirement):
    return result(scenario, policy, require=[requirement]).cells[0].checks[0].mean


@pytest.mark.parametrize("seed", sweep(range(120), usual=25))
def test_the_worst_window_is_that_of_the_jobs_records(seed):
    scenario, policy = mixed_case(seed, 600)
    run = Run(scenario, policy)
    if run.simulator.stop:
        pytest.skip("a stopped run has no figures")
    jobs = run.jobs[run.jobs["measured"]]
    end_us, length = run.end_us, max(round(jobs["arrived_us"].max(initial=0) / 5e6), 1)
    unstarted = (jobs["attempts"] == 0) & (jobs["state"] < JobState.DONE)
    waits = (np.where(unstarted, end_us, jobs["started_us"]) - jobs["arrived_us"] - jobs["delay_us"]).clip(min=0) / 1e6
    has_wait, kept = (jobs["attempts"] > 0) | unstarted, jobs["state"] != JobState.MERGED
    windows = [jobs["arrived_us"] // (length * 10**6) == number for number in range(7)]
    expected = {
        "wait_p95 < 1": [np.percentile(waits[w & has_wait], 95) for w in windows if (w & has_wait).any()],
        "wait_p50 < 1": [np.percentile(waits[w & has_wait], 50) for w in windows if (w & has_wait).any()],
        "wait_mean < 1": [waits[w & has_wait].mean() for w in windows if (w & has_wait).any()],
        "lost < 1%": [(jobs["state"][w & kept] != JobState.DONE).mean() for w in windows if (w & kept).any()],
        "lost < 1": [(jobs["state"][w & kept] != JobState.DONE).sum() for w in windows if (w & kept).any()],
    }
    checks = result(scenario, policy, require=[f"{each} in every {length}s" for each in expected]).cells[0].checks
    means = np.array([check.mean for check in checks], float)
    assert means == pytest.approx([max(each, default=np.nan) for each in expected.values()], rel=0.008, nan_ok=True)


def test_a_window_has_the_jobs_that_arrive_in_it_however_late_they_end():
    scenario = trace((0, 100), (59, 1), (60, 1), (200, 1))
    assert worst(scenario, {}, "wait_max < 1 in every 1m") == 41
    assert worst(scenario, {}, "latency_mean < 1 in every 1m") == 71
    assert worst(scenario, {}, "latency_mean < 1 in every 10s") == 100


def test_each_job_type_has_windows_of_its_own():
    scenario = trace((0, 9, 0, "a"), (0, 1, 0, "b"), (100, 30, 0, "a"))
    assert worst(scenario, {}, "b.latency_p99 < 1 in every 1m") == 10


def test_lower_limits_go_by_the_lowest_window():
    scenario = trace((0, 1), (10, 1), (60, 9), (70, 1, 9), job_types=[{"deadline": 5}])
    assert worst(scenario, {"retry": {"max_attempts": 1}}, "on_time > 90% in every 1m") == 0
    assert worst(scenario, {"retry": {"max_attempts": 1}}, "done > 90% in every 1m") == 0.5


def test_a_window_that_the_workers_never_reach_is_not_left_out():
    scenario = trace((0, 1), (100, 10_000), (200, 1), until=1000)
    assert worst(scenario, {}, "wait_p95 < 1 in every 1m") == 800


def test_workflows_count_in_the_window_of_their_first_job():
    job_types = [{"name": "a", "then": [{"type": "b"}]}, {"name": "b", "duration": 100}]
    assert worst(trace((0, 1, 0, "a"), job_types=job_types), {}, "workflow_latency_p95 < 1 in every 1m") == 101


def stalled(duration):
    incidents = [{"kind": "stall", "at": "30m", "duration": "3m"}]
    return {"duration": duration, "job_types": [{"rate": 2}], "pools": [{"workers": 8}], "incidents": incidents}


def test_a_long_calm_hides_an_incident_from_the_percentile_but_not_from_the_window():
    short, long = (result(stalled(d), replications=3, require=["wait_p95 < 10s"]) for d in ("1h", "12h"))
    assert (short.meets_requirements, long.meets_requirements) == (False, True)
    (window,) = (each for each in long.cells[0].worst_windows if each.figure == "wait_p95")
    assert (window.seconds, window.start, window.mean) == (300, 1800, pytest.approx(168, rel=0.03))
    assert long.cells[0].checks[0].hides_bad_stretch
    assert "meets the requirements over the whole run" in long.verdicts[0].text
    assert "misses wait_p95 < 10s (2.79 min in the worst 5 min)" in long.verdicts[0].text
    assert result(stalled("12h"), replications=3, require=["wait_p95 < 10s in every 5m"]).cells[0].checks[0].missed


def test_steady_traffic_gets_no_window_unasked():
    assert (
        result({"duration": "2h", "job_types": [{"rate": 1}], "pools": [{"workers": 2}]}).cells[0].worst_windows == []
    )


def test_a_stray_lost_job_is_no_bad_stretch():
    scenario = stalled("6h") | {"job_types": [{"rate": 2, "poison_rate": 0.0002}]}
    (check,) = result(scenario, replications=5, require=["lost < 0.1%"]).cells[0].checks
    assert (check.met, check.hides_bad_stretch) == (True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("utilization < 90% in every 5m", "goes with an upper limit"),
        ("wait_p95 > 1s in every 5m", "goes with an upper limit"),
        ("done > 10 in every 5m", "as a percentage"),
        ("wait_p95 < 1s in every fortnight", 'the window after "in every"'),
        ("wait_p95 < 1s in every 0s", "must be from 1 ms"),
    ],
)
def test_what_cannot_have_windows_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_requirement(text)


def test_too_many_windows_are_refused_before_the_run():
    with pytest.raises(SpecError, match="choose a longer window"):
        engine.plan(experiment(stalled("30d"), require=["wait_p95 < 1s in every 1m"]))
