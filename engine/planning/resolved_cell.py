"""A policy applied to a scenario: which queues exist, who serves them, and under what rules."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from engine.planning.contradictions import contradictions
from engine.planning.resolved_scenario import ResolvedScenario, find, numbered
from engine.planning.routes import Route, Routing, SharedLimit
from engine.planning.scalers import LAMBDA_START, fitted, lambda_ramp, opening_work, resolve_scalers
from engine.spec.errors import KeyPath, Problem, SpecError, unknown_keys
from engine.spec.incidents import Crash, Deploy, Partition, Receive, Resize, Slowdown
from engine.spec.policy import Policy, QueueRules
from engine.spec.scenario import Pool

MAX_ROUTES = 32_000
SLOT_RESTART = 1.0  # Seconds. Celery takes about so long to replace a pool process.
_NO_KEYS = "needs jobs that have keys: give their type `keys`, or their trace rows a `key`"


def slot_restart(pool: Pool) -> float:
    return pool.restart if "restart" in pool.model_fields_set else SLOT_RESTART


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
        self._routing = routing = Routing(resolved, policy)
        self.routes, self.rules, queue_index = routing.routes, routing.rules, routing.queue_index
        self.queue_names = list(queue_index)
        self.queue_of_type = [route.queue for route in self.routes[: len(resolved.job_types)]]
        self.routes_of_queue: list[list[int]] = [[] for _ in queue_index]
        for index, route in enumerate(self.routes):
            self.routes_of_queue[route.queue].append(index)
        self.distinct_rules = list({id(route.rules): route.rules for route in self.routes}.values())
        pools_naming: dict[tuple[str, ...] | None, list[int]] = {}
        for index, pool in enumerate(self.pools):
            pools_naming.setdefault(pool.queues, []).append(index)
        queues_named = {
            names: [queue_index[name] for name in dict.fromkeys(names or queue_index) if name in queue_index]
            for names in pools_naming
        }
        self.pool_groups = [PoolGroup(pools, queues_named[names]) for names, pools in pools_naming.items()]
        self.queues_of_pool = [queues_named[pool.queues] for pool in self.pools]  # A group's pools share one list.
        pool_index = numbered(pool.name for pool in self.pools)
        self.pool_of_incident = {
            index: find(("scenario", "incidents", index, "pool"), "pool", incident.pool, pool_index)
            for index, incident in enumerate(resolved.scenario.incidents)
            if isinstance(incident, Crash | Deploy | Resize | Partition | Slowdown)
            and index not in resolved.dependency_of_incident
        }
        self.queue_of_incident = {
            index: find(("scenario", "incidents", index, "queue"), "queue", incident.queue, queue_index)
            for index, incident in enumerate(resolved.scenario.incidents)
            if isinstance(incident, Receive)
        }
        self.scalers = resolve_scalers(policy, self.pools, path)
        if policy.platform.scaler:
            self._add_ramps()
        if policy.autoscale:
            is_periodic = any(each.every or each.cron for each in resolved.job_types)
            self.scalers = {n: fitted(each, is_periodic, self._partitions_of(n)) for n, each in self.scalers.items()}
        if problems := [*self._name_problems(), *self._rule_problems(), *self._key_problems()]:
            raise SpecError(problems)

    def _add_ramps(self) -> None:
        pools, work = list(self.pools), opening_work(self.resolved)
        # A ramp makes each slot a worker, which would change what these keys mean.
        incidents = self.resolved.scenario.incidents
        hit = {
            n for index, n in self.pool_of_incident.items() if {"count", "worker"} & incidents[index].model_fields_set
        }
        sized = self.scalers.keys() | self.resized_pools | hit | {n for n, pool in enumerate(pools) if pool.bad_workers}
        for group in (group for group in self.pool_groups if group.queues):
            queues = group.queues
            routes = sorted(route for queue in queues for route in self.routes_of_queue[queue])
            busy = sum(work[route] for route in routes if route < len(work))  # A type's first route has its index.
            for index in group.pools:
                if index not in sized and pools[index].workers * pools[index].concurrency > LAMBDA_START:
                    slots = busy / pools[index].speed
                    pools[index], self.scalers[index] = lambda_ramp(index, pools[index], len(queues), slots, self.path)
        self.pools = tuple(pools)

    def _partitions_of(self, pool: int) -> int | None:
        """Of all its queues, if each states a count."""
        counts = [each.count if (each := self.rules[n].partitions) else None for n in self.queues_of_pool[pool]]
        return None if None in counts else sum(filter(None, counts))

    @cached_property
    def billed_by_use(self) -> set[int]:
        """The pools that cost only while they run jobs, as Lambda does."""
        likes = {n: scaler.rules.like for n, scaler in self.scalers.items()}
        return {
            n
            for n, pool in enumerate(self.pools)
            if pool.price and likes.get(n, self.policy.platform.scaler) == "lambda"
        }

    @property
    def resized_pools(self) -> set[int]:
        incidents = self.resolved.scenario.incidents
        return {pool for index, pool in self.pool_of_incident.items() if isinstance(incidents[index], Resize)}

    @cached_property
    def types_of_queue(self) -> list[list[int]]:
        """Those whose retries come to it included."""
        return [[self.routes[index].job_type for index in routes] for routes in self.routes_of_queue]

    @cached_property
    def limits(self) -> list[SharedLimit]:
        is_limited = self.policy.types or any(each.limits.rate or each.limits.concurrency for each in self.rules)
        return self._routing.shared_limits() if is_limited else []

    def pools_of_queue(self, queue: int) -> list[int]:
        return sorted(pool for group in self._groups_of_queue[queue] for pool in group.pools)

    @cached_property
    def _groups_of_queue(self) -> list[list[PoolGroup]]:
        found: list[list[PoolGroup]] = [[] for _ in self.queue_names]
        for group in self.pool_groups:
            for queue in group.queues:
                found[queue].append(group)
        return found

    def partition_count(self, queue: int) -> int:
        partitions, pool = self.rules[queue].partitions, self.pools_of_queue(queue)[0]
        return (partitions and partitions.count) or max(self.most_workers[pool] * self.pools[pool].concurrency, 1)

    @cached_property
    def most_workers(self) -> list[int]:
        """For each pool, the most workers that it can come to have."""
        most = [pool.workers for pool in self.pools]
        for index, pool in self.pool_of_incident.items():
            if isinstance(incident := self.resolved.scenario.incidents[index], Resize):
                most[pool] = max(most[pool], incident.workers)
        for pool, scaler in self.scalers.items():
            most[pool] = max(most[pool], scaler.max)
        return most

    @property
    def breaker_holds(self) -> bool:
        return self.policy.breaker is not None and self.policy.breaker.when_open == "hold"

    @cached_property
    def rests_after_timeouts(self) -> bool:
        return bool(self.policy.platform.timeout_restart) and any(each.has_hard_timeout for each in self.distinct_rules)

    @cached_property
    def has_chance(self) -> bool:
        if self.resolved.has_chance or (self.policy.weights and len(self.queue_names) > 1):
            return True
        if any(scaler.rules.phase == "random" for scaler in self.scalers.values()):
            return True
        platform = self.policy.platform
        if platform.worker_choice != "round_robin" and platform.wait_timeout and max(self.most_workers) > 1:
            return True
        return any(
            rules.retry.jitter != "none"
            or rules.partitions
            or rules.delivery.is_swept
            or (rules.delivery.poll and (rules.delivery.poll_when_busy or platform.poll_backoff))
            for rules in self.distinct_rules
        )

    def rules_path(self, queue: int, table: str) -> KeyPath:
        """Where one table of a queue's rules is written: in its overrides, or in the policy."""
        name = self.queue_names[queue]
        override = self.policy.queues.get(name)
        overridden = override is not None and table in override.model_fields_set
        return (*self.path, "queues", name, table) if overridden else (*self.path, table)

    def route_path(self, route: Route, table: str) -> KeyPath:
        """The same for a route, whose job type may have overrides too."""
        name = self.resolved.type_names[route.job_type]
        if name in self.policy.types and table in self.policy.types[name].model_fields_set:
            return (*self.path, "types", name, table)
        return self.rules_path(route.queue, table)

    def _name_problems(self) -> Iterator[Problem]:
        for table in ("routes", "types"):
            if names := getattr(self.policy, table):
                yield from unknown_keys((*self.path, table), "job type", names, self.resolved.type_index)
        if len(self.routes) > MAX_ROUTES:
            yield Problem((*self.path, "queues"), f"job types × their retry queues may be at most {MAX_ROUTES:,}")
        known = {*self.queue_names, *(job_type.queue for job_type in self.resolved.job_types)}
        known.update(name for pool in self.pools for name in pool.queues or ())
        for table in ("queues", "weights"):
            if names := getattr(self.policy, table):
                yield from unknown_keys((*self.path, table), "queue", names, known)
        served = {queue for group in self.pool_groups for queue in group.queues}
        for queue, name in enumerate(self.queue_names):
            if queue not in served:
                yield Problem((*self.pools_path, 0, "queues"), f'no pool serves the queue "{name}"')
        for index, most in enumerate(self.most_workers):
            if self.pools[index].bad_workers > most:
                yield Problem((*self.pools_path, index, "bad_workers"), f"must be at most the pool's {most} workers")

    def _rule_problems(self) -> Iterator[Problem]:
        for queue in set(self.queue_of_incident.values()):
            for route in (self.routes[index] for index in self.routes_of_queue[queue]):
                if route.rules.delivery.lease is None:
                    path = (*self.route_path(route, "delivery"), "lease")
                    yield Problem(path, "is needed to receive jobs from outside")
        for route in {(id(route.rules), route.queue): route for route in self.routes}.values():
            for (table, *keys), message in contradictions(route.rules):
                yield Problem((*self.route_path(route, table), *keys), message)
        for queue, rules in enumerate(self.rules):
            if rules.partitions and len(self.pools_of_queue(queue)) > 1:
                name = self.queue_names[queue]
                yield Problem(self.rules_path(queue, "partitions"), f'only one pool may serve the queue "{name}"')
            if rules.batch and len(self.pooled_dependencies(queue)) > 1:
                message = 'a batch holds one connection, so its jobs may call one dependency with overload = "wait"'
                yield Problem(self.rules_path(queue, "batch"), message)

    def pooled_dependencies(self, queue: int) -> set[int]:
        called = {self.resolved.dependency_of_type[index] for index in self.types_of_queue[queue]}
        return {n for n in called if n is not None and self.resolved.scenario.dependencies[n].overload == "wait"}

    def _key_problems(self) -> Iterator[Problem]:
        """A setting that goes by keys must reach some job that has one."""
        reaches: dict[KeyPath, bool] = {}
        for route in self.routes if any(map(keyed_settings, self.distinct_rules)) else ():
            for table, *keys in keyed_settings(route.rules):
                path = (*self.route_path(route, table), *keys)
                reaches[path] = reaches.get(path, False) or route.job_type in self.resolved.keyed_types
        yield from (Problem(path, _NO_KEYS) for path, is_reached in reaches.items() if not is_reached)


def keyed_settings(rules: QueueRules) -> list[tuple[str, ...]]:
    limits = rules.limits
    uses = {
        ("unique",): rules.unique,
        ("in_order",): rules.in_order and not rules.partitions,
        ("order",): rules.order == "fair_keys",
        ("limits", "per"): limits.per == "key" and (limits.rate or limits.concurrency),
    }
    return [path for path, is_used in uses.items() if is_used]
