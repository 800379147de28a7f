"""How often a drift and a regression are flagged, with and without a change.

`python -m tests.schedules.drift_rates [drift | regression] [the beginnings of cases' names]`
"""

import os
import sys
import tempfile
from pathlib import Path

import django

import engine
from engine.importing import drift
from engine.importing.refreshing import ImportedModel, Refreshed
from engine.traces.loader import TraceLoader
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


# The recordings' own differences, and an edit of `today` that comes with the second.
REGRESSION_CASES = {
    "no change, an outage each day": ({}, {}, {}),
    "no change, calm": ({"outage": None}, {}, {}),
    "no change, flaky jobs with jitter": ({"flaky": 0.15, "outage": None}, {}, {}),
    "60% more hooks": ({"outage": None}, {"hooks": 6.4}, {}),
    "hooks that begin to fail": ({"outage": None, "flaky": 0.01}, {"flaky": 0.4}, {}),
    "an outage after a calm day": ({"outage": None, "reports": 3}, {"outage": 60}, {}),
    "a timeout of 1 s in today": ({"outage": None}, {}, {"timeout": 1, "retry": {"max_attempts": 1}}),
}


def regressions(seed, both, second, edit):
    """Whether the second day is flagged against the first: allowing for the chance of its jobs, and not."""
    from experiments.schedules import daily_chance, judging, keeping

    first = imported(seed=2 * seed, **both)
    later = imported(**{"seed": 2 * seed + 1, "outage": 10 + seed * 7 % 110} | both | second)
    kept = []
    for (new, jobs), rules in (first, {}), (later, edit):
        data = first[0].experiment | {"policies": [first[0].experiment["policies"][0] | rules], "replications": 20}
        model = Refreshed(engine.parse(engine.Experiment, data), new, jobs.types, first[0])
        experiment = engine.parse(engine.Experiment, model.data)
        (chance,) = daily_chance.variances(experiment, jobs)
        experiment._trace_loader = TraceLoader(given=jobs)
        samples = keeping.samples_of_cell(engine.run(experiment).cells[0], [experiment.objective])
        kept.append(samples | {"upload": len(kept), "daily_chance": chance})
    then, now = kept
    count = len(now["metrics"])
    return [any(judging._worse(now | same, then, count)) for same in ({}, {"upload": 0})]


if __name__ == "__main__":
    flag, *beginnings = sys.argv[1:] or ["drift"]
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "queuelab_site.settings")
    django.setup()
    for name, case in (CASES if flag == "drift" else REGRESSION_CASES).items():
        unchanged, changed = (100, 30) if flag == "drift" else (40, 15)
        seeds = range(unchanged if name.startswith("no change") else changed)
        if not name.startswith(tuple(beginnings) or ""):
            continue
        if flag == "drift":
            print(f"{name}: {sum(bool(findings(seed, *case)) for seed in seeds)} of {len(seeds)}", flush=True)
        else:
            found, without = map(sum, zip(*(regressions(seed, *case) for seed in seeds), strict=True))
            print(f"{name}: {found} of {len(seeds)}, and {without} with the jobs taken as they are", flush=True)
