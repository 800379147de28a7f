"""Adding and deleting uploads. Their files are not kept: only the jobs, and the model that was made of them."""

import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.shortcuts import get_object_or_404

from engine import parse
from engine.units import counted, listed
from experiments.models import Sandbox, SavedScenario, Trace, TraceContent, TraceImport
from experiments.models.trace import LARGE_COLUMNS
from experiments.traces.importing import Outcome, import_sources, source_in
from experiments.traces.importing import Upload as Upload


class InUseError(Exception):
    """The trace cannot be deleted, and the message says why."""


def options_from(texts: dict[str, Any]) -> Upload:
    """A form's fields, of which an empty one is left out. Raises SpecError."""
    return parse(Upload, {key: text for key, text in texts.items() if text != ""})


def name_of(upload: Upload, file_names: Sequence[str]) -> str:
    stem = PurePath(file_names[0].removesuffix(".gz")).stem if file_names else "Typed figures"
    return upload.name or "".join(filter(str.isprintable, stem))[:120].strip() or "Trace"


def add(user: User, content: bytes, file_name: str, upload: Upload) -> Trace:
    """Import one file in this process, as a script may. The site leaves that to workers. Raises SpecError."""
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


def find(trace_id: uuid.UUID) -> Trace | TraceImport:
    """The import is looked for first, since the trace may take its place at any moment. Raises Http404."""
    unfinished = TraceImport.objects.select_related("author").filter(pk=trace_id).first()
    return unfinished or get_object_or_404(Trace.objects.defer(*LARGE_COLUMNS).select_related("author"), pk=trace_id)


def delete(trace: Trace | TraceImport) -> None:
    """An import is cancelled, or if it has just ended, its trace is deleted."""
    if isinstance(trace, TraceImport):
        TraceImport.objects.filter(pk=trace.pk).delete()
        for done in Trace.objects.only("pk").filter(pk=trace.pk):
            delete(done)
        return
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
