"""The path: describe a system, ask a question, read the answer."""

import pytest

from experiments.models import Experiment, SavedPolicy, SavedScenario, Schedule, Trace
from experiments.schedules import running
from experiments.traces import library
from tests.builder.forms import Form, inputs_of
from tests.helpers import run_waiting_pieces

TYPED = {"system": "celery", "rate": "30/min", "run_p50": "400ms", "workers": "2", "concurrency": "4", "token": "t"}
JOBS = "at,duration,type\n" + "".join(f"{at},0.5,mail\n" for at in range(60))


@pytest.fixture
def system(user):
    return library.add(user, JOBS.encode(), "orders.csv", library.Upload(system="sidekiq", workers=2))


def test_eight_figures_give_a_saved_system_and_its_audit(signed_in):
    assert len(signed_in.get("/").context["form"].fields) <= 8
    first, second = (signed_in.post("/", TYPED | {"fail_rate": "2%"}) for _ in range(2))

    system, audit = Trace.objects.get(), Experiment.objects.get(is_audit=True)
    assert first.url == second.url == audit.get_absolute_url()
    assert (system.name, audit.system) == ("Celery at 30 jobs/min", system)
    scenario, (today,) = audit.definition.scenario, audit.definition.policies
    assert (scenario.job_types[0].rate, scenario.job_types[0].fail_rate) == (0.5, 0.02)
    assert (scenario.pools[0].workers, scenario.pools[0].concurrency) == (2, 4)
    assert (today.name, today.preset) == ("today", "celery")
    assert audit.get_absolute_url() in signed_in.get(system.get_absolute_url()).text


@pytest.mark.parametrize(
    ("changes", "box"),
    [
        ({"rate": "lots"}, "rate"),
        ({"workers": ""}, "workers"),
        ({"run_p95": "1ms"}, "run_p95"),
        ({"rate": "1e6/s"}, None),
    ],
)
def test_a_wrong_figure_is_told_beside_its_box_and_nothing_is_saved(signed_in, changes, box):
    page = signed_in.post("/", TYPED | changes)
    assert list(page.context["form"].errors) == [box or "__all__"]
    assert 'value="400ms"' in page.text
    assert not Trace.objects.exists()


def test_typed_figures_go_along_to_the_longer_form_and_come_back_to_be_changed(signed_in):
    form = Form.at(signed_in, signed_in.post("/", TYPED | {"more": "1"}).url)
    form["max_attempts"], form["retry_waits"], form["seen"] = "6", "10s, 1m", "wait_p95=1s"
    page = signed_in.get(form.press("", save="1").url)
    today = page.context["today"]
    assert (today.jobs[0].values[:2], today.job_headings[0]) == (
        ["6", "10 s and 60 s"],
        ("Attempts", "max_retries + 1"),
    )

    again = inputs_of(signed_in.get(f"/traces/new/?{page.context['again']}").text)
    assert [again[key] for key in ("system", "rate", "retry_waits")] == ["celery", "30/min", "10s, 1m"]


def test_the_workers_are_counted_for_the_wait_that_is_asked(signed_in):
    signed_in.post("/", TYPED | {"rate": "3/s", "run_p50": "1s", "run_p95": "3s", "concurrency": "1"})
    Experiment.objects.all().delete()
    address, needed = f"/audit/?replay={Trace.objects.get().pk}", []
    for wait in ("5m", "100ms"):
        signed_in.post(address, {"capacity": "1", "traffic": "1", "wait": wait})
        run_waiting_pieces()
        capacity = Experiment.objects.latest("created_at").audit["capacity"]
        assert f"It meets wait_p95 < {wait}." in capacity["text"]
        needed.append(capacity["usage"]["workers"])
    assert 4 <= needed[0] < needed[1]
    assert "must be a time" in signed_in.post(address, {"capacity": "1", "traffic": "1", "wait": "soon"}).text


def test_what_happened_runs_today_once_and_opens_its_replay(signed_in, system):
    address = f"{system.get_absolute_url()}replay/"
    for _ in range(2):
        assert "Its replay opens here" in signed_in.post(address, follow=True).text
    run_waiting_pieces()
    stored = Experiment.objects.get(system=system)
    assert signed_in.get(address).url.startswith(f"{stored.get_absolute_url()}replay/?")
    assert stored.cells.get().load().metrics["done"] == 60


def test_a_system_is_put_on_a_schedule_without_typing_it_again(signed_in, system):
    for _ in range(2):
        address = signed_in.post(f"{system.get_absolute_url()}schedule/").url
    offered = {box.name: box.value() for box in signed_in.get(address).context["form"] if box.value()}
    signed_in.post("/schedules/new/", offered | {"cron": "@daily"})
    running.tick()
    schedule = Schedule.objects.get()
    assert (schedule.scenario, schedule.trace_name) == (SavedScenario.objects.get(), "orders")
    assert schedule.policies == {str(SavedPolicy.objects.get().pk): "today"}
    assert Experiment.objects.get().system == system


def test_deleting_a_system_keeps_its_answers(signed_in):
    signed_in.post("/", TYPED)
    signed_in.post(f"{Trace.objects.get().get_absolute_url()}delete/")
    audit = Experiment.objects.get()
    assert "scenario: Celery at 30 jobs/min" in signed_in.get(audit.get_absolute_url()).text


def test_another_users_upload_of_the_same_name_is_no_newer_version(signed_in, system, other_user):
    library.add(other_user, JOBS.encode(), "orders.csv", library.Upload())
    assert "newer version" not in signed_in.get(system.get_absolute_url()).text
    assert Trace.current().count() == 2
