"""Runs the pieces of a plan, on one thread or on many."""

import os
import threading
from collections.abc import Hashable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

import numpy as np

from engine.kernel.stats.measuring import COLUMNS
from engine.metrics import COLUMN, JOB_METRICS
from engine.native import cache
from engine.planning.plan import CHUNK_WORK, Chunk, Plan
from engine.planning.resolved_scenario import ResolvedScenario
from engine.results.result import Result
from engine.runner import aggregation
from engine.runner.initial_state import NO_EDGES, InitialState
from engine.runner.partial_result import TOTALS, PartialResult
from engine.runner.series import edges_us
from engine.runner.simulator import Report, Simulator
from engine.runner.sources import workload_identity

CHUNKS_PER_THREAD = 6
# Below this much work, a second thread costs more than it gains.
LEAST_WORK_PER_CHUNK = 100_000
# With every mechanism on. A plain run takes about half.
BYTES_PER_JOB = 160
KEPT_STATE_BYTES = 1 << 25


def run_chunk(plan: Plan, chunk: Chunk, report: Report) -> bytes:
    """`report` is told the share done between slices, and whatever it raises stops the piece."""
    return _ChunkRun(plan, chunk, Simulator(), report).partial().to_bytes()


class _ChunkRun:
    def __init__(self, plan: Plan, chunk: Chunk, simulator: Simulator, report: Report) -> None:
        self._plan, self._chunk, self._simulator, self._report = plan, chunk, simulator, report
        self._tally = PartialResult.blank(plan, chunk)
        self._scenarios = {index: plan.cells[index].setup.resolved for index in chunk.cells}
        self._edges = {
            resolved: edges_us(resolved) if plan.has_series else NO_EDGES for resolved in set(self._scenarios.values())
        }
        self._initial_states: dict[int, InitialState] = {}
        self._runs_done = 0

    def partial(self) -> PartialResult:
        identities = {resolved: workload_identity(resolved) for resolved in self._edges}
        numbers: dict[Hashable, int] = {}
        number_of = {resolved: numbers.setdefault(identity, len(numbers)) for resolved, identity in identities.items()}
        sharing: dict[int, list[int]] = {}
        for index, resolved in self._scenarios.items():
            sharing.setdefault(number_of[resolved], []).append(index)
        for cells in sharing.values():
            self._simulator.load(self._scenarios[cells[0]])
            for column, replication in enumerate(self._chunk.replications):
                digest = self._simulator.draw(replication, self._progress)
                for index in cells:
                    self._run(index, column, digest)
            self._initial_states.clear()
        return self._tally

    def _progress(self, share: float) -> None:
        self._report((self._runs_done + share) / self._tally.digests.size)

    def _run(self, index: int, column: int, digest: int) -> None:
        plan, simulator, partial, resolved = self._plan, self._simulator, self._tally, self._scenarios[index]
        row, edges = index - self._chunk.cells.start, self._edges[resolved]
        initial = self._initial_states.get(index) or InitialState(
            plan.cells[index].setup, plan.jobs_per_run[index], edges
        )
        if len(initial.block) * (len(self._chunk.cells) - 1) <= KEPT_STATE_BYTES:
            self._initial_states[index] = initial
        simulator.run(initial, self._progress)
        partial.stopped[row, column] = simulator.stopped
        self._runs_done += 1
        figures = simulator.table("figures")
        partial.digests[row, column] = digest
        partial.figures[row, column, :COLUMNS] = figures[:COLUMNS]
        partial.piles[row, column] = simulator.table("pile")
        partial.attempt_counts[row] += simulator.table("attempt_counts")
        if plan.typed_figures or len(resolved.job_types) > 1:
            self._add_types(row, column, resolved, figures)
        if plan.has_series:
            # One retry that is weeks away must not squeeze the rest into a corner of the chart.
            partial.horizons_us[row, column] = min(simulator.state["ended_us"], 2 * simulator.state["quiet_us"])
            partial.latency_counts[row] += simulator.table("latency_counts")
            partial.add_series(
                row, simulator.table("samples")[: len(edges)].view(float).reshape(-1, len(TOTALS)), edges
            )

    def _add_types(self, row: int, column: int, resolved: ResolvedScenario, figures: np.ndarray) -> None:
        count = len(resolved.job_types)
        by_type = figures[COLUMNS : (1 + count) * COLUMNS].reshape(count, COLUMNS)
        if count == 1:
            by_type = figures[None, :COLUMNS]
        else:
            self._tally.add_types(row, by_type[:, : len(JOB_METRICS)])
        for place, figure in enumerate(self._plan.typed_figures, COLUMNS):
            of_type = by_type[resolved.type_names.index(figure.job_type or "")]
            self._tally.figures[row, column, place] = of_type[COLUMN[figure.metric.name]]


def usable_threads(plan: Plan, wanted: int | None) -> int:
    """Every core that this process may use, unless fewer are wanted or the memory would not hold as many runs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(wanted or cores, plan.runs, int(plan.work / LEAST_WORK_PER_CHUNK))
    if threads <= 1:
        return 1
    import psutil

    return max(1, min(threads, int(psutil.virtual_memory().available / (BYTES_PER_JOB * max(plan.jobs_per_run) + 1))))


def run_plan(plan: Plan, threads: int | None = None, progress: Report | None = None) -> Result:
    cells = aggregation.cells_of(plan, run_chunks(plan, threads, progress))
    return aggregation.result(plan, [cells[index] for index in range(len(plan.cells))])


def run_chunks(plan: Plan, threads: int | None = None, progress: Report | None = None) -> list[PartialResult]:
    cache.kernel()
    threads = usable_threads(plan, threads)
    even_work = max(plan.work / (threads * CHUNKS_PER_THREAD), LEAST_WORK_PER_CHUNK)
    chunks = plan.chunks(CHUNK_WORK if threads == 1 else min(CHUNK_WORK, even_work))
    work_done = [0.0] * len(chunks)
    stopping, own = threading.Event(), threading.local()

    def run(number: int) -> PartialResult:
        def report(share: float) -> None:
            work_done[number] = share * chunks[number].work
            if stopping.is_set():
                raise CancelledError

        own.simulator = getattr(own, "machine", None) or Simulator()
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
                    progress(min(sum(work_done) / plan.work, 1.0))
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
