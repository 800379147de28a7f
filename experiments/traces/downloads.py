from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

import engine
from engine.files import dumps
from engine.spec.values import Spec
from engine.traces.bundle import bundle
from engine.traces.loader import stored_name, uploads_of
from experiments.models import Trace, TraceContent


def _attachment(content: str | bytes, name: str, content_type: str) -> HttpResponse:
    disposition = content_disposition_header(True, name)
    return HttpResponse(content, content_type, headers={"Content-Disposition": disposition})


def trace_file(trace_id: UUID) -> HttpResponse:
    return _attachment(TraceContent.of(trace_id), stored_name(trace_id), "application/octet-stream")


def imported_file(trace: Trace, way: str) -> HttpResponse:
    """What `queuelab import` writes for `--replay` or `--fit`."""
    from engine.importing.wording import written

    experiment = trace.experiment(way)
    write = partial(written, origins=trace.imported.origins)
    return spec_file(experiment, slugify(experiment.name) or "imported", write)


def spec_file(spec: Spec, stem: str, write: Callable[[Any], tuple[str, str]] = dumps) -> HttpResponse:
    """A file for `queuelab run`. If the spec names uploaded traces, it is a zip file that holds them too."""
    text, suffix = write(spec)
    if not (isinstance(spec, engine.Experiment) and (named := uploads_of(spec))):
        return _attachment(text, stem + suffix, f"application/{suffix[1:]}; charset=utf-8")
    stored = Trace.objects.filter(pk__in=named).values_list("pk", flat=True)
    traces = ((stored_name(each), TraceContent.of(each)) for each in stored)
    return _attachment(bundle(text, suffix, traces), f"{stem}.zip", "application/zip")
