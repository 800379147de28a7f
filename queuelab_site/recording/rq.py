"""Recording RQ, which publishes no events, from what it writes to each job's hash."""

import argparse
import io
import itertools
import math
import pickletools
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from queuelab_site.recording.redis_monitor import Command, Handler, MonitorRecorder
from queuelab_site.recording.redis_recorder import Recent, json_of, number, text
from queuelab_site.recording.session import Session

_FIELDS = [
    "created_at",
    "enqueued_at",
    "ended_at",
    "origin",
    "timeout",
    "retries_left",
    "retry_intervals",
    "repeats_left",
    "dependency_ids",
    "enqueue_at_front_on_retry",
    "rate_limit_concurrency",
]
_KEPT = {name.encode(): name for name in _FIELDS}
_FUNCTION = re.compile(r"[^\W\d][\w.]*")
_JOB_KEY = re.compile(rb"rq:job:(.+)(?<!:dependents)(?<!:dependencies)", re.DOTALL)
_HEAD_BYTES = 1000
_SAMPLE = 20


def function_name(data: bytes | None) -> str | None:
    """A job's data begins with it. The description does too, but an application can put any text there.

    The pickle's opcodes are only listed, up to the first string, and never run.
    """
    with suppress(zlib.error, ValueError):
        head = zlib.decompressobj().decompress(data or b"", _HEAD_BYTES)
        if head.startswith(b'["'):  # RQ's JSON serializer.
            name = head[2:].partition(b'"')[0].decode()
        else:
            name = next((each for _, each, _ in pickletools.genops(io.BytesIO(head)) if isinstance(each, str)), "")
        return name if _FUNCTION.fullmatch(name) else None
    return None


@dataclass(slots=True)
class Job:
    name: str | None = None
    fields: dict[str, str | None] = field(default_factory=dict)
    uuid: str | None = None  # None until its first line.
    sent: float = 0
    retries: int = 0
    is_waiting: bool = False
    is_deferred: bool = False
    started: float | None = None  # While it runs.
    client: bytes = b""
    alive: float = 0  # Its last heartbeat.
    lease: float = math.inf
    due: float | None = None
    ended: float | None = None  # For good.

    def update(self, fields: dict[bytes, bytes]) -> None:
        self.name = self.name or function_name(fields.get(b"data"))
        self.fields.update({_KEPT[key]: text(value) for key, value in fields.items() if key in _KEPT})

    def number(self, name: str) -> float | None:
        return number(self.fields.get(name))

    @property
    def intervals(self) -> list[float]:
        return [number(each) or 0 for each in json_of(self.fields.get("retry_intervals"), list)]

    @property
    def dependencies(self) -> list[bytes]:
        return [str(each).encode() for each in json_of(self.fields.get("dependency_ids"), list)]

    def options(self) -> dict[str, Any]:
        return {
            "queue": self.fields.get("origin"),
            "timeout": self.number("timeout"),
            "max_retries": int(self.number("retries_left") or 0),
            "intervals": self.intervals,
            "retries_at_front": bool(self.number("enqueue_at_front_on_retry")),
            "concurrency": self.number("rate_limit_concurrency"),
        }


class RQRecorder(MonitorRecorder):
    without_monitor = "Allow it (+monitor), or give `queuelab import` a trace of the jobs beside this recording."

    def __init__(self, url: str, options: argparse.Namespace) -> None:
        super().__init__(url, options)
        self._jobs: Recent[bytes, Job] = Recent()
        self._running: Recent[bytes, Job] = Recent()  # By the connection that started it.
        self._workers: list[dict[str, Any]] = []
        self._orders: Recent[tuple[str, ...], None] = Recent()  # In which workers have asked for their queues.

    def listen(self, session: Session) -> None:
        if not self.redis.exists("rq:workers"):
            session.say("No RQ worker is in this Redis. Check the database number in the URL.")
        super().listen(session)

    def handlers(self) -> dict[bytes, Handler]:
        for job in self._jobs.values():  # Its end may lie in the gap.
            job.started = None
        return {
            **dict.fromkeys([b"hset", b"hmset"], self._on_write),
            **dict.fromkeys([b"rpush", b"lpush"], self._on_push),
            b"zadd": self._on_zadd,
            b"del": self._on_delete,
            b"blpop": self._on_fetch,
        }

    def _job(self, job_id: bytes) -> Job:
        job = self._jobs.get(job_id) or Job()
        self._jobs.remember(job_id, job)
        return job

    def _look_up(self, job_id: bytes, job: Job) -> None:
        names = [b"data", *_KEPT]
        values = self.redis.hmget(b"rq:job:" + job_id, names)
        job.update({name: value for name, value in zip(names, values, strict=True) if value is not None})

    def _name(self, job_id: bytes, job: Job) -> str:
        """Ids are used again, by repeating jobs and by applications that choose them."""
        job.uuid = self.pseudonym(job_id, job.fields.get("created_at"), job.fields.get("repeats_left"))
        return job.uuid

    def _on_write(self, command: Command) -> None:
        if self.since is None or not (key := _JOB_KEY.fullmatch(command.arguments[0])):
            return
        job_id, now = key[1], command.time
        job, fields = self._job(job_id), dict(zip(*[iter(command.arguments[1:])] * 2, strict=False))
        if b"created_at" in fields and job.fields.get("created_at") not in (None, text(fields[b"created_at"])):
            self._jobs[job_id] = job = Job()
        job.update(fields)
        if b"last_heartbeat" in fields and b"data" not in fields:
            job.alive = now
        match fields.get(b"status"):
            case b"started" if b"worker_name" in fields and b"data" not in fields:
                self._start(job_id, job, command, text(fields[b"worker_name"]))
            case b"finished":
                self._end(job, "succeeded", now)
            case b"failed" | b"stopped":
                self._end(job, "failed", now)
            case b"canceled" if job.is_waiting and job.uuid:
                self.event("revoked", job.uuid, now)
                job.is_waiting, job.ended = False, now
            case b"scheduled" if b"data" in fields and job.due and job.uuid is None:
                self._send(job_id, job, now, job.due, command.client)
            case b"deferred" if b"data" in fields and not job.is_deferred:
                job.is_deferred = True
                self._write_group(job_id, job)

    def _write_group(self, job_id: bytes, job: Job) -> None:
        group = self.pseudonym("group", job_id, job.fields.get("created_at"))
        for each in map(self._jobs.get, job.dependencies if len(job.dependencies) > 1 else ()):
            if each and each.uuid:
                self.event("received", each.uuid, each.sent, name=each.name, retries=0, group=group)

    def _start(self, job_id: bytes, job: Job, command: Command, worker: str | None) -> None:
        if not job.is_waiting:  # It was enqueued before the recording or in a gap, or has been forgotten.
            self._look_up(job_id, job)
            enqueued = command.time
            with suppress(ValueError):
                enqueued = datetime.fromisoformat(job.fields.get("enqueued_at") or "").timestamp() + self.clock_offset
            if not (self.since or 0) <= enqueued < command.time:
                self._send(job_id, job, min(max(enqueued, self.started), command.time))
        job.is_waiting, job.started, job.alive, job.client = False, command.time, command.time, command.client
        self._running.remember(command.client, job)
        self.event("started", job.uuid or self._name(job_id, job), command.time, hostname=worker)

    def _end(self, job: Job, outcome: str, now: float) -> None:
        if job.started is None or job.uuid is None:
            return
        runtime, job.started = now - job.started, None
        self._running.pop(job.client, None)
        if outcome == "succeeded":
            self.event(outcome, job.uuid, now, runtime=round(runtime, 6))
        elif now > job.lease:  # Its worker died, some time after its last heartbeat, and another has now noticed.
            self.event("interrupted", job.uuid, job.alive, estimated=True)
            if outcome == "failed":
                self.event(outcome, job.uuid, now)
        else:
            self.event(outcome, job.uuid, now, timed_out=0 < (job.number("timeout") or 0) <= runtime or None)
        job.retries, job.lease, job.ended = job.retries + 1, math.inf, None if outcome == "retried" else now

    def _send(self, job_id: bytes, job: Job, now: float, eta: float | None = None, client: bytes = b"") -> None:
        if job.is_waiting:  # It has moved from the scheduled jobs to its queue.
            return
        self._end(job, "retried", now)
        parent = None
        if job.uuid is None or job.ended is not None:
            before, job.sent, job.ended = job.uuid, now, None
            if self._name(job_id, job) != before:
                job.retries = 0
            if not job.fields.get("ended_at"):  # It has never run, so `retries_left` is still whole.
                self.job_options.add(job.name, job.options())
            awaited = [each for each in map(self._jobs.get, job.dependencies) if each and job.is_deferred]
            # A job enqueues others on its worker's connection, and before RQ 2 it also releases its dependents there.
            parent = self._running.get(client) or max(awaited, key=lambda each: each.ended or 0, default=None)
        job.is_waiting, job.is_deferred = True, False
        fields = {"name": job.name, "queue": job.fields.get("origin"), "retries": job.retries, "eta": eta}
        self.event("sent", job.uuid or "", now, parent_id=parent and parent.uuid, **fields)

    def _on_push(self, command: Command) -> None:
        key, *ids = command.arguments
        if key.startswith(b"rq:queue:") and not key.endswith(b":intermediate") and self.since is not None:
            for job_id in ids:
                self._send(job_id, self._job(job_id), command.time, client=command.client)

    def _on_zadd(self, command: Command) -> None:
        if len(command.arguments) < 3 or self.since is None:
            return
        key, (score, member) = command.arguments[0], command.arguments[-2:]
        due = (number(score) or 0) + self.clock_offset
        if key.startswith(b"rq:wip:"):  # Since RQ 2, the job's id is followed by the attempt's.
            if job := self._jobs.get(member) or self._jobs.get(member.rpartition(b":")[0]):
                job.lease = due if number(score) else math.inf
        elif key.startswith(b"rq:scheduled:"):
            job = self._job(member)
            if not job.fields:  # Before RQ 2, the job is saved only afterwards.
                job.due = due
                return
            # The score is cut to whole seconds, and the scheduler looks once a second, which makes up for that.
            exact = [command.time + each for each in job.intervals if 0 <= command.time + each - due < 1.1]
            eta = exact[0] if exact and job.started is not None else due
            self._send(member, job, command.time, round(eta, 6), command.client)

    def _on_delete(self, command: Command) -> None:
        if (key := _JOB_KEY.fullmatch(command.arguments[0])) and (job := self._jobs.get(key[1])) and job.uuid:
            if job.is_waiting:
                self.event("revoked", job.uuid, command.time)
                job.is_waiting, job.ended = False, command.time
            elif command.client == job.client:  # With result_ttl=0, this is all that a success leaves.
                self._end(job, "succeeded", command.time)

    def _on_fetch(self, command: Command) -> None:
        order = tuple(text(key[9:]) or "" for key in command.arguments if key.startswith(b"rq:queue:"))
        if len(order) > 1 and len(self._orders) < 1000:
            self._orders.remember(order, None)

    def read_settings(self) -> None:
        keys = sorted(self.redis.sscan_iter("rq:workers"))
        pipeline = self.redis.pipeline(transaction=False)
        for key in keys:
            pipeline.hmget(key, "queues", "death")
        self._workers = [
            {"name": text(key.removeprefix(b"rq:worker:")), "queues": (text(queues) or "").split(","), "concurrency": 1}
            for key, (queues, death) in zip(keys, pipeline.execute(), strict=True)
            if queues and not death
        ]

    def sample_jobs(self) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for key in self.redis.sscan_iter("rq:queues"):
            pipeline.lrange(key, -_SAMPLE, -1)
            pipeline.zrange(key.replace(b"rq:queue:", b"rq:finished:", 1), -_SAMPLE, -1)
        for job_id in itertools.chain(*pipeline.execute()):
            self._look_up(job_id, job := Job())
            self.job_options.add(job.name, job.options())

    def settings(self) -> dict[str, Any]:
        return {"workers": self._workers, "types": self.job_options.by_type(), "has_jobs": not self.is_refused}

    def totals(self) -> dict[str, Any]:
        return {"orders": sorted(self._orders)}
