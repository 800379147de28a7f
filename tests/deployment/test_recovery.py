import sqlite3
import time
from contextlib import closing

import pytest

from tests.deployment.services import wait_for
from tests.deployment.site import COMPILE_SECONDS
from tests.deployment.work import ONE_PIECE, assert_done_exactly_once, sweep, until_exists, wait_for_event
from tests.helpers import ROUNDS
from tests.settings import POSTGRES


def test_a_killed_workers_piece_goes_to_another(site, command_line, tmp_path):
    doomed = site.worker(after=until_exists(tmp_path / "never", only="piece.replications.start"))
    experiment = site.submit(sweep())
    wait_for(lambda: len(site.events(experiment, "piece_started")) == 2)
    site.kill(doomed)
    site.worker()

    assert_done_exactly_once(site, experiment, command_line(sweep()))
    assert [event["piece"] for event in site.events(experiment, "lease_expired")] == [2]


def test_after_killing_everything_a_restart_resumes_within_30_seconds(new_site, command_line):
    site, spec = new_site, sweep(jobs=100_000, replications=12)
    server = site.serve()
    experiment = site.submit(spec)
    wait_for_event(site, experiment, "piece_done", COMPILE_SECONDS)
    site.kill(server)
    if site.broker:
        site.broker.stop()
        site.broker.start()
    assert site.sql("SELECT status FROM experiments_experiment") == [("running",)]
    interrupted = site.sql("SELECT id FROM experiments_piece WHERE status = 'running'")

    restarted = time.monotonic()
    site.serve()
    wait_for(lambda: len(site.events(experiment, "lease_expired")) == len(interrupted))
    assert time.monotonic() - restarted < 30

    assert_done_exactly_once(site, experiment, command_line(spec))


def test_a_heartbeat_keeps_a_long_piece_with_its_worker(site, tmp_path):
    for _ in range(2):
        site.worker(after=until_exists(tmp_path / "go"))
    experiment = site.submit(ONE_PIECE)
    wait_for(lambda: site.state(experiment)["progress"] == 0.5)
    time.sleep(int(site.environment["QUEUELAB_LEASE_SECONDS"]) + 1.5)
    (tmp_path / "go").touch()

    assert_done_exactly_once(site, experiment)
    assert len(site.events(experiment, "piece_started")) == 1


def empty_broker(site):
    """Whether it held any message."""
    if site.broker:
        return site.broker.purge("queuelab")
    with closing(sqlite3.connect(site.home / "broker.sqlite3", timeout=30)) as broker, broker:
        made = broker.execute("SELECT 1 FROM sqlite_master WHERE name = 'kombu_message'").fetchall()
        return made and broker.execute("DELETE FROM kombu_message WHERE visible").rowcount


def test_emptying_the_broker_loses_nothing(site):
    experiment = site.submit(ONE_PIECE)
    wait_for(lambda: empty_broker(site))
    site.worker()

    assert_done_exactly_once(site, experiment)


def test_experiments_are_accepted_and_run_while_the_broker_is_down(site):
    site.worker()
    assert_done_exactly_once(site, site.submit(ONE_PIECE))
    with closing(sqlite3.connect(site.home / "broker.sqlite3", timeout=30)) as embedded:
        site.broker.stop() if site.broker else embedded.execute("BEGIN EXCLUSIVE")
        for experiment in [site.submit(ONE_PIECE) for _ in range(3)]:
            assert_done_exactly_once(site, experiment)
        site.broker.start() if site.broker else embedded.rollback()

    assert_done_exactly_once(site, site.submit(ONE_PIECE))


@pytest.mark.skipif(not POSTGRES, reason="SQLite has no server to restart")
def test_a_restart_of_the_database_loses_nothing(site, command_line, tmp_path):
    site.worker(after=until_exists(tmp_path / "go"))
    experiment = site.submit(sweep())
    wait_for_event(site, experiment, "piece_started")
    POSTGRES.stop()
    try:
        (tmp_path / "go").touch()
        assert site.request("GET", "/healthz").status == 503
        time.sleep(2)
    finally:
        POSTGRES.start()

    assert_done_exactly_once(site, experiment, command_line(sweep()))


@pytest.mark.skipif(not POSTGRES, reason="SQLite is backed up by copying its folder")
def test_a_backup_taken_in_mid_run_carries_on_when_restored(site, command_line, tmp_path):
    url = site.environment["DATABASE_URL"]
    worker = site.worker(after=until_exists(tmp_path / "never", only="piece.replications.start"))
    experiment = site.submit(sweep())
    wait_for_event(site, experiment, "piece_done")
    POSTGRES.run("pg_dump", "-Fc", "-f", "backup", url)
    site.kill(worker)
    site.request("DELETE", f"/api/experiments/{experiment}")

    POSTGRES.run("pg_restore", "--clean", "--if-exists", "-d", url, "backup")
    site.worker()

    assert_done_exactly_once(site, experiment, command_line(sweep()))


def test_sigterm_hands_the_piece_back_without_using_an_attempt(site, tmp_path):
    worker = site.worker(after=until_exists(tmp_path / "never"), QUEUELAB_PIECE_ATTEMPTS="1")
    experiment = site.submit(ONE_PIECE)
    wait_for_event(site, experiment, "piece_started")

    worker.terminate()
    assert worker.wait(30) == 0

    assert site.sql("SELECT status, failures FROM experiments_piece") == [("waiting", 0)]
    assert site.request("GET", "/healthz").json == {"status": "ok", "workers": "absent"}
    site.worker(QUEUELAB_PIECE_ATTEMPTS="1")
    assert_done_exactly_once(site, experiment)
    kinds = ["queued", "started", "piece_started", "piece_released", "piece_started", "piece_done", "done"]
    assert [event["kind"] for event in site.events(experiment)] == kinds
    log = site.request("GET", f"/api/experiments/{experiment}/log").text
    assert [line.split()[1] for line in log.splitlines()] == kinds


def test_a_worker_of_another_engine_version_refuses_the_work(site):
    site.worker(after="import engine, engine.results.result as r\nengine.ENGINE_VERSION = r.ENGINE_VERSION = '1'")
    experiment = site.submit(ONE_PIECE)

    assert "engine 1 refused it" in wait_for_event(site, experiment, "refused")["message"]
    assert site.state(experiment)["status"] == "queued"
    assert site.request("GET", "/healthz").json["workers"] == "absent"
    right = site.worker()
    assert_done_exactly_once(site, experiment)
    assert wait_for_event(site, experiment, "piece_done")["worker"].endswith(f":{right.pid}")
    assert len(site.events(experiment, "refused")) == 1


def test_a_worker_cancels_what_an_earlier_engine_left(site):
    experiment = site.submit(ONE_PIECE)
    for table in ("experiment", "piece"):
        site.sql(f"UPDATE experiments_{table} SET engine_version = '1'")

    site.worker()

    assert site.ended(experiment, 60)["status"] == "cancelled"
    assert site.events(experiment, "piece_done") == []


def test_a_worker_that_dies_between_rounds_loses_nothing(site, command_line):
    doomed = site.worker(after="import os, engine.simulation as running\nrunning.next_round = lambda *_: os._exit(1)")
    experiment = site.submit(ROUNDS)
    doomed.wait(COMPILE_SECONDS)
    for _ in range(2):
        site.worker(threads=2)

    assert_done_exactly_once(site, experiment, command_line(ROUNDS))
    assert len(site.events(experiment, "lease_expired")) == 1
    assert len(site.events(experiment, "queued")) > 2
