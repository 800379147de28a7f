"""The queues, job types and workers that a configuration is for."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from engine.export.text import quoted, shown
from engine.planning.distributions import duration_quantile
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.routes import Routing
from engine.planning.scalers import ResolvedScaler, resolve_scalers
from engine.spec.errors import SpecError
from engine.spec.incidents import Deploy
from engine.spec.policy import Policy
from engine.spec.scenario import Pool
from engine.units import counted

HANDING_BACK_SECONDS = 5  # What Sidekiq's 25 s leave of Kubernetes' 30.

_LIMIT_KEYS = {"rate", "burst", "window", "window_start", "concurrency", "per", "by_type"}


class Section(NamedTuple):
    """The part of a configuration for one queue, or for one job type that has settings of its own."""

    queue: str
    job_type: str | None
    identifier: str  # In CamelCase, valid in any language, and unlike the others.

    @property
    def title(self) -> str:
        return f"the queue {quoted(self.queue)}" if self.job_type is None else f"the job type {quoted(self.job_type)}"


@dataclass(frozen=True)
class Fleet:
    """`setup` is the policy in a scenario. Without one, only what the policy itself names is known."""

    policy: Policy
    setup: ResolvedCell | None

    @cached_property
    def pools(self) -> Sequence[Pool]:
        return self.policy.pools or (self.setup.resolved.scenario.pools if self.setup else ())

    @cached_property
    def queues(self) -> list[str]:
        policy = self.policy
        named = [*policy.queues, *policy.weights, *policy.routes.values()]
        named += [queue for pool in self.pools for queue in pool.queues or ()]
        if self.setup:
            return list(dict.fromkeys([*self.setup.queue_names, *named]))
        everyone = (policy, *policy.queues.values(), *policy.types.values())
        return list(dict.fromkeys(["default", *named, *(each.retry.queue for each in everyone if each.retry.queue)]))

    @cached_property
    def queue_of_type(self) -> dict[str, str]:
        job_types = self.setup.resolved.job_types if self.setup else ()
        usual = dict.fromkeys(self.policy.types, "default") | {each.name: each.queue for each in job_types}
        return usual | self.policy.routes

    @cached_property
    def sections(self) -> list[Section]:
        """The queues' come first."""
        places: list[tuple[str, str | None]] = [(queue, None) for queue in self.queues]
        places += [(self.queue_of_type[name], name) for name in self.policy.types]
        taken: dict[str, Section] = {}
        for queue, job_type in places:
            words = re.findall("[A-Za-z0-9]+", queue if job_type is None else job_type)
            stem = "".join(word.capitalize() for word in words)[:40] + "Type" * (job_type is not None)
            stem = name = stem if stem[:1].isalpha() else f"Q{stem}"
            number = 1
            while name in taken:
                name = f"{stem}{(number := number + 1)}"
            taken[name] = Section(queue, job_type, name)
        return list(taken.values())

    @cached_property
    def names_default_queue(self) -> bool:
        """Whether "default" is a queue's real name, and not just where a job type that names no queue goes."""
        job_types = self.setup.resolved.scenario.job_types if self.setup else ()
        return any(each.queue == "default" and "queue" in each.model_fields_set for each in job_types)

    @cached_property
    def types_in(self) -> Counter[str]:
        """How many job types each queue has."""
        return Counter(self.queue_of_type.values())

    @cached_property
    def longest_delay(self) -> float:
        job_types = self.setup.resolved.job_types if self.setup else ()
        return max((duration_quantile(each.delay, 0.999) for each in job_types), default=0)

    @cached_property
    def scalers(self) -> dict[str, ResolvedScaler]:
        """By the name of their pool."""
        try:
            found = resolve_scalers(self.policy, self.pools, ())
        except SpecError:  # A policy alone can name a pool that only some scenario has.
            return {}
        return {self.pools[index].name: scaler for index, scaler in found.items()}

    def unused_by(self, nearest: Policy) -> set[str]:
        """The queues that only retries came to, and that `nearest` sends none to."""
        if self.setup is None:
            return set()
        used = {
            *Routing(self.setup.resolved, nearest).queue_index,
            *(each.queue for each in self.setup.resolved.job_types),
        }
        return set(self.queues) - used - {queue for pool in self.pools for queue in pool.queues or ()}

    def sections_of(self, nearest: Policy) -> list[Section]:
        unused = self.unused_by(nearest)
        return [section for section in self.sections if section.queue not in unused]

    def has_own_limit(self, job_type: str | None) -> bool:
        """Whether a job type has an allowance of its own, in place of a share of its queue's."""
        return job_type in self.policy.types and bool(self.policy.types[job_type].limits.model_fields_set & _LIMIT_KEYS)

    def queues_of(self, pool: Pool) -> list[str]:
        return list(dict.fromkeys(pool.queues)) if pool.queues else self.queues

    @cached_property
    def _pools_naming(self) -> dict[str | None, list[Pool]]:
        """By queue. Those under None name no queue, and so serve them all."""
        found: dict[str | None, list[Pool]] = {None: []}
        for pool in self.pools:
            for queue in set(pool.queues or [None]):
                found.setdefault(queue, []).append(pool)
        return found

    @cached_property
    def _workers_naming(self) -> Counter[str | None]:
        return Counter({queue: sum(map(self.most_workers, pools)) for queue, pools in self._pools_naming.items()})

    def pools_of(self, queue: str) -> list[Pool]:
        return self._pools_naming[None] + self._pools_naming.get(queue, [])

    def most_workers(self, pool: Pool) -> int:
        return self.scalers[pool.name].max if pool.name in self.scalers else pool.workers

    @property
    def may_have_second_worker(self) -> bool:
        """In any one pool."""
        sizes = self.setup.most_workers if self.setup else map(self.most_workers, self.pools)
        return max(sizes, default=2) > 1

    def workers_of(self, queue: str) -> int:
        """The most that serve it at once, and at least one."""
        return max(1, self._workers_naming[None] + self._workers_naming[queue])

    def concurrency_of(self, queue: str) -> int | None:
        """The slots of each worker that serves it, if they all agree."""
        values = {pool.concurrency for pool in self.pools_of(queue)}
        return values.pop() if len(values) == 1 else None

    def grace(self, pool: Pool) -> float | None:
        """The longest that a deploy or a scale-down lets a worker of the pool run on, if any sets a limit."""
        return self._longest_graces.get(pool.name)

    @cached_property
    def _longest_graces(self) -> dict[str, float]:
        graces = [(name, scaler.rules.grace) for name, scaler in self.scalers.items()]
        graces += [(pool.name, pool.grace) for pool in self.pools]
        if self.setup:
            incidents = self.setup.resolved.scenario.incidents
            hits = ((self.pools[hit].name, incidents[index]) for index, hit in self.setup.pool_of_incident.items())
            graces += [(name, incident.grace) for name, incident in hits if isinstance(incident, Deploy)]
        return dict(sorted((name, grace) for name, grace in graces if grace is not None))  # Each pool's last stays.

    def killed_after(self, pool: Pool, grace: float) -> float:
        """A worker that ends its own jobs at its grace needs a moment more to hand them back."""
        rules = (self.policy.rules_for(queue) for queue in self.queues_of(pool) or ["default"])
        return grace + HANDING_BACK_SECONDS * any(each.delivery.on.deploy != "crash" for each in rules)

    def stopping_instruction(self, pool: Pool) -> str:
        grace = self.grace(pool)
        time = "until its jobs end" if grace is None else f"for {self.killed_after(pool, grace):g} s"
        return (
            f"Let a stopping worker of the pool {quoted(pool.name)} run {time} before it is killed. In Kubernetes "
            "that is terminationGracePeriodSeconds."
        )

    def instructions(self) -> Iterator[str]:
        """What no configuration file can do."""
        for pool in self.pools:
            yield from self._pool_instructions(pool)
        if self.policy.pools:
            yield "A pool's speed, overhead, restart, bad_workers and price describe your machines, not settings."
        for job_type, queue in self.policy.routes.items():
            yield f"Send jobs of the type {quoted(job_type)} to the queue {quoted(queue)}."

    def _pool_instructions(self, pool: Pool) -> Iterator[str]:
        name, scaler = quoted(pool.name), self.scalers.get(pool.name)
        queues = f"the queues {', '.join(map(quoted, pool.queues))}" if pool.queues else "every queue"
        size = (f"{scaler.rules.min} to " if scaler else "") + counted(self.most_workers(pool), "worker")
        yield f"Run the pool {name} as {size} of {counted(pool.concurrency, 'slot')}, on {queues}."
        if scaler:
            unused = {"pool", "min", "max", "startup"} | (
                {"poll", "cooldown"} if scaler.rules.like != "keda" else set()
            )
            rules = shown(scaler.rules.model_dump(exclude=unused, exclude_none=True))
            yield f"Size the pool {name} with an autoscaler that has these rules, with times in seconds: {rules}."
        if self.grace(pool) is not None:
            yield self.stopping_instruction(pool)
        if pool.recycle_after:
            yield f"Recycle a worker of the pool {name} after {counted(pool.recycle_after, 'attempt')}."
