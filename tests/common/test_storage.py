import sqlite3

import pytest
from django.db import connection

from experiments.common.storage import storage_trouble
from experiments.models import ApiToken


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It uses a pragma.")
def test_a_page_that_cannot_write_names_the_cause(signed_in):
    signed_in.raise_request_exception = False
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA query_only = ON")
        try:
            assert signed_in.get("/history/").status_code == 200
            reply = signed_in.post("/tokens/", {"name": "Nightly"})
        finally:
            connection.connection.execute("PRAGMA query_only = OFF")
            connection.needs_rollback = False

    assert reply.status_code == 503
    assert "The data folder is read-only" in reply.text
    assert not ApiToken.objects.exists()


def test_a_mistake_in_the_code_is_not_blamed_on_the_disk():
    with pytest.raises(sqlite3.OperationalError) as raised:
        sqlite3.connect(":memory:").execute("SELECT * FROM nowhere")

    assert storage_trouble(raised.value) is None
    assert storage_trouble(FileNotFoundError(2, "No such file")) is None
