"""`--enable-events`: turns task events on where they are off, and afterwards off again on only those workers."""

import math
import shlex
import time
from typing import Any, NamedTuple

from engine.units import listed
from queuelab_site.recording.celery.broker import Broker
from queuelab_site.recording.session import Session

RESTORE_SECONDS = 20  # Time for a broker that has restarted to come back, and its workers after it.
_RETRY_SECONDS = 1


class _Sighting(NamedTuple):
    pid: Any
    uptime: float
    time: float


class EventSwitch:
    def __init__(self, broker: Broker, session: Session) -> None:
        self._broker, self._session = broker, session
        self._seen: dict[str, _Sighting] = {}  # The workers that have been asked.
        self.unanswered: set[str] = set()
        self._doubtful: set[str] = set()  # Their answer may have been lost with the connection.
        self._turned_on: dict[str, float] = {}  # When.
        # These are told too: a worker also says that it is offline when it reconnects, with its events still on.
        self.offline: set[str] = set()

    def turn_on(self, name: str, pid: Any, uptime: float) -> None:
        """Asks each process once. One that restarts in its container has the same name and the same pid."""
        self.offline.discard(name)
        before, now = self._seen.get(name), time.time()
        self._seen[name], born = _Sighting(pid, uptime, now), now - uptime
        is_another = before is None or before.pid != pid or uptime < before.uptime
        if is_another and born > self._turned_on.get(name, math.inf) and name not in self._broker.shared_names:
            del self._turned_on[name]  # A worker that has restarted has its own setting again.
        if is_another or (before and born > before.time):
            self.unanswered.add(name)
            self._broker.ask("enable_events", [name])

    def reconnected(self) -> None:
        self._doubtful |= self.unanswered
        for name in self.unanswered:
            del self._seen[name]
        self.unanswered.clear()

    def on_reply(self, command: str, name: str, answer: Any) -> bool:
        """Whether its events were off, and are now on."""
        if command == "enable_events":
            self.unanswered.discard(name)
            if answer == {"ok": "task events enabled"}:
                self._turned_on[name] = time.time()
                self._doubtful.discard(name)
                self._session.say(f"Turned on task events on {name}, until the recording ends.")
                return True
        elif command == "disable_events":
            self._turned_on.pop(name, None)
        return False

    def restore(self) -> None:
        names, deadline = sorted(self._turned_on), time.monotonic() + RESTORE_SECONDS
        while self._turned_on and time.monotonic() < deadline:
            try:
                with self._broker.connect(self.on_reply):
                    self._turn_off(deadline)
                break
            except self._broker.errors:
                self._session.say(f"Trying for {RESTORE_SECONDS} s to reach the broker, to turn task events off again.")
                time.sleep(_RETRY_SECONDS)
        if restored := [name for name in names if name not in self._turned_on]:
            self._session.say(f"Turned task events off again on {listed(restored)}.")
        if left := sorted((self._turned_on.keys() | self.unanswered | self._doubtful) - self.offline):
            self._session.say(
                f"{listed(left)} did not answer, so task events may still be on there. To turn them off: "
                f"celery -A YOUR_APP control disable_events --destination {shlex.quote(','.join(left))}"
            )

    def _turn_off(self, deadline: float) -> None:
        """Again and again, since a worker that is still reconnecting does not get the command."""

        def is_done() -> bool:
            return self._turned_on.keys() <= self.offline

        while time.monotonic() < deadline:
            self._broker.ask("disable_events", sorted(self._turned_on))
            self._broker.receive_until(is_done, _RETRY_SECONDS)
            if is_done():
                return
