"""Celery's side of things: the tasks, and the signals that start and stop a worker."""

import threading
from datetime import timedelta
from typing import Any

from celery import shared_task, signals
from celery.concurrency import get_implementation, thread
from django.core.management import call_command
from django.db import close_old_connections
from django.utils import timezone

from experiments.common.allocator import return_large_blocks
from experiments.execution.notify import TASK
from experiments.execution.worker import WorkerProcess
from experiments.models import Worker
from experiments.replay import questions
from experiments.schedules.running import tick

process: WorkerProcess
# A replay can take as long as its run. One more may be answered than the worker has threads, and Celery gets yet
# another thread, so that a schedule's tick never waits for them.
replays: threading.Semaphore


@shared_task(name=TASK)
def run_pieces() -> None:
    process.has_news.set()


@shared_task(name="experiments.run_schedules")
def run_schedules() -> None:
    close_old_connections()
    tick()


@shared_task(name=questions.TASK)
def answer_replay() -> None:
    close_old_connections()
    if process.ready.is_set() and replays.acquire(blocking=False):  # Otherwise the page asks again.
        try:
            questions.answer_newest(process.stopping.is_set)
        finally:
            replays.release()


@shared_task(name="experiments.tidy")
def tidy() -> None:
    questions.tidy()
    Worker.objects.filter(seen_at__lt=timezone.now() - timedelta(days=1)).delete()
    call_command("clearsessions")
    call_command("axes_reset_logs", age=90, verbosity=0)


@signals.worker_init.connect
def _start(sender: Any, **_: Any) -> None:
    global process, replays
    if get_implementation(sender.pool_cls) is not thread.TaskPool:
        raise SystemExit("QueueLab's workers need --pool=threads: leases are renewed from within the process.")
    return_large_blocks()
    process = WorkerProcess(sender.concurrency)
    replays = threading.Semaphore(sender.concurrency + 1)
    sender.concurrency += 2
    process.start()


@signals.worker_shutting_down.connect
def _stop(**_: Any) -> None:
    process.stopping.set()


@signals.worker_shutdown.connect
def _sign_off(**_: Any) -> None:
    process.shut_down()


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Celery leaves logging alone if anything listens to this signal."""
