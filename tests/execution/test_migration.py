"""Unlike the released database, which is SQLite's, this also runs on PostgreSQL."""

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from experiments.models import Cell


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
