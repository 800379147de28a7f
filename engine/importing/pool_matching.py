"""Tells which pools of different sources are the same workers, so that no fleet is counted twice."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from engine.importing.facts import ANY, Basis, FactPath
from engine.importing.precedence import FROM_JOBS, Stated
from engine.spec.evidence import Unknown

# A pod of a Deployment, or of a StatefulSet.
_POD = re.compile(r"(.+)-[a-z0-9]{4,10}-[a-z0-9]{5}|(.+)-[0-9]+")
# The better a source knows which pools there are, the earlier it names them.
_AUTHORITY = (Basis.REPORTED, Basis.CONFIGURED, Basis.TYPED, Basis.OBSERVED, Basis.INFERRED, Basis.ASSUMED)


def pool_in(path: FactPath) -> str | None:
    return path[1] if len(path) > 1 and path[0] in ("pools", "autoscale") else None


def _machine(host: str) -> str:
    """Of Celery's "name@host", or Sidekiq's "host:pid:nonce"."""
    return host.rpartition("@")[2].partition(":")[0]


@dataclass(eq=False)
class _Pool:
    name: str
    facts: list[Stated] = field(default_factory=list)
    hosts: set[str] = field(default_factory=set)
    queues: set[str] = field(default_factory=set)  # Empty if not known.
    machines: set[str] = field(default_factory=set)
    owners: set[str] = field(default_factory=set)

    def learn(self, hosts: Iterable[str], queues: Iterable[str]) -> None:
        self.hosts.update(hosts)
        self.queues.update(queues)
        self.machines = set(map(_machine, self.hosts))
        self.owners = {match[1] or match[2] for name in self.machines if (match := _POD.fullmatch(name))}

    @property
    def is_from_jobs(self) -> bool:
        """Then it may be a part of a real pool, or several of them, and its queues may be incomplete."""
        return all(fact.basis in (*FROM_JOBS, Basis.ASSUMED) for fact in self.facts)

    def may_be(self, other: "_Pool") -> bool:
        return not (self.queues and other.queues) or not self.queues.isdisjoint(other.queues)


# The surest first.
_SIGNS: tuple[Callable[[_Pool, _Pool], bool], ...] = (
    lambda new, known: not new.hosts.isdisjoint(known.hosts),
    lambda new, known: bool(new.machines & known.owners or new.owners & known.machines) and new.may_be(known),
    lambda new, known: not new.machines.isdisjoint(known.machines) and new.may_be(known),
    lambda new, known: bool(new.queues) and new.queues == known.queues,
    lambda new, known: new.name == known.name and new.may_be(known),
    lambda new, known: new.is_from_jobs and bool(new.queues) and new.queues <= known.queues,
)


@dataclass
class MatchedPools:
    facts: list[Stated] = field(default_factory=list)  # All of them, with each pool under its one name.
    names: dict[tuple[int, str], str | None] = field(default_factory=dict)  # By source and name. None if left out.
    unknowns: list[Unknown] = field(default_factory=list)


def match_pools(sources: Sequence[list[Stated]], hosts: Sequence[dict[str, list[str]]]) -> MatchedPools:
    """Facts about `ANY` keep that name."""
    matched, known = MatchedPools(), list[_Pool]()
    pools_of = [_pools(facts, named) for facts, named in zip(sources, hosts, strict=True)]
    for by in sorted(range(len(sources)), key=lambda by: _authority(pools_of[by])):
        candidates, placed = _candidates(pools_of[by], known)
        parts: dict[_Pool, list[_Pool]] = defaultdict(list)
        for pool, found in candidates.items():
            if not found:
                found = [_Pool(_unused(pool.name, {each.name for each in known}))]
                known += found
            elif len(found) > 1 or not (pool.is_from_jobs or _is_alone(pool, candidates, placed)):
                matched.names[by, pool.name] = None
                matched.unknowns += [] if pool.is_from_jobs else [_not_joined(pool, found)]
                continue
            matched.names[by, pool.name] = found[0].name
            parts[found[0]].append(pool)
        for target, pools in parts.items():
            matched.facts += [replace(f, path=(f.path[0], target.name, *f.path[2:])) for f in _together(pools)]
            for pool in pools:
                target.learn(pool.hosts, pool.queues)
    for fact in (fact for facts in sources for fact in facts if pool_in(fact.path) in (None, ANY)):
        if (fact.path[0], *fact.path[2:]) == ("incidents", "pool"):
            fact = replace(fact, value=matched.names.get((fact.by, fact.value)) or fact.value)
        matched.facts.append(fact)
    return matched


def _pools(facts: list[Stated], hosts: dict[str, list[str]]) -> list[_Pool]:
    pools: dict[str, _Pool] = {}
    for fact in facts:
        if (name := pool_in(fact.path)) not in (None, ANY):
            pools.setdefault(str(name), _Pool(str(name))).facts.append(fact)
    for pool in pools.values():
        lists = [fact.value for fact in pool.facts if fact.path[2:] == ("queues",) and fact.basis > Basis.ASSUMED]
        pool.learn(hosts.get(pool.name, ()), (queue for queues in lists for queue in queues))
    return list(pools.values())


def _authority(pools: list[_Pool]) -> tuple[int, int]:
    ranks = (_AUTHORITY.index(fact.basis) for pool in pools for fact in pool.facts)
    return min(ranks, default=len(_AUTHORITY)), -len(pools)


def _candidates(pools: list[_Pool], known: list[_Pool]) -> tuple[dict[_Pool, list[_Pool]], set[_Pool]]:
    """For each of one source's pools, the known ones that it may be, and the pools of which a sign tells that."""
    found = dict.fromkeys(pools, known)
    placed: set[_Pool] = set()
    taken: set[_Pool] = set()
    for sign in _SIGNS:
        for pool in (pool for pool in pools if pool not in placed or len(found[pool]) > 1):
            if fitting := [
                each for each in found[pool] if sign(pool, each) and (pool.is_from_jobs or each not in taken)
            ]:
                found[pool] = fitting
                placed.add(pool)
        taken |= {found[pool][0] for pool in placed if len(found[pool]) == 1}
    for pool in (pool for pool in pools if pool not in placed):
        possible = [each for each in known if pool.may_be(each)]
        # Workers that ran jobs exist. Those that only a file has may be another environment's.
        found[pool] = [each for each in possible if each not in taken] or ([] if pool.is_from_jobs else possible)
    return found, placed


def _is_alone(pool: _Pool, candidates: dict[_Pool, list[_Pool]], placed: set[_Pool]) -> bool:
    if pool in placed:
        return sum(candidates[each] == candidates[pool] for each in placed) == 1
    return sum(candidates[pool][0] in found for found in candidates.values()) == 1


def _together(pools: list[_Pool]) -> list[Stated]:
    """Workers that happened to run different jobs look like pools of their own."""
    if len(pools) == 1:
        return pools[0].facts
    rivals: dict[FactPath, list[Stated]] = defaultdict(list)
    for fact in (fact for pool in pools for fact in pool.facts):
        rivals[fact.path[0], *fact.path[2:]].append(fact)
    joined = []
    for key, (first, *rest) in rivals.items():
        values = [first.value, *(fact.value for fact in rest)]
        if key == ("pools", "workers"):
            first = replace(first, value=sum(values), basis=min(first.basis, Basis.INFERRED))
        elif key == ("pools", "concurrency"):
            first = replace(first, value=max(values))
        elif key == ("pools", "queues"):
            first = replace(first, value=list(dict.fromkeys(queue for queues in values for queue in queues)))
        joined.append(first)
    return joined


def _unused(name: str, used: set[str]) -> str:
    return next(each for each in (name, *(f"{name} {n + 2}" for n in range(len(used)))) if each not in used)


def listed(names: Iterable[str], most: int = 5) -> str:
    quoted = [json.dumps(name[:120], ensure_ascii=not name.isprintable()) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def _not_joined(pool: _Pool, found: list[_Pool]) -> Unknown:
    return Unknown(
        what=f"Whether the pool {listed([pool.name])} ({pool.facts[0].source}) is the same workers as "
        f"{listed(each.name for each in found)}. It is left out, so that no worker is counted twice.",
        remedy="Give sources that name its hosts or its queues, or add it to scenario.pools.",
    )
