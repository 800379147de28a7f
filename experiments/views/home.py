"""The home page and the gallery."""

import hashlib
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe

import engine
from engine import gallery
from experiments import execution
from experiments.models import Experiment, Status, Trace
from experiments.schedules.status import flagged
from experiments.traces.first_audit import FiguresForm
from experiments.views.access import Visit, user_of
from experiments.views.experiment import results_context

RECENT = 6
SYSTEMS = 3
FAILURE_SHOWN_FOR = timedelta(minutes=5)


@require_http_methods(["GET", "HEAD", "POST"])
def home(request: HttpRequest) -> HttpResponse:
    form = FiguresForm(request.POST if request.method == "POST" else None)
    if "more" in request.POST:
        return redirect(form.longer_form)
    if audit := form.audit(user_of(request), request.POST.get("token", "")):
        return redirect(audit)
    first, systems = gallery.names()[0], Trace.current().select_related("author")[:SYSTEMS]
    context = {"form": form, "systems": systems, "featured": first, "flagged": flagged()}
    try:
        experiment = _run_once(first, None)
    except engine.SpecError as error:
        return render(request, "pages/home.html", {**context, **_recent(), "refusal": error})
    visit = Visit(request, experiment, experiment.get_absolute_url())
    return visit.render("home.html", **context, **_recent(), **results_context(visit))


@require_safe
def recent(request: HttpRequest) -> HttpResponse:
    return render(request, "pages/parts/recent.html", _recent())


def _recent() -> dict[str, Any]:
    experiments = Experiment.objects.light().select_related("author")
    active = list(experiments.active()[:RECENT])
    ended = experiments.exclude(status__in=[Status.QUEUED, Status.RUNNING])[:RECENT]
    return {"recent": [*active, *ended], "any_active": bool(active)}


@require_safe
def examples(request: HttpRequest) -> HttpResponse:
    return render(request, "pages/examples.html", {"examples": [(n, gallery.example(n)) for n in gallery.names()]})


@require_POST
def run_example(request: HttpRequest, name: str) -> HttpResponse:
    if name not in gallery.names():
        raise Http404
    try:
        return redirect(_run_once(name, user_of(request)))
    except engine.SpecError as error:
        messages.error(request, f"The example cannot run: {error}")
        return redirect("examples")


def _run_once(name: str, user: User | None) -> Experiment:
    """The user's run of today's version of an example, or the site's own, started if there is none."""
    example = gallery.example(name)
    key = "example:" + hashlib.sha256(f"{engine.ENGINE_VERSION} {example.model_dump_json()}".encode()).hexdigest()
    last = Experiment.objects.light().filter(example=name, author=user, idempotency_key__startswith=key).first()
    if last is None:
        return execution.submit(user, example, idempotency_key=key, example=name)
    # A failure stays on the home page for a while, or the page would start it again for ever and never say why.
    may_retry = user or timezone.now() - (last.finished_at or last.created_at) > FAILURE_SHOWN_FOR
    if last.status == Status.CANCELLED or (last.status == Status.FAILED and may_retry):
        return execution.submit(user, example, idempotency_key=f"{key}:{last.pk}", example=name)
    return last
