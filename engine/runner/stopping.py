"""Stops a run that cannot end, or not within the limits, and names the cause.

Each decision follows from the run's own state and the limits, so a run stops at the same event on any machine.
"""

import math
from dataclasses import dataclass

import numpy as np

from engine.kernel.codes import Feature
from engine.kernel.events import MAX_JOB_NUMBER
from engine.kernel.state import State
from engine.planning.resolved_cell import ResolvedCell
from engine.runner.arrays import view
from engine.runner.looping_jobs import Reading
from engine.runner.retry_loops import RetryLoop
from engine.spec.limits import SizeLimits, variable_of
from engine.units import counted, show_time

EVENTS_PER_JOB = 200
# With so many events in which no job arrives or ends, the jobs in flight are asked whether they ever will.
IDLE_EVENTS, IDLE_EVENTS_PER_JOB = 10_000_000, 20
# By so much, an estimate of the events to go may be too high.
_ESTIMATE_MARGIN = 2
# Together they stay below 2^31, which is what a job's counters hold.
MAX_ATTEMPTS, _EVENTS_BETWEEN_COUNTS = 2_000_000_000, 1 << 26
# The machine is asked how much it has left once a run uses more than the first, and must have the second.
_NOTABLE_BYTES, _MIN_FREE_BYTES = 100 * 10**6, 200 * 10**6


@dataclass(frozen=True)
class Stop:
    reason: str  # A clause that can follow "because".
    has_figures: bool = False  # Going on would have changed no job's outcome.


@dataclass
class Watchdog:
    """For one run. Call `check` between slices."""

    setup: ResolvedCell
    limits: SizeLimits
    _progress: int = 0
    _idle_since: int = 0
    _reading: Reading | None = None
    _loop: RetryLoop | None = None  # Since the last progress.
    _counted_at: int = 0

    def check(self, state: State, used_bytes: int, slice_events: int) -> Stop | None:
        """Raises MemoryError if the machine is about to run out, since that is no result."""
        run = state.run
        if used_bytes > self.limits.run_mb * 10**6:
            limit = f"it needed more than {self.limits.run_mb:,} MB{self._setting('run_mb')}"
            return Stop(f"{limit}: {self._what_fills_memory(state)}")
        if used_bytes > _NOTABLE_BYTES:
            import psutil

            if psutil.virtual_memory().available < _MIN_FREE_BYTES:
                taken = f"this machine ran short of memory when a run had taken {used_bytes // 10**6:,} MB"
                raise MemoryError(f"{taken}: {self._what_fills_memory(state)}")
        if run.arrived + slice_events > MAX_JOB_NUMBER:
            return Stop(f"it had more jobs than the {MAX_JOB_NUMBER:,} that the simulator can number")
        allowed = self.limits.events + EVENTS_PER_JOB * run.arrived
        too_long = f"it needs more than {allowed:,} events"
        if run.events > allowed:
            so_far = f"{counted(run.arrived, 'job')} had been retried {counted(run.retries, 'time')} in all by then"
            return Stop(f"{too_long}{self._setting('events')}: {self._loop.describe() if self._loop else so_far}")
        if self._has_too_many_attempts(state):
            return Stop(f"a job was tried more than {MAX_ATTEMPTS:,} times, the most that the simulator can count")
        if loop := self._retry_loop(state):
            # It takes two in a row, since an event that was scheduled during the first may yet end the loop.
            to_go, self._loop = min(loop.events_to_go, self._loop.events_to_go if self._loop else 0), loop
            if math.isinf(to_go):
                return Stop(f"it would never end: {loop.describe()}", has_figures=loop.holds_every_job)
            if run.events + to_go / _ESTIMATE_MARGIN > allowed:
                return Stop(f"at its pace {too_long}{self._setting('events')}: {loop.describe()}")
        return None

    def _setting(self, name: str) -> str:
        """Unless the limit is a sandbox's own."""
        is_ours = getattr(self.limits, name) == getattr(SizeLimits.from_environment(), name)
        return f" ({variable_of(name)} sets that)" if is_ours else ""

    def _has_too_many_attempts(self, state: State) -> bool:
        if state.run.events < max(MAX_ATTEMPTS, self._counted_at + _EVENTS_BETWEEN_COUNTS):
            return False
        self._counted_at, reading = state.run.events, Reading.of(state)
        return any(
            each.max(initial=0) > MAX_ATTEMPTS for each in (reading.attempts, reading.used, reading.redeliveries)
        )

    def _retry_loop(self, state: State) -> RetryLoop | None:
        run = state.run
        if run.arrived + run.outcomes != self._progress:
            self._progress, self._idle_since, self._reading = run.arrived + run.outcomes, run.events, None
            self._loop = None
        if 2 * (run.events - self._idle_since) < IDLE_EVENTS + IDLE_EVENTS_PER_JOB * (run.arrived - run.outcomes):
            return None
        earlier, self._reading, self._idle_since = self._reading, Reading.of(state, self._reading), run.events
        return RetryLoop(state, self.setup, earlier, self._reading) if earlier else None

    def _what_fills_memory(self, state: State) -> str:
        run, deliveries = state.run, state.usage.live_deliveries
        in_flight, when = run.arrived - run.outcomes, f"after {show_time(run.now_us / 1e6)}"
        if state.usage.meters.made > 4 * in_flight + state.usage.fixed_meters:
            return (
                f"it remembered about {state.usage.meters.made:,} keys {when}, for unique.ttl or for a rate per key. "
                "Shorten that time or the run, or use fewer keys"
            )
        if deliveries > 1.2 * in_flight:
            rows = view(state.deliveries)[: state.usage.deliveries.made]
            rules = state.rules[int(np.bincount(rows["rules"]).argmax())]
            return (
                f"the lease of {show_time(rules.lease.length_us / 1e6)} keeps ending while workers hold the jobs, "
                f"so each is delivered again and again ({deliveries:,} deliveries of {in_flight:,} jobs {when}). "
                "Make delivery.lease longer than any delay, backoff or wait in a worker"
            )
        if 2 * run.ready > in_flight:
            ready = view(state.queues)["ready"].copy()
            if state.features & Feature.PREFETCH:
                buffers = view(state.buffers)[: state.usage.buffers.made]
                np.add.at(ready, buffers["queue"], buffers["count"])
            name = self.setup.queue_names[ready.argmax()]
            return f'jobs arrive faster than they are served, and {ready.max():,} waited in the queue "{name}" {when}'
        return f"{in_flight:,} jobs were in flight {when}, most of them waiting out a delay, a backoff or a lease"
