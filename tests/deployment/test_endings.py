import json
import time
from datetime import datetime
from itertools import pairwise

import pytest

from tests.deployment.services import wait_for
from tests.deployment.work import (
    ONE_PIECE,
    assert_done_exactly_once,
    before_each_piece,
    sweep,
    until_exists,
    wait_for_event,
)

BAD = ONE_PIECE | {"name": "bad"}
IS_BAD = "plan.experiment.name == 'bad'"


def when(event):
    return datetime.fromisoformat(event["at"]).timestamp()


def test_a_failing_piece_is_retried_with_backoff_and_then_fails_the_experiment(site):
    site.worker(after=before_each_piece(f"if {IS_BAD}: raise OSError('no')"), QUEUELAB_PIECE_ATTEMPTS="3")
    experiment = site.submit(BAD)

    state = site.ended(experiment, 60)

    assert (state["status"], state["result"]) == ("failed", None)
    assert state["failure"].startswith("Piece 1 was given up after 3 attempts: the simulator raised OSError (no)")
    first, second = (when(b) - when(a) for a, b in pairwise(site.events(experiment, "piece_started")))
    assert first >= 1
    assert second >= 2
    assert_done_exactly_once(site, site.submit(ONE_PIECE))


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("MemoryError('9 million jobs wait in the queue.')", "9 million jobs wait in the queue."),
        ("MemoryError", "the worker ran out of memory; give it more, or fewer threads."),
    ],
)
def test_a_piece_that_runs_out_of_memory_is_not_retried(site, error, words):
    site.worker(after=before_each_piece(f"raise {error}"))

    assert site.ended(site.submit(ONE_PIECE), 60)["failure"] == f"Piece 1 was given up after 1 attempt: {words}"


def test_a_piece_that_fails_once_costs_only_time(site, command_line):
    site.worker(after=before_each_piece("if not hasattr(real, 'failed'):\n    real.failed = 1; raise OSError('once')"))
    experiment = site.submit(sweep())

    assert_done_exactly_once(site, experiment, command_line(sweep()))
    assert "OSError (once)" in wait_for_event(site, experiment, "piece_failed")["message"]


def test_a_piece_that_kills_its_workers_is_given_up(site):
    killer = before_each_piece("os.kill(os.getpid(), 9)")
    first = site.worker(after=killer)
    experiment = site.submit(ONE_PIECE)
    first.wait(60)
    site.worker(after=killer, QUEUELAB_PIECE_ATTEMPTS="1")

    assert "its worker went silent" in site.ended(experiment, 60)["failure"]


def test_the_time_limit_ends_a_piece_and_frees_its_worker(site, tmp_path):
    site.worker(after=until_exists(tmp_path / "never", only=IS_BAD), QUEUELAB_PIECE_SECONDS="2")

    assert "ran past the limit of 2 s" in site.ended(site.submit(BAD), 60)["failure"]
    assert_done_exactly_once(site, site.submit(ONE_PIECE))


def test_a_worker_exits_if_a_piece_ignores_the_time_limit(site):
    hang = before_each_piece("time.sleep(3600)")
    worker = site.worker(after=hang, QUEUELAB_PIECE_SECONDS="1", QUEUELAB_LEASE_SECONDS="2")

    assert "ran past the limit" in site.ended(site.submit(ONE_PIECE), 60)["failure"]
    assert worker.wait(60) == 1


def test_cancelling_stops_running_work_within_2_seconds_and_keeps_finished_cells(site, command_line, tmp_path):
    stopped = tmp_path / "stopped"
    endless = (
        "try:\n    while piece.cells.start: report(0.5); time.sleep(0.02)\n"
        f"except Exception:\n    open({str(stopped)!r}, 'w'); raise"
    )
    site.worker(after=before_each_piece(endless))
    experiment = site.submit(sweep())
    wait_for(lambda: site.sql("SELECT 1 FROM experiments_piece WHERE cells_start > 0 AND progress > 0"))

    asked = time.monotonic()
    assert site.request("POST", f"/api/experiments/{experiment}/cancel").json["status"] == "cancelled"
    wait_for(stopped.exists)
    assert time.monotonic() - asked < 2

    kept = site.request("GET", f"/api/experiments/{experiment}/result").json["cells"]
    assert 0 < len(kept) < 24
    assert kept == json.loads(command_line(sweep()))["cells"][: len(kept)]
    assert_done_exactly_once(site, site.submit(ONE_PIECE))
    assert site.events(experiment)[-1]["kind"] == "cancelled"


def test_deleting_a_running_experiment_frees_its_worker(site, tmp_path):
    site.worker(after=until_exists(tmp_path / "never", only=IS_BAD))
    experiment = site.submit(BAD)
    wait_for_event(site, experiment, "piece_started")

    assert site.request("DELETE", f"/api/experiments/{experiment}").status == 204
    assert_done_exactly_once(site, site.submit(ONE_PIECE))
    assert "Traceback" not in site.log()


def test_a_small_experiment_overtakes_a_large_one(site):
    site.worker(after=before_each_piece("time.sleep(0.1)"))
    large = site.submit(sweep(replications=1000))
    wait_for_event(site, large, "piece_done")

    assert_done_exactly_once(site, site.submit(ONE_PIECE))
    assert site.state(large)["progress"] < 0.5


def test_metrics_count_what_other_processes_did(site):
    def figure(name):
        lines = site.request("GET", "/metrics").text.splitlines()
        return float(dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))[name])

    done = 'queuelab_experiments_ended_total{status="done"}'
    before = figure(done)
    experiment = site.submit(ONE_PIECE)
    assert (figure('queuelab_pieces{status="waiting"}'), figure("queuelab_workers")) == (1, 0)
    site.worker()
    site.ended(experiment)

    assert (figure('queuelab_pieces{status="waiting"}'), figure("queuelab_workers")) == (0, 1)
    assert {figure(done) for _ in range(6)} == {before + 1}
