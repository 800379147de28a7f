"""Sources for the site's imports."""

from django.core.files.uploadedfile import SimpleUploadedFile

from tests.importing.test_inference import between, doubling
from tests.importing.toy_system import Task, ToySystem
from tests.traces.files import json_lines

SIDEKIQ_YML = ":concurrency: 7\n:queues:\n  - mail\n"
WITH_KEYS = "created_at,duration,type,tenant\n" + "".join(f"{job},0.5,sync,t{job % 3}\n" for job in range(60))


def shop_events(pay="pay"):
    """An outage of shop.charge, a chain and a chord. A Celery task's name has dots. `pay` is that task's queue."""
    fails = between(60, 100, otherwise=0.02)
    tasks = {
        "shop.charge": Task(3, pay, fails=fails, attempts=5, backoff=doubling, then=lambda _: ["<b>receipt"]),
        "<b>receipt": Task(queue="mail"),
        "thumb": Task(0.2, "mail", chord=(5, "album")),
        "album": Task(queue="mail"),
    }
    workers = {queue: (queue, 3) for queue in (pay, "mail")}
    return json_lines(ToySystem(tasks, workers, seconds=200).events)


def as_files(texts):
    return [
        SimpleUploadedFile(name, text if isinstance(text, bytes) else text.encode()) for name, text in texts.items()
    ]
