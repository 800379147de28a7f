"""One run of one case on one real system."""

import json
import os
import random
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.conformance.cases import RESTART_SECONDS, Case
from benchmarks.conformance.service import Attempt, Service
from benchmarks.conformance.systems import System

STARTUP_SECONDS = 300
DRAIN_SECONDS = 600
KILL_MARGIN_SECONDS = 5
# A job that is between a worker and the broker is counted in neither, so one quiet look proves nothing.
QUIET_LOOKS = 3
STAGGER_SECONDS = 2

Process = subprocess.Popen[str]


class Stopped(Exception):
    """The whole suite is ending early."""


class Trial(ExitStack):
    """Leaving it ends every process that it started."""

    def __init__(self, system: System, case: Case, environment: dict[str, str], stop: threading.Event) -> None:
        super().__init__()
        self.system, self.case, self.environment, self.stop = system, case, environment, stop
        self.workers: list[Process] = []
        self.hit = 0  # The first so many workers meet the incident. Their successors come last in `workers`.

    def start(self, broker: str) -> None:
        """Starts every process, the successors of those that will be stopped included. None takes a job yet."""
        case, system = self.case, self.system
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="queuelab-trial-")))
        self.log = self.enter_context((self.folder / "log").open("a"))
        self.service = self.enter_context(Service(case))
        threading.Thread(target=self.service.serve_forever, daemon=True).start()
        self.callback(self.service.shutdown)
        processes = system.processes(case)
        self.setup = {
            "trial": self.folder.name,
            "broker": broker,
            "port": self.service.server_address[1],
            "concurrency": case.concurrency // processes,
            "countdown": case.countdown,
            "grace": case.grace,
            "settings": system.setting(case).native,
        }
        command = [word.replace("{concurrency}", str(case.concurrency)) for word in system.worker]
        if export := system.export(case):
            (self.folder / export.target.file_name).write_text(export.text, encoding="utf-8")
            command += [option for options in export.worker_options.values() for option in options]
        self.producer = self._spawn("producer", list(system.producer), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._held()
        self.hit = processes * (case.workers if case.deploy else bool(case.crash))
        for number in range(case.workers * processes + self.hit):
            self.workers.append(self._spawn(str(number), command, stdin=subprocess.DEVNULL, stdout=self.log))
            self._until(self._is_ready, STARTUP_SECONDS, pause=0.05)

    def run(self, lead: float) -> list[Attempt]:
        """The workers idle for `lead` seconds first, which sets the phase of their pollers and sweeps."""
        self.service.zero = time.monotonic() + lead
        chance, first = random.Random(lead), len(self.workers) - self.hit
        # Real workers never start in the same instant, which would keep their timers in step.
        for number, wait in enumerate(sorted(chance.uniform(0, min(STAGGER_SECONDS, lead / 2)) for _ in range(first))):
            self._sleep(wait - lead - self.service.now())
            self.service.gates[str(number)].opened.set()
        incidents = [threading.Thread(target=self._replace, args=(number,), daemon=True) for number in range(self.hit)]
        for thread in incidents:
            thread.start()
        for number, job in enumerate(self.case.jobs):
            self._sleep(job.at - self.service.now())
            self._tell(" ".join(self.case.names(number)))
        self._until(lambda: not any(thread.is_alive() for thread in incidents), DRAIN_SECONDS)
        self._until(self._is_drained, DRAIN_SECONDS)
        return sorted(self.service.attempts, key=lambda attempt: attempt.start)

    def _spawn(self, name: str, command: list[str], **streams: Any) -> Process:
        environment = self.environment | {"CONFORMANCE_SETUP": json.dumps(self.setup | {"name": name})}
        process = subprocess.Popen(
            command, cwd=self.folder, env=environment, stderr=self.log, text=True, start_new_session=True, **streams
        )
        self.enter_context(process)
        self.callback(kill, process)
        return process

    def _replace(self, number: int) -> None:
        """As a process manager would: SIGTERM, SIGKILL after the grace, and a successor after the restart time."""
        case, worker = self.case, self.workers[number]
        with suppress(Stopped):
            signalled = case.deploy or case.crash or 0
            self._sleep(signalled - self.service.now())
            if case.deploy:
                worker.terminate()
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(case.grace and case.grace + KILL_MARGIN_SECONDS * self.system.keeps_grace)
            kill(worker)
            self._sleep(1)  # For the service to notice.
            # The restart time runs from its last job, as in a scenario, so it includes the time taken to exit.
            idle = max([signalled, *(each.end for each in self.service.attempts if each.worker == str(number))])
            self._sleep(idle + RESTART_SECONDS - self.service.now())
            self.service.gates[str(len(self.workers) - self.hit + number)].opened.set()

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
        return RuntimeError(f"{self.system.name}, {self.case.name}: {reason}. Its processes last wrote:\n{output}")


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
