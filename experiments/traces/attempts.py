"""A worker's part in an import. It holds a lease while a process apart reads the files and then frees its memory."""

import json
import logging
import os
import shutil
import subprocess
import sys
import time
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from engine.units import counted, show_time
from experiments.common.storage import storage_trouble
from experiments.models import FilePart, Trace, TraceImport
from experiments.models.trace_import import STAGES
from experiments.traces import importing, library

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
RENEW_SECONDS = 0.5
FAILURES_KEPT = timedelta(days=7)
Status = TraceImport.Status


class _InterruptedError(Exception):
    """The worker is stopping, or the import is no longer this attempt's."""


def _folders() -> Path:
    return settings.QUEUELAB_HOME / "imports"


def _lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.QUEUELAB_LEASE_SECONDS)


def carry_out_next(among: QuerySet[TraceImport], must_stop: Callable[[], bool]) -> None:
    """The oldest that is queued, if any. Once it `must_stop`, it hands the import back."""
    queued = among.filter(status=Status.QUEUED)
    if row := queued.first():
        row.lease = uuid.uuid4()
        claim = {"status": Status.RUNNING, "stage": "fetching", "progress": 0, "expires_at": _lease_end()}
        if queued.filter(pk=row.pk, attempts=row.attempts).update(lease=row.lease, **claim):
            _Attempt(row, must_stop).run()


class _Attempt:
    def __init__(self, row: TraceImport, must_stop: Callable[[], bool]) -> None:
        self.row, self.must_stop = row, must_stop
        self.held = TraceImport.objects.filter(pk=row.pk, lease=row.lease)
        self.folder = _folders() / str(row.lease)

    def run(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True)
            self._fetch()
            self._conclude(self._read())
        except _InterruptedError:
            self.held.update(status=Status.QUEUED, lease=None, progress=0)
        except Exception as error:
            logger.exception("The import %s failed", self.row.pk)
            _use_attempt(self.row, self.held, storage_trouble(error) or "it broke; the worker's log has the details")
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _renew(self, stage: str, progress: float) -> None:
        if self.must_stop() or not self.held.update(stage=stage, progress=progress, expires_at=_lease_end()):
            raise _InterruptedError

    def _fetch(self) -> None:
        row, fetched = self.row, 0
        paths = [importing.source_in(self.folder, number, name).path for number, name in enumerate(row.files)]
        for path in paths:
            path.touch()
        for part, number in list(row.parts.order_by("pk").values_list("pk", "file")):
            self._renew("fetching", STAGES["reading"][1] * fetched / row.size)
            with paths[number].open("ab") as file:
                for packed in row.parts.filter(pk=part).values_list("packed", flat=True):
                    fetched += file.write(zlib.decompress(packed))
        if fetched != row.size:
            self._renew("fetching", 0)  # It may have been cancelled.
            raise ValueError(f"{fetched:,} of its {row.size:,} bytes are stored")
        request = {"id": str(row.pk), "files": row.files, "options": row.options}
        (self.folder / importing.REQUEST).write_text(json.dumps(request))

    def _read(self) -> int:
        """The process's exit code. It ends by itself if this one does, when its input closes."""
        process = subprocess.Popen(
            [sys.executable, "-m", importing.__name__, str(self.folder)],
            stdin=subprocess.PIPE,
            cwd=settings.PACKAGE_DIR.parent,  # `-m` imports from here, and "engine" is a common name.
            start_new_session=os.name == "posix",  # Ctrl-C is for the worker, which then hands the import back.
        )
        stage, since = "reading", time.monotonic()
        with process:
            try:
                while time.monotonic() - since < (limit := settings.QUEUELAB_STALL_SECONDS):
                    self._renew(stage, STAGES[stage][1])
                    with suppress(subprocess.TimeoutExpired):
                        return process.wait(RENEW_SECONDS)
                    if (now := importing.stage_in(self.folder) or stage) != stage:
                        stage, since = now, time.monotonic()
            finally:
                process.kill()
        cause = f"it made no progress for {show_time(limit)} (QUEUELAB_STALL_SECONDS sets the limit)"
        _fail(self.held, [{"field": "", "message": cause}])
        raise _InterruptedError

    def _conclude(self, code: int) -> None:
        self._renew("saving", STAGES["saving"][1])
        if code < 0:
            _use_attempt(self.row, self.held, "its process was killed, and may have run out of memory")
        elif code:
            _fail(self.held, [{"field": "", "message": "the importer broke; the worker's log has the details"}])
        elif "problems" in (reply := json.loads((self.folder / importing.REPLY).read_bytes())):
            _fail(self.held, reply["problems"])
        else:
            jobs = self.folder / importing.JOBS
            self._store(importing.Outcome(reply["columns"], jobs.read_bytes() if jobs.exists() else None))

    @transaction.atomic
    def _store(self, outcome: importing.Outcome) -> None:
        if row := self.held.select_for_update().first():
            # Dated by its upload, so that of two versions the later is the newer, whichever is done first.
            library.store(Trace(id=row.pk, author_id=row.author_id, name=row.name, created_at=row.created_at), outcome)
            row.delete()


@transaction.atomic
def _fail(held: QuerySet[TraceImport], problems: list[dict[str, Any]]) -> None:
    if row := held.select_for_update().first():
        held.update(status=Status.FAILED, lease=None, problems=problems, expires_at=timezone.now() + FAILURES_KEPT)
        FilePart.objects.filter(upload=row).delete()


def _use_attempt(row: TraceImport, held: QuerySet[TraceImport], cause: str) -> None:
    if row.attempts + 1 < MAX_ATTEMPTS:
        held.update(status=Status.QUEUED, lease=None, progress=0, attempts=row.attempts + 1)
    else:
        _fail(held, [{"field": "", "message": f"it was given up after {counted(MAX_ATTEMPTS, 'attempt')}: {cause}"}])


def reap() -> None:
    """Clear up after web processes and workers that were killed, and forget old failures."""
    expired = TraceImport.objects.filter(expires_at__lt=timezone.now()).exclude(status=Status.QUEUED)
    for row in expired:
        if row.status == Status.RUNNING:
            cause = "its worker went silent; it may have been killed, or run out of memory"
            _use_attempt(row, expired.filter(pk=row.pk, lease=row.lease), cause)
        else:
            expired.filter(pk=row.pk).delete()
    if folders := list(_folders().glob("*")):  # Listed first: a folder is made only after its lease is taken.
        leases = {*map(str, TraceImport.objects.values_list("lease", flat=True))}
        for folder in folders:
            if folder.name not in leases:
                shutil.rmtree(folder, ignore_errors=True)
