"""The memory behind the tables that no cell sets up, and how it grows with the jobs in flight.

The kernel never allocates, and has no bounds checks. Between its slices, each table here is given a margin for the most
that can be added before the kernel next returns. Rows that are reserved but never touched take no memory.
"""

import mmap

import numpy as np

from engine.kernel.broker.meters import chains_for
from engine.kernel.codes import Feature
from engine.kernel.events import entries_for
from engine.kernel.jit import CACHE_LINE_BYTES
from engine.kernel.loop import METERS_PER_JOB
from engine.kernel.state import State
from engine.kernel.stats.distributions import EXACT_JOBS, SAMPLES_AT_ONCE
from engine.kernel.structures.histogram import BINS
from engine.runner.arrays import ITEMS, Rows, dtype_of

# The tables that have a row for each job, delivery or prefetch buffer, and the features that need them.
_ALWAYS = -1
PER_JOB = {
    "jobs": _ALWAYS,
    "free_jobs": _ALWAYS,
    "job_times": Feature.JOB_TIMES,
    "previous_jobs": Feature.WITHDRAWALS,
    "delivery_counts": Feature.REDELIVERY,
    "last_waits": Feature.DECORRELATED,
    "countdowns": Feature.COUNTDOWNS,
    "age_ring": Feature.BATCHES | Feature.AGES,
    "fresh_ring": Feature.MAX_QUEUE,
    "lifo_ring": Feature.ADAPTIVE_LIFO,
    "job_routes": Feature.REROUTES,
    "lineages": Feature.WORKFLOWS,
    "job_meters": Feature.JOB_METERS,
    "history_ring": Feature.KEYS,
    "sequence_ring": Feature.PARKING,
}
PER_DELIVERY = {
    "deliveries": _ALWAYS,
    "free_deliveries": _ALWAYS,
    "batch_ring": Feature.BATCHES | Feature.PREFETCH,
    "late_beats": Feature.LEASES,
    "worker_ring": Feature.REDELIVERY,
    "waiter_ring": Feature.CONNECTIONS,
}
PER_BUFFER = dict.fromkeys(("buffers", "free_buffers", "buffer_ring"), Feature.PREFETCH)
PER_JOIN, PER_METER = ("joins", "free_joins"), ("meters", "free_meters")
# In one event and the dispatch after it, for each delivery: its lease's timer, set and set again, its end, a retry
# or a workflow's stage, its slot's rest, its connection, and the wake-ups of its meters.
EVENTS_PER_DELIVERY = 10
LOG_ROWS_PER_DELIVERY = 14
_SMALL_TABLE_BYTES = 1 << 24


def _needed(tables: dict[str, int], features: int) -> list[str]:
    return [name for name, needs in tables.items() if needs == _ALWAYS or features & needs]


class Memory:
    """A table grows by `spare_rows` more than it must. With none, and `max_bytes` 0, none has a row too many."""

    def __init__(self, state: State, max_bytes: int, spare_rows: int = 1024) -> None:
        self._state, self._usage = state, state.usage
        self._max_bytes, self._spare_rows = max_bytes, spare_rows
        self._tables: dict[str, Rows] = {}

    def install(self, name: str, rows: Rows) -> None:
        assert rows.flags.c_contiguous, f"the rows of {name} are not side by side"
        self._tables[name] = rows
        table = getattr(self._state, name)
        table.address, table.length = rows.ctypes.data, rows.nbytes // dtype_of(ITEMS[name]).itemsize

    def reserve(self, name: str, rows: int, kept: int = 0) -> None:
        """Have at least so many rows, of which the first `kept` keep their contents."""
        old = self._tables.get(name)
        if old is not None and len(old) >= rows:
            return
        dtype = dtype_of(ITEMS[name])
        # A large table leaps ahead, because moving it holds it twice over.
        ahead = rows * (2 if rows * dtype.itemsize < _SMALL_TABLE_BYTES else 16) if kept else rows
        table = self._allocate(max(rows, min(ahead, self._max_bytes // dtype.itemsize)), dtype)
        if old is not None and kept:
            table[: min(kept, len(old))].view(np.uint8)[:] = old[:kept].view(np.uint8)
        self.install(name, table)

    def _allocate(self, rows: int, dtype: np.dtype[np.generic]) -> Rows:
        """Starts on a cache line, so that a row lies in as few as it can."""
        memory = np.empty(rows * dtype.itemsize + CACHE_LINE_BYTES, np.uint8)
        return np.frombuffer(memory.data, dtype, rows, -memory.ctypes.data % CACHE_LINE_BYTES)

    def rows_in_use(self) -> dict[str, int]:
        """For each table that grows with the jobs in flight."""
        usage, features = self._usage, self._state.features
        counts = (PER_JOB, usage.jobs.made), (PER_DELIVERY, usage.deliveries.made), (PER_BUFFER, usage.buffers.made)
        rows = {name: made for tables, made in counts for name in _needed(tables, features)}
        if features & Feature.WORKFLOWS:
            rows |= dict.fromkeys(PER_JOIN, usage.joins.made)
        if features & Feature.METERS:
            rows |= dict.fromkeys(PER_METER, usage.meters.made) | {"meter_index": usage.meter_mask + 1}
        return rows | {"event_tree": 2 * usage.event_entries, "event_tags": usage.event_entries}

    def bytes_in_use(self) -> int:
        return sum(rows * self._tables[name].itemsize for name, rows in self.rows_in_use().items())

    def make_room_for_jobs(self, arrivals: int, expected: int, may_be_exact: bool) -> None:
        """For a slice in which at most so many jobs arrive, of a run that is expected to have so many."""
        state, made = self._state, self._usage.jobs.made
        in_flight = state.run.arrived - state.run.outcomes + self._usage.live_deliveries
        for name in _needed(PER_JOB, state.features):
            self.reserve(name, max(made, in_flight + arrivals), kept=made)
        samples_per_job = 2
        if state.features & Feature.WORKFLOWS:
            for name in PER_JOIN:
                self.reserve(name, self._usage.joins.made + in_flight + arrivals, kept=self._usage.joins.made)
            samples_per_job += 1
        stats, jobs = state.stats, state.run.arrived + arrivals
        if not stats.has_histograms:
            stats.sample_room = samples_per_job * min(jobs, EXACT_JOBS) if may_be_exact else SAMPLES_AT_ONCE
        for name in ("samples", "sample_summaries"):
            self.reserve(
                name, max(stats.sample_room, 2 * min(expected, EXACT_JOBS) * may_be_exact), kept=stats.sample_count
            )
        if (jobs > EXACT_JOBS or not may_be_exact) and not state.histograms.length:
            self.reserve_bins("histograms", BINS * state.summaries.length)
        if state.features & Feature.RECORDS:
            self.reserve("records", self._usage.record_count + in_flight + arrivals, kept=self._usage.record_count)

    def reserve_bins(self, name: str, bins: int) -> None:
        """For histograms. Unlike NumPy's, these pages are small, and most are never touched."""
        if getattr(self._state, name).length < bins:
            self.install(name, np.frombuffer(mmap.mmap(-1, 4 * bins, access=mmap.ACCESS_COPY), np.int32))

    def forget_histograms(self) -> None:
        if self._state.histograms.length:
            self.install("histograms", np.empty(0, np.int32))

    def make_room_for_event(self, slots: int, other_events: int, fixed_meters: int) -> None:
        """Set the rooms at which the kernel pauses, so that one more event always fits.

        `other_events` is the most that one event can schedule or log for things other than deliveries.
        """
        state, usage, spare = self._state, self._usage, self._spare_rows
        deliveries = slots
        if state.features & ~Feature.PLAIN:
            wanted = usage.live_deliveries + min(state.run.ready, usage.max_taken)
            usage.delivery_room = wanted + (spare and spare + wanted // 2)
            deliveries = usage.delivery_room + 1  # The event may make one more job ready.
        for tables, made in (PER_DELIVERY, usage.deliveries.made), (PER_BUFFER, usage.buffers.made):
            for name in _needed(tables, state.features):
                self.reserve(name, deliveries, kept=made)
        if state.features & Feature.METERS:
            self._make_room_for_meters(deliveries, fixed_meters)
        events = usage.events + (state.run.ready if state.features & Feature.PARKING else 0)
        usage.event_room = events + (spare and spare + events // 2)
        entries = entries_for(usage.event_room + EVENTS_PER_DELIVERY * deliveries + other_events)
        self.reserve("event_tree", 2 * entries, kept=2 * usage.event_entries)
        self.reserve("event_tags", entries, kept=usage.event_entries)
        if state.features & Feature.LOG:
            usage.log_room = usage.log_size + 2 * state.run.ready + 64 * spare
            margin = LOG_ROWS_PER_DELIVERY * deliveries + 2 * other_events
            self.reserve("log", usage.log_room + margin, kept=usage.log_size)

    def _make_room_for_meters(self, deliveries: int, fixed: int) -> None:
        state, usage, spare = self._state, self._usage, self._spare_rows
        wanted = max(usage.meters.made, fixed) + METERS_PER_JOB * state.run.ready
        usage.meter_room = wanted + (spare and spare + wanted // 2)
        rows = usage.meter_room + METERS_PER_JOB * deliveries
        rows += state.prefetch_counts.length  # A worker's own limit is looked at as it starts.
        for name in PER_METER:
            self.reserve(name, rows, kept=usage.meters.made)
        self.reserve("meter_index", chains_for(2 * rows), kept=usage.meter_mask + 1)
