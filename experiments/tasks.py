"""Celery's side of things: the tasks, and the signals that start and stop a worker's runner."""

from datetime import timedelta
from typing import Any

from celery import shared_task, signals
from celery.concurrency import get_implementation, thread
from django.core.management import call_command
from django.db import close_old_connections
from django.utils import timezone

from experiments.execution.notify import TASK
from experiments.execution.worker import WorkerProcess
from experiments.models import Worker
from experiments.replay import questions
from experiments.schedules.running import tick

runner: WorkerProcess


@shared_task(name=TASK, acks_late=True)
def run_pieces() -> None:
    close_old_connections()
    runner.run_pieces()


@shared_task(name="experiments.run_schedules")
def run_schedules() -> None:
    close_old_connections()
    tick()


@shared_task(name=questions.TASK)
def answer_replay() -> None:
    close_old_connections()
    if runner.ready.is_set():
        questions.answer_newest(runner.stopping.is_set)


@shared_task(name="experiments.tidy")
def tidy() -> None:
    questions.tidy()
    Worker.objects.filter(seen_at__lt=timezone.now() - timedelta(days=1)).delete()
    call_command("clearsessions")
    call_command("axes_reset_logs", age=90, verbosity=0)


@signals.worker_init.connect
def _start(sender: Any, **_: Any) -> None:
    global runner
    if get_implementation(sender.pool_cls) is not thread.TaskPool:
        raise SystemExit("QueueLab's workers need --pool=threads: leases are renewed from within the process.")
    runner = WorkerProcess(sender.concurrency)
    runner.start()


@signals.worker_shutting_down.connect
def _stop(**_: Any) -> None:
    runner.stopping.set()


@signals.worker_shutdown.connect
def _sign_off(**_: Any) -> None:
    runner.sign_off()


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Celery leaves logging alone if anything listens to this signal."""
