"""What "Change and run again" and its kin carry over."""

import pytest

from engine.files import read_data
from engine.spec.policy import preset_rules
from experiments.models import Experiment
from tests.builder.forms import Form, errors_in
from tests.helpers import ROUNDS, SMALL
from tests.tuning.specs import STAFFING
from tests.views.specs import words


@pytest.mark.parametrize(("budget", "typed"), [(60, "60"), (None, "")])
def test_a_chosen_budget_is_filled_in_and_an_automatic_one_stays_automatic(signed_in, submitted, budget, typed):
    stored = submitted(STAFFING, tune=True, budget=budget)
    assert Form.at(signed_in, f"/tune/?from={stored.pk}")["budget"] == typed


def test_the_budget_survives_an_import_and_the_back_button(signed_in):
    form = Form.at(signed_in, "/tune/")
    form["budget"] = "1,000"
    form = form.importing(STAFFING)
    form.press("run")
    assert Form.at(signed_in, f"/tune/?form={form['token']}")["budget"] == "1000"


def test_a_budget_with_a_decimal_comma_is_refused(signed_in):
    form = Form.at(signed_in, "/tune/")
    form["budget"] = "150,5"
    assert errors_in(form.press("run")) == {"budget": "Must be a whole number of runs"}


def test_a_chosen_budget_grows_with_the_replications(signed_in, submitted):
    first = submitted(STAFFING, tune=True, budget=60)
    signed_in.post(f"{first.get_absolute_url()}rerun/", {"replications": 16})
    assert Experiment.objects.exclude(pk=first.pk).get().budget == 240


def test_a_renamed_experiment_opens_under_its_new_name(signed_in, submitted):
    stored = submitted()
    Experiment.objects.update(name="Renamed")
    assert Form.at(signed_in, f"/compare/?from={stored.pk}")["experiment.name"] == "Renamed"


@pytest.fixture
def under_an_old_preset(submitted):
    old = preset_rules("celery").model_dump(mode="json")
    old["retry"]["max_attempts"], old["timeout"] = 77, 55
    policy = {"name": "<b>", "preset": "celery", "timeout": 9, "preset_copies": {"celery": old}}
    return submitted(SMALL | {"policies": [policy], "vary": {"scenario.pools.0.workers": [2, 3]}})


@pytest.mark.parametrize("page", ["compare", "sweep", "tune"])
def test_changing_takes_the_corrected_preset_and_says_what_changed(signed_in, under_an_old_preset, page):
    form = Form.at(signed_in, f"/{page}/?from={under_an_old_preset.pk}")
    assert "setting was is now timeout 55 s none your own value stays retry.max_attempts 77 4 " in words(
        form.response.text
    )
    assert read_data(form.press("export").content)["policies"] == [{"name": "<b>", "preset": "celery", "timeout": 9}]


def test_a_plain_rerun_and_the_file_keep_the_old_preset(signed_in, under_an_old_preset):
    url = under_an_old_preset.get_absolute_url()
    signed_in.post(f"{url}rerun/", {"replications": 2})
    assert Experiment.objects.exclude(pk=under_an_old_preset.pk).get().definition.policies[0].retry.max_attempts == 77
    spec = signed_in.get(f"/api/experiments/{under_an_old_preset.pk}/spec").content
    assert read_data(spec)["policies"][0]["preset_copies"]["celery"]["retry"]["max_attempts"] == 77


def test_a_preset_that_is_as_it_was_gets_no_notice(signed_in, submitted):
    stored = submitted(SMALL | {"policies": [{"preset": "celery"}]})
    assert "has been corrected" not in signed_in.get(f"/compare/?from={stored.pk}").text


def test_a_rerun_leaves_out_the_replications_that_an_earlier_experiment_left_out(signed_in, submitted):
    stored = submitted(ROUNDS)
    Experiment.objects.update(resolved_spec=stored.resolved_spec | {"replications": 10}, first_replications=None)
    assert Form.at(signed_in, f"/compare/?from={stored.pk}")["experiment.replications"] == ""

    signed_in.post(f"{stored.get_absolute_url()}rerun/")

    assert Experiment.objects.exclude(pk=stored.pk).get().spec == stored.spec
