"""The `celery` preset against events that real workers sent, by the code that the full comparison uses."""

import ast
import json
from pathlib import Path

import pytest

from benchmarks.real_celery import figures
from benchmarks.real_celery.cases import Case, cases

RECORDING = Path(__file__).parents[1] / "data" / "celery-events.jsonl"


def test_the_simulation_of_a_recording_has_its_outcomes_and_latencies():
    events = sorted(map(json.loads, RECORDING.read_text().splitlines()), key=lambda event: event["timestamp"])
    jobs = []
    for event in events:
        if event["type"] == "task-sent" and event["retries"] == 0:
            duration, failures, _ = ast.literal_eval(event["args"])
            at = event["timestamp"] - events[0]["timestamp"]
            jobs.append({"at": at, "duration": duration, "failures": failures, "type": "short"})
    policy = next(case.policy for case in cases(0, 0) if case.name == "backoff")
    real, model = figures.measured(events), figures.simulated(Case("", "", jobs, policy=policy), overhead=0.002)
    assert [real[key] for key in figures.COUNTS] == [model[key] for key in figures.COUNTS] == [24, 1, 42, 0]
    assert model == pytest.approx(real, rel=figures.TOLERANCE)
