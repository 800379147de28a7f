"""The Celery app under test. A worker reads its settings from the environment."""

import json
import os
import time
from typing import Any

from celery import Celery

SETTINGS_VARIABLE = "REAL_CELERY_SETTINGS"
JOB_TYPES = ("short", "long")
REFUSAL_SECONDS = 0.05


def make_app(settings: dict[str, Any], task_options: dict[str, Any]) -> Any:
    """All that `settings` and `task_options` leave out is at Celery's defaults."""
    app = Celery("jobs", set_as_current=False)
    app.conf.update(worker_send_task_events=True, task_send_sent_event=True, **settings)
    for name in JOB_TYPES:
        app.task(_job, name=name, bind=True, shared=False, autoretry_for=(Exception,), **task_options)
    return app


def _job(task: Any, duration: float, failures: int, outage: tuple[float, float]) -> None:
    if outage[0] <= time.time() < outage[1]:
        time.sleep(REFUSAL_SECONDS)
        raise ConnectionError("refused")
    time.sleep(duration)
    if task.request.retries < failures:
        raise RuntimeError("failed")


if SETTINGS_VARIABLE in os.environ:
    app = make_app(*json.loads(os.environ[SETTINGS_VARIABLE]))
