"""The queue of pieces, the workers that take them, and the record of what happened."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NoReturn, Self
from uuid import UUID

from django.db import models
from django.utils import timezone

from engine import ENGINE_VERSION
from engine.planning.plan import Chunk
from experiments.models.experiment import Experiment

WORKER_SILENCE = timedelta(seconds=10)


class Piece(models.Model):
    """About a second's work, or one long run: some replications of some neighbouring cells."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        DROPPED = "dropped"

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="pieces", db_index=False)
    number = models.PositiveIntegerField()
    engine_version = models.CharField(max_length=20)
    cells_start = models.PositiveIntegerField()
    cells_stop = models.PositiveIntegerField()
    replications_start = models.PositiveIntegerField()
    replications_stop = models.PositiveIntegerField()
    work = models.FloatField(help_text="About how many jobs it simulates.")

    status = models.CharField(max_length=10, choices=Status, default=Status.WAITING)
    progress = models.FloatField(default=0)
    claims = models.PositiveIntegerField(default=0, help_text="Only the latest claim may record a result.")
    failures = models.PositiveIntegerField(default=0)
    worker = models.CharField(max_length=200, blank=True)
    due_at = models.DateTimeField(
        default=timezone.now, help_text="When a waiting piece may start, or a running piece's lease ends."
    )
    cpu_seconds = models.FloatField(default=0, help_text="The processor time that simulating it took.")
    output = models.BinaryField(default=b"", help_text="Kept until its cells can get no more runs.")

    class Meta:
        indexes = [models.Index(fields=["status", "number", "id"])]
        constraints = [models.UniqueConstraint(fields=["experiment", "number"], name="one_row_per_piece")]

    def __str__(self) -> str:
        return f"Piece {self.number}"

    @classmethod
    def rows(cls, experiment_id: UUID, pieces: Iterable[Chunk], first_number: int = 1) -> list[Self]:
        return [
            cls(
                experiment_id=experiment_id,
                number=number,
                engine_version=ENGINE_VERSION,
                cells_start=piece.cells.start,
                cells_stop=piece.cells.stop,
                replications_start=piece.replications.start,
                replications_stop=piece.replications.stop,
                work=piece.work,
            )
            for number, piece in enumerate(pieces, start=first_number)
        ]

    @property
    def runs(self) -> Chunk:
        """The ranges leave out their stop."""
        cells, replications = (self.cells_start, self.cells_stop), (self.replications_start, self.replications_stop)
        return Chunk(range(*cells), range(*replications), self.work)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> Self:
        return self.filter(seen_at__gt=timezone.now() - WORKER_SILENCE)


class Worker(models.Model):
    """A Celery worker's sign of life. The embedded broker cannot ask workers anything, so they report here."""

    name = models.CharField(max_length=200, primary_key=True)
    engine_version = models.CharField(max_length=20)
    threads = models.PositiveIntegerField()
    compiling = models.BooleanField(default=False)
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)

    objects = WorkerQuerySet.as_manager()

    class Meta:
        ordering = ["started_at"]

    def __str__(self) -> str:
        return self.name


class EventQuerySet(models.QuerySet["Event"]):
    def timeline(self) -> Self:
        """All but the routine start and end of each piece."""
        return self.exclude(kind__in=[Event.Kind.PIECE_STARTED, Event.Kind.PIECE_DONE])

    def update(self, **values: Any) -> NoReturn:
        raise TypeError("Events are append-only.")

    def delete(self) -> NoReturn:
        raise TypeError("Events go only when their experiment is deleted.")


class Event(models.Model):
    """One transition of an experiment or a piece, written in the transaction that made it."""

    class Kind(models.TextChoices):
        QUEUED = "queued"
        STARTED = "started"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"
        REFUSED = "refused"
        PIECE_STARTED = "piece_started"
        PIECE_DONE = "piece_done"
        PIECE_FAILED = "piece_failed"
        PIECE_RELEASED = "piece_released"
        LEASE_EXPIRED = "lease_expired"

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="events")
    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=20, choices=Kind)
    message = models.TextField()
    piece = models.PositiveIntegerField(null=True, help_text="The piece's number.")
    worker = models.CharField(max_length=200, blank=True)

    objects = EventQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        """Its line in the experiment's log."""
        worker = f" [{self.worker}]" if self.worker else ""
        return f"{self.at.isoformat(timespec='milliseconds')} {self.kind:<14} {self.message}{worker}"

    def save(self, **options: Any) -> None:
        if not self._state.adding:
            raise TypeError("Events are append-only.")
        super().save(**options)

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Events go only when their experiment is deleted.")
