"""A Celery worker's life: it takes pieces, keeps their leases alive, and sweeps up after other workers."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.utils import timezone

from engine import ENGINE_VERSION
from engine.units import show_time
from experiments.common.storage import storage_trouble
from experiments.execution import leases
from experiments.execution.lifecycle import refuse_other_versions
from experiments.execution.notify import notify_workers
from experiments.models import Piece, Worker

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.5
SWEEP_SECONDS = 1.0
TASK_SECONDS = 3.0


class _StoppedError(Exception):
    """Unwinds a piece that must not go on."""


@dataclass(eq=False)
class _Lease:
    piece: Piece
    since: float = field(default_factory=time.monotonic)
    progress: float = 0
    lost: bool = False


class WorkerProcess:
    """One for each worker process, shared by its threads."""

    def __init__(self, threads: int) -> None:
        self.row = Worker(
            name=f"{socket.gethostname()}:{os.getpid()}", engine_version=ENGINE_VERSION, threads=threads, compiling=True
        )
        self.stopping = threading.Event()
        self.ready = threading.Event()
        self.held: set[_Lease] = set()

    def start(self) -> None:
        threading.Thread(target=self._load_kernel, daemon=True).start()
        # Apart, so that a sweep that waits for a lock cannot let a lease run out.
        for chore, seconds in ((self._heartbeat, HEARTBEAT_SECONDS), (self._sweep, SWEEP_SECONDS)):
            threading.Thread(target=self._repeat, args=(chore, seconds), daemon=True).start()

    def sign_off(self) -> None:
        self.stopping.set()
        Worker.objects.filter(pk=self.row.pk).delete()

    def run_pieces(self) -> None:
        """Run pieces for a few seconds, then go to the back of the broker's queue so that other tasks get a thread."""
        deadline = time.monotonic() + TASK_SECONDS
        while self.ready.is_set() and not self.stopping.is_set() and (piece := leases.claim(self.row.name)):
            self._run(_Lease(piece))
            if time.monotonic() > deadline:
                notify_workers(self.row.threads - len(self.held))
                return

    def _run(self, lease: _Lease) -> None:
        from experiments.execution.pieces import execute

        def report(progress: float) -> None:
            lease.progress = progress
            if lease.lost or self.stopping.is_set():
                raise _StoppedError

        self.held.add(lease)
        try:
            execute(lease.piece, report)
        except _StoppedError:
            leases.release(lease.piece)
        except Exception as error:
            connection.close()  # In case that is what broke.
            if leases.renew(lease.piece, 0):
                logger.exception("%s of experiment %s failed", lease.piece, lease.piece.experiment_id)
                leases.fail(lease.piece, _in_words(error))
        finally:
            self.held.discard(lease)

    def _load_kernel(self) -> None:
        try:
            from engine.simulation import load_kernel

            load_kernel()
            import experiments.execution.pieces  # noqa: F401
        except Exception:
            logger.exception("The simulator could not be loaded")
            os._exit(1)
        self.row.compiling = False
        self.ready.set()

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        failing = False
        while not self.stopping.is_set():
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    expected = isinstance(error, DatabaseError | InterfaceError)
                    logger.warning("The worker cannot keep its records: %s", error, exc_info=not expected)
                failing = True
                connection.close()
            self.stopping.wait(seconds)

    def _heartbeat(self) -> None:
        limit = settings.QUEUELAB_PIECE_SECONDS
        for lease in list(self.held):
            age = time.monotonic() - lease.since
            if lease.lost:
                if age > limit + 2 * settings.QUEUELAB_LEASE_SECONDS:
                    self._give_up(lease)
            elif age > limit:
                cause = f"it ran past the limit of {show_time(limit)} (QUEUELAB_PIECE_SECONDS sets it)"
                leases.fail(lease.piece, cause, retry=False)  # It would take as long again.
                lease.lost = True
            elif age > HEARTBEAT_SECONDS / 2:
                lease.lost = not leases.renew(lease.piece, lease.progress)
        self.row.seen_at = timezone.now()
        self.row.save()

    def _give_up(self, stuck: _Lease) -> None:
        """A thread cannot be killed, so end the process and leave it to its supervisor to start another."""
        logger.error("%s of experiment %s does not stop; exiting", stuck.piece, stuck.piece.experiment_id)
        self.sign_off()
        for lease in list(self.held):
            leases.release(lease.piece)
        os._exit(1)

    def _sweep(self) -> None:
        leases.reap(spare=[lease.piece.pk for lease in list(self.held) if not lease.lost])
        refuse_other_versions(self.row.name)
        idle = self.row.threads - len(self.held)
        if self.ready.is_set() and idle > 0 and (due := leases.due_pieces()[:idle].count()):
            notify_workers(due)


def _in_words(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "the worker ran out of memory; use fewer jobs a run, or fewer threads a worker"
    if trouble := storage_trouble(error):
        return trouble
    if isinstance(error, DatabaseError | InterfaceError):
        return "the database could not be used; the worker's log has the details"
    return f"the simulator raised {type(error).__name__} ({str(error)[:300]}); the worker's log has the details"
