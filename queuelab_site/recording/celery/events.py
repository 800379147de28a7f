"""Celery's events as lines of a recording."""

import re
from collections.abc import Callable
from typing import Any

_KINDS = ("sent", "received", "started", "succeeded", "retried", "failed", "interrupted", "revoked", "rejected")
TASK_EVENTS = {f"task-{kind}" for kind in _KINDS}
_MAX_REMEMBERED = 1000
_GENERATED_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LIMIT = re.compile(r"(Soft)?TimeLimitExceeded\(")
_WRAPPED_LIMIT = re.compile(r"^billiard\.exceptions\.TimeLimitExceeded\b", re.MULTILINE)


def _has_timed_out(event: dict[str, Any]) -> bool:
    exception = str(event["exception"])
    if exception.startswith("ExceptionWithTraceback("):  # How a hard limit comes: only the traceback has its class.
        return bool(_WRAPPED_LIMIT.search(str(event.get("traceback"))))
    return bool(_LIMIT.match(exception))


class EventReader:
    def __init__(self, pseudonym: Callable[[str], str]) -> None:
        self._pseudonym = pseudonym
        self._timed_out: dict[str, None] = {}  # The ids of the tasks that did so last, oldest first.

    def line(self, event: dict[str, Any]) -> dict[str, Any] | None:
        """None for an event that is not kept. The writer leaves out the fields that are not."""
        kind = event["type"]
        for key in ("uuid", "root_id", "parent_id"):
            if isinstance(task_id := event.get(key), str) and not _GENERATED_ID.fullmatch(task_id):
                event = event | {key: self._pseudonym(task_id)}
        if kind == "task-cancelled" or (kind == "task-rejected" and event.get("requeue")):
            return event | {"type": "task-interrupted"}
        if kind == "task-started":
            self._timed_out.pop(str(event.get("uuid")), None)
        elif kind in ("task-retried", "task-failed") and "exception" in event and _has_timed_out(event):
            if kind == "task-failed" and self._is_repeat(str(event.get("uuid"))):
                return None
            return event | {"timed_out": True}
        return event if kind in TASK_EVENTS or kind in ("worker-online", "worker-offline") else None

    def _is_repeat(self, task_id: str) -> bool:
        """Celery 5.7 reports a hard limit twice."""
        if task_id in self._timed_out:
            return True
        self._timed_out[task_id] = None
        if len(self._timed_out) > _MAX_REMEMBERED:
            del self._timed_out[next(iter(self._timed_out))]
        return False
