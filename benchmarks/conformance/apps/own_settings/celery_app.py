import os
import sys
import time
from typing import Any

from celery import Celery
from queue_policy import TRANSPORT_OPTIONS, with_changes

app = Celery(broker=os.environ["REDIS_URL"])
app.conf.broker_transport_options.update(TRANSPORT_OPTIONS)


def fail(task: Any) -> None:
    with open("attempts", "a") as log:
        print(task.name, time.time(), task.autoretry_for[0].__name__, file=log)
    raise ConnectionError


def task(name: str, queue: str, retries: int) -> Any:
    own = {"autoretry_for": (ConnectionError,), "retry_kwargs": {"max_retries": retries, "countdown": 1}}
    return app.task(fail, **with_changes(name, name=name, bind=True, queue=queue, **own))


tasks = [task("Charge", "payments", 0), task("Mail", "mail", 1)]

if sys.argv[1:] == ["send"]:
    for each in tasks:
        each.delay()
