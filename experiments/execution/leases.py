"""Every transition of a piece.

Each takes the experiment's row lock first and checks the claim, so transitions of one experiment happen one at a
time, and a worker whose lease has been taken can change nothing.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet, Sum
from django.db.models.functions import Greatest
from django.utils import timezone

import engine
from engine.planning.plan import Chunk
from engine.tuning.result import SEARCH_SHARE
from engine.units import counted, show_time
from experiments.execution.headline import headline
from experiments.execution.lifecycle import end
from experiments.execution.notify import notify_workers
from experiments.models import Cell, Event, Experiment, Piece, Status

WAITING, RUNNING, DONE = Piece.Status.WAITING, Piece.Status.RUNNING, Piece.Status.DONE


@dataclass(frozen=True)
class PieceOutput:
    """A piece's output, with its cells if it is their last piece. A round's last has the next round, or the result."""

    output: bytes
    cells: list[Cell] = field(default_factory=list)
    may_go_on: bool = False  # Its cells may get more runs, to which their outputs so far must be added.
    following: list[Chunk] = field(default_factory=list)
    result: engine.Result | None = None


def due_pieces() -> QuerySet[Piece]:
    """Lowest number first: the experiment that has had the least goes next, so a small one never waits for a large."""
    due = Piece.objects.filter(status=WAITING, engine_version=engine.ENGINE_VERSION, due_at__lte=timezone.now())
    return due.order_by("number", "id")


def claim(worker: str, among: QuerySet[Piece] | None = None) -> Piece | None:
    """Take the lease on the first of the due pieces, or of a selection of them."""
    while piece := (due_pieces() if among is None else among).first():
        with transaction.atomic():
            status = Experiment.lock(piece.experiment_id)
            unclaimed = Piece.objects.filter(pk=piece.pk, status=WAITING, claims=piece.claims)
            piece.claims, piece.worker = piece.claims + 1, worker
            if not unclaimed.update(status=RUNNING, claims=piece.claims, worker=worker, due_at=_lease_end()):
                continue
            if status == Status.QUEUED:
                _experiment(piece).update(status=Status.RUNNING, started_at=timezone.now())
                Event.objects.create(experiment_id=piece.experiment_id, kind=Event.Kind.STARTED, message="Started.")
            _note(piece, Event.Kind.PIECE_STARTED, f"{piece} started, attempt {piece.failures + 1}.")
            return piece
    return None


def renew(piece: Piece, progress: float) -> bool:
    """False once the piece is no longer this claim's: cancelled, deleted, or taken over."""
    if not _held(piece).update(due_at=_lease_end(), progress=progress):
        return False
    _update_progress(piece)
    return True


def is_held(piece: Piece) -> bool:
    return _held(piece).exists()


def unfinished_others(piece: Piece) -> tuple[bool, bool]:
    """Whether any other piece is unfinished: of the same cells, and of the whole experiment."""
    others = Piece.objects.filter(experiment_id=piece.experiment_id).exclude(status=DONE).exclude(pk=piece.pk)
    starts = set(others.values_list("cells_start", flat=True))
    return piece.cells_start in starts, bool(starts)


def with_same_cells(piece: Piece) -> QuerySet[Piece]:
    """The pieces of any round that have some of its cells."""
    pieces = Piece.objects.filter(experiment_id=piece.experiment_id)
    return pieces.filter(cells_start__lt=piece.cells_stop, cells_stop__gt=piece.cells_start)


@transaction.atomic
def record(piece: Piece, computed: PieceOutput) -> bool:
    """Store all that was computed or, if the lease is lost, none.

    False, with nothing stored, if other pieces have finished meanwhile and left this one more to put together.
    """
    Experiment.lock(piece.experiment_id)
    if computed.result is None and not computed.following:
        cells_go_on, experiment_goes_on = unfinished_others(piece)
        if not (experiment_goes_on and (cells_go_on or computed.cells)):
            return not is_held(piece)
    output = b"" if computed.cells and not computed.may_go_on else computed.output
    if not _held(piece).update(status=DONE, progress=1, cpu_seconds=piece.cpu_seconds, output=output):
        return True
    _note(piece, Event.Kind.PIECE_DONE, f"{piece} done.")
    if computed.cells:
        Cell.objects.bulk_create(
            computed.cells,
            update_conflicts=True,
            unique_fields=["experiment", "index"],
            update_fields=["result", "samples", "replications"],
        )
        if not computed.may_go_on:
            with_same_cells(piece).update(output=b"")
    if computed.following:
        _add_round(piece, computed.following)
    if computed.result is None:
        _update_progress(piece)
    else:
        _finish(piece, computed.result)
    return True


def _add_round(piece: Piece, chunks: list[Chunk]) -> None:
    runs, work = sum(chunk.runs for chunk in chunks), sum(chunk.work for chunk in chunks)
    _experiment(piece).update(run_count=F("run_count") + runs, spare_work=Greatest(F("spare_work") - work, 0.0))
    _add_pieces(piece, chunks)
    cells = counted(len({cell for chunk in chunks for cell in chunk.cells}), "configuration")
    message = f"Queued: {counted(runs, 'more run')} of {cells}, to settle the answer or narrow its intervals."
    Event.objects.create(experiment_id=piece.experiment_id, kind=Event.Kind.QUEUED, message=message)


def _add_pieces(last: Piece, chunks: list[Chunk]) -> None:
    count = Piece.objects.filter(experiment_id=last.experiment_id).count()
    Piece.objects.bulk_create(Piece.rows(last.experiment_id, chunks, count + 1))
    if len(chunks) > 1:
        transaction.on_commit(lambda: notify_workers(len(chunks) - 1))


@transaction.atomic
def record_unless_last(piece: Piece, output: bytes) -> bool:
    """Store the output of a search's piece. False, with nothing stored, if it is the last of its batch."""
    Experiment.lock(piece.experiment_id)
    if not unfinished_others(piece)[1]:
        return not is_held(piece)
    if _held(piece).update(status=DONE, progress=1, output=output):
        _note(piece, Event.Kind.PIECE_DONE, f"{piece} done.")
    return True


@transaction.atomic
def record_step(piece: Piece, following: list[Chunk], found: dict[str, Any], **columns: Any) -> bool:
    """End a search's batch: store how far it has come, and the next batch's pieces. False if too late."""
    Experiment.lock(piece.experiment_id)
    if not _held(piece).update(status=DONE, progress=1):
        return False
    _note(piece, Event.Kind.PIECE_DONE, f"{piece} done.")
    _forget_outputs(piece)
    _add_pieces(piece, following)
    if _experiment(piece).filter(is_audit=True).exists():
        columns |= {"audit": found, "cell_count": 1 + bool(found["recommended"])}
    else:
        columns |= {"tuning": found, "cell_count": len(found["search"]["tried"])}
    _experiment(piece).update(run_count=found["runs"], **columns)
    _update_progress(piece)
    return True


@transaction.atomic
def record_found(piece: Piece, result: engine.Result) -> None:
    if record_step(piece, [], result.model_dump(mode="json", exclude=set(engine.Result.model_fields))):
        Cell.objects.bulk_create(Cell.rows(piece.experiment_id, enumerate(result.cells)))
        _finish(piece, result)


def _forget_outputs(piece: Piece) -> None:
    Piece.objects.filter(experiment_id=piece.experiment_id).exclude(output=b"").update(output=b"")


def _finish(piece: Piece, result: engine.Result) -> None:
    _forget_outputs(piece)
    conclusions = result.model_dump(mode="json", include={"verdicts", "answers"})
    words = headline(result, piece.experiment.definition.scenario.evidence)
    end(piece.experiment_id, Status.DONE, "Done.", progress=1, headline=words, **conclusions)


@transaction.atomic
def release(piece: Piece, why: str = "its worker is stopping") -> None:
    """Hand the piece back without using up an attempt."""
    Experiment.lock(piece.experiment_id)
    if _held(piece).update(status=WAITING, progress=0, cpu_seconds=piece.cpu_seconds, due_at=timezone.now()):
        _note(piece, Event.Kind.PIECE_RELEASED, f"{piece} was handed back, as {why}.")


@transaction.atomic
def fail(piece: Piece, cause: str, retry: bool = True) -> None:
    """Try again after a wait that doubles each time; at the last attempt, fail the experiment."""
    Experiment.lock(piece.experiment_id)
    wait = settings.QUEUELAB_RETRY_SECONDS * 2**piece.failures
    _use_attempt(piece, _held(piece), Event.Kind.PIECE_FAILED, cause, wait if retry else None)


def reap(spare: Collection[int] = ()) -> None:
    """Recover the pieces of workers that have gone silent. It uses an attempt, since the piece may be the killer."""
    now = timezone.now()
    for piece in Piece.objects.filter(status=RUNNING, due_at__lt=now).exclude(pk__in=spare):
        with transaction.atomic():
            Experiment.lock(piece.experiment_id)
            cause = "its worker went silent; it may have been killed, or run out of memory"
            _use_attempt(piece, _held(piece).filter(due_at__lt=now), Event.Kind.LEASE_EXPIRED, cause, wait=0)


def _use_attempt(piece: Piece, row: QuerySet[Piece], kind: Event.Kind, cause: str, wait: float | None) -> None:
    failures = piece.failures + 1
    due_at = timezone.now() + timedelta(seconds=wait or 0)
    if not row.update(status=WAITING, progress=0, failures=failures, due_at=due_at):
        return
    if wait is not None and failures < settings.QUEUELAB_PIECE_ATTEMPTS:
        when = f" in {show_time(wait)}" if wait else ""
        _note(piece, kind, f"{piece} failed: {cause}. It will be tried again{when}.")
    else:
        _note(piece, kind, f"{piece} failed: {cause}.")
        reason = f"{piece} was given up after {counted(failures, 'attempt')}: {cause}."
        end(piece.experiment_id, Status.FAILED, reason, failure=reason)


def _held(piece: Piece) -> QuerySet[Piece]:
    return Piece.objects.filter(pk=piece.pk, status=RUNNING, claims=piece.claims)


def _experiment(piece: Piece) -> QuerySet[Experiment, Any]:
    return Experiment.objects.filter(pk=piece.experiment_id)


def _lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.QUEUELAB_LEASE_SECONDS)


def _update_progress(piece: Piece) -> None:
    """A share of the most that it can come to, so that it never goes back. It reaches 1 only with the result."""
    pieces = Piece.objects.filter(experiment_id=piece.experiment_id)
    row = _experiment(piece).filter(is_audit=False).values_list("tuning", "spare_work").first()
    if row is None:
        return  # It has been deleted, or is an audit, which says how far it has come at each step.
    tuning, spare_work = row
    if tuning:
        # By the budget of runs. Of the pieces that are done, only those of the current batch still have an output.
        runs = (F("cells_stop") - F("cells_start")) * (F("replications_stop") - F("replications_start"))
        batch = pieces.exclude(status=DONE, output=b"").aggregate(
            done=Sum(runs * F("progress"), default=0), runs=Sum(runs, default=0), work=Sum("work", default=1)
        )
        spare_runs = spare_work * batch["runs"] / batch["work"]
        # With no batch left, the result comes next.
        share = (tuning["runs"] + batch["done"]) / (tuning["search"]["budget"] + spare_runs) if batch["runs"] else 0
        share = SEARCH_SHARE * min(share, 1)
    else:
        work = pieces.aggregate(done=Sum(F("work") * F("progress"), default=0), all=Sum("work", default=1))
        share = work["done"] / (work["all"] + spare_work)
    progress = min(share, 0.999)
    _experiment(piece).filter(status=Status.RUNNING, progress__lt=progress).update(progress=progress)


def _note(piece: Piece, kind: Event.Kind, message: str) -> None:
    Event.objects.create(
        experiment_id=piece.experiment_id, kind=kind, message=message, piece=piece.number, worker=piece.worker
    )
