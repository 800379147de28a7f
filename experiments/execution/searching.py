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
from experiments.models import Experiment, Piece

WORK_PER_BATCH = 50_000  # Choosing one takes about as long as simulating so many jobs.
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
    work_left = settings.QUEUELAB_PIECE_JOBS - piece.work
    while (result := search.advance_from(outputs)) is None:
        if (work_left := work_left - search.batch.work - WORK_PER_BATCH) < 0:
            break
        outputs = [simulation.run_chunk(search.batch, each, report) for each in search.batch.chunks()]
    if result:
        leases.record_found(piece, result)
        return
    pieces, found = search.batch.chunks(settings.QUEUELAB_PIECE_JOBS), search.so_far()
    # A tuning's own search is followed more closely, by its pieces' runs.
    share = {"progress": done} if (done := search.share_done()) > SEARCH_SHARE or is_audit else {}
    # Kept first, since other threads may take the next pieces as soon as they are stored.
    leases.record_step(piece, pieces, found, search=_keep(pk, search.saved, search).saved, **share)
