import re

import pytest

from experiments.models import SavedPolicy, SavedScenario
from tests.builder.forms import Form, errors_in

SPECS = {
    SavedScenario: {"jobs": 50, "job_types": [{"rate": 2.0}], "pools": [{"workers": 3}]},
    SavedPolicy: {"timeout": 5.0},
}
LISTS = {SavedScenario: "/scenarios/", SavedPolicy: "/policies/"}
A_TIME = {SavedScenario: "scenario.until", SavedPolicy: "policy.timeout"}


@pytest.fixture(params=[SavedScenario, SavedPolicy])
def model(request):
    return request.param


@pytest.fixture
def saved(model, user):
    return model.objects.create(author=user, name="Ours", description="As deployed", spec=SPECS[model])


def url_of(saved):
    return f"{LISTS[type(saved)]}{saved.pk}/"


def time_in(saved):
    saved.refresh_from_db()
    return saved.spec.get(A_TIME[type(saved)].partition(".")[2])


def test_a_new_one_is_saved_once_however_often_it_is_sent(signed_in, user, model):
    form = Form.at(signed_in, f"{LISTS[model]}new/")
    form["about.name"], form[A_TIME[model]] = "Mine", "2h"
    assert [form.press("save").url for _ in range(2)] == [LISTS[model]] * 2
    saved = model.objects.get()
    assert (saved.name, saved.author, time_in(saved)) == ("Mine", user, 7200)


def test_it_needs_a_name_and_the_other_errors_do_not_wait_for_one(signed_in, model):
    form = Form.at(signed_in, f"{LISTS[model]}new/")
    form["about.name"] = " "
    assert errors_in(form.press("save")) == {"about.name": "Is required"}
    form[A_TIME[model]] = "x"
    assert set(errors_in(form.press("save"))) == {"about.name", A_TIME[model]}
    assert not model.objects.exists()


def test_save_and_compare_opens_the_builder_with_it(signed_in, saved):
    form = Form.at(signed_in, Form.at(signed_in, url_of(saved)).press("compare").url)
    if isinstance(saved, SavedPolicy):
        assert (form["mode"], form["library"]) == ("library", str(saved.pk))
    else:
        assert (form["experiment.name"], form["experiment.scenario.jobs"]) == ("Ours", "50")


@pytest.mark.parametrize(("choice", "times"), [("overwrite", [120]), ("copy", [60, 120])])
def test_a_second_tab_must_choose_to_overwrite_or_copy(signed_in, saved, model, choice, times):
    first, second = Form.at(signed_in, url_of(saved)), Form.at(signed_in, url_of(saved))
    first[A_TIME[model]], second[A_TIME[model]] = "1m", "2m"
    first.press("save")
    warned = second.then("save")
    assert warned.response.status_code == 409
    assert (time_in(saved), warned[A_TIME[model]]) == (60, "2m")
    assert warned.press("save").status_code == 409
    if choice == "copy":
        warned.press("save-copy")
    else:
        warned.press("", overwrite=re.search(r'name="overwrite" value="([^"]+)"', warned.response.text)[1])
    assert [time_in(each) for each in model.objects.order_by("pk")] == times


@pytest.mark.parametrize("detour", ["error", "import"])
def test_a_detour_does_not_hide_that_another_tab_saved(signed_in, saved, model, detour):
    first, second = Form.at(signed_in, url_of(saved)), Form.at(signed_in, url_of(saved))
    first["about.description"] = "Newer"
    first.press("save")
    if detour == "error":
        second[A_TIME[model]] = "x"
        second = second.then("save")
    else:
        second = second.importing({"name": "Ours", "scenario": SPECS[SavedScenario], "policies": [{}]})
    second[A_TIME[model]] = "2m"
    assert second.press("save").status_code == 409


def test_a_double_click_is_no_conflict(signed_in, saved, model):
    form = Form.at(signed_in, url_of(saved))
    form[A_TIME[model]] = "1m"
    assert [form.press("save").status_code for _ in range(2)] == [302, 302]


def test_edits_to_one_that_was_deleted_meanwhile_are_saved_anew(signed_in, saved, model):
    form = Form.at(signed_in, url_of(saved))
    saved.delete()
    form[A_TIME[model]] = "1m"
    form.press("save")
    assert time_in(model.objects.get()) == 60


def test_others_may_only_save_a_copy(other_client, other_user, saved, model):
    form = Form.at(other_client, url_of(saved))
    form[A_TIME[model]] = "1m"
    assert "Delete" not in other_client.get(LISTS[model]).text
    assert form.press("save").status_code == form.press("compare").status_code == 403
    assert other_client.post(f"{url_of(saved)}delete/").status_code == 403
    form.press("save-copy")
    assert time_in(saved) != 60
    assert time_in(model.objects.get(author=other_user)) == 60


def test_staff_may_change_it_and_the_author_stays(staff_client, user, saved, model):
    form = Form.at(staff_client, url_of(saved))
    form[A_TIME[model]] = "1m"
    form.press("save")
    assert (time_in(saved), saved.author) == (60, user)


def test_deleting_takes_a_post(signed_in, saved, model):
    assert signed_in.get(f"{url_of(saved)}delete/").status_code == 405
    assert signed_in.post(f"{url_of(saved)}delete/").url == LISTS[model]
    assert not model.objects.exists()
    assert signed_in.get(url_of(saved)).status_code == 404


def test_a_duplicate_leaves_the_original(signed_in, saved, model):
    Form.at(signed_in, f"{LISTS[model]}new/?copy={saved.pk}").press("save")
    original, copy = model.objects.order_by("pk")
    assert (original.name, copy.name, copy.description) == ("Ours", "Ours (copy)", "As deployed")
    assert copy.spec.items() >= SPECS[model].items()


def test_a_list_is_searched_and_paged_in_a_few_queries(signed_in, user, model, django_assert_max_num_queries):
    model.objects.bulk_create(model(author=user, name=f"<i>{number:02}", spec=SPECS[model]) for number in range(30))
    with django_assert_max_num_queries(5):
        text = signed_in.get(LISTS[model], {"page": 2}).text
    assert ("&lt;i&gt;29" in text, "&lt;i&gt;24" in text, "<i>" in text) == (True, False, False)
    assert len(signed_in.get(LISTS[model], {"q": ">1"}).context["rows"]) == 10


def test_a_scenario_is_listed_with_its_facts(signed_in, user):
    spec = SPECS[SavedScenario] | {"trace": [{"at": 0, "duration": 1}], "incidents": [{"kind": "crash", "at": 1}]}
    SavedScenario.objects.create(author=user, name="Ours", spec=spec)
    assert signed_in.get("/scenarios/").context["rows"][0][1] == [
        "2 jobs/s for 50 jobs",
        "1 listed job",
        "3 workers with 3 slots",
        "crash",
    ]


def test_a_policy_is_listed_with_its_sentence_and_first_waits(signed_in, user):
    SavedPolicy.objects.create(author=user, name="Ours", spec={"retry": {"base": 2, "cap": 10, "max_attempts": 9}})
    response = signed_in.get("/policies/")
    assert "9 attempts, waiting exponential from 2 s up to 10 s" in response.text
    assert response.context["rows"][0][0].first_waits == ["2 s", "4 s", "8 s", "10 s", "10 s", "…"]


def test_a_built_in_policy_is_duplicated_not_edited(signed_in):
    assert signed_in.get("/policies/patient/").status_code == 404
    Form.at(signed_in, "/policies/new/?copy=patient").press("save")
    assert SavedPolicy.objects.get().definition.retry.max_attempts == 20


def test_a_policy_that_contradicts_itself_is_refused(signed_in):
    form = Form.at(signed_in, "/policies/new/")
    row = form.add("policy.queues")
    form[f"{row}.key"], form[f"{row}.value.retry.curve"] = "mail", "list"
    assert errors_in(form.press("save")) == {f"{row}.value.retry.delays": 'Curve "list" needs at least one delay'}
