from datetime import timedelta

from django.utils import timezone

from experiments.models import SavedPolicy, SavedScenario, Schedule
from experiments.schedules import running
from tests.helpers import run_waiting_pieces


def steady(seconds, **job_type):
    """No chance and no waiting: every job's latency is `seconds`."""
    job_type = {"rate": 1, "arrivals": "constant", "duration": seconds} | job_type
    return {"jobs": 20, "job_types": [job_type], "pools": [{"workers": 100}]}


def new_schedule(user, **fields):
    policy = SavedPolicy.objects.create(author=user, name="today")
    usual = {
        "name": "Nightly",
        "time_zone": "UTC",
        "scenario": SavedScenario.objects.create(author=user, name="Checkout", spec=steady(10)),
        "policies": {str(policy.pk): policy.name},
        "replications": 3,
    }
    return Schedule.objects.create(author=user, **usual | fields)


def change(row, **fields):
    for name, value in fields.items():
        setattr(row, name, value)
    row.save()


def run(schedule, scenario=None):
    """One whole run, after saving `scenario` as the new version."""
    if scenario:
        change(schedule.scenario, spec=scenario)
    assert running.start(schedule.pk, by_hand=True)
    if schedule.trace_name:
        running.tick()
    run_waiting_pieces()
    running.tick()
    return schedule.runs.first()


def flags(run):
    return list(run.flags.values())


def make_due(schedule, days_ago=0):
    """As if its last time, and those of so many days before, had come unnoticed. For a daily schedule."""
    due = next(schedule.times_after(timezone.now() - timedelta(days=days_ago + 1)))
    Schedule.objects.filter(pk=schedule.pk).update(next_run_at=due)
