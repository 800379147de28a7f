import pytest

from engine.auditing.result import Finding
from engine.spec.parsing import to_data
from experiments.models import SavedPolicy, Schedule
from experiments.schedules import headroom, running
from experiments.traces import library
from tests.auditing.site_specs import NAME, SCENARIO
from tests.schedules.production import recording
from tests.schedules.scheduling import change, flags, new_schedule, run


@pytest.fixture
def schedule(user, monkeypatch):
    """It tries only outages, to be quick."""
    submit = running.execution.submit

    def narrowed(author, spec, **how):
        settings = spec.audit and spec.audit.model_copy(update={"faults": ("outage",)})
        return submit(author, spec.model_copy(update={"audit": settings}), **how)

    monkeypatch.setattr(running.execution, "submit", narrowed)
    schedule = new_schedule(user, is_audit=True)
    change(schedule.scenario, spec=SCENARIO)
    return schedule


def run_with_waits(schedule, seconds):
    """It survives an outage of three times that."""
    change(SavedPolicy.objects.get(), spec={"retry": {"max_attempts": 4, "curve": "fixed", "base": seconds}})
    return run(schedule)


def test_a_slow_slide_is_flagged_until_it_is_accepted(schedule, signed_in):
    assert flags(run_with_waits(schedule, 100)) == []
    assert flags(run_with_waits(schedule, 90)) == []
    third = run_with_waits(schedule, 78)
    (flag,) = flags(third)
    assert flag.startswith(f"An outage of {NAME}: what it survives fell from ")
    assert " in run 1 to " in flag
    assert flags(run(schedule)) == [flag]
    page = signed_in.get(schedule.get_absolute_url())
    assert NAME not in page.text
    assert "less headroom" in page.text
    shares = page.context["headroom"].data[0]["y"]
    assert shares == pytest.approx([100 * 3 * wait / 1800 for wait in (100, 90, 78, 78)], rel=0.06)
    running.accept(third)
    assert flags(run_with_waits(schedule, 77)) == []
    assert "has not clearly shrunk" in signed_in.get(schedule.get_absolute_url()).text


def test_headroom_that_was_gained_and_lost_again_is_flagged(schedule):
    assert [len(flags(run_with_waits(schedule, seconds))) for seconds in (10, 40, 10, 40)] == [0, 0, 1, 0]


def test_a_stated_size_and_a_new_fault_are_flagged(schedule):
    change(schedule, survive="outage = 1m")
    assert flags(run_with_waits(schedule, 30)) == []
    assert flags(run_with_waits(schedule, 10))[0].startswith("It must survive 60 s. An outage of ")
    change(schedule, survive="")
    run_with_waits(schedule, 30)
    more = {"name": "charge", "rate": 1, "duration": 0.1, "dependency": "bank"}
    wider = {"job_types": [*SCENARIO["job_types"], more], "dependencies": [{"name": NAME}, {"name": "bank"}]}
    (flag,) = flags(run(schedule, SCENARIO | wider))
    assert flag.startswith("A fault that did not break it in run 3 now does. An outage of bank")


def upload(user, **day):
    return library.add(user, recording(reports=3, **day), "shop.jsonl", library.Upload(name="shop"))


def follow(schedule, first):
    model = to_data(first.experiment("replay"))
    change(SavedPolicy.objects.get(), spec={key: value for key, value in model["policies"][0].items() if key != "name"})
    change(schedule.scenario, spec=model["scenario"])
    change(schedule, trace_name="shop")


def test_the_chance_of_a_days_jobs_is_not_less_headroom(schedule, user):
    follow(schedule, upload(user, seed=6, outage=None))
    first = run(schedule)
    upload(user, seed=7, outage=None)
    second = run(schedule)
    (before,), (after,) = ([limit["holds_at"] for limit in each.limits.values()] for each in (first, second))
    assert after < 0.8 * before < 1
    assert second.open_regressions == {}


@pytest.mark.parametrize(
    ("unit", "aim", "before", "after", "is_chance"),
    [
        ("factor", 3, 1.7, 1.43, True),
        ("factor", 1.5, 1.38, 1.05, False),
        ("seconds", 8, 4500, 456, True),
        ("seconds", 1800, 4500, 2000, False),
        ("seconds", 1800, 6, 0, False),
        ("jobs", 3, 1, 0, True),
        ("workers", 1, 1, 0, False),
    ],
)
def test_which_falls_a_days_jobs_may_explain(unit, aim, before, after, is_chance):
    now = Finding.model_construct(unit=unit, aim=aim, holds_at=after)
    assert headroom._may_be_the_day(now, {"holds_at": before}) is is_chance


def test_it_audits_the_newest_upload(schedule, user, signed_in):
    follow(schedule, upload(user))
    newer = upload(user, seed=2)
    change(schedule, survive="outage=10m")
    done = run(schedule)
    assert done.experiment.definition.scenario.trace.id == str(newer.pk)
    assert any(flag.startswith("It must survive 10 min. An outage") for flag in flags(done))
    assert signed_in.get(schedule.get_absolute_url()).status_code == 200


def test_a_schedule_can_change_between_comparing_and_auditing(schedule, signed_in):
    for is_audit in (False, True, False):
        change(schedule, is_audit=is_audit)
        done = run_with_waits(schedule, 10)
        assert (done.status, flags(done), done.experiment.is_audit) == ("done", [], is_audit)
        assert signed_in.get(schedule.get_absolute_url()).status_code == 200


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"survive": "outage"}, "survive"),
        ({"survive": "outage=soon"}, "survive"),
        ({"survive": "flood=2"}, "survive"),
        ({"survive": "load=2", "is_audit": ""}, "survive"),
        ({"policies": ["patient", "guarded"]}, "policies"),
    ],
)
def test_the_form_refuses_what_cannot_be_audited(schedule, signed_in, typed, field):
    usual = {"name": "Weekly", "cron": "@weekly", "time_zone": "UTC", "scenario": schedule.scenario_id}
    page = signed_in.post("/schedules/new/", usual | {"policies": ["patient"], "is_audit": "on"} | typed)
    assert list(page.context["form"].errors) == [field]
    assert Schedule.objects.count() == 1
