import pytest

from experiments.models import Cell, Experiment
from tests.helpers import run_waiting_pieces
from tests.views.specs import MATRIX, ONE_RETRY, UNEVEN


def test_rerun_is_a_copy_of_ones_own_and_a_double_click_makes_one(other_client, other_user, finished):
    first = finished(ONE_RETRY)
    for _ in range(2):
        response = other_client.post(first.get_absolute_url() + "rerun/", {"token": "t"})
    copy = Experiment.objects.exclude(pk=first.pk).get()
    assert (response.url, copy.author, copy.spec) == (copy.get_absolute_url(), other_user, first.spec)


def test_rerun_with_more_replications_and_another_seed(signed_in, submitted):
    url = submitted(ONE_RETRY).get_absolute_url() + "rerun/"
    assert 'name="replications" value="8"' in signed_in.get(url).text
    signed_in.post(url, {"replications": 8, "seed": 0})
    copy = Experiment.objects.first().definition
    assert (copy.replications, copy.scenario.seed) == (8, 0)


@pytest.mark.parametrize(
    ("field", "value"), [("replications", "0"), ("replications", "900000"), ("seed", "-1"), ("seed", "x")]
)
def test_a_bad_rerun_keeps_the_form_with_the_error_beside_its_field(signed_in, submitted, field, value):
    page = signed_in.post(submitted(ONE_RETRY).get_absolute_url() + "rerun/", {field: value})
    assert list(page.context["form"].errors) == [field]
    assert f'name="{field}" value="{value}"' in page.text
    assert Experiment.objects.count() == 1


def test_a_cell_run_alone_gives_the_same_figures(signed_in, finished):
    whole = finished(MATRIX | {"vary": {"scenario.pools.0.workers": [1, 2], "policy.timeout": [2, 3]}})
    signed_in.post(whole.get_absolute_url() + "rerun/", {"cell": 10})
    run_waiting_pieces()
    assert Experiment.objects.first().cell_results() == [whole.cell_results()[10]]
    assert signed_in.post(whole.get_absolute_url() + "rerun/", {"cell": 24}).status_code == 404


def test_each_cell_runs_alone_on_the_replications_that_it_had(signed_in, finished):
    whole = finished(UNEVEN)
    url, cells = whole.get_absolute_url() + "rerun/", whole.cell_results()
    assert f'name="replications" value="{4 * max(cell.replications for cell in cells)}"' in signed_in.get(url).text
    for index, cell in enumerate(cells):
        signed_in.post(url, {"cell": index})
        run_waiting_pieces()
        (alone,) = Experiment.objects.first().cell_results()
        assert (alone.replications, alone.metrics) == (cell.replications, cell.metrics)


def test_a_rerun_can_leave_the_replications_to_the_answer(signed_in, submitted):
    url = submitted(ONE_RETRY).get_absolute_url() + "rerun/"
    assert 'name="automatic" value="1"' in signed_in.get(url).text
    automatic = signed_in.post(url, {"replications": 8, "automatic": 1}).url
    assert Experiment.objects.first().definition.replications is None
    assert "as many runs as needed" in signed_in.get(automatic).text
    assert 'name="replications" value="40"' in signed_in.get(automatic + "rerun/").text


def test_a_rerun_with_a_requirement_that_makes_no_sense_says_so(signed_in, submitted):
    page = signed_in.post(submitted(ONE_RETRY).get_absolute_url() + "rerun/", {"require": "speed < 1"})
    assert "unknown metric" in page.text
    assert Experiment.objects.count() == 1


def test_notes_and_name_are_saved_and_shown(signed_in, submitted):
    url = submitted(ONE_RETRY).get_absolute_url()
    page = signed_in.post(url + "notes/", {"name": "Renamed", "notes": "Ship <eager>."}, follow=True)
    assert "<h1>Renamed</h1>" in page.text
    assert "Ship &lt;eager&gt;." in page.text


@pytest.mark.parametrize("name", ["", "x" * 121, "two\nlines", "bell\a"])
def test_a_bad_name_loses_no_notes(signed_in, submitted, name):
    page = signed_in.post(submitted(ONE_RETRY).get_absolute_url() + "notes/", {"name": name, "notes": "Keep me"})
    assert list(page.context["form"].errors) == ["name"]
    assert "Keep me</textarea>" in page.text
    assert Experiment.objects.get().name == "One retry"


def test_delete_removes_the_results_too(signed_in, finished):
    url = finished(ONE_RETRY).get_absolute_url()
    assert signed_in.get(url + "delete/").status_code == 405
    assert "Deleted “One retry”" in signed_in.post(url + "delete/", follow=True).text
    assert not Cell.objects.exists()
    assert signed_in.get(url).status_code == 404


@pytest.mark.parametrize("action", ["cancel/", "delete/", "notes/", "sharing/"])
def test_only_the_author_or_staff_change_it(other_client, staff_client, submitted, action):
    url = submitted(ONE_RETRY).get_absolute_url()
    refused = other_client.post(url + action, {"name": "Mine"})
    assert refused.status_code == 403
    assert "Only its author or an editor" in refused.text
    assert Experiment.objects.filter(name="One retry", status="queued", share_links=None).exists()
    assert staff_client.post(url + action, {"name": "Mine"}).status_code == 302
