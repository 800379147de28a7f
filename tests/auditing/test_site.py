import json
from datetime import timedelta
from urllib.parse import parse_qs, urlencode, urlparse

import pytest
from django.test import Client
from django.utils import timezone
from django.utils.html import escape

import engine
from engine.auditing import audit
from engine.auditing.tables import audit_markdown
from experiments import execution
from experiments.execution import leases, searching
from experiments.models import ApiToken, Experiment, Piece, SavedPolicy, SavedScenario, Worker
from experiments.replay.answers import Question, answer
from experiments.traces import library
from tests.auditing.site_specs import NAME, SCENARIO, SHOP, TODAY
from tests.builder.forms import Form
from tests.execution.stepping import claim_all, run
from tests.helpers import SMALL, run_waiting_pieces
from tests.schedules.production import recording
from tests.tuning.specs import STAFFING, WORKERS


@pytest.fixture(scope="module")
def expected():
    return audit(engine.parse(engine.Experiment, SHOP))


def newest():
    return Experiment.objects.first()


def test_every_page_of_an_audit_opens_and_has_the_commands_result(finished, signed_in, staff_client, expected):
    stored = finished(SHOP, audit=True)
    url, (finding,) = stored.get_absolute_url(), expected.findings
    assert (stored.status, stored.progress, stored.search) == ("done", 1, "")
    assert stored.headline == "Audit: not safe against 1 of 1 fault"
    assert 25 < finding.holds_at <= 31
    assert signed_in.get(f"{url}result.json").text == expected.model_dump_json() + "\n"
    assert signed_in.get(f"{url}result.md").text == audit_markdown("Shop", expected)
    for page in (signed_in.get(url).text, signed_in.get(f"{url}report.html").text):
        assert NAME not in page
        for text in (finding.text, finding.remedy.text, expected.recommended.text, finding.after.survives):
            assert escape(text) in page
    assert '"queuelab audit shop.toml"' in signed_in.get(f"{url}setup/").text
    assert "[audit" in signed_in.get(f"{url}spec").text
    for tail in (
        "cells/0/",
        "cells/1/",
        "result.csv",
        "rerun/",
        "replay/",
        "notes/",
        "activity/",
        "sharing/",
        "export/",
    ):
        assert signed_in.get(url + tail).status_code == 200
    for cell in (0, 1):
        assert "data" in answer(stored, Question(cell, 1, "story", {"job": 0}), lambda progress: None)
    assert signed_in.get(f"{url}export/?remedy=0").context["export"].changes
    assert signed_in.get(f"{url}export/?remedy=1").status_code == 404
    for other in (finished(), stored):
        assert "One fault was tried." in signed_in.get("/history/side-by-side/", {"a": stored.pk, "b": other.pk}).text
    assert stored.headline in signed_in.get("/history/").text
    assert staff_client.get(f"/admin/experiments/experiment/{stored.pk}/change/").status_code == 200
    Form.at(signed_in, f"/compare/?from={stored.pk}").press("audit")
    assert (newest().is_audit, newest().definition.audit) == (True, stored.definition.audit)


@pytest.mark.parametrize(("threads", "is_shared"), [([1], False), ([2], True), ([2, 2], False)])
def test_a_lone_workers_threads_share_each_large_batch(submitted, monkeypatch, expected, threads, is_shared):
    monkeypatch.setattr(searching, "MIN_SHARED_WORK", 5000)
    monkeypatch.setattr(searching, "WORK_PER_BATCH", 0)
    for number, count in enumerate(threads):
        Worker.objects.create(name=str(number), threads=count, seen_at=timezone.now() + timedelta(hours=1))
    stored, widths = submitted(SHOP, audit=True), []
    while batch := claim_all():
        widths.append(len(batch))
        for piece in batch:
            run(piece)
    assert (max(widths[1:], default=0) > 1) == is_shared
    stored.refresh_from_db()
    assert stored.audit["findings"] == expected.model_dump(mode="json")["findings"]


def test_pieces_that_end_out_of_order_twice_or_in_another_process_change_nothing(submitted, settings, expected):
    settings.QUEUELAB_PIECE_JOBS = 20_000
    stored = submitted(SHOP, audit=True)
    shares = []
    while batch := claim_all():
        leases.release(batch[0])
        successor = leases.claim("other")
        for piece in [*reversed(batch), successor, successor]:
            run(piece)
        shares.append(newest().progress)
        if len(shares) % 5 == 0:
            searching._paused.clear()
    assert Experiment.objects.get(pk=stored.pk).result_json() == expected.model_dump_json()
    assert shares == sorted(shares)
    assert len(set(shares)) > 3


def test_findings_show_as_they_come_and_outlast_a_cancel(submitted, settings, signed_in, user, expected):
    settings.QUEUELAB_PIECE_JOBS = 20_000
    stored = submitted(SHOP, audit=True)
    url, text = stored.get_absolute_url(), escape(expected.findings[0].text)
    assert "0 runs" in signed_in.get(url).text
    while not newest().audit["findings"]:
        run(leases.claim("test"))
    assert text in signed_in.get(url).text
    assert "cells-finished" in signed_in.get(f"{url}progress/?seen=1").headers["HX-Trigger"]
    assert "HX-Trigger" not in signed_in.get(f"{url}progress/?seen={newest().run_count}").headers
    held = leases.claim("test")
    execution.cancel(stored, user)
    run(held)
    assert not Piece.objects.filter(status__in=["waiting", "running"]).exists()
    page = signed_in.get(url).text
    assert text in page
    assert "The audit is not whole" in page
    for tail in ("export/", "result.md", "report.html", "findings/0/replay/"):
        assert signed_in.get(url + tail).status_code == 404
    for tail in ("setup/", "result.csv", "rerun/", "replay/", "cells/0/"):
        assert signed_in.get(url + tail).status_code == 200
    assert signed_in.get("/history/side-by-side/", {"a": stored.pk, "b": stored.pk}).status_code == 200
    signed_in.post(f"{url}rerun/")
    assert (newest().is_audit, newest().spec) == (True, stored.spec)


def test_a_visitor_reads_it_all_and_can_start_nothing(finished, client, user, expected):
    stored = finished(SHOP, audit=True)
    url = stored.share_links.create(author=user).get_absolute_url()
    page = client.get(url).text
    assert escape(expected.findings[0].remedy.text) in page
    assert 'method="post"' not in page
    assert str(stored.pk) not in page
    for tail in ("report.html", "result.md", "result.json", "cells/0/", "setup/"):
        assert client.get(url + tail).status_code == 200
    for path in (f"/audit/?from={stored.pk}", f"{stored.get_absolute_url()}findings/0/replay/"):
        assert client.post(path).status_code == 302
    assert Experiment.objects.count() == 1


def test_a_finding_is_replayed_at_its_fault_beside_the_remedy(finished, signed_in, user):
    url = f"{finished(SHOP, audit=True).get_absolute_url()}findings/0/replay/"
    signed_in.post(url)
    execution.cancel(newest(), user)
    for _ in range(2):
        assert signed_in.post(url, follow=True).headers["Refresh"] == "1"
    assert Experiment.objects.count() == 3
    run_waiting_pieces()
    page = signed_in.get(url, follow=True)
    query = parse_qs(urlparse(page.redirect_chain[-1][0]).query)
    today, remedy = page.context["chosen"].cells
    assert today.samples["lost"][int(query["replication"][0])] > 0 == max(remedy.samples["lost"])
    assert 0 <= newest().definition.scenario.incidents[0].at - int(query["t"][0]) <= 2


def test_the_button_audits_today_or_the_leader_or_the_cell_that_it_is_beside(finished, signed_in):
    def audited(stored, **query):
        assert signed_in.post("/audit/", QUERY_STRING=urlencode({"from": stored.pk, **query})).status_code == 302
        return newest()

    compared = finished(SMALL)
    assert f"/audit/?from={compared.pk}" in signed_in.get(compared.get_absolute_url()).text
    assert audited(compared).audit["policy"] == compared.verdicts[0]["leader"]
    assert audited(compared, cell="fifo").audit["policy"] == "fifo"
    page = signed_in.get(f"{compared.get_absolute_url()}cells/0/").text
    assert page.count("/audit/?from=") == page.count(f"/audit/?from={compared.pk}&amp;cell=") > 0
    Experiment.objects.filter(is_audit=True).delete()
    assert audited(finished(SMALL | {"policies": [*SMALL["policies"], TODAY]})).audit["policy"] == "today"
    Experiment.objects.filter(is_audit=True).delete()
    tuned = finished(STAFFING, tune=True)
    workers = tuned.tuning["best"]["values"][WORKERS]
    assert audited(tuned).definition.scenario.pools[0].workers == workers
    assert signed_in.post(f"/audit/?from={tuned.pk}&cell=none").status_code == 404


def test_the_form_takes_a_policy_and_what_must_be_survived(signed_in, user):
    saved = SavedScenario.objects.create(author=user, name="Shop", spec=SCENARIO)
    policy = SavedPolicy.objects.create(author=user, name="today", spec={"retry": TODAY["retry"]})
    url = f"/audit/?scenario={saved.pk}"
    assert url in signed_in.get("/scenarios/").text
    for _ in range(2):
        signed_in.post(url, {"token": "one"})
    assert Experiment.objects.get().audit["policy"] == "the default policy"
    typed = {"policy": policy.pk, "require": "wait_p95 < 60s", "outage": "soon"}
    assert list(signed_in.post(url, typed).context["form"].errors) == ["outage"]
    assert list(signed_in.post(url, typed | {"outage": "", "require": "x"}).context["form"].errors) == ["require"]
    signed_in.post(url, typed | {"outage": "10m"})
    definition = newest().definition
    assert (definition.audit.survive.outage, definition.require) == (600, ("wait_p95 < 60s",))
    assert definition.policies[0].retry.max_attempts == 4
    assert signed_in.get(f"/audit/?from={newest().pk}").context["form"]["outage"].value() == "10m"
    assert signed_in.get("/audit/").status_code == 404


def test_more_traffic_gets_the_capacity_answer(submitted, signed_in, user):
    stored = submitted(SHOP)
    execution.cancel(stored, user)
    url = f"/audit/?from={stored.pk}"
    assert "equal to 1" in signed_in.post(url, {"capacity": 1, "traffic": "0.5"}).context["traffic_error"]
    signed_in.post(url, {"require": "", "traffic": "6"})
    run_waiting_pieces()
    assert newest().headline == "Audit: 6 times the load needs 7 workers"
    page = signed_in.get(newest().get_absolute_url()).text
    assert "For 6 times the load, run 7 workers" in page
    assert "survives each fault" not in page
    assert signed_in.get(f"{newest().get_absolute_url()}export/?remedy=capacity").status_code == 200
    asked = newest()
    form = Form.at(signed_in, f"/compare/?from={asked.pk}")
    assert "open><summary>What it must survive" in form.response.text
    form.press("audit")
    assert newest() != asked
    assert newest().definition.audit.survive == asked.definition.audit.survive


@pytest.mark.parametrize("way", ["replay", "fit"])
def test_an_upload_is_audited_and_its_findings_are_replayed(signed_in, user, submitted, way):
    upload = library.add(user, recording(reports=3), "shop.jsonl", library.Upload())
    url = f"/audit/?{way}={upload.pk}"
    assert url in signed_in.get(upload.get_absolute_url()).text
    signed_in.post(url)
    whole = newest()
    assert (whole.is_audit, whole.audit["policy"]) == (True, "today")
    execution.cancel(whole, user)
    url = submitted(whole.spec | {"audit": {"faults": ["crash"]}}, audit=True).get_absolute_url()
    run_waiting_pieces()
    for cell in range(2):
        assert "data" in answer(newest(), Question(cell, 0, "story", {"job": 0}), lambda progress: None)
    for tail in ("", "spec", "report.html", "cells/0/", "export/?remedy=0"):
        assert signed_in.get(url + tail).status_code == 200
    signed_in.post(f"{url}findings/0/replay/")
    run_waiting_pieces()
    today, remedy = signed_in.get(f"{url}findings/0/replay/", follow=True).context["chosen"].cells
    assert sum(today.samples["lost"]) > sum(remedy.samples["lost"])


def test_the_api_audits(user, signed_in, expected):
    api = Client(headers={"Authorization": f"Bearer {ApiToken.issue(user, 'test')[1]}"})

    def post(query, **headers):
        return api.post(f"/api/experiments?{query}", SHOP, content_type="application/json", headers=headers)

    assert post("audit=true&tune=true").status_code == 422
    started = post("audit=true", **{"Idempotency-Key": "a"})
    assert started.json()["is_audit"]
    assert post("", **{"Idempotency-Key": "a"}).status_code == 409
    assert api.get(f"{started['Location']}/result").json()["findings"] == []
    run_waiting_pieces()
    assert api.get(started["Location"]).json()["result"] == json.loads(expected.model_dump_json())
    assert api.get(f"{started['Location']}/result.md").text == audit_markdown("Shop", expected)
    assert "AuditResult" in signed_in.get("/api/openapi.json").json()["components"]["schemas"]
