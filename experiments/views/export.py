"""A policy as a real system's configuration, from the library or from a result."""

from collections.abc import Sequence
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
from engine.export import TARGETS, TITLES
from engine.export import export as export_to
from engine.export.candidates import Candidate, as_written, today_in
from engine.export.document import Document
from engine.planning.cells import Cell, expand
from engine.spec.errors import spec_error
from experiments import execution
from experiments.builder import starters
from experiments.builder.catalogue import find_policy, find_saved
from experiments.models import SavedScenario, Status
from experiments.results.entries import warnings
from experiments.views.access import Visit, user_of
from experiments.views.stored import audit_result, findings_of, subject_of


@require_http_methods(["GET", "HEAD", "POST"])
def of_policy(request: HttpRequest, reference: str) -> HttpResponse:
    if (found := find_policy(reference)) is None:
        raise Http404("There is no such policy.")
    context = {"back": reverse("policies"), "scenarios": SavedScenario.objects.only("name"), "asks_scenario": True}
    return _respond(request, Candidate(found.policy.name, found.policy), None, None, context)


def of_cell(visit: Visit) -> HttpResponse:
    """The cell that `?cell=` names, or else the first, as a change from the policy that `?baseline=` names."""
    request, cells = visit.request, visit.experiment.cells.only("experiment", "index")
    if visit.experiment.is_audit:
        return _of_remedy(visit)
    name = request.GET.get("cell", "").replace("\0", "")
    if not visit.grid.size:
        raise Http404("This tuning has no finalists.")
    index = get_object_or_404(cells, name=name).index if name else 0
    experiment = visit.grid.alone(index)
    cell, definition = expand(experiment)[0], visit.experiment.definition
    context = {"back": visit.url, "baselines": [policy.name for policy in definition.policies]}
    baseline = _baseline(request, definition, cell)
    return _respond(request, Candidate.of(cell), baseline, experiment, context, _cautions(visit, index))


def _cautions(visit: Visit, index: int) -> list[str]:
    """What its runs showed to be wrong with a cell. It may have won only because the others were worse."""
    if (cell := visit.cells.load([index]).get(index)) is None:
        return []
    tags = warnings(cell)
    # A missed requirement or a stopped run is told already. Losing more jobs than a rival is known only to the verdict.
    if cell.meets_requirements and not cell.stopped and not visit.experiment.is_audit:
        standing = findings_of(visit.experiment).standing(index)
        tags += [standing] if standing and standing.tone == "bad" else []
    return [f"{tag.text.capitalize()} in the simulation. {tag.detail}" for tag in tags]


def _of_remedy(visit: Visit) -> HttpResponse:
    """An audit's remedy that `?remedy=` names, as a change from what was audited. `?cell=` names one of its cells."""
    if visit.experiment.status != Status.DONE:
        raise Http404("This audit is not done.")
    query, result = visit.request.GET, audit_result(visit.experiment)
    parts = {"no-fault": result.no_fault, "capacity": result.capacity}
    parts_of_findings = {str(number): each.remedy for number, each in enumerate(result.findings)}
    remedies = {name: each.remedy for name, each in parts.items() if each} | parts_of_findings
    name = query.get("remedy") or ("" if query.get("cell") == result.policy else "recommended")
    remedy = result.recommended if name == "recommended" else remedies.get(name)
    if remedy is None and "remedy" in query:
        raise Http404("There is no such remedy.")
    title = "recommended" if name == "recommended" else "remedy"
    experiment = subject_of(visit.experiment).with_remedies([(title, remedy)] if remedy else [])
    *today, chosen = map(Candidate.of, expand(experiment))
    alone = experiment.model_copy(update={"policies": experiment.policies[-1:]})
    # The audited policy may be one of several, of which another is `today`.
    baseline = today[0]._replace(name=result.policy) if today else None
    chosen = chosen if today else chosen._replace(name=result.policy)
    # The audit's cells are the audited policy and then the recommended remedy.
    cautions = _cautions(visit, len(today)) if remedy in (None, result.recommended) else []
    return _respond(visit.request, chosen, baseline, alone, {"back": visit.url}, cautions)


def _baseline(request: HttpRequest, experiment: engine.Experiment, cell: Cell) -> Candidate | None:
    names, name = [policy.name for policy in experiment.policies], request.GET.get("baseline")
    if name and name not in names:
        raise Http404("There is no such baseline.")
    index = today_in(experiment.policies) if name is None else names.index(name) if name else None
    try:
        return None if index is None else as_written(experiment, index, cell.case_values)
    except engine.SpecError as error:  # It may be complete only with the values in `vary`.
        messages.warning(request, f"This is not shown as a change, since the baseline cannot run as written: {error}")
        return None


def _export(request: HttpRequest, chosen: Candidate, baseline: Candidate | None) -> Document:
    """With no `?to=`, the system that the policy or its baseline starts from, or else Celery."""
    usual = chosen.system or (baseline and baseline.system)
    system = request.GET.get("to") or (usual if usual in TARGETS else None) or "celery"
    if system not in TITLES:
        raise Http404("Policies cannot be exported to that system.")
    try:
        return export_to(chosen, system, baseline, whole="whole" in request.GET)
    except engine.SpecError as error:
        raise Http404(str(error)) from None


def _respond(
    request: HttpRequest,
    chosen: Candidate,
    baseline: Candidate | None,
    experiment: engine.Experiment | None,
    context: dict[str, Any],
    cautions: Sequence[str] = (),
) -> HttpResponse:
    export = _export(request, chosen, baseline)
    export.cautions = [*cautions, *export.cautions]
    if request.method == "POST":
        try:
            trial = export.trial(experiment or _chosen_scenario(request))
            return redirect(execution.submit(user_of(request), trial, form_token=request.POST.get("token", "")[:64]))
        except engine.SpecError as error:
            messages.error(request, f"The comparison was not started: {error}")
    elif "download" in request.GET:
        disposition = content_disposition_header(True, export.file_name)
        return HttpResponse(export.text, "text/plain; charset=utf-8", headers={"Content-Disposition": disposition})
    is_whole = "whole" in request.GET
    is_scaled = chosen.policy.autoscalers or (baseline and not is_whole and baseline.policy.autoscalers)
    shown = {
        "export": export,
        "name": chosen.name,
        "baseline": baseline,
        "is_whole": is_whole,
        "systems": {name: title for name, title in TITLES.items() if name in TARGETS or is_scaled},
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
