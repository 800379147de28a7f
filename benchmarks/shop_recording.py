"""A made-up recording of a shop's Celery, as `queuelab record` would write it."""

import heapq
import json
import random
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

START = 1_767_225_600
CONCURRENCY, MAX_RETRIES, RETRY_WAIT = 2, 3, 5
Line = dict[str, Any]


class Task(NamedTuple):
    share: float  # Of new jobs.
    median_seconds: float
    fail_rate: float
    then: str = ""


TASKS = {
    "charge": Task(0.3, 1, 0.1, then="receipt"),
    "receipt": Task(0, 0.3, 0.02),
    "webhook": Task(0.6, 0.5, 0.15),
    "report": Task(0.1, 5, 0.02),
}


def _settings(hosts: list[str]) -> Iterator[Line]:
    task = {"autoretry_for": ["Exception"], "max_retries": MAX_RETRIES, "retry_countdown": RETRY_WAIT}
    app = {"app": "shop", "tasks": dict.fromkeys(TASKS, task)}
    worker = {"app": "shop", "queues": ["celery"], "concurrency": CONCURRENCY, "disable_prefetch": True}
    for settings in (app, *(worker | {"worker": host, "ran": list(TASKS)} for host in hosts)):
        yield {"type": "queuelab-settings", "timestamp": START, "system": "celery", "settings": settings}


def _events(hours: int, rate: int, hosts: list[str]) -> Iterator[Line]:
    """Each attempt takes the slot that is free first, in the order in which they become ready."""
    rng, slots = random.Random(1), sorted((0.0, host) for host in hosts * CONCURRENCY)
    ready: list[tuple[float, str, Line]] = []

    def send(at: float, job: Line, wait: float = 0) -> Line:
        heapq.heappush(ready, (at + wait, job["uuid"], job))
        return job | {"type": "task-sent", "timestamp": at, "queue": "celery", "eta": at + wait if wait else None}

    def new(name: str, parent: str | None = None) -> Line:
        own = str(uuid.UUID(int=rng.getrandbits(128)))
        return {"uuid": own, "name": name, "retries": 0, "root_id": parent or own, "parent_id": parent}

    for name in rng.choices(list(TASKS), [each.share for each in TASKS.values()], k=3600 * hours * rate):
        yield send(START + rng.uniform(0, 3600 * hours), new(name))
    while ready:
        (at, _, job), (free, host) = heapq.heappop(ready), slots[0]
        task, start = TASKS[job["name"]], max(at, free)
        end = start + task.median_seconds * rng.lognormvariate(0, 0.6)
        heapq.heapreplace(slots, (end, host))
        attempt = {"uuid": job["uuid"], "hostname": host}
        yield job | attempt | {"type": "task-received", "timestamp": start}
        yield attempt | {"type": "task-started", "timestamp": start}
        if rng.random() >= task.fail_rate:
            yield attempt | {"type": "task-succeeded", "timestamp": end, "runtime": end - start}
            if task.then:
                yield send(end, new(task.then, job["uuid"]))
        elif job["retries"] < MAX_RETRIES:
            yield attempt | {"type": "task-retried", "timestamp": end}
            yield send(end, job | {"retries": job["retries"] + 1}, RETRY_WAIT)
        else:
            yield attempt | {"type": "task-failed", "timestamp": end}


def write(path: Path, hours: int, rate: int, workers: int) -> None:
    """`rate` is in new jobs a second."""
    hosts = [f"celery@host-{number}" for number in range(workers)]
    events = sorted(_events(hours, rate, hosts), key=lambda event: event["timestamp"])
    first = {"type": "queuelab-recording", "version": 1, "system": "celery", "timestamp": START}
    last = {"type": "queuelab-end", "timestamp": events[-1]["timestamp"]}
    with path.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in (first, *_settings(hosts), *events, last))
