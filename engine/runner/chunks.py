"""Runs the chunks of a plan, on one thread or on many."""

import os
import threading
from collections.abc import Hashable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

from engine.kernel.stats.measuring import COLUMNS
from engine.native import builds
from engine.planning.arrivals import generated_jobs
from engine.planning.plan import CHUNK_WORK, Chunk, Plan, Round
from engine.results.result import CellResult, Result
from engine.runner import aggregation, rounds
from engine.runner.initial_state import NO_EDGES, InitialState
from engine.runner.partial_result import PartialResult
from engine.runner.series import edges_us
from engine.runner.simulator import Report, Simulator
from engine.runner.sources import WorkloadTables, workload_identity
from engine.spec.limits import SizeLimits

CHUNKS_PER_THREAD = 6
# Below this much work, a second thread costs more than it gains.
MIN_WORK_PER_CHUNK = 100_000
# If every job is in flight at once, with every mechanism on.
BYTES_PER_JOB = 400
# A table that outgrows its place is held twice while it moves, so a run can briefly pass its limit.
PEAK_BYTES_PER_MB = 1_300_000
SURE_BYTES = 1 << 26  # Less than the program itself takes.
KEPT_STATE_BYTES = 1 << 24
STATE_BYTES_AHEAD = 1 << 18
# So small a run costs less to draw again for each cell than to call from Python.
TINY_RUN_JOBS, MANY_REPLICATIONS = 300, 4


def run_chunk(plan: Plan, chunk: Chunk, report: Report) -> bytes:
    """`report` is told the share done between slices, and whatever it raises stops the chunk."""
    return _ChunkRun(plan, chunk, Simulator(), report).partial().to_bytes()


class _ChunkRun:
    def __init__(self, plan: Plan, chunk: Chunk, simulator: Simulator, report: Report) -> None:
        self._plan, self._chunk, self._simulator, self._report = plan, chunk, simulator, report
        self._scenarios = {index: plan.cells[index].setup.resolved for index in chunk.cells}
        distinct = set(self._scenarios.values())
        self._edges = {resolved: edges_us(resolved) if plan.has_series else NO_EDGES for resolved in distinct}
        extra_columns = len(plan.columns) + len(plan.windowed_figures) - COLUMNS
        self._partial = PartialResult.blank(
            chunk.cells, chunk.replications, plan.most_types, extra_columns, plan.has_series
        )
        self._initial_states: dict[int, InitialState] = {}
        self._runs_done, self._runs = 0, len(chunk.cells) * len(chunk.replications)

    def partial(self) -> PartialResult:
        identities = {resolved: workload_identity(resolved) for resolved in self._edges}
        numbers: dict[Hashable, int] = {}
        number_of = {resolved: numbers.setdefault(identity, len(numbers)) for resolved, identity in identities.items()}
        sharing: dict[int, list[int]] = {}
        for index, resolved in self._scenarios.items():
            sharing.setdefault(number_of[resolved], []).append(index)
        self._simulator.write_to(self._partial)
        for cells in sharing.values():
            tables = WorkloadTables(self._scenarios[cells[0]])
            self._simulator.load(tables)
            if self._suits_repeating(tables, cells[0]):
                for index in cells:
                    self._repeat(index)
            else:
                self._run_on_shared_draws(cells)
            self._initial_states.clear()
        return self._partial

    def _suits_repeating(self, tables: WorkloadTables, index: int) -> bool:
        if len(self._chunk.replications) < MANY_REPLICATIONS:
            return False
        thinned = generated_jobs(self._scenarios[index])[1]
        return tables.expected_jobs + tables.enqueued_jobs + thinned <= TINY_RUN_JOBS

    def _run_on_shared_draws(self, cells: list[int]) -> None:
        for column, replication in enumerate(self._chunk.replications):
            self._simulator.draw(replication, self._progress)
            for index, initial in self._with_initial_states(cells):
                self._run(index, initial, column)

    def _with_initial_states(self, cells: list[int]) -> Iterator[tuple[int, InitialState]]:
        """Small ones are made many at a time, as making and running by turns drive each other's code from the cache."""
        made, size = [], 0
        for index in cells:
            initial = self._initial_states.get(index) or self._initial_state(index)
            made.append((index, initial))
            if (size := size + len(initial.block)) >= STATE_BYTES_AHEAD:
                yield from made
                made, size = [], 0
        yield from made

    def _repeat(self, index: int) -> None:
        simulator, replications, row = self._simulator, self._chunk.replications, index - self._chunk.cells.start
        initial, column = self._initial_state(index), 0
        while column < len(replications):
            runs = simulator.repeat(
                initial, replications[column:], self._progress, row, row * len(replications) + column
            )
            column, self._runs_done = column + runs, self._runs_done + runs
            if simulator.stop:
                self._partial.add_stop(row, column - 1, simulator.stop.reason)
            self._progress(0)

    def _progress(self, share: float) -> None:
        self._report((self._runs_done + share) / self._runs)

    def _initial_state(self, index: int) -> InitialState:
        plan, edges = self._plan, self._edges[self._scenarios[index]]
        initial = InitialState(plan.cells[index].setup, plan.jobs_per_run[index], edges, plan=plan)
        if len(self._chunk.replications) > 1 and len(initial.block) * (len(self._chunk.cells) - 1) <= KEPT_STATE_BYTES:
            self._initial_states[index] = initial
        return initial

    def _run(self, index: int, initial: InitialState, column: int) -> None:
        simulator, row = self._simulator, index - self._chunk.cells.start
        simulator.run(initial, self._progress, row, row * len(self._chunk.replications) + column)
        self._runs_done += 1
        if simulator.stop:
            self._partial.add_stop(row, column, simulator.stop.reason)


def usable_threads(plan: Plan, chunks: list[Chunk], wanted: int | None) -> int:
    """Every core that this process may use, unless fewer are wanted or the memory might not hold as many runs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    runs, work = sum(chunk.runs for chunk in chunks), sum(chunk.work for chunk in chunks)
    threads = min(wanted or cores, runs, int(work / MIN_WORK_PER_CHUNK))
    if threads <= 1:
        return 1
    run_bytes = min(BYTES_PER_JOB * max(plan.jobs_per_run), SizeLimits.from_environment().run_mb * PEAK_BYTES_PER_MB)
    if run_bytes * threads <= SURE_BYTES:
        return threads
    import psutil

    return max(1, min(threads, int(psutil.virtual_memory().available / (run_bytes + 1))))


def run_plan(plan: Plan, threads: int | None = None, progress: Report | None = None) -> Result:
    """Round after round, until none is called for."""
    partials: list[PartialResult] = []
    cells: dict[int, CellResult] = {}
    runs, work_done = plan.first_round, 0.0

    def report(share: float) -> None:
        if progress:
            progress(min((work_done + share * work) / plan.most_work, 1.0))

    while runs:
        work = sum(chunk.work for chunk in plan.chunks(runs=runs))
        partials += run_chunks(plan, threads, report, runs)
        cells |= aggregation.cells_of(plan, partials, runs)
        runs, work_done = rounds.next_round(plan, list(cells.values())), work_done + work
    if progress:
        progress(1.0)
    return aggregation.result(plan, list(cells.values()))


def run_chunks(
    plan: Plan, threads: int | None = None, progress: Report | None = None, runs: Round | None = None
) -> list[PartialResult]:
    """Of one round: by default, the first."""
    builds.kernel()
    chunks = plan.chunks(CHUNK_WORK, runs)
    work, threads = sum(chunk.work for chunk in chunks), usable_threads(plan, chunks, threads)
    if threads > 1:
        chunks = plan.chunks(min(CHUNK_WORK, max(work / (threads * CHUNKS_PER_THREAD), MIN_WORK_PER_CHUNK)), runs)
    work_done = [0.0] * len(chunks)
    stopping, own = threading.Event(), threading.local()

    def run(number: int) -> PartialResult:
        def report(share: float) -> None:
            work_done[number] = share * chunks[number].work
            if stopping.is_set():
                raise CancelledError

        own.simulator = getattr(own, "simulator", None) or Simulator()
        return _ChunkRun(plan, chunks[number], own.simulator, report).partial()

    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(run, number) for number in range(len(chunks))]
        try:
            pending = set(futures)
            while pending:
                done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
                if progress:
                    progress(min(sum(work_done) / work, 1.0))
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
