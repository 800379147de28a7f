"""Reading one experiment."""

from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django_htmx.http import trigger_client_event

from experiments import execution
from experiments.builder.search_editors import chosen_budget
from experiments.results.audit import AuditView
from experiments.results.changes import Baseline
from experiments.results.findings import judged_by
from experiments.results.matrix import tags_of
from experiments.results.one_cell import OneCell
from experiments.results.reading import Reading
from experiments.results.spec_view import SpecView
from experiments.results.tuning import TuningView, command_for
from experiments.views.access import Visit
from experiments.views.stored import findings_of, verdicts_of

EVENTS_A_PAGE = 50


def results(visit: Visit) -> HttpResponse:
    if (stored := visit.experiment).is_audit:
        audit, seen = AuditView(stored.audit, verdicts_of(stored)[0], visit.definition), visit.finished_cells
        context = {"audit": audit, "acts": bool(audit.verdict) and not visit.is_shared}
        return visit.render("results.html", "audit", tab="results", **context, **_progress_context(visit, seen))
    return visit.render("results.html", tab="results", **results_context(visit))


def results_context(visit: Visit) -> dict[str, Any]:
    # Counted first: a cell that finishes while the page is made then causes a refresh, and is not missed.
    seen = visit.finished_cells
    reading = Reading(visit.grid, visit.cells, *verdicts_of(visit.experiment), visit.choices, f"{visit.url}cells/")
    tuning = TuningView(reading, visit.experiment.tuning) if visit.experiment.is_tuning else None
    return {"reading": reading, "tuning": tuning, **_progress_context(visit, seen)}


def progress(visit: Visit) -> HttpResponse:
    """The fragment that a page polls. It tells the page when more of it is worth fetching."""
    seen = visit.choices.number("seen", max(visit.experiment.cell_count, visit.finished_cells) + 1) or 0
    # A tenth more each time, or a large sweep would be drawn again every second.
    is_stale = visit.finished_cells > seen + seen // 10
    context = _progress_context(visit, visit.finished_cells if is_stale else seen)
    response = visit.render("parts/progress.html", **context)
    if not visit.experiment.is_active:
        return trigger_client_event(response, "experiment-ended")
    return trigger_client_event(response, "cells-finished") if is_stale else response


def _progress_context(visit: Visit, seen: int) -> dict[str, Any]:
    experiment = visit.experiment
    return {"seen": seen, "workers": execution.worker_state(experiment.engine_version) if experiment.is_active else ""}


def cell(visit: Visit, index: int) -> HttpResponse:
    grid = visit.grid
    if index >= grid.size:
        raise Http404
    baseline = grid.baseline_for(index, visit.choices.number("baseline", grid.size) or 0)
    cells = visit.cells.load({index, baseline})
    if index not in cells:
        return visit.render("cell.html", tab="results")
    findings = findings_of(visit.experiment)
    other = Baseline(cells[baseline], findings.comparisons(index)) if baseline in cells and baseline != index else None
    one = OneCell(grid, index, cells[index], other)
    return visit.render("cell.html", tab="results", one=one, tags=tags_of(cells[index], findings.standing(index)))


def setup(visit: Visit) -> HttpResponse:
    shown, stored = SpecView(visit.definition), visit.experiment
    file = shown.download_name
    if stored.is_audit:
        return visit.render("setup.html", tab="setup", setup=shown, command=f"queuelab audit {file}")
    command = command_for(file, stored.is_tuning, chosen_budget(stored))
    objective = judged_by(visit.grid, verdicts_of(stored)[0])
    return visit.render("setup.html", tab="setup", setup=shown, command=command, objective=objective)


def activity(visit: Visit) -> HttpResponse:
    everything = "all" in visit.request.GET
    events = visit.experiment.events.all() if everything else visit.experiment.events.timeline()
    page = Paginator(events, EVENTS_A_PAGE).get_page(visit.request.GET.get("page"))
    return visit.render("activity.html", tab="activity", page=page, everything=everything)
