"""Appended incidents give the run that listing them gives."""

import random

import numpy as np
import pytest

import engine
from engine.kernel.codes import NEVER
from engine.replay import Replay, appended
from engine.replay.appended import Appended, AppendedReplay
from tests.engine.simulating import Uncompiled, experiment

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


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "with bounds checks"])
def test_the_run_is_the_same(monkeypatch, compiled):
    if not compiled:
        monkeypatch.setattr(appended, "_Simulator", type("Checked", (appended._Simulator, Uncompiled), {}))
    rng, rows, until_us = random.Random(1), Appended(), 3_000_000
    added = [{"kind": "receive", "at": 2, "count": 1400}, *(anything(rng, 2 + n / 5000) for n in range(1, 3000))]
    for part in (added[:1], added[1:2000], added[2000:]):
        rows = rows.followed_by(setup(part), len(part))

    logs = []
    for run in (AppendedReplay(setup(OWN), rows), Replay(setup(OWN + added))):
        parts = []
        run.log(NEVER if compiled else until_us, parts.append)
        logs.append(np.concatenate(parts)[["time_us", "what", "job", "worker", "detail"]].tolist())

    assert logs[0] == logs[1]
    assert len(logs[0]) > 10_000
