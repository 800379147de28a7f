import pytest

import engine
from engine.spec.retry import Retry
from experiments.builder.previews import lifetime
from experiments.models import SavedScenario
from tests.builder.forms import Form


def scenario(rate, **more):
    return {"duration": 600, "job_types": [{"rate": rate, "duration": 2}], "pools": [{"workers": 10}], **more}


def preview_of(client, data, url="/compare/"):
    return Form.at(client, url).importing(data).press("preview")


@pytest.mark.parametrize(
    ("data", "share", "word"),
    [
        (scenario(2), "40%", "Keeps up"),
        (scenario(4.75), "95%", "Nearly full"),
        (scenario(6), "120%", "Overloaded<"),
        (
            scenario(2, incidents=[{"kind": "surge", "at": 9, "duration": 9, "factor": 3}]),
            "40%",
            "Overloaded at the peak",
        ),
        (
            scenario(2, dependencies=[{"name": "db", "capacity": 2}])
            | {"job_types": [{"rate": 2, "duration": 2, "dependency": "db"}]},
            "200%",
            "needs about 4 calls at once",
        ),
        (
            scenario(2, dependencies=[{"name": "db", "rate": 1.6}])
            | {"job_types": [{"rate": 2, "duration": 2, "dependency": "db"}]},
            "125%",
            "needs about 2 calls a second",
        ),
        (scenario(2, pools=[{"workers": 0}]), "No workers", "Overloaded<"),
    ],
)
def test_the_load_is_a_share_of_the_slots_with_a_warning_in_words(signed_in, data, share, word):
    text = preview_of(signed_in, {"scenario": data}, "/scenarios/new/").text
    assert f"<strong>{share}</strong>" in text
    assert word in text


def test_the_load_is_that_of_the_busiest_cell(signed_in):
    text = preview_of(signed_in, {"scenario": scenario(2), "vary": {"scenario.pools.0.workers": [8, 2, 16]}}).text
    assert "The busiest cell: default (workers=2)" in text
    assert "<strong>200%</strong>" in text


@pytest.mark.parametrize(
    ("retry", "text"),
    [
        ({"base": 2, "cap": 10}, "dead after 5 attempts and 24 s of waiting"),
        ({"base": 2, "cap": 10, "jitter": "equal"}, "dead after 5 attempts and 12–24 s of waiting"),
        ({"curve": "fixed", "tick": 5, "max_attempts": 3}, "dead after 3 attempts and 2–12 s of waiting"),
        (
            {"curve": "fixed", "max_attempts": 10**9},
            "dead after 1,000,000,000 attempts and at least 16.7 min of waiting",
        ),
        ({"max_attempts": 1}, "dead at its first failure"),
        ({"max_attempts": "unlimited"}, "never dead: attempts are unlimited"),
    ],
)
def test_the_time_before_a_job_is_dead(retry, text):
    assert lifetime(engine.parse(Retry, retry)) == text


def test_the_schedule_has_the_jitter_band(signed_in):
    form = Form.at(signed_in, "/policies/new/")
    form["policy.retry.max_attempts"], form["policy.retry.jitter"] = "4", "equal"
    shaded, middle = form.press("preview").context["schedule"].data
    assert (shaded["y"], middle["y"]) == ([2, 4, 8, 4, 2, 1], [1.5, 3, 6])


def test_a_clash_in_a_matrix_is_told_once_and_points_at_its_field(signed_in):
    form = Form.at(signed_in, "/compare/")
    form["shared.delivery.lease"], form["shared.delivery.lease:plain"] = "plain", "1s"
    (advice,) = form.press("preview").context["advice"]
    assert (advice.input_name, advice.place) == ("shared.delivery.lease:plain", "Delivery › Lease")
    assert "Lengthen the lease" in advice.message


def test_a_policy_is_checked_against_a_saved_scenario(signed_in, user):
    saved = SavedScenario.objects.create(author=user, name="Slow", spec=scenario(1))
    form = Form.at(signed_in, "/policies/new/")
    form["against"] = str(saved.pk)
    assert "No settings clash" in form.press("preview").text
    form["policy.delivery.lease"], form["policy.delivery.lease:plain"] = "plain", "1s"
    assert "shorter than the longest jobs" in form.press("preview").text


def test_the_preview_of_a_form_with_errors_says_where_they_are(signed_in):
    form = Form.at(signed_in, "/scenarios/new/")
    form["scenario.job_types.0.rate"] = "x"
    response = form.press("preview")
    assert [error.place for error in response.context["errors"]] == ["Job type “job” › Arrival rate"]
    assert "preview-figures" not in response.text


def test_names_from_the_form_are_suggested_and_stay_text(signed_in):
    types = [{"name": "<b>%{x}", "rate": 1, "queue": "slow"}, {"name": "b", "rate": 1}]
    response = preview_of(signed_in, {"scenario": scenario(1, job_types=types, pools=[{"name": "<b>"}])})
    offered = response.context["notes"]["suggestions"]
    assert (offered["types"], offered["queues"]) == (["<b>%{x}", "b"], ["slow", "default"])
    assert {"scenario.pools.0.workers", "policy.retry.base"} <= set(offered["keys"])
    assert "<b>" not in response.text
    assert response.context["arrivals"].data[0]["name"] == "&lt;b&gt;%&#123;x}"
