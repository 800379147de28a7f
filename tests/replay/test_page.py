import csv
from html import escape

import pytest
from django.urls import reverse

from experiments.models import Cell, ReplayQuestion
from experiments.traces import library
from tests.helpers import SMALL

ASKED = ("outline", "window", "jobs", "story", "log", "csv")


@pytest.fixture
def get(signed_in):
    def get(experiment, what="", **query):
        return signed_in.get(reverse(f"replay-{what}" if what else "replay", args=[experiment.pk]), query)

    return get


def shown(page):
    return [cell.name for cell in page.context["chosen"].cells]


def test_it_opens_on_the_leader_beside_a_rival(finished, get):
    experiment = finished(SMALL | {"objective": "latency_mean", "vary": {"scenario.seed": [1, 2]}})
    assert shown(get(experiment)) == ["sjf (seed=1)", "fifo (seed=1)"]
    assert shown(get(experiment, case=1)) == ["sjf (seed=2)", "fifo (seed=2)"]
    assert shown(get(experiment, cell=1)) == shown(get(experiment, cell=1, beside=1)) == ["fifo (seed=2)"]


def test_an_unfinished_experiment_has_nothing_to_replay(submitted, get):
    experiment = submitted()
    assert "Nothing to replay yet" in get(experiment).text
    assert get(experiment, "outline").status_code == 404


def test_results_link_to_it_but_a_share_link_does_not(finished, signed_in, client, user):
    experiment = finished()
    replay, shared = reverse("replay", args=[experiment.pk]), experiment.share_links.create(author=user)
    assert f"{replay}?cell=" in signed_in.get(experiment.get_absolute_url()).text
    assert f"{replay}?cell=1" in signed_in.get(f"{experiment.get_absolute_url()}cells/1/").text
    for tail in ("", "cells/1/"):
        assert "replay" not in client.get(shared.get_absolute_url() + tail).text.lower()
    assert client.get(f"{shared.get_absolute_url()}replay/").status_code == 404


def test_a_small_run_is_answered_at_once_and_is_the_stored_run(finished, get):
    experiment = finished()
    assert [get(experiment, what, cell=1, replication=2).status_code for what in ASKED] == [200] * len(ASKED)
    assert not ReplayQuestion.objects.exists()
    slowest = get(experiment, "jobs", cell=1, replication=2, tab="slowest").context["table"]["rows"][0]
    assert slowest["took_us"] / 1e6 == experiment.cells.get(index=1).samples["latency_max"][2]
    download = get(experiment, "csv", cell=1, replication=2)
    assert "cell-1-replication-2-log-0.csv" in download["Content-Disposition"]
    assert sum(row["detail"] == "done" for row in csv.DictReader(download.text.splitlines())) == 300
    assert get(experiment, "csv", part=1).status_code == 404


@pytest.mark.parametrize("what", ASKED)
def test_a_run_that_the_engine_no_longer_makes_is_never_shown(finished, get, what):
    experiment = finished()
    samples = experiment.cells.get(index=0).samples
    samples["wait_mean"][1] += 1e-6
    Cell.objects.filter(index=0).update(samples=samples)

    refused = get(experiment, what, replication=1)

    assert refused.status_code == 409
    assert refused.json().keys() == {"differences", "html"}
    assert "The engine has changed" in refused.json()["html"]
    assert get(experiment, what, replication=0).status_code == 200


def test_a_story_stands_beside_the_same_job_only(finished, get):
    experiment = finished(SMALL | {"vary": {"scenario.seed": [1, 2]}})
    assert get(experiment, "story", job=7, cell=0, beside=2).text.count('class="story"') == 2
    other_jobs = get(experiment, "story", job=7, cell=0, beside=1).text
    assert other_jobs.count('class="story"') == 1
    assert "its job 7 is not this one" in other_jobs
    assert "No job 300 arrived" in get(experiment, "story", job=300).text


def test_an_uploaded_trace_replays(finished, get, user):
    trace = library.add(user, b"at,duration\n0,2\n1,2\n", "Mine", library.Upload())
    experiment = finished({"scenario": {"trace": {"id": str(trace.pk)}}})
    assert "Done 3 s after it arrived" in get(experiment, "story", job=1).text


def test_the_finalists_of_a_search_replay(finished, get):
    experiment = finished(
        SMALL | {"vary": {"scenario.pools.0.workers": [3, 4], "policy.timeout": [1, 5, 50]}}, tune=True
    )
    cells = list(experiment.cells.all())
    assert get(experiment).context["chosen"].cells[0] in cells
    for cell in cells:
        assert get(experiment, "outline", cell=cell.index, replication=len(cell.samples["jobs"]) - 1).status_code == 200


def test_names_stay_text(finished, get):
    odd = "<img src=x>"
    scenario = {"jobs": 5, "job_types": [{"name": odd, "rate": 9}, {"rate": 1}], "pools": [{"name": odd}, {}]}
    experiment = finished({"scenario": scenario, "policies": [{"name": odd}]})
    for what in ("", "jobs", "story", "log"):
        page = get(experiment, what).text
        assert escape(odd) in page
        assert odd not in page


@pytest.mark.parametrize(
    ("what", "query", "problem"),
    [
        ("window", {"at": "-1"}, "at must be a whole number"),
        ("window", {"until": "9" * 30}, "until must be a whole number"),
        ("outline", {"replication": 3}, "replication must be a whole number from 0 to 2."),
        ("outline", {"cell": "²"}, "cell must be a whole number from 0 to 1."),
        ("jobs", {"tab": "x"}, "tab must be one of all, slowest"),
    ],
)
def test_bad_input_is_named(finished, get, what, query, problem):
    refused = get(finished(), what, **query)
    assert refused.status_code == 400
    assert problem in refused.json()["problem"]


def test_far_moments_and_numbers_are_answered(finished, get):
    experiment, far = finished(), 2**61
    assert get(experiment, "window", at=far).json()["frames"][-1]["totals"]["done"] == 300
    assert get(experiment, "window", until=far).json()["frames"][-1]["totals"]["done"] == 300
    assert "Nothing happens from here on" in get(experiment, "log", first=far).text
    assert "page 20 of 20" in get(experiment, "jobs", page=far).text
    assert "No job" in get(experiment, "story", job=far).text
