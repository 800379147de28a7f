"""The workers, from the attempts that ran at once."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.importing.facts import ANY, Basis, Findings
from engine.importing.inference.rounding import as_set, significant
from engine.traces.clock import tick_of
from engine.traces.history import UNKNOWN
from engine.traces.own_attempts import Mask, Places, Times
from engine.traces.trace import Trace
from engine.units import counted, listed

LAG_US = 5000  # Between an attempt's end and the record of it.
WAITED_US = 50_000
MIN_WAITS = 8
MAX_OVERHEAD_US = 500_000
MOSTLY = 0.8
MAX_QUEUES_APART = 50
_NUMBERED = re.compile(r"[-_.:]?(?=[a-z]*\d)[0-9a-z]*$|[-_.:](?=[a-z]*\d)[0-9a-z]{5,}|(?<=\d{2}[a-z])-[a-z]{5}$|\d+")


@dataclass(frozen=True)
class Runs:
    """Attempts that have a start and an end, in order of start."""

    start_us: Times
    end_us: Times
    ready_us: Times  # UNKNOWN for a retry that has no due time, or where arrivals were not recorded.
    type: NDArray[np.int32]
    worker: NDArray[np.int32]
    slack_us: int

    def __len__(self) -> int:
        return len(self.start_us)

    def only(self, which: Mask | Places) -> "Runs":
        return Runs(
            self.start_us[which],
            self.end_us[which],
            self.ready_us[which],
            self.type[which],
            self.worker[which],
            self.slack_us,
        )

    def running_at(self, times_us: Times) -> Places:
        ends_us = np.sort(np.maximum(self.end_us - LAG_US, self.start_us))
        return self.start_us.searchsorted(times_us, "right") - ends_us.searchsorted(times_us, "right")

    @property
    def most_at_once(self) -> int:
        """A few attempts may seem to overlap because their ends were recorded late."""
        counts = np.sort(self.running_at(self.start_us))
        tail = counts[-max(len(counts) // 200, 1) :]
        plateau = np.count_nonzero(counts == tail[0]) > 10 * np.count_nonzero(counts > tail[0])
        return max(int(tail[0] if plateau and tail[-1] <= tail[0] + 1 else tail[-1]), 1)

    @property
    def waited(self) -> Mask:
        found: Mask = (self.ready_us != UNKNOWN) & (self.start_us - self.ready_us > max(WAITED_US, self.slack_us))
        return found

    @property
    def usual_wait(self) -> float:
        """Nearly all waited less for a worker."""
        waits_us = (self.start_us - self.ready_us)[self.ready_us != UNKNOWN]
        return (
            (max(float(np.quantile(waits_us, 0.9)), 0) + self.slack_us) / 1e6 if len(waits_us) else self.slack_us / 1e6
        )

    def while_waiting(self, others: "Runs") -> Places:
        """How many of the others were running halfway through each wait of these."""
        return others.running_at((self.ready_us + self.start_us)[self.waited] // 2)


def runs_of(trace: Trace) -> Runs | None:
    if (recorded := trace.history.attempts) is None or recorded.start_us is None:
        return None
    rows = np.flatnonzero((recorded.start_us != UNKNOWN) & (recorded.duration_us != UNKNOWN))
    if not len(rows):
        return None
    rows = rows[np.argsort(recorded.start_us[rows], kind="stable")]
    start_us, jobs = recorded.start_us[rows], recorded.job[rows]
    is_first = (recorded.number[rows] == 1) & trace.history.has_arrivals
    ready_us = np.where(is_first, trace.at_us[jobs], UNKNOWN if recorded.due_us is None else recorded.due_us[rows])
    if trace.history.partial is not None:
        ready_us[trace.history.partial[jobs]] = UNKNOWN
    workers = recorded.worker.codes[rows] if recorded.worker else np.full(len(rows), UNKNOWN, np.int32)
    # A job that was put at random within its tick has kept its wait.
    tick_us = max(tick_of(start_us), tick_of(start_us - trace.at_us[jobs]))
    return Runs(start_us, start_us + recorded.duration_us[rows], ready_us, trace.type[jobs], workers, 2 * tick_us)


def add_pools(
    found: Findings, runs: Runs, hosts: Sequence[str], queue_of_type: Sequence[str | None], may_part: bool
) -> None:
    """Where no worker is named, it `may_part` the slots into a pool for each queue."""
    if (runs.worker != UNKNOWN).mean() >= MOSTLY:
        _add_named(found, runs.only(runs.worker != UNKNOWN), hosts, queue_of_type)
        return
    shared, apart = np.ones(len(runs), np.bool_), {}
    queues = list(dict.fromkeys(filter(None, queue_of_type)))
    for queue in queues if may_part and 1 < len(queues) <= MAX_QUEUES_APART else ():
        own = runs.only(is_own := np.array([each == queue for each in queue_of_type])[runs.type])
        # Its jobs wait behind its own, while slots elsewhere are free.
        if _is_full(own) and (own.while_waiting(runs) < runs.most_at_once).mean() > 0.5:
            shared[is_own], apart[queue] = False, own
    rest = [queue for queue in queues if queue not in apart]
    groups = [(queue, [queue], own) for queue, own in apart.items()]
    groups += [(listed(rest, 2)[:120] if apart else ANY, rest if apart else [], runs.only(shared))] * bool(shared.any())
    for name, served, own in groups:
        source = f"the most attempts that ran at once, of {len(own):,}"
        if served:
            found.add(("pools", name, "queues"), served, "the jobs that waited for each other", Basis.INFERRED)
        found.add(("pools", name, "workers"), own.most_at_once, source, Basis.INFERRED)
        found.add(("pools", name, "concurrency"), 1, "no worker is named, so each slot counts as one", Basis.INFERRED)
        _add_pace(found, name, [own], _is_full(own), "workers")


def _is_full(runs: Runs) -> bool:
    """Whether jobs waited while the most were running, which shows that there were no more slots."""
    running = runs.while_waiting(runs)
    return len(running) >= MIN_WAITS and (running >= 0.9 * runs.most_at_once).mean() >= 0.25


def _add_named(found: Findings, runs: Runs, hosts: Sequence[str], queue_of_type: Sequence[str | None]) -> None:
    order = np.argsort(runs.worker, kind="stable")
    codes, firsts = np.unique(runs.worker[order], return_index=True)
    of_host = {
        hosts[code]: runs.only(rows) for code, rows in zip(codes.tolist(), np.split(order, firsts[1:]), strict=True)
    }
    served = {
        host: {queue_of_type[kind] or "" for kind in np.unique(own.type).tolist()} for host, own in of_host.items()
    }
    for queues, members in _alike(served):
        name = (listed(sorted(queues - {""}), 2) or "workers")[:120]
        name += f" {len(found.hosts) + 1}" * (name in found.hosts)
        found.hosts[name], own = members, [of_host[host] for host in members]
        if queues - {""}:
            found.add(("pools", name, "queues"), sorted(queues - {""}), "the jobs that it ran", Basis.INFERRED)
        slots = int(np.quantile([each.most_at_once for each in own], 0.9, method="higher"))
        workers, fewest = _present(own)
        found.add(("pools", name, "workers"), workers, "the workers that were running jobs", Basis.INFERRED)
        found.add(("pools", name, "concurrency"), slots, "the most attempts that ran at once", Basis.INFERRED)
        _add_pace(found, name, own, any(_is_full(each) and each.most_at_once == slots for each in own), "concurrency")
        if fewest < 0.75 * workers:
            what = f"Why the pool {name} had from {fewest} to {workers} workers. It is given {workers} throughout."
            found.lacks(what, "If an autoscaler sizes it, import its manifest too.", ("autoscale", name))


def _alike(served: dict[str, set[str]]) -> list[tuple[set[str], list[str]]]:
    """Workers are one pool if they served the same queues. One with a like name may not have met a rare queue."""
    of_stem: defaultdict[str, list[set[str]]] = defaultdict(list)
    pools: dict[frozenset[str], list[str]] = defaultdict(list)
    for host in sorted(served, key=lambda each: -len(served[each])):
        known = of_stem[_NUMBERED.sub("", host.lower())]
        if (queues := next((each for each in known if served[host] <= each), None)) is None:
            known.append(queues := served[host])
        pools[frozenset(queues)].append(host)
    return [(set(queues), hosts) for queues, hosts in pools.items()]


def _present(hosts: Sequence[Runs]) -> tuple[int, int]:
    """The most and the fewest workers at once. A worker is there a little before its first job, and after its last."""
    firsts, lasts = (np.array([each.start_us[place] for each in hosts]) for place in (0, -1))
    gap_us = (lasts - firsts).sum() / max(sum(len(each) - 1 for each in hosts), 1) or lasts.max() - firsts.min()
    times_us = np.linspace(firsts.min(), lasts.max(), 41)[2:-2]
    counts = np.sort(firsts - 3 * gap_us).searchsorted(times_us, "right") - np.sort(lasts + 3 * gap_us).searchsorted(
        times_us
    )
    return max(int(np.quantile(counts, 0.75, method="higher")), 1), int(
        np.quantile(counts[counts > 0], 0.1)
    ) if counts.any() else 1


def _add_pace(found: Findings, name: str, hosts: Sequence[Runs], is_full: bool, key: str) -> None:
    why = "no job was seen to wait for one. The most attempts that ran at once stand in, and there may be more."
    if is_blurred := any(each.slack_us > 2 * np.median(each.end_us - each.start_us) for each in hosts):
        why = "the clock is too coarse to show which attempts ran at once. There may be far fewer than stand in."
    if is_blurred or not is_full:
        found.lacks(
            f"How many slots {'there are' if name == ANY else f'the pool {name} has'}: {why}",
            "Give --workers and --concurrency, or a recording from `queuelab record`.",
            ("pools", name, key),
        )
        return
    gaps_us = np.concatenate([_handovers_us(each) for each in hosts])
    if len(gaps_us) >= MIN_WAITS and (overhead := float(np.median(gaps_us)) / 1e6) >= 1e-4:
        source = f"the time between two attempts on a busy slot, in {counted(len(gaps_us), 'case')}"
        found.add(("pools", name, "overhead"), significant(overhead, 2), source, Basis.INFERRED)


def _handovers_us(runs: Runs) -> Times:
    """While every slot is busy, each start takes the slot of the attempt that ended so many places before it."""
    slots, ends_us = runs.most_at_once, np.sort(runs.end_us)
    gaps_us = runs.start_us[slots:] - ends_us[:-slots]
    was_ready = (runs.ready_us[slots:] != UNKNOWN) & (runs.ready_us[slots:] < ends_us[:-slots])
    found: Times = np.maximum(gaps_us[was_ready & (gaps_us < MAX_OVERHEAD_US)], 0)
    return found


def rate_limit_of(runs: Runs) -> float | None:
    """Given one type's runs on one worker: starts that are evenly spaced while jobs wait and slots are free."""
    gaps_us = np.diff(runs.start_us)
    held_us = gaps_us[
        (runs.ready_us[1:] != UNKNOWN) & runs.waited[1:] & (runs.start_us[1:] - runs.end_us[:-1] > WAITED_US)
    ]
    if len(held_us) < MIN_WAITS or (usual_us := float(np.median(held_us))) < 10 * runs.slack_us:
        return None
    # Jobs that passed the limit may still wait for a slot, and then start close together.
    is_never_faster = (
        runs.start_us[MIN_WAITS:] - runs.start_us[:-MIN_WAITS] < 0.7 * MIN_WAITS * usual_us
    ).mean() < 0.03
    is_even = (np.abs(held_us - usual_us) < 0.1 * usual_us).mean() >= 0.5 and is_never_faster
    return as_set(1e6 / usual_us) if is_even else None
