"""The processes of one real run, and the service that its jobs call."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.conformance.service import Attempt, Service, Workload

STARTUP_SECONDS = 300
DRAIN_SECONDS = 600
# A job that is between a worker and the broker is counted in neither, so one quiet look proves nothing.
QUIET_LOOKS = 3

Process = subprocess.Popen[str]


class Stopped(Exception):
    """The whole suite is ending early."""


class Deployment(ExitStack):
    """Leaving it ends every process that it started."""

    def __init__(self, title: str, environment: dict[str, str], stop: threading.Event) -> None:
        super().__init__()
        self.title, self.environment, self.stop = title, environment, stop
        self.workers: list[Process] = []

    def _open(self, workload: Workload, broker: str) -> None:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="queuelab-trial-")))
        self.log = self.enter_context((self.folder / "log").open("a"))
        self.service = self.enter_context(Service(workload))
        threading.Thread(target=self.service.serve_forever, daemon=True).start()
        self.callback(self.service.shutdown)
        self.setup: dict[str, Any] = {
            "trial": self.folder.name,
            "broker": broker,
            "port": self.service.server_address[1],
        }

    def _start_producer(self, command: Sequence[str]) -> None:
        self.producer = self._spawn("producer", command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._held()

    def _start_worker(self, command: Sequence[str]) -> None:
        """Returns once it waits at its gate."""
        self.workers.append(self._spawn(str(len(self.workers)), command, stdin=subprocess.DEVNULL, stdout=self.log))
        self._until(self._is_ready, STARTUP_SECONDS, pause=0.05)

    def _drain(self) -> list[Attempt]:
        self._until(self._is_drained, DRAIN_SECONDS)
        return sorted(self.service.attempts, key=lambda attempt: attempt.start)

    def _spawn(self, name: str, command: Sequence[str], **streams: Any) -> Process:
        environment = self.environment | {"CONFORMANCE_SETUP": json.dumps(self.setup | {"name": name})}
        process = subprocess.Popen(
            command, cwd=self.folder, env=environment, stderr=self.log, text=True, start_new_session=True, **streams
        )
        self.enter_context(process)
        self.callback(kill, process)
        return process

    def _is_ready(self) -> bool:
        if self.workers[-1].poll() is not None:
            raise self._failure("a worker did not start")
        return self.service.gates[str(len(self.workers) - 1)].reached.is_set()

    def _is_drained(self) -> bool:
        for _ in range(QUIET_LOOKS):
            if not self.service.is_idle or self._held():
                return False
            self._sleep(1)
        return self.service.is_idle

    def _tell(self, line: str) -> None:
        print(line, file=self.producer.stdin, flush=True)

    def _held(self) -> int:
        assert self.producer.stdout
        self._tell("")
        if not (reply := self.producer.stdout.readline()):
            raise self._failure("the producer ended")
        return int(reply)

    def _sleep(self, seconds: float) -> None:
        if self.stop.wait(max(0, seconds)):
            raise Stopped

    def _until(self, condition: Callable[[], bool], seconds: float, pause: float = 1) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                raise self._failure(f"still waiting after {seconds} s")
            self._sleep(pause)

    def _failure(self, reason: str) -> RuntimeError:
        output = (self.folder / "log").read_text(errors="replace")[-2000:]
        return RuntimeError(f"{self.title}: {reason}. Its processes last wrote:\n{output}")


def kill(process: Process) -> None:
    """With its children, as when a container or a machine dies. RQ's are not in its process group."""
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGKILL)
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
    process.wait()
