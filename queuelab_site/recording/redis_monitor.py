"""Following every command that Redis runs, with MONITOR, for the systems that publish no events."""

import argparse
import math
import re
import secrets
import signal
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import redis

from queuelab_site.recording.redis_recorder import SETTINGS_SECONDS, RedisRecorder
from queuelab_site.recording.session import Session

# Redis holds in its own memory whatever a monitor has not read, with no limit. So one that lags must hang up.
MAX_LAG_SECONDS = 10
_TICK_SECONDS = 0.1
_LINE = re.compile(rb'(\d+\.\d+) \[(\d+) (.*?)\] "(\w+)" "')
_ARGUMENT = re.compile(rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"')


class Command(NamedTuple):
    time: float
    client: bytes  # Its address and port, or b"lua".
    arguments: list[bytes]


Handler = Callable[[Command], None]


def _unescaped(argument: bytes) -> bytes:
    return argument.decode("unicode_escape").encode("latin-1") if b"\\" in argument else argument


@contextmanager
def _never_suspended() -> Iterator[None]:
    """Ctrl-Z would leave the connection open and unread."""
    if not hasattr(signal, "SIGTSTP"):
        yield
        return
    before = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, before)


class MonitorRecorder(RedisRecorder):
    warm_up_seconds = 0.0  # How long it must listen before it can follow every job.
    without_monitor: str  # What the user can do where the command is refused.

    def __init__(self, url: str, options: argparse.Namespace) -> None:
        super().__init__(url, options)
        self.is_refused = False
        self.now = 0.0  # The time of the last command that was read.
        self.since: float | None = None  # When this connection's part of the recording began.
        self._marker = f"queuelab-{secrets.token_hex(8)}".encode()
        self._replies: deque[Callable[[], None]] = deque()

    @abstractmethod
    def handlers(self) -> dict[bytes, Handler]:
        """By the command's name in lower case. It is called for each new connection."""

    @abstractmethod
    def sample_jobs(self) -> None:
        """Without MONITOR: learn the options of each type from a few stored jobs."""

    def tick(self) -> None:
        """Called several times a second."""

    def begin(self) -> None:
        """The warm-up is over."""

    def ask(self, commands: Sequence[Sequence[Any]], then: Callable[[list[Any]], None]) -> None:
        """Read atomically. `then` gets the replies once every command that Redis ran before them has been handled."""
        pipeline = self.redis.pipeline(transaction=bool(commands))
        for command in (*commands, ("ECHO", self._marker)):
            pipeline.execute_command(*command)
        replies = pipeline.execute()[:-1]
        self._replies.append(lambda: then(replies))

    def listen(self, session: Session) -> None:
        with suppress(redis.ResponseError):
            if self.redis.info("replication").get("role") == "slave":
                raise OSError("this Redis is a replica, which does not see the workers' commands; give the primary")
        self._replies.clear()
        self.since, self.now = None, time.time()
        handlers = self.handlers() | {b"echo": self._on_marker}  # It can take seconds, in which commands would pile up.
        connection = self.redis.connection_pool.make_connection()
        try:
            connection.send_command("MONITOR")
            try:
                connection.read_response()
            except redis.ResponseError as error:
                if self.started < math.inf or str(error).startswith("BUSY"):  # A gap, which may end.
                    raise redis.ConnectionError(str(error)) from None
                self._read_only_settings(session, error)
            else:
                with _never_suspended():
                    self._follow(session, connection, handlers)
        finally:
            connection.disconnect()

    def _read_only_settings(self, session: Session, refusal: Exception) -> None:
        self.is_refused = True
        session.say(f"Redis refuses MONITOR ({refusal}), so only settings are recorded. {self.without_monitor}")
        while not session.is_over:
            self.sample_jobs()
            session.connected()
            self.update_settings()
            session.wait(SETTINGS_SECONDS)

    def _follow(self, session: Session, connection: Any, handlers: dict[bytes, Handler]) -> None:
        self.is_refused, self.now = False, time.time()
        warm = math.inf if self.warm_up_seconds else self.now

        def on_echo(_: list[Any]) -> None:
            """The warm-up counts from the answers to the first tick, however long those took to read."""
            nonlocal warm
            warm = min(warm, self.now + self.warm_up_seconds)

        while not session.is_over:
            if self.since is None and self.now >= warm:
                session.connected()
                self.since = time.time()
                self.started = min(self.started, self.since)
                self.begin()
            elif self.since is not None:
                session.connected(complete_until=self.now)
                self.update_settings()
            self.tick()
            self.ask([], on_echo)  # Its echo shows that a quiet connection is alive.
            self._read(connection, handlers)
        if self.since is not None:
            drained: list[Any] = []
            self.ask([], drained.append)
            while not drained:
                self._read(connection, handlers)

    def _read(self, connection: Any, handlers: dict[bytes, Handler]) -> None:
        """Handle commands for one tick."""
        database = int(connection.db)
        until = time.monotonic() + _TICK_SECONDS
        while (left := until - time.monotonic()) > 0 and connection.can_read(left):
            line = connection.read_response(disable_decoding=True)
            if (head := _LINE.match(line)) is None:
                continue
            self.now = float(head[1]) + self.clock_offset
            if (handler := handlers.get(head[4].lower())) and int(head[2]) == database:
                handler(Command(self.now, head[3], [*map(_unescaped, _ARGUMENT.findall(line, head.end() - 1))]))
        if time.time() - self.now > MAX_LAG_SECONDS:
            raise redis.TimeoutError(f"the recorder fell {MAX_LAG_SECONDS} s behind Redis, and hung up to spare it")

    def _on_marker(self, command: Command) -> None:
        if command.arguments[0] == self._marker and self._replies:
            self._replies.popleft()()
