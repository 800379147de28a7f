"""An exported change on a real Celery worker, whose tasks kill their own pool process."""

import os
import signal
import subprocess
import sys

import pytest
import redis

from tests.deployment.services import Redis, wait_for
from tests.export.test_changes import of_charge

pytestmark = pytest.mark.slow

APP = """
import os, signal
import redis
from celery import Celery
from celery.signals import task_failure, worker_ready
from queue_policy import with_changes

app = Celery(broker={url!r})
app.conf.worker_lost_wait = 0.1
store = redis.Redis.from_url({url!r})

@app.task(name="Charge", **with_changes("Charge", max_retries=1, default_retry_delay=0, **{own!r}))
def charge():
    if store.incr("starts") <= 3:
        os.kill(os.getpid(), signal.SIGKILL)
    store.set("end", "done")

@task_failure.connect
def failed(exception, **_):
    store.set("end", type(exception).__name__)

@worker_ready.connect
def begin(**_):
    charge.delay()
"""


@pytest.fixture
def broker():
    server = Redis()
    yield server
    server.stop()


@pytest.mark.parametrize(
    ("own", "starts", "end"),
    [
        ({}, 4, "done"),  # More often than its max_retries allows.
        ({"reject_on_worker_lost": False}, 1, "WorkerLostError"),
        ({"retry_on_worker_lost": True}, 2, "WorkerLostError"),
    ],
)
def test_a_killed_task_runs_again_as_the_export_says(broker, tmp_path, own, starts, end):
    (tmp_path / "queue_policy.py").write_text(of_charge("celery", {}, {"delivery": {"ack": "late"}}).text)
    (tmp_path / "shop.py").write_text(APP.format(url=broker.url, own=own))
    unwanted = ("DJANGO_SETTINGS_MODULE", "CELERY_BROKER_URL")
    environment = {key: value for key, value in os.environ.items() if key not in unwanted} | {"C_FORCE_ROOT": "1"}
    command = [sys.executable, "-m", "celery", "-A", "shop", "worker", "--concurrency=1", "--without-mingle"]
    worker = subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)
    try:
        with redis.Redis.from_url(broker.url, decode_responses=True) as store:
            assert (wait_for(lambda: store.get("end")), int(store.get("starts"))) == (end, starts)
    finally:
        os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()
