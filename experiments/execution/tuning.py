"""Running one claimed piece of a tuning. Only workers import this.

A tuning's pieces are those of its current batch. The last of them to finish takes the search on, through as many
small batches as make a piece's work, and then stores its state together with the next batch's pieces.
"""

from collections.abc import Callable
from functools import lru_cache
from uuid import UUID

from django.conf import settings

from engine import simulation
from engine.spec.limits import SizeLimits
from engine.tuning import Space
from engine.tuning.tuner import SearchState, Tuner
from experiments.execution import leases
from experiments.models import Experiment, Piece

WORK_PER_BATCH = 50_000  # Choosing one takes about as long as simulating so many jobs.


@lru_cache(maxsize=8)
def _space(experiment_id: UUID, budget: int, limits: SizeLimits) -> Space:
    """Under the limits of its submission, so that every worker passes over the same cells."""
    return Space(Experiment.objects.only("spec", "resolved_spec").get(pk=experiment_id).definition, budget, limits)


def execute(piece: Piece, saved: str, report: Callable[[float], None]) -> None:
    state = SearchState.model_validate_json(saved)
    tuner = Tuner(_space(piece.experiment_id, state.budget, state.limits), state)
    output = simulation.run_chunk(tuner.batch, piece.runs, report)
    if leases.record_unless_last(piece, output):
        return
    stored = Piece.objects.filter(experiment_id=piece.experiment_id).exclude(output=b"")
    outputs = [output, *map(bytes, stored.values_list("output", flat=True))]
    work_left = settings.QUEUELAB_PIECE_JOBS - piece.work
    while (result := tuner.advance_from(outputs)) is None:
        if (work_left := work_left - tuner.batch.work - WORK_PER_BATCH) < 0:
            break
        outputs = [simulation.run_chunk(tuner.batch, each, report) for each in tuner.batch.chunks()]
    if result:
        leases.record_tuned(piece, result)
    else:
        pieces = tuner.batch.chunks(settings.QUEUELAB_PIECE_JOBS)
        leases.record_step(piece, pieces, tuner.so_far(), search=tuner.saved)
