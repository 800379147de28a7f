"""What a form starts from is what runs, and the result says so."""

import pytest

from experiments.models import Experiment, SavedPolicy, SavedScenario
from experiments.traces import library
from tests.builder.forms import Form
from tests.helpers import run_waiting_pieces

MAIL = {"duration": 60, "job_types": [{"name": "mail", "rate": 2}], "pools": [{"workers": 3}]}
JOBS = "at,duration,type\n" + "".join(f"{at},0.5,mail\n" for at in range(60))


@pytest.fixture
def saved(user):
    return SavedScenario.objects.create(author=user, name="Mail", spec=MAIL)


@pytest.fixture
def system(user):
    return library.add(user, JOBS.encode(), "orders.csv", library.Upload(system="celery", workers=2))


def run(form, do="run", **more):
    assert form.press(do, **more).status_code == 302
    return Experiment.objects.latest("created_at")


def names_in(stored):
    return [each.name for each in stored.definition.policies]


@pytest.mark.parametrize(("page", "do"), [("compare", "run"), ("compare", "audit"), ("sweep", "run"), ("tune", "run")])
def test_the_scenario_that_is_chosen_runs_without_being_loaded_first(signed_in, saved, page, do):
    stored = run(Form.at(signed_in, f"/{page}/"), do, load=f"scenario={saved.pk}")
    assert stored.definition.scenario == saved.definition
    assert "scenario: Mail<" in signed_in.get(stored.get_absolute_url()).text


def test_a_report_names_its_scenario(signed_in, saved):
    stored = run(Form.at(signed_in, f"/compare/?scenario={saved.pk}"))
    run_waiting_pieces()
    assert "Scenario: Mail<" in signed_in.get(f"{stored.get_absolute_url()}report.html").text


def test_a_chosen_scenario_that_is_gone_starts_nothing(signed_in):
    assert "has been deleted" in Form.at(signed_in, "/compare/").press("run", load="scenario=404").text
    assert not Experiment.objects.exists()


def test_a_result_names_the_sample_and_an_edited_scenario_as_such(signed_in, saved):
    assert run(Form.at(signed_in, "/compare/")).scenario_name == "the built-in sample"
    form = Form.at(signed_in, f"/compare/?scenario={saved.pk}")
    form["experiment.scenario.load"] = "2"
    edited = run(form)
    signed_in.post(f"{edited.get_absolute_url()}rerun/")
    again = Experiment.objects.latest("created_at")
    changed_again = run(Form.at(signed_in, f"/compare/?from={again.pk}"))
    assert [each.scenario_name for each in (edited, again, changed_again)] == ["Mail (changed)"] * 3


def test_an_imported_file_is_not_named_for_what_the_form_held(signed_in, saved):
    form = Form.at(signed_in, f"/compare/?scenario={saved.pk}").importing({"scenario": MAIL})
    assert run(form).scenario_name == ""


def test_save_and_compare_keeps_the_scenario_that_a_policy_was_checked_against(signed_in, saved):
    saving = Form.at(signed_in, "/policies/new/").press("compare", against=saved.pk)
    stored = run(Form.at(signed_in, saving.url))
    assert (stored.definition.scenario, names_in(stored)) == (saved.definition, ["New policy"])


def test_a_copy_gets_a_name_of_its_own(signed_in, other_user):
    original = SavedPolicy.objects.create(author=other_user, name="Ours", spec={"timeout": 5})
    form = Form.at(signed_in, f"/policies/{original.pk}/")
    for timeout in ("6", "6", "7"):
        form["policy.timeout"] = timeout
        form.press("save-copy")
    assert sorted(SavedPolicy.objects.values_list("name", flat=True)) == ["Ours", "Ours (copy)", "Ours (copy) (2)"]


def test_a_system_opens_on_today_and_a_change_of_it(signed_in, system):
    stored = run(Form.at(signed_in, f"/compare/?replay={system.pk}"))
    assert (names_in(stored), stored.origin) == (["today", "my change"], ("orders", system.pk))
    assert {each.preset for each in stored.definition.policies} == {"celery"}


def test_choosing_a_system_puts_today_in_place_of_the_matrix(signed_in, system):
    stored = run(Form.at(signed_in, "/compare/"), load=f"replay={system.pk}")
    assert (names_in(stored), stored.name) == (["today", "my change"], "orders")


def test_today_is_the_baseline_of_policies_from_the_library(signed_in, system):
    form = Form.at(signed_in, f"/compare/?replay={system.pk}")
    form["mode"], form["library"] = "library", ["patient"]
    assert names_in(run(form)) == ["today", "Patient"]
    assert names_in(run(form.then("expand"))) == ["today", "my change", "Patient"]


def test_a_change_that_was_only_offered_is_not_tuned(signed_in, system):
    form = Form.at(signed_in, f"/compare/?replay={system.pk}")
    form.url = "/tune/"
    assert names_in(run(form.then("switch"))) == ["today"]


def test_looking_at_the_matrix_adds_no_policy(signed_in, system):
    form = Form.at(signed_in, f"/compare/?replay={system.pk}")
    form["mode"] = "matrix"
    assert names_in(run(form.then("expand"))) == ["today", "my change"]


@pytest.mark.parametrize("way", ["replay", "fit"])
def test_a_sweep_of_a_system_names_a_number_of_workers(signed_in, user, way):
    jobs = "at,duration\n" + "".join(f"{at},4.5\n" for at in range(3000))
    system = library.add(user, jobs.encode(), "steady.csv", library.Upload(workers=6, concurrency=1))
    form = Form.at(signed_in, f"/compare/?{way}={system.pk}")
    form.url = "/sweep/"
    stored = run(form.then("switch"))
    run_waiting_pieces()
    stored.refresh_from_db()
    (answer,) = stored.answers
    assert "5 workers" in answer["text"]


def test_every_page_keeps_what_an_audit_must_survive(signed_in):
    form = Form.at(signed_in, "/tune/").importing({"scenario": MAIL, "audit": {"survive": {"load": 2}}})
    form.url = "/compare/"
    assert run(form.then("switch")).definition.audit.survive.load == 2
