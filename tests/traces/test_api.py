import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

import engine
from engine.traces.trace import Trace as Jobs
from experiments.models import Experiment, SavedScenario, Trace, TraceContent
from tests.helpers import run_waiting_pieces
from tests.traces.files import CLEAN

URL = "/api/traces"


def upload(client, text=CLEAN, **options):
    return client.post(URL, {"file": SimpleUploadedFile("orders.csv", text.encode()), **options})


def submit(client, spec):
    return client.post("/api/experiments", spec, content_type="application/json")


def test_an_upload_is_replayed_by_its_id_here_and_on_the_command_line(signed_in, tmp_path):
    reply = upload(signed_in, duration_unit="ms")
    trace = reply.json()
    assert reply.status_code == 201
    assert [trace[key] for key in ("name", "jobs", "span", "failed", "skipped")] == ["orders", 3, 90, 1, 0]
    assert trace["duration_mean"] == pytest.approx(1.2325 / 3)

    experiment = submit(signed_in, {"scenario": {"trace": {"id": trace["id"]}, "load": 2}}).json()["id"]
    run_waiting_pieces()
    result = signed_in.get(f"/api/experiments/{experiment}/result").content.decode()
    assert json.loads(result)["cells"][0]["metrics"]["makespan"] == pytest.approx(45.00075)

    (tmp_path / "spec.json").write_bytes(signed_in.get(f"/api/experiments/{experiment}/spec").content)
    with pytest.raises(engine.SpecError, match=f"download {trace['id']}.npz"):
        engine.run(engine.load(tmp_path / "spec.json"))
    (tmp_path / f"{trace['id']}.npz").write_bytes(signed_in.get(f"{URL}/{trace['id']}/file").content)
    assert engine.run(engine.load(tmp_path / "spec.json")).model_dump_json() == result


def test_the_file_can_be_the_whole_body(signed_in):
    reply = signed_in.post(f"{URL}?name=raw&type=none", CLEAN, content_type="application/x-www-form-urlencoded")
    assert (reply.json()["name"], reply.json()["job_types"]) == ("raw", 1)


def test_uploads_of_a_name_are_listed_newest_first(signed_in, uploaded):
    first, second, _ = uploaded(), uploaded(), uploaded(name="other")
    assert [each["id"] for each in signed_in.get(f"{URL}?name=orders").json()["items"]] == [
        str(second.pk),
        str(first.pk),
    ]
    assert (Trace.newest("orders"), Trace.newest("none")) == (second, None)
    assert signed_in.get(f"{URL}/{first.pk}/fit").json()["scenario"]["job_types"][0]["name"] == "mail"


@pytest.mark.parametrize(
    ("text", "options", "field"),
    [
        ("", {}, ""),
        (CLEAN, {"arrival": "nope"}, "arrival"),
        (CLEAN, {"unit": "s"}, "unit"),
        ("a,b\n1,2", {}, "arrival"),
    ],
)
def test_a_bad_upload_names_the_field_and_stores_nothing(signed_in, text, options, field):
    reply = upload(signed_in, text, **options)
    assert (reply.status_code, reply.json()["detail"][0]["field"], Trace.objects.count()) == (422, field, 0)


def test_an_upload_over_the_limit_is_refused_by_its_header(signed_in):
    reply = signed_in.post(URL, "at", content_type="text/csv", CONTENT_LENGTH=str(600 * 10**6))
    assert (reply.status_code, "500 MB" in reply.json()["detail"]) == (413, True)


def test_arguments_results_and_errors_are_not_stored(signed_in):
    upload(signed_in, "at,args,result,error\n0,hush1,hush2,hush3\nhush4,hush5,,\n")
    trace = Trace.objects.get()
    assert trace.report.skipped == 1
    assert "hush" not in repr([Trace.objects.values().get(), Jobs.from_bytes(TraceContent.of(trace.pk))])


def test_a_path_is_never_read(signed_in, tmp_path):
    (tmp_path / "jobs.csv").write_text(CLEAN)
    file = {"file": str(tmp_path / "jobs.csv")}
    for spec in (
        {"scenario": {"trace": file}},
        {"scenario": {}, "vary": {"scenario.trace": [file]}},
        {"scenario": {"trace": {"id": file["file"]}}},
    ):
        reply = submit(signed_in, spec)
        assert (reply.status_code, reply.json()["detail"][0]["field"][:14]) == (422, "scenario.trace")
    saved = signed_in.post("/api/scenarios", {"name": "a", "spec": {"trace": file}}, content_type="application/json")
    assert saved.status_code == 422


def test_a_trace_is_kept_while_anything_replays_it(signed_in, uploaded):
    trace, varied = uploaded(), uploaded()
    source = {"trace": {"id": str(trace.pk)}}
    submit(signed_in, {"scenario": source, "vary": {"scenario.trace.id": [str(trace.pk), varied.pk.hex.upper()]}})
    assert [signed_in.delete(f"{URL}/{each.pk}").status_code for each in (trace, varied)] == [409, 409]

    Experiment.objects.all().delete()
    scenario = SavedScenario.objects.create(name="Today", spec=source)
    assert "Today" in signed_in.delete(f"{URL}/{trace.pk}").json()["detail"]

    scenario.delete()
    assert signed_in.delete(f"{URL}/{trace.pk}").status_code == 204
    assert TraceContent.objects.count() == 1
    assert "no uploaded trace" in submit(signed_in, {"scenario": source}).json()["detail"][0]["message"]
