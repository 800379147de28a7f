import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from experiments.models import Experiment, SavedPolicy, Schedule
from experiments.schedules import trends
from tests.helpers import run_waiting_pieces
from tests.schedules.scheduling import change, make_due, new_schedule, run, steady
from tests.views.specs import figures, section, words


@pytest.fixture
def form(schedule):
    return {
        "name": "Weekdays",
        "cron": "30 6 * * 1-5",
        "time_zone": "Asia/Kolkata",
        "scenario": schedule.scenario_id,
        "policies": [*schedule.policies, "sidekiq"],
        "replications": 2,
        "objective": "latency_p95",
        "require": "lost < 1%",
    }


def test_saving_starts_one_first_run_even_on_a_double_click(signed_in, form):
    signed_in.post("/schedules/new/", form)
    page = words(signed_in.post("/schedules/new/", form, follow=True).text)

    saved = Schedule.objects.get(name="Weekdays")
    assert f"{saved.next_run_at:%H:%M}" == "01:00"
    assert saved.runs.get().experiment.cell_count == 2
    assert "At 06:30 on Monday through Friday, Asia/Kolkata" in page
    assert page.count("06:30 IST") == 4


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("cron", "0 25 * * *", "Bad hour"),
        ("time_zone", "Mars/Olympus", "valid choice"),
        ("policies", [], "at least one"),
        ("policies", ["999"], "valid choice"),
        ("trace_name", "nothing", "valid choice"),
        ("replications", 1, "greater than or equal to 2"),
        ("objective", "latncy_p95", "latency_p95"),
        ("objective", "mail.lost", "job type"),
        ("require", "lost < 1%\nlost", "“lost”: must be a metric"),
        ("require", "wait_p95 < 1m in every day", 'the window after "in every"'),
        ("require", "retries < 5 in every 5m", '"in every" goes with'),
        ("recipients", "ada@example.com, bo", "“bo” is not"),
    ],
)
def test_a_mistake_is_shown_beside_its_field(signed_in, form, field, value, cause):
    page = signed_in.post("/schedules/new/", form | {field: value})

    assert cause in page.context["form"].errors[field][0]
    assert 'value="Weekdays"' in page.text
    assert Schedule.objects.count() == 1


def test_editing_mends_a_schedule_whose_policy_was_deleted(signed_in, schedule, form):
    policy = SavedPolicy.objects.get()
    assert "Nightly" in signed_in.post(f"/policies/{policy.pk}/delete/", follow=True).text
    assert "the policy “today” has been deleted" in section(signed_in.get("/"), "flagged")

    signed_in.post(schedule.get_absolute_url() + "edit/", form | {"policies": ["sidekiq"]})

    assert run(schedule).status == "done"
    assert 'id="flagged"' not in signed_in.get("/").text


def test_only_the_author_or_staff_change_it(other_client, staff_client, schedule, form):
    url = schedule.get_absolute_url()
    assert "Run now" not in words(other_client.get(url).text)
    for action in ("edit/", "run/", "pause/", "resume/", "delete/", "runs/1/accept/"):
        assert other_client.post(url + action, form).status_code == 403

    staff_client.post(url + "pause/")
    assert Schedule.objects.get().next_run_at is None
    staff_client.post(url + "resume/")
    assert Schedule.objects.get().next_run_at == schedule.next_run_at


def test_the_admin_adds_and_deletes(staff_client, form):
    staff_client.post("/admin/experiments/schedule/add/", form)
    added = Schedule.objects.get(name="Weekdays")
    assert run(added).status == "done"

    staff_client.post(f"/admin/experiments/schedule/{added.pk}/delete/", {"post": "yes"})

    assert not Schedule.objects.filter(name="Weekdays").exists()
    assert Experiment.objects.count() == 1


def test_the_charts_have_each_runs_figure_and_mark_changes_even_without_experiments(signed_in, schedule):
    change(SavedPolicy.objects.get(), name="<b>%{x}")
    change(schedule, require="latency_p95 < 30s")
    for seconds in (10, 10, 12):
        run(schedule, steady(seconds))
    Experiment.objects.all().delete()

    page = signed_in.get(schedule.get_absolute_url(), {"metric": "done"})

    latency, *_, chosen, speed = figures(page.text)
    assert (latency["data"][0]["y"], chosen["data"][0]["y"]) == ([10, 10, 12], [20, 20, 20])
    assert latency["data"][0]["name"] == "&lt;b&gt;%&#123;x}"
    (mark,) = latency["layout"]["annotations"]
    assert (mark["x"], mark["hovertext"]) == (latency["data"][0]["x"][2], "Scenario “Checkout”: version 1 → version 2")
    assert latency["layout"]["shapes"][-1]["y0"] == 30
    assert len(speed["data"][0]["y"]) == 3
    assert "<b>%" not in page.text
    assert "has no experiment" in signed_in.get(latency["link"] + "3/", follow=True).text


def test_the_intervals_are_the_experiments(signed_in, schedule, monkeypatch):
    cell = run(schedule, steady({"dist": "uniform", "min": 5, "max": 9})).experiment.cell_results()[0]
    low, high = cell.intervals["latency_p95"]

    bars = figures(signed_in.get(schedule.get_absolute_url()).text)[0]["data"][0]
    assert bars["y"][0] + bars["error_y"]["array"][0] == pytest.approx(high)
    assert bars["y"][0] - bars["error_y"]["arrayminus"][0] == pytest.approx(low)
    monkeypatch.setattr(trends, "BANDS_FROM", 1)
    assert figures(signed_in.get(schedule.get_absolute_url()).text)[0]["data"][0]["y"] == [high, low]


def test_the_home_page_flags_a_regression_until_it_is_accepted(signed_in, schedule):
    run(schedule)
    run(schedule, steady(12))
    assert "rose from 10 s to 12 s" in section(signed_in.get("/"), "flagged")

    signed_in.post(schedule.get_absolute_url() + "runs/2/accept/")

    assert 'id="flagged"' not in signed_in.get("/").text


def test_the_home_page_says_when_nothing_starts_the_runs(signed_in, schedule):
    make_due(schedule, days_ago=1)
    assert "overdue" in section(signed_in.get("/"), "flagged")

    page = signed_in.post(schedule.get_absolute_url() + "run/", follow=True)

    assert "missed 1 run," in words(section(page, "runs"))


def test_the_page_is_loaded_anew_when_its_run_ends(signed_in, schedule):
    url = schedule.get_absolute_url()
    signed_in.post(url + "run/")
    page = signed_in.post(url + "run/", follow=True)
    assert "already in progress" in page.text
    seen = {"seen": page.context["seen"]}
    assert "HX-Refresh" not in signed_in.get(url + "state/", seen).headers

    run_waiting_pieces()

    assert signed_in.get(url + "state/", seen).headers["HX-Refresh"] == "true"


def test_the_list_takes_no_more_queries_for_more_schedules(signed_in, schedule, user, django_assert_num_queries):
    run(schedule)
    with CaptureQueriesContext(connection) as one:
        signed_in.get("/schedules/")
    queries = len(one)
    for _ in range(3):
        run(new_schedule(user))

    with django_assert_num_queries(queries):
        assert signed_in.get("/schedules/").text.count("Last ran") == 4


def test_the_first_run_has_one_tick_on_the_time_axis(signed_in, schedule):
    run(schedule, steady(10))
    latency, *_ = figures(signed_in.get(schedule.get_absolute_url()).text)
    assert latency["layout"]["xaxis"]["tickvals"] == latency["data"][0]["x"]


@pytest.mark.parametrize("objective", ["", "latency_p95"])
def test_a_run_has_an_objective_only_if_one_was_chosen(signed_in, form, objective):
    assert not signed_in.get("/schedules/new/").context["form"]["objective"].value()
    signed_in.post("/schedules/new/", form | {"objective": objective})
    run_waiting_pieces()

    page = signed_in.get(Schedule.objects.get(name="Weekdays").get_absolute_url())

    assert Experiment.objects.get().spec.get("objective", "") == objective
    assert page.context["charts"][0].title == "p95 latency"


def test_the_charts_round_their_figures_and_give_both_ends_of_an_interval(signed_in, schedule):
    change(schedule, replications=40)
    run(schedule, steady({"dist": "exponential", "mean": 1}, fail_rate=0.12) | {"jobs": 500})

    latency, lost, *_ = signed_in.get(schedule.get_absolute_url()).context["charts"]

    assert latency.rows[0][2:] == ["4.1 s", "4 s to 4.2 s", "40"]
    assert lost.rows[0][2:] == ["1 in 20,000", "0 to 1 in 3,600", "40"]
    bars = lost.data[0]["error_y"]
    assert bars["array"][0] > 1.5 * bars["arrayminus"][0]
