"""The pools that a recording's workers form, given how long each was there."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Generic, Protocol, TypeVar

from engine.importing.facts import Findings
from engine.units import listed


class Member(Protocol):
    @property
    def worker(self) -> str:
        """Its name."""

    @property
    def queues(self) -> Sequence[str]: ...

    @property
    def kind(self) -> Hashable:
        """Workers of the same queues and kind form a pool."""


T = TypeVar("T", bound=Hashable)
W = TypeVar("W", bound=Member)


@dataclass
class Stint(Generic[W]):
    """A time in which one worker kept its settings."""

    worker: W
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 1e-3)


@dataclass
class RecordedPool(Generic[W]):
    workers: int
    stints: list[Stint[W]]
    fewest: int
    most: int
    replaced: list[Stint[W]] = field(default_factory=list)  # Other workers of its queues, there for too short a time.

    @property
    def worker(self) -> W:
        return self.stints[-1].worker

    def describe(self, found: Findings, name: str) -> None:
        """Its hosts, and what one size and kind leave out."""
        found.hosts[name] = sorted({stint.worker.worker for stint in (*self.stints, *self.replaced)})
        if self.fewest != self.most:
            found.lacks(
                f"The pool {name} had from {self.fewest} to {self.most} workers during the recording, for a reason "
                f"that the recording does not tell. It is given its median, {self.workers}.",
                "If an autoscaler sizes it, import its HPA or KEDA manifest too.",
                ("autoscale", name),
            )
        if others := sorted({stint.worker.worker for stint in self.replaced}):
            found.lacks(
                f"For part of the recording {listed(others)} served the queues of the pool {name} with another "
                "concurrency or kind of pool. The workers that were there for most of it are used.",
                "Record while the workers stay the same.",
            )


def longest(weighted: Iterable[tuple[T, float]]) -> T:
    totals: defaultdict[T, float] = defaultdict(float)
    for value, seconds in weighted:
        totals[value] += seconds
    return max(totals, key=totals.__getitem__)


def _median(seconds_at: Counter[int]) -> int:
    passed = 0
    for count in sorted(seconds_at):
        passed += seconds_at[count]
        if 2 * passed > seconds_at.total():
            return count
    return 0


def _pools_of_queues(stints: list[Stint[W]], seconds: float) -> list[RecordedPool[W]]:
    """Each kind of worker has the count that it had for the middle of the time in which any served these queues."""
    kinds: defaultdict[Hashable, list[Stint[W]]] = defaultdict(list)
    changes: defaultdict[int, Counter[Hashable]] = defaultdict(Counter)  # By millisecond.
    for stint in stints:
        kinds[kind := stint.worker.kind].append(stint)
        start = round(stint.start * 1000)
        changes[start][kind] += 1
        changes[max(round(stint.end * 1000), start)][kind] -= 1
    present: Counter[Hashable] = Counter()
    time_at: defaultdict[Hashable, Counter[int]] = defaultdict(Counter)
    times = sorted(changes)
    for time, following in pairwise(times):
        present.update(changes[time])
        for kind in kinds if present.total() else ():
            time_at[kind][present[kind]] += following - time
    counts = {kind: _median(time_at[kind]) for kind in kinds}
    if not any(counts.values()):
        counts[longest((stint.worker.kind, stint.seconds) for stint in stints)] = 1
    pools = []
    for kind, count in counts.items():
        time_at[kind][0] = round(seconds * 1000) - time_at[kind].total()  # When no kind at all served the queues.
        # Workers answer a moment apart, and a count that lasted so briefly says nothing.
        held = [each for each, time in time_at[kind].items() if time > 1000 * max(2, seconds / 50)]
        if count:
            pools.append(RecordedPool(count, kinds[kind], min([count, *held]), max([count, *held])))
    pools[0].replaced = [stint for kind, count in counts.items() if not count for stint in kinds[kind]]
    return pools


def pools_of(stints: list[Stint[W]]) -> dict[str, RecordedPool[W]]:
    """By name, which is that of their queues."""
    by_queues: defaultdict[frozenset[str], list[Stint[W]]] = defaultdict(list)
    for stint in stints:
        if stint.worker.queues:
            by_queues[frozenset(stint.worker.queues)].append(stint)
    seconds = max((each.end for each in stints), default=0) - min((each.start for each in stints), default=0)
    pools: dict[str, RecordedPool[W]] = {}
    names: Counter[str] = Counter()
    for queues, group in sorted(by_queues.items(), key=lambda each: sorted(each[0])):
        first, *others = sorted(queues)
        name = ("+".join([first, *others]) if len(others) < 3 else f"{first} and {len(others)} more")[:100]
        for pool in _pools_of_queues(group, seconds):
            names[name] += 1
            pools[name if names[name] == 1 else f"{name} ({names[name]})"] = pool
    return pools
