"""Typed figures name no task, so the exported change must reach whatever the user's tasks are called."""

import json
import subprocess

from engine import Experiment, parse
from engine.export import export
from engine.export.candidates import as_written


def exported(system, name="job"):
    scenario = {"duration": 60, "job_types": [{"name": name, "rate": 1}], "evidence": {"checked": 1}}
    today = {"name": "today", "preset": system}
    experiment = parse(
        Experiment, {"scenario": scenario, "policies": [today, today | {"name": "more", "retry": {"max_attempts": 9}}]}
    )
    return export(as_written(experiment, 1, {}), system, as_written(experiment, 0, {})).text


def test_celerys_change_reaches_any_task():
    text, module = exported("celery"), {}
    exec(text, module)
    assert module["with_changes"]("shop.charge", bind=True) == {"bind": True, "max_retries": 8}
    assert "stands for each of your tasks" in text


def test_a_named_tasks_change_reaches_no_other():
    module = {}
    exec(exported("celery", "charge"), module)
    assert module["with_changes"]("mail") == {}


def test_bullmqs_change_reaches_any_job():
    script = exported("bullmq") + '\nconsole.log(JSON.stringify(jobOptions("charge")));'
    printed = subprocess.run(["node", "--input-type=module"], input=script, capture_output=True, text=True, check=True)
    assert json.loads(printed.stdout)["attempts"] == 9


def test_sidekiqs_change_is_included_in_any_job_class():
    job = "class Charge\n  def self.sidekiq_options(**options) = print(options[:retry])\n  include QueueLabChanges\nend"
    printed = subprocess.run(
        ["ruby"], input=f"{exported('sidekiq')}\n{job}", capture_output=True, text=True, check=True
    )
    assert printed.stdout == "8"
