"""What a target of export is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from engine.export.fleet import Fleet, Section
from engine.presets import PresetName
from engine.spec.policy import Policy, QueueRules

Data = dict[str, Any]
RETRY_QUEUE_NOTE = "In its retry queue a job keeps its own settings. In the simulation it takes that queue's."


class Wish(NamedTuple):
    """Rules to come as near to as possible, and the queue that they are for."""

    rules: QueueRules
    queue: str
    has_own_limit: bool = False


@dataclass(frozen=True)
class Configuration:
    """A policy that the target can express, and the fleet that it is for."""

    policy: Policy
    fleet: Fleet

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
    type_keys: tuple[str, ...] = ()  # The keys and tables in which a job type can differ from its queue.
    fit_weights: Callable[[dict[str, float]], dict[str, float]] = field(default=lambda weights: {})
    fit_platform: Callable[[Policy], Data] = field(default=lambda policy: {})
    # Where a worker is a command: that command, and for each pool the options that make a worker one of it.
    command: str = ""
    worker_options: Callable[[Configuration], dict[str, list[str]]] = field(default=lambda configuration: {})


def each_alone(fit_one: Callable[[QueueRules, int], Data]) -> Fit:
    """For a system whose queues share no setting. `fit_one` is also told how many workers serve the queue."""
    return lambda wishes, fleet: [fit_one(wish.rules, fleet.workers_of(wish.queue)) for wish in wishes]
