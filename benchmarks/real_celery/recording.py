"""Runs a case on real workers and a Redis of its own, and records Celery's events."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.real_celery.cases import Case
from benchmarks.real_celery.worker import SETTINGS_VARIABLE, make_app
from tests.deployment.services import Redis, wait_for

Event = dict[str, Any]
ROOT = Path(__file__).parents[2]
ENDS = ("task-succeeded", "task-failed", "task-retried")
SETTLING_SECONDS = 3


def record(case: Case, ready: threading.Barrier | None = None) -> list[Event]:
    """Cases that run side by side wait at `ready`, so that no worker starts up while another is measured."""
    with ExitStack() as stack:
        if ready:
            # If this case fails, the others must not wait for it.
            stack.push(lambda failure, *_: ready.abort() if failure else None)
        redis = Redis()
        stack.callback(redis.stop)
        settings = case.settings | {"broker_url": redis.url}
        app = stack.enter_context(make_app(settings, case.task_options))
        events = stack.enter_context(_listening(app))
        for number in range(case.workers):
            stack.enter_context(_worker(case, settings, number))
        wait_for(lambda: len(app.control.ping(timeout=0.5)) == case.workers, 180)
        _warm_up(app, case, events)
        if ready:
            ready.wait(240)
        _send(app, case)
        wait_for(lambda: _all_ended(events, len(case.jobs)), 300, pause=1)
        # A late copy of a job that is already done may yet start.
        time.sleep(SETTLING_SECONDS)
        wait_for(lambda: _all_ended(events, len(case.jobs)), 300, pause=1)
        if ready:
            ready.wait(600)
        return sorted(events, key=lambda event: event["timestamp"])


@contextmanager
def _listening(app: Any) -> Iterator[list[Event]]:
    events: list[Event] = []
    with app.connection() as connection:
        handlers = dict.fromkeys(("task-sent", "task-received", "task-started", *ENDS), events.append)
        receiver = app.events.Receiver(connection, handlers=handlers)
        thread = threading.Thread(target=receiver.run, daemon=True)
        thread.start()
        try:
            yield events
        finally:
            receiver.should_stop = True
            thread.join()


@contextmanager
def _worker(case: Case, settings: dict[str, Any], number: int) -> Iterator[None]:
    command = [sys.executable, "-m", "celery", "-q", "-A", "benchmarks.real_celery.worker", "worker", "-l", "critical"]
    command += ["-n", f"worker{number}@example", "-c", str(case.concurrency), "--without-mingle"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("CELERY_", "DJANGO_"))}
    environment[SETTINGS_VARIABLE] = json.dumps([settings, case.task_options])
    environment["PYTHONWARNINGS"] = "ignore"
    # Even at that level the pool logs each process that a time limit kills.
    command += ["--logfile", os.devnull]
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def _warm_up(app: Any, case: Case, events: list[Event]) -> None:
    """The first job of each process pays for imports and connections."""
    count = 2 * case.workers * case.concurrency
    for _ in range(count):
        app.send_task("short", (0.3, 0, (0, 0)))
    wait_for(lambda: _all_ended(events, count))
    events.clear()


def _send(app: Any, case: Case) -> None:
    start = time.time() + 0.5
    outage = [start + edge for edge in case.outage]
    for job in case.jobs:
        time.sleep(max(0, start + job["at"] - time.time()))
        app.send_task(job["type"], (job["duration"], job["failures"], outage), countdown=case.countdown or None)


def _all_ended(events: list[Event], jobs: int) -> bool:
    seen = list(events)
    settled = {event["uuid"] for event in seen if event["type"] in ("task-succeeded", "task-failed")}
    started, ended = (Counter(e["uuid"] for e in seen if e["type"] in kinds) for kinds in (["task-started"], ENDS))
    # A hard time limit reports its failure twice, so ends can outnumber starts.
    return len(settled) == jobs and started <= ended
