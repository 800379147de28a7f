"""How often a drift is flagged, with and without a change: `python -m tests.schedules.drift_rates`."""

import sys
import tempfile
from pathlib import Path

import engine
from engine.importing import drift
from engine.importing.refreshing import ImportedModel
from tests.importing.toy_system import Imported
from tests.schedules.production import recording

# What both days have, and what only the second has.
CASES = {
    "no change": ({}, {}),
    "no change, with settings": ({"reports": 3}, {}),
    "no change, flaky jobs with jitter": ({"flaky": 0.15}, {}),
    "no change, 40% more hooks": ({}, {"hooks": 5.6}),
    "no change, first recorded without an outage": ({"reports": 3, "outage": None}, {"outage": 60}),
    "2 slots in place of 3": ({}, {"slots": 2}),
    "4 slots in place of 3": ({}, {"slots": 4}),
    "8 attempts in place of 4": ({}, {"attempts": 8}),
    "retries after 5 s in place of 2 s": ({}, {"wait": 5}),
    "a new job type": ({}, {"more": ("digest", "mail", 0.3)}),
    "5 attempts in place of 4, with settings and no outage": (
        {"reports": 3},
        {"reports": 4, "attempts": 5, "outage": None},
    ),
}


def imported(**day):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "shop.jsonl")).write_bytes(recording.__wrapped__(**day))
        found = Imported(path)
    assembled = found.model.assembled
    model = ImportedModel(found.data, {each.key: each for each in assembled.origins}, assembled.unknowns)
    return model, found.inputs.trace


def findings(seed, both, second):
    """Each seed has a model of its own, from a first day of its own."""
    old, _ = imported(seed=2 * seed, **both)
    new, jobs = imported(**{"seed": 2 * seed + 1, "outage": 10 + seed * 7 % 110} | both | second)
    found = drift.check(engine.parse(engine.Experiment, old.experiment), jobs, new, old)
    return [*found.settings, *found.new_work, *found.misses]


if __name__ == "__main__":
    for name, case in CASES.items():
        seeds = range(100 if name.startswith("no change") else 30)
        if name.startswith(tuple(sys.argv[1:]) or ""):
            print(f"{name}: {sum(bool(findings(seed, *case)) for seed in seeds)} of {len(seeds)}", flush=True)
