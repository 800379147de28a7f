"""Turns the commands of Sidekiq's clients and processes into events."""

import argparse
import itertools
import math
from collections import Counter, defaultdict
from functools import partial
from typing import Any

from queuelab_site.recording.redis_monitor import Command, Handler, MonitorRecorder
from queuelab_site.recording.redis_recorder import Recent, json_of, number, text
from queuelab_site.recording.session import Session
from queuelab_site.recording.sidekiq.attempts import Attempts
from queuelab_site.recording.sidekiq.habits import Habits
from queuelab_site.recording.sidekiq.lists import QueueCopy, Waiter, Waiters
from queuelab_site.recording.sidekiq.parents import Child
from queuelab_site.recording.sidekiq.payloads import Job, Payloads, options_of
from queuelab_site.recording.sidekiq.processes import BEAT_SECONDS, Process

_CHECK_SECONDS = 1
_SAMPLE = 20
_KEEP_GONE_SECONDS = 300


def _host(client: bytes) -> bytes:
    return client.rpartition(b":")[0]


class SidekiqRecorder(MonitorRecorder):
    warm_up_seconds = 2.3  # Within 2 s, every idle thread has asked again.
    without_monitor = (
        "Allow it (+monitor), or give the workers' log of the same time too: queuelab import RECORDING sidekiq.log"
    )

    def __init__(self, url: str, options: argparse.Namespace) -> None:
        super().__init__(url, options)
        self._prefix = f"{options.prefix.removesuffix(':')}:".encode() if options.prefix else b""
        self._payloads, self._attempts, self._habits = Payloads(self.pseudonym), Attempts(self.event), Habits()
        self._queues: defaultdict[str, QueueCopy] = defaultdict(QueueCopy)
        self._waiters = Waiters()
        self._serves: Recent[bytes, frozenset[str]] = Recent()  # By the connections of threads.
        self._processes: dict[str, Process] = {}
        self._numbers = itertools.count()
        self._listed: dict[str, list[str]] = {}  # By process: the jobs of a heartbeat that is coming in.
        self._sent: Recent[str, int] = Recent()  # Waiting jobs whose line is written, with their retries.
        self._scheduled: Recent[str, tuple[Job, float, str | None, float]] = Recent()
        self._counts: Counter[str] = Counter()
        self._missed: list[float] = []
        self._checked = 0.0

    def handlers(self) -> dict[bytes, Handler]:
        self._attempts.settle_all(list(self._processes.values()), self._checked)
        self._queues = defaultdict(QueueCopy, {name: QueueCopy() for name in self._queue_names()})
        self._processes.clear()
        self._waiters = Waiters()
        self._habits.interrupt()
        self.read_settings()
        by_name: dict[str, Handler] = {
            "lpush": self._on_push,
            "rpush": partial(self._on_push, at_front=True),
            "brpop": self._on_fetch,
            "zadd": self._on_zadd,
            "lrem": self._on_delete,
            "srem": self._on_exit,
            "incrby": self._on_count,
            **dict.fromkeys(["hset", "hmset"], self._on_heartbeat),
            **dict.fromkeys(["zrange", "zrangebyscore"], self._on_poll),
        }
        return {name.encode(): partial(self._in_namespace, handler) for name, handler in by_name.items()}

    def _in_namespace(self, handler: Handler, command: Command) -> None:
        if len(command.arguments) > 1 and command.arguments[0].startswith(self._prefix):
            command.arguments[0] = command.arguments[0].removeprefix(self._prefix)
            handler(command)

    def _queue(self, key: bytes) -> str | None:
        return text(key[6:]) if key.startswith(b"queue:") else None

    def _key(self, name: str) -> bytes:
        return self._prefix + name.encode()

    def _queue_names(self) -> list[str]:
        return [text(name) or "" for name in self.redis.sscan_iter(self._key("queues"))]

    def listen(self, session: Session) -> None:
        if not self.redis.exists(self._key("processes")):
            session.say("No Sidekiq process is in this Redis. Check the database number in the URL, and --prefix.")
        super().listen(session)

    def begin(self) -> None:
        for name, queue in self._queues.items():
            for _, job in sorted(queue.jobs.items()):
                self._found(job, name)

    def tick(self) -> None:
        is_due = self.since is None or self.now > self._checked + _CHECK_SECONDS
        for name, queue in list(self._queues.items()):
            if page := queue.wanted_page():
                key = self._key(f"queue:{name}")
                self.ask([("LLEN", key), ("LRANGE", key, -page.stop, -page.start - 1)], partial(self._load, name, page))
        if is_due:
            names, self._checked = list(self._queues), self.now
            self.ask([("LLEN", self._key(f"queue:{name}")) for name in names], partial(self._check, names))
            self._waiters.forget(self.now - 1)
            self._mark_missed()
        self._attempts.settle_some(list(self._processes.values()), self.now)

    def finish(self, session: Session) -> None:
        if session.started is not None:
            self._attempts.settle_all(list(self._processes.values()), self.now)
            for scheduled in self._scheduled.values():
                self._write_sent(*scheduled)
            self._mark_missed()
        super().finish(session)

    def _mark_missed(self) -> None:
        if self._missed:
            self.writer.gap(self._missed[0], self._missed[-1])
            self._missed.clear()

    def _check(self, names: list[str], lengths: list[int]) -> None:
        for name, length in zip(names, lengths, strict=True):
            if length != (queue := self._queues[name]).length:
                if self.since is not None and self.now > self.since + 0.2:
                    self._counts["taken_unseen"] += max(0, queue.length - length)
                queue.reset(length)

    def _load(self, name: str, page: range, replies: list[Any]) -> None:
        self._check([name], replies[:1])
        for place, source in enumerate(reversed(replies[1]), page.start):
            if not self._queues[name].knows(place):
                job = self._job(source)
                self._queues[name].learn(place, job)
                self._found(job, name)

    def _job(self, source: bytes) -> Job | None:
        if (read := self._payloads.read(source)) is None:
            return None
        job, payload = read
        if not job.retries:
            self.job_options.add(job.name, options_of(payload))
        return job

    def _found(self, job: Job | None, queue: str) -> None:
        """It may have been enqueued before the recording, or in a gap."""
        if job and self.since is not None and (enqueued := job.enqueued + self.clock_offset) < self.since:
            self._write_sent(job, max(enqueued, self.started), queue)

    def _write_sent(self, job: Job, time: float, queue: str | None, eta: float | None = None) -> None:
        if self._sent.get(job.uuid) != job.retries:
            self._sent.remember(job.uuid, job.retries)
            self.event("sent", job.uuid, time, name=job.name, queue=queue, retries=job.retries, eta=eta)

    def _came_back(self, job: Job, command: Command, outcome: str, is_fetching: bool = True) -> bool:
        """A job that is written to Redis while it runs has ended its attempt."""
        attempt = self._attempts.end(job.uuid, outcome, command.time)
        queues = self._serves.get(command.client)
        if attempt and is_fetching:
            attempt.group.failures.append(command.time)
        elif queues and is_fetching and self.since is not None:  # It had started before the recording.
            self._attempts.group(_host(command.client), queues).failures.append(command.time)
        return attempt is not None

    def _enqueued(self, job: Job, command: Command, is_shutdown: bool = False) -> None:
        running = self._attempts.running.get(job.uuid)
        if running and running.job:
            outcome = "retried" if job.retries > running.job.retries else "interrupted"
            self._came_back(job, command, outcome, is_fetching=not is_shutdown)
        elif job.is_new and job.uuid not in self._scheduled and (queues := self._serves.get(command.client)):
            self._attempts.group(_host(command.client), queues).children.append(Child(command.time, *job[:2]))

    def _on_push(self, command: Command, at_front: bool = False) -> None:
        if (name := self._queue(command.arguments[0])) is None:
            return
        queue = self._queues[name]
        for job in map(self._job, command.arguments[1:]):
            queue.push(job, at_front)
            if job and self.since is not None:
                self._enqueued(job, command, is_shutdown=at_front)
                if scheduled := self._scheduled.pop(job.uuid, None):
                    # It is ready only now that a poller has found it.
                    self._write_sent(job, scheduled[1], name, round(command.time, 6))
                self._write_sent(job, command.time, name)
        while queue.length and (waiter := self._waiters.serve(name, command.time)):
            self._start(queue, waiter.client, waiter.queues, command.time)

    def _on_fetch(self, command: Command) -> None:
        *keys, timeout = command.arguments
        order = [name for key in keys if (name := self._queue(key.removeprefix(self._prefix)))]
        if not order:
            return
        queues = frozenset(order)
        self._serves.remember(command.client, queues)
        self._habits.fetched(queues, order[0])
        if not self._waiters.has_timed_out(command.client, command.time) and self.since is not None:
            self._attempts.group(_host(command.client), queues).fetch(command.time, command.client)
        if first := next((name for name in order if self._queues[name].length), None):
            self._start(self._queues[first], command.client, queues, command.time)
        else:
            self._waiters.add(Waiter(command.client, queues, command.time + (number(timeout) or math.inf)))

    def _start(self, queue: QueueCopy, client: bytes, queues: frozenset[str], now: float) -> None:
        is_known, job = queue.knows(0), queue.pop()
        if self.since is not None:
            self._attempts.start(job, client, self._attempts.group(_host(client), queues), now)
            if job:
                self._sent.pop(job.uuid, None)
            elif not is_known:
                self._missed.append(now)

    def _on_zadd(self, command: Command) -> None:
        key, *members = command.arguments
        if key not in (b"retry", b"schedule", b"dead") or self.since is None:
            return
        for score, source in zip(members[::2], members[1::2], strict=False):
            if (read := self._payloads.read(source)) is None or (due := number(score)) is None:
                continue
            (job, payload), due = read, round(due + self.clock_offset, 6)
            queue = options_of(payload)["queue"]
            if key == b"schedule":
                self._enqueued(job, command)
                if job.retries:
                    self._write_sent(job, command.time, queue, due)
                elif oldest := self._scheduled.remember(job.uuid, (job, command.time, queue, due)):
                    self._write_sent(*oldest)
                continue
            self._counts["failures_seen"] += 1
            if self._came_back(job, command, "retried" if key == b"retry" else "failed") and key == b"retry":
                self._write_sent(job, command.time, queue, due)

    def _on_delete(self, command: Command) -> None:
        read = self._payloads.read(command.arguments[-1]) if self._queue(command.arguments[0]) in self._queues else None
        if read and self._sent.pop(read[0].uuid, None) is not None:
            self.event("revoked", read[0].uuid, command.time)

    def _on_poll(self, command: Command) -> None:
        if command.arguments[:2] == [b"retry", b"-inf"]:
            self._habits.polled(command.time)

    def _on_count(self, command: Command) -> None:
        # A process adds its failures at each heartbeat, so the first may hold some from before the recording.
        if command.arguments[0] == b"stat:failed" and command.time > (self.since or math.inf) + BEAT_SECONDS + 0.5:
            self._counts["failures_counted"] += int(number(command.arguments[1]) or 0)

    def _process(self, identity: str) -> Process:
        if identity not in self._processes:
            self._processes[identity] = Process(identity, next(self._numbers), self.now)
        return self._processes[identity]

    def _on_heartbeat(self, command: Command) -> None:
        key, fields = text(command.arguments[0]) or "", dict(zip(*[iter(command.arguments[1:])] * 2, strict=False))
        identity, _, suffix = key.rpartition(":")
        if suffix in ("work", "workers"):
            reads = (self._payloads.read(json_of(each, dict).get("payload")) for each in fields.values())
            if uuids := [read[0].uuid for read in reads if read]:
                self._listed.setdefault(identity, []).extend(uuids)
        elif b"info" in fields and b"beat" in fields:
            process = self._process(key)
            process.describe(fields[b"info"])
            process.is_quiet = fields.get(b"quiet") == b"true"
            process.beat(command.time, _host(command.client))
            self._attempts.process_of.remember(command.client, process)
            self._attempts.listed(self._listed.pop(key, []), process, command.time)

    def _on_exit(self, command: Command) -> None:
        for identity in command.arguments[1:] if command.arguments[0] == b"processes" else ():
            if (process := self._processes.get(text(identity) or "")) and not process.has_crashed(command.time):
                process.exited = command.time

    def read_settings(self) -> None:
        if self.since is not None:  # The heartbeats keep the list up to date.
            before = self.now - _KEEP_GONE_SECONDS
            self._processes = {key: each for key, each in self._processes.items() if each.gone(self.now) > before}
            return
        identities = [text(each) or "" for each in self.redis.sscan_iter(self._key("processes"))]
        pipeline = self.redis.pipeline(transaction=False)
        for identity in identities:
            pipeline.hmget(self._key(identity), "info", "quiet")
        self._processes.clear()
        for identity, (info, quiet) in zip(identities, pipeline.execute(), strict=True):
            if info:
                self._process(identity).describe(info)
                self._process(identity).is_quiet = quiet == b"true"

    def sample_jobs(self) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for name in self._queue_names():
            pipeline.lrange(self._key(f"queue:{name}"), 0, _SAMPLE - 1)
        for name in ("retry", "schedule", "dead"):
            pipeline.zrange(self._key(name), -_SAMPLE, -1)
        for read in map(self._payloads.read, itertools.chain(*pipeline.execute())):
            if read:
                options = options_of(read[1])
                is_moved = read[0].retries and options["retry_queue"]
                self.job_options.add(read[0].name, options | {"queue": None} if is_moved else options)

    def settings(self) -> dict[str, Any]:
        serving = [each for each in self._processes.values() if not each.is_quiet and each.gone(self.now) > self.now]
        return {
            "workers": sorted((worker for each in serving for worker in each.workers()), key=lambda each: each["name"]),
            "types": self.job_options.by_type(),
            "has_jobs": not self.is_refused,
        }

    def totals(self) -> dict[str, Any]:
        return self._habits.settings() | {"counts": dict(self._counts + self._attempts.counts)}
