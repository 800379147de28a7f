"""A policy as a real system's configuration, from the library or from a result."""

from secrets import token_urlsafe
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods

import engine
from engine.explain.describe import describe_policy
from engine.export import TARGETS, Export
from engine.planning.cells import expand
from engine.planning.resolved_cell import ResolvedCell
from engine.presets import preset
from engine.spec.errors import spec_error
from engine.spec.policy import Policy
from experiments import execution
from experiments.builder import starters
from experiments.builder.catalogue import find_policy, find_saved
from experiments.models import SavedScenario
from experiments.views.access import Visit, user_of


@require_http_methods(["GET", "HEAD", "POST"])
def of_policy(request: HttpRequest, reference: str) -> HttpResponse:
    if (found := find_policy(reference)) is None:
        raise Http404("There is no such policy.")
    export = _export(request, found.policy, None)
    context = {"back": reverse("policies"), "scenarios": SavedScenario.objects.only("name"), "asks_scenario": True}
    return _respond(request, export, found.policy.name, None, context)


def of_cell(visit: Visit) -> HttpResponse:
    """The cell that `?cell=` names, or else the first."""
    request, cells = visit.request, visit.experiment.cells.only("experiment", "index")
    name = request.GET.get("cell", "").replace("\0", "")
    if not visit.grid.size:
        raise Http404("This tuning has no finalists.")
    experiment = visit.grid.alone(get_object_or_404(cells, name=name).index if name else 0)
    cell = expand(experiment)[0]
    export = _export(request, cell.setup.policy, cell.setup)
    return _respond(request, export, cell.name, experiment, {"back": visit.url})


def _export(request: HttpRequest, policy: Policy, setup: ResolvedCell | None) -> Export:
    """With no `?to=`, the system that the policy starts from, or else Celery."""
    usual = (policy.preset or "").partition("-")[0]
    name = request.GET.get("to") or (usual if usual in TARGETS else "celery")
    if name not in TARGETS:
        raise Http404("Policies cannot be exported to that system.")
    return Export(policy, TARGETS[name], setup)


def _respond(
    request: HttpRequest, export: Export, name: str, experiment: engine.Experiment | None, context: dict[str, Any]
) -> HttpResponse:
    if request.method == "POST":
        try:
            trial = export.trial(experiment or _chosen_scenario(request))
            return redirect(execution.submit(user_of(request), trial, form_token=request.POST.get("token", "")[:64]))
        except engine.SpecError as error:
            messages.error(request, f"The comparison was not started: {error}")
    elif "download" in request.GET:
        disposition = content_disposition_header(True, export.target.file_name)
        return HttpResponse(export.text, "text/plain; charset=utf-8", headers={"Content-Disposition": disposition})
    shown = {
        "export": export,
        "name": name,
        "targets": [preset(target.name) for target in TARGETS.values()],
        "sentence": describe_policy(export.policy),
        "nearest_sentence": describe_policy(export.nearest),
        "token": token_urlsafe(12),
    }
    return render(request, "pages/export.html", shown | context)


def _chosen_scenario(request: HttpRequest) -> engine.Experiment:
    reference = request.POST.get("scenario", "")
    saved = find_saved(SavedScenario, reference)
    if reference and saved is None:
        raise spec_error((), "that scenario has been deleted")
    return engine.parse(engine.Experiment, {"scenario": saved.definition if saved else starters.SCENARIO})
