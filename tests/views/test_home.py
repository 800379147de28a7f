from datetime import timedelta

from django.utils import timezone

from engine import gallery
from experiments.models import Experiment
from tests.helpers import run_waiting_pieces
from tests.views.specs import ONE_RETRY, figures, section, words


def test_home_runs_its_example_once_for_everyone_and_then_shows_the_finding(signed_in, other_client):
    first = signed_in.get("/")
    assert "Waiting for a worker" in first.text
    assert "Queued" in section(first, "recent")
    other_client.get("/")
    run_waiting_pieces()
    page = signed_in.get("/")
    example = Experiment.objects.get()
    assert example.definition == gallery.example("flaky-jobs")
    assert example.verdicts[0]["text"] in words(page.text)
    assert figures(page.text)[0]["data"][0]["type"] == "heatmap"
    assert '/compare/?example=flaky-jobs">Change this and run again' in page.text


def test_a_new_engine_runs_the_example_again(signed_in, monkeypatch):
    signed_in.get("/")
    monkeypatch.setattr("engine.ENGINE_VERSION", "next")
    signed_in.get("/")
    assert Experiment.objects.count() == 2


def test_a_cancelled_example_starts_again_and_a_failed_one_only_after_a_while(signed_in):
    signed_in.get("/")
    Experiment.objects.update(status="cancelled")
    signed_in.get("/")
    Experiment.objects.active().update(status="failed", failure="Out of memory.")
    assert "This experiment failed Out of memory." in words(signed_in.get("/").text)
    assert Experiment.objects.count() == 2
    Experiment.objects.update(finished_at=timezone.now() - timedelta(hours=1))
    assert "Waiting for a worker" in signed_in.get("/").text


def test_home_opens_even_if_the_limits_forbid_its_example(signed_in, monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_CELLS", "2")
    assert "The example cannot run on this server" in signed_in.get("/").text


def test_running_work_comes_before_recent_results(signed_in, submitted, finished):
    done = finished(ONE_RETRY)
    assert "hx-trigger" not in signed_in.get("/recent/").text
    submitted(ONE_RETRY | {"name": "Still going"})
    recent = section(signed_in.get("/recent/"), "recent")
    assert "hx-trigger" in recent
    assert words(recent).index("Still going") < words(recent).index(done.headline)


def test_each_example_is_one_click_from_its_result(signed_in, user):
    listing = signed_in.get("/examples/").text
    for name in gallery.names():
        assert f'formaction="/examples/{name}/run/"' in listing
        first, again = (signed_in.post(f"/examples/{name}/run/").url for _ in range(2))
        assert first == again == Experiment.objects.get(example=name, author=user).get_absolute_url()
    assert signed_in.post("/examples/unknown/run/").status_code == 404
