from datetime import datetime
from typing import Any, Literal, cast
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.http import parse_header_parameters
from ninja import Field, Query, Router
from ninja.errors import HttpError
from ninja.pagination import paginate
from ninja.responses import Status as Reply
from pydantic import BaseModel, create_model, model_validator

from engine.importing.imported import Summary
from engine.spec.errors import spec_error
from engine.traces.report import Report
from experiments.accounts import SignedInRequest
from experiments.api.common import BadInput, Pages, Refusal
from experiments.api.schedules import warn_of_followers
from experiments.execution import worker_state
from experiments.models import Trace, TraceImport
from experiments.traces import downloads, library, receiving
from experiments.traces.receiving import SentFile

router = Router(tags=["Traces"])

_FILE = {"type": "string", "format": "binary"}
_FORM = {
    "type": "object",
    "properties": {"file": {"type": "array", "items": _FILE}}
    | {key: {"type": "string", "description": about.description} for key, about in library.Upload.model_fields.items()},
}
_BODIES = {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}}
_REPORT: dict[str, Any] = {
    key: (cast(Any, about.annotation) | None, Field(None, description=about.description))
    for key, about in Report.model_fields.items()
}
_OptionalReport: Any = create_model("OptionalReport", **_REPORT)


class UploadOut(BaseModel):
    id: UUID = Field(description="For an experiment's `trace = { id = ... }`.")
    name: str
    url: str = Field(description="Its page.")
    author: str | None
    created_at: datetime

    @model_validator(mode="before")
    @classmethod
    def _of_row(cls, row: Any, info: Any) -> Any:
        if not isinstance(row, Trace | TraceImport):
            return row
        url = info.context["request"].build_absolute_uri(row.get_absolute_url())
        author = row.author.username if row.author else None
        return cls.own(row) | {
            "id": row.pk,
            "name": row.name,
            "url": url,
            "author": author,
            "created_at": row.created_at,
        }

    @classmethod
    def own(cls, row: Any) -> dict[str, Any]:
        raise NotImplementedError


class TraceOut(UploadOut, _OptionalReport):
    has_jobs: bool = Field(description="False if no source was a trace. The trace's figures are then null.")

    @classmethod
    def own(cls, row: Trace) -> dict[str, Any]:
        return {**row.findings, "has_jobs": row.has_jobs}


class ImportedOut(TraceOut, Summary, frozen=True):
    @classmethod
    def own(cls, row: Trace) -> dict[str, Any]:
        return super().own(row) | dict(row.imported.summary)


class ImportOut(UploadOut):
    status: str = Field(description='"receiving", "queued" or "running".')
    step: str
    progress: float = Field(description="From 0 to 1.")
    workers: str = Field(description='"ready", "compiling" or "absent".')

    @classmethod
    def own(cls, row: TraceImport) -> dict[str, Any]:
        return {"status": row.status, "step": row.step, "progress": row.progress, "workers": worker_state()}


def _rows() -> QuerySet[Trace]:
    return Trace.objects.defer("fit", "model").select_related("author")


def _files_of(request: HttpRequest) -> list[SentFile]:
    if request.content_type == "multipart/form-data":
        return receiving.files_in(request)
    length = str(request.META.get("CONTENT_LENGTH"))
    try:
        name = parse_header_parameters(request.headers.get("Content-Disposition", ""))[1].get("filename", "")
    except (LookupError, ValueError):
        raise spec_error((), "the header Content-Disposition cannot be read") from None
    return [SentFile(name, int(length), request)] if length.isdecimal() and int(length) else []


@router.post(
    "",
    response={201: ImportedOut, 202: ImportOut, 413: Refusal, 422: BadInput},
    openapi_extra={"requestBody": {"content": _BODIES}},
)
def upload_trace(request: SignedInRequest, response: HttpResponse) -> Reply[Trace | TraceImport]:
    """Send each source as a form field `file`, or one as the whole body with the options in the query.

    Typed figures need no file. After a 202, ask for the address in `Location` until it answers 200 or 422.
    """
    is_form = request.content_type == "multipart/form-data"
    upload = library.options_from(request.GET.dict() | (request.POST.dict() if is_form else {}))
    row = receiving.wait_if_small(receiving.receive(request.user, _files_of(request), upload))
    response["Location"] = reverse("api:get_trace", args=[row.pk])
    return Reply(201 if isinstance(row, Trace) else 202, row)


@router.get("", response=list[TraceOut])
@paginate(Pages)
def list_traces(request: HttpRequest, name: str = Query("", pattern="^[^\\x00]*$")) -> QuerySet[Trace]:  # type: ignore[type-arg]
    """Everyone's uploads, or those of one name, newest first."""
    return _rows().filter(name=name) if name else _rows()


@router.get("/{uuid:trace_id}", response={200: ImportedOut, 202: ImportOut, 422: BadInput})
def get_trace(request: HttpRequest, trace_id: UUID) -> Reply[Trace | TraceImport]:
    """202 while it is being imported, and 422 if that failed."""
    row = library.find(trace_id)
    if isinstance(row, TraceImport) and row.has_failed:
        raise row.error
    return Reply(200 if isinstance(row, Trace) else 202, row)


@router.delete("/{uuid:trace_id}", response={204: None, 409: Refusal})
def delete_trace(request: HttpRequest, response: HttpResponse, trace_id: UUID) -> Reply[None]:
    """It also cancels an import. 409 while an experiment or a saved scenario replays it.

    The header `Warning` names any schedule that took it as an input.
    """
    trace = library.find(trace_id)
    trace.check_can_delete(request.user)
    if isinstance(trace, Trace):
        warn_of_followers(response, trace)
    try:
        library.delete(trace)
    except library.InUseError as error:
        raise HttpError(409, str(error)) from None
    return Reply(204, None)


@router.get("/{uuid:trace_id}/fit", response=dict[str, Any])
def get_fit(request: HttpRequest, trace_id: UUID) -> Any:
    """The `scenario` fitted to it, `notes` on what that leaves out, and the figures of fit against data."""
    return get_object_or_404(Trace.objects.only("fit"), pk=trace_id, has_jobs=True).fit


@router.get("/{uuid:trace_id}/experiment", openapi_extra={"responses": {200: {"content": {"application/zip": {}}}}})
def get_imported_experiment(
    request: HttpRequest, trace_id: UUID, way: Literal["replay", "fit"] = "replay"
) -> HttpResponse:
    """The file that `queuelab import` writes for `--replay` or `--fit`. If it names the trace, a zip file of both."""
    return downloads.imported_file(get_object_or_404(_rows(), pk=trace_id), way)


@router.get("/{uuid:trace_id}/file", openapi_extra={"responses": {200: {"content": {"application/octet-stream": {}}}}})
def get_trace_file(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    """Its jobs. Saved as ID.npz beside an experiment file that names the id, they let `queuelab run` replay it."""
    return downloads.trace_file(get_object_or_404(Trace.objects.only("pk"), pk=trace_id, has_jobs=True).pk)
