"""Turns BullMQ's events into the recording's."""

import re
from collections import deque
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from queuelab_site.recording.bullmq.queues import Queue
from queuelab_site.recording.redis_recorder import Recent, RedisRecorder, json_of, number, text

STORED_FIELDS = ("name", "opts", "timestamp", "parentKey", "atm", "finishedOn")
_MAX_LINES = 200_000
_COUNTED_ID = re.compile(rb"[1-9]\d{0,11}")
_TOKEN = re.compile(rb"([0-9a-f-]{36}):\d+")


class Event(NamedTuple):
    queue: Queue
    milliseconds: int
    kind: bytes
    job_id: bytes
    fields: dict[bytes, bytes]

    @property
    def key(self) -> bytes:
        return self.queue.base + self.job_id

    @property
    def has_chosen_id(self) -> bool:
        """BullMQ counts its own up. The application's can be used again, and can be a phone number."""
        return not _COUNTED_ID.fullmatch(self.job_id)


@dataclass(slots=True)
class Job:
    uuid: str
    name: str | None
    parent_key: bytes | None
    retries: int = 0
    is_sent: bool = False
    is_deferred: bool = False  # It waits for its children.
    started: float | None = None
    worker: str | None = None
    last_child: str | None = None


@lru_cache(maxsize=1000)
def _options(source: bytes) -> dict[str, Any]:
    options = json_of(source, dict)
    backoff = options.get("backoff")
    backoff = backoff if isinstance(backoff, dict) else {"type": "fixed", "delay": backoff}
    return {
        "attempts": max(1, int(number(options.get("attempts")) or 1)),
        "backoff": backoff.get("type") if backoff.get("type") in ("fixed", "exponential") else "custom",
        "delay": (number(backoff.get("delay")) or 0) / 1000,
        "jitter": number(backoff.get("jitter")),
        "priority": int(number(options.get("priority")) or 0),
        "lifo": options.get("lifo") is True or None,
        "deduplication": "de" in options or None,
    }


class Jobs:
    def __init__(self, recorder: RedisRecorder) -> None:
        self.known: Recent[bytes, Job] = Recent()  # Those with no outcome yet.
        self.workers: Recent[tuple[str, str], float] = Recent()  # When each last took or ended a job, by queue and id.
        self._recorder = recorder
        self._lines: deque[dict[str, Any]] = deque()
        self._released: list[tuple[Job, dict[str, Any]]] = []

    def handle(self, event: Event, stored: list[Any] | None, token: bytes | None, is_stalled: bool) -> None:
        """`stored` has the job's `STORED_FIELDS` and `token` its lock, if they were looked up."""
        now = event.milliseconds / 1000 + self._recorder.clock_offset
        fields = dict(zip(STORED_FIELDS, stored, strict=True)) if stored else {}
        job = self.known.get(event.key)
        if event.kind == b"added" or (job is None and event.kind in (b"waiting", b"delayed", b"active")):
            job = self._meet(event, fields, now)
        if job is None:
            return
        match event.kind:
            case b"waiting" | b"delayed":
                due = number(event.fields.get(b"delay"))
                eta = None if due is None else round(due / 1000 + self._recorder.clock_offset, 3)
                self._put_back(event, job, now, number(fields.get("atm")), is_stalled)
                if job.is_deferred or not job.is_sent:
                    self._send(event, job, now, eta)
                if job.is_deferred:
                    self._released.append((job, self._lines[-1]))
                job.is_sent, job.is_deferred = True, False
            case b"waiting-children":
                if job.started is not None:
                    self._end(event, job, "interrupted", now)
                job.is_deferred = True
            case b"active":
                found = _TOKEN.fullmatch(token or b"")
                job.started, job.worker, job.is_sent = now, found[1].decode() if found else None, True
                self._saw_worker(event, job, now)
                self._line("started", job.uuid, now, hostname=job.worker)
            case b"completed" | b"failed":
                if job.is_sent:
                    self._end(event, job, "succeeded" if event.kind == b"completed" else "failed", now)
                if job.parent_key and (parent := self.known.get(job.parent_key)):
                    parent.last_child = job.uuid
                del self.known[event.key]
            case b"removed":
                if self.known.pop(event.key).is_sent:
                    self._line("revoked", job.uuid, now)

    def end_batch(self) -> None:
        """BullMQ releases a parent before it reports the end of its last child."""
        for job, line in self._released:
            line["parent_id"] = job.last_child
        self._released.clear()

    def write(self, lines: int | None = None) -> None:
        """So many, and any that there is no room to hold. All by default."""
        held = len(self._lines)
        for _ in range(held if lines is None else min(held, max(lines, held - _MAX_LINES))):
            self._recorder.event(**self._lines.popleft())

    def _line(self, kind: str, uuid: str, timestamp: float, **fields: Any) -> None:
        self._lines.append({"kind": kind, "uuid": uuid, "timestamp": timestamp, **fields})

    def _meet(self, event: Event, fields: dict[str, Any], now: float) -> Job:
        recorder, created = self._recorder, number(fields.get("timestamp"))
        own = f"{event.queue.name}:{text(event.job_id)}"
        uuid = recorder.pseudonym(own, created or event.milliseconds) if event.has_chosen_id else own
        job = Job(uuid, text(event.fields.get(b"name") or fields.get("name")), fields.get("parentKey"))
        self.known.remember(event.key, job)
        if fields.get("opts"):
            recorder.job_options.add(job.name, {"queue": event.queue.name} | _options(fields["opts"]))
        if event.kind != b"added":
            job.retries = max(0, int(number(fields.get("atm")) or 0) - bool(fields.get("finishedOn")))
            if event.kind == b"active" and created is not None:  # It came before the recording, or in a gap.
                self._send(event, job, min(now, max(created / 1000 + recorder.clock_offset, recorder.started)))
        return job

    def _send(self, event: Event, job: Job, now: float, eta: float | None = None) -> None:
        group = job.parent_key and self._recorder.pseudonym("group", job.parent_key)
        fields = {"name": job.name, "queue": event.queue.name, "retries": job.retries, "eta": eta, "group": group}
        self._line("sent", job.uuid, now, **fields)

    def _put_back(self, event: Event, job: Job, now: float, failures: float | None, is_stalled: bool) -> None:
        if job.started is None:
            return
        if is_stalled:  # Its worker died or hung, some time after it was last seen.
            seen = max(job.started, self.workers.get((event.queue.name, job.worker or ""), 0))
            self._line("interrupted", job.uuid, min(seen, now), estimated=True)
            job.started = None
            return
        # A job can also put itself back, as after a rate limit, which uses no attempt.
        has_failed = failures is None or failures > job.retries
        self._end(event, job, "retried" if has_failed else "interrupted", now)
        job.retries, job.is_sent = job.retries + has_failed, False

    def _end(self, event: Event, job: Job, outcome: str, now: float) -> None:
        runtime = round(now - job.started, 3) if outcome == "succeeded" and job.started is not None else None
        self._line(outcome, job.uuid, now, runtime=runtime)
        self._saw_worker(event, job, now)
        job.started = None

    def _saw_worker(self, event: Event, job: Job, now: float) -> None:
        if job.worker:
            self.workers.remember((event.queue.name, job.worker), now)
