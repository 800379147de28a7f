"""Running one claimed piece. Only workers import this, as it loads the kernel."""

import time
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from uuid import UUID

import engine
from engine import simulation
from engine.spec.limits import ANY_SIZE
from experiments.execution import leases, tuning
from experiments.models import Cell, Experiment, Piece


@lru_cache(maxsize=8)
def _plan(experiment_id: UUID) -> engine.Plan:
    return engine.plan(Experiment.objects.only("spec", "resolved_spec").get(pk=experiment_id).definition, ANY_SIZE)


def execute(piece: Piece, report: Callable[[float], None]) -> None:
    """Simulate the piece and record it. Whatever `report` raises stops it."""
    is_tuning, saved = Experiment.objects.values_list("is_tuning", "search").get(pk=piece.experiment_id)
    if is_tuning:
        if saved:  # It has none once it is cancelled.
            tuning.execute(piece, saved, report)
        return
    plan = _plan(piece.experiment_id)
    began = time.thread_time()
    output = simulation.run_chunk(plan, piece.runs, report)
    piece.cpu_seconds = time.thread_time() - began
    while not leases.record(piece, _piece_output(plan, piece, output)):
        report(1)


def _piece_output(plan: engine.Plan, piece: Piece, output: bytes) -> leases.PieceOutput:
    """The last piece puts cells and verdicts together under its own lease, so a crash there is recovered too."""
    cells_go_on, experiment_goes_on = leases.unfinished_others(piece)
    if cells_go_on:
        return leases.PieceOutput(output)
    stored = leases.same_cells(piece).exclude(pk=piece.pk).values_list("output", flat=True)
    cells = simulation.finished_cells(plan, chain([output], map(bytes, stored)))
    if experiment_goes_on:
        return leases.PieceOutput(output, cells)
    every = {row.index: row.load() for row in Cell.objects.filter(experiment_id=piece.experiment_id)} | cells
    return leases.PieceOutput(
        output, cells, simulation.result(plan, [every[index] for index in range(len(plan.cells))])
    )
