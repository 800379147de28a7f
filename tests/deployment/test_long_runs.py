"""A run cannot be cut, so a worker must serve others while it is inside a long one."""

import time

from tests.deployment.services import wait_for
from tests.deployment.work import ONE_PIECE, assert_done_exactly_once, before_each_piece, until_exists, wait_for_event
from tests.tuning.specs import STAFFING

LONG = ONE_PIECE | {"name": "long"}
IS_LONG = "plan.experiment.name == 'long'"


def really_long(replications=1):
    """No fault is planted: each job takes 150 attempts, which its `work` does not show."""
    return {
        "replications": replications,
        "scenario": {
            "jobs": 3_000_000,
            "job_types": [{"rate": 10, "duration": 0.01, "fail_rate": 1}],
            "pools": [{"workers": 50}],
        },
        "policies": [{"retry": {"max_attempts": 150, "base": 1, "cap": 5}}],
    }


def computing_until_exists(path):
    """Long pieces that use the processor, and release the GIL as the kernel does."""
    return before_each_piece(
        f"while {IS_LONG} and not os.path.exists({str(path)!r}):\n"
        "    report(0.5); __import__('hashlib').sha256(bytes(10**7))"
    )


def starts(site, experiment):
    return len(site.events(experiment, "piece_started"))


def test_a_small_experiment_finishes_while_the_only_thread_is_in_a_long_run(site, command_line):
    site.worker()
    long = site.submit(really_long(replications=3))
    wait_for_event(site, long, "piece_started")

    assert_done_exactly_once(site, site.submit(ONE_PIECE), command_line(ONE_PIECE))

    before = site.state(long)["progress"]
    wait_for(lambda: site.state(long)["progress"] > before)
    assert [event["kind"] for event in site.events(long)] == ["queued", "started", "piece_started"]


def test_long_pieces_share_a_worker_up_to_a_bound_and_leave_a_thread_for_short_ones(site, tmp_path):
    site.worker(after=computing_until_exists(tmp_path / "go"), QUEUELAB_PIECE_ATTEMPTS="1")
    long = [site.submit(LONG) for _ in range(5)]
    for experiment in long[3:]:
        assert "its worker is full" in wait_for_event(site, experiment, "piece_released")["message"]

    assert_done_exactly_once(site, site.submit(ONE_PIECE))

    assert len(site.sql("SELECT 1 FROM experiments_piece WHERE status = 'running'")) == 3
    assert [starts(site, experiment) for experiment in long] == [1] * 5
    (tmp_path / "go").touch()
    for experiment in long:
        assert_done_exactly_once(site, experiment)
    assert [starts(site, experiment) for experiment in long] == [1, 1, 1, 2, 2]


def test_a_replay_and_a_tick_are_served_while_the_only_thread_is_in_a_long_run(site, tmp_path):
    site.worker(after=until_exists(tmp_path / "never", only=IS_LONG))
    stored = site.submit({"replications": 1, "scenario": {"jobs": 300_000, "job_types": [{"rate": 0.5}]}})
    site.ended(stored)
    wait_for_event(site, site.submit(LONG), "piece_started")

    asked = site.run("shell", "-c", ASK_AND_TICK.format(experiment=stored))

    assert asked.returncode == 0, asked.stderr
    assert site.sql("SELECT 1 FROM experiments_replayquestion WHERE answer IS NOT NULL")


ASK_AND_TICK = """
from experiments.models import Experiment, ScheduledRun
from experiments.replay.answers import Question
from experiments.replay.questions import ask
from queuelab_site.celery import app
from tests.deployment.services import wait_for
from tests.schedules.scheduling import make_due, new_schedule
experiment = Experiment.objects.get(pk="{experiment}")
wait_for(lambda: ask(experiment, experiment.cells.get(), Question(0, 0, "outline")))
make_due(schedule := new_schedule(None))
app.send_task("experiments.run_schedules")
wait_for(lambda: ScheduledRun.objects.filter(experiment__status="done").exists())
schedule.delete()
"""


def test_only_a_piece_that_makes_no_progress_is_stuck(site):
    script = (
        "for step in range(80):\n    report(step / 80); time.sleep(0.05)\n"
        f"while {IS_LONG}:\n    report(1); time.sleep(0.05)"
    )
    site.worker(after=before_each_piece(script), QUEUELAB_STALL_SECONDS="2")
    stuck, moving = site.submit(LONG), site.submit(ONE_PIECE)

    assert_done_exactly_once(site, moving)
    assert "made no progress for 2 s" in site.ended(stuck, 60)["failure"]


def test_a_tunings_progress_moves_within_a_piece(site, tmp_path):
    site.worker(after=until_exists(tmp_path / "never"))
    tuning = site.request("POST", "/api/experiments?tune=true", STAFFING).json["id"]

    wait_for(lambda: site.state(tuning)["progress"] > 0)
    assert site.events(tuning, "piece_done") == []


def test_cancelling_stops_a_real_long_run_within_2_seconds(site, tmp_path):
    stopped = tmp_path / "stopped"
    site.worker(after=before_each_piece(f"try: real(plan, piece, report)\nfinally: open({str(stopped)!r}, 'w')"))
    long = site.submit(really_long())
    wait_for(lambda: site.state(long)["progress"] > 0)

    asked = time.monotonic()
    site.request("POST", f"/api/experiments/{long}/cancel")
    wait_for(stopped.exists)

    assert time.monotonic() - asked < 2
