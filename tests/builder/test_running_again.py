"""What "Change and run again" and its kin carry over."""

import pytest

from experiments.models import Experiment
from tests.builder.forms import Form, errors_in
from tests.tuning.specs import STAFFING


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
