from html import escape

import pytest
from django.urls import reverse

from experiments.replay import questions
from experiments.replay.links import see_why_url
from experiments.results.charts import colour
from tests.helpers import SMALL
from tests.views.specs import TRADE_OFF

TWO_TYPES = {
    "replications": 1,
    "objective": "a&b.latency_mean",
    "scenario": {
        "trace": [
            *[{"at": 100, "duration": 1, "failures": 1, "type": "mail"}] * 9,
            {"at": 899, "duration": 2, "failures": 1, "type": "a&b"},
        ]
    },
    "policies": [{"name": "hasty", "retry": {"max_attempts": 1}}, {"name": "patient"}],
}


@pytest.fixture
def parting(signed_in):
    return lambda experiment, **query: signed_in.get(
        reverse("replay-parting", args=[experiment.pk]), {"cell": 0, "beside": 1} | query
    )


def test_the_verdict_links_to_its_leader_beside_the_baseline_by_its_job_type(finished, signed_in):
    experiment = finished(TWO_TYPES)
    url = see_why_url(experiment, 1, 0, "a&b")
    assert url.endswith("/replay/?cell=1&beside=0&why=1&type=a%26b")
    assert escape(url) in signed_in.get(experiment.get_absolute_url()).text


def test_where_only_the_scenario_varies_it_links_to_the_next_case(finished, signed_in, parting):
    scenario = {"duration": "1h", "job_types": [{"rate": 4.4, "duration": 1}], "pools": [{"workers": 4}]}
    vary = {"scenario.load": [1, 0.8]}
    experiment = finished({"replications": 1, "scenario": scenario, "vary": vary})
    assert escape(see_why_url(experiment, 1, 0)) in signed_in.get(experiment.get_absolute_url(), {"case": 1}).text
    assert "load=1)” starts to build a larger backlog" in parting(experiment).json()["text"]


def test_it_links_to_the_cell_and_the_job_type_that_the_verdict_names(finished, signed_in):
    experiment = finished(TRADE_OFF | {"policies": [{"name": "hopeless", "timeout": 0.5}, *TRADE_OFF["policies"]]})
    (verdict,) = experiment.result().verdicts
    assert ({verdict.leader, verdict.compared_with}, verdict.job_type) == ({"today", "capped"}, "mail")
    leader = 1 if verdict.leader == "today" else 2
    url = experiment.get_absolute_url()
    assert escape(see_why_url(experiment, leader, 3 - leader, "mail")) in signed_in.get(url).text
    assert [cell.index for cell in signed_in.get(url + "replay/").context["chosen"].cells] == [leader, 3 - leader]


def test_a_lone_cell_has_a_plain_replay(finished, signed_in):
    experiment = finished({"replications": 2, "scenario": SMALL["scenario"]})
    assert see_why_url(experiment, 0, None).endswith("/replay/?cell=0")
    assert signed_in.get(experiment.get_absolute_url()).status_code == 200


def test_it_goes_by_the_type_if_both_cells_have_it(finished, parting):
    experiment = finished(TWO_TYPES)
    typed, unknown = (parting(experiment, type=name).json() for name in ("a&b", "nothing"))
    assert typed["text"] == (
        "The runs part here: “hasty” starts to lose more jobs than “patient” (1 against 0 by the end), "
        "counting only “a&b” jobs."
    )
    assert [round(each["time_us"] / 1e6) for each in (typed, unknown)] == [901, 101]
    assert [(each["type"], max(each["outlines"][0]["backlog"])) for each in (typed, unknown)] == [("a&b", 1), ("", 9)]
    assert unknown == parting(experiment).json()


def test_equal_runs_have_no_moment(finished, parting):
    answer = parting(finished(SMALL | {"policies": [{"name": "a"}, {"name": "b"}]})).json()
    assert (answer["time_us"], answer["text"]) == (None, "The runs never part: all their figures are the same.")


def test_a_worker_gives_a_rough_moment_and_then_the_same_answer(finished, parting, monkeypatch):
    experiment = finished(TWO_TYPES)
    at_once = parting(experiment).json()
    monkeypatch.setattr(questions, "SMALL_ATTEMPTS", 0)

    def answer_both():
        questions.answer_newest()
        questions.answer_newest()

    assert parting(experiment).status_code == 202
    answer_both()
    rough = parting(experiment).json()
    assert rough["is_rough"]
    assert rough["time_us"] < at_once["time_us"]
    assert parting(experiment, exact=1).status_code == 202
    answer_both()
    assert parting(experiment, exact=1).json() == at_once


def test_bad_input_is_named(finished, parting):
    assert "beside must be a whole number" in parting(finished(), beside=2).json()["problem"]


def test_runs_have_their_cells_colours_and_a_second_of_one_colour_is_dashed(finished, signed_in):
    experiment = finished(
        {"replications": 2, "scenario": SMALL["scenario"], "vary": {"policy.timeout": list(range(1, 14))}}
    )

    def looks(cell, beside):
        page = signed_in.get(reverse("replay", args=[experiment.pk]), {"cell": cell, "beside": beside})
        return [look[1:] for look in page.context["chosen"].looks]

    assert looks(3, 2) == [(colour(3), False), (colour(2), False)]
    assert looks(12, 0) == [(colour(0), False), (colour(0), True)]
