"""A system's present workers and settings, in words and under its own names for them."""

from functools import cached_property
from typing import NamedTuple

import engine
from engine.explain.describe import describe_waiting
from engine.presets import Preset, preset
from engine.spec.policy import QueueRules
from engine.spec.scenario import Pool
from engine.units import show_time

MAX_ROWS = 20
# By label: the key of each setting that is shown for a job type.
OF_JOBS = {
    "Attempts": "retry.max_attempts",
    "Retry wait": "retry.base",
    "Timeout": "timeout",
    "Acknowledged": "delivery.ack",
    "Lease": "delivery.lease",
}
OF_POOLS = {"Workers": "workers", "Concurrency": "concurrency"}


class JobSettings(NamedTuple):
    name: str
    rules: QueueRules
    path: tuple[str, ...]  # Where a change to it goes in a policy.

    @property
    def values(self) -> list[str]:
        """In the order of OF_JOBS."""
        rules, lease = self.rules, self.rules.delivery.lease
        waiting = describe_waiting(rules) if rules.retry.max_attempts != 1 else ""
        return [
            str(rules.retry.max_attempts) if waiting else "1",
            waiting.removeprefix("waiting ") or "no retries",
            show_time(rules.timeout) if rules.timeout else "none",
            rules.delivery.ack,
            show_time(lease) if isinstance(lease, int | float) else "adaptive" if lease else "none",
        ]


class Today:
    """Of an experiment whose one policy is `today`."""

    def __init__(self, experiment: engine.Experiment) -> None:
        self.policy, self._scenario = experiment.policies[0], experiment.scenario
        self.system: Preset | None = preset(self.policy.preset) if self.policy.preset else None
        self.all_pools = self.policy.pools or self._scenario.pools

    @cached_property
    def jobs(self) -> list[JobSettings]:
        """As each job type meets them, so with its queue's and its own settings. Those that have any come first."""
        policy, queues = self.policy, {each.name: each.queue for each in self._scenario.job_types}
        names = list(dict.fromkeys([*policy.types, *queues]))
        if len(names) < 2 and not (policy.types or policy.queues):
            return [JobSettings("all jobs", policy, ())]
        queues = dict.fromkeys(names, "default") | queues | dict(policy.routes)
        return [JobSettings(name, policy.rules_for(queues[name], name), ("types", name)) for name in names[:MAX_ROWS]]

    @property
    def pools(self) -> list[tuple[Pool, bool]]:
        """Each with whether an autoscaler sets its size."""
        scaled = {each.pool for each in self.policy.autoscalers}
        return [(pool, bool(scaled & {None, pool.name})) for pool in self.all_pools[:MAX_ROWS]]

    @property
    def job_headings(self) -> list[tuple[str, str]]:
        return self._with_terms(OF_JOBS)

    @property
    def pool_headings(self) -> list[tuple[str, str]]:
        return self._with_terms(OF_POOLS)

    def _with_terms(self, keys: dict[str, str]) -> list[tuple[str, str]]:
        return [(label, self.system.terms.get(key, "") if self.system else "") for label, key in keys.items()]
