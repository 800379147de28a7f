from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from engine.results.spreadsheet import result_csv
from experiments import execution
from experiments.builder.search_editors import chosen_budget
from experiments.models import Status
from experiments.results.report import Summary, render_report, report_html
from experiments.results.spec_view import file_stem
from experiments.results.unpaged import MAX_ROWS
from experiments.traces.downloads import spec_file
from experiments.views.access import Visit
from experiments.views.stored import audit_result, result_markdown, verdicts_of


def as_csv(visit: Visit) -> HttpResponse:
    """The cells that have finished, whatever the status."""
    return _file(visit, ".csv", "text/csv", result_csv(visit.experiment.cell_results(samples=False)))


def as_json(visit: Visit) -> HttpResponse:
    _check_done(visit)
    return _file(visit, "-result.json", "application/json", visit.experiment.result_json() + "\n")


def as_markdown(visit: Visit) -> HttpResponse:
    _check_done(visit)
    return _file(visit, ".md", "text/markdown", result_markdown(visit.experiment))


def report(visit: Visit) -> HttpResponse:
    _check_done(visit)
    stored = visit.experiment
    if stored.is_audit:
        return _file(
            visit, ".html", "text/html", report_html(audit_result(stored), visit.definition, stored.scenario_name)
        )
    text = result_markdown(stored) if visit.grid.size <= MAX_ROWS else ""
    summary = Summary(
        stored.engine_version, visit.replications, *verdicts_of(stored), stored.tuning, chosen_budget(stored), text
    )
    return _file(visit, ".html", "text/html", render_report(visit.grid, visit.cells, summary, stored.scenario_name))


def spec(visit: Visit) -> HttpResponse:
    return spec_file(visit.definition, file_stem(visit.experiment.name))


def log(visit: Visit) -> HttpResponse:
    return _file(visit, ".log", "text/plain", execution.log_text(visit.experiment))


def _check_done(visit: Visit) -> None:
    if visit.experiment.status != Status.DONE:
        raise Http404


def _file(visit: Visit, ending: str, content_type: str, text: str) -> HttpResponse:
    disposition = content_disposition_header(True, file_stem(visit.experiment.name) + ending)
    return HttpResponse(text, f"{content_type}; charset=utf-8", headers={"Content-Disposition": disposition})
