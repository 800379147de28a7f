"""Recordings of one small shop on different days, and under different settings."""

import json
from functools import cache

from tests.importing.toy_system import EPOCH, Task, ToySystem


@cache
def recording(seed=1, outage=30, slots=3, attempts=4, without="", more=None, reports=None, seconds=150, **others):
    """`more` is a further task's name, queue and rate. `reports` are the retries of charge, if settings are recorded.

    `others` may give the `wait` between those retries, the rate of `hooks`, and the share of them that is `flaky`.
    """
    wait, hooks, flaky = others.get("wait", 2), others.get("hooks", 4), others.get("flaky", 0)
    tasks = {
        "charge": Task(
            2,
            "pay",
            fails=lambda job, now: outage is not None and outage < now < outage + 20,
            attempts=attempts,
            backoff=lambda retry, dice: wait,
            then=lambda dice: ["receipt"] * (without != "receipt"),
        ),
        "receipt": Task(queue="mail"),
        "hook": Task(
            hooks * (without != "hook"),
            "mail",
            seconds=lambda dice, now: dice.expovariate(2.5),
            fails=lambda job, now: job.dice.random() < flaky,
            attempts=3 if flaky else 1,
            backoff=lambda retry, dice: dice.uniform(0, 2**retry),
        ),
    }
    workers = {"pay@a": ("pay", 2), "mail@a": ("mail", slots)}
    if more:
        tasks[more[0]] = Task(more[2], more[1])
        workers.setdefault(f"{more[1]}@a", (more[1], 1))
    lines = ToySystem(tasks, workers, seconds, seed).events
    if reports is not None:
        retried = {"max_retries": reports, "default_retry_delay": wait, "autoretry_for": ["Exception"]}
        app = {name: {"queue": task.queue} | (retried if name == "charge" else {}) for name, task in tasks.items()}
        settings = [{"app": "shop", "tasks": app}]
        for host, (queue, count) in workers.items():
            ran = [name for name, task in tasks.items() if task.queue == queue]
            settings.append({"worker": host, "app": "shop", "queues": [queue], "concurrency": count, "ran": ran})
        own = {"timestamp": EPOCH, "system": "celery"}
        lines = [
            {"type": "queuelab-recording", "version": 1} | own,
            *({"type": "queuelab-settings"} | own | {"settings": each} for each in settings),
            *lines,
            {"type": "queuelab-end", "timestamp": lines[-1]["timestamp"]},
        ]
    return "".join(json.dumps(each) + "\n" for each in lines).encode()
