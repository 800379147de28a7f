"""What the commands share: preparing the data folder, and starting Celery and its processes."""

import os
import subprocess
import sys
import time
from argparse import ArgumentTypeError
from collections import deque
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.utils.module_loading import import_string
from filelock import FileLock

from experiments.common.storage import storage_trouble

STOP_SECONDS = 10
MAX_STARTS_A_MINUTE = 5


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 10 and low <= int(text) <= high):
            raise ArgumentTypeError(f"must be a whole number from {low} to {high}")
        return int(text)

    return parse


def migrate() -> None:
    try:
        with FileLock(settings.QUEUELAB_HOME / "migrate.lock"):
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    except OperationalError as error:
        cause = storage_trouble(error) if connection.vendor == "sqlite" else None
        raise CommandError(f"Cannot use the database: {cause or error}") from None


def run_celery(*arguments: str) -> None:
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would load every view.
    import_string(settings.QUEUELAB_CELERY_APP).start(["--quiet", *arguments])


class Child:
    """A `queuelab` command in a process of its own, which ends when this one does."""

    def __init__(self, *arguments: str) -> None:
        self.arguments = arguments
        self.starts: deque[float] = deque(maxlen=MAX_STARTS_A_MINUTE)
        self.process = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        self.starts.append(time.monotonic())
        # In a group of its own, so that Ctrl-C reaches it once, through the pipe.
        apart: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        return subprocess.Popen(
            [sys.executable, "-m", "queuelab_site.child", *self.arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,  # Celery's chatter. Logs go to standard error.
            cwd=settings.PACKAGE_DIR.parent,  # `-m` imports from here, and "engine" is a common name.
            env=os.environ | {"QUEUELAB_HOME": str(settings.QUEUELAB_HOME)},
            **apart,
        )

    def revive(self) -> str | None:
        """Start it again if it has ended, and say so."""
        if (code := self.process.poll()) is None:
            return None
        ended = f"The {self.arguments[0]} process ended with code {code}"
        if len(self.starts) == MAX_STARTS_A_MINUTE and time.monotonic() - self.starts[0] < 60:
            raise CommandError(f"{ended}, and keeps doing so. Its messages are above.")
        self.process = self._start()
        return f"{ended}; started another."

    def ask_to_stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def wait(self) -> None:
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
