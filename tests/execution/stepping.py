"""A worker's steps, taken one at a time."""

from datetime import timedelta

from django.utils import timezone

from experiments.execution import leases
from experiments.execution.pieces import execute
from experiments.models import Piece


def run(piece):
    execute(piece, lambda progress: None)


def claim_all():
    return list(iter(lambda: leases.claim("test"), None))


def expire_leases():
    Piece.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    leases.reap()
