"""One real run of an application: as it is today and recorded, or with an exported change."""

import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.conformance.deployment import STARTUP_SECONDS, Deployment
from benchmarks.conformance.driver import ROOT, own_redis
from benchmarks.conformance.journey.applications import Application, Pool
from benchmarks.conformance.journey.traffic import Traffic
from benchmarks.conformance.service import Attempt

QUEUELAB = (sys.executable, str(ROOT / "manage.py"))
LEAD_SECONDS = 5  # By then Sidekiq's poller has begun.


class Release(NamedTuple):
    """What is deployed: the pools, and the exported file by its name."""

    pools: list[Pool]
    files: dict[str, str] = {}


class Run(Deployment):
    def __init__(
        self, application: Application, traffic: Traffic, environment: dict[str, str], stop: threading.Event
    ) -> None:
        super().__init__(application.system, environment, stop)
        self.application, self.traffic = application, traffic

    def start(self, release: Release) -> None:
        self._open(self.traffic, own_redis(self))
        for name, text in release.files.items():
            (self.folder / name).write_text(text, encoding="utf-8")
        self._start_producer(self.application.producer)
        for pool in release.pools:
            for _ in range(pool.workers):
                number = str(len(self.workers))
                self._start_worker(
                    [*(each.replace("{number}", number) for each in self.application.worker), *pool.options]
                )
                self.service.gates[number].opened.set()
        self.ready = time.monotonic()

    def run(self) -> list[Attempt]:
        self.service.zero = max(self.ready + LEAD_SECONDS, time.monotonic() + 1)
        for at, name, number in self.traffic.sent():
            self._sleep(at - self.service.now())
            self._tell(f"{name} {number}")
        return self._drain()

    def record(self, recording: Path, log: Path) -> list[Attempt]:
        """Runs it while `queuelab record` listens, which is ended as by Ctrl-C. The workers' log is saved too."""
        recording.unlink(missing_ok=True)
        flags = [f"--{self.application.system}", self.setup["broker"], *self.application.record_flags]
        recorder = self._spawn("recorder", [*QUEUELAB, "record", *flags, "--out", str(recording)], stdout=self.log)

        def has_settings() -> bool:
            if recorder.poll() is not None:
                raise self._failure("the recorder ended")
            return recording.exists() and "queuelab-settings" in recording.read_text()

        self._until(has_settings, STARTUP_SECONDS, pause=0.2)
        self._sleep(2)  # For the other workers to answer.
        attempts = self.run()
        recorder.send_signal(signal.SIGINT)
        if recorder.wait(STARTUP_SECONDS):
            raise self._failure("the recorder failed")
        shutil.copy(self.folder / "log", log)
        return attempts


def queuelab(*arguments: str | Path) -> str:
    done = subprocess.run([*QUEUELAB, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"queuelab {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return done.stdout
