import pytest

import engine
from engine import gallery
from experiments import execution
from experiments.models import Experiment, SavedPolicy, SavedScenario
from tests.builder.forms import Form, errors_in

TYPE = "experiment.scenario.job_types.0"
SCENARIO = {"jobs": 50, "job_types": [{"rate": 2.0}], "pools": [{"workers": 3}]}


@pytest.fixture
def form(signed_in):
    return Form.at(signed_in, "/compare/")


def run(form):
    response = form.press("run")
    assert response.status_code == 302, errors_in(response)
    started = Experiment.objects.latest("created_at")
    assert response.url == started.get_absolute_url()
    return started.definition


def test_a_stranger_is_sent_to_sign_in(client, db):
    assert client.get("/compare/").status_code == 302
    assert client.post("/compare/", {"do": "run"}).status_code == 302
    assert not Experiment.objects.exists()


def test_the_untouched_form_runs_a_matrix_on_lasting_faults_without_overload(form):
    assert "90 runs" in form.response.text
    assert "Keeps up" in form.response.text
    experiment = run(form)
    assert [policy.name for policy in experiment.policies][:4] == ["fifo/fixed", "fifo/exp", "fifo/eqj", "lifo/fixed"]
    assert experiment.scenario.job_types[0].fault_duration is not None


def test_the_ticks_and_the_shared_settings_make_the_policies(form):
    form["orders"], form["backoffs"], form["shared.timeout"] = ["sjf", "fair"], ["full"], "1m"
    found = [(each.name, each.order, each.retry.jitter, each.timeout) for each in run(form).policies]
    assert found == [("sjf/full", "sjf", "full", 60), ("fair/full", "fair", "full", 60)]


def test_library_policies_that_share_a_name_are_told_apart(form, user):
    saved = [SavedPolicy.objects.create(author=user, name="ours", spec={"timeout": time}) for time in (1, 2)]
    form["mode"], form["library"] = "library", [str(saved[0].pk), str(saved[1].pk), "patient"]
    assert [(each.name, each.timeout) for each in run(form).policies] == [
        ("ours", 1),
        ("ours (2)", 2),
        ("Patient", None),
    ]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"orders": []}, "Tick at least one ordering and one backoff"),
        ({"mode": "library"}, "Tick at least one policy"),
        ({"mode": "library", "library": "404"}, "A ticked policy has been deleted"),
    ],
)
def test_missing_ticks_are_an_error(form, changes, error):
    for name, text in changes.items():
        form[name] = text
    assert errors_in(form.press("run"))["ticks"].startswith(error)


def test_a_library_policy_that_does_not_fit_the_scenario_is_named(form, user):
    saved = SavedPolicy.objects.create(author=user, name="routed", spec={"routes": {"mail": "slow"}})
    form["mode"], form["library"] = "library", str(saved.pk)
    assert errors_in(form.press("run"))["ticks"].startswith('routed.routes.mail: unknown job type "mail"')


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        (f"{TYPE}.rate", "fast", "Must be a number a second or a rate"),
        (f"{TYPE}.fail_rate", "12", 'Must be from 0 to 1, or from "0%" to "100%"'),
        (f"{TYPE}.duration:lognormal.p95", "1ms", "Must be at least p50"),
        (f"{TYPE}.duration:lognormal.p50", "", "Is required"),
        (f"{TYPE}.dependency", "db", 'Unknown dependency "db"'),
        ("experiment.scenario.pools.0.workers", "1000000", "The limit is 100,000 slots"),
        ("experiment.name", "a\0b", "Must not contain line breaks or control characters"),
        ("experiment.objective", "latency_p59", 'Unknown metric "latency_p59"; did you mean'),
        ("shared.retry.base", "soon", "Must be a number of seconds"),
    ],
)
def test_an_error_stands_beside_its_field_and_the_form_is_kept(form, name, text, error):
    form[name] = text
    after = form.then("run")
    assert list(errors_in(after.response)) == [name]
    assert errors_in(after.response)[name].startswith(error)
    kept = {key: typed for key, typed in after.posted.lists() if key != "csrfmiddlewaretoken"}
    assert kept == {key: form.posted.getlist(key) for key in kept}
    assert not Experiment.objects.exists()


def test_errors_in_the_scenario_and_the_shared_settings_are_told_together(form):
    form[f"{TYPE}.rate"] = form["shared.timeout"] = "x"
    assert set(errors_in(form.press("run"))) == {f"{TYPE}.rate", "shared.timeout"}


def test_a_fold_is_open_only_when_it_holds_a_value_or_an_error(form):
    assert '<details class="fold" open>' not in form.response.text
    form[f"{TYPE}.crash_rate"] = "1%"
    assert form.press("").text.count('<details class="fold" open><summary>Poison') == 1


def test_an_error_follows_its_row_when_an_earlier_one_is_removed(form):
    second = form.add("experiment.scenario.pools")
    form["experiment.scenario.pools"] = second.rpartition(".")[2]
    form[f"{second}.workers"] = "-1"
    assert list(errors_in(form.press("run"))) == [f"{second}.workers"]


def test_removing_the_last_pool_is_an_error(form):
    form["experiment.scenario.pools"] = []
    assert errors_in(form.press("run")) == {"experiment.scenario.pools": "Must not be empty"}


def test_a_shape_that_is_chosen_but_left_empty_is_an_error(form):
    form["shared.delivery.lease"] = "plain"
    assert errors_in(form.press("run")) == {"shared.delivery.lease:plain": "Is required"}


def test_requirements_and_vary_are_rows(form):
    form[form.add("experiment.require")] = "lost < 1%"
    form.add("experiment.require")
    listed, ranged = form.add("experiment.vary"), form.add("experiment.vary")
    form[f"{listed}.key"], form[f"{listed}.value:plain"] = "policy.timeout", "5s, 30, null"
    form[f"{ranged}.key"], form[f"{ranged}.value"] = "scenario.pools.0.workers", "table"
    for key, text in {"from": "4", "to": "8", "steps": "2"}.items():
        form[f"{ranged}.value:table.{key}"] = text
    assert "540 runs" in form.press("preview").text
    experiment = run(form)
    assert experiment.require == ("lost < 1%",)
    assert experiment.model_dump()["vary"] == {
        "policy.timeout": ["5s", 30, None],
        "scenario.pools.0.workers": {"from": 4, "to": 8, "steps": 2},
    }


def test_a_key_varied_twice_or_without_values_is_an_error(form):
    first, again, bare = (form.add("experiment.vary") for _ in range(3))
    for row in (first, again):
        form[f"{row}.key"], form[f"{row}.value:plain"] = "policy.timeout", "1"
    form[f"{bare}.key"] = "scenario.seed"
    assert errors_in(form.press("run")) == {
        f"{again}.key": '"policy.timeout" is given twice',
        f"{bare}.value:plain": "Is required",
    }


def test_a_duplicated_row_has_what_was_typed(form):
    form[f"{TYPE}.rate"] = "0.5"
    form.add(TYPE, do="copy")
    first, second = run(form).scenario.job_types
    assert second == first.model_copy(update={"name": "job copy"})


def test_ticked_policies_become_rows_and_more_come_from_the_library(form):
    form["orders"], form["backoffs"], form[f"{TYPE}.rate"] = ["lifo"], ["exp"], "3"
    rows = form.then("expand")
    rows[f"experiment.policies.{rows['experiment.policies']}.timeout"] = "9"
    rows.add("guarded", do="add-policy")
    experiment = run(rows)
    assert [(each.name, each.timeout) for each in experiment.policies] == [("lifo/exp", 9), ("Guarded", 30)]
    assert experiment.scenario.job_types[0].rate == 3


def test_loading_a_saved_scenario_replaces_only_the_scenario(form, user):
    saved = SavedScenario.objects.create(author=user, name="Mail", spec=SCENARIO)
    form["experiment.replications"] = "3"
    experiment = run(form.then("load", load=f"scenario={saved.pk}"))
    assert (experiment.name, experiment.replications, experiment.scenario) == ("Mail", 3, saved.definition)


def test_sending_a_form_twice_starts_one_experiment_and_editing_it_starts_another(form):
    assert form.press("run").url == form.press("run").url
    form["experiment.replications"] = "2"
    run(form)
    assert Experiment.objects.count() == 2


def test_going_back_finds_the_form_as_sent_and_starts_nothing_new(form, signed_in):
    form[f"{form.add('experiment.scenario.pools')}.name"] = "spare"
    first = form.press("run").url
    back = Form.at(signed_in, f"/compare/?form={form['token']}")
    assert back["experiment.scenario.pools.1.name"] == "spare"
    assert back.press("run").url == first


def test_an_earlier_experiment_opens_whole_and_runs_anew(signed_in, other_user):
    data = {"scenario": SCENARIO, "require": ["lost <= 0"], "vary": {"policy.order": ["fifo", "lifo"]}}
    earlier = execution.submit(other_user, engine.parse(engine.Experiment, data))
    assert run(Form.at(signed_in, f"/compare/?from={earlier.pk}")).model_dump() == earlier.definition.model_dump()
    assert Experiment.objects.count() == 2


def test_a_matrix_opens_as_ticks_unless_one_policy_differs(signed_in):
    form = Form.at(signed_in, "/compare/?example=flaky-jobs")
    assert form["mode"] == "matrix"
    data = gallery.example("flaky-jobs").model_dump(mode="json")
    data["policies"][-1]["timeout"] = 77
    changed = form.importing(data)
    assert changed["mode"] == "rows"
    assert run(changed).policies[-1].timeout == 77


@pytest.mark.parametrize("query", ["from=x", "from=00000000-0000-0000-0000-000000000000", "example=x", "scenario=9e9"])
def test_an_unknown_starting_point_is_not_found(signed_in, query):
    assert signed_in.get(f"/compare/?{query}").status_code == 404


def test_the_limit_on_waiting_experiments_is_told_with_the_form_kept(form, settings):
    settings.QUEUELAB_MAX_WAITING = 0
    form["experiment.name"] = "Mine"
    after = form.then("run")
    assert "the limit is 0 waiting experiments" in after.response.text
    assert after["experiment.name"] == "Mine"


@pytest.mark.parametrize("do", ["", "run", "preview", "export", "import", "expand", "load"])
def test_an_empty_post_gets_a_page(signed_in, do):
    assert signed_in.post("/compare/", {"do": do}).status_code == 200


def test_a_thousands_comma_in_a_list_box_starts_nothing(signed_in):
    form = Form.at(signed_in, "/compare/")
    row = form.add("experiment.vary")
    form[f"{row}.key"], form[f"{row}.value:plain"] = "scenario.jobs", "1,500"
    assert "write 1500 for one" in errors_in(form.press("run"))[f"{row}.value:plain"]
    assert not Experiment.objects.exists()
