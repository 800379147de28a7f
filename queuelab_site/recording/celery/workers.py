"""Keeps track of the workers by remote control, and writes each one's settings when they change."""

import hashlib
import math
import time
from dataclasses import dataclass, field
from typing import Any

from engine.importing.recorded.celery_settings import App, Offline, Worker
from queuelab_site.recording.celery import answers
from queuelab_site.recording.celery.broker import Broker
from queuelab_site.recording.celery.losses import LossDetector
from queuelab_site.recording.session import Session

POLL_SECONDS = (1, 2, 4, 8, 15)  # The last is repeated.
TASKS_SECONDS = 300  # Between two readings of a worker's tasks, which are the longest answer.
SILENT_SECONDS = 60  # After this a worker is taken to have died.
MAX_SCHEDULED = 2000  # A worker that may hold more tasks than this is not asked to list them.
MAX_PREFETCH_TRIES = 5
NEWCOMER_SECONDS, MAX_NEWCOMER_TRIES = 0.5, 10
_POLLED = ("stats", "active_queues")


@dataclass
class WorkerState:
    pid: Any = None
    heard: float = field(default_factory=time.time)
    counters: dict[str, float] = field(default_factory=dict)  # They only grow while its process lives.
    awaited: set[str] = field(default_factory=set)  # Commands.
    times_asked: int = 0  # As a newcomer.
    conf: dict[str, Any] | None = None
    pool: dict[str, Any] | None = None
    queues: dict[str, Any] | None = None
    app: str | None = None
    tasks_asked: float = 0
    silent_tasks: set[str] = field(default_factory=set)  # With `send_events = False`.
    prefetch_count: int = 0
    scheduled: int | None = None  # Until the next `stats`.
    prefetch_multiplier: int | None = None
    prefetch_tries: int = 0
    totals: dict[str, int] = field(default_factory=dict)  # How often it has started each task.
    first_totals: dict[str, int] | None = None
    online_at: float | None = None  # If it started during the recording.
    sends_events: bool = False
    retried: set[str] = field(default_factory=set)
    losses: LossDetector = field(default_factory=LossDetector)
    written: Worker | None = None

    def has_restarted(self, pid: Any, counters: dict[str, float]) -> bool:
        """In a container, it has the same pid as before."""
        return pid != self.pid or any(value < self.counters.get(key, 0) for key, value in counters.items())

    @property
    def events_off(self) -> bool:
        """Celery cannot be asked this: `-E` is in no answer. So it shows only once the worker has run a task."""
        before = self.totals if self.first_totals is None else self.first_totals
        ran = {name for name, total in self.totals.items() if total > before.get(name, 0)}
        return not self.sends_events and bool(ran - self.silent_tasks)


class Workers:
    def __init__(self, broker: Broker, session: Session) -> None:
        self._broker, self._session = broker, session
        self.states: dict[str, WorkerState] = {}
        self._apps: set[str] = set()
        self._polls, self._next_poll = 0, 0.0
        self._next_newcomers = 0.0
        self.have_answered = False

    def heard(self, name: str, pid: Any, **counters: float) -> WorkerState:
        state = self.states.get(name)
        if state is None or (state.has_restarted(pid, counters) and name not in self._broker.shared_names):
            self.gone(name, state.heard if state else 0)
            state = self.states[name] = WorkerState(pid)
        state.counters |= counters
        state.heard = time.time()
        return state

    def gone(self, name: str, timestamp: float) -> None:
        if (state := self.states.pop(name, None)) and state.written:
            self._session.writer.settings(timestamp, Offline(offline=name).model_dump())

    def events_turned_on(self, name: str) -> None:
        if state := self.states.get(name):
            if state.online_at and state.totals:  # It was at work before it could be told.
                self._session.writer.gap(state.online_at, time.time())
            state.first_totals = None

    def reconnected(self) -> None:
        """The answers that were on their way are lost, and so is the count of events."""
        self._polls, self._next_poll = 0, 0
        for state in self.states.values():
            state.heard, state.losses, state.scheduled, state.tasks_asked = time.time(), LossDetector(), None, 0
            state.awaited.clear()

    @property
    def is_poll_due(self) -> bool:
        return time.monotonic() >= self._next_poll

    @property
    def is_waiting(self) -> bool:
        return any(state.awaited for state in self.states.values())

    def poll(self) -> None:
        self._next_poll = time.monotonic() + POLL_SECONDS[min(self._polls, len(POLL_SECONDS) - 1)]
        self._polls += 1
        for name, state in list(self.states.items()):
            if time.time() - state.heard > SILENT_SECONDS:
                self.gone(name, state.heard)
        for state in self.states.values():
            state.tasks_asked = 0 if "registered" in state.awaited else state.tasks_asked
            state.awaited = set(_POLLED)  # Whatever is still unanswered is asked again.
        for command in _POLLED:
            self._broker.ask(command)

    def ask_newcomers(self) -> None:
        """A worker sends its first events before it listens to remote control, so it is asked a few times."""
        if time.monotonic() >= self._next_newcomers:
            self._next_newcomers = time.monotonic() + NEWCOMER_SECONDS
            for name, state in self.states.items():
                if state.pool is None and state.times_asked < MAX_NEWCOMER_TRIES:
                    state.times_asked += 1
                    for command in _POLLED:
                        self._ask(name, command)

    def _ask(self, name: str, command: str, **arguments: Any) -> None:
        self.states[name].awaited.add(command)
        self._broker.ask(command, [name], **arguments)

    def on_reply(self, command: str, name: str, answer: Any) -> None:
        try:
            state = self.states.get(name)
            if command == "stats":
                state = self.heard(name, answer["pid"], uptime=answer.get("uptime", 0))
            if state:
                self.have_answered = True
                state.awaited.discard(command)
                self._read(command, name, state, answer)
                self._write(name, state)
        except (LookupError, TypeError, ValueError, AttributeError):
            self._session.say(f"The answer of {name} to `{command}` was not understood, so it is left out.")

    def _read(self, command: str, name: str, state: WorkerState, answer: Any) -> None:
        if command == "stats":
            state.pool = answers.pool_settings(answer)
            state.totals = {task: int(total) for task, total in answer["total"].items()}
            if state.first_totals is None:
                state.first_totals = state.totals
            born = time.time() - answer.get("uptime", math.inf)
            if state.online_at is None and born > (self._session.started or 0):
                state.online_at = born  # It sends no heartbeats.
            self._measure_prefetch(name, state, answer["prefetch_count"])
            if state.conf is None and "conf" not in state.awaited:
                self._ask(name, "conf")
            if time.time() - state.tasks_asked > TASKS_SECONDS:
                state.tasks_asked = time.time()
                self._ask(name, "registered", taskinfoitems=answers.TASK_ATTRIBUTES, builtins=True)
        elif command == "conf":
            state.conf = answers.app_settings(answer)
        elif command == "active_queues":
            state.queues = answers.queue_settings(answer)
        elif command == "scheduled":
            state.scheduled = len(answer)
        elif command == "registered":
            tasks = answers.tasks(answer, state.conf["routes"] if state.conf else {})
            state.app = hashlib.sha256(repr(tasks).encode()).hexdigest()[:12]
            state.silent_tasks = {each for each, task in tasks.items() if not task.send_events}
            if state.app not in self._apps:
                self._apps.add(state.app)
                app = App(app=state.app, tasks=tasks)
                self._session.writer.settings(time.time(), app.model_dump(exclude_defaults=True))

    def _measure_prefetch(self, name: str, state: WorkerState, count: int) -> None:
        """`--prefetch-multiplier` is in no answer. The count is slots × that, plus one for each task held for later."""
        assert state.pool
        slots = state.pool["concurrency"]
        scheduled, is_steady = state.scheduled, count == state.prefetch_count
        state.scheduled, state.prefetch_count = None, count
        if state.prefetch_multiplier is not None:
            return
        if count in (0, slots):
            state.prefetch_multiplier = count // slots
        elif scheduled is not None and is_steady and count > scheduled and (count - scheduled) % slots == 0:
            state.prefetch_multiplier = (count - scheduled) // slots
        elif count <= MAX_SCHEDULED and state.prefetch_tries < MAX_PREFETCH_TRIES and "scheduled" not in state.awaited:
            state.prefetch_tries += 1
            self._ask(name, "scheduled")
            self._ask(name, "stats")

    def _write(self, name: str, state: WorkerState) -> None:
        if state.awaited or not (state.conf and state.pool and state.queues and state.app):
            return
        fields: dict[str, Any] = state.conf | state.pool | state.queues | {"worker": name, "app": state.app}
        fields["transport"] = fields["transport"] | {"quorum_queues": fields["quorum_queues"]}
        fields["disable_prefetch"] &= fields["transport"]["driver"] == "redis"
        if state.prefetch_multiplier is None:
            most = max(1, state.prefetch_count // fields["concurrency"])
            fields |= {"prefetch_multiplier": min(fields["prefetch_multiplier"], most), "is_prefetch_measured": False}
        else:
            fields["prefetch_multiplier"] = state.prefetch_multiplier
        fields["is_name_shared"] = name in self._broker.shared_names
        worker = Worker.model_validate(fields | {"events_off": state.events_off, "retried": sorted(state.retried)})
        if worker != state.written:
            state.written = worker
            self._session.writer.settings(time.time(), worker.model_dump(exclude_defaults=True))
