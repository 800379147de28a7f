import json
import shutil
import subprocess

import pytest

import engine
from engine.export import TARGETS, Export
from engine.export import export as export_to
from engine.export.candidates import Candidate
from engine.spec.policy import Policy

HOSTILE = [
    '"; import os #',
    "'); raise 'x' #{raise 'y'} \\",
    "*/ ${process.exit(3)} `x`",
    "{{resolve:ssm:secret}}: [",
    "coding: rot13 \ufffe\u202e 队列",
    "__proto__",
    "a,b",
    "a b",
    "A-B",
]


def export(policy, target, scenario=None):
    if scenario is None:
        return Export(engine.parse(Policy, policy), TARGETS[target])
    setup = engine.plan(engine.parse(engine.Experiment, {"scenario": scenario, "policies": [policy]})).cells[0].setup
    return Export(setup.policy, TARGETS[target], setup)


def candidate(name, policy, scenario):
    exported = export({"name": name} | policy, "celery", scenario)
    return Candidate(name, exported.policy, exported.fleet.setup)


def change(today, policy, system, scenario=None):
    """As the command exports `policy`, in an experiment that has `today` unless that is None."""
    baseline = None if today is None else candidate("today", today, scenario)
    return export_to(candidate("new", policy, scenario), system, baseline)


def changed(exported):
    return {(row["name"], row["setting"]): (row["old"], row["new"]) for row in exported.to_data()["changes"]}


def hostile_export(target):
    """Every name that a user can choose tries to break out of its string or comment."""
    policy = {
        "name": " ".join(HOSTILE[:5]),
        "queues": {name: {"order": "sjf"} for name in HOSTILE},
        "types": {name: {"retry": {"curve": "linear", "queue": name}} for name in HOSTILE},
        "weights": dict.fromkeys(HOSTILE, 2.5),
        "routes": {name: name for name in HOSTILE},
        "pools": [{"name": HOSTILE[1], "queues": ["default", *HOSTILE]}],
        "autoscale": {"pool": HOSTILE[2], "max": 2},
    }
    return export(policy, target)


def json_from(program, *arguments, text):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *arguments], input=text, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
