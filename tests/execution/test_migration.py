"""Unlike the released database, which is SQLite's, this also runs on PostgreSQL."""

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from experiments.models import Cell, Schedule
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
