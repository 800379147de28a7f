"""The short form changes what the user typed, where the job type really takes it from."""

import pytest

from engine import SpecError
from engine.planning.retry_waits import retry_schedule
from engine.presets import NAMES
from experiments.models import Experiment, Trace
from experiments.traces import library
from experiments.traces.importing import import_sources
from tests.builder.forms import Form
from tests.helpers import run_waiting_pieces
from tests.traces.systems import shop_events

TYPED = {"rate": "1/s", "run_p50": "1s", "workers": "2", "concurrency": "4"}


@pytest.fixture
def shop(user):
    return library.add(user, shop_events().encode(), "shop.jsonl", library.Upload())


def tried(client, system, **typed):
    page = client.post(f"{system.get_absolute_url()}change/", {k.replace("_", "-"): v for k, v in typed.items()})
    return Experiment.objects.latest("created_at") if page.status_code == 302 else page.context["form"].errors


def typed_system(client, preset):
    client.post("/", TYPED | {"system": preset})
    return Trace.objects.get()


def row_of(client, system, name):
    return [each.name for each in client.get(system.get_absolute_url()).context["today"].jobs].index(name)


def test_the_page_shows_the_settings_that_each_job_type_really_has(signed_in, shop):
    today = signed_in.get(shop.get_absolute_url()).context["today"]
    own = today.policy.types["shop.charge"].retry.max_attempts
    assert own != today.policy.retry.max_attempts
    assert today.jobs[row_of(signed_in, shop, "shop.charge")].values[0] == str(own)


def test_more_attempts_reach_a_job_type_that_has_its_own(signed_in, shop):
    row = row_of(signed_in, shop, "shop.charge")
    stored = tried(signed_in, shop, **{f"attempts_{row}": "200"})
    assert stored.name == "shop (Attempts of shop.charge: 200)"
    run_waiting_pieces()
    today, changed = (cell.metrics["lost"] for cell in stored.cell_results())
    assert (today > 0, changed, stored.origin) == (True, 0, ("shop", shop.pk))


def test_the_full_form_says_when_a_change_does_not_reach_a_job_type(signed_in, shop):
    form = Form.at(signed_in, f"/compare/?replay={shop.pk}")
    assert "does not reach" not in form.response.text
    form[f"experiment.policies.{form['experiment.policies']}.retry.max_attempts"] = "9"
    assert "retry.max_attempts does not reach shop.charge" in form.press("preview").text


def test_workers_lease_and_traffic_are_changed_and_today_is_not(signed_in):
    stored = tried(signed_in, typed_system(signed_in, "celery"), workers_0="5", lease="2h", load="3", ack_0="late")
    today, changed = stored.definition.policies
    assert (today.pools, today.delivery.lease, today.delivery.ack) == (None, 3600, "early")
    assert (changed.pools[0].workers, changed.pools[0].concurrency) == (5, 4)
    assert (changed.delivery.lease, changed.delivery.ack, stored.definition.scenario.load) == (7200, "late", 3)


@pytest.mark.parametrize("preset", ["sidekiq", "sqs"])
def test_a_wait_means_that_wait_whatever_the_preset_does(signed_in, preset):
    system = typed_system(signed_in, preset)
    assert "choose a backoff" in tried(signed_in, system, wait_0="5s")["wait-0"][0]
    changed = tried(signed_in, system, wait_0="5s", backoff_0="fixed").definition.policies[1]
    assert (changed.retry.curve, changed.retry.base, changed.retry.offset) == ("fixed", 5, 0)
    assert (changed.retry.jitter, changed.delivery.on.error) == ("none", "retry")


@pytest.mark.parametrize(
    ("typed", "box"),
    [({}, "__all__"), ({"attempts_0": "0"}, "attempts-0"), ({"workers_0": "x"}, "workers-0"), ({"load": "-1"}, "load")],
)
def test_a_mistake_is_told_beside_its_box(signed_in, typed, box):
    assert list(tried(signed_in, typed_system(signed_in, "celery"), **typed)) == [box]


def test_todays_longest_wait_never_shortens_a_wait_that_is_typed(signed_in):
    system = typed_system(signed_in, "temporal")
    assert "longest wait, 100 s" in tried(signed_in, system, wait_0="5m")["wait-0"][0]
    changed = tried(signed_in, system, wait_0="5m", backoff_0="fixed").definition.policies[1]
    assert retry_schedule(changed.retry, most=1)[0].low == 300


def test_a_system_that_runs_one_job_in_each_worker_takes_no_other_concurrency(signed_in):
    assert "one job at a time" in signed_in.post("/", TYPED | {"system": "rq"}).context["form"].errors["concurrency"][0]
    signed_in.post("/", TYPED | {"system": "rq", "concurrency": "1"})
    assert "concurrency-0" not in signed_in.get(f"{Trace.objects.get().get_absolute_url()}change/").text


def test_settings_that_are_typed_for_a_job_type_with_no_jobs_are_refused(user):
    with pytest.raises(SpecError, match=r"shop\.chrage"):
        library.add(user, shop_events().encode(), "shop.jsonl", library.Upload(job="shop.chrage", max_attempts=9))


def test_a_matrix_is_built_on_today_and_reaches_each_job_type(signed_in, shop):
    form = Form.at(signed_in, f"/compare/?replay={shop.pk}")
    form["mode"], form["orders"], form["backoffs"] = "matrix", ["fifo"], ["full"]
    form.press("run")
    today, ticked = (each.rules_for("pay", "shop.charge") for each in Experiment.objects.get().definition.policies)
    assert (ticked.retry.curve, ticked.retry.jitter) == ("exponential", "full")
    assert (ticked.retry.base, ticked.retry.max_attempts) == (today.retry.base, today.retry.max_attempts)
    assert ticked.delivery.model_dump() == today.delivery.model_dump()


def test_a_form_knows_what_another_system_would_replace(signed_in, shop):
    form = Form.at(signed_in, f"/compare/?replay={shop.pk}")
    assert "data-edited" not in form.response.text
    form["experiment.policies.0.timeout"] = "9"
    assert "data-edited" in form.then("switch").response.text

    signed_in.post("/", TYPED | {"system": "sidekiq"})
    form.press("run", load=f"replay={Trace.objects.latest('created_at').pk}")
    assert [each.preset for each in Experiment.objects.latest("created_at").definition.policies] == ["sidekiq"] * 2


@pytest.mark.parametrize("preset", NAMES)
def test_a_backoff_is_what_its_name_says_under_every_preset(signed_in, user, preset):
    typed = library.Upload(system=preset, rate=1, run_p50=1, max_attempts=4)
    system = library.store(Trace(author=user, name="Typed"), import_sources([], typed, "id"))
    changed = tried(signed_in, system, wait_0="500ms", backoff_0="exp").definition.policies[1]
    form = Form.at(signed_in, f"/compare/?replay={system.pk}")
    form["mode"], form["orders"], form["backoffs"] = "matrix", ["fifo"], ["exp"]
    form.press("run")
    ticked = Experiment.objects.latest("created_at").definition.policies[1]
    for policy, first in ((changed, 0.5), (ticked, ticked.retry.base)):
        waits = [each.high for each in retry_schedule(policy.retry, most=2)]
        assert (policy.delivery.on.error, waits, first > 0) == ("retry", [first, 2 * first], True)


def test_another_backoff_keeps_todays_longest_wait(signed_in):
    changed = tried(signed_in, typed_system(signed_in, "temporal"), backoff_0="full").definition.policies[1]
    assert changed.retry.cap == 100
