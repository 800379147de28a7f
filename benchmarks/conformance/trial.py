"""One run of one case on one real system."""

import random
import subprocess
import threading
import time
from contextlib import suppress

from benchmarks.conformance.cases import RESTART_SECONDS, Case
from benchmarks.conformance.deployment import DRAIN_SECONDS, Deployment, Stopped, kill
from benchmarks.conformance.service import Attempt
from benchmarks.conformance.systems import System

KILL_MARGIN_SECONDS = 5
STAGGER_SECONDS = 2


class Trial(Deployment):
    def __init__(self, system: System, case: Case, environment: dict[str, str], stop: threading.Event) -> None:
        super().__init__(f"{system.name}, {case.name}", environment, stop)
        self.system, self.case = system, case
        self.hit = 0  # The first so many workers meet the incident. Their successors come last in `workers`.

    def start(self, broker: str) -> None:
        """Starts every process, the successors of those that will be stopped included. None takes a job yet."""
        case, system = self.case, self.system
        self._open(case, broker)
        processes = system.processes(case)
        self.setup |= {
            "concurrency": case.concurrency // processes,
            "countdown": case.countdown,
            "grace": case.grace,
            "settings": system.setting(case).native,
        }
        command = [word.replace("{concurrency}", str(case.concurrency)) for word in system.worker]
        if export := system.export(case):
            (self.folder / export.target.file_name).write_text(export.text, encoding="utf-8")
            command += [option for options in export.worker_options.values() for option in options]
        self._start_producer(system.producer)
        self.hit = processes * (case.workers if case.deploy else bool(case.crash))
        for _ in range(case.workers * processes + self.hit):
            self._start_worker(command)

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
        return self._drain()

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
