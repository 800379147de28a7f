"""Runs the pieces of a plan, on one thread or on many."""

import os
import threading
from collections.abc import Hashable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

import numpy as np

from engine.kernel.stats.measuring import COLUMNS
from engine.metrics import COLUMN, JOB_METRICS
from engine.native import cache
from engine.planning.plan import PIECE_WORK, Piece, Plan
from engine.planning.resolved_scenario import World
from engine.results.result import Result
from engine.runner import aggregation
from engine.runner.initial_state import NO_EDGES, Blueprint
from engine.runner.partial_result import TOTALS, Tally
from engine.runner.series import edges_us
from engine.runner.simulator import Machine, Report
from engine.runner.sources import workload_identity

PIECES_PER_THREAD = 6
# Below this much work, a second thread costs more than it gains.
LEAST_WORK_PER_PIECE = 100_000
# With every mechanism on. A plain run takes about half.
BYTES_PER_JOB = 160
KEPT_BLUEPRINT_BYTES = 1 << 25


def run_piece(plan: Plan, piece: Piece, report: Report) -> bytes:
    """`report` is told the share done between slices, and whatever it raises stops the piece."""
    return _PieceRun(plan, piece, Machine(), report).tally().to_bytes()


class _PieceRun:
    def __init__(self, plan: Plan, piece: Piece, machine: Machine, report: Report) -> None:
        self._plan, self._piece, self._machine, self._report = plan, piece, machine, report
        self._tally = Tally.blank(plan, piece)
        self._worlds = {index: plan.cells[index].setup.world for index in piece.cells}
        self._edges = {world: edges_us(world) if plan.has_series else NO_EDGES for world in set(self._worlds.values())}
        self._blueprints: dict[int, Blueprint] = {}
        self._runs_done = 0

    def tally(self) -> Tally:
        identities = {world: workload_identity(world) for world in self._edges}
        numbers: dict[Hashable, int] = {}
        number_of = {world: numbers.setdefault(identity, len(numbers)) for world, identity in identities.items()}
        sharing: dict[int, list[int]] = {}
        for index, world in self._worlds.items():
            sharing.setdefault(number_of[world], []).append(index)
        for cells in sharing.values():
            self._machine.load(self._worlds[cells[0]])
            for column, replication in enumerate(self._piece.replications):
                digest = self._machine.draw(replication, self._progress)
                for index in cells:
                    self._run(index, column, digest)
            self._blueprints.clear()
        return self._tally

    def _progress(self, share: float) -> None:
        self._report((self._runs_done + share) / self._tally.digests.size)

    def _run(self, index: int, column: int, digest: int) -> None:
        plan, machine, tally, world = self._plan, self._machine, self._tally, self._worlds[index]
        row, edges = index - self._piece.cells.start, self._edges[world]
        blueprint = self._blueprints.get(index) or Blueprint(plan.cells[index].setup, plan.jobs_per_run[index], edges)
        if len(blueprint.block) * (len(self._piece.cells) - 1) <= KEPT_BLUEPRINT_BYTES:
            self._blueprints[index] = blueprint
        machine.run(blueprint, self._progress)
        tally.stopped[row, column] = machine.stopped
        self._runs_done += 1
        figures = machine.table("figures")
        tally.digests[row, column] = digest
        tally.figures[row, column, :COLUMNS] = figures[:COLUMNS]
        tally.piles[row, column] = machine.table("pile")
        tally.attempt_counts[row] += machine.table("attempt_counts")
        if plan.typed_figures or len(world.job_types) > 1:
            self._add_types(row, column, world, figures)
        if plan.has_series:
            # One retry that is weeks away must not squeeze the rest into a corner of the chart.
            tally.horizons_us[row, column] = min(machine.state["ended_us"], 2 * machine.state["quiet_us"])
            tally.latency_counts[row] += machine.table("latency_counts")
            tally.add_series(row, machine.table("samples")[: len(edges)].view(float).reshape(-1, len(TOTALS)), edges)

    def _add_types(self, row: int, column: int, world: World, figures: np.ndarray) -> None:
        count = len(world.job_types)
        by_type = figures[COLUMNS : (1 + count) * COLUMNS].reshape(count, COLUMNS)
        if count == 1:
            by_type = figures[None, :COLUMNS]
        else:
            self._tally.add_types(row, by_type[:, : len(JOB_METRICS)])
        for place, figure in enumerate(self._plan.typed_figures, COLUMNS):
            of_type = by_type[world.type_names.index(figure.job_type or "")]
            self._tally.figures[row, column, place] = of_type[COLUMN[figure.metric.name]]


def usable_threads(plan: Plan, wanted: int | None) -> int:
    """Every core that this process may use, unless fewer are wanted or the memory would not hold as many runs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(wanted or cores, plan.runs, int(plan.work / LEAST_WORK_PER_PIECE))
    if threads <= 1:
        return 1
    import psutil

    return max(1, min(threads, int(psutil.virtual_memory().available / (BYTES_PER_JOB * max(plan.jobs_per_run) + 1))))


def run_plan(plan: Plan, threads: int | None = None, progress: Report | None = None) -> Result:
    cells = aggregation.cells_of(plan, run_tallies(plan, threads, progress))
    return aggregation.result(plan, [cells[index] for index in range(len(plan.cells))])


def run_tallies(plan: Plan, threads: int | None = None, progress: Report | None = None) -> list[Tally]:
    cache.kernel()
    threads = usable_threads(plan, threads)
    even_work = max(plan.work / (threads * PIECES_PER_THREAD), LEAST_WORK_PER_PIECE)
    pieces = plan.pieces(PIECE_WORK if threads == 1 else min(PIECE_WORK, even_work))
    work_done = [0.0] * len(pieces)
    stopping, own = threading.Event(), threading.local()

    def run(number: int) -> Tally:
        def report(share: float) -> None:
            work_done[number] = share * pieces[number].work
            if stopping.is_set():
                raise CancelledError

        own.machine = getattr(own, "machine", None) or Machine()
        return _PieceRun(plan, pieces[number], own.machine, report).tally()

    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(run, number) for number in range(len(pieces))]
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
