"""Jobs as arrays: the one form that listed rows, files and uploads all take."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from engine.spec.trace import TraceRow
from engine.spec.values import MAX_SECONDS, microseconds
from engine.traces.history import UNKNOWN, History, Labels

UNTYPED = ""
MAX_US = MAX_SECONDS * 10**6
MAX_SAMPLE_VALUES = 5000
SAMPLE_SIZES = (200, 500, 1000, 2000, MAX_SAMPLE_VALUES)
EFFORTS_KEPT = 100
PEAK_PARTS = 24
MIN_JOBS_FOR_A_PEAK = 1000


@dataclass(frozen=True)
class TypeTotals:
    jobs: int
    unknown: int  # Jobs with no duration.
    longest: float


@dataclass(frozen=True, eq=False)
class Trace:
    """It is shared among cells and threads, so nothing writes to its arrays, and what takes a pass is kept."""

    at_us: NDArray[np.int64]
    duration_us: NDArray[np.int64]  # If UNKNOWN, the kernel draws one.
    type: NDArray[np.int32]  # Indexes of `types`.
    failures: NDArray[np.int32]
    failed: NDArray[np.bool_]  # It ended in failure.
    types: tuple[str, ...]  # In order of first appearance.
    history: History = field(default_factory=History)
    _efforts: dict[object, list[tuple[float, float, float]]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.at_us)

    @classmethod
    def of_rows(cls, rows: Sequence[TraceRow]) -> Self:
        types: dict[str, int] = {}
        keys: dict[str, int] = {}
        codes = [keys.setdefault(row.key, len(keys)) if row.key else UNKNOWN for row in rows]
        return cls(
            np.array([microseconds(row.at) for row in rows], np.int64),
            np.array([microseconds(row.duration) for row in rows], np.int64),
            np.array([types.setdefault(row.type or UNTYPED, len(types)) for row in rows], np.int32),
            np.array([row.failures for row in rows], np.int32),
            np.zeros(len(rows), np.bool_),
            tuple(types),
            History(key=Labels(np.array(codes, np.int32), tuple(keys)) if keys else None),
        )

    def to_bytes(self) -> bytes:
        from engine.traces.storage import to_bytes

        return to_bytes(self)

    @staticmethod
    def from_bytes(content: bytes) -> "Trace":
        """Raises ValueError."""
        from engine.traces.storage import from_bytes

        return from_bytes(content)

    @cached_property
    def order(self) -> NDArray[np.int32]:
        return np.argsort(self.at_us, kind="stable").astype(np.int32)

    @cached_property
    def last_arrival(self) -> float:
        return int(self.at_us.max()) / 1e6

    @cached_property
    def has_failures(self) -> bool:
        return bool(self.failures.any())

    @cached_property
    def peak_factor(self) -> float:
        """How many times the mean rate its busiest part has."""
        if len(self) < MIN_JOBS_FOR_A_PEAK:
            return 1
        return float(self.counts(self.last_arrival / PEAK_PARTS or 1, PEAK_PARTS).sum(0).max() * PEAK_PARTS / len(self))

    def sum_by_type(self, amounts: NDArray[Any] | None = None) -> list[float]:
        sums: list[float] = np.bincount(self.type, amounts, len(self.types)).tolist()
        return sums

    @cached_property
    def totals(self) -> list[TypeTotals]:
        longest_us = np.zeros(len(self.types), np.int64)
        np.maximum.at(longest_us, self.type, self.duration_us)
        columns = self.sum_by_type(), self.sum_by_type(self.duration_us == UNKNOWN), longest_us.tolist()
        return [TypeTotals(int(jobs), int(unknown), us / 1e6) for jobs, unknown, us in zip(*columns, strict=True)]

    def effort(self, max_attempts: int, poison: bool, timeout: float | None) -> list[tuple[float, float, float]]:
        """For each type: attempts, those of them that have no duration, and the seconds of the others."""
        key = max_attempts, poison, timeout
        if (efforts := self._efforts.get(key)) is None:
            attempts = np.where(self.failed & poison, max_attempts, np.minimum(self.failures + 1.0, max_attempts))
            seconds = np.clip(self.duration_us / 1e6, 0, timeout)
            amounts = attempts, attempts * (self.duration_us == UNKNOWN), attempts * seconds
            if len(self._efforts) >= EFFORTS_KEPT:
                self._efforts.clear()
            efforts = self._efforts[key] = list(zip(*map(self.sum_by_type, amounts), strict=True))
        return efforts

    def counts(self, width: float, steps: int) -> NDArray[np.intp]:
        """Arrivals by type and step. Those within one more step count in the last, and later ones not at all."""
        step = self.at_us / (width * 1e6)
        places = (self.type * steps + np.minimum(step, steps - 1).astype(np.intp))[step <= steps + 1]
        return np.bincount(places, minlength=len(self.types) * steps).reshape(-1, steps)

    @cached_property
    def typical_durations(self) -> list[tuple[float, ...]]:
        """For each type, equally likely values like its recorded durations, or else like the whole trace's."""
        known = self.duration_us != UNKNOWN
        groups = grouped(self.duration_us[known] / 1e6, self.type[known], len(self.types))
        overall = () if all(map(len, groups)) else slice_means(np.sort(self.duration_us[known]) / 1e6)
        return [slice_means(np.sort(group)) or overall for group in groups]


def grouped(values: NDArray[Any], group: NDArray[Any], count: int) -> list[NDArray[Any]]:
    """`values` parted by their `group`, each part in the order that it had."""
    order = np.argsort(group.astype(np.int16), kind="stable")  # NumPy sorts 16-bit keys in linear time.
    return np.split(values[order], np.cumsum(np.bincount(group, minlength=count))[:-1])


def slice_means(ordered: NDArray[np.float64]) -> tuple[float, ...]:
    """The means of equal slices of sorted values. Unlike quantiles they keep the mean, and so the load.

    There are enough to keep the mean square too, on which waits depend, and so a tail of rare long jobs.
    """
    sums = np.concatenate([[0], np.cumsum(ordered)])
    for size in SAMPLE_SIZES:
        if len(ordered) <= size:
            means = ordered
            break
        edges = np.linspace(0, len(ordered), size + 1)
        means = np.diff(np.interp(edges, np.arange(len(sums)), sums)) * size / len(ordered)
        if np.mean(means**2) >= 0.9 * np.mean(ordered**2):
            break
    return tuple(float(f"{value:.4g}") for value in means)
