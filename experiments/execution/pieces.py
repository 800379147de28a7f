"""Running one claimed piece. Only workers import this, as it loads the kernel."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar
from uuid import UUID

from django.conf import settings

import engine
from engine import simulation
from engine.spec.limits import ANY_SIZE
from experiments.execution import leases, searching
from experiments.models import Cell, Experiment, Piece

Item = TypeVar("Item")
Report = Callable[[float], None]

PLANS_KEPT = 8
_plans: dict[UUID, engine.Plan] = {}  # The latest used is last.
_keeping = threading.Lock()


def execute(piece: Piece, report: Report) -> None:
    """Simulate the piece and record it. `report` is called often in every phase, and whatever it raises stops it."""
    row = Experiment.objects.only("is_tuning", "is_audit", "search").get(pk=piece.experiment_id)
    if row.is_search:
        if row.search:  # It has none once it is cancelled.
            searching.execute(piece, row.is_audit, row.search, report)
        return
    plan = _plan(piece.experiment_id, lambda: report(0))
    began = time.thread_time()
    output = simulation.run_chunk(plan, piece.runs, report)
    piece.cpu_seconds = time.thread_time() - began
    while not leases.record(piece, _piece_output(plan, piece, output, report)):
        report(1)


def _plan(experiment_id: UUID, checkpoint: Callable[[], None]) -> engine.Plan:
    if (plan := _plans.get(experiment_id)) is None:
        definition = Experiment.objects.only("spec", "resolved_spec").get(pk=experiment_id).definition
        plan = engine.plan(definition, ANY_SIZE, checkpoint)
    with _keeping:
        _plans.pop(experiment_id, None)
        _plans[experiment_id] = plan
        if len(_plans) > PLANS_KEPT:
            del _plans[next(iter(_plans))]
    return plan


def _piece_output(plan: engine.Plan, piece: Piece, output: bytes, report: Report) -> leases.PieceOutput:
    """A round's last piece puts it together and plans the next under its own lease, so a crash there is recovered."""

    def stoppable(items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            report(1)
            yield item

    cells_go_on, experiment_goes_on = leases.unfinished_others(piece)
    if cells_go_on:
        return leases.PieceOutput(output)
    stored = [*map(bytes, leases.with_same_cells(piece).exclude(pk=piece.pk).values_list("output", flat=True))]
    if not leases.is_held(piece):
        return leases.PieceOutput(output)  # The others' outputs may have been freed, or be of a later round.
    cells = simulation.finished_cells(plan, [output, *stored], piece.runs.cells, lambda: report(1))
    # Made before the transaction, for which a cancel would have to wait.
    rows = Cell.rows(piece.experiment_id, stoppable(cells.items()))
    if experiment_goes_on:
        return leases.PieceOutput(output, rows, may_go_on=plan.looks > 1)
    earlier = Cell.objects.filter(experiment_id=piece.experiment_id).iterator(chunk_size=100)
    by_index = {row.index: row.load() for row in stoppable(earlier)} | cells
    every = [by_index[index] for index in range(len(plan.cells))]
    if runs := simulation.next_round(plan, every):
        following = plan.chunks(settings.QUEUELAB_PIECE_JOBS, runs)
        return leases.PieceOutput(output, rows, may_go_on=True, following=following)
    report(1)
    return leases.PieceOutput(output, rows, result=simulation.result(plan, every))
