"""Which Celery workers a recording shows, for how long, and the pools that they form."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeVar

from engine.importing.recorded import Recorded
from engine.importing.recorded.celery_settings import App, Offline, Task, Worker

T = TypeVar("T", bound=Hashable)


@dataclass
class Stint:
    """A time in which one worker kept its settings."""

    worker: Worker
    tasks: dict[str, Task]
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 1e-3)


@dataclass
class RecordedPool:
    workers: int
    stints: list[Stint]
    fewest: int
    most: int
    replaced: list[Stint] = field(default_factory=list)  # Other workers of its queues, there for too short a time.

    @property
    def worker(self) -> Worker:
        return self.stints[-1].worker


def longest(weighted: Iterable[tuple[T, float]]) -> T:
    totals: defaultdict[T, float] = defaultdict(float)
    for value, seconds in weighted:
        totals[value] += seconds
    return max(totals, key=totals.__getitem__)


def stints_of(recorded: Recorded) -> list[Stint]:
    apps = [App.model_validate(settings) for _, settings in recorded.reports if "tasks" in settings]
    tasks = {app.app: app.tasks for app in apps}
    stints: list[Stint] = []
    current: dict[str, Stint] = {}
    for timestamp, settings in recorded.reports:
        if "tasks" in settings:
            continue
        if "offline" in settings:
            name, worker = Offline.model_validate(settings).offline, None
        else:
            worker = Worker.model_validate(settings)
            name = worker.worker
        if name in current:
            current.pop(name).end = timestamp
        if worker:
            current[name] = Stint(worker, tasks.get(worker.app, {}), timestamp, recorded.end)
            stints.append(current[name])
    return stints


def _kind(worker: Worker) -> Hashable:
    return worker.pool, worker.concurrency, worker.max_tasks_per_child


def _median(seconds_at: Counter[int]) -> int:
    passed = 0
    for count in sorted(seconds_at):
        passed += seconds_at[count]
        if 2 * passed > seconds_at.total():
            return count
    return 0


def _pools_of_queues(stints: list[Stint], seconds: float) -> list[RecordedPool]:
    """Each kind of worker has the count that it had for the middle of the time in which any served these queues."""
    kinds: defaultdict[Hashable, list[Stint]] = defaultdict(list)
    changes: defaultdict[int, Counter[Hashable]] = defaultdict(Counter)  # By millisecond.
    for stint in stints:
        kinds[kind := _kind(stint.worker)].append(stint)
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
        counts[longest((_kind(stint.worker), stint.seconds) for stint in stints)] = 1
    pools = []
    for kind, count in counts.items():
        # Workers answer a moment apart, and a count that lasted so briefly says nothing.
        time_at[kind][0] = round(seconds * 1000) - time_at[kind].total()  # When no kind at all served the queues.
        held = [each for each, time in time_at[kind].items() if time > 1000 * max(2, seconds / 50)]
        if count:
            pools.append(RecordedPool(count, kinds[kind], min([count, *held]), max([count, *held])))
    pools[0].replaced = [stint for kind, count in counts.items() if not count for stint in kinds[kind]]
    return pools


def pools_of(stints: list[Stint], end: float) -> dict[str, RecordedPool]:
    """By name, which is that of their queues."""
    by_queues: defaultdict[frozenset[str], list[Stint]] = defaultdict(list)
    for stint in stints:
        if stint.worker.queues:
            by_queues[frozenset(stint.worker.queues)].append(stint)
    pools: dict[str, RecordedPool] = {}
    names: Counter[str] = Counter()
    for queues, group in sorted(by_queues.items(), key=lambda each: sorted(each[0])):
        first, *others = sorted(queues)
        name = ("+".join([first, *others]) if len(others) < 3 else f"{first} and {len(others)} more")[:100]
        for pool in _pools_of_queues(group, end - stints[0].start):
            names[name] += 1
            pools[name if names[name] == 1 else f"{name} ({names[name]})"] = pool
    return pools
