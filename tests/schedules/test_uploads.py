"""Which uploads a schedule follows."""

import pytest
from django.contrib.auth.models import User

from experiments.models import SavedPolicy
from experiments.schedules.forms import ScheduleForm
from experiments.schedules.status import statuses
from experiments.traces import library
from tests.schedules.scheduling import change, run


@pytest.fixture
def colleague(db):
    return User.objects.create_user("bo")


def upload(author):
    return library.add(author, b"at,duration\n0,3\n", "jobs.csv", library.Upload(time_unit="s"))


def form(schedule, **more):
    given = {"name": schedule.name, "cron": "@daily", "time_zone": "UTC", "trace_name": "jobs"}
    given |= {"scenario": schedule.scenario_id, "policies": [*schedule.policies]}
    return ScheduleForm(given | more, instance=schedule)


def test_another_users_upload_of_the_same_name_is_not_followed(schedule, user, colleague, signed_in):
    mine = upload(user)
    form(schedule).save()
    upload(colleague)

    assert run(schedule).drift["upload"] == str(mine.pk)
    assert "is not followed: it is by bo." in signed_in.get(schedule.get_absolute_url()).text


def test_nor_does_it_stand_in_for_a_deleted_one(schedule, user, colleague):
    mine = upload(user)
    form(schedule).save()
    upload(colleague)

    library.delete(mine)

    assert statuses([schedule])[0].tag.text == "cannot run"
    assert f"no upload named “jobs” by {user}" in run(schedule).failure


def test_among_several_uploaders_one_must_be_chosen_and_may_then_leave(schedule, user, colleague):
    upload(user)
    theirs = upload(colleague)
    assert form(schedule).errors["trace_author"][0].startswith("Choose one")
    form(schedule, trace_author=colleague.pk).save()

    colleague.delete()

    assert run(schedule).drift["upload"] == str(theirs.pk)


def test_the_question_before_deleting_an_input_names_its_schedule(schedule, user, signed_in):
    older, newest = upload(user), upload(user)
    change(schedule, trace_name="jobs")
    SavedPolicy.objects.create(author=user, name="unused")

    pages = "/scenarios/", "/policies/", newest.get_absolute_url(), older.get_absolute_url()
    counts = [signed_in.get(each).text.count("It is the input of the schedule “Nightly”.") for each in pages]

    assert counts == [1, 1, 1, 0]
