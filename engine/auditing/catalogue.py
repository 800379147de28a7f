"""Which faults apply to a set-up."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from engine.auditing import faults
from engine.auditing.faults import ASSUMED, Fault
from engine.auditing.peak import Peak
from engine.auditing.setups import Setup
from engine.spec.audit import Survive
from engine.spec.errors import spec_error, unknown
from engine.spec.policy import QueueRules
from engine.units import listed

MAX_TARGETS = 8  # Of each kind.
Types = tuple[str, ...]


def active_types(peak: Peak) -> Types:
    """Those that have jobs, the busiest first."""
    names = (name for name, rate in peak.rates.items() if rate or name in peak.idle_types)
    return tuple(sorted(names, key=lambda name: -peak.work(name)))


def without_dependency(peak: Peak, independent: Types) -> Types:
    """In a file that declares dependencies, a type with none has none. In an import, none was seen to fail."""
    scenario = peak.resolved.scenario
    for row, name in enumerate(independent):
        if name not in peak.rates:
            raise spec_error(("audit", "independent", row), unknown("job type", name, peak.rates))
    if scenario.dependencies and not scenario.evidence:
        return ()
    return tuple(name for name in active_types(peak) if not (peak.job_type(name).dependency or name in independent))


def _on_crash(rules: QueueRules) -> Hashable:
    return rules.delivery, rules.retry.max_attempts == 1


def _blocks_others(rules: QueueRules) -> bool:
    """Elsewhere a job that only fails costs no more than its own few attempts."""
    is_endless = rules.retry.max_attempts == "unlimited" or rules.retry.waits_in == "slot" or rules.retry.budget
    return bool(rules.in_order or rules.partitions or rules.batch or is_endless)


class Catalogue:
    def __init__(self, peak: Peak, setup: Setup, stated: Survive, assumed: Types) -> None:
        self._assumed = assumed
        self._peak, self._setup, self._stated, self._types = peak, setup, stated, active_types(peak)
        by_kind: dict[str, list[Fault]] = {}
        for fault in (faults.Load(None, self._types), *self._of_jobs(), *self._of_dependencies(), *self._of_workers()):
            by_kind.setdefault(fault.kind, []).append(fault)
        by_kind = {kind: [self._named(each, of_kind) for each in of_kind] for kind, of_kind in by_kind.items()}
        self.faults = [fault for of_kind in by_kind.values() for fault in of_kind[:MAX_TARGETS]]
        self.untried = [fault for of_kind in by_kind.values() for fault in of_kind[MAX_TARGETS:]]

    def _named(self, fault: Fault, of_kind: list[Fault]) -> Fault:
        choices = len(self._setup.pools) if isinstance(fault, faults.OfPool) else len(self._types)
        name = f" of {fault.target}" * bool(fault.target and (choices > 1 or isinstance(fault, faults.OfDependency)))
        has_twin = sum(each.target == fault.target for each in of_kind) > 1
        return replace(fault, of=name + f" while {fault.types[0]} runs" * has_twin)

    def _alike(self, trait: Callable[[str], Hashable], types: Types | None = None) -> list[Types]:
        groups: dict[Hashable, list[str]] = {}
        for name in self._types if types is None else types:
            groups.setdefault((self._setup.pools_of(name), trait(name)), []).append(name)
        return [tuple(group) for group in groups.values()]

    def _of_jobs(self) -> Iterator[Fault]:
        rules, resolved = self._setup.rules, self._peak.resolved
        keyed = tuple(name for name in self._types if resolved.type_index[name] in resolved.keyed_types)
        for types in self._alike(lambda name: (rules(name).limits, rules(name).order)):
            yield faults.Burst(types[0], types)
        for types in self._alike(self._setup.queue, keyed):
            yield faults.NoisyKey(types[0], types)
        for types in self._alike(lambda name: _on_crash(rules(name))):
            yield faults.Poison(types[0], types, effect="crash")
        for types in self._alike(lambda name: rules(name).timeout):
            yield faults.Poison(types[0], types, effect="hang")
        for types in self._alike(self._setup.queue, tuple(n for n in self._types if _blocks_others(rules(n)))):
            yield faults.Poison(types[0], types, effect="error")
        for types in self._alike(lambda name: (rules(name).timeout, rules(name).delivery)):
            longest_first = tuple(sorted(types, key=lambda name: -self._peak.longest(name)))
            yield faults.LongJob(longest_first[0], longest_first)

    def _of_dependencies(self) -> Iterator[Fault]:
        callers: dict[str | None, list[str]] = {}
        for name in self._types:
            callers.setdefault(self._peak.job_type(name).dependency, []).append(name)
        callers |= {None: [], ASSUMED: list(self._assumed)}
        for dependency, types in callers.items():
            for kind in (faults.Outage, faults.Hang, faults.Slowdown) if types else ():
                yield kind(dependency, tuple(types))

    def _of_workers(self) -> Iterator[Fault]:
        """Lambda has no workers to lose or deploy."""
        setup = self._setup
        for pool in () if setup.policy.platform.scaler else setup.pools:
            reached = tuple(filter(setup.served_by(pool).__contains__, self._types))
            if not (reached and setup.most_workers(pool)):
                continue
            can_lose = setup.most_workers(pool) > 1 or not setup.scaler(pool) or self._stated.lost_workers
            if can_lose and pool in setup.sized_pools:
                yield faults.LostWorkers(pool, reached)
            served = tuple(name for name in reached if pool in setup.pools_of(name))
            for types in self._alike(lambda name: _on_crash(setup.rules(name)), served):
                yield faults.Crash(pool, types)
                yield faults.Deploy(pool, types)
                if setup.scaler(pool) or self._stated.scale_down:
                    yield faults.ScaleDown(pool, types)

    def notes(self, tried: list[Fault]) -> Iterator[str]:
        setup, families = self._setup, {fault.family for fault in tried}
        if any(fault.target == ASSUMED for fault in tried):
            yield (
                f"No dependency is declared for {listed(list(self._assumed))}, so one is assumed: a service that every "
                "attempt calls. List any job type that calls none in `audit.independent`."
            )
        failing = (name for fault in tried if fault.family in ("outage", "hang") for name in fault.types)
        if setup.policy.preset == "celery" and any(setup.rules(name).retry.max_attempts != 1 for name in failing):
            yield (
                "A task that retries is assumed to retry the errors of an outage or a hang. Check that its "
                "autoretry_for, or its call of retry(), covers them."
            )
        if idle := self._peak.idle_types:
            yield f"The busiest hour has no job of {listed(idle, 8)}. Test jobs stand in, but not for its load."
        deployed = [fault.target for fault in tried if fault.family in ("deploy", "scale_down") and fault.target]
        if unknown := [pool for pool in dict.fromkeys(deployed) if setup.known_grace(pool) is None]:
            of_pools = f" of {listed(unknown)}" * (len(unknown) < len(setup.pools))
            yield (
                f"A stopping worker{of_pools} is assumed to get {setup.grace(unknown[0]):g} s to finish its "
                "jobs. If that is wrong, set the pool's grace."
            )
        for family, size in self._stated:
            if size and family not in families:
                yield f"survive.{family} was not tried, since no such fault applies to this set-up."
        if left_out := sorted({each.title for each in self.untried if each.family in families}):
            yield f"Only the {MAX_TARGETS} busiest targets of each fault were tried. Left out: {listed(left_out, 8)}."
