"""The trace library's pages. What needs NumPy or Polars is imported when first used, to keep start-up quick."""

from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from engine import SpecError
from engine.importing.wording import events_of, show_origin_value
from engine.results.trust import describe_misses
from engine.traces.content import max_bytes
from experiments.accounts import SignedInRequest
from experiments.execution import worker_state
from experiments.models import Experiment, Schedule, Trace, TraceImport
from experiments.traces import downloads, library, options, receiving
from experiments.traces.backtest import sections_of
from experiments.traces.today import Today
from experiments.traces.typed_figures import read_figures

PAGE_SIZE = 25
MAX_LISTED = 10
MAX_ORIGINS = 1000


@require_safe
def traces(request: HttpRequest) -> HttpResponse:
    words = request.GET.get("q", "").replace("\0", "").strip()
    found = Trace.listed().select_related("author")
    page = Paginator(found.filter(name__icontains=words), PAGE_SIZE).get_page(request.GET.get("page"))
    imports = TraceImport.objects.select_related("author").filter(name__icontains=words).reverse()
    return render(request, "traces/list.html", {"page": page, "imports": imports[: PAGE_SIZE * (page.number == 1)]})


@require_http_methods(["GET", "HEAD", "POST"])
def upload(request: SignedInRequest) -> HttpResponse:
    """The browser keeps the files, and sends their beginnings with each change. Only saving stores anything."""
    given = request.POST if request.method == "POST" else request.GET
    texts = {key: given.get(key, "") for key in library.Upload.model_fields}
    context: dict[str, Any] = {"most_mb": max_bytes() // 10**6, "preview_bytes": receiving.PREVIEW_BYTES}
    context |= options.form_of(texts)
    if request.method != "POST":
        return render(request, "traces/upload.html", context)
    from experiments.traces.preview import Preview

    preview, is_htmx, cut = Preview(), "HX-Request" in request.headers, request.POST.getlist("cut")
    refusals = []
    try:
        chosen = library.options_from(read_figures(texts))
        if "save" in request.POST and not cut:
            try:
                row = receiving.wait_if_small(receiving.receive(request.user, receiving.files_in(request), chosen))
                return HttpResponseClientRedirect(row.get_absolute_url()) if is_htmx else redirect(row)
            except SpecError as error:
                refusals.append(error)
        preview.read(receiving.files_in(request), cut, chosen)
    except SpecError as error:
        refusals.append(error)
    errors = refusals or preview.errors
    context |= {
        "preview": preview,
        "problems": [text for error in errors for text in options.in_words(error)],
        "marks": {"found": preview.found, "wrong": [each.field for error in errors for each in error.problems]},
    }
    return render(request, "traces/preview.html" if is_htmx else "traces/upload.html", context)


@require_safe
def trace(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    shown = library.find(trace_id)
    if "HX-Request" in request.headers and (isinstance(shown, Trace) or shown.has_failed):
        return HttpResponseClientRefresh()
    context: dict[str, Any] = {"trace": shown, "can_delete": shown.can_delete(request.user)}
    if isinstance(shown, TraceImport):
        context |= {"workers": worker_state(), "problems": options.in_words(shown.error)}
        return render(
            request,
            "traces/import.html",
            context | {"again": urlencode(options.texts_of(shown.options) | {"name": shown.name})},
        )
    imported, asked = shown.imported, Q(system=shown) | Q(pk__in=shown.experiments.values("pk"))
    context |= {
        "again": urlencode(options.texts_of(imported.typed) | {"name": shown.name}),
        "today": Today(shown.experiment("replay")),
        "answers": Experiment.objects.light().select_related("author").filter(asked)[:MAX_LISTED],
        "imported": imported,
        "sections": sections_of(imported),
        "events": events_of(imported.replay),
        "origins": [
            (each, show_origin_value(each.value), [(show_origin_value(c.value), c.source) for c in each.overruled])
            for each in imported.origins[:MAX_ORIGINS]
            if each.key != "scenario.trace"
        ],
        "more_origins": len(imported.origins[MAX_ORIGINS:]),
        "newest": Trace.listed().filter(name=shown.name, author=shown.author).first(),
        "schedules": Schedule.objects.all(),
        "is_replayed": shown.experiments.exists(),
    }
    return render(request, "traces/trace.html", context | (_of_fit(shown) if imported.fit else {}))


def _of_fit(shown: Trace) -> dict[str, Any]:
    from engine.fitting.scenario_fit import Fit
    from experiments.traces.charts import arrivals_chart, durations_chart

    fit = Fit.model_validate(shown.fit)
    evidence = shown.experiment("fit").scenario.evidence
    return {
        "fit": fit,
        "fit_misses": describe_misses(evidence.misses) if evidence and evidence.misses else "",
        "charts": [chart for chart in (arrivals_chart(fit), durations_chart(fit)) if chart],
    }


@require_safe
def file(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    return downloads.trace_file(get_object_or_404(Trace.objects.only("pk"), pk=trace_id, has_jobs=True).pk)


@require_safe
def experiment_file(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    shown = get_object_or_404(Trace.objects.defer("fit"), pk=trace_id)
    return downloads.imported_file(shown, request.GET.get("way", "replay"))


@require_POST
def delete(request: HttpRequest, trace_id: UUID) -> HttpResponse:
    doomed = library.find(trace_id)
    doomed.check_can_delete(request.user)
    try:
        library.delete(doomed)
    except library.InUseError as error:
        messages.error(request, str(error))
        return redirect(doomed)
    messages.success(request, f"Deleted “{doomed.name}”.")
    return redirect("traces")
