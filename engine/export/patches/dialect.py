"""What a system needs in order to be patched."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from engine.export.settings import Change, Settings
from engine.export.target import Configuration
from engine.spec.policy import QueueRules
from engine.spec.scenario import Pool


@dataclass(frozen=True)
class Side:
    """The baseline or the new policy, as the system would run it. Both sides have the same tasks and queues."""

    configuration: Configuration
    queue_of_task: dict[str, str]
    queues: list[str]

    @cached_property
    def tasks(self) -> dict[str, QueueRules]:
        return {name: self.configuration.policy.rules_for(queue, name) for name, queue in self.queue_of_task.items()}

    @cached_property
    def of_queues(self) -> dict[str, QueueRules]:
        return {queue: self.configuration.policy.rules_for(queue) for queue in self.queues}

    @cached_property
    def pools(self) -> list[Pool]:
        """With no scenario, one stands for all the workers."""
        return list(self.configuration.fleet.pools) or [Pool()]

    def wanted(self, task: str) -> QueueRules:
        """As the policy has them, whether or not the system can."""
        return self.configuration.fleet.policy.rules_for(self.queue_of_task[task], task)

    def queues_of(self, pool: Pool) -> list[str]:
        """A pool that serves every queue keeps one that gets no more jobs, since some may still wait there."""
        return list(dict.fromkeys(pool.queues or self.queues))


@dataclass(frozen=True)
class Edit:
    """The changes, and the two sides that they lie between."""

    changes: list[Change]
    before: Side
    after: Side
    stand_in: str | None = None  # The name of the one task, where the sources gave none and it stands for them all.

    def touches(self, *keys: str) -> bool:
        return any(change.key in keys for change in self.changes)


@dataclass(frozen=True)
class Dialect:
    settings: Callable[[Side], Settings]
    write: Callable[[Edit], str]  # All but the pools' changes.
    notes: Callable[[Edit], Iterable[str]]
    cautions: Callable[[Edit], Iterable[str]] = field(default=lambda edit: ())
    pool_line: Callable[[Change], str] = field(default=lambda change: f"{change.key}: {change.new.text}")
    # For a setting whose change depends on what the baseline has of it.
    refine: Callable[[Iterable[Change]], Iterable[Change]] = field(default=lambda changes: changes)
