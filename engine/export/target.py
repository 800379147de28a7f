"""What a target of export is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from engine.export.backoffs import same_waits
from engine.export.fleet import Fleet, Section
from engine.presets import PresetName
from engine.spec.policy import Policy, QueueRules
from engine.spec.retry import BACKOFF_KEYS
from engine.spec.scenario import Pool

Data = dict[str, Any]
RETRY_QUEUE_NOTE = "In its retry queue a job keeps its own settings. In the simulation it takes that queue's."


class Wish(NamedTuple):
    """Rules to come as near to as possible, and the queue that they are for."""

    rules: QueueRules
    queue: str
    has_own_limit: bool = False


@dataclass(frozen=True)
class Configuration:
    """A policy that the target can express, and the fleet that it is for.

    With `defaults`, the system's own, it leaves out what the policy did not decide.
    """

    policy: Policy
    fleet: Fleet
    defaults: QueueRules | None = None

    def decides(self, section: Section | None, *keys: str) -> bool:
        """Whether the policy has one of these keys written, or needs another value than the system's default."""
        if self.defaults is None:
            return True
        wanted = self.fleet.policy
        rules = self.policy if section is None else self.rules[section]
        layers = [
            wanted,
            section and wanted.queues.get(section.queue),
            section and wanted.types.get(section.job_type or ""),
        ]
        if any(_is_written(layer, key) for layer in layers for key in keys):
            return True
        if BACKOFF_KEYS.issuperset(key.removeprefix("retry.") for key in keys):
            return not same_waits(rules.retry, self.defaults.retry)
        return any(attrgetter(key)(rules) != attrgetter(key)(self.defaults) for key in keys)

    def decides_waits(self, section: Section) -> bool:
        return self.decides(section, *(f"retry.{key}" for key in BACKOFF_KEYS))

    def decides_slots(self, pool: Pool) -> bool:
        return self.defaults is None or "concurrency" in pool.model_fields_set

    def decides_queues(self, pool: Pool) -> bool:
        return self.defaults is None or pool.queues is not None or self.fleet.queues != ["default"]

    def concurrency_of(self, queue: str) -> int | None:
        """The slots of each worker that serves it, if they were decided and all agree."""
        is_decided = any(map(self.decides_slots, self.fleet.pools_of(queue)))
        return self.fleet.concurrency_of(queue) if is_decided else None

    @cached_property
    def rules(self) -> dict[Section, QueueRules]:
        sections = self.fleet.sections_of(self.policy)
        return {each: self.policy.rules_for(each.queue, each.job_type) for each in sections}

    @cached_property
    def of_queues(self) -> dict[Section, QueueRules]:
        return {section: rules for section, rules in self.rules.items() if section.job_type is None}

    @cached_property
    def _of_types(self) -> dict[str, dict[Section, QueueRules]]:
        found: dict[str, dict[Section, QueueRules]] = {}
        for section, rules in self.rules.items():
            if section.job_type is not None:
                found.setdefault(section.queue, {})[section] = rules
        return found

    def of_types_in(self, queue: str) -> dict[Section, QueueRules]:
        return self._of_types.get(queue, {})


def _is_written(table: Any, key: str) -> bool:
    for part in key.split("."):
        if table is None or part not in table.model_fields_set:
            return False
        table = getattr(table, part)
    return True


Fit = Callable[[Sequence[Wish], Fleet], list[Data]]


@dataclass(frozen=True)
class Target:
    name: PresetName
    version: str
    file_name: str
    comment: str
    # For each wish, the nearest values of the keys that can be configured. The others are as its preset has them.
    # The first wish is the policy's own.
    fit: Fit
    write: Callable[[Configuration], str]
    notes: Callable[[Configuration], Iterable[str]]
    reasons: dict[str, str]  # Why a key, or any key in a table, may have to change.
    cautions: Callable[[Configuration], Iterable[str]] = field(default=lambda configuration: ())
    type_keys: tuple[str, ...] = ()  # The keys and tables in which a job type can differ from its queue.
    fit_weights: Callable[[dict[str, float]], dict[str, float]] = field(default=lambda weights: {})
    fit_platform: Callable[[Policy], Data] = field(default=lambda policy: {})
    # Where a worker is a command: that command, and for each pool the options that make a worker one of it.
    command: str = ""
    worker_options: Callable[[Configuration], dict[str, list[str]]] = field(default=lambda configuration: {})


def each_alone(fit_one: Callable[[QueueRules, int], Data]) -> Fit:
    """For a system whose queues share no setting. `fit_one` is also told how many workers serve the queue."""
    return lambda wishes, fleet: [fit_one(wish.rules, fleet.workers_of(wish.queue)) for wish in wishes]
