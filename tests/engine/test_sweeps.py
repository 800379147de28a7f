"""Leases that only the workers sweep for."""

import pytest

import engine
from engine.explain.advice import advise
from engine.kernel.codes import JobState
from tests.engine.simulating import Run, ends, experiment, trace

TWO_PASSES = "workers_in_two_passes"


def swept(by, **delivery):
    return {"platform": {"swept_by": by}, "delivery": {"lease": 5, "heartbeat": 1, "sweep": 30} | delivery}


def crashing(job, crash_at, restart, workers=1):
    """The workers start at 10 s, so they sweep at 10, 40, 70 s and so on. The one with the job crashes."""
    incidents = [{"kind": "resize", "at": 10, "workers": workers}, {"kind": "crash", "at": crash_at, "count": 1}]
    return trace(job, pools=[{"workers": 0, "restart": restart}], incidents=incidents)


@pytest.mark.parametrize("by", ["workers", TWO_PASSES])
def test_sweeps_keep_their_beat_while_any_worker_is_left(by):
    assert ends(crashing((11, 4), 12, restart=8, workers=2), swept(by)) == [44]


@pytest.mark.parametrize(("restart", "swept_at"), [(1, 43), (8, 20), (100, 112)])
def test_the_first_worker_to_come_back_sweeps_at_once_and_sets_the_beat(restart, swept_at):
    assert ends(crashing((11, 4), 12, restart), swept("workers")) == [swept_at + 4]


@pytest.mark.parametrize(("restart", "swept_at"), [(8, 80), (27, 99), (28, 70), (40, 82)])
def test_bullmq_skips_a_sweep_that_is_too_close_to_the_last(restart, swept_at):
    """The sweep at 40 s saw the job, and forbids another before 70 s."""
    assert ends(crashing((11, 40), 42, restart), swept(TWO_PASSES)) == [swept_at + 40]


@pytest.mark.parametrize(("restart", "swept_at"), [(8, 80), (40, 82)])
def test_bullmq_needs_two_sweeps_for_a_job_that_none_has_seen(restart, swept_at):
    assert ends(crashing((11, 4), 12, restart), swept(TWO_PASSES)) == [swept_at + 4]


def scaled_to_zero(*later, **scenario):
    """The scaler sees no ready job at 10 s, and kills the worker in mid-job."""
    scale = {"min": 0, "max": 1, "interval": 10, "phase": "clock", "signal": "ready", "grace": 0}
    return trace((0, 15), *later, **scenario), swept("workers", on={"deploy": "crash"}) | {"autoscale": scale}


def test_a_fleet_at_zero_gets_its_killed_job_back_when_another_job_starts_a_worker():
    assert ends(*scaled_to_zero((500, 1))) == [515, 516]


def test_the_end_of_a_trace_strands_no_job_in_a_fleet_at_zero():
    """The job comes back, and every scale-down kills it again."""
    scenario, policy = scaled_to_zero()
    assert [Run(scenario | more, policy).metrics["unfinished"] for more in ({}, {"until": "1d"})] == [0, 1]


@pytest.mark.parametrize("until", [None, "300d"])
def test_a_run_ends_by_itself_when_no_sweep_can_come(until):
    injected = {"job_types": [{"duration": 15}], "incidents": [{"kind": "inject", "at": 0}], "until": until}
    policy = scaled_to_zero()[1]
    run = Run(injected, policy)
    assert any("Set min = 1" in each.message for each in advise(engine.plan(experiment(injected, policy))))
    assert (run.metrics["unfinished"], run.metrics["attempts"], run.metrics["worker_seconds"]) == (1, 1, 10)
    assert not run.simulator.stop
    assert run.events < 50


def test_a_worker_that_is_cut_off_does_not_sweep():
    scenario = trace((0, 100), incidents=[{"kind": "partition", "at": 2, "duration": 50}])
    run = Run(scenario, swept("workers", heartbeat=None, sweep=1, on={"expiry": "dead"}))
    assert run.jobs[["state", "ended_us"]].tolist() == [(JobState.DEAD, 52e6)]


def test_a_worker_sweeps_before_it_takes_its_first_job():
    assert ends(crashing((0, 4), 12, restart=40), swept(TWO_PASSES)) == [86]


def test_a_lease_that_is_renewed_while_nobody_sweeps_still_ends():
    """Heartbeats arrive again at 10 s, and the last is sent at 20 s."""
    scenario = trace((0, 100), incidents=[{"kind": "partition", "at": 2, "duration": 8}])
    run = Run(scenario, swept("workers", renew_for=20, sweep=1, on={"expiry": "dead"}))
    assert run.jobs[["state", "ended_us"]].tolist() == [(JobState.DEAD, 25e6)]
