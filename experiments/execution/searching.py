"""Running one claimed piece of a search: a tuning or an audit. Only workers import this.

A search's pieces are those of its current batch. The last of them to finish takes the search on, through as many
small batches as make a piece's work, and then stores its state together with the next batch's pieces.
"""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from django.conf import settings

import engine
from engine import simulation
from engine.auditing import Subject
from engine.auditing.auditor import Auditor, AuditState
from engine.spec.limits import SizeLimits
from engine.tuning import Space
from engine.tuning.result import SEARCH_SHARE
from engine.tuning.tuner import SearchState, Tuner
from experiments.execution import leases
from experiments.models import Experiment, Piece, Worker

WORK_PER_BATCH = 50_000  # Choosing one takes about as long as simulating so many jobs.
MIN_SHARED_WORK = 100_000  # With less, storing the pieces takes longer than a second thread saves.
PIECES_PER_THREAD = 2
SEARCHES_KEPT = 8


class _Paused(NamedTuple):
    """A search between two batches. Any thread may run `batch`, but only one that has taken it out may go on."""

    saved: str
    batch: engine.Plan
    search: Tuner | Auditor


_paused: dict[UUID, _Paused] = {}  # The latest kept is last. An audit takes a while to resume from its saved state.
_keeping = threading.Lock()


def _definition(experiment_id: UUID) -> engine.Experiment:
    return Experiment.objects.only("spec", "resolved_spec").get(pk=experiment_id).definition


@lru_cache(maxsize=SEARCHES_KEPT)
def _space(experiment_id: UUID, budget: int, limits: SizeLimits) -> Space:
    return Space(_definition(experiment_id), budget, limits)


def _resumed(experiment_id: UUID, is_audit: bool, saved: str) -> Tuner | Auditor:
    """Under the limits of its submission, so that every worker passes over the same cells."""
    if is_audit:
        audited = AuditState.model_validate_json(saved)
        return Auditor(Subject(_definition(experiment_id), audited.limits), audited)
    state = SearchState.model_validate_json(saved)
    return Tuner(_space(experiment_id, state.budget, state.limits), state)


def _keep(experiment_id: UUID, saved: str, search: Tuner | Auditor) -> _Paused:
    paused = _Paused(saved, search.batch, search)
    with _keeping:
        _paused.pop(experiment_id, None)
        _paused[experiment_id] = paused
        if len(_paused) > SEARCHES_KEPT:
            del _paused[next(iter(_paused))]
    return paused


def _piece_work(batch: engine.Plan, threads: int) -> float:
    """Less than usual if that lets the threads share a batch, since the search waits for all of it."""
    parts = min(PIECES_PER_THREAD * threads, batch.work // MIN_SHARED_WORK) if threads > 1 else 1
    return min(settings.QUEUELAB_PIECE_JOBS, batch.work / parts) if parts > 1 else settings.QUEUELAB_PIECE_JOBS


def _sharing_threads() -> int:
    """Those of a lone worker. A second process would have to resume the search for each batch that it shared."""
    threads = list(Worker.objects.alive().values_list("threads", flat=True))
    return threads[0] if len(threads) == 1 else 1


def execute(piece: Piece, is_audit: bool, saved: str, report: Callable[[float], None]) -> None:
    pk = piece.experiment_id
    if (paused := _paused.get(pk)) is None or paused.saved != saved:
        paused = _keep(pk, saved, _resumed(pk, is_audit, saved))
    if not leases.is_held(piece):
        return  # The saved state may be that of a later batch.
    output = simulation.run_chunk(paused.batch, piece.runs, report)
    if leases.record_unless_last(piece, output):
        return
    stored = Piece.objects.filter(experiment_id=pk).exclude(output=b"")
    outputs = [output, *map(bytes, stored.values_list("output", flat=True))]
    with _keeping:
        taken = _paused.pop(pk, None)
    search = taken.search if taken and taken.saved == saved else _resumed(pk, is_audit, saved)
    work_left, threads = settings.QUEUELAB_PIECE_JOBS - piece.work, _sharing_threads()
    while (result := search.advance_from(outputs)) is None:
        pieces = search.batch.chunks(work := _piece_work(search.batch, threads))
        work_left -= search.batch.work + WORK_PER_BATCH
        if work_left < 0 or (work < search.batch.work and len(pieces) > 1):
            break
        outputs = [simulation.run_chunk(search.batch, each, report) for each in pieces]
    if result:
        leases.record_found(piece, result)
        return
    found = search.so_far()
    # A tuning's own search is followed more closely, by its pieces' runs.
    share = {"progress": done} if (done := search.share_done()) > SEARCH_SHARE or is_audit else {}
    # Kept first, since other threads may take the next pieces as soon as they are stored.
    leases.record_step(piece, pieces, found, search=_keep(pk, search.saved, search).saved, **share)
