"""Unlike the released database, which is SQLite's, this also runs on PostgreSQL."""

import pytest
from django.apps import apps
from django.contrib.auth.models import Group, Permission, User
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from experiments.models import Cell, Schedule, ShareLink
from experiments.models.authored import Authored
from experiments.traces import library
from tests.schedules.scheduling import new_schedule


def migrate(*targets):
    executor = MigrationExecutor(connection)
    executor.migrate(targets or executor.loader.graph.leaf_nodes())


@pytest.mark.django_db(transaction=True)
def test_cells_that_were_stored_before_rounds_learn_their_replications(finished):
    finished()
    finished().cells.filter(index=0).delete()
    try:
        migrate(("experiments", "0003_replay_progress"))
    finally:
        migrate()

    assert list(Cell.objects.values_list("replications", flat=True)) == [3, 3, 3]


@pytest.mark.django_db(transaction=True)
def test_a_stored_schedule_goes_on_with_the_upload_that_it_would_have_taken(user):
    for author in user, User.objects.create_user("nightly"):
        newest = library.add(author, b"at,duration\n0,3\n", "jobs.csv", library.Upload(time_unit="s"))
    new_schedule(user, trace_name="jobs")
    try:
        migrate(("experiments", "0006_imports"))
    finally:
        migrate()

    assert Schedule.objects.get().uploads.first() == newest


@pytest.mark.django_db(transaction=True)
def test_staff_keep_their_rights_unless_they_were_set_to_view_only(user):
    Group.objects.all().delete()
    user.groups.create(name="Editors")  # The team's own, which means something else.
    given = {"plain": [], "mixed": ["view_trace", "add_schedule"], "helpdesk": ["view_user"], "viewer": ["view_trace"]}
    for name, codenames in given.items():
        staff = User.objects.create_user(name, is_staff=True)
        staff.user_permissions.set(Permission.objects.filter(codename__in=codenames))
    try:
        migrate(("experiments", "0008_audits"))
    finally:
        migrate()

    things = [model() for model in apps.get_models() if issubclass(model, Authored) and model is not ShareLink]
    rights = {
        each.username: {allows(each) for thing in things for allows in (thing.can_change, thing.can_delete)}
        for each in User.objects.all()
    }
    assert rights == {"plain": {True}, "mixed": {True}, "helpdesk": {True}, "viewer": {False}, "ada": {False}}
