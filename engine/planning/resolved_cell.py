"""A policy applied to a scenario: which queues exist, who serves them, and under what rules."""

from collections.abc import Iterator
from typing import NamedTuple

from engine.planning.resolved_scenario import ResolvedScenario, find
from engine.spec.errors import KeyPath, Problem, SpecError, unknown
from engine.spec.incidents import Crash, Deploy, Partition, Receive, Resize, Slowdown
from engine.spec.policy import AdaptiveLease, Policy, QueueRules

_CURVE_OF_KEY = {"delays": "list", "power": "polynomial", "shift": "polynomial"}


class PoolGroup(NamedTuple):
    """The pools that have the same `queues`. 1,000 pools that all serve 1,000 queues make one group."""

    pools: list[int]
    queues: list[int]


class ResolvedCell:
    """Raises SpecError if the policy does not fit the scenario. `path` is where the policy stands in its file."""

    def __init__(self, resolved: ResolvedScenario, policy: Policy, path: KeyPath = ("policies", 0)) -> None:
        self.resolved, self.policy, self.path = resolved, policy, path
        self.pools = policy.pools or resolved.scenario.pools
        self.pools_path: KeyPath = (*path, "pools") if policy.pools else ("scenario", "pools")
        queue_names = [policy.routes.get(job_type.name, job_type.queue) for job_type in resolved.job_types]
        queue_index = {name: index for index, name in enumerate(dict.fromkeys(queue_names))}
        self.queue_names = list(queue_index)
        self.queue_of_type = [queue_index[name] for name in queue_names]
        self.types_of_queue: list[list[int]] = [[] for _ in queue_index]
        for job_type, queue in enumerate(self.queue_of_type):
            self.types_of_queue[queue].append(job_type)
        self.rules = [policy.rules_for(name) for name in self.queue_names]
        pools_naming: dict[tuple[str, ...] | None, list[int]] = {}
        for index, pool in enumerate(self.pools):
            pools_naming.setdefault(pool.queues, []).append(index)
        queues_named = {
            names: [queue_index[name] for name in dict.fromkeys(names or queue_index) if name in queue_index]
            for names in pools_naming
        }
        self.pool_groups = [PoolGroup(pools, queues_named[names]) for names, pools in pools_naming.items()]
        self.queues_of_pool = [queues_named[pool.queues] for pool in self.pools]  # A group's pools share one list.
        pool_names = [pool.name for pool in self.pools]
        self.pool_of_incident = {
            index: find(("scenario", "incidents", index, "pool"), "pool", incident.pool, pool_names)
            for index, incident in enumerate(resolved.scenario.incidents)
            if isinstance(incident, Crash | Deploy | Resize | Partition | Slowdown)
            and index not in resolved.dependency_of_incident
        }
        self.queue_of_incident = {
            index: find(("scenario", "incidents", index, "queue"), "queue", incident.queue, self.queue_names)
            for index, incident in enumerate(resolved.scenario.incidents)
            if isinstance(incident, Receive)
        }
        scale = policy.autoscale
        self.scaled_pool = find((*path, "autoscale", "pool"), "pool", scale.pool, pool_names) if scale else None
        if problems := [*self._name_problems(), *self._rule_problems()]:
            raise SpecError(problems)

    def most_workers(self) -> list[int]:
        """For each pool, the most workers that it can come to have."""
        most = [pool.workers for pool in self.pools]
        for index, pool in self.pool_of_incident.items():
            if isinstance(incident := self.resolved.scenario.incidents[index], Resize):
                most[pool] = max(most[pool], incident.workers)
        if self.policy.autoscale and self.scaled_pool is not None:
            most[self.scaled_pool] = max(most[self.scaled_pool], self.policy.autoscale.max)
        return most

    @property
    def breaker_holds(self) -> bool:
        return self.policy.breaker is not None and self.policy.breaker.when_open == "hold"

    @property
    def has_chance(self) -> bool:
        if self.resolved.has_chance or (self.policy.weights and len(self.queue_names) > 1):
            return True
        return any(rules.retry.jitter != "none" for rules in self.rules)

    def rules_path(self, queue: int, table: str) -> KeyPath:
        """Where one table of a queue's rules is written: in its overrides, or in the policy."""
        name = self.queue_names[queue]
        override = self.policy.queues.get(name)
        overridden = override is not None and table in override.model_fields_set
        return (*self.path, "queues", name, table) if overridden else (*self.path, table)

    def _name_problems(self) -> Iterator[Problem]:
        for name in self.policy.routes:
            if name not in self.resolved.type_names:
                yield Problem((*self.path, "routes", name), unknown("job type", name, self.resolved.type_names))
        known = {*self.queue_names, *(job_type.queue for job_type in self.resolved.job_types)}
        known.update(name for pool in self.pools for name in pool.queues or ())
        for table in ("queues", "weights"):
            for name in getattr(self.policy, table):
                if name not in known:
                    yield Problem((*self.path, table, name), unknown("queue", name, sorted(known)))
        served = {queue for group in self.pool_groups for queue in group.queues}
        for queue, name in enumerate(self.queue_names):
            if queue not in served:
                yield Problem((*self.pools_path, 0, "queues"), f'no pool serves the queue "{name}"')
        for index, most in enumerate(self.most_workers()):
            if self.pools[index].bad_workers > most:
                yield Problem((*self.pools_path, index, "bad_workers"), f"must be at most the pool's {most} workers")

    def _rule_problems(self) -> Iterator[Problem]:
        for queue in set(self.queue_of_incident.values()):
            if self.rules[queue].delivery.lease is None:
                yield Problem((*self.rules_path(queue, "delivery"), "lease"), "is needed to receive jobs from outside")
        for queue, rules in enumerate(self.rules):
            for (table, *keys), message in contradictions(rules):
                yield Problem((*self.rules_path(queue, table), *keys), message)


def contradictions(rules: QueueRules) -> Iterator[tuple[tuple[str, ...], str]]:
    retry, delivery = rules.retry, rules.delivery
    if retry.curve == "list" and not retry.delays:
        yield ("retry", "delays"), 'curve "list" needs at least one delay'
    for key, curve in _CURVE_OF_KEY.items():
        if retry.model_fields_set & {key, "curve"} == {key} and retry.curve != curve and getattr(retry, key):
            yield ("retry", key), f'applies only with curve = "{curve}"'
    if isinstance(delivery.lease, AdaptiveLease) and delivery.lease.max < delivery.lease.min:
        yield ("delivery", "lease", "max"), f"must be at least min, which is {delivery.lease.min:g} s"
    for cause in ("error", "timeout", "crash"):
        if getattr(delivery.on, cause) != "lease":
            continue
        if delivery.lease is None:
            yield ("delivery", "on", cause), '"lease" waits for the lease to end, so set delivery.lease'
        elif delivery.ack == "early" and cause != "crash":
            yield ("delivery", "on", cause), 'no lease runs on a job that was acknowledged early; use ack = "late"'
    if rules.batch and rules.batch.flush == "clock" and rules.batch.wait < 1e-6:
        yield ("batch", "wait"), 'flush "clock" needs a wait above 0'


def check_policy(policy: Policy) -> None:
    """The checks across keys that need no scenario. Raises SpecError."""
    found = list(contradictions(policy))
    for queue in () if found else policy.queues:
        found += [(("queues", queue, *path), text) for path, text in contradictions(policy.rules_for(queue))]
    if found:
        raise SpecError(Problem(path, text) for path, text in found)
