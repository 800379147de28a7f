"""One run of `record`: its deadline, its signals, and reconnecting. A `Recorder` does the listening."""

import argparse
import hashlib
import math
import secrets
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from queuelab_site.recording.addresses import redacted, shown
from queuelab_site.recording.writer import Writer

RECONNECT_SECONDS = (0.2, 0.5, 1, 2, 5)  # The last is repeated.
_WAKE_SECONDS = 0.05
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _print(message: str) -> None:
    with suppress(OSError):  # A terminal that has hung up must not stop a worker's events from being restored.
        print("".join(each if each.isprintable() else " " for each in message), file=sys.stderr, flush=True)


class Recorder(ABC):
    """One instance lives through every reconnection, so it can remember what it has seen."""

    # Those after which connecting again may help. Any other error ends the recording, and keeps the file.
    connection_errors: tuple[type[Exception], ...] = (ConnectionError, TimeoutError)

    def __init__(self, url: str, options: argparse.Namespace) -> None:
        """A ValueError is reported as a mistake in the address."""
        self.url, self.options = url, options
        self._secret = secrets.token_bytes(16)

    def pseudonym(self, *parts: object) -> str:
        """For an id that the application chose, which may hold an address or a name. The key is never stored."""
        return hashlib.blake2b(repr(parts).encode(), key=self._secret, digest_size=12).hexdigest()

    @abstractmethod
    def record(self, session: "Session") -> None:
        """Connect, and write until `session.is_over`. Call `session.connected()` each time that the system answers."""

    def finish(self, session: "Session") -> None:  # noqa: B027
        """Called once, however the recording ended, while the file is still open."""


class Session:
    def __init__(self, url: str, writer: Writer, seconds: float | None) -> None:
        self.writer, self.seconds = writer, seconds
        self.started: float | None = None  # When the system first answered.
        self._url = url
        self._deadline = math.inf
        self._is_stopped = False
        self._answered = 0.0
        self._failures = 0  # Since then.
        self._said: set[str] = set()

    @property
    def is_over(self) -> bool:
        return self._is_stopped or time.monotonic() >= self._deadline

    def stop(self) -> None:
        self._is_stopped = True

    def wait(self, seconds: float) -> None:
        """Sleep, but no longer than the recording lasts."""
        until = time.monotonic() + seconds
        while not self.is_over and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, _WAKE_SECONDS))

    def connected(self, complete_until: float | None = None, has_resumed: bool = False) -> None:
        """The system has just answered. The first call starts the clock; the first after a failure marks the gap.

        If the connection now fails, the gap starts at `complete_until`, which is the present unless given.
        `has_resumed` is for a system that has kept what happened while it could not be reached.
        """
        now = time.time()
        if self.started is None:
            self.started, self._deadline = now, time.monotonic() + (self.seconds or math.inf)
            self.writer.begin(now)
            _print(f"Recording {shown(self._url)} to {self.writer.path}. Ctrl-C ends it and keeps the file.")
        elif self._failures and has_resumed:
            self.say("Connected again, and reading on from where it stopped.", once=False)
        elif self._failures:
            self.writer.gap(self._answered, now)
            self.say("Connected again. The gap is marked.", once=False)
        self._answered, self._failures = complete_until or now, 0

    def say(self, message: str, once: bool = True) -> None:
        if not (once and message in self._said):
            self._said.add(message)
            _print(redacted(message, self._url))

    def run(self, recorder: Recorder) -> None:
        """Raises OSError if the system never answered."""
        with self._stopping_on_signals():
            try:
                self._listen(recorder)
            finally:
                ended = time.time()
                try:
                    recorder.finish(self)
                finally:
                    self._close(ended)

    def _listen(self, recorder: Recorder) -> None:
        while not self.is_over:
            try:
                return recorder.record(self)
            except recorder.connection_errors as error:
                if self.started is None:
                    raise OSError(redacted(f"cannot record {shown(self._url)}: {error}", self._url)) from None
                if not self._failures:
                    self.say(f"The connection is lost ({error}). Trying again.", once=False)
                self._failures += 1
                self.wait(RECONNECT_SECONDS[min(self._failures, len(RECONNECT_SECONDS)) - 1])

    def _close(self, ended: float) -> None:
        try:
            if self._failures:
                self.writer.gap(self._answered, ended)
            if self.writer.counts:
                self.writer.line("queuelab-end", timestamp=ended)
        finally:
            self.writer.close()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """A signal only sets a flag, so it cuts short neither a line nor the restoring of a worker's events."""
        before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
        for number, handler in before.items():
            if handler != signal.SIG_IGN or number == signal.SIGINT:  # Under nohup, a hang-up stays ignored.
                signal.signal(number, lambda *_: self.stop())
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
