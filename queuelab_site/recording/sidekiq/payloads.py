"""The few fields of a job's JSON that are kept."""

import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from queuelab_site.recording.redis_recorder import Recent, json_of, number

_GENERATED_ID = re.compile(r"[0-9a-f]{24}")


class Job(NamedTuple):
    uuid: str
    name: str
    retries: int  # Attempts before this one.
    enqueued: float
    is_new: bool  # It comes from the application, and not from the set of retries or of scheduled jobs.


def _seconds(value: Any) -> float:
    """Sidekiq 8 writes whole milliseconds, and earlier versions seconds."""
    return (number(value) or 0) / (1000 if isinstance(value, int) else 1)


def _count(value: Any, default: int) -> int:
    return value if type(value) is int else default


def _active_job(payload: dict[str, Any]) -> dict[str, Any]:
    match payload:
        case {"wrapped": str(), "args": [{"job_id": str()} as inner]}:
            return dict(inner)
    return {}


def options_of(payload: dict[str, Any]) -> dict[str, Any]:
    retry, queue, retry_queue = payload.get("retry"), payload.get("queue"), payload.get("retry_queue")
    return {
        "queue": queue if isinstance(queue, str) else None,
        "retry": retry if isinstance(retry, int) else None,
        "retry_for": number(payload.get("retry_for")),
        "retry_queue": retry_queue if isinstance(retry_queue, str) else None,
        "dead": False if payload.get("dead") is False else None,
        "active_job": bool(_active_job(payload)) or None,
    }


class Payloads:
    def __init__(self, pseudonym: Callable[[str], str]) -> None:
        self._pseudonym = pseudonym
        # Active Job's `retry_on` enqueues a new Sidekiq job. All of them go by the first one's id.
        self._first_ids: Recent[str, str] = Recent()

    def read(self, source: bytes | str | None) -> tuple[Job, dict[str, Any]] | None:
        payload = json_of(source, dict)
        jid, name = payload.get("jid"), payload.get("wrapped") or payload.get("class")
        if not (isinstance(jid, str) and isinstance(name, str)):
            return None
        uuid = jid if _GENERATED_ID.fullmatch(jid) else self._pseudonym(jid)
        retries = _count(payload.get("retry_count"), -1) + 1
        if inner := _active_job(payload):
            uuid = self._first_ids.get(inner["job_id"], uuid)
            self._first_ids.remember(inner["job_id"], uuid)
            retries += _count(inner.get("executions"), 0)
        enqueued = _seconds(payload.get("enqueued_at"))
        is_new = not retries and enqueued - _seconds(payload.get("created_at")) < 1
        return Job(uuid, sys.intern(name), retries, enqueued, is_new), payload
