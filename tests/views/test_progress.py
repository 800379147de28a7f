import json

from engine import ENGINE_VERSION
from experiments.models import Experiment, Worker
from tests.helpers import run_waiting_pieces
from tests.views.specs import ONE_RETRY, WORKERS, rows, stop_after, words


def events(response):
    return list(json.loads(response.headers.get("HX-Trigger", "{}")))


def test_progress_says_why_nothing_is_happening(signed_in, submitted):
    url = submitted(ONE_RETRY).get_absolute_url()
    assert "No worker is alive" in signed_in.get(url).text
    Worker.objects.create(name="w", engine_version=ENGINE_VERSION, threads=1, compiling=True)
    assert "Compiling the simulator" in signed_in.get(url + "progress/").text
    Worker.objects.update(compiling=False)
    assert words(signed_in.get(url + "progress/").text).startswith("Queued 0 of 3 configurations · 0%")


def test_polling_is_light_and_ends_with_the_experiment(signed_in, submitted, django_assert_num_queries):
    url = submitted(ONE_RETRY).get_absolute_url()
    with django_assert_num_queries(5):
        assert events(signed_in.get(url + "progress/")) == []
    run_waiting_pieces()
    assert events(signed_in.get(url + "progress/")) == ["experiment-ended"]
    assert "hx-trigger" not in signed_in.get(url).text


def test_new_cells_ask_for_one_refresh(signed_in, finished):
    experiment = finished(WORKERS)
    stop_after(experiment, 3, "running")
    url = experiment.get_absolute_url() + "progress/"
    stale = signed_in.get(url, {"seen": 1})
    assert events(stale) == ["cells-finished"]
    assert "?seen=3" in stale.text
    assert "3 of 6 configurations · 50%" in words(stale.text)
    assert events(signed_in.get(url, {"seen": 3})) == []


def test_a_cancelled_experiment_keeps_its_cells_and_names_no_winner(signed_in, finished):
    experiment = finished(ONE_RETRY)
    stop_after(experiment, 2, "running")
    url = experiment.get_absolute_url()
    page = signed_in.post(url + "cancel/", follow=True)
    assert "was cancelled 2 of its 3 configurations finished" in words(page.text)
    assert [row["p95 latency"] for row in rows(page)] == ["10 s", "4 s −60%"]
    assert "winner" not in words(page.text)
    assert "This configuration has no results" in signed_in.get(url + "cells/2/").text
    assert rows(signed_in.get(url, {"baseline": 2}))[1]["p95 latency"] == "4 s"
    assert "Cancelled by ada." in signed_in.get(url + "activity/").text


def test_a_failed_experiment_says_why_and_what_to_do(signed_in, submitted):
    experiment = submitted(ONE_RETRY)
    Experiment.objects.update(status="failed", failure="Piece 1 ran out of memory.")
    text = words(signed_in.get(experiment.get_absolute_url()).text)
    assert "This experiment failed Piece 1 ran out of memory. No configuration had finished. Run again" in text


def test_timeline_leaves_routine_events_to_the_log(signed_in, finished):
    experiment = finished(ONE_RETRY)
    url = experiment.get_absolute_url()
    assert "event-queued" in signed_in.get(url + "activity/").text
    assert "event-piece_done" not in signed_in.get(url + "activity/").text
    assert "event-piece_done" in signed_in.get(url + "activity/?all").text
    assert len(signed_in.get(url + "log").text.splitlines()) == experiment.events.count()
