"""What happens to an experiment as a whole."""

from typing import Any
from uuid import UUID

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.utils import timezone

from engine import ENGINE_VERSION
from experiments.models import Event, Experiment, Piece, Status, Tally, Worker


def cancel(experiment: Experiment, user: User | AnonymousUser) -> bool:
    """Stop it and keep its finished cells. False if it had already ended. Raises PermissionDenied."""
    experiment.check_can_change(user)
    cancelled = end(experiment.pk, Status.CANCELLED, f"Cancelled by {user.get_username()}.")
    experiment.refresh_from_db(fields=["status", "progress", "finished_at"])
    return cancelled


@transaction.atomic(savepoint=False)
def end(experiment_id: UUID, status: Status, message: str, **values: Any) -> bool:
    """Workers find their pieces dropped at their next heartbeat."""
    row, now = Experiment.objects.filter(pk=experiment_id), timezone.now()
    if not row.active().update(status=status, finished_at=now, search="", **values):
        return False
    if status != Status.DONE:
        pieces = Piece.objects.filter(experiment_id=experiment_id)
        pieces.exclude(status=Piece.Status.DONE).update(status=Piece.Status.DROPPED)
        pieces.update(output=b"")
    Event.objects.create(experiment_id=experiment_id, kind=status.value, message=message)
    Tally.add(status, (now - row.values_list("created_at", flat=True).get()).total_seconds())
    return True


def cancel_left_by_earlier_engines() -> None:
    """After an upgrade nothing can finish them: one experiment must not mix the figures of two engines."""
    unattended = Experiment.objects.active().exclude(engine_version__in=Worker.objects.alive().values("engine_version"))
    for pk, version in unattended.values_list("pk", "engine_version"):
        if int(version) < int(ENGINE_VERSION):
            message = f"Cancelled: it needs engine {version}, which engine {ENGINE_VERSION} has replaced. Run it again."
            end(pk, Status.CANCELLED, message)


def refuse_other_versions(worker: str) -> None:
    """Say, once, on each experiment that this worker leaves alone because its numbers could differ."""
    others = Experiment.objects.active().exclude(engine_version=ENGINE_VERSION).exclude(events__kind=Event.Kind.REFUSED)
    for pk, version in others.values_list("pk", "engine_version"):
        with transaction.atomic():
            if Experiment.lock(pk) and not Event.objects.filter(experiment_id=pk, kind=Event.Kind.REFUSED).exists():
                message = (
                    f"A worker with engine {ENGINE_VERSION} refused it: it needs engine {version}. "
                    "It is left to such a worker."
                )
                Event.objects.create(experiment_id=pk, kind=Event.Kind.REFUSED, message=message, worker=worker)


def log_text(experiment: Experiment) -> str:
    return "".join(f"{event}\n" for event in experiment.events.all())
