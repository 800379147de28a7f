"""What the recorders of Sidekiq, BullMQ and RQ share: a connection that only reads, and a bounded memory of jobs."""

import argparse
import json
import math
import re
import time
from abc import abstractmethod
from collections import Counter, OrderedDict
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError
from redis.retry import Retry

from queuelab_site.recording.session import Recorder, Session
from queuelab_site.recording.writer import Writer

MAX_REMEMBERED = 100_000  # Jobs. One that has been forgotten is looked up again when it starts.
MAX_TYPES = 1000
MAX_VARIANTS = 20
SETTINGS_SECONDS = 2
SOCKET_SECONDS = 10

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(OrderedDict[Key, Value]):
    def remember(self, key: Key, value: Value) -> Value | None:
        """Returns the oldest value, if it had to make room."""
        self[key] = value
        self.move_to_end(key)
        return self.popitem(last=False)[1] if len(self) > MAX_REMEMBERED else None


class JobOptions:
    """Each job carries its own options. A type's are those that most of its jobs have."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = {}

    def add(self, name: str | None, options: dict[str, Any]) -> None:
        if name and (name in self._counts or len(self._counts) < MAX_TYPES):
            counts, variant = self._counts.setdefault(name, Counter()), json.dumps(options)
            if variant in counts or len(counts) < MAX_VARIANTS:
                counts[variant] += 1

    def by_type(self) -> dict[str, dict[str, Any]]:
        types = {}
        for name, counts in self._counts.items():
            usual, *others = (json.loads(variant) for variant, _ in counts.most_common())
            varies = [key for key in usual if key != "queue" and any(each[key] != usual[key] for each in others)]
            types[name] = {key: value for key, value in usual.items() if value is not None} | {"varies": varies}
        return types


def text(value: bytes | None) -> str | None:
    return value.decode(errors="replace") if value else None


def number(value: Any) -> float | None:
    """None for anything but a finite number, since any client can write anything to Redis."""
    try:
        return found if math.isfinite(found := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def json_of(value: Any, kind: type[Value]) -> Value:
    """Empty unless it is JSON of that kind."""
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(parsed := json.loads(value), kind):
            return parsed
    return kind()


def _client(url: str) -> Any:
    """Raises ValueError for a mistake in the address. It does not connect yet."""
    timeouts = {"socket_timeout": SOCKET_SECONDS, "socket_connect_timeout": SOCKET_SECONDS}
    # A silent retry would hide a gap. Every server and proxy speaks version 2 of the protocol.
    fixed = {"protocol": 2, "decode_responses": False, "retry": Retry(NoBackoff(), 0)}
    options: Any = timeouts | parse_url(url) | fixed  # type: ignore[no-untyped-call]
    if "path" not in options and not re.fullmatch(r"/?\d*/?", urlsplit(url).path):  # redis-py would take it for 0.
        raise ValueError("must end in the number of Redis's database, such as /0")
    try:
        pool: Any = redis.ConnectionPool(**options)
        pool.make_connection()
    except (TypeError, redis.RedisError) as error:
        raise ValueError(f"has a parameter that is not understood: {error}") from None
    return redis.Redis.from_pool(pool)


class RedisRecorder(Recorder):
    connection_errors = (redis.ConnectionError, redis.TimeoutError)
    writer: Writer

    def __init__(self, url: str, options: argparse.Namespace) -> None:
        super().__init__(url, options)
        self.redis = _client(url)
        self.job_options = JobOptions()
        self.clock_offset = 0.0  # Added to the server's times, it gives this machine's, which the file is in.
        self.started = math.inf  # A job that was already waiting is written as arriving then.
        self._settings_due = 0.0

    @abstractmethod
    def listen(self, session: Session) -> None: ...

    @abstractmethod
    def read_settings(self) -> None:
        """Ask Redis for what has changed."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What is known so far. It asks Redis nothing."""

    def totals(self) -> dict[str, Any]:
        """Settings that change with every job, and so are written only at the end."""
        return {}

    def record(self, session: Session) -> None:
        self.writer = session.writer
        try:
            self._set_clock()
            self._check_server()
            self.listen(session)
        except (redis.ResponseError, redis.InvalidResponse) as error:
            # A full memory or a long script passes, and is just the kind of incident that is worth recording.
            if not isinstance(error, NoPermissionError):
                raise redis.ConnectionError(str(error).rpartition("caused error: ")[2]) from None
            raise OSError(
                f"Redis refused a command ({error}). docs/recording-redis.md lists those that recording needs"
            ) from None

    def finish(self, session: Session) -> None:
        if session.started is not None:
            self.writer.settings(time.time(), self.settings() | self.totals())
        self.redis.close()

    def update_settings(self) -> None:
        if time.monotonic() >= self._settings_due:
            began = time.monotonic()
            self.read_settings()
            self.writer.settings(time.time(), self.settings())
            # With thousands of workers, this still takes no more than a twentieth of the time.
            self._settings_due = time.monotonic() + max(SETTINGS_SECONDS, 20 * (time.monotonic() - began))

    def event(self, kind: str, uuid: str, timestamp: float, **fields: Any) -> None:
        self.writer.event({"type": f"task-{kind}", "uuid": uuid, "timestamp": round(timestamp, 6), **fields})

    def _set_clock(self) -> None:
        self.redis.ping()
        asked, (seconds, microseconds), answered = time.time(), self.redis.time(), time.time()
        server = seconds + microseconds / 1e6
        self.clock_offset = 0 if asked <= server <= answered else (asked + answered) / 2 - server

    def _check_server(self) -> None:
        with suppress(redis.ResponseError):
            if self.redis.info("cluster").get("cluster_enabled"):
                raise OSError("this is a node of a Redis Cluster, which cannot be recorded")
