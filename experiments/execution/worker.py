"""A Celery worker's life: it takes pieces and imports, keeps their leases alive, and sweeps up after other workers.

Pieces run on threads of their own, so Celery's are always free for replays and schedules.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from django.conf import settings
from django.db import DatabaseError, InterfaceError, close_old_connections, connection
from django.utils import timezone

from engine import ENGINE_VERSION
from engine.units import show_time
from experiments.common.storage import storage_trouble
from experiments.execution import leases
from experiments.execution.lifecycle import cancel_left_by_earlier_engines, refuse_other_versions
from experiments.execution.scheduler import LOAN_SECONDS, RunningPiece, Scheduler
from experiments.models import TraceImport, Worker
from experiments.traces import attempts

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.5
SWEEP_SECONDS = 1.0
POLL_SECONDS = 0.25  # Between looks for pieces, if no message comes sooner.


class _HandBackError(Exception):
    """Unwinds a piece that must not go on here. Its text says why."""


class WorkerProcess:
    """One for each worker process, shared by its threads."""

    def __init__(self, threads: int) -> None:
        self.row = Worker(
            name=f"{socket.gethostname()}:{os.getpid()}", engine_version=ENGINE_VERSION, threads=threads, compiling=True
        )
        self.stopping = threading.Event()
        self.ready = threading.Event()
        self.has_news = threading.Event()  # There may be a piece to claim.
        self._scheduler = Scheduler(self.row.name, threads)
        self._pool = ThreadPoolExecutor(self._scheduler.capacity, "piece")
        self._dispatching = threading.Lock()
        # One large import at a time bounds the memory, and a small one never waits for it.
        self._importers = [
            threading.Thread(
                target=self._repeat,
                args=(partial(self._import, is_small), partial(self.stopping.wait, POLL_SECONDS)),
                daemon=True,
            )
            for is_small in (True, False)
        ]

    def start(self) -> None:
        threading.Thread(target=self._load_kernel, daemon=True).start()
        # Apart, so that a claim or a sweep that waits for a lock cannot let a lease run out.
        for chore, pause in (
            (self._dispatch, lambda: self.has_news.wait(POLL_SECONDS)),
            (self._heartbeat, lambda: self.stopping.wait(HEARTBEAT_SECONDS)),
            (self._sweep, lambda: self.stopping.wait(SWEEP_SECONDS)),
        ):
            threading.Thread(target=self._repeat, args=(chore, pause), daemon=True).start()
        for importer in self._importers:
            importer.start()

    def shut_down(self) -> None:
        """Returns once every piece and import has been handed back."""
        self.stopping.set()
        with self._dispatching:
            self._pool.shutdown()
        for importer in self._importers:
            importer.join()
        self._sign_off()

    def _sign_off(self) -> None:
        Worker.objects.filter(pk=self.row.pk).delete()

    def _dispatch(self) -> None:
        self.has_news.clear()
        with self._dispatching:
            while self.ready.is_set() and not self.stopping.is_set() and (running := self._scheduler.claim_next()):
                self._pool.submit(self._run, running)

    def _import(self, is_small: bool) -> None:
        if self.ready.is_set():
            attempts.carry_out_next(TraceImport.objects.filter(is_small=is_small), self.stopping.is_set)

    def _run(self, running: RunningPiece) -> None:
        try:
            close_old_connections()
            self._attempt(running)
        except Exception as error:
            _log_trouble(error)  # The piece runs again when its lease ends.
        finally:
            self._scheduler.running.discard(running)
            self.has_news.set()

    def _attempt(self, running: RunningPiece) -> None:
        from experiments.execution.pieces import execute

        piece, began = running.piece, time.thread_time()

        def report(progress: float) -> None:
            running.advance_to(progress)
            if running.lost_at is not None or self.stopping.is_set():
                raise _HandBackError("its worker is stopping")
            if running.on_loan and (used := time.thread_time() - began) > LOAN_SECONDS:
                piece.cpu_seconds = used
                raise _HandBackError("it is long and its worker is full; it waits for another long piece to end")

        try:
            execute(piece, report)
        except _HandBackError as why:
            leases.release(piece, str(why))
        except Exception as error:
            connection.close()  # In case that is what broke.
            if leases.renew(piece, 0):
                logger.exception("%s of experiment %s failed", piece, piece.experiment_id)
                # A run is deterministic, so it would need as much memory again.
                leases.fail(piece, _in_words(error), retry=not isinstance(error, MemoryError))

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

    def _repeat(self, chore: Callable[[], None], pause: Callable[[], object]) -> None:
        failing = False
        while not self.stopping.is_set():
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    _log_trouble(error)
                failing = True
                connection.close()
            pause()

    def _heartbeat(self) -> None:
        for running in list(self._scheduler.running):
            now = time.monotonic()
            if running.lost_at is not None:
                if _overrun(running, now) and now - running.lost_at > 2 * settings.QUEUELAB_LEASE_SECONDS:
                    self._give_up(running)
            elif cause := _overrun(running, now):
                leases.fail(running.piece, cause, retry=False)  # It would take as long again.
                running.lost_at = now
            elif now - running.started_at > HEARTBEAT_SECONDS / 2 and not leases.renew(running.piece, running.progress):
                running.lost_at = now
        self.row.seen_at = timezone.now()
        self.row.save()

    def _give_up(self, stuck: RunningPiece) -> None:
        """A thread cannot be killed, so end the process and leave it to its supervisor to start another."""
        logger.error("%s of experiment %s does not stop; exiting", stuck.piece, stuck.piece.experiment_id)
        self.stopping.set()
        try:
            self._sign_off()
            for running in list(self._scheduler.running):
                leases.release(running.piece)
        finally:
            os._exit(1)

    def _sweep(self) -> None:
        leases.reap(spare=[each.piece.pk for each in list(self._scheduler.running) if each.lost_at is None])
        attempts.reap()
        cancel_left_by_earlier_engines()
        refuse_other_versions(self.row.name)


def _overrun(running: RunningPiece, now: float) -> str | None:
    if (limit := settings.QUEUELAB_PIECE_SECONDS) and now - running.started_at > limit:
        return f"it ran past the limit of {show_time(limit)} (QUEUELAB_PIECE_SECONDS sets it)"
    if now - running.progressed_at > (limit := settings.QUEUELAB_STALL_SECONDS):
        return f"it made no progress for {show_time(limit)} (QUEUELAB_STALL_SECONDS sets the limit)"
    return None


def _log_trouble(error: Exception) -> None:
    expected = isinstance(error, DatabaseError | InterfaceError)
    logger.warning("The worker cannot keep its records: %s", error, exc_info=not expected)


def _in_words(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return str(error).rstrip(".") or "the worker ran out of memory; give it more, or fewer threads"
    if trouble := storage_trouble(error):
        return trouble
    if isinstance(error, DatabaseError | InterfaceError):
        return "the database could not be used; the worker's log has the details"
    return f"the simulator raised {type(error).__name__} ({str(error)[:300]}); the worker's log has the details"
