import html
import re

import pytest

from experiments.models import Experiment, SavedPolicy, SavedScenario
from tests.auditing.site_specs import SHOP, TODAY
from tests.builder.forms import Form
from tests.views.specs import section

pytestmark = pytest.mark.django_db
SCENARIO = {"jobs": 200, "job_types": [{"rate": 1, "fail_rate": 0.3}], "pools": [{"workers": 4}]}
SWEEP = {
    "scenario": SCENARIO,
    "replications": 3,
    "policies": [{"name": "a&b <i>", "retry": {"jitter": "equal", "max_attempts": 20}}],
    "vary": {"policy.retry.base": [50, 2], "scenario.pools.0.workers": [7]},
}


def export_link(page):
    return html.unescape(re.search(r'href="([^"]*/export/[^"]*)"', page.text)[1])


def test_the_verdict_exports_its_leader_with_the_values_of_its_cell(signed_in, finished):
    link = export_link(signed_in.get(finished(SWEEP).get_absolute_url()))
    page = signed_in.get(link)
    assert "Export “a&amp;b &lt;i&gt; (base=2, workers=7)”" in page.text
    assert "<i>" not in page.text
    download = signed_in.get(f"{link}&to=bullmq&download=1")
    assert download["Content-Disposition"] == 'attachment; filename="queue-policy.mjs"'
    assert "delay: 2000, jitter: 0.5" in download.text


def test_one_click_simulates_the_nearest_policy_in_the_same_case(signed_in, finished):
    link = export_link(signed_in.get(finished(SWEEP).get_absolute_url()))
    responses = [signed_in.post(f"{link}&to=temporal", {"token": "same"}) for _ in range(2)]
    trial = Experiment.objects.get(status="queued")
    assert {response.url for response in responses} == {trial.get_absolute_url()}
    original, nearest = trial.definition.policies
    assert (original.retry.base, original.retry.jitter, nearest.retry.base, nearest.retry.jitter) == (
        2,
        "equal",
        1.5,
        "none",
    )
    assert trial.definition.scenario.pools[0].workers == 7


def test_a_share_link_offers_no_export(client, finished, user):
    page = client.get(finished(SWEEP).share_links.create(author=user).get_absolute_url())
    assert page.status_code == 200
    assert "/export/" not in page.text


def test_a_preset_opens_on_its_own_system_and_is_exact_there(signed_in):
    page = signed_in.get("/policies/sidekiq/export/").text
    assert "Sidekiq can express all of it" in page
    assert "Simulate both" not in page


def test_a_saved_policy_is_tried_in_the_chosen_scenario(signed_in, user):
    SavedPolicy.objects.create(author=user, name="Mine", spec={"order": "sjf"})
    scenario = SavedScenario.objects.create(author=user, name="Ours", spec=SCENARIO)
    link = export_link(signed_in.get("/policies/"))
    signed_in.post(link, {"scenario": scenario.pk})
    assert [policy.name for policy in Experiment.objects.get().definition.policies] == ["Mine", "Mine on Celery"]
    assert Experiment.objects.get().definition.scenario.jobs == 200


@pytest.mark.parametrize(
    ("spec", "scenario", "cause"),
    [({"routes": {"mail": "slow"}}, "", "unknown job type"), ({}, "99", "has been deleted")],
)
def test_a_comparison_that_cannot_run_says_why(signed_in, user, spec, scenario, cause):
    saved = SavedPolicy.objects.create(author=user, name="Mine", spec=spec)
    assert cause in signed_in.post(f"/policies/{saved.pk}/export/", {"scenario": scenario}).text
    assert not Experiment.objects.exists()


def test_the_editor_saves_and_goes_on_to_export(signed_in):
    response = Form.at(signed_in, "/policies/new/").press("configure")
    assert response.url == f"/policies/{SavedPolicy.objects.get().pk}/export/"


def test_what_is_not_there_is_not_found(signed_in, finished):
    url = finished(SWEEP).get_absolute_url()
    for missing in (f"{url}export/?cell=%00x", f"{url}export/?to=kafka", "/policies/7/export/"):
        assert signed_in.get(missing).status_code == 404


def test_a_stranger_can_neither_read_an_export_nor_start_its_comparison(client, finished):
    for url in (f"{finished(SWEEP).get_absolute_url()}export/", "/policies/guarded/export/"):
        assert all("next=" in send(url).url for send in (client.get, client.post))
    assert not Experiment.objects.filter(status="queued").exists()


CHANGE = {
    "scenario": SCENARIO,
    "replications": 3,
    "policies": [
        {"name": "today", "preset": "celery", "retry": {"max_attempts": 2, "base": 1}},
        {"name": "more", "preset": "celery", "retry": {"max_attempts": 20, "base": 1}},
    ],
}


def test_the_verdict_exports_the_change_from_today(signed_in, finished):
    link = export_link(signed_in.get(finished(CHANGE).get_absolute_url()))
    page = signed_in.get(link).text
    assert "The change from “today”" in page
    assert re.search(r"max_retries</code></td><td[^>]*>1</td><td><strong>19<", page)
    assert "max_retries=19,  # was 1" in signed_in.get(f"{link}&download=1").text
    assert "KEDA" not in page
    assert signed_in.get(f"{link}&to=keda").status_code == 404


def test_the_page_offers_another_baseline_none_and_the_whole_configuration(signed_in, finished):
    link = f"{finished(CHANGE).get_absolute_url()}export/?cell=today"
    assert "“today” is the baseline itself" in signed_in.get(link).text
    assert "max_retries=1,  # was 19" in signed_in.get(f"{link}&baseline=more").text
    decided, whole = (signed_in.get(f"{link}&{query}").text for query in ("baseline=", "whole=1"))
    assert ["max_retries = 1" in page for page in (decided, whole)] == [True, True]
    assert ["acks_late = False" in page for page in (decided, whole)] == [False, True]
    assert signed_in.get(f"{link}&baseline=nobody").status_code == 404


def test_an_autoscaling_policy_offers_manifests(signed_in, finished):
    policies = [{"name": "today"}, {"name": "scaled", "autoscale": {"like": "keda", "max": 9}}]
    link = f"{finished(CHANGE | {'policies': policies}).get_absolute_url()}export/?cell=scaled"
    assert "to=keda" in signed_in.get(link).text
    assert "maxReplicaCount: 9" in signed_in.get(f"{link}&to=keda").text


def test_a_tunings_answer_is_a_change_from_today_as_it_is_written(signed_in, finished):
    spec = CHANGE | {"policies": CHANGE["policies"][:1], "require": ["lost <= 0"]}
    tuning = finished(spec | {"vary": {"policy.retry.max_attempts": [1, 30]}}, tune=True)
    link = export_link(signed_in.get(tuning.get_absolute_url()))
    assert "max_retries=29,  # was 1" in signed_in.get(f"{link}&download=1").text


def test_an_overloaded_winner_is_not_exported_as_if_it_kept_up(signed_in, finished):
    scenario = {"duration": 600, "job_types": [{"rate": 3, "duration": 1}]}
    policies = [
        CHANGE["policies"][0] | {"name": name, "pools": [{"workers": n}]} for n, name in ((1, "today"), (2, "b"))
    ]
    experiment = finished(CHANGE | {"scenario": scenario, "policies": policies})
    link = export_link(signed_in.get(experiment.get_absolute_url()))

    assert experiment.verdicts[0]["winner"] == "b"
    assert "Overloaded in the simulation. It cannot keep up" in section(signed_in.get(link), "cautions")
    assert "CHECK FIRST:\n# - Overloaded" in signed_in.get(f"{link}&download=1").text


@pytest.mark.parametrize(("require", "words"), [(["lost <= 0"], "It misses lost &lt;= 0"), ([], "Ruled out")])
def test_an_export_says_what_ruled_its_configuration_out(signed_in, finished, require, words):
    link = f"{finished(CHANGE | {'require': require}).get_absolute_url()}export/?baseline="

    assert words in section(signed_in.get(f"{link}&cell=today"), "cautions")


def test_a_sound_winner_gets_no_warning_about_its_runs(signed_in, finished):
    assert (
        "in the simulation." not in signed_in.get(export_link(signed_in.get(finished(CHANGE).get_absolute_url()))).text
    )


@pytest.mark.parametrize("audited", ["today", "other"])
def test_an_audits_remedy_is_a_change_from_the_audited_policy(signed_in, finished, audited):
    other = {"name": "other", "retry": TODAY["retry"] | {"max_attempts": 3}}
    audit = finished(SHOP | {"policies": [TODAY, other], "audit": SHOP["audit"] | {"policy": audited}}, audit=True)

    for query in ("", "?remedy=recommended", "?remedy=0"):
        page = signed_in.get(f"{audit.get_absolute_url()}export/{query}")
        assert f"The change from “{audited}”" in page.text
        [old] = [change.old.shown for change in page.context["export"].changes if change.key == "max_retries"]
        assert old == {"today": "3", "other": "2"}[audited]
