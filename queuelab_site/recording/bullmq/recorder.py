"""Finds BullMQ's queues, reads their streams, and looks up what an event does not say."""

import argparse
import base64
import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

import redis

from queuelab_site.recording.bullmq.jobs import STORED_FIELDS, Event, Jobs
from queuelab_site.recording.bullmq.queues import Queue
from queuelab_site.recording.redis_recorder import RedisRecorder, number, text
from queuelab_site.recording.session import Session

_BATCH = 12_000  # Events of each queue: all that its stream keeps by default, since the rest would be lost.
_WAIT_MS = 50
CATCH_UP_SECONDS = 10
_CALM = 1000  # A batch of fewer events leaves time to write as many lines.
_LOOKUPS = 300  # A batch's. Under a flood, keeping up with the events comes first.
_SCAN_KEYS, _SCAN_SECONDS, _RESCAN_SECONDS = 1000, 0.02, 2
_WORKER_SECONDS = 60  # Without CLIENT LIST, a worker counts for this long after its last job.
_KINDS = {b"added", b"waiting", b"delayed", b"waiting-children", b"active", b"completed", b"failed", b"removed"}
_DEFAULT_MAX_EVENTS = 10_000


def _position(entry_id: bytes) -> tuple[int, int]:
    milliseconds, _, sequence = entry_id.partition(b"-")
    return int(milliseconds), int(sequence)


class BullMQRecorder(RedisRecorder):
    def __init__(self, url: str, options: argparse.Namespace) -> None:
        super().__init__(url, options)
        self._prefix = (options.prefix or "bull").removesuffix(":").encode() + b":"
        self._queues: dict[bytes, Queue] = {}  # By the key of their events.
        self._jobs = Jobs(self)
        self._workers: list[dict[str, Any]] | None = None
        self._first_cursor = b""
        self._run_id: object = None
        self._reader = self.redis
        self._scan_cursor, self._scan_due = 0, 0.0

    def listen(self, session: Session) -> None:
        # The pool replaces a closed connection unseen, so one is kept out of it, on which a restart shows.
        with self.redis.client() as self._reader:
            self._follow(session)

    def _follow(self, session: Session) -> None:
        if not self._first_cursor:
            self._first_cursor = b"%d-0" % (self._run([])[0] - 1)
            self.started = time.time()
        self._scan()
        self.writer.begin(self.started)
        # The streams still have what was missed, unless Redis has restarted or failed over.
        before, self._run_id = self._run_id, self._read_run_id()
        if not (before and before == self._run_id):
            session.connected()
        while not session.is_over:
            self._scan()
            self.update_settings()
            behind = self._read(session, _WAIT_MS) if self._queues else []
            if not self._queues:
                if not self._scan_cursor:
                    session.say("No BullMQ queue is in this Redis yet. Check the database number, and --prefix.")
                session.wait(_SCAN_SECONDS)
            session.connected(min((self._time(each.cursor) for each in behind), default=None), has_resumed=True)
        self._catch_up(session)

    def _read_run_id(self) -> object:
        with suppress(redis.ResponseError):
            return self._reader.info("server").get("run_id")
        return None

    def _time(self, entry_id: bytes) -> float:
        return _position(entry_id)[0] / 1000 + self.clock_offset

    def _catch_up(self, session: Session) -> None:
        """Reads up to the end of the recording, and marks what there is no time for."""
        end_ms, deadline = self._run([])[0], time.monotonic() + CATCH_UP_SECONDS
        behind = list(self._queues.values())
        while behind := behind and [each for each in self._read(session, None) if _position(each.cursor)[0] <= end_ms]:
            if time.monotonic() >= deadline:
                for queue in behind:
                    self.writer.gap(self._time(queue.cursor), end_ms / 1000 + self.clock_offset)
                return

    def _run(self, commands: list[tuple[Any, ...]]) -> tuple[int, list[Any]]:
        """The server's time in milliseconds, and the replies."""
        pipeline = self.redis.pipeline(transaction=False)
        for command in (("TIME",), *commands):
            pipeline.execute_command(*command)
        (seconds, microseconds), *replies = pipeline.execute()
        return seconds * 1000 + microseconds // 1000, replies

    def _add_queue(self, name: bytes) -> None:
        """One that is found late is still read from the start of the recording."""
        base = self._prefix + name + b":"
        if name and b":" not in name and base + b"events" not in self._queues:
            self._queues[base + b"events"] = Queue(text(name) or "", base, self._first_cursor)

    def _scan(self) -> None:
        """A little at a time, since finished jobs can leave millions of keys."""
        if time.monotonic() >= self._scan_due:
            pattern = re.sub(rb"[*?[\]\\]", rb"\\\g<0>", self._prefix) + b"*:events"
            self._scan_cursor, keys = self._reader.scan(self._scan_cursor, pattern, _SCAN_KEYS)
            for key in keys:
                self._add_queue(key.removeprefix(self._prefix).removesuffix(b":events"))
            self._scan_due = time.monotonic() + (_SCAN_SECONDS if self._scan_cursor else _RESCAN_SECONDS)

    def _read(self, session: Session, wait_ms: int | None) -> list[Queue]:
        """Gives the queues that have more. A cursor moves only once all replies are in, so a failure loses nothing."""
        streams = self._reader.xread({key: queue.cursor for key, queue in self._queues.items()}, _BATCH, wait_ms)
        batches = {self._queues[key]: entries for key, entries in streams}
        entries = [(queue, _position(each)[0], fields) for queue, batch in batches.items() for each, fields in batch]
        entries.sort(key=lambda entry: entry[1])
        stalled = {queue.base + each[b"jobId"] for queue, _, each in entries if each.get(b"event") == b"stalled"}
        events = [
            Event(queue, milliseconds, fields[b"event"], fields[b"jobId"], fields)
            for queue, milliseconds, fields in entries
            if fields.get(b"event") in _KINDS and b"jobId" in fields
        ]
        asked = self._lookups(events)
        for queue in batches:
            asked["oldest", queue] = ("XRANGE", queue.base + b"events", "-", "+", "COUNT", 1)
            asked["length", queue] = ("XLEN", queue.base + b"events")
            asked["kept", queue] = ("HGET", queue.base + b"meta", "opts.maxLenEvents")
        limited = {queue: queue.limiter_commands() for queue in self._queues.values() if queue.has_limiter}
        asked |= {(place, queue): each for queue, commands in limited.items() for place, each in enumerate(commands)}
        if not asked:
            self._jobs.write(_CALM)
            return []
        now_ms, replies = self._run(list(asked.values()))
        answers = dict(zip(asked, replies, strict=True))
        for queue, batch in batches.items():
            self._mark_trimmed(session, queue, batch, *(answers[each, queue] for each in ("oldest", "length", "kept")))
            queue.cursor, queue.has_read = batch[-1][0], True
        for event in events:
            key = event.key
            if event.kind == b"active":
                event.queue.starts_ms.append(event.milliseconds)
                if ("lock time", key) in answers:
                    event.queue.saw_lock(now_ms - event.milliseconds, answers.pop(("lock time", key)))
            self._jobs.handle(event, answers.get(("job", key)), answers.get(("lock", key)), key in stalled)
        self._jobs.end_batch()
        for queue, commands in limited.items():
            queue.saw_limiter(now_ms, *(answers[place, queue] for place in range(len(commands))))
        # The file can wait until a burst is over, and the streams cannot.
        self._jobs.write(_CALM if len(entries) < _CALM else 0)
        return [queue for queue, batch in batches.items() if len(batch) >= _BATCH]

    def finish(self, session: Session) -> None:
        self._jobs.write()
        super().finish(session)

    def _lookups(self, events: list[Event]) -> dict[tuple[Any, Any], tuple[Any, ...]]:
        """Newest first, since the older a job is, the likelier that it has gone."""
        asked: dict[tuple[Any, Any], tuple[Any, ...]] = {}
        added = {event.key for event in events if event.kind == b"added"}
        ended: set[bytes] = set()
        timed: set[Queue] = set()
        for event in reversed(events):
            key, has_room = event.key, len(asked) < _LOOKUPS
            job = self._jobs.known.get(key)
            if event.kind in (b"completed", b"failed"):
                ended.add(key)
                continue
            is_stranger = job is None and key not in added
            may_have_failed = event.kind == b"delayed" or event.fields.get(b"prev") == b"active"
            is_new = event.kind == b"added" and (has_room or event.has_chosen_id)
            if is_stranger or is_new or (may_have_failed and has_room):
                asked["job", key] = ("HMGET", key, *STORED_FIELDS)
            if event.kind == b"active" and key not in ended and has_room:
                asked["lock", key] = ("GET", key + b":lock")
                if event.queue not in timed:
                    asked["lock time", key] = ("PTTL", key + b":lock")
                    timed.add(event.queue)
        return asked

    def _mark_trimmed(
        self, session: Session, queue: Queue, batch: list[Any], oldest: list[Any], length: int, kept: bytes | None
    ) -> None:
        """If the last event that was read had left the stream, later ones may have gone too."""
        first, most = batch[0][0], number(kept) or _DEFAULT_MAX_EVENTS
        milliseconds, sequence = _position(queue.cursor)
        # The stream is asked a moment after the batch. Unless the batch had all of it, that event left only since.
        if _position(first) == (milliseconds, sequence + 1) or len(batch) < min(length, most, _BATCH):
            return
        if (queue.has_read or length >= most) and oldest and _position(oldest[0][0]) > (milliseconds, sequence):
            self.writer.gap(self._time(queue.cursor), self._time(first))
            session.say(
                f"The queue {queue.name} dropped events before they were read. Gaps are marked. "
                "A larger streams.events.maxLen on the queue prevents this."
            )

    def _read_workers(self) -> None:
        """Each names one of its connections after its queue."""
        with suppress(redis.ResponseError):
            listing = self.redis.client_list()
            database = str(self.redis.get_connection_kwargs().get("db", 0))
            pattern = re.compile(re.escape(text(self._prefix) or "") + r"((?:[\w+/]{4})*[\w+/=]{4})(:w:.*)?")
            workers = []
            for client in listing:
                if (found := pattern.fullmatch(client.get("name", ""))) and client.get("db") == database:
                    with suppress(ValueError):
                        self._add_queue(name := base64.b64decode(found[1]))
                        workers.append({"name": f"connection {client['id']}", "queues": [text(name)]})
            self._workers = workers if workers or self._workers is not None else None

    def read_settings(self) -> None:
        self._read_workers()
        commands = {queue: queue.settings_commands() for queue in self._queues.values()}
        now_ms, replies = self._run([command for each in commands.values() for command in each])
        remaining = iter(replies)
        for queue, each in commands.items():
            queue.saw_settings(now_ms, *(next(remaining) for _ in each))

    def settings(self) -> dict[str, Any]:
        recent = time.time() - _WORKER_SECONDS
        busy = (
            {"name": name, "queues": [queue]} for (queue, name), seen in self._jobs.workers.items() if seen > recent
        )
        return {
            "workers": sorted(busy if self._workers is None else self._workers, key=lambda each: each["name"]),
            "is_listed": self._workers is not None,
            "queues": {queue.name: queue.settings() for queue in self._queues.values()},
            "types": self.job_options.by_type(),
        }

    def totals(self) -> dict[str, Any]:
        hosts = defaultdict(list)
        for queue, name in self._jobs.workers:
            hosts[queue].append(name)
        return {"hosts": hosts}
