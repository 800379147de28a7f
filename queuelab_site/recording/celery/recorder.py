"""Writes Celery's events as they come, and says what is missing from them."""

import argparse
import math
import time
from contextlib import suppress
from typing import Any

from engine.units import listed
from queuelab_site.recording.celery.broker import Broker
from queuelab_site.recording.celery.events import TASK_EVENTS, EventReader
from queuelab_site.recording.celery.switch import EventSwitch
from queuelab_site.recording.celery.workers import Workers
from queuelab_site.recording.session import Recorder, Session

LAST_ANSWERS_SECONDS = 3  # How long the end waits for answers and events that are on their way.
PATIENCE_SECONDS = 5  # Before it says that something has not come.


class _OutOfTimeError(Exception):
    """Leaves kombu's loop, which goes on for as long as events come faster than they are read."""


class CeleryRecorder(Recorder):
    def __init__(self, url: str, options: argparse.Namespace) -> None:
        super().__init__(url, options)
        self._broker = Broker(url, options.prefix, self._on_unreadable)
        self.connection_errors = self._broker.errors
        self._events = EventReader(self.pseudonym)
        self._has_begun = False
        self._complete_until = 0.0  # The time of the last event that was read.
        self._over_at = math.inf
        self._sent: set[str] = set()  # Names of tasks.
        self._received: set[str] = set()
        self._is_unreadable = False

    def record(self, session: Session) -> None:
        if not self._has_begun:
            self._has_begun, self._session = True, session
            self._workers, self._switch = Workers(self._broker, session), EventSwitch(self._broker, session)
        self._workers.reconnected()
        self._switch.reconnected()
        self._is_connected = False
        with suppress(_OutOfTimeError), self._broker.connect(self._on_reply, self._on_event):
            self._broker.receive(0.01)  # On Redis, this is what subscribes.
            self._connected(time.time())
            while not session.is_over:
                if self._workers.is_poll_due:
                    self._say_what_is_missing(time.time() - (session.started or 0) > PATIENCE_SECONDS)
                    self._workers.poll()
                self._workers.ask_newcomers()
                self._broker.receive(0.05)
            self._wind_down()

    def _connected(self, complete_until: float) -> None:
        self._complete_until, self._is_connected = complete_until, True
        self._session.connected(complete_until)

    def _wind_down(self) -> None:
        self._over_at = min(self._over_at, time.time())
        self._workers.poll()
        while self._complete_until < self._over_at and self._broker.receive(0.05):
            pass
        self._broker.receive_until(
            lambda: self._workers.have_answered and not (self._workers.is_waiting or self._switch.unanswered),
            LAST_ANSWERS_SECONDS,
        )

    def finish(self, session: Session) -> None:
        if self._has_begun:
            self._switch.restore()
        if session.started:
            self._say_what_is_missing(True)
            if self._sent and (unsent := sorted(self._received - self._sent)):
                session.say(f"No task-sent event came for {listed(unsent)}, so their wait in the broker is not known.")

    def _on_reply(self, command: str, name: str, answer: Any) -> None:
        if command == "enable_events":
            if self._switch.on_reply(command, name, answer):
                self._workers.events_turned_on(name)
            return
        # Only a worker whose answers can be read is switched, since only its answer tells whether to switch it back.
        if command == "stats" and self.options.enable_events and not self._session.is_over and isinstance(answer, dict):
            uptime = answer.get("uptime")
            self._switch.turn_on(name, answer.get("pid"), uptime if isinstance(uptime, int) else math.inf)
        self._workers.on_reply(command, name, answer)

    def _on_event(self, event: dict[str, Any]) -> None:
        now, kind, timestamp = time.time(), event.get("type"), event.get("timestamp")
        if not (isinstance(kind, str) and isinstance(timestamp, float | int)):
            return
        self._connected(min(now, timestamp) if self._is_connected else now)
        if line := self._events.line(event):
            self._session.writer.event(line | {"local_received": now})
        with suppress(KeyError, TypeError):  # Anyone can publish an event, with any fields.
            self._follow(kind, event)
        if self._session.is_over:
            self._over_at = min(self._over_at, now)
            if now > self._over_at + LAST_ANSWERS_SECONDS:
                if self._complete_until < self._over_at:
                    self._session.writer.gap(self._complete_until, now)
                raise _OutOfTimeError

    def _follow(self, kind: str, event: dict[str, Any]) -> None:
        name = event["hostname"]
        if kind == "task-sent":
            self._sent.add(event["name"])
        elif kind == "worker-offline":
            self._workers.gone(name, time.time())
            self._switch.offline.add(name)
        elif kind in TASK_EVENTS:
            state = self._workers.heard(name, event["pid"])
            state.sends_events = True
            if kind == "task-started":
                state.losses.started(event["clock"])
            elif kind == "task-received":
                self._received.add(event["name"])
                if event["retries"]:
                    state.retried.add(event["name"])
        elif kind in ("worker-online", "worker-heartbeat"):
            state = self._workers.heard(name, event["pid"], processed=event["processed"])
            self._switch.offline.discard(name)
            if kind == "worker-online":
                state.online_at = event["timestamp"]
            if state.sends_events and not state.silent_tasks and name not in self._broker.shared_names:
                lost = state.losses.heartbeat(event["timestamp"], event["clock"], event["processed"])
                if lost:
                    self._session.writer.gap(*lost)
                    self._session.say(f"Some events of {name} were lost on the way. The gaps are marked.")

    def _on_unreadable(self, content_type: str) -> None:
        self._is_unreadable = True
        self._session.say(
            f"Some messages are {content_type}, and are left out: only JSON is read. Events follow the application's "
            "event_serializer, and workers' settings its task_serializer."
        )

    def _say_what_is_missing(self, has_waited: bool) -> None:
        say = self._session.say
        if silent := sorted(name for name, state in self._workers.states.items() if state.events_off):
            remedy = (
                "Restart it with -E" if self.options.enable_events else "Add --enable-events, or restart it with -E"
            )
            say(f"Task events are off on {listed(silent)}, so its jobs are not recorded. {remedy}.")
        for name in sorted(self._broker.shared_names):
            say(f"Several workers are named {name}, so they count as one. Give each a name of its own with -n.")
        if has_waited and not (self._workers.have_answered or self._is_unreadable):
            say(
                "No worker answers, so no settings are recorded. Check the address, with its database or virtual "
                "host, and --prefix if the application sets global_keyprefix."
            )
        if has_waited and self._received and not self._sent:
            say(
                "No task-sent events are coming, so jobs are seen only once a worker has fetched them: their queues, "
                "the backlog and the waits in the broker are not recorded. Set task_send_sent_event = True wherever "
                "tasks are sent."
            )
