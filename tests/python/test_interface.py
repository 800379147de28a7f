import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import engine
import queuelab
from engine import gallery

ROOT = Path(__file__).parents[2]
SMALL = {"replications": 2, "scenario": {"jobs": 200, "job_types": [{"rate": 1}], "pools": [{"workers": 2}]}}


def test_the_page_prints_what_it_says_and_starts_no_django():
    code = "".join(re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S))
    code += "from django.conf import settings\nassert not settings.configured\n"
    ran = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.splitlines() == re.findall(r"^print\(.*\)  # (.*)$", code, re.M)


def test_a_run_and_its_frame_import_neither_django_nor_celery():
    code = f"import sys, queuelab; r = queuelab.run({SMALL}); r.to_frame(), repr(r), r._repr_markdown_(); "
    code += "print(sorted({'django', 'celery'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True).stdout == "[]\n"


def test_a_path_a_dictionary_and_typed_objects_give_the_same_result(tmp_path):
    (path := tmp_path / "small.json").write_text(json.dumps(SMALL))
    sources = (path, str(path), SMALL, queuelab.Experiment(**SMALL))
    assert {queuelab.run(each).to_json() for each in sources} == {engine.run(engine.load(path)).model_dump_json()}


def test_a_trace_of_a_dictionary_is_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "jobs.csv").write_text("arrival,duration\n0,1\n5,2\n")
    monkeypatch.chdir(tmp_path)
    assert queuelab.run({"scenario": {"trace": {"file": "jobs.csv"}}}).cells[0].metrics["latency_max"] == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: queuelab.run({"scenario": {"job": 5}}), 'unknown key "job"'),
        (lambda: queuelab.run("retry-strom"), "there is no such file"),
        (lambda: queuelab.audit(SMALL, survive={"load": "lots"}), "survive.load"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(queuelab.SpecError, match=message):
        call()


def test_a_frame_has_numbers_for_numbers_and_text_for_mixed_values():
    vary = {"scenario.pools.0.workers": [2, 3], "policy.retry.max_attempts": [1, "unlimited"], "scenario.jobs": [50]}
    frame = queuelab.run(SMALL | {"vary": vary}).to_frame()
    assert frame["workers"].to_list() == [2, 2, 3, 3]
    assert frame["max_attempts"].to_list() == ["1", "unlimited"] * 2
    assert (frame["scenario.jobs"].to_list(), frame["jobs"].to_list()) == ([50] * 4, [50.0] * 4)
    assert (frame["wait_mean_low"] <= frame["wait_mean"]).all()
    assert frame["cost"].dtype.is_float()


@pytest.mark.parametrize("name", ["retry-storm", "noisy-tenant", "batching"])
def test_a_result_is_short_and_its_charts_are_valid(name):
    result = queuelab.run(gallery.example(name).model_copy(update={"replications": 2}))
    assert len(repr(result)) < 800
    assert len(repr(result.data)) < 800
    assert result._repr_markdown_().startswith("### ")
    assert len(result.to_frame(by_type=True)) == sum(len(cell.by_type) for cell in result.cells)
    charts = result.charts()
    assert len(charts) >= 3
    assert all(figure.data for figure in charts.values())


def test_a_tuning_and_an_audit_have_frames_and_charts():
    tuned = queuelab.tune(SMALL | {"require": ["wait_p95 < 1s"], "vary": {"scenario.pools.0.workers": [1, 2, 3, 4, 5]}})
    assert tuned.best.name in tuned.to_frame()["cell"].to_list()
    assert tuned.charts()
    found = queuelab.audit(SMALL, faults=["outage", "deploy"])
    assert found.to_frame().row(0, named=True)["remedy"] == found.findings[0].remedy.settings
    assert list(found.charts()["What it survives"].data[0].y) == [each.title for each in found.findings]


def test_a_dictionary_extends_a_typed_policy():
    policies = [queuelab.Policy(name="today", timeout=5), {"name": "more", "extends": "today", "order": "lifo"}]
    assert (
        queuelab.load({"scenario": {"jobs": 5, "job_types": [{"rate": 1}]}, "policies": policies}).policies[1].timeout
        == 5
    )
