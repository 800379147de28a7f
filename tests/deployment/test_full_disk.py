import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.deployment.services import wait_for
from tests.deployment.work import ONE_PIECE, assert_done_exactly_once
from tests.settings import POSTGRES

LESS_THAN_A_PAGE = 4000


@pytest.mark.skipif(bool(POSTGRES) or not hasattr(psutil.Process, "rlimit"), reason="It limits SQLite's files.")
def test_with_no_room_it_says_so_keeps_everything_and_then_carries_on(new_site):
    site = new_site
    site.pipes_log = True
    server = site.serve()
    first = site.submit(ONE_PIECE)
    before = site.ended(first)
    site.sql("UPDATE experiments_apitoken SET last_used_at = NULL")

    def limit_files(size):
        for process in (server, *server.children()):
            process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    with closing(sqlite3.connect(site.home / "broker.sqlite3")) as broker, broker:
        # The worker can find and finish a piece before the site has published its message.
        tables = "SELECT 1 FROM sqlite_master WHERE name = 'kombu_message'"
        wait_for(lambda: broker.execute(tables).fetchall() and broker.execute("SELECT 1 FROM kombu_message").fetchall())
        limit_files(LESS_THAN_A_PAGE)
        # A message that the worker sees, and has no room to mark as taken.
        assert broker.execute("UPDATE kombu_message SET visible = 1").rowcount
    refused = site.request("POST", "/api/experiments", ONE_PIECE)
    assert refused.status in (503, 507)
    assert "the disk is full" in refused.json["detail"]
    assert site.state(first) == before
    wait_for(lambda: "cannot keep its records" in site.log())

    limit_files(psutil.RLIM_INFINITY)
    assert_done_exactly_once(site, site.submit(ONE_PIECE))
    assert site.state(first) == before
    assert "Traceback" not in site.log()
    assert "Connection to broker lost" not in site.log()
