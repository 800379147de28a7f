"""Runs a command for `serve`, and stops it when the pipe from `serve` closes, so that no child is ever orphaned."""

import os
import signal
import sys
import time
import warnings

from django.core.management import execute_from_command_line

from experiments.common.parent import when_parent_ends

GRACE_SECONDS = 8


def _stop() -> None:
    signal.raise_signal(signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    # Its advice is a flag that `serve` lacks, and this worker reads only JSON.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    when_parent_ends(_stop)
    execute_from_command_line(["queuelab", *sys.argv[1:]])
