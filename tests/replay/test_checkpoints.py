"""A replay that jumps by checkpoints gives the answers of one that simulates from the start."""

import pytest

import engine
from engine import replay
from engine.replay import Checkpoints, Replay
from engine.runner.simulator import Simulator
from tests.engine.random_specs import mixed_case
from tests.engine.simulating import experiment
from tests.sweeps import sweep


def answers(new_run, end_us):
    yield replay.outline(new_run())
    run = new_run()
    for share in (0.9, 0.2, 0.55):
        at_us = int(end_us * share)
        yield replay.moment(run, at_us), replay.window(run, at_us, at_us + 5_000_000)
        yield replay.story(run, int(3000 * share)), replay.log_page(run, from_us=at_us)
        yield replay.log_page(run, first=int(10_000 * share))
    yield replay.job_table(run, replay.JobQuery("slowest", page=3)), run.figures().tobytes()


@pytest.mark.parametrize("seed", sweep(range(24), usual=8))
def test_checkpoints_change_no_answer(monkeypatch, seed):
    scenario, policy = mixed_case(seed, 3000)
    scenario.pop("until", None)
    setup = engine.plan(experiment(scenario, policy)).cells[0].setup
    end_us = replay.outline(Replay(setup))["busy_us"]
    expected = list(answers(lambda: Replay(setup), end_us))

    monkeypatch.setenv("QUEUELAB_KERNEL", "checked")
    monkeypatch.setattr(Simulator, "slice_events", 100)
    monkeypatch.setattr(Simulator, "max_kept_jobs", seed % 2 * 10**6)
    monkeypatch.setattr("engine.replay.checkpoints.MAX_SNAPSHOTS", 10)
    shared = Checkpoints(spacing=100)

    assert list(answers(lambda: Replay(setup, checkpoints=shared), end_us)) == expected
    assert shared.latest(lambda snapshot: True).run.events > 500


def test_a_jump_simulates_only_from_the_checkpoint_before_it(monkeypatch):
    monkeypatch.setattr(Simulator, "slice_events", 100)
    setup = engine.plan(experiment({"jobs": 10_000, "job_types": [{"rate": 1}]})).cells[0].setup
    shared, slices = Checkpoints(spacing=100), []
    Replay(setup, checkpoints=shared).figures()
    replay.moment(Replay(setup, report=lambda: slices.append(1), checkpoints=shared), 9000 * 10**6)
    assert 0 < len(slices) < 10
