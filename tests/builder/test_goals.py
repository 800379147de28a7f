"""The objective, the requirements and the replications: what is left open stays open, and the preview says so."""

import pytest

from engine import gallery
from engine.files import read_data
from experiments.builder import search_editors
from experiments.models import Experiment, SavedScenario
from tests.builder.forms import Form, errors_in
from tests.helpers import ROUNDS, SMALL
from tests.tuning.specs import TWELVE
from tests.views.specs import words

PAGES = ["/compare/", "/sweep/", "/tune/"]
WINDOWED = ["wait_p95 < 60s in every 5m", "job.lost < 1% in every 1h30m"]


def exported(form):
    return read_data(form.press("export").content)


def switched(form, page):
    form.url = page
    return form.then("switch")


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.parametrize("goals", [{}, {"objective": "latency_p95"}, {"require": WINDOWED}])
def test_the_goals_are_as_given_after_every_round_trip(signed_in, page, goals):
    def goals_of(data):
        return {key: data[key] for key in ("objective", "require", "replications") if key in data}

    spec = {key: ROUNDS[key] for key in ("scenario", "policies", "vary")} | goals
    form = Form.at(signed_in, page).importing(spec)
    assert ("No objective is chosen" in form.response.text) == ("objective" not in goals)
    form.press("run")
    stored = Experiment.objects.get()
    download = signed_in.get(f"{stored.get_absolute_url()}spec")

    assert "toml" in download["Content-Type"]
    assert ("objective" in stored.definition.model_fields_set) == ("objective" in goals)
    again = [Form.at(signed_in, f"{page}?{query}") for query in (f"from={stored.pk}", f"form={form['token']}")]
    for data in (stored.spec, read_data(download.content), *map(exported, (form, *again))):
        assert goals_of(data) == goals


@pytest.mark.parametrize("page", PAGES[:2])
def test_a_new_form_has_no_objective(signed_in, user, page):
    saved = SavedScenario.objects.create(author=user, name="Checkout", spec=SMALL["scenario"])
    new = Form.at(signed_in, page)

    assert 'data-key="objective" placeholder="none chosen"' in new.response.text
    for form in (new, new.then("load", load=saved.pk), Form.at(signed_in, f"{page}?scenario={saved.pk}")):
        assert "objective" not in exported(form)


@pytest.mark.parametrize("name", gallery.names())
def test_an_example_has_an_objective_only_if_its_file_does(signed_in, name):
    is_chosen = "objective" in gallery.example(name).model_fields_set
    assert bool(Form.at(signed_in, f"/compare/?example={name}")["experiment.objective"]) == is_chosen


@pytest.mark.parametrize("page", PAGES[:2])
def test_the_objective_that_tune_fills_in_does_not_follow_to_another_page(signed_in, page):
    tune = switched(Form.at(signed_in, page), "/tune/").then("load")
    assert tune["experiment.objective"] == "worker_seconds"
    assert switched(tune, page)["experiment.objective"] == ""

    tune["experiment.objective"] = "latency_p95"
    assert switched(tune, page)["experiment.objective"] == "latency_p95"


def test_a_typed_objective_goes_through_all_three_pages(signed_in):
    form = Form.at(signed_in, "/compare/")
    form["experiment.objective"] = "worker_seconds"
    for page in reversed(PAGES):
        form = switched(form, page)

    assert form["experiment.objective"] == "worker_seconds"


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ("wait_p95 < 60s in every", "the limit of wait_p95"),
        ("wait_p95 < 60s in every day", 'The window after "in every" must be'),
        ("wait_p95 < 60s in every 0s", "must be from 1 ms"),
        ("retries < 5 in every 5m", '"in every" goes with an upper limit on a latency'),
        ("wait_p95 < 60s in every 1ms", "choose a longer window"),
    ],
)
def test_a_mistake_in_a_window_is_shown_beside_its_requirement(signed_in, typed, error):
    form = Form.at(signed_in, "/compare/")
    form[row := form.add("experiment.require")] = typed

    ((name, shown),) = errors_in(form.press("run")).items()

    assert name == row
    assert error.lower() in shown.lower()


@pytest.mark.parametrize(
    ("spec", "count", "more"),
    [
        (ROUNDS, "120 runs at first 12 configurations × 10 runs", "up to 12,000 runs in all"),
        (ROUNDS | {"scenario": SMALL["scenario"] | {"jobs": 99_000}}, "120 runs at first", "up to 320 runs in all"),
        (ROUNDS | {"scenario": SMALL["scenario"] | {"jobs": 10**7}}, "120 runs 12 configurations", None),
        (ROUNDS | {"replications": 5}, "60 runs 12 configurations", None),
        (TWELVE, "120 runs 12 configurations", None),
    ],
    ids=["small", "bounded by the budget", "too large for more", "stated", "no chance"],
)
def test_the_preview_says_how_many_runs_may_follow(signed_in, spec, count, more):
    page = words(Form.at(signed_in, "/compare/").importing(spec).response.text)

    assert count in page
    assert more in page if more else "More follow" not in page


def test_the_time_is_given_with_and_without_more_runs(signed_in, monkeypatch):
    monkeypatch.setattr(search_editors.forecast, "USUAL_SECONDS_PER_JOB", 2e-6)
    form = Form.at(signed_in, "/sweep/")

    assert "take a few seconds, or up to about 30 s with more runs." in form.importing(ROUNDS).response.text
    assert "take a few seconds." in form.importing(ROUNDS | {"replications": 10}).response.text
