"""Ending a child process with its parent, which holds the other end of a pipe to the child's standard input."""

import os
import threading
from collections.abc import Callable


def when_parent_ends(then: Callable[[], object]) -> None:
    """Calls `then` in a thread once the pipe closes. Standard input is empty from now on."""
    # On Windows, loading NumPy hangs for as long as a thread is blocked on standard input.
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        while os.read(pipe, 1):
            pass
        then()

    threading.Thread(target=wait, daemon=True).start()
