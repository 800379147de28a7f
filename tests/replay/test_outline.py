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


def test_an_outline_after_the_check_of_figures_takes_one_more_pass(monkeypatch):
    scenario = listed((0, 1, 1), (0, 1))
    expected, run = replay.outline(replay_of(scenario)), replay_of(scenario)
    replay.differences(run, {})
    monkeypatch.setattr(run.simulator, "start", start := Mock(wraps=run.simulator.start))
    assert replay.outline(run) == expected
    assert start.call_count == 1
