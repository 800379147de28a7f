"""Makes merged facts into a system that can run: drops what no job meets, and stands in for what is missing."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from engine.importing.facts import ANY, NOT_QUEUES, PROCESS, Basis, FactPath
from engine.importing.pool_matching import listed, pool_in
from engine.importing.precedence import Stated, drop_weaker_overrides, overruling, settle
from engine.spec.errors import spec_error, unknown
from engine.spec.evidence import Unknown
from engine.spec.scenario import JobType, Pool

ARRIVAL_KEYS = ("rate", "every", "cron")
JOBS_OF_QUEUE = "jobs of queue"  # (JOBS_OF_QUEUE, "mail", "delay") is a key of every type in that queue.
STAND_IN_SECONDS = 3600
_CELERY_QUEUE = "celery"
_TOLD = (Basis.CONFIGURED, Basis.REPORTED, Basis.TYPED)
_SIZE_REMEDY = "Give a recording from `queuelab record`, or the workers' Deployments."
_SIZE_WORDS = {"workers": "How many workers the pool {} has", "concurrency": "How many slots a worker of {} has"}


@dataclass
class Draft:
    facts: dict[FactPath, Stated]
    has_jobs: bool = False
    unknowns: list[Unknown] = field(default_factory=list)
    dropped: set[FactPath] = field(default_factory=set)  # Rows, of which nothing more needs to be known.

    def value(self, *path: str) -> Any:
        return self.facts[path].value if path in self.facts else None

    def names(self, *table: str) -> list[str]:
        size = len(table)
        return list(dict.fromkeys(path[size] for path in self.facts if path[:size] == table and len(path) > size))

    def give(self, path: FactPath, value: Any, source: str, basis: Basis = Basis.ASSUMED) -> None:
        self.facts[path] = Stated(path, value, source, basis)

    def lacks(self, what: str, remedy: str, path: FactPath = ()) -> None:
        self.unknowns.append(Unknown(what=what, remedy=remedy, path=path))

    def drop(self, rows: set[FactPath]) -> None:
        self.dropped |= rows
        self.facts = {path: fact for path, fact in self.facts.items() if rows.isdisjoint(prefixes(path))}

    @property
    def generated_types(self) -> set[str]:
        names = self.names("job_types")
        return {name for name in names if any(self.value("job_types", name, key) for key in ARRIVAL_KEYS)}


def prefixes(path: FactPath) -> Iterator[FactPath]:
    return (path[: size + 1] for size in range(len(path)))


def draft_of(stated: list[Stated], counted: set[int]) -> Draft:
    """`counted` are the sources that name their workers."""
    general = [fact for fact in stated if pool_in(fact.path) == ANY]
    stated = _for_each_type([fact for fact in stated if pool_in(fact.path) != ANY])
    draft = Draft(settle(stated))
    if types := _types_with_jobs(stated, draft):
        draft.has_jobs = True
        for name in types:
            draft.give(("job_types", name, "name"), name, "its jobs", Basis.OBSERVED)
        for table in (("job_types",), ("policy", "types"), ("policy", "routes")):
            draft.drop({(*table, name) for name in draft.names(*table) if name not in types})
        queue_of = _place_types(draft, list(types))
        for fact in (fact for fact in stated if fact.path[0] == JOBS_OF_QUEUE):
            for path in (("job_types", name, *fact.path[2:]) for name in types if queue_of[name] == fact.path[1]):
                draft.facts |= settle([*filter(None, [draft.facts.get(path)]), replace(fact, path=path)])
        drop_weaker_overrides(draft.facts, queue_of)
        retry_queues = [fact.value for path, fact in draft.facts.items() if path[-2:] == ("retry", "queue")]
        _fit_pools_to_queues(draft, list(dict.fromkeys([*queue_of.values(), *retry_queues])))
    draft.drop({(JOBS_OF_QUEUE,)})
    _size_pools(draft, stated, general, counted)
    _settle_resizes(draft, stated)
    draft.drop({("pools", name, key) for name in draft.names("pools") for key in (NOT_QUEUES, PROCESS)})
    if draft.generated_types and not (draft.value("scenario", "duration") or draft.value("scenario", "jobs")):
        draft.give(("scenario", "duration"), STAND_IN_SECONDS, "no source")
        draft.lacks("How long a period to simulate. One hour stands in.", "Set it.", ("scenario", "duration"))
    return draft


def _for_each_type(stated: list[Stated]) -> list[Stated]:
    """Facts about `ANY` job type, as facts about each that has jobs."""
    general = [fact for fact in stated if fact.path[:2] == ("job_types", ANY)]
    stated = [fact for fact in stated if fact.path[:2] != ("job_types", ANY)]
    types = list(_types_with_jobs(stated, Draft(settle(stated))))
    if arrivals := [fact for fact in general if fact.path[-1] in ARRIVAL_KEYS]:
        if len(types) > 1:
            raise spec_error((), f"{arrivals[0].source}: say with --job which type it is of: {listed(types)}")
        types = types or [JobType().name]
    for fact in stated if types else ():
        if fact.path[0] == "job_types" and fact.basis == Basis.TYPED and fact.path[1] not in types:
            raise spec_error((), f"{fact.source}: {unknown('job type', fact.path[1], types)}")
    return stated + [replace(fact, path=("job_types", name, *fact.path[2:])) for fact in general for name in types]


def _types_with_jobs(stated: list[Stated], draft: Draft) -> dict[str, None]:
    """Settings also name tasks that never ran, and a user may misspell one."""
    types = dict.fromkeys(
        fact.path[1]
        for fact in stated
        if fact.path[0] == "job_types" and (fact.basis not in _TOLD or fact.path[-1] in ARRIVAL_KEYS)
    )
    waiting = list(types)
    for name in waiting:
        stages = [stage["type"] for stage in draft.value("job_types", name, "then") or ()]
        waiting += [each for each in dict.fromkeys(stages) if each not in types]
        types |= dict.fromkeys(stages)
    return types or dict.fromkeys([JobType().name] if draft.value("scenario", "trace") else [])


def _pool_names(draft: Draft) -> list[str]:
    return list(dict.fromkeys([*draft.names("pools"), *draft.names("autoscale")]))


def _open_pools(draft: Draft) -> dict[str, Stated]:
    """Those of which it is known only what they do not serve."""
    names = (name for name in draft.names("pools") if not draft.value("pools", name, "queues"))
    return {name: fact for name in names if (fact := draft.facts.get(("pools", name, NOT_QUEUES)))}


def _place_types(draft: Draft, types: list[str]) -> dict[str, str]:
    """Each type's queue. Many traces and dashboards name none."""
    served = {name: draft.value("pools", name, "queues") or [] for name in _pool_names(draft)}
    served |= {name: [_CELERY_QUEUE] for name in _open_pools(draft)}
    known = list(dict.fromkeys(queue for queues in served.values() for queue in queues))
    described = [
        path[2] for path, f in draft.facts.items() if path[:2] == ("policy", "queues") and f.basis == Basis.CONFIGURED
    ]
    known = known or list(dict.fromkeys(described))
    usual = next((each for each in (JobType().queue, _CELERY_QUEUE, *known) if each in known), JobType().queue)
    unplaced = []
    for name in types:
        path = ("job_types", name, "queue")
        if not known or (path in draft.facts and draft.facts[path].basis > Basis.ASSUMED):
            continue
        if name in known:
            draft.give(path, name, "the queue of the same name", Basis.INFERRED)
        elif len(only := served.get(name) or known) == 1:
            draft.give(path, only[0], "the only queue that its workers serve", Basis.INFERRED)
        else:
            draft.give(path, usual, "no source")
            unplaced.append(name)
    if unplaced:
        draft.lacks(
            f"Which of the queues {listed(known)} the jobs of {listed(unplaced)} join. {listed([usual])} stands in.",
            "Give a trace that has a queue column, or a recording.",
            ("job_types",),
        )
    return {
        name: draft.value("policy", "routes", name) or draft.value("job_types", name, "queue") or usual
        for name in types
    }


def _fit_pools_to_queues(draft: Draft, queues: list[str]) -> None:
    for name, fact in _open_pools(draft).items():
        path, rest = ("pools", name, "queues"), [queue for queue in queues if queue not in fact.value]
        draft.give(path, rest or [_CELERY_QUEUE], fact.source)
        what = f"Which queues {listed([name])} serves: its command has no --queues."
        draft.lacks(f"{what} It is taken to serve all but {listed(fact.value)}.", _SIZE_REMEDY, path)
    served = {name: draft.value("pools", name, "queues") or queues for name in _pool_names(draft)}
    idle = {name for name, its in served.items() if set(its).isdisjoint(queues)}
    draft.drop({(table, name) for table in ("pools", "autoscale") for name in idle})
    # A pool keeps its idle queues and their weights: settings that are exported must go on serving them.
    named = {queue for name, its in served.items() if name not in idle for queue in its}
    draft.drop({("policy", "queues", name) for name in draft.names("policy", "queues") if name not in queues})
    draft.drop({("policy", "weights", name) for name in draft.names("policy", "weights") if name not in named})
    if served and (unserved := [queue for queue in queues if queue not in named]):
        name = "unknown workers"
        draft.give(("pools", name, "queues"), unserved, "no source")
        draft.lacks(
            f'Which workers serve {listed(unserved)}: no known pool does. The pool "{name}" stands in.',
            _SIZE_REMEDY,
            ("pools", name, "queues"),
        )


def _size_pools(draft: Draft, stated: list[Stated], general: list[Stated], counted: set[int]) -> None:
    pools = _pool_names(draft) or [Pool().name]
    is_one_process = len({draft.value("pools", name, PROCESS) or name for name in pools}) == 1
    if len(pools) > 1:
        shared = [fact for fact in general if is_one_process and fact.path[-1] == "workers"]
        shared = [fact for fact in shared if fact.basis == Basis.TYPED]
        for fact in (f for f in general if f.basis not in (Basis.ASSUMED, Basis.INFERRED) and f not in shared):
            what = f"Which of the pools {listed(pools)} has {fact.path[-1]} = {fact.value} ({fact.source})."
            draft.lacks(f"{what} It is not used.", "Set it in that pool.")
        general = shared + [fact for fact in general if fact.basis == Basis.ASSUMED]
    of_pool = defaultdict(list)
    for fact in stated:
        of_pool[pool_in(fact.path)].append(fact)
    for pool in pools:
        own = of_pool[pool] + [replace(fact, path=(fact.path[0], pool, *fact.path[2:])) for fact in general]
        draft.facts |= settle(own)
        _keep_slots(draft, pool, [fact for fact in own if fact.by not in counted])
        least = draft.facts.get(("autoscale", pool, "min"))
        for key, words in _SIZE_WORDS.items():
            if (path := ("pools", pool, key)) in draft.facts:
                continue
            if key == "workers" and least:
                draft.give(path, least.value, least.source, Basis.INFERRED)
            else:
                draft.give(path, 1, "no source")
                draft.lacks(f"{words.format(listed([pool]))}. 1 stands in.", _SIZE_REMEDY, path)
        _note_size_out_of_range(draft, pool)


def _note_size_out_of_range(draft: Draft, pool: str) -> None:
    size = draft.facts["pools", pool, "workers"]
    for key, side, is_beyond in (("max", "above", operator.gt), ("min", "below", operator.lt)):
        bound = draft.value("autoscale", pool, key)
        if size.basis == Basis.TYPED and bound is not None and is_beyond(size.value, bound):
            draft.lacks(
                f"The pool {listed([pool])} is given workers = {size.value} ({size.source}), which is "
                f"{side} its autoscaler's {key} of {bound}. The autoscaler sets its size.",
                f"Change `{key}` in the policy's `autoscale`, or import without the autoscaler.",
            )


def _keep_slots(draft: Draft, pool: str, uncounted: list[Stated]) -> None:
    """Jobs with no workers named show only slots. If 24 ran at once and a file gives 10 threads, that is 3 workers."""
    for key, other in (("workers", "concurrency"), ("concurrency", "workers")):
        weak, known = draft.facts.get(("pools", pool, key)), draft.facts.get(("pools", pool, other))
        if weak and known and weak.by != known.by and weak.basis <= min(Basis.INFERRED, known.basis) and known.value:
            for beaten in (fact for fact in uncounted if fact.by == weak.by and fact.path == known.path):
                draft.facts[weak.path] = replace(weak, value=math.ceil(weak.value * beaten.value / known.value))
                return


def _settle_resizes(draft: Draft, stated: list[Stated]) -> None:
    """Metrics show a pool's sizes, and not that its autoscaler chose them. A file has the size of one moment."""
    resizes = defaultdict(list)
    for name in (name for name in draft.names("incidents") if draft.value("incidents", name, "kind") == "resize"):
        resizes[draft.value("incidents", name, "pool")].append(name)
    for pool, names in resizes.items():
        path, by = ("pools", pool, "workers"), draft.facts["incidents", names[0], "kind"].by
        size = draft.facts.get(path)
        if not size or size.basis == Basis.TYPED or pool in draft.names("autoscale"):
            draft.drop({("incidents", name) for name in names})
            continue
        first = next((fact for fact in stated if (fact.path, fact.by) == (path, by)), size)
        draft.facts[path] = overruling(first, [size])
        draft.lacks(
            f"Why the pool {listed([pool])} changed size. Every policy meets those resizes, whatever its own workers.",
            "Add its HPA or KEDA manifest, or give --workers. Delete the resize incidents before varying workers.",
            ("autoscale", pool),
        )
