"""A Celery application that knows nothing of QueueLab, configured as a Django project configures one."""

import json
import os
import time
from functools import partial

from celery import Celery

SECRET = "hunter2-do-not-store"


def make_app(url, **settings):
    app = Celery("shop", broker=url, set_as_current=False)
    usual = {
        "CELERY_TASK_SEND_SENT_EVENT": True,
        "CELERY_TASK_ROUTES": {"charge": {"queue": "payments"}, "mail.*": {"queue": "mail"}},
        "PAYMENTS_LOGIN": SECRET,
    }
    app.config_from_object(usual | settings, namespace="CELERY")
    task = partial(app.task, shared=False)  # Or the site's app would get them too.

    @task(name="charge", acks_late=True, autoretry_for=(Exception,), max_retries=4, retry_backoff=2)
    def charge(card):
        return card

    @task(
        name="decline",
        autoretry_for=(ValueError,),
        retry_kwargs={"max_retries": 1, "countdown": 0, "headers": {"login": f"x queue={SECRET}"}},
    )
    def decline():
        raise ValueError(SECRET)

    @task(name="hang", soft_time_limit=1, autoretry_for=(Exception,), max_retries=1, default_retry_delay=0)
    def hang():
        time.sleep(60)

    @task(name="stuck", time_limit=0.2)
    def stuck():
        time.sleep(60)

    @task(name="mail.send", rate_limit="30/m", expires=600, max_retries=9)
    def send():
        pass

    @task(name="by_hand", bind=True, max_retries=None, default_retry_delay=7)
    def by_hand(self):
        pass

    return app


if "SHOP_BROKER" in os.environ:
    app = make_app(os.environ["SHOP_BROKER"], **(settings := json.loads(os.environ["SHOP_SETTINGS"])))
    if "PID" in settings:  # As in a container.
        os.getpid = lambda: settings["PID"]
