import os
from typing import Any

import psutil
from django.core.management import BaseCommand, CommandParser

from engine.spec.limits import SizeLimits
from experiments.management.processes import run_celery, whole_number


def default_threads() -> int:
    """One a core, as far as memory allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    run_bytes = SizeLimits.from_environment().run_mb * 10**6
    return max(1, min(cores, int(psutil.virtual_memory().total * 0.75 // run_bytes)))


class Command(BaseCommand):
    help = "Run a Celery worker. `serve` starts one by itself."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--threads", type=whole_number(1, 1024), help="Threads to simulate on (default: one per core)."
        )

    def handle(self, *args: Any, threads: int | None, **options: Any) -> None:
        concurrency = f"--concurrency={threads or default_threads()}"
        run_celery("worker", concurrency, "--without-gossip", "--without-mingle", "--without-heartbeat")
