from datetime import timedelta

import pytest
from django.db import IntegrityError
from django.utils import timezone

import engine
from experiments import execution
from experiments.execution import leases
from experiments.execution.lifecycle import cancel_left_by_earlier_engines
from experiments.models import Experiment, SavedPolicy, SavedScenario, Schedule, ScheduledRun
from experiments.schedules import running
from experiments.traces import library
from tests.helpers import run_waiting_pieces
from tests.schedules.scheduling import change, make_due, new_schedule, run, steady


def latency(run):
    (policy,) = run.figures.values()
    return policy["metrics"]["latency_p95"][0]


def test_nothing_starts_before_its_time(schedule):
    running.tick()

    assert not Experiment.objects.exists()


def test_downtime_causes_one_catch_up_run(schedule):
    make_due(schedule, days_ago=9)

    for _ in range(3):
        running.tick()
        run_waiting_pieces()

    only = ScheduledRun.objects.get()
    assert (only.status, only.missed, only.is_catch_up) == ("done", 9, True)
    assert Schedule.objects.get().next_run_at == only.due_at + timedelta(days=1) > timezone.now()


def test_a_time_that_finds_a_run_in_progress_waits_for_it(schedule):
    running.start(schedule.pk, by_hand=True)
    make_due(schedule)

    running.tick()
    assert running.start(schedule.pk, by_hand=True) is None
    assert Experiment.objects.count() == 1

    run_waiting_pieces()
    running.tick()
    assert [each.status for each in schedule.runs.all()] == ["running", "done"]
    with pytest.raises(IntegrityError):
        ScheduledRun.objects.create(schedule=schedule, number=3)


def test_times_that_pass_during_a_pause_are_not_caught_up(schedule):
    make_due(schedule, days_ago=3)
    for paused in (True, False):
        change(schedule, paused=paused)
        running.tick()

    assert not schedule.runs.exists()


def test_saving_a_stale_copy_does_not_bring_a_time_back(schedule):
    make_due(schedule)
    stale = Schedule.objects.get()
    running.tick()

    change(stale, name="Renamed")

    assert Schedule.objects.get().next_run_at > timezone.now()


def test_each_run_takes_the_current_versions_and_says_what_changed(schedule, monkeypatch):
    first, same, slower = run(schedule), run(schedule), run(schedule, steady(12))
    change(SavedPolicy.objects.get(), name="renamed")
    renamed = run(schedule)
    change(SavedPolicy.objects.get(), spec={"order": "lifo"})
    monkeypatch.setattr(engine, "ENGINE_VERSION", "next")
    last = run(schedule)

    assert [latency(each) for each in (first, same, slower)] == [10, 10, 12]
    assert first.changes == same.changes == renamed.changes == []
    assert slower.changes == ["Scenario “Checkout”: version 1 → version 2"]
    assert last.changes[0] == "Policy “renamed”: version 1 → version 2"
    assert last.changes[1].endswith("→ version next")


def test_it_replays_the_newest_upload_of_its_trace(schedule, user):
    change(schedule.scenario, spec={"trace": [{"at": 0, "duration": 1}]})
    change(schedule, trace_name="prod")
    assert "no upload named “prod”" in run(schedule).failure

    library.add(user, b"at,duration\n0,3\n", "prod.csv", library.Upload(time_unit="s"))
    first = run(schedule)
    library.add(user, b"at,duration\n0,7\n", "prod.csv", library.Upload(time_unit="s"))
    library.add(user, b"at,duration\n0,9\n", "other.csv", library.Upload(time_unit="s"))
    second = run(schedule)

    assert (latency(first), latency(second)) == (3, 7)
    assert [text.split(":")[0] for text in second.changes] == ["Trace “prod”"]


def test_only_a_fresh_seed_moves_the_figures_of_equal_inputs(schedule):
    change(schedule.scenario, spec=steady({"dist": "exponential", "mean": 1}))
    assert latency(run(schedule)) == latency(run(schedule))

    change(schedule, fresh_seed=True)
    one, other = run(schedule), run(schedule)

    assert latency(one) != latency(other)
    assert other.changes == []
    assert other.experiment.spec["scenario"]["seed"] == int(other.seed)


def test_the_speed_is_jobs_over_processor_time(schedule):
    running.start(schedule.pk, by_hand=True)
    run_waiting_pieces()
    assert Experiment.objects.get().pieces.filter(cpu_seconds__gt=0).update(cpu_seconds=0.5) == 1

    running.tick()

    assert schedule.runs.get().jobs_per_second == 3 * 20 / 0.5


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: SavedScenario.objects.all().delete(), "Scenario: it has been deleted"),
        (lambda: SavedPolicy.objects.all().delete(), "“today” has been deleted"),
        (lambda: SavedPolicy.objects.update(spec={"ordr": "fifo"}), "“today” is no longer valid"),
        (lambda: SavedPolicy.objects.update(spec={"routes": {"gone": "default"}}), "Policy “today”: routes"),
        (lambda: SavedScenario.objects.update(spec=steady(1) | {"jobs": 2 * 10**9}), "scenario.jobs"),
    ],
)
def test_a_spoilt_input_fails_the_run_by_name_and_spares_other_schedules(schedule, user, signed_in, spoil, cause):
    run(schedule)
    spoil()
    sound = new_schedule(user)
    make_due(schedule)
    make_due(sound)

    running.tick()

    assert cause in schedule.runs.first().failure
    assert sound.runs.get().status == "running"
    assert Schedule.objects.get(pk=schedule.pk).next_run_at > timezone.now()
    for address in ("/", "/schedules/", schedule.get_absolute_url()):
        assert "It cannot run" in signed_in.get(address).text
    assert signed_in.get(schedule.get_absolute_url() + "edit/").status_code == 200


def test_it_outlives_its_author(schedule, user):
    assert run(schedule).experiment.author == user
    change(user, is_active=False)
    assert run(schedule).experiment.author is None
    user.delete()
    assert run(schedule).status == "done"


def fail(experiment):
    leases.fail(leases.claim("test"), "the disk is full", retry=False)


def upgrade(experiment):
    Experiment.objects.update(engine_version="0")
    cancel_left_by_earlier_engines()


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        (lambda experiment: execution.cancel(experiment, experiment.author), "cancelled"),
        (lambda experiment: experiment.delete(), "cancelled"),
        (upgrade, "cancelled"),
        (fail, "failed"),
    ],
)
def test_an_experiment_that_will_give_no_result_frees_its_schedule(schedule, stop, status):
    stop(running.start(schedule.pk, by_hand=True).experiment)

    running.tick()

    assert schedule.runs.get().status == status
    assert not Experiment.objects.active().exists()


def test_a_start_that_was_killed_half_way_is_given_up(schedule):
    ScheduledRun.objects.create(schedule=schedule, number=1)
    running.tick()
    assert schedule.runs.get().status == "running"

    schedule.runs.update(created_at=timezone.now() - timedelta(hours=1))
    running.tick()

    assert schedule.runs.get().status == "failed"
