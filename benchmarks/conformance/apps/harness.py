"""How a Python application talks to the driver. harness.mjs and harness.rb do the same in their languages."""

import json
import os
import socket
import sys
from collections.abc import Callable

SETUP = json.loads(os.environ["CONFORMANCE_SETUP"])


def call(job: str) -> None:
    """One attempt."""
    with socket.create_connection(("127.0.0.1", SETUP["port"])) as service:
        service.sendall(f"{SETUP['name']} {job}\n".encode())
        if service.recv(16) != b"ok\n":
            raise RuntimeError(f"job {job} failed")


def wait_for_turn() -> None:
    """A worker has started up, and may take jobs once this returns."""
    call("ready")


def produce(send: Callable[[list[str]], object], held: Callable[[], int]) -> None:
    """A line names a job, or the steps of a chain. An empty one asks how many jobs the system still holds."""
    for line in sys.stdin:
        if steps := line.split():
            send(steps)
        else:
            print(held(), flush=True)
