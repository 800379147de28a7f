from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router
from ninja.errors import HttpError
from ninja.pagination import paginate
from ninja.responses import Status as Reply
from pydantic import model_validator

from engine.spec.errors import spec_error
from engine.traces.content import max_bytes
from engine.traces.report import Report
from experiments.accounts import SignedInRequest
from experiments.api.common import BadInput, Pages, Refusal
from experiments.models import Trace
from experiments.traces import downloads, library

router = Router(tags=["Traces"])

_FILE = {"type": "string", "format": "binary"}
_FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": _FILE}
    | {key: {"type": "string", "description": about.description} for key, about in library.Upload.model_fields.items()},
}
_BODIES = {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}}


class TraceOut(Report, frozen=True):
    id: UUID = Field(description="For an experiment's `trace = { id = ... }`.")
    name: str
    url: str = Field(description="Its page.")
    author: str | None
    created_at: datetime

    @model_validator(mode="before")
    @classmethod
    def _of_row(cls, row: Any, info: Any) -> Any:
        if not isinstance(row, Trace):
            return row
        url = info.context["request"].build_absolute_uri(row.get_absolute_url())
        author = row.author.username if row.author else None
        return row.findings | {
            "id": row.pk,
            "name": row.name,
            "url": url,
            "author": author,
            "created_at": row.created_at,
        }


def _rows() -> QuerySet[Trace]:
    return Trace.objects.defer("fit").select_related("author")


@router.post(
    "",
    response={201: TraceOut, 413: Refusal, 422: BadInput},
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
)
def upload_trace(request: SignedInRequest) -> Reply[Trace]:
    """Send the file as the form field `file`, or as the whole body with the options in the query."""
    is_form = request.content_type == "multipart/form-data"
    upload = library.options_from(request.GET.dict() | (request.POST.dict() if is_form else {}))
    if not is_form:
        return Reply(201, library.add(request.user, request.read(max_bytes() + 1), "", upload))
    if (file := request.FILES.get("file")) is None:
        raise spec_error(("file",), "is required")
    return Reply(201, library.add(request.user, library.content_of(file), file.name or "", upload))


@router.get("", response=list[TraceOut])
@paginate(Pages)
def list_traces(request: HttpRequest, name: str = Query("", pattern="^[^\\x00]*$")) -> QuerySet[Trace]:  # type: ignore[type-arg]
    """Everyone's uploads, or those of one name, newest first."""
    return _rows().filter(name=name) if name else _rows()


@router.get("/{uuid:trace_id}", response=TraceOut)
def get_trace(request: HttpRequest, trace_id: UUID) -> Trace:
    return get_object_or_404(_rows(), pk=trace_id)


@router.delete("/{uuid:trace_id}", response={204: None, 409: Refusal})
def delete_trace(request: HttpRequest, trace_id: UUID) -> Reply[None]:
    """409 while an experiment or a saved scenario replays it."""
    trace = get_object_or_404(_rows(), pk=trace_id)
    trace.check_can_change(request.user)
    try:
        library.delete(trace)
    except library.InUseError as error:
        raise HttpError(409, str(error)) from None
    return Reply(204, None)


@router.get("/{uuid:trace_id}/fit", response=dict[str, Any])
def get_fit(request: HttpRequest, trace_id: UUID) -> Any:
    """The `scenario` fitted to it, `notes` on what that leaves out, and the figures of fit against data."""
    return get_object_or_404(Trace.objects.only("fit"), pk=trace_id).fit


@router.get("/{uuid:trace_id}/file", openapi_extra={"responses": {200: {"content": {"application/octet-stream": {}}}}})
def get_trace_file(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    """Its jobs. Saved as ID.npz beside an experiment file that names the id, they let `queuelab run` replay it."""
    return downloads.trace_file(get_object_or_404(Trace.objects.only("pk"), pk=trace_id).pk)
