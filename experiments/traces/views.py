"""The trace library's pages. What needs NumPy or Polars is imported when first used, to keep start-up quick."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from engine import SpecError
from engine.spec.errors import spec_error
from engine.traces.content import max_bytes
from experiments.accounts import SignedInRequest
from experiments.models import Schedule, Trace
from experiments.traces import downloads, library

PAGE_SIZE = 25
MAX_LISTED = 10
PREVIEW_BYTES = 4_000_000


@require_safe
def traces(request: HttpRequest) -> HttpResponse:
    newer = Trace.objects.filter(name=OuterRef("name"), created_at__gt=OuterRef("created_at"))
    found = Trace.objects.defer("fit", "model").select_related("author").annotate(is_superseded=Exists(newer))
    found = found.filter(name__icontains=request.GET.get("q", "").replace("\0", "").strip())
    return render(request, "traces/list.html", {"page": Paginator(found, PAGE_SIZE).get_page(request.GET.get("page"))})


@require_http_methods(["GET", "HEAD", "POST"])
def upload(request: SignedInRequest) -> HttpResponse:
    """The browser keeps the file and sends it again with each change, so none of it is stored before it is read."""
    context: dict[str, Any] = {"most_mb": max_bytes() // 10**6, "preview_bytes": PREVIEW_BYTES}
    if request.method != "POST":
        return render(request, "traces/upload.html", context | {"name": request.GET.get("name", "")})
    from experiments.traces.preview import Preview

    texts = {key: request.POST.get(key, "") for key in library.Upload.model_fields}
    preview, is_htmx = Preview(texts, is_cut="cut" in request.POST), "HX-Request" in request.headers
    try:
        if (file := request.FILES.get("file")) is None:
            raise spec_error((), "choose a file")
        content = library.content_of(file)
        if "save" in request.POST and not preview.is_cut:
            try:
                url = library.add(
                    request.user, content, file.name or "", library.options_from(texts)
                ).get_absolute_url()
                return HttpResponseClientRedirect(url) if is_htmx else redirect(url)
            except SpecError as error:
                preview.refuse(error)
        preview.is_cut |= len(content) > PREVIEW_BYTES
        preview.read(content[:PREVIEW_BYTES])
    except SpecError as error:
        preview.refuse(error)
    context |= {"preview": preview, "name": texts["name"]}
    return render(request, "traces/preview.html" if is_htmx else "traces/upload.html", context)


@require_safe
def trace(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    from engine.fitting.scenario_fit import Fit
    from experiments.traces.charts import arrivals_chart, durations_chart

    shown = get_object_or_404(Trace.objects.select_related("author"), pk=trace_id)
    fit = Fit.model_validate(shown.fit)
    context = {
        "trace": shown,
        "fit": fit,
        "charts": [chart for chart in (arrivals_chart(fit), durations_chart(fit)) if chart],
        "newest": Trace.newest(shown.name),
        "experiments": shown.experiments.only("name", "created_at")[:MAX_LISTED],
        "schedules": Schedule.objects.all(),
        "can_change": shown.can_change(request.user),
    }
    return render(request, "traces/trace.html", context)


@require_safe
def file(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    return downloads.trace_file(get_object_or_404(Trace.objects.only("pk"), pk=trace_id).pk)


@require_POST
def delete(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    doomed = get_object_or_404(Trace.objects.only("name", "author"), pk=trace_id)
    doomed.check_can_change(request.user)
    try:
        library.delete(doomed)
    except library.InUseError as error:
        messages.error(request, str(error))
        return redirect(doomed)
    messages.success(request, f"Deleted “{doomed.name}”.")
    return redirect("traces")
