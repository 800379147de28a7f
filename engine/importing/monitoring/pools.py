"""The workers, as far as gauges show them."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from engine.importing.facts import Basis, Findings
from engine.importing.monitoring.arrivals import filled
from engine.importing.monitoring.timeline import Line, Timeline, across
from engine.importing.run_times import Floats
from engine.units import listed

MAX_RESIZES = 6  # More are an autoscaler's work.
_FULL_STEPS = 5


@dataclass(eq=False)
class _Pool:
    workers: Floats
    concurrency: int | None
    queues: list[str] = field(default_factory=list)  # Empty is all of them.
    hosts: set[str] = field(default_factory=set)


def add_pools(found: Findings, timeline: Timeline, queues: set[str]) -> None:
    """`queues` are those that had jobs."""
    if timeline.has("concurrency"):
        pools = _by_process(timeline)
        if any(len(queues.intersection(pool.queues)) > 1 for pool in pools):
            found.lacks("The order or weights of each process's queues.", "Add sidekiq.yml.", ("policy", "weights"))
    elif any(line.meaning.queue for line in timeline.lines("workers")):
        pools = _by_queue(found, timeline, queues)
    else:
        pools = _as_one(timeline)
    pools = [
        pool for pool in pools if pool.workers.any() and (not pool.queues or not queues or queues & {*pool.queues})
    ]
    source, names = timeline.source("concurrency", "workers", "slots") or timeline.source("busy"), set()
    for number, pool in enumerate(pools, start=1):
        served = [queue for queue in pool.queues if queue in queues]
        name = "workers" if len(pools) == 1 else "+".join(served)[:100] or "workers"
        name = f"{name} {number}" if name in names else name
        names.add(name)
        if len(pools) > 1 and served:
            found.add(("pools", name, "queues"), served, source, Basis.INFERRED)
        _add_size(found, timeline, name, pool.workers, source)
        if pool.concurrency:
            found.add(("pools", name, "concurrency"), pool.concurrency, source, Basis.INFERRED)
        else:
            what = "How many jobs a worker runs at once."
            found.lacks(what, "Give --concurrency, or the workers' configuration.", ("pools", name, "concurrency"))
        if pool.hosts:
            found.hosts[name] = sorted(pool.hosts)
    if not pools:
        found.lacks("The workers.", "Give --workers and --concurrency, or their configuration.", ("pools",))


def _summed(lines: list[Line]) -> Floats:
    return across(np.nansum, (line.values for line in lines))


def _each(slots: Floats, workers: Floats) -> int | None:
    both = (workers > 0) & (slots > 0)
    return max(round(float(np.median(slots[both] / workers[both]))), 1) if both.any() else None


def _by_process(timeline: Timeline) -> list[_Pool]:
    groups = defaultdict(list)
    for line in timeline.lines("concurrency"):
        if line.meaning.labels.get("quiet") != "true" and (line.values > 0).any():
            groups[line.meaning.labels.get("queues", ""), round(np.nanmax(line.values))].append(line)
    reported = ~np.isnan(_summed(timeline.lines("concurrency")))
    return [
        _Pool(
            filled(np.where(reported, np.sum([line.values > 0 for line in lines], axis=0), np.nan)),
            concurrency,
            [queue for queue in queues.split(",") if queue],
            {host for line in lines if (host := line.meaning.labels.get("hostname"))},
        )
        for (queues, concurrency), lines in groups.items()
    ]


def _by_queue(found: Findings, timeline: Timeline, queues: set[str]) -> list[_Pool]:
    """A worker counts in each of its queues. Queues with the same counts, whose jobs ran on one host, share theirs."""
    hosts = defaultdict(set)
    for line in (*timeline.lines("attempts"), *timeline.lines("done")):
        if np.nansum(line.values) and (host := line.meaning.labels.get("hostname")):
            hosts[line.meaning.queue].add(host)
    slots = {line.meaning.queue: filled(line.values) for line in timeline.lines("slots")}
    pools: list[_Pool] = []
    for line in timeline.lines("workers"):
        if (queue := line.meaning.queue) and (not queues or queue in queues):
            workers = filled(line.values)
            pool = _Pool(workers, _each(slots.get(queue, 0 * workers), workers), [queue], hosts[queue])
            related = [each for each in pools if each.hosts & pool.hosts or not (each.hosts and pool.hosts)]
            same = [each for each in related if each.concurrency == pool.concurrency]
            if twin := next((each for each in same if np.mean(each.workers == workers) > 0.9), None):
                twin.queues.append(queue)
                twin.hosts |= pool.hosts
                continue
            if related:
                names = listed([queue, *(name for each in related for name in each.queues)])
                found.lacks(
                    f"Whether {names} share workers. Each has its own here, which counts a shared one twice.",
                    "Record the running system, or add its configuration.",
                )
            pools.append(pool)
    return pools


def _as_one(timeline: Timeline) -> list[_Pool]:
    lines = timeline.lines("workers")
    slots = filled(_summed(timeline.lines("slots"))) if timeline.has("slots") else _slots_when_full(timeline)
    if not lines:
        return [] if slots is None else [_Pool(np.ones(timeline.steps), round(float(np.median(slots))))]
    workers = filled(_summed(lines))
    hosts = {host for line in lines if (host := line.meaning.labels.get("worker"))}
    return [_Pool(workers, None if slots is None else _each(slots, workers), hosts=hosts)]


def _slots_when_full(timeline: Timeline) -> Floats | None:
    """Every slot is busy while jobs wait. With several queues, each may have workers of its own."""
    queues = {line.meaning.queue for role in ("busy", "backlog") for line in timeline.lines(role)}
    if not timeline.has("busy") or not timeline.has("backlog") or len(queues - {None}) > 1:
        return None
    busy = _summed(timeline.lines("busy"))
    most = np.nanmax(busy)
    full = busy[_summed(timeline.lines("backlog")) > most]
    return np.full(timeline.steps, most) if len(full) >= _FULL_STEPS and np.mean(full == most) > 0.7 else None


def _add_size(found: Findings, timeline: Timeline, name: str, workers: Floats, source: str) -> None:
    # A worker that misses a heartbeat, or is replaced, changes the count only for a moment.
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(workers, 2, "reflect"), 5)
    sizes = np.median(windows, axis=1).round().astype(int)
    changes = np.flatnonzero(np.diff(sizes)) + 1
    is_scaled = len(changes) > MAX_RESIZES
    size = max(round(sizes.mean()), 1) if is_scaled else int(sizes[0])
    found.add(("pools", name, "workers"), size, source, Basis.INFERRED)
    if is_scaled:
        what = f"What scales {name} between {sizes.min()} and {sizes.max()} workers. Their mean stands in."
        found.lacks(what, "Add its HPA or KEDA manifest.", ("autoscale",))
        return
    for number, step in enumerate(changes.tolist(), start=1):
        resize = {"kind": "resize", "pool": name, "at": round(step * timeline.step, 3), "workers": int(sizes[step])}
        found.add(("incidents", f"resize {number} of {name}"), resize, source, Basis.INFERRED)
