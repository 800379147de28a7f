"""One thread's state, and the calls that take the kernel through a run."""

import ctypes
from collections.abc import Callable

import numpy as np

from engine.kernel.codes import NEVER, Call, Feature, Status
from engine.kernel.generation import BLOCK
from engine.kernel.state import CellState, State
from engine.kernel.state.fields import blank
from engine.kernel.state.run import Repetition
from engine.kernel.stats import time_windows
from engine.kernel.stats.distributions import EXACT_JOBS
from engine.kernel.stats.measuring import COLUMNS
from engine.kernel.streams import AHEAD
from engine.native import builds
from engine.runner.arrays import Rows, copied, view
from engine.runner.initial_state import InitialState
from engine.runner.memory import Memory
from engine.runner.partial_result import PartialResult
from engine.runner.sources import WorkloadTables
from engine.runner.stopping import Stop, Watchdog
from engine.spec.limits import SizeLimits

Report = Callable[[float], None]


def ignore(share: float) -> None:
    pass


class Simulator:
    """Use: `load` a workload, `write_to` a partial result, `draw` a replication, and `run` any number of cells.

    Whatever a `report` raises stops the work. It is called every few tens of milliseconds.
    """

    slice_events = 1 << 18
    # A workload of up to so many jobs is drawn once and kept. A larger one is drawn as each run goes.
    max_kept_jobs = EXACT_JOBS

    def __init__(self, build: str | None = None, limits: SizeLimits | None = None) -> None:
        self._kernel = builds.kernel(build)
        self.limits = limits or SizeLimits.from_environment()
        self.state = state = blank(State)
        self.memory = self._new_memory()
        # Each access to a part of the state makes a new object, which a run of ten jobs would notice.
        self._run, self._usage, self._workload, self._output = state.run, state.usage, state.workload, state.output
        self.jobs = 0.0  # How many the replication has: exactly, if they have been drawn.
        self.is_over = False
        self.stop: Stop | None = None  # Why the run is over, if it did not come to its end.

    def _new_memory(self) -> Memory:
        return Memory(self.state, self.limits.run_mb * 10**6)

    def load(self, tables: WorkloadTables) -> None:
        self._tables, self.state.workload, memory = tables, tables.workload, self.memory
        for name, rows in tables.tables.items():
            memory.install(name, rows)
        sources = tables.workload.source_count
        memory.reserve("source_tree", 2 * sources)
        memory.reserve("source_tags", sources)
        memory.reserve("upcoming", sources * AHEAD)
        memory.reserve("draws", 4 * BLOCK)
        memory.reserve("figures", (1 + tables.workload.type_count) * COLUMNS)
        # The size decides whether a workload is kept, so it must not depend on what was loaded before.
        kept = int(min(2 * tables.expected_jobs, self.max_kept_jobs)) + 4 * BLOCK
        memory.reserve("arrivals", kept)
        self.state.arrivals.length = kept

    def write_to(self, partial: PartialResult) -> None:
        for name, array in partial.kernel_tables().items():
            self.memory.install(name, array)
        self._output.figure_count, self._output.type_count = partial.figures.shape[2], partial.time_spent.shape[1]

    def draw(self, replication: int, report: Report = ignore) -> None:
        """The backlog is sampled up to the last arrival. With bursts, only drawing them all tells when that is."""
        workload, tables = self._workload, self._tables
        workload.replication = replication
        if tables.expected_jobs <= self.max_kept_jobs or tables.has_bursts:
            self._generate(Call.DRAW, report)
        else:
            workload.is_whole, workload.stream_end_us = False, tables.expected_end_us
        self.jobs = (workload.count if workload.is_whole else tables.expected_jobs) + tables.enqueued_jobs

    def run(self, initial: InitialState, report: Report = ignore, cell: int = 0, run: int = 0) -> None:
        """`cell` and `run` are places in the partial result."""
        self._output.cell, self._output.run = cell, run
        self.start(initial)
        self.advance(report)
        self.measure(report)

    def repeat(self, initial: InitialState, replications: range, report: Report, cell: int, run: int) -> int:
        """Draw and run the first few replications, without coming back to Python between them. Gives how many.

        Only the last of them can have been stopped.
        """
        workload, self.jobs = self._workload, self._tables.expected_jobs + self._tables.enqueued_jobs
        self._output.cell, self._output.run = cell, run
        workload.replication, workload.is_whole = replications.start, False
        self._prepare(initial, 0)
        self.memory.reserve("values", self.state.stats.sample_room)
        address = ctypes.addressof(self.state)  # type: ignore[arg-type]
        copy = np.frombuffer(ctypes.string_at(address, ctypes.sizeof(CellState)), np.uint8)  # type: ignore[arg-type]
        self.state.repetition = Repetition(
            end_replication=replications.stop,
            state_address=address,
            state_copy=copy.ctypes.data,
            state_bytes=len(copy),
            block_address=initial.block.ctypes.data,
            block_copy=initial.pristine_block.ctypes.data,
            block_bytes=len(initial.block),
        )
        status = self._kernel(self.state, Call.REPEAT)
        if status == Status.PAUSED:
            self.jobs, self._has_room = workload.count + self._tables.enqueued_jobs, False
            self.advance(report)
            self.measure(report)
        elif status == Status.REACHED:
            self.draw(workload.replication, report)
            self.run(initial, report, cell, self._output.run)
        return workload.replication - replications.start + (status != Status.ENDED)

    def start(self, initial: InitialState, outputs: int = 0) -> None:
        """Set up time 0, before its events. If `outputs` has LOG, the log begins with the first workers."""
        self._prepare(initial, outputs)
        self._kernel(self.state, Call.BEGIN)
        self._usage.log_total = self._usage.log_size

    def _prepare(self, initial: InitialState, outputs: int) -> None:
        self.initial, self.watchdog = initial, Watchdog(initial.setup, self.limits)
        self.is_over, self.stop = False, None
        initial.load_into(self.state)
        self.state.features |= outputs
        self._run.pause_at, self._run.pause_us = self.slice_events, NEVER
        self.memory.forget_histograms()
        self.memory.reserve_bins("window_bins", initial.time_windows * time_windows.BINS)
        self.make_room()

    def advance(self, report: Report = ignore, until_us: int = NEVER, outputs: int = 0) -> bool:
        """Simulate every instant up to `until_us`, telling `report` the share done. True once the run is over.

        `outputs` are the bits LOG and RECORDS of Feature. Neither they nor pausing change a result. After a pause,
        `state.run.now_us` is the next instant, not yet begun.
        """
        state, run = self.state, self._run
        run.pause_us = until_us
        if state.features != self.initial.features | outputs:
            state.features, self._has_room = self.initial.features | outputs, False
        while not self.is_over and run.now_us <= until_us:
            if not self._has_room:
                self.make_room()
            status = self._kernel(state, Call.ADVANCE)
            self.is_over, self._has_room = status == Status.ENDED, status != Status.PAUSED
            if not self.is_over and run.events >= run.pause_at:
                self.stop = self.watchdog.check(state, self.memory.bytes_in_use(), self.slice_events)
                self.is_over = self.stop is not None
                run.pause_at, self._has_room = run.events + self.slice_events, False
            report(1.0 if self.is_over else self._share_done())
        return self.is_over

    def _share_done(self) -> float:
        """It creeps on even while no job arrives or ends, which tells a run that is busy from one that is stuck."""
        run = self._run
        return min((run.arrived + run.outcomes) / (2 * self.jobs + 1), 0.999) + min(run.events * 1e-14, 0.001)

    def measure(self, report: Report = ignore) -> None:
        """End the run, and add it to the partial result."""
        if self._workload.open_sources:  # Its digest is of all its jobs, even if it stopped before they came.
            end_us = self._workload.stream_end_us
            self._generate(Call.GENERATE, report)
            self._workload.stream_end_us = end_us
        if self.stop and not self.stop.has_figures:
            self._kernel(self.state, Call.ABANDON)
        else:
            self.memory.reserve("values", self.state.stats.sample_count)
            self._kernel(self.state, Call.MEASURE)

    def take_log(self) -> Rows:
        """The rows logged since this was last called. They are valid until the run goes on."""
        rows, self._usage.log_size = self._usage.log_size, 0
        return view(self.state.log)[:rows]

    def take_records(self) -> Rows:
        """Of the jobs whose rows have been freed since this was last called. They are valid until the run goes on."""
        rows, self._usage.record_count = self._usage.record_count, 0
        return view(self.state.records)[:rows]

    def live_records(self) -> Rows:
        """Of the jobs that still have rows."""
        usage, first = self._usage, self._usage.record_count
        self.memory.reserve("records", first + usage.jobs.made, kept=first)
        self._kernel(self.state, Call.RECORD_LIVE_JOBS)
        end, usage.record_count = usage.record_count, first
        return copied(view(self.state.records)[first:end])

    def make_room(self) -> None:
        """For the rest of the slice."""
        arrivals = self._run.pause_at - self._run.events
        if self._workload.is_whole and not self.initial.features & Feature.WORKFLOWS:
            arrivals = min(arrivals, self._workload.count - self._run.arrived)
        # Samples that are sure to end in the histograms go there while they are still in the processor's cache.
        may_be_exact = self._tables.has_bursts or self._tables.expected_jobs < 1.5 * EXACT_JOBS
        self.memory.make_room_for_jobs(arrivals, int(self.jobs), may_be_exact)
        self.memory.make_room_for_event(self.initial.slots, self.initial.other_events, self.initial.fixed_meters)
        self._has_room = True

    def _generate(self, first_call: int, report: Report) -> None:
        status = self._kernel(self.state, first_call)
        while status != Status.ENDED:
            report(0.0 if first_call == Call.DRAW else 1.0)
            status = self._kernel(self.state, Call.GENERATE)
