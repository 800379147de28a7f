from uuid import UUID

from django.http import HttpResponse
from django.utils.http import content_disposition_header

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


def spec_file(spec: Spec, stem: str) -> HttpResponse:
    """A file for `queuelab run`. If the spec names uploaded traces, it is a zip file that holds them too."""
    text, suffix = dumps(spec)
    if not (isinstance(spec, engine.Experiment) and (named := uploads_of(spec))):
        return _attachment(text, stem + suffix, f"application/{suffix[1:]}; charset=utf-8")
    stored = Trace.objects.filter(pk__in=named).values_list("pk", flat=True)
    traces = ((stored_name(each), TraceContent.of(each)) for each in stored)
    return _attachment(bundle(text, suffix, traces), f"{stem}.zip", "application/zip")
