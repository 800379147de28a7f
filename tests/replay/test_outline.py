from itertools import pairwise
from unittest.mock import Mock

import pytest

import engine
from engine import replay
from tests.helpers import SMALL
from tests.replay.running import S, listed, replay_of


def test_a_brief_spike_survives():
    outline = replay.outline(replay_of(listed((0, 1), *[(4321.5, 0.001)] * 30, (10_000, 1))))
    peak = outline["backlog"].index(30)
    assert outline["edges_us"][peak] <= 4321.5 * S < outline["edges_us"][peak + 1]
    assert sorted(outline["backlog"])[-2] == 1


def test_a_far_retry_does_not_squeeze_the_rest():
    outline = replay.outline(replay_of(listed((0, 1, 1), (0, 1)), retry={"base": "20d"}))
    assert (outline["busy_us"], outline["end_us"]) == (2 * S, (20 * 86_400 + 2) * S)


@pytest.mark.parametrize("replication", [0, 2])
def test_a_run_matches_its_own_stored_figures_and_no_others(replication):
    experiment = engine.parse(engine.Experiment, SMALL)
    samples = engine.run(experiment).cells[1].samples
    run = replay.Replay(engine.plan(experiment).cells[1].setup, replication)
    assert replay.differences(run, {name: each[replication] for name, each in samples.items()}) == []
    differing = replay.differences(run, {name: each[1] for name, each in samples.items()})
    assert "latency_p95" in [each["metric"] for each in differing]
    assert replay.differences(run, {"done": None}) == [{"metric": "done", "stored": None, "now": 300}]


@pytest.mark.parametrize("warmup", [0, 0.001, 7.3, 40])
@pytest.mark.parametrize("course_of", [None, ""])
def test_an_outline_leaves_the_runs_figures_to_be_checked_without_another_pass(monkeypatch, warmup, course_of):
    experiment = engine.parse(engine.Experiment, SMALL | {"scenario": SMALL["scenario"] | {"warmup": warmup}})
    stored = {name: each[0] for name, each in engine.run(experiment).cells[1].samples.items()}
    run = replay.Replay(engine.plan(experiment).cells[1].setup)
    monkeypatch.setattr(run.simulator, "start", start := Mock(wraps=run.simulator.start))
    outline = replay.outline(run, course_of)
    assert replay.differences(run, stored) == []
    assert start.call_count == (course_of is not None)
    assert max(outline["backlog"]) == stored["backlog_max"] or warmup


@pytest.mark.parametrize("last", [(0, 1), (0, 1, 1), (50, 4000), (9000, 1)])
def test_a_chart_is_fine_enough_and_ends_with_its_run_however_long_that_is(last):
    outline = replay.outline(replay_of(listed((0, 1), last), retry={"base": "20d"}))
    edges, busy_us = outline["edges_us"], outline["busy_us"]
    assert (edges[0], edges[-1], outline["backlog"][-1]) == (0, outline["end_us"], 0)
    assert all(0 <= b - a <= busy_us / 150 for a, b in pairwise(edges) if a < busy_us)
    assert len(edges) == len(outline["backlog"]) < 3000


def test_a_run_far_longer_than_its_work_has_no_more_stretches_than_can_be_drawn():
    scenario = listed((0, 1, 25), *[(0, 0.001)] * 30)
    outline = replay.outline(replay_of(scenario, retry={"max_attempts": 30, "base": 1}))
    assert len(outline["edges_us"]) == len(outline["backlog"]) < 2100
    assert (outline["backlog"][0], outline["edges_us"][-1]) == (31, outline["end_us"])
