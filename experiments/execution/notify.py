"""Telling workers that there is work. The messages carry nothing, so losing or repeating one does no harm."""

import logging
import threading
import time
from functools import cache

from django.conf import settings
from django.utils.module_loading import import_string

logger = logging.getLogger(__name__)

TASK = "experiments.run_pieces"
MAX_AT_ONCE = 64
PAUSE_SECONDS = 0.1


class _Publisher:
    """Publishes from a thread of its own, so that a broker that is slow or down never holds up a request."""

    def __init__(self, task: str) -> None:
        self.task = task
        self.wanted = 0
        self.changed = threading.Condition()
        self.broker_is_down = False
        threading.Thread(target=self._run, name="publisher", daemon=True).start()

    def ask(self, messages: int) -> None:
        with self.changed:
            self.wanted = min(max(self.wanted, messages), MAX_AT_ONCE)
            self.changed.notify()

    def _run(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.wanted)
                messages, self.wanted = self.wanted, 0
            self._publish(messages)
            time.sleep(PAUSE_SECONDS)  # A worker that is told takes piece after piece, so a burst needs few messages.

    def _publish(self, messages: int) -> None:
        try:
            app = import_string(settings.QUEUELAB_CELERY_APP)
            for _ in range(messages):
                app.send_task(self.task, ignore_result=True, retry=False)
        except Exception as error:
            if not self.broker_is_down:
                logger.warning("Cannot reach the broker (%s). Schedules and large replays wait meanwhile.", error)
            self.broker_is_down = True
        else:
            self.broker_is_down = False


_publisher = cache(_Publisher)


def notify_workers(messages: int, task: str = TASK) -> None:
    """Returns at once. If the messages are lost, the workers find the pieces at their next poll."""
    _publisher(task).ask(messages)
