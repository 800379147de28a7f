"""The web process's part in an import: it passes the files on to the database a part at a time, unread."""

import time
import zlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple, Protocol

from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils import timezone

from engine.spec.errors import spec_error
from engine.spec.parsing import to_data
from engine.traces.content import check_size
from experiments.execution import worker_state
from experiments.models import FilePart, Trace, TraceImport
from experiments.traces import attempts
from experiments.traces.library import Upload, name_of

PART_BYTES = 2 << 20
SMALL_BYTES = 20_000_000
PREVIEW_BYTES = 4_000_000  # Of each file.
WAIT_SECONDS, POLL_SECONDS = 30, 0.1
MAX_UNFINISHED = 50
RECEIVING_TIME = timedelta(minutes=10)  # For each part.
Status = TraceImport.Status


class Readable(Protocol):
    def read(self, size: int, /) -> Any: ...


class SentFile(NamedTuple):
    name: str
    size: int
    stream: Readable


def files_in(request: HttpRequest) -> list[SentFile]:
    """Each from its start."""
    files = request.FILES.getlist("file")
    for file in files:
        file.seek(0)
    return [SentFile(file.name or "", file.size or 0, file) for file in files]


def receive(user: User, files: Sequence[SentFile], upload: Upload) -> TraceImport:
    """Queue an import. Raises SpecError."""
    if not (files or upload.rate):
        raise spec_error(("file",), "is required, unless you give an arrival rate and a run time")
    check_size(size := sum(file.size for file in files))
    if TraceImport.objects.filter(author=user).exclude(status=Status.FAILED).count() >= MAX_UNFINISHED:
        raise spec_error((), f"the limit is {MAX_UNFINISHED} unfinished imports a user; let some finish")
    name = name_of(upload, [file.name for file in files])
    row = TraceImport.objects.create(
        author=user,
        name=name,
        files=[file.name or name for file in files],
        options=to_data(upload),
        size=size,
        is_small=size <= SMALL_BYTES,
        expires_at=timezone.now() + RECEIVING_TIME,
    )
    try:
        for number, file in enumerate(files):
            _store(row, number, file)
        _carry_on(row, status=Status.QUEUED)
    except BaseException:
        TraceImport.objects.filter(pk=row.pk).delete()
        raise
    row.status = Status.QUEUED
    return row


def _store(row: TraceImport, number: int, file: SentFile) -> None:
    size = 0
    while part := file.stream.read(PART_BYTES):
        size += len(part)
        _carry_on(row)
        FilePart.objects.create(upload=row, file=number, packed=zlib.compress(part, 1))
    if size < file.size:  # Its beginning would pass for a whole trace.
        raise spec_error((), f"the upload broke off after {size:,} of {file.size:,} bytes; send it again")


def _carry_on(row: TraceImport, **changes: Any) -> None:
    receiving = TraceImport.objects.filter(pk=row.pk, status=Status.RECEIVING)
    if not receiving.update(expires_at=timezone.now() + RECEIVING_TIME, **changes):
        raise spec_error((), "the upload was cancelled")


def wait_if_small(row: TraceImport) -> Trace | TraceImport:
    """The trace, or the import if it is not done soon. Raises SpecError if it fails meanwhile, and then forgets it."""
    if not row.is_small:
        return row
    deadline = time.monotonic() + WAIT_SECONDS
    this = TraceImport.objects.filter(pk=row.pk)
    if worker_state() == "absent":  # A site that runs alone still takes a small file, in a process apart.
        attempts.carry_out_next(this, lambda: time.monotonic() > deadline)
    while (now := this.first()) and not now.has_failed:
        if time.monotonic() > deadline:
            return now
        time.sleep(POLL_SECONDS)
    if now:
        this.delete()
        raise now.error
    if trace := Trace.objects.defer("fit").filter(pk=row.pk).first():
        return trace
    raise spec_error((), "the upload was cancelled")
