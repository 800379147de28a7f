"""From a trace to a tuning that rides out an outage, without typing anything twice."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from experiments.models import Experiment
from experiments.traces import library
from tests.builder.forms import Form, errors_in
from tests.helpers import run_waiting_pieces
from tests.tuning.specs import STAFFING, WORKERS

JOBS = "at,duration,type\n" + "".join(f"{at},0.5,{'mail' if at % 3 else 'charge'}\n" for at in range(120))
OFFER = "The outage hits no job"


@pytest.fixture
def trace(user):
    return library.add(user, JOBS.encode(), "orders.csv", library.Upload())


def add_outage(form, scenario="experiment.scenario", lasts="20s"):
    row = form.add(f"{scenario}.incidents")
    form[f"{row}:outage.at"], form[f"{row}:outage.duration"] = "30s", lasts
    return row


def switched(form, url):
    form.url = url
    return form.then("switch")


@pytest.mark.parametrize("way", ["fit", "replay"])
def test_an_outage_that_hits_nothing_is_joined_to_the_jobs_of_a_trace(signed_in, trace, way):
    form = Form.at(signed_in, f"/compare/?{way}={trace.pk}")
    assert OFFER not in form.response.text
    add_outage(form)
    assert OFFER in form.press("preview").text

    form = form.then("join")
    assert OFFER not in form.response.text
    form.press("run")
    run_waiting_pieces()

    stored = Experiment.objects.get()
    assert [(each.name, each.dependency) for each in stored.definition.scenario.job_types] == [
        ("charge", "api"),
        ("mail", "api"),
    ]
    assert stored.cells.first().load().metrics["retries"] > 20


@pytest.mark.parametrize(("declared", "named", "called"), [("db", "", "db"), ("", "", "api"), ("db", "mail", "mail")])
def test_joining_takes_the_dependency_that_is_typed(signed_in, declared, named, called):
    form = Form.at(signed_in, "/scenarios/new/")
    form[f"{form.add('scenario.dependencies')}.name"] = declared
    form[f"{add_outage(form, 'scenario')}:outage.dependency"] = named
    form = form.then("join")
    assert (form["scenario.job_types.0.dependency"], errors_in(form.response)) == (called, {})


def test_a_form_is_taken_to_tune_with_a_first_question_that_outlasts_its_outage(signed_in):
    form = Form.at(signed_in, "/compare/")
    form["experiment.name"] = "Kept"
    add_outage(form, lasts="10m")

    switched(form.then("join"), "/tune/").press("run")

    spec = Experiment.objects.get(name="Kept", is_tuning=True).spec
    assert (spec["objective"], spec["require"][0]) == ("worker_seconds", "latency_p99 < 15m")
    assert spec["vary"]["policy.retry.base"][-1] == "5m"


def test_a_question_that_is_typed_survives_the_way_there_and_back(signed_in):
    form = Form.at(signed_in, "/compare/").importing(STAFFING | {"objective": "wait_p95"})
    before = form.press("export").content
    assert switched(switched(form, "/tune/"), "/compare/").press("export").content == before


def test_an_upload_is_tuned_from_today_with_what_is_not_known_about_it(signed_in, trace):
    Form.at(signed_in, f"/tune/?fit={trace.pk}").press("run")
    stored = Experiment.objects.get(is_tuning=True).definition
    assert [policy.name for policy in stored.policies] == ["today"]
    assert any("workers" in each.what for each in stored.scenario.evidence.unknowns)


def test_a_folded_job_type_is_summed_up(signed_in):
    sentences = signed_in.get("/compare/").context["notes"]["sentences"]
    assert sentences["experiment.scenario.job_types.0"] == "10 jobs/s; median 400 ms; 5% fail; calls no dependency."


@pytest.mark.parametrize(
    ("key", "values", "box"),
    [
        ("workers", "1, 2", "key"),
        ("policy.retry.max_atempts", "1, 2", "key"),
        ("scenario.pools.3.workers", "1, 2", "key"),
        (WORKERS, "1, many", "value:plain"),
        ("policy.retry", '{"base": "soon"}', "value:plain"),
    ],
)
def test_a_mistake_in_vary_is_shown_at_the_key_or_at_the_values(signed_in, key, values, box):
    form = Form.at(signed_in, "/compare/")
    row = form.add("experiment.vary")
    form[f"{row}.key"], form[f"{row}.value:plain"] = key, values
    assert list(errors_in(form.press("run"))) == [f"{row}.{box}"]


def test_a_column_of_retries_is_shown_as_read(signed_in):
    file = SimpleUploadedFile("jobs.csv", b"at,retries\n0,1\n")
    preview = signed_in.post("/traces/new/", {"file": file}, headers={"HX-Request": "true"}).context["preview"]
    assert (preview.found["retries"], preview.found.get("attempts", "")) == ("retries", "")
