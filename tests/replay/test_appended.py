"""Appended incidents give the run that listing them gives."""

import random

import pytest

import engine
from engine.replay import Appended, Replay
from engine.runner.simulator import Simulator
from tests.engine.simulating import Tight, experiment
from tests.replay.running import whole_log

SCENARIO = {
    "duration": 30,
    "job_types": [{"rate": 2, "duration": {"dist": "exponential", "mean": 2}, "fail_rate": 0.3}],
}
OWN = [{"kind": "inject", "at": 1, "count": 1500}, {"kind": "crash", "at": 4}]


def setup(incidents):
    return engine.plan(experiment(SCENARIO | {"incidents": incidents}, {"delivery": {"lease": 3}})).cells[0].setup


def anything(rng, at):
    kinds = [{"kind": "inject"}, {"kind": "inject", "duration": 3, "max_attempts": 1}, {"kind": "receive", "count": 2}]
    return rng.choice([*kinds, {"kind": "delete", "job": rng.randrange(200)}]) | {"at": at}


@pytest.mark.parametrize("simulator", [Simulator, Tight])
def test_the_run_is_the_same(monkeypatch, simulator):
    monkeypatch.setattr("engine.replay.run.Simulator", simulator)
    rng, rows = random.Random(1), Appended()
    added = [{"kind": "receive", "at": 2, "count": 1400}, *(anything(rng, 2 + n / 5000) for n in range(1, 3000))]
    for part in (added[:1], added[1:2000], added[2000:]):
        rows = rows.followed_by(setup(part), len(part))

    logs = []
    for run in (Replay(setup(OWN), appended=rows), Replay(setup(OWN + added))):
        logs.append(whole_log(run)[["time_us", "what", "job", "worker", "detail"]].tolist())

    assert logs[0] == logs[1]
    assert len(logs[0]) > 10_000
