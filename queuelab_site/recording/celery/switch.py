"""`--enable-events`: turns task events on where they are off, and afterwards off again on only those workers."""

import shlex
from contextlib import suppress
from typing import Any

from engine.units import listed
from queuelab_site.recording.celery.broker import TIMEOUT_SECONDS, Broker
from queuelab_site.recording.session import Session


class EventSwitch:
    def __init__(self, broker: Broker, session: Session) -> None:
        self._broker, self._session = broker, session
        self._pids: dict[str, Any] = {}  # Of the workers that have been asked.
        self.unanswered: set[str] = set()
        self._turned_on: set[str] = set()
        # These are told too: a worker also says that it is offline when it reconnects, with its events still on.
        self.offline: set[str] = set()

    def turn_on(self, name: str, pid: Any) -> None:
        self.offline.discard(name)
        if name not in self._pids or self._pids[name] != pid:
            self._pids[name] = pid
            self._turned_on.discard(name)  # A worker that has restarted has its own setting again.
            self.unanswered.add(name)
            self._broker.ask("enable_events", [name])

    def on_reply(self, command: str, name: str, answer: Any) -> bool:
        """Whether its events were off, and are now on."""
        if command == "enable_events":
            self.unanswered.discard(name)
            if answer == {"ok": "task events enabled"}:
                self._turned_on.add(name)
                self._session.say(f"Turned on task events on {name}, until the recording ends.")
                return True
        elif command == "disable_events":
            self._turned_on.discard(name)
        return False

    def restore(self) -> None:
        if names := sorted(self._turned_on):
            with suppress(*self._broker.errors), self._broker.connect(self.on_reply):
                self._broker.ask("disable_events", names)
                self._broker.receive_until(lambda: self._turned_on <= self.offline, TIMEOUT_SECONDS)
            if restored := [name for name in names if name not in self._turned_on]:
                self._session.say(f"Turned task events off again on {listed(restored)}.")
        if left := sorted((self._turned_on | self.unanswered) - self.offline):
            self._session.say(
                f"{listed(left)} did not answer, so task events may still be on there. To turn them off: "
                f"celery -A YOUR_APP control disable_events --destination {shlex.quote(','.join(left))}"
            )
