"""An upload's way from the request to the library. tests/deployment has it on real workers."""

import gzip
import io
from datetime import timedelta

import polars as pl
import pytest
from django.utils import timezone

from engine import SpecError
from experiments.models import FilePart, Trace, TraceImport
from experiments.traces import attempts, library, receiving
from tests.traces.files import CLEAN
from tests.traces.systems import SIDEKIQ_YML, as_files


@pytest.fixture(autouse=True)
def _everything_is_large(monkeypatch, settings, tmp_path):
    monkeypatch.setattr(receiving, "SMALL_BYTES", -1)
    monkeypatch.setattr(receiving, "PART_BYTES", 50)
    settings.QUEUELAB_HOME = tmp_path


@pytest.fixture
def send(signed_in):
    return lambda text=CLEAN, **options: signed_in.post("/api/traces", {"file": as_files({"a.csv": text}), **options})


def work(must_stop=lambda: False):
    attempts.carry_out_next(TraceImport.objects.all(), must_stop)


def raw_files(home):
    return FilePart.objects.count() + len(list(home.glob("imports/*")))


def expire():
    TraceImport.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    attempts.reap()


def test_a_large_upload_is_polled_for_and_leaves_no_raw_file(signed_in, send, tmp_path):
    reply = send()
    state = signed_in.get(reply["Location"])
    assert (reply.status_code, state.status_code, state.json()["workers"]) == (202, 202, "absent")
    assert FilePart.objects.count() > 1
    page = reply.json()["url"]
    assert "Waiting for a worker" in signed_in.get(page).text
    assert "Waiting for a worker" in signed_in.get("/traces/").text

    work()

    done = signed_in.get(reply["Location"])
    assert (done.status_code, done.json()["jobs"], done.json()["id"]) == (200, 3, reply.json()["id"])
    assert signed_in.get(page, headers={"HX-Request": "true"})["HX-Refresh"] == "true"
    assert (raw_files(tmp_path), TraceImport.objects.count()) == (0, 0)


def test_a_small_upload_that_takes_too_long_is_left_to_a_worker(signed_in, send, monkeypatch):
    monkeypatch.setattr(receiving, "SMALL_BYTES", 1000)
    monkeypatch.setattr(receiving, "WAIT_SECONDS", -1)
    reply = send()
    assert (reply.status_code, reply.json()["status"]) == (202, "queued")


def test_a_failure_names_its_option_deletes_the_files_and_is_forgotten_later(signed_in, send, tmp_path):
    reply = send(arrival="<i>nope", time_unit="ms")
    work()

    state, page = signed_in.get(reply["Location"]), signed_in.get(reply.json()["url"])
    assert (state.status_code, state.json()["detail"][0]["field"], raw_files(tmp_path)) == (422, "arrival", 0)
    assert "Arrival: " in page.text
    again = signed_in.get(f"/traces/new/?{page.context['again']}").text
    assert '<option value="ms" selected>' in again
    assert "<i>" not in page.text + again
    expire()
    assert signed_in.get(reply["Location"]).status_code == 404


def test_an_import_that_is_cancelled_as_it_runs_stores_nothing(signed_in, other_client, send, tmp_path):
    address = send()["Location"]
    assert other_client.delete(address).status_code == 403

    def cancel_when_reading():
        if TraceImport.objects.filter(stage="reading").exists():
            assert signed_in.delete(address).status_code == 204

    work(cancel_when_reading)
    assert (Trace.objects.count(), TraceImport.objects.count(), raw_files(tmp_path)) == (0, 0, 0)


def test_a_worker_that_stops_hands_the_import_back(send):
    send()
    work(lambda: True)
    assert list(TraceImport.objects.values_list("status", "attempts", "lease")) == [("queued", 0, None)]


def test_an_import_that_kills_its_workers_is_given_up(signed_in, send, tmp_path):
    address = send()["Location"]
    for _ in range(attempts.MAX_ATTEMPTS):
        assert TraceImport.objects.filter(status="queued").update(status="running", stage="reading")
        (tmp_path / "imports" / "left-behind").mkdir(parents=True)
        expire()
    assert "given up after 3 attempts" in signed_in.get(address).json()["detail"][0]["message"]
    assert raw_files(tmp_path) == 0


def test_an_import_that_stalls_fails(signed_in, send, settings):
    settings.QUEUELAB_STALL_SECONDS = 0
    address = send()["Location"]
    work()
    assert "QUEUELAB_STALL_SECONDS" in signed_in.get(address).json()["detail"][0]["message"]


def test_what_a_killed_web_process_was_storing_is_deleted_but_a_queued_import_waits(send):
    send(name="broken")
    TraceImport.objects.update(status="receiving")
    send(name="whole")
    expire()
    assert set(FilePart.objects.values_list("upload__name", flat=True)) == {"whole"}


def test_a_body_that_breaks_off_is_not_taken_for_the_whole(user):
    file = receiving.SentFile("a.csv", 1000, io.BytesIO(CLEAN.encode()))
    with pytest.raises(SpecError, match="broke off"):
        receiving.receive(user, [file], library.Upload())
    assert (TraceImport.objects.count(), FilePart.objects.count()) == (0, 0)


def test_a_user_cannot_queue_imports_without_end(send, monkeypatch):
    monkeypatch.setattr(receiving, "MAX_UNFINISHED", 1)
    assert [send().status_code for _ in range(2)] == [202, 422]


def test_nothing_at_all_is_refused(signed_in):
    assert signed_in.post("/api/traces", {"workers": "2"}).json()["detail"][0]["field"] == "file"
    assert "A file is required, unless" in signed_in.post("/traces/new/", {"save": "1"}).text


def test_the_preview_tells_sources_apart_and_shows_the_table_that_the_mapping_is_for(signed_in):
    events = '{"type": "task-sent", "uuid": "a", "timestamp": 1700000000, "name": "mail"}\n'
    files = as_files({"events.jsonl": events, "sidekiq.yml": SIDEKIQ_YML, "jobs.csv": CLEAN})
    preview = signed_in.post("/traces/new/", {"file": files}).context["preview"]
    assert [kind for _, kind in preview.kinds] == ["Jobs", "Sidekiq's settings", "Jobs"]
    assert (preview.shown.name, preview.report.jobs, preview.errors) == ("jobs.csv", 3, [])


def test_the_preview_reads_only_the_beginning_of_a_small_file_that_unpacks_to_much(signed_in):
    packed = gzip.compress(b"at,args\n" + (b"1," + b"x" * 997 + b"\n") * 100_000)
    preview = signed_in.post("/traces/new/", {"file": as_files({"a.gz": packed})}).context["preview"]
    assert preview.shown.is_cut
    assert preview.report.jobs < 30_000

    pl.DataFrame({"at": [1] * 1_000_000}).write_parquet(parquet := io.BytesIO())
    page = signed_in.post("/traces/new/", {"file": as_files({"a.parquet": parquet.getvalue()})})
    assert (page.context["preview"].report, "has no preview" in page.text) == (None, True)
