"""Which pieces a worker runs at once.

A run cannot be cut, and may take minutes. So a worker whose threads are all held by long pieces starts a few extra
ones, for experiments that have nothing running, and the operating system shares the cores among them. The last extra
thread is lent only briefly, so that long pieces can never hold them all.
"""

import time
from dataclasses import dataclass, field
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from experiments.execution import leases
from experiments.models import Experiment, Piece

EXTRA_THREADS = 3
# An extra thread starts once every running piece is this old, and the new one has waited as long for an idle worker.
GRACE_SECONDS = 0.5
# The processor time for which the last extra thread is lent.
LOAN_SECONDS = 1.0


@dataclass(eq=False)
class RunningPiece:
    piece: Piece
    on_loan: bool = False
    started_at: float = field(default_factory=time.monotonic)
    progress: float = 0
    progressed_at: float = field(default_factory=time.monotonic)
    lost_at: float | None = None  # When it turned out to be cancelled, taken over or failed.

    def advance_to(self, progress: float) -> None:
        if progress != self.progress:
            self.progress, self.progressed_at = progress, time.monotonic()


class Scheduler:
    """Only one thread may call `claim_next`. Whoever runs a piece takes it out of `running` at the end."""

    def __init__(self, worker: str, threads: int) -> None:
        self._worker, self._threads = worker, threads
        self.capacity = threads + EXTRA_THREADS
        self.running: set[RunningPiece] = set()

    def claim_next(self) -> RunningPiece | None:
        running = list(self.running)
        if len(running) == self.capacity:
            return None
        for each in running:
            each.on_loan = False  # Another thread is free, and is now the last.
        is_last = len(running) == self.capacity - 1
        if len(running) < self._threads:
            candidates = leases.due_pieces()
        elif all(time.monotonic() - each.started_at >= GRACE_SECONDS for each in running):
            candidates = _maybe_short(_held_up()) if is_last else _held_up()
        else:
            return None
        if (piece := leases.claim(self._worker, candidates)) is None:
            return None
        self.running.add(claimed := RunningPiece(piece, on_loan=is_last))
        return claimed


def _held_up() -> QuerySet[Piece]:
    """The pieces of experiments that have nothing running on any worker, the smallest first."""
    served = Piece.objects.filter(status=Piece.Status.RUNNING).values("experiment_id")
    waited = leases.due_pieces().filter(due_at__lte=timezone.now() - timedelta(seconds=GRACE_SECONDS))
    return waited.exclude(experiment_id__in=served).order_by("number", "work", "id")


def _maybe_short(pieces: QuerySet[Piece]) -> QuerySet[Piece]:
    """`work` counts jobs, and a job can cost a hundred times the usual, so the times that were measured count too."""
    slow = Piece.objects.filter(experiment__in=Experiment.objects.active(), cpu_seconds__gte=LOAN_SECONDS)
    small = pieces.filter(work__lte=2 * settings.QUEUELAB_PIECE_JOBS)
    return small.exclude(experiment_id__in=slow.values("experiment_id"))
