"""Every key can be set in the browser, and no spec changes on its way through a form."""

import json
from functools import reduce
from operator import getitem

import pytest
from django.template.loader import render_to_string

import engine
from engine import Experiment, gallery
from engine.files import read_data
from engine.spec.parsing import to_data
from engine.spec.policy import Policy
from experiments.builder.compare_editor import CompareEditor
from experiments.builder.library_editors import PolicyEditor
from tests.builder.forms import Form, errors_in, inputs_of
from tests.builder.random_specs import TABLES, Maker
from tests.fuzzing.odd import places
from tests.released.test_released import NEWEST_FILE
from tests.sweeps import sweep

SEEDS = range(40)
pytestmark = pytest.mark.django_db


def meaning(spec):
    """Every value, with its type, and what each queue overrides. An empty table of overrides says nothing."""

    def pruned(data):
        if isinstance(data, list):
            return [pruned(item) for item in data]
        if not isinstance(data, dict):
            return data
        inner = {key: pruned(value) for key, value in data.items()}
        return {
            key: value
            for key, value in inner.items()
            if value != {} or key not in ("retry", "delivery", "limits", "on")
        }

    return json.dumps(pruned(engine.parse(type(spec), spec.model_dump(mode="json")).model_dump(mode="json")), indent=1)


def through_the_page(editor):
    return type(editor)(inputs_of(render_to_string(editor.template, {"editor": editor})))


def test_the_random_specs_set_every_key_of_every_model():
    used = set()
    for seed in SEEDS:
        maker = Maker(seed)
        maker.table("Experiment")
        used |= maker.used
    assert used == {(name, key) for name, table in TABLES.items() for key in table.get("properties", ())}


@pytest.mark.parametrize("seed", sweep(SEEDS, usual=10))
def test_any_experiment_survives_the_compare_builder(seed):
    experiment = engine.parse(Experiment, Maker(seed).table("Experiment"))
    editor = through_the_page(CompareEditor.of(experiment))
    assert editor.errors() == []
    assert meaning(engine.parse(Experiment, editor.experiment.value)) == meaning(experiment)


@pytest.mark.parametrize("seed", range(10))
def test_any_experiment_survives_in_rows_that_are_never_opened(seed, monkeypatch):
    monkeypatch.setattr("experiments.builder.containers.MAX_DRAWN", 0)
    test_any_experiment_survives_the_compare_builder(seed)


@pytest.mark.parametrize("seed", range(10))
def test_any_policy_survives_the_policy_editor(seed):
    policy = engine.parse(Policy, Maker(seed).table("Policy") | {"name": "p"})
    editor = through_the_page(PolicyEditor.filled("p", "", to_data(policy)))
    assert meaning(engine.parse(Policy, editor.spec.value | {"name": "p"})) == meaning(policy)


@pytest.mark.parametrize("name", gallery.names())
def test_an_example_is_exported_as_it_came(signed_in, name):
    exported = Form.at(signed_in, f"/compare/?example={name}").press("export")
    assert engine.parse(Experiment, read_data(exported.content)).model_dump() == gallery.example(name).model_dump()


def test_keys_that_were_left_out_stay_out_and_defaults_that_were_written_stay_in(signed_in):
    data = {
        "scenario": {"jobs": 5, "job_types": [{"rate": 1.0, "arrivals": "poisson"}], "pools": [{"workers": 1}]},
        "policies": [{"timeout": 9.0, "retry": {"curve": "exponential"}, "queues": {"default": {"timeout": "none"}}}],
    }
    assert read_data(Form.at(signed_in, "/compare/").importing(data).press("export").content) == data


def test_no_key_is_left_without_a_place_in_the_layout():
    assert "<summary>More</summary>" not in render_to_string(CompareEditor.template, {"editor": _every_key()})


def _every_key():
    data = read_data(NEWEST_FILE.read_bytes())
    del data["vary"]
    return CompareEditor.of(engine.parse(Experiment, data))


def keys_in(data):
    """A switch that is off posts nothing, so nulls are left out."""
    return {path for path in places(data) if reduce(getitem, path, data) is not None}


def test_the_form_writes_exactly_the_keys_that_the_file_had():
    before = engine.parse(Experiment, read_data(NEWEST_FILE.read_bytes()) | {"vary": {}})
    after = engine.parse(Experiment, through_the_page(_every_key()).experiment.value | {"vary": {}})
    assert keys_in(to_data(after)) == keys_in(to_data(before))


def test_what_is_typed_comes_back_from_the_file_as_typed(signed_in):
    form = Form.at(signed_in, "/compare/").importing({"scenario": {"jobs": 9}, "policies": [{"types": {"job": {}}}]})
    typed = {
        "experiment.scenario.job_types.0.rate": "20/min",
        "experiment.policies.0.retry.queue": "later",
        "experiment.policies.0.types.0.value.retry.queue": "none",
        "experiment.policies.0.types.0.value.limits.rate": "100/min",
        "experiment.policies.0.types.0.value.limits.by_type": "no",
        "experiment.policies.0.autoscale": "table",
        "experiment.policies.0.autoscale:table.like": "keda",
        "experiment.policies.0.autoscale:table.step_up": "none",
        "experiment.policies.0.autoscale:table.signal": "utilization",
        "experiment.policies.0.autoscale:table.target": "70%",
    }
    for name, text in typed.items():
        form[name] = text
    file = form.press("export").content
    assert read_data(file)["policies"][0]["autoscale"] == {
        "like": "keda",
        "signal": "utilization",
        "target": 0.7,
        "step_up": None,
    }
    again = Form.at(signed_in, "/compare/").importing(file)
    assert {name: again[name] for name in typed} == typed


def test_a_large_experiment_is_edited_as_text_and_loses_nothing(signed_in):
    scenario = {
        "duration": 60.0,
        "job_types": [{"name": f"type {index}", "rate": 0.01, "fail_rate": 0.5} for index in range(1000)],
        "trace": [{"at": index / 7, "duration": 0.25, "type": "type 3", "failures": 1} for index in range(100_000)],
    }
    form = Form.at(signed_in, "/compare/").importing({"scenario": scenario})
    assert len(form.posted) < 500
    form["experiment.replications"] = "1"
    assert form.press("run").status_code == 302
    assert signed_in.get("/compare/").wsgi_request.user.experiment_set.get().spec["scenario"] == scenario | {
        "pools": [{}]
    }


def test_many_policies_with_many_overrides_stay_within_what_can_be_posted(signed_in):
    job_types = [{"name": f"t{index}", "queue": f"q{index}", "rate": 1} for index in range(30)]
    policies = [{"name": f"p{n}", "queues": {f"q{index}": {"timeout": 5} for index in range(30)}} for n in range(30)]
    form = Form.at(signed_in, "/compare/").importing(
        {"scenario": {"jobs": 9, "job_types": job_types}, "policies": policies}
    )
    assert len(form.posted) < 2500
    assert read_data(form.press("export").content)["policies"] == policies


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{"trace": [{"at": 0, "duration": "soon"}]}', "0.duration: must be a number of seconds"),
        ('{"trace": [', "This is not valid JSON"),
        ('{"pools": []}', 'Must hold the key "trace" and no other'),
    ],
)
def test_a_mistake_in_rows_as_text_is_told_beside_the_text(signed_in, text, error):
    form = Form.at(signed_in, "/compare/")
    form["experiment.scenario.trace:plain:text"] = text
    after = form.then("run")
    assert errors_in(after.response)["experiment.scenario.trace:plain"].startswith(error)
    assert after["experiment.scenario.trace:plain:text"] == text
