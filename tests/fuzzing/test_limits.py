"""Experiments at and past every limit, in a process whose memory and time are capped."""

import json
import subprocess
import sys
from dataclasses import fields

import pytest

import engine
from engine.spec.limits import SizeLimits
from experiments.models import Experiment

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import engine
for data in json.load(sys.stdin):
    try:
        print(engine.plan(engine.parse(engine.Experiment, data)).runs)
    except engine.SpecError as error:
        print(error.problems[0])
"""


def spec(replications=1, vary=None, policies=({},), **scenario):
    axes = {key: {"from": 1, "to": steps, "steps": steps} for key, steps in (vary or {}).items()}
    scenario = {"jobs": 10, "job_types": [{"rate": 1}]} | scenario
    return {"replications": replications, "scenario": scenario, "policies": policies, "vary": axes}


def named(count, **keys):
    return [{"name": f"n{number}", **keys} for number in range(count)]


def crashes(count):
    return [{"kind": "crash", "at": 1}] * count


SEEDS, WAITS = "scenario.seed", "policy.retry.base"
# For each limit, an experiment that asks for `amount` of it.
ASKING = {
    "jobs": lambda amount: spec(jobs=amount),
    "cells": lambda amount: spec(vary={WAITS: amount}),
    "runs": lambda amount: spec(amount),
    "total_jobs": lambda amount: spec(-(-amount // 10**7), jobs=10**7),
    "slots": lambda amount: spec(pools=[{"workers": amount}]),
    "job_types": lambda amount: spec(job_types=named(amount, rate=1)),
    "cell_types": lambda amount: spec(vary={WAITS: -(-amount // 1000)}, job_types=named(1000, rate=1)),
    "cell_rows": lambda amount: spec(vary={WAITS: -(-amount // 1000)}, dependencies=named(999)),
}
# Every list is within its own limit, or the number is one that no limit could allow.
FAR_PAST = [
    spec(vary={SEEDS: 10_000}, incidents=crashes(10_000)),
    spec(vary={SEEDS: 10_000}, trace=[{"at": 0, "duration": 1}] * 10_000),
    spec(vary={WAITS: 10_000}, policies=[{"retry": {"curve": "list", "delays": [1] * 10_000}}]),
    spec(vary={WAITS: 100}, pools=named(1000), job_types=[each | {"queue": each["name"]} for each in named(1000)]),
    spec(vary={SEEDS: 2**31 - 1, WAITS: 2**31 - 1}),
    spec(jobs=None, duration=1e10, job_types=[{"rate": 1e9}]),
    spec(incidents=[{"kind": "inject", "at": 0, "count": 2**31 - 1}]),
    spec(incidents=[{"kind": "resize", "at": 0, "workers": 2**31 - 1}]),
    spec(policies=[{"autoscale": {"max": 2**31 - 1}}]),
]
PAST = {name: ask(getattr(SizeLimits, name) + 1) for name, ask in ASKING.items()}


def planned(specs):
    pytest.importorskip("resource")
    given = json.dumps([*specs])
    finished = subprocess.run([sys.executable, "-c", CAPPED], input=given, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.splitlines()


def test_every_limit_allows_its_number_and_no_more():
    assert {limit.name for limit in fields(SizeLimits)} == {*ASKING, "trace_mb", "run_mb", "events"}

    answers = planned([*(ask(getattr(SizeLimits, name)) for name, ask in ASKING.items()), *PAST.values(), *FAR_PAST])

    at, past, far_past = answers[: len(PAST)], answers[len(PAST) : 2 * len(PAST)], answers[2 * len(PAST) :]
    assert [runs for runs in at if not runs.isdecimal()] == []
    for name, refusal in zip(PAST, past, strict=True):
        assert f"QUEUELAB_MAX_{name.upper()} " in refusal
    assert ["the limit is" in refusal for refusal in far_past] == [True] * len(FAR_PAST)


def test_a_long_listed_trace_may_be_run_under_many_policies():
    data = spec(vary={WAITS: 3000}, trace=[{"at": 0, "duration": 1}] * 10_000)

    assert len(engine.plan(engine.parse(engine.Experiment, data)).cells) == 3000


def test_the_api_refuses_them_and_stores_nothing(signed_in):
    for data in [*PAST.values(), *FAR_PAST]:
        reply = signed_in.post("/api/experiments", data, "application/json")
        assert reply.status_code == 422
        assert "the limit is" in reply.json()["detail"][0]["message"]
    assert not Experiment.objects.exists()
