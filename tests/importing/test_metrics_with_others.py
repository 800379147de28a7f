"""Metrics beside configuration and typed figures."""

import json

import pytest

from engine import SpecError
from engine.importing.figures import Figures
from engine.importing.model import Model, read_sources
from engine.importing.source import Source
from engine.spec.trace import TraceMapping
from tests.importing.config_files import deployment, manifests, scaler
from tests.importing.dashboards import EPOCH, Server, attempts

WORKER = deployment("w", "celery worker -Q mail -c 4", replicas=5)
KEDA = scaler("ScaledObject", "w", triggers=[{"type": "redis", "metadata": {"listName": "mail"}}])


@pytest.fixture
def imported(tmp_path):
    def assembled(*texts, **figures):
        sources = [Source(f"file{number}", tmp_path / f"file{number}") for number in range(len(texts))]
        for source, text in zip(sources, texts, strict=True):
            source.path.write_text(text)
        found = Model(read_sources(sources, TraceMapping(), Figures(**figures))).assembled
        return found.experiment["scenario"], " ".join(each.what for each in found.unknowns)

    return assembled


def growing():
    server = Server(1200).celery("mail", attempts(3, 1200), queue="mail")
    server.gauge("celery_active_worker_count", [2] * 15 + [5] * 26, queue_name="mail")
    return server.reply()


def test_a_pool_that_was_resized_starts_as_the_metrics_have_it(imported):
    scenario, unknowns = imported(growing(), manifests(WORKER))
    assert (scenario["pools"][0]["workers"], [each["workers"] for each in scenario["incidents"]]) == (2, [5])
    assert "Every policy meets those resizes" in unknowns


def test_an_autoscaler_or_typed_workers_replace_the_resizes(imported):
    for scenario, _ in (imported(growing(), manifests(WORKER, KEDA)), imported(growing(), workers=3)):
        assert "incidents" not in scenario


def test_a_typed_peak_lies_in_the_period_of_the_metrics(imported):
    scenario, _ = imported(growing(), rate=5, peak=20, peak_for=100, workers=3)
    usual, profile = (scenario["job_types"][0][key] for key in ("rate", "profile"))
    assert scenario["duration"] == profile["period"] == 1200
    assert usual * sum(profile["factors"]) * 100 == pytest.approx(5 * 1200, rel=1e-3)


def test_a_reply_is_metrics_in_any_order_of_its_keys(imported):
    reply = json.loads(growing(), object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    assert imported(json.dumps(reply)) == imported(growing())


def test_a_chart_that_a_spreadsheet_changed_is_never_taken_for_jobs(imported):
    def chart(header, more=""):
        return header + "".join(f"\n{(EPOCH + 60 * row) * 1000},2{more}" for row in range(10))

    scenario, _ = imported(chart('"Time ","in "'), series="in=arrivals/s", run_mean=1)
    assert scenario["job_types"][0]["rate"] == 2
    with pytest.raises(SpecError, match="'checked' under 'Remarks'"):
        imported(chart("Time,in,Remarks", ",checked"))
