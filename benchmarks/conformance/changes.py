"""Applies an exported change to real applications that have settings of their own.

    python -m benchmarks.conformance.changes

Each runs twice: with the export of `today`, which changes nothing, and with one that gives Charge a retry. Mail, and
the settings that the experiment does not know, must stay as they were. The exit code is 1 if not.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import engine
from benchmarks.conformance.deployment import kill
from benchmarks.conformance.driver import environment_of, own_redis
from benchmarks.conformance.systems import APPS, MODULES, SYSTEMS, Data
from engine.export import export
from engine.export.candidates import Candidate

WAIT_SECONDS = 3
PATIENCE_SECONDS = 150  # Less than Celery's default wait for a retry.
QUEUES = {"Charge": "payments", "Mail": "mail"}


class Application(NamedTuple):
    producer: tuple[str, ...]
    worker: tuple[str, ...]
    curve: Data  # Whose first wait is WAIT_SECONDS.
    longest_wait: float  # With the system's own jitter and polling.
    queues: dict[str, str] = QUEUES


_CELERY = f"{MODULES}.own_settings.celery_app"
_SIDEKIQ, _YML, _BULLMQ = (str(APPS / "own_settings" / name) for name in ("sidekiq.rb", "sidekiq.yml", "bullmq.mjs"))
APPLICATIONS = {
    "celery": Application(
        ("python", "-m", _CELERY, "send"),
        ("python", "-m", "celery", "-A", _CELERY, "worker", "--queues=payments,mail", "--concurrency=2"),
        {"curve": "fixed"},
        5,
    ),
    "sidekiq": Application(
        ("ruby", _SIDEKIQ, "send"), ("sidekiq", "-r", _SIDEKIQ, "-C", _YML), {"curve": "fixed", "offset": 0}, 18
    ),
    # It has no linear backoff, so the export's strategy must share a worker with the application's.
    "bullmq": Application(
        ("node", _BULLMQ, "send"), ("node", _BULLMQ), {"curve": "linear"}, 5, dict.fromkeys(QUEUES, "shop")
    ),
}


class Logged(NamedTuple):
    time: float
    own_setting: str


def _candidates(system: str) -> list[Candidate]:
    """The experiment has Mail's settings wrong, which shows if the export sets them."""
    application = APPLICATIONS[system]
    retries = {"today": {"max_attempts": 1}, "retried": {"max_attempts": 2, "base": WAIT_SECONDS} | application.curve}
    job_types = [{"name": name, "queue": queue, "rate": 1} for name, queue in application.queues.items()]
    policies = [{"name": name, "preset": system, "types": {"Charge": {"retry": own}}} for name, own in retries.items()]
    experiment = engine.parse(
        engine.Experiment, {"scenario": {"jobs": 10, "job_types": job_types}, "policies": policies}
    )
    return [Candidate.of(cell) for cell in engine.plan(experiment).cells]


def _run(system: str, chosen: Candidate, today: Candidate, attempts: int) -> dict[str, list[Logged]]:
    """Waits for so many attempts, and then for as long as one more could take to come."""
    application, exported = APPLICATIONS[system], export(chosen, system, today)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="queuelab-change-")))
        (folder / exported.file_name).write_text(exported.text, encoding="utf-8")
        (log := folder / "attempts").touch()
        environment = environment_of(SYSTEMS[system]) | {"REDIS_URL": own_redis(stack)}
        subprocess.run(application.producer, cwd=folder, env=environment, check=True)
        output = stack.enter_context((folder / "output").open("w"))
        worker = subprocess.Popen(
            application.worker,
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            text=True,
            start_new_session=True,
        )
        stack.callback(kill, worker)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(log.read_text().splitlines()) < attempts and time.monotonic() < deadline:
            if worker.poll() is not None:
                raise RuntimeError(f"the worker of {system} ended:\n{(folder / 'output').read_text()[-2000:]}")
            time.sleep(0.2)
        time.sleep(application.longest_wait)
        lines = [line.split() for line in log.read_text().splitlines()]
    return {job: [Logged(float(at), own) for name, at, own in lines if name == job] for job in QUEUES}


def _holds(system: str) -> bool:
    today, retried = _candidates(system)
    before, after = _run(system, today, today, 3), _run(system, retried, today, 4)
    counts = {job: (len(before[job]), len(after[job])) for job in QUEUES}
    waits = {job: round(each[-1].time - each[0].time, 2) for job, each in after.items() if each}
    own_settings = {each.own_setting for run in (before, after) for attempts in run.values() for each in attempts}
    holds = (
        counts == {"Charge": (1, 2), "Mail": (2, 2)}
        and waits["Charge"] >= WAIT_SECONDS  # A busy machine only lengthens it, so it has no upper bound.
        and len(own_settings) == 1
    )
    print(f"{system}: attempts {counts}, waits {waits}, own setting {own_settings}: {'holds' if holds else 'FAILS'}")
    return holds


if __name__ == "__main__":
    with ThreadPoolExecutor() as threads:
        sys.exit(0 if all(list(threads.map(_holds, APPLICATIONS))) else 1)
