"""Public reports from people who run job queues, each restated as a small experiment in our own figures.

A report's policies are what its author ran and, for most, a remedy. Each has `expect`: the outcome that
the report describes, written as requirements. A report that is not `reproduced` says what is `missing`.
"""

import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import engine
from engine.spec.goals import parse_requirement

HERE = Path(__file__).parent
REPORTS = {
    name: report for path in sorted(HERE.glob("*.toml")) for name, report in tomllib.loads(path.read_text()).items()
}
JUDGEMENTS = ("reproduced", "partly reproduced", "inexpressible", "wrong")


def judgement(report):
    return report.get("judged", "reproduced")


def misses(report):
    policies = [{key: value for key, value in each.items() if key != "expect"} for each in report["policies"]]
    data = {"replications": 3, "scenario": report["scenario"], "policies": policies}
    for policy, cell in zip(report["policies"], engine.run(engine.parse(engine.Experiment, data)).cells, strict=True):
        for bound in map(parse_requirement, policy["expect"]):
            figures = cell.by_type[bound.figure.job_type] if bound.figure.job_type else cell.metrics
            value = figures[bound.figure.metric.name]
            if value is None or not bound.allows(value / figures["jobs"] if bound.of_jobs else value):
                yield f"{cell.name}: {bound.text}, but it is {value}"


@pytest.mark.parametrize("name", [name for name, report in REPORTS.items() if judgement(report) != "inexpressible"])
def test_the_simulation_has_the_reported_outcome(name):
    missed = list(misses(REPORTS[name]))
    assert bool(missed) == (judgement(REPORTS[name]) == "wrong"), missed


def test_each_has_its_own_source_and_says_what_is_missing():
    assert len({report["source"] for report in REPORTS.values()}) == len(REPORTS)
    assert all(("missing" in report) == (judgement(report) != "reproduced") for report in REPORTS.values())


def test_the_manual_gives_their_count():
    manual = (HERE.parents[1] / "docs" / "validation.md").read_text(encoding="utf-8")
    rows = {word: word.capitalize() for word in JUDGEMENTS} | {"inexpressible": "Cannot be modelled"}
    given = {word: int(re.search(rf"^\| {row} \| (\d+) \|", manual, re.M)[1]) for word, row in rows.items()}
    assert Counter(given) == Counter(map(judgement, REPORTS.values()))
