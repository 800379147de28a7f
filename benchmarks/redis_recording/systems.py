"""A small application on each system, with a private Redis, and `queuelab record` beside it.

A job is a dictionary: `name`, and optionally `label` (without which it does nothing), `queue`, `seconds`, `fails` (so
many times), `delay`, `then` (a job that it enqueues), `after` (jobs that it waits for), `copies`, and `options` in the
system's own terms. Each worker logs its attempts, which is the account that a recording is checked against.
"""

import json
import os
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import redis

from benchmarks.conformance.installing import install
from benchmarks.conformance.systems import SYSTEMS
from tests.deployment.services import Redis, wait_for

Data = dict[str, Any]
APPS = Path(__file__).with_name("apps")
MANAGE = Path(__file__).parents[2] / "manage.py"
_PRODUCERS = {
    "sidekiq": ("ruby", str(APPS / "sidekiq.rb")),
    "bullmq": ("node", str(APPS / "bullmq.mjs")),
    "rq": ("python", "-m", "rq_app"),
}
_WORKERS = {
    "sidekiq": ("sidekiq", "-r", str(APPS / "sidekiq.rb")),
    "bullmq": _PRODUCERS["bullmq"],
    "rq": ("rq", "worker", "--with-scheduler"),
}
# All that `record` needs. None of it can write.
READ_ONLY = "~* -@all +@read +ping +time +info +select +echo +multi +exec +monitor +client|list"


def _lines(path: Path) -> list[Data]:
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class Application:
    def __init__(self, system: str, folder: Path) -> None:
        self.system, self.folder, self.recording = system, folder, folder / "recording.jsonl"
        paths: Data = {}
        for registry, packages in SYSTEMS[system].packages.items():
            paths |= install(registry, packages)
        self.server = Redis()
        self.redis: Any = redis.Redis.from_url(self.server.url)
        # QUEUELAB_TRY_PATH or QUEUELAB_TRY_NODE_PATH can name another version of the system.
        self.environment = os.environ | {"REDIS_URL": self.server.url, "PYTHONPATH": str(APPS)}
        for name, path in paths.items():
            order = (os.environ.get(f"QUEUELAB_TRY_{name}"), path, os.environ.get(name))
            self.environment[name] = os.pathsep.join(filter(None, order))
        self._processes: list[subprocess.Popen[str]] = []
        self._producer = self._start(*_PRODUCERS[system], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            self.kill(process)
        self.redis.close()
        self.server.stop()

    def _start(self, *command: str, **options: Any) -> subprocess.Popen[str]:
        options.setdefault("env", self.environment)
        options.setdefault("stdout", subprocess.DEVNULL)
        self._processes.append(subprocess.Popen(command, cwd=self.folder, text=True, start_new_session=True, **options))
        return self._processes[-1]

    @staticmethod
    def kill(process: subprocess.Popen[str]) -> None:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    def start_worker(self, *arguments: str, **options: Any) -> subprocess.Popen[str]:
        url = ("--url", self.server.url) if self.system == "rq" else ()
        return self._start(*_WORKERS[self.system], *url, *arguments, stderr=subprocess.DEVNULL, **options)

    def wait_until_idle(self, connections: int) -> None:
        """Until so many are waiting for a job."""
        wait_for(lambda: self.redis.info("clients")["blocked_clients"] >= connections)

    def send(self, *jobs: Data) -> None:
        assert self._producer.stdin
        assert self._producer.stdout
        print(json.dumps(jobs), file=self._producer.stdin, flush=True)
        if not self._producer.stdout.readline():
            raise RuntimeError("the producer has failed")

    def start_recording(self, *rules: str) -> None:
        """As a user that cannot write."""
        self.redis.execute_command("ACL", "SETUSER", "reader", "on", ">secret-password", *READ_ONLY.split(), *rules)
        url = self.server.url.replace("//", "//reader:secret-password@")
        command = (sys.executable, str(MANAGE), "record", f"--{self.system}", url, "--out", str(self.recording))
        self.recorder = self._start(*command, env=os.environ, stderr=subprocess.PIPE)
        wait_for(lambda: self.recorder.poll() is not None or '"queuelab-settings"' in self._recorded_text())

    def _recorded_text(self) -> str:
        return self.recording.read_text() if self.recording.exists() else ""

    def stop_recording(self) -> str:
        """Gives what it said."""
        self.recorder.send_signal(signal.SIGINT)
        said = self.recorder.communicate(timeout=120)[1]
        if self.recorder.returncode:
            raise RuntimeError(said)
        return said

    def attempts(self) -> list[Data]:
        """By the application's own account, in the order of their starts."""
        return sorted(_lines(self.folder / "attempts.jsonl"), key=lambda each: each["start"])

    def lines(self, kind: str = "") -> list[Data]:
        return [line for line in _lines(self.recording) if line["type"].startswith(kind)]

    def jobs(self) -> dict[str, list[Data]]:
        """The recording's events, by job and in order of time."""
        jobs = defaultdict(list)
        for event in sorted(self.lines("task-"), key=lambda event: event["timestamp"]):
            jobs[event["uuid"]].append(event)
        return jobs
