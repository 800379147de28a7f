"""Which job enqueued another? Redis shows only that a worker did, while certain jobs were running."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

_ALWAYS = 0.9  # Pairing is not exact, so a parent may seem to have ended just before.
_MIN_CHILDREN = 5


class Span(NamedTuple):
    start: float
    end: float
    uuid: str
    name: str


class Child(NamedTuple):
    time: float
    uuid: str
    name: str


def _candidates(children: list[Child], spans: list[Span]) -> Iterator[dict[str, Span]]:
    """For each child, and each type that was running: the attempt that ended next."""
    running: defaultdict[str, list[tuple[float, Span]]] = defaultdict(list)
    upcoming = sorted(spans, reverse=True)
    for child in children:
        while upcoming and upcoming[-1].start <= child.time:
            span = upcoming.pop()
            heapq.heappush(running[span.name], (span.end, span))
        for name, heap in list(running.items()):
            while heap and heap[0][0] < child.time:
                heapq.heappop(heap)
            if not heap:
                del running[name]
        yield {name: heap[0][1] for name, heap in running.items()}


def parents_of(children: list[Child], spans: list[Span]) -> Iterator[tuple[Child, str]]:
    """A type's parent is the type that was always running, and of several, the one that ended soonest after."""
    candidates = list(_candidates(children, spans))
    counts = Counter(child.name for child in children)
    left: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for child, running in zip(children, candidates, strict=True):
        for name, span in running.items():
            left[child.name][name].append(span.end - child.time)
    parent_types = {}
    for name, by_type in left.items():
        always = [(median(each), other) for other, each in by_type.items() if len(each) >= _ALWAYS * counts[name]]
        if always and (counts[name] >= _MIN_CHILDREN or len(by_type) == 1):
            parent_types[name] = min(always)[1]
    for child, running in zip(children, candidates, strict=True):
        if parent := running.get(parent_types.get(child.name, "")):
            yield child, parent.uuid
