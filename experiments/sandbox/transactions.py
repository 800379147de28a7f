"""Everyone who looks at a sandbox or acts on it does so in a transaction, so that all see one order of events.

Transactions are optimistic: one commits by writing the clock and its actions, but only if nobody else has written since
it began. So an action is always later than anything that has been shown, and two consumers cannot both be given the
same ready job. The simulation runs outside any database transaction, as SQLite has one lock for all its writers: only
the retry after a lost race holds that lock while it works.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar
from uuid import UUID

from django.contrib.auth.models import User
from django.db import connection, transaction
from django.shortcuts import get_object_or_404
from django.utils import timezone

from engine.replay import Replay
from engine.units import show_time
from experiments.models import Sandbox, SandboxAction
from experiments.sandbox import limits
from experiments.sandbox.action_log import ActionLog

Answer = TypeVar("Answer")
KEPT_IN_MEMORY = 16
DRAWN_AHEAD_US = 60_000_000


class ConflictError(Exception):
    """The request is well formed, but does not fit the sandbox as it is now."""


@dataclass
class Simulation:
    """An action log, and the engine's run of it, which is made when first needed."""

    action_log: ActionLog
    _run: Replay | None = None
    _drawn_until_us: int = -1

    def at(self, time_us: int) -> Replay:
        if self._run is None or time_us > self._drawn_until_us:
            self._drawn_until_us = min(time_us + time_us // 10 + DRAWN_AHEAD_US, self.action_log.length_us)
            self._run = self.action_log.run(self._drawn_until_us)
        self._run.seek(time_us)
        return self._run


@dataclass
class SandboxCache:
    """What this process keeps of a sandbox. It only saves work: the database decides."""

    changed: threading.Condition = field(default_factory=threading.Condition)
    simulation: Simulation | None = None
    resets: int = 0

    def up_to_date(self, sandbox: Sandbox) -> Simulation:
        if (
            not self.simulation
            or self.resets != sandbox.resets
            or self.simulation.action_log.count > sandbox.action_count
        ):
            self.simulation, self.resets = (
                Simulation(ActionLog.of(sandbox.definition, sandbox.length_us)),
                sandbox.resets,
            )
        action_log = self.simulation.action_log
        if action_log.count < sandbox.action_count:
            new = sandbox.actions.filter(number__gte=action_log.count, number__lt=sandbox.action_count)
            lines = list(new.values_list("at_us", "kind", "keys"))
            if Sandbox.objects.filter(pk=sandbox.pk, resets=sandbox.resets).exists():
                self.simulation = Simulation(action_log.followed_by(lines))
        return self.simulation


@lru_cache(maxsize=KEPT_IN_MEMORY)
def cache_of(sandbox_id: UUID) -> SandboxCache:
    return SandboxCache()


class SandboxTransaction:
    """The sandbox at one instant, `now_us`. Each action moves that on by a microsecond."""

    def __init__(self, sandbox: Sandbox, cache: SandboxCache, user: User | None) -> None:
        self.sandbox, self._memory, self._user = sandbox, cache, user
        self._moment = max(timezone.now(), sandbox.clock_read_at)
        self.now_us = sandbox.clock_at(self._moment)
        self.simulation = cache.up_to_date(sandbox)
        self.changes: dict[str, Any] = {}  # To the sandbox's row.
        self._actions: list[SandboxAction] = []

    @property
    def action_log(self) -> ActionLog:
        return self.simulation.action_log

    @property
    def run(self) -> Replay:
        """The engine, just after this instant."""
        if self.sandbox.is_outdated:
            raise ConflictError(self.why_closed())
        return self.simulation.at(self.now_us)

    def why_closed(self, actions: int = 1) -> str:
        """Why so many more actions would be refused. Empty if they would not."""
        if self.sandbox.is_outdated:
            return (
                "It was made with another version of the engine, which may not give the same past. "
                "Run it again as a new sandbox, from its page or with POST /rerun, or reset it."
            )
        if self.now_us + actions > self.action_log.length_us:
            cause = f"Its clock has reached its limit of {show_time(self.action_log.length_us / 1e6)}"
        elif reason := self.run.stop_reason:
            cause = f"The engine stopped because {reason}"
        elif self.action_log.count + actions > limits.MAX_ACTIONS:
            cause = f"The limit is {limits.MAX_ACTIONS:,} actions in a sandbox"
        else:
            return ""
        return f"{cause}. Reset the sandbox to go on; to keep what was done, save it as a scenario first."

    def add(self, *actions: SandboxAction) -> None:
        if why := self.why_closed(len(actions)):
            raise ConflictError(why)
        for number, action in enumerate(actions, self.action_log.count):
            self.now_us += 1
            action.sandbox, action.author, action.number, action.at_us = self.sandbox, self._user, number, self.now_us
        self._actions += actions
        self.simulation = Simulation(
            self.action_log.followed_by((each.at_us, each.kind, each.keys) for each in actions)
        )

    @contextmanager
    def trial(self) -> Iterator[Callable[[], None]]:
        """What is added within is taken back, unless the function that this gives is called."""
        before, kept = (self.now_us, self.simulation, self._actions.copy()), list[bool]()
        yield lambda: kept.append(True)
        if not kept:
            self.now_us, self.simulation, self._actions = before

    def end(self) -> bool:
        """False if someone else has written first."""
        sandbox = self.sandbox
        unchanged = Sandbox.objects.filter(pk=sandbox.pk, version=sandbox.version)
        if self.now_us == sandbox.clock_us and not self.changes:
            return unchanged.exists()
        values = {"clock_us": self.now_us, "clock_read_at": self._moment, "action_count": self.action_log.count}
        values |= self.changes | {"version": sandbox.version + 1}
        with transaction.atomic():
            if not unchanged.update(**values):
                return False
            SandboxAction.objects.bulk_create(self._actions)
        vars(sandbox).update(values)
        return True

    @property
    def has_acted(self) -> bool:
        return bool(self._actions or self.changes)


def transact(sandbox_id: UUID, work: Callable[[SandboxTransaction], Answer], user: User | None = None) -> Answer:
    """`work` may be called twice, and must have no effect but on its transaction. Only one with a `user` may act."""
    cache = cache_of(sandbox_id)

    def attempt(locked: bool) -> tuple[SandboxTransaction, Answer, bool]:
        sandbox = get_object_or_404(Sandbox.objects.select_for_update() if locked else Sandbox.objects, pk=sandbox_id)
        if user:
            sandbox.check_can_change(user)
        txn = SandboxTransaction(sandbox, cache, user)
        answer = work(txn)
        return txn, answer, txn.end()

    with cache.changed, durably(user is not None):
        txn, answer, ended = attempt(locked=False)
        if not ended:
            with transaction.atomic():
                txn, answer, _ = attempt(locked=True)
        if txn.has_acted:
            cache.simulation = txn.simulation
            cache.changed.notify()  # If that long poll takes a job, it wakes the next.
    return answer


def peek(sandbox_id: UUID, question: Callable[[SandboxTransaction], Answer]) -> Answer:
    """Ask without writing the clock. The answer may be undone by an action, so it must never be shown."""
    cache = cache_of(sandbox_id)
    with cache.changed:
        return question(SandboxTransaction(get_object_or_404(Sandbox, pk=sandbox_id), cache, None))


@contextmanager
def durably(wanted: bool = True) -> Iterator[None]:
    """Commits within wait for the disk. PostgreSQL's always do; SQLite's otherwise outlive only the process."""
    if not wanted or connection.vendor != "sqlite" or connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA synchronous").fetchone()
        cursor.execute("PRAGMA synchronous=FULL")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA synchronous={usual:d}")
