"""A stored result opens with metrics that it never had, and shows them as not measured."""

import csv
import json

import pytest

from engine.metrics import METRICS, Metric
from experiments.models import Cell, ScheduledRun
from experiments.schedules import running
from tests.helpers import SMALL, run_waiting_pieces
from tests.sample_data import crawl, front_doors, populate
from tests.schedules.scheduling import flags, new_schedule, run, steady
from tests.views.specs import words


def drop_from_stored_rows(names):
    def without(figures):
        return {name: value for name, value in figures.items() if name.rpartition(".")[2] not in names}

    for cell in Cell.objects.all():
        result = json.loads(cell.result)
        result |= {part: without(result[part]) for part in ("metrics", "intervals", "nulls")}
        result["by_type"] = {job_type: without(figures) for job_type, figures in result["by_type"].items()}
        Cell.objects.filter(pk=cell.pk).update(result=json.dumps(result), samples=without(cell.samples))
    for each in ScheduledRun.objects.all():
        for policy in (*each.figures.values(), *each.samples.values()):
            policy["metrics"] = without(policy["metrics"])
        each.save()


def rows_of(client, experiment):
    return list(csv.DictReader(client.get(f"{experiment.get_absolute_url()}result.csv").text.splitlines()))


def test_every_page_and_download_opens_whichever_metrics_are_missing(user, signed_in):
    samples = populate(user, "Checkout")
    drop_from_stored_rows(set(METRICS) - {"wait_max"})
    experiments = [samples[name] for name in ("experiment", "sweep", "map", "tuning")]
    parts = ("result.csv", "result.json", "report.html", "cells/0/")
    starts = [each.get_absolute_url() + part for each in (*experiments, samples["link"]) for part in parts]
    starts += [f"/api/experiments/{each.pk}{part}" for each in experiments for part in ("", "/result")]
    starts += [f"/history/side-by-side/?a={experiments[0].pk}&b={each.pk}" for each in experiments]

    replies = dict(crawl(signed_in, [*front_doors(samples), *starts]))

    # With no stored size to go by, a replay is left to a worker.
    waiting = {url for url, reply in replies.items() if reply.status_code == 202 and "/replay/" in url}
    assert {url for url, reply in replies.items() if reply.status_code != 200} == waiting


def test_a_metric_that_is_added_is_shown_as_not_measured(finished, signed_in, monkeypatch):
    experiment = finished()
    monkeypatch.setitem(METRICS, "dollars", Metric("dollars", "dollars spent", "count", "What the workers cost."))

    page = words(signed_in.get(f"{experiment.get_absolute_url()}cells/1/").text)

    assert "dollars spent – not measured Not measured: this result was stored before the metric existed." in page
    assert {(row["dollars"], row["dollars_low"]) for row in rows_of(signed_in, experiment)} == {("", "")}
    assert experiment.result().cells[0].samples["dollars"] == [None] * SMALL["replications"]


@pytest.mark.parametrize("query", ["", "?type=mail"])
def test_a_missing_metric_is_not_explained_as_an_ordinary_null(finished, signed_in, query):
    job_types = [{"name": "mail", "rate": 1}, {"name": "sms", "rate": 1}]
    experiment = finished(SMALL | {"scenario": {"jobs": 50, "job_types": job_types}})
    drop_from_stored_rows({"latency_p99"})

    page = words(signed_in.get(experiment.get_absolute_url() + query).text)

    assert "stored before the metric existed" in page
    assert "No job was done" not in page
    assert experiment.result().cells[0].by_type["mail"]["latency_p99"] is None


def test_a_replay_is_checked_against_the_metrics_that_were_stored(finished, signed_in):
    experiment = finished()
    drop_from_stored_rows({"latency_p99", "retries"})

    assert signed_in.get(f"{experiment.get_absolute_url()}replay/outline").json()["jobs"] == 300


def test_a_schedule_takes_no_missing_metric_for_zero(user):
    schedule = new_schedule(user)
    running.start(schedule.pk, by_hand=True)
    run_waiting_pieces()
    drop_from_stored_rows({"lost", "latency_p95"})
    running.tick()
    assert schedule.runs.get().status == "done"

    assert flags(run(schedule, steady(10, poison_rate=0.5))) == []
