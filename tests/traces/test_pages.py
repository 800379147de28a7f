import json
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

import engine
from experiments.models import Experiment, SavedScenario, Trace
from tests.builder.forms import Form, errors_in
from tests.helpers import run_waiting_pieces
from tests.traces.files import CLEAN


def send(client, text, **fields):
    data = {"file": SimpleUploadedFile("jobs.csv", text.encode()), **fields}
    return client.post("/traces/new/", data, headers={"HX-Request": "true"})


def test_a_preview_shows_the_mapping_and_stores_nothing(signed_in):
    preview = send(signed_in, CLEAN + "4,<b>,never,1,\n").context["preview"]
    assert preview.found["arrival"] == "created_at"
    assert preview.jobs[1] == ["7 s", "20.5 min", "report", "1"]
    assert (preview.report.skipped, Trace.objects.count()) == (1, 0)


def test_a_file_that_needs_a_mapping_offers_its_columns_and_is_then_saved(signed_in):
    text = "when,<i>took</i>\n0,2\n"
    refused = send(signed_in, text, save="1")
    assert '<option value="when">' in refused.text
    assert "name the column" in refused.text
    assert "<i>" not in refused.text

    saved = send(signed_in, text, save="1", arrival="when", duration="<i>took</i>", name="<b>Mine")
    page = signed_in.get(saved["HX-Redirect"])
    assert page.context["trace"].report.duration_mean == 2
    assert "<i>" not in page.text
    assert "<b>Mine" not in page.text + signed_in.get("/traces/").text


@pytest.mark.parametrize(
    "text",
    [
        "at,type\n" + "1,é\n" * 99,
        '{"at": 1, "type": "é"}\n' * 99,
        json.dumps([{"at": 1, "type": "é"}] * 99, ensure_ascii=False),
        json.dumps({"jobs": [{"at": 1, "type": "é"}] * 99}, indent=1),
    ],
    ids=["CSV", "lines", "array", "document"],
)
def test_the_beginning_of_a_file_previews_cleanly_but_is_never_saved(signed_in, text):
    for length in range(200, 225):
        file = SimpleUploadedFile("jobs", text.encode()[:length])
        preview = signed_in.post("/traces/new/", {"file": file, "cut": "0", "save": "1"}).context["preview"]
        assert (preview.errors, preview.report.skipped, preview.report.job_types) == ([], 0, 1)
    assert not Trace.objects.exists()


def test_the_list_takes_the_same_queries_for_any_number(signed_in, uploaded, django_assert_num_queries):
    for _ in range(3):
        uploaded()
    with django_assert_num_queries(5):
        assert signed_in.get("/traces/").text.count("an older version") == 2


def test_a_replay_from_the_builder_downloads_with_its_trace(signed_in, client, uploaded, user, tmp_path):
    trace = uploaded()
    form = Form.at(signed_in, f"/compare/?replay={trace.pk}")
    form["experiment.scenario.load"] = "3"
    form.press("run")
    run_waiting_pieces()
    experiment = Experiment.objects.get()
    assert experiment.spec["scenario"]["trace"] == {"id": str(trace.pk), "failed_jobs": "draw"}
    for tail in ("", "cells/0/", "report.html"):
        assert signed_in.get(experiment.get_absolute_url() + tail).status_code == 200
    assert "queuelab run orders.zip" in signed_in.get(experiment.get_absolute_url() + "setup/").text

    download = client.get(experiment.share_links.create(author=user).get_absolute_url() + "spec")
    (tmp_path / "download.zip").write_bytes(download.content)
    zipfile.ZipFile(tmp_path / "download.zip").extractall(tmp_path)
    for name in ("download.zip", "experiment.toml"):
        assert engine.run(engine.load(tmp_path / name)).model_dump_json() == experiment.result_json()


def test_the_fitted_scenario_opens_in_the_editor_and_saves(signed_in, uploaded):
    Form.at(signed_in, f"/scenarios/new/?fit={uploaded().pk}").press("save")
    saved = SavedScenario.objects.get()
    assert (saved.name, [each.name for each in saved.definition.job_types]) == ("orders, fitted", ["mail", "report"])


def test_the_builder_says_that_it_reads_no_path(signed_in):
    form = Form.at(signed_in, "/compare/").importing({"scenario": {"trace": {"file": "jobs.csv"}}})
    assert "only the command line reads a path" in errors_in(form.response)["experiment.scenario.trace:table.id"]


def test_a_trace_in_use_is_not_deleted(signed_in, uploaded, submitted):
    trace = uploaded()
    submitted({"scenario": {"trace": {"id": str(trace.pk)}}})
    assert "It is kept" in signed_in.post(f"/traces/{trace.pk}/delete/", follow=True).text
    assert Trace.objects.exists()
