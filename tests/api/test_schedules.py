import pytest

from experiments.api.schedules import ScheduleIn
from experiments.models import SavedPolicy, SavedScenario, Schedule
from experiments.schedules.forms import ScheduleForm
from experiments.traces import library
from tests.helpers import run_waiting_pieces
from tests.sandbox.driving import conflict, problems
from tests.schedules.scheduling import change, new_schedule, run, steady

URL = "/api/schedules"


@pytest.fixture
def body(user):
    scenario = SavedScenario.objects.create(author=user, name="Checkout", spec=steady(10))
    policy = SavedPolicy.objects.create(author=user, name="today")
    return {"name": "Nightly", "scenario": scenario.pk, "policies": [policy.pk, "celery"], "replications": 3}


def upload(author):
    return library.add(author, b"at,duration\n0,3\n", "jobs.csv", library.Upload(time_unit="s"))


def test_a_body_has_every_field_of_the_form():
    assert set(ScheduleIn.model_fields) == {*ScheduleForm.base_fields, "paused"}


def test_a_schedule_is_created_once_and_its_first_run_is_judged(api, body):
    body |= {"require": ["latency_p95 < 5s", "lost < 1%"], "recipients": ["ada@example.com", "bo@example.com"]}
    created = api.post(URL, body)
    assert (created.status_code, created.json()["running"]["number"]) == (201, 1)
    assert api.post(URL, body).json()["id"] == created.json()["id"]

    run_waiting_pieces()

    shown = api.get(created["Location"]).json()
    assert (shown["author"], shown["state"], shown["running"]) == ("ada", "misses requirements", None)
    assert shown["flags"][0].startswith("today misses latency_p95 < 5s")
    assert shown["settings"].items() >= (body | {"cron": "0 6 * * *", "time_zone": "UTC"}).items()
    assert api.get(f"/api/experiments/{shown['last_run']['experiment_id']}").json()["status"] == "done"
    assert api.get(URL).json() == {"items": [shown], "count": 1}
    assert api.post(URL, shown["settings"]).json()["id"] == shown["id"]


@pytest.mark.parametrize(
    ("changes", "field", "message"),
    [
        ({"name": None}, "name", "required"),
        ({"cron": "often"}, "cron", ""),
        ({"crn": "@daily"}, "crn", 'did you mean "cron"'),
        ({"scenario": 999}, "scenario", "valid choice"),
        ({"policies": []}, "policies", "at least one"),
        ({"require": ["latncy_p95 < 5s"]}, "require", "latency_p95"),
        ({"is_audit": True}, "policies", "an audit is of one policy"),
        ({"recipients": ["nobody"]}, "recipients", "not an e-mail address"),
        ({"trace_name": "jobs", "trace_author": "nobody"}, "trace_author", "valid choice"),
    ],
)
def test_a_bad_body_gets_the_forms_own_words(api, body, changes, field, message):
    assert message in problems(api.post(URL, body | changes))[field]
    assert not Schedule.objects.exists()


def test_a_change_leaves_the_other_keys_as_they_are(api, body, user, other_user):
    upload(user)
    upload(other_user)
    body |= {"trace_name": "jobs", "fresh_seed": True}
    assert "ada and bo" in problems(api.post(URL, body))["trace_author"]
    created = api.post(URL, body | {"trace_author": "bo"})

    changed = api.patch(created["Location"], {"cron": "@hourly", "paused": True}).json()

    assert changed["settings"] == created.json()["settings"] | {"cron": "@hourly", "paused": True}
    assert (changed["next_run_at"], Schedule.objects.get().trace_author) == (None, other_user)
    assert list(problems(api.patch(created["Location"], {"paused": False, "cron": "often"}))) == ["cron"]
    assert Schedule.objects.get().paused


def test_a_schedule_that_cannot_run_can_be_paused_and_deleted(api, user):
    url = f"{URL}/{new_schedule(user, scenario=None).pk}"

    paused = api.patch(url, {"paused": True}).json()

    assert (paused["state"], paused["next_run_at"]) == ("cannot run", None)
    assert (api.delete(url).status_code, api.get(url).status_code) == (204, 404)


def test_a_run_is_started_and_its_regression_accepted(api, user):
    schedule = run(new_schedule(user)).schedule
    runs = f"{URL}/{schedule.pk}/runs"
    change(schedule.scenario, spec=steady(20))

    assert api.post(runs).json()["number"] == 2
    assert "never overlap" in conflict(api.post(runs))
    assert "no result" in conflict(api.post(f"{runs}/2/accept"))
    run_waiting_pieces()

    assert [each["state"] for each in api.get(runs).json()["items"]] == ["regression", "fine"]
    assert api.post(f"{runs}/2/accept").json()["state"] == "accepted"


def test_the_list_takes_a_few_queries(api, user, django_assert_max_num_queries):
    for _ in range(5):
        run(new_schedule(user))

    with django_assert_max_num_queries(8):
        page = api.get(URL, {"limit": 4}).json()

    assert (len(page["items"]), page["count"]) == (4, 5)


def test_deleting_an_input_names_the_schedule_that_follows_it(api, user):
    older, newest = upload(user), upload(user)
    schedule = new_schedule(user, name='Nightly "队列"', trace_name="jobs")
    warning = rf'299 - "It was the input of the schedule Nightly \"\u961f\u5217\" ({URL}/{schedule.pk})."'

    assert "Warning" not in api.delete(f"/api/traces/{older.pk}")
    for path in f"traces/{newest.pk}", f"policies/{next(iter(schedule.policies))}", f"scenarios/{schedule.scenario_id}":
        reply = api.delete(f"/api/{path}")
        assert (reply.status_code, reply["Warning"]) == (204, warning)
