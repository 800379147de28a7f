"""Adding and deleting uploads. The file itself is never stored: only its jobs' times, types and failures."""

import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from engine import parse
from engine.traces.content import check_size
from engine.units import counted, listed
from experiments.models import Sandbox, SavedScenario, Trace, TraceContent
from experiments.traces.importing import Outcome, import_sources, source_in
from experiments.traces.importing import Upload as Upload


class InUseError(Exception):
    """The trace cannot be deleted, and the message says why."""


def options_from(texts: dict[str, Any]) -> Upload:
    """A form's fields, of which an empty one is left out. Raises SpecError."""
    return parse(Upload, {key: text for key, text in texts.items() if text != ""})


def content_of(file: "UploadedFile[bytes]") -> bytes:
    check_size(file.size or 0)
    return file.read()


def name_of(upload: Upload, file_names: Sequence[str]) -> str:
    stem = PurePath(file_names[0].removesuffix(".gz")).stem if file_names else "Typed figures"
    return upload.name or "".join(filter(str.isprintable, stem))[:120].strip() or "Trace"


def add(user: User, content: bytes, file_name: str, upload: Upload) -> Trace:
    """Import a small file here and now. Raises SpecError."""
    trace = Trace(id=uuid.uuid4(), author=user, name=name_of(upload, [file_name]))
    with tempfile.TemporaryDirectory() as folder:
        source = source_in(Path(folder), 0, file_name or trace.name)
        source.path.write_bytes(content)
        return store(trace, import_sources([source], upload, trace.pk))


def store(trace: Trace, outcome: Outcome) -> Trace:
    for column, value in outcome.columns.items():
        setattr(trace, column, value)
    with transaction.atomic():
        trace.save(force_insert=True)
        if outcome.npz:
            TraceContent.objects.create(trace=trace, npz=outcome.npz)
    return trace


def delete(trace: Trace) -> None:
    with transaction.atomic():
        list(Trace.objects.select_for_update().filter(pk=trace.pk).values_list("pk"))
        if experiments := trace.experiments.count():
            raise InUseError(
                f"It is kept, because {counted(experiments, 'experiment')} could not be repeated without it."
            )
        scenarios = SavedScenario.objects.filter(spec__icontains=str(trace.pk)).values_list("name", flat=True)
        if names := [f"“{name}”" for name in scenarios]:
            raise InUseError(f"It is kept, because a saved scenario replays it: {listed(names)}.")
        sandboxes = Sandbox.objects.filter(spec__icontains=str(trace.pk)).values_list("name", flat=True)
        if names := [f"“{name}”" for name in sandboxes]:
            raise InUseError(f"It is kept, because a sandbox replays it: {listed(names)}.")
        TraceContent.objects.filter(pk=trace.pk).only("pk").delete()
        trace.delete()
