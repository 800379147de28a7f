"""Adding and deleting uploads. The file itself is never stored: only its jobs' times, types and failures."""

from pathlib import PurePath
from typing import Any

from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from pydantic import Field

from engine import parse
from engine.spec.trace import TraceMapping
from engine.spec.values import Name
from engine.traces.content import check_size
from engine.units import counted, listed
from experiments.models import Sandbox, SavedScenario, Trace, TraceContent


class Upload(TraceMapping, frozen=True):
    name: Name | None = Field(
        default=None, title="Name", description="What the library calls it. If left out, the file's name."
    )


class InUseError(Exception):
    """The trace cannot be deleted, and the message says why."""


def options_from(texts: dict[str, Any]) -> Upload:
    """A form's fields, of which an empty one is left out. Raises SpecError."""
    return parse(Upload, {key: text for key, text in texts.items() if text != ""})


def content_of(file: "UploadedFile[bytes]") -> bytes:
    check_size(file.size or 0)
    return file.read()


def add(user: User, content: bytes, file_name: str, upload: Upload) -> Trace:
    """Raises SpecError."""
    from engine.fitting.scenario_fit import fit
    from engine.traces.reading import read_trace

    jobs, report = read_trace(content, upload)
    name = upload.name or "".join(filter(str.isprintable, PurePath(file_name).stem))[:120].strip() or "Trace"
    trace = Trace(author=user, name=name, findings=report.model_dump(), fit=fit(jobs).model_dump())
    npz = jobs.to_bytes()
    with transaction.atomic():
        trace.save(force_insert=True)
        TraceContent.objects.create(trace=trace, npz=npz)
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
