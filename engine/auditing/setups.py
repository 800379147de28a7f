"""The set-up under audit, and those that differ from it by some changes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from engine.planning.cells import with_value
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.autoscale import Autoscale
from engine.spec.parsing import parse, to_data
from engine.spec.policy import Policy, QueueRules
from engine.spec.scenario import Pool

Path = tuple[str, ...]
Changes = Mapping[Path, Any]  # A policy's keys. Pools and autoscalers go by their numbers.
KUBERNETES_GRACE, SIDEKIQ_GRACE = 30.0, 25.0


class Setup:
    """Its policy has the pools, so a change is to a policy alone. Equal changes give the same object."""

    def __init__(self, resolved: ResolvedScenario, written: Policy, changes: Changes | None = None) -> None:
        self.resolved, self._written, self.changes = resolved, written, dict(changes or {})
        self._family: dict[str, Setup] = {}

    def __repr__(self) -> str:
        return repr(sorted(self.changes.items(), key=lambda change: change[0]))

    def changed(self, changes: Changes) -> "Setup":
        if not changes:
            return self
        setup = Setup(self.resolved, self._written, self.changes | dict(changes))
        setup._family = self._family
        return self._family.setdefault(repr(setup), setup)

    @cached_property
    def policy(self) -> Policy:
        """Raises SpecError."""
        data: Any = self._written.model_copy(update={"pools": self._written.pools or self.resolved.scenario.pools})
        for path, value in self.changes.items():
            data = with_value(data, list(path), value, ".".join(path))
        return parse(Policy, data)

    @cached_property
    def cell(self) -> ResolvedCell:
        """Raises SpecError."""
        return ResolvedCell(self.resolved, self.policy)

    @cached_property
    def pools(self) -> dict[str, Pool]:
        return {pool.name: pool for pool in self.policy.pools or ()}

    def rules(self, job_type: str) -> QueueRules:
        return self.cell.routes[self.resolved.type_index[job_type]].rules

    def queue(self, job_type: str) -> str:
        return self.cell.queue_names[self.cell.queue_of_type[self.resolved.type_index[job_type]]]

    def pools_of(self, job_type: str) -> tuple[str, ...]:
        numbers = self.cell.pools_of_queue(self.cell.queue_of_type[self.resolved.type_index[job_type]])
        return tuple(self.cell.pools[number].name for number in numbers)

    def served_by(self, pool: str) -> set[str]:
        """The job types that it runs, if only as retries."""
        cell, number = self.cell, list(self.pools).index(pool)
        routes = (route for route in cell.routes if number in cell.pools_of_queue(route.queue))
        return {self.resolved.type_names[route.job_type] for route in routes}

    def sharing_max(self, pool: str) -> list[str]:
        """Horizon's pools that have one `max` are one supervisor, and have that many workers between them."""

        def budget(name: str) -> str | int | None:
            return scaler.max if (scaler := self.scaler(name)) and scaler.like == "horizon" else name

        return [name for name in self.pools if budget(name) == budget(pool)]

    @cached_property
    def sized_pools(self) -> list[str]:
        """Of those that share a `max`, only the first."""
        return [name for name in self.pools if self.sharing_max(name)[0] == name]

    def pool_path(self, pool: str) -> Path:
        return "pools", str(list(self.pools).index(pool))

    def scaler(self, pool: str) -> Autoscale | None:
        """With its defaults filled in. A platform's own ramp is none."""
        found = self.cell.scalers.get(list(self.pools).index(pool))
        return found.rules if found and "autoscale" in found.path else None

    def scaler_path(self, pool: str) -> Path:
        path = self.cell.scalers[list(self.pools).index(pool)].path
        return tuple(map(str, path[path.index("autoscale") :]))

    def most_workers(self, pool: str) -> int:
        return (scaler.max or 0) if (scaler := self.scaler(pool)) else self.pools[pool].workers

    def slots_for(self, job_type: str) -> int:
        return sum(self.most_workers(pool) * self.pools[pool].concurrency for pool in self.pools_of(job_type))

    def is_larger_than(self, other: "Setup") -> bool:
        def sizes(setup: Setup, pool: str) -> tuple[int, int]:
            return setup.most_workers(pool), scaler.min if (scaler := setup.scaler(pool)) else 0

        return any(sizes(self, pool) > sizes(other, pool) for pool in self.pools)

    def resized(self, pool: str, workers: int) -> Changes:
        """The changes after which the pool has at most so many workers."""
        sharing = self.sharing_max(pool)
        changes = {path: value for name in sharing for path, value in self._resized(name, workers).items()}
        if workers or not self.scaler(pool):
            return changes
        # No autoscaler has a `max` of 0.
        others = [to_data(each) for each in self.policy.autoscalers if each.pool not in (*sharing, None)]
        return changes | {("autoscale",): others}

    def _resized(self, pool: str, workers: int) -> Changes:
        scaler, own = self.scaler(pool), (*self.pool_path(pool), "workers")
        bad = {(*self.pool_path(pool), "bad_workers"): workers} if self.pools[pool].bad_workers > workers else {}
        if scaler is None or not workers:
            return {own: workers} | bad
        path = self.scaler_path(pool)
        changes = {(*path, "max"): workers} | ({(*path, "min"): workers} if scaler.min > workers else {})
        return changes | bad | ({own: workers} if self.pools[pool].workers > workers else {})

    def known_grace(self, pool: str) -> float | None:
        scaler = self.scaler(pool)
        return scaler.grace if scaler and self.pools[pool].grace is None else self.pools[pool].grace

    def grace(self, pool: str) -> float:
        known = self.known_grace(pool)
        return known if known is not None else SIDEKIQ_GRACE if self.policy.preset == "sidekiq" else KUBERNETES_GRACE
