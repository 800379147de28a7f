from typing import Any

from django.core.management import BaseCommand

from experiments.management.processes import run_celery


class Command(BaseCommand):
    help = "Run Celery beat, which starts periodic tasks. `serve` starts it by itself. Run only one."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        run_celery("beat", "--max-interval=1")
