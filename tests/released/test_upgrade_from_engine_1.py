"""What needed engine 1, in the real database of release 0.1, has a way forward and never passes for today's."""

import csv
import json
import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.utils import timezone

import engine
from experiments import execution
from experiments.execution.lifecycle import cancel_left_by_earlier_engines
from experiments.models import Experiment, Piece, Sandbox, Schedule, Worker
from tests.builder.forms import Form
from tests.helpers import client_of, run_waiting_pieces
from tests.released.database import FOLDER, printed
from tests.schedules.scheduling import run
from tests.views.specs import FEWEST_WORKERS, words


@pytest.fixture(scope="session")
def stored_rows(tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / "rows.json"
    path.write_text(printed("dump", FOLDER / "0.1"), encoding="utf-8")
    return path


@pytest.fixture
def ada(db, stored_rows):
    call_command("loaddata", stored_rows, verbosity=0)
    Worker.objects.update(seen_at=timezone.now() - timedelta(hours=1))
    return client_of(User.objects.get(username="ada"))


def click_run_again(client, url):
    """Gives the address that the page's button leads to."""
    forms = re.findall(r'<form[^>]* action="([^"]+)">(.*?)</form>', client.get(url).text, re.DOTALL)
    (action,) = [action for action, inside in forms if "Run again on this engine" in inside]
    return client.post(action).url


def test_every_csv_has_the_stored_figures(ada):
    for experiment in Experiment.objects.filter(status="done"):
        rows = csv.DictReader(ada.get(f"{experiment.get_absolute_url()}result.csv").text.splitlines())
        for row, text in zip(rows, experiment.cells.values_list("result", flat=True), strict=True):
            stored = json.loads(text)["metrics"]
            assert {name: float(row[name]) if row[name] else None for name in stored} == stored


def test_every_result_reads_as_it_was_measured(ada):
    for experiment in Experiment.objects.filter(status="done"):
        url, count = experiment.get_absolute_url(), len(experiment.cells.first().samples["jobs"])
        page, text = words(ada.get(url).text), ada.get(f"{url}result.md").text
        assert f"Means over {count} runs" in page
        assert f"Simulated by QueueLab: {count} runs of" in text
        for shown in (page, words(ada.get(f"{url}cells/0/").text)):
            assert not re.search("Why jobs were lost|Where the time went|in the worst|undecided|none in", shown)
        assert "stored before the metric existed" in words(ada.get(f"{url}?columns=system").text)


def test_a_sweep_that_was_stored_without_its_sentence_still_has_one(finished, signed_in):
    experiment = finished(FEWEST_WORKERS)
    Experiment.objects.update(answers=None)
    for part in ("", "report.html", "result.md"):
        assert "4 workers is the fewest that keeps" in signed_in.get(experiment.get_absolute_url() + part).text


def test_a_report_does_not_promise_its_figures_from_todays_engine(ada):
    report = ada.get(f"{Experiment.objects.filter(status='done').first().get_absolute_url()}report.html")

    assert "gives these figures again under engine 1." in report.text


def test_no_replay_is_shown_and_one_click_makes_one(ada):
    stored = list(Experiment.objects.filter(status="done"))
    assert any(each.is_tuning for each in stored)
    for old in stored:
        replay, result = f"{old.get_absolute_url()}replay/", old.result_json()
        parts = ("outline", "window", "jobs", "story?job=0", "log", "log.csv")
        assert {ada.get(replay + part).status_code for part in parts} == {409}

        url = click_run_again(ada, replay)
        run_waiting_pieces()

        new = Experiment.objects.get(pk=url.split("/")[2])
        assert (new.status, new.engine_version, new.is_tuning) == ("done", engine.ENGINE_VERSION, old.is_tuning)
        assert ada.get(f"{url}replay/outline").status_code == 200
        assert Experiment.objects.get(pk=old.pk).result_json() == result


def test_a_waiting_experiment_is_left_to_an_old_worker_and_cancelled_once_there_is_none(ada):
    waiting = Experiment.objects.active().get()
    url = waiting.get_absolute_url()
    assert click_run_again(ada, url) != url

    Worker.objects.update(seen_at=timezone.now())
    cancel_left_by_earlier_engines()
    assert Experiment.objects.active().count() == 2

    Worker.objects.all().delete()
    cancel_left_by_earlier_engines()
    assert Experiment.objects.active().get().engine_version == engine.ENGINE_VERSION
    assert "It was submitted to engine 1" in words(ada.get(url).text)
    assert "Run it again" in waiting.events.last().message


def test_a_waiting_tuning_is_cancelled_and_can_be_run_again(ada):
    tuning = execution.submit(None, Experiment.objects.get(is_tuning=True).definition, tune=True)
    Experiment.objects.update(engine_version="1")
    Piece.objects.update(engine_version="1")

    cancel_left_by_earlier_engines()

    assert "This experiment was cancelled" in ada.get(tuning.get_absolute_url()).text
    url = ada.post(f"{tuning.get_absolute_url()}rerun/").url
    run_waiting_pieces()
    assert "The finalists" in ada.get(url).text


def test_a_sandbox_shows_its_log_and_one_click_runs_it_again(ada):
    old = Sandbox.objects.get()
    assert "inject type Checkout, 队列 0 Checkout, 队列 ada" in words(ada.get(old.get_absolute_url()).text)
    (line,) = ada.get(f"/api/sandboxes/{old.pk}/log").getvalue().splitlines()
    assert json.loads(line)["body"] == "Checkout, 队列"

    url = click_run_again(ada, old.get_absolute_url())

    assert ada.get(f"{url}live/").status_code == 200
    sent = Sandbox.objects.exclude(pk=old.pk).get().actions.get()
    assert ada.get(f"/api/sandboxes/{sent.sandbox_id}/jobs/{sent.job}").json()["body"] == "Checkout, 队列"
    assert Sandbox.objects.get(pk=old.pk).is_outdated


def test_a_schedule_is_not_judged_against_engine_1(ada):
    schedule = Schedule.objects.get()
    first = schedule.runs.get()
    for policy in first.samples.values():
        policy["metrics"]["latency_p95"] = [0.001] * 3  # Whatever today's engine gives is far worse.
    first.save()

    second = run(schedule)

    assert (second.status, second.regressions) == ("done", {})
    assert second.changes == [f"Engine: version 1 → version {engine.ENGINE_VERSION}"]
    assert second.breaches.keys() == first.breaches.keys()
    assert "not checked for regressions" in ada.get(schedule.get_absolute_url()).text


def test_changing_an_old_experiment_takes_todays_preset_and_a_rerun_does_not(ada):
    (old,) = [each for each in Experiment.objects.all() if "celery" in str(each.spec)]

    form = Form.at(ada, f"/compare/?from={old.pk}")
    changed = Experiment.objects.get(pk=form.press("run").url.split("/")[2])
    rerun = Experiment.objects.get(pk=click_run_again(ada, f"{old.get_absolute_url()}replay/").split("/")[2])

    assert "The Celery preset has been corrected" in form.response.text
    assert "limits.per fleet worker" in words(form.response.text)
    assert [each.definition.policies[1].limits.per for each in (old, rerun, changed)] == ["fleet", "fleet", "worker"]


def test_each_cell_knows_its_replications_and_each_experiment_keeps_its_number(ada):
    for old in Experiment.objects.all():
        counts = [len(cell.samples["jobs"]) for cell in old.cells.all()]
        assert [cell.replications for cell in old.cells.all()] == counts
        assert [cell.replications for cell in old.cell_results(samples=False)] == counts
        assert old.definition.replications == old.resolved_spec["replications"] > 0
        assert old.definition_to_rerun.replications == old.spec.get("replications")
        assert old.replications_note == ""
