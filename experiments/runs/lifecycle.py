"""How an experiment ends."""

from typing import Any
from uuid import UUID

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.utils import timezone

from experiments.models import Event, Experiment, Piece, Status


def cancel(experiment: Experiment, user: User | AnonymousUser) -> bool:
    """Stop it and keep its finished cells. False if it had already ended. Raises PermissionDenied."""
    experiment.check_can_change(user)
    cancelled = end(experiment.pk, Status.CANCELLED, f"Cancelled by {user.get_username()}.")
    experiment.refresh_from_db(fields=["status", "progress", "finished_at"])
    return cancelled


@transaction.atomic(savepoint=False)
def end(experiment_id: UUID, status: Status, message: str, **values: Any) -> bool:
    """Workers find their pieces dropped at their next heartbeat."""
    active = Experiment.objects.active().filter(pk=experiment_id)
    if not active.update(status=status, finished_at=timezone.now(), **values):
        return False
    if status != Status.DONE:
        pieces = Piece.objects.filter(experiment_id=experiment_id)
        pieces.exclude(status=Piece.Status.DONE).update(status=Piece.Status.DROPPED)
        pieces.update(output=b"")
    Event.objects.create(experiment_id=experiment_id, kind=status.value, message=message)
    return True


def log_text(experiment: Experiment) -> str:
    return "".join(f"{event}\n" for event in experiment.events.all())
