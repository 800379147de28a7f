"""A result as one HTML file that opens offline."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.template import Context, Engine
from django.utils.safestring import mark_safe

from engine import Experiment, Result, SpecError, gallery
from engine.auditing import AuditResult
from engine.auditing.tables import audit_markdown
from engine.planning.grid import Grid
from engine.results.markdown import markdown
from engine.results.tables import replications_text
from engine.tuning import Space, TuningResult
from experiments.common.assets import ASSET_ROOT, plotly_folder
from experiments.results.audit import AuditView
from experiments.results.choices import Choices
from experiments.results.points import Cells, CellsInMemory
from experiments.results.spec_view import SpecView
from experiments.results.tuning import TuningView, command_for
from experiments.results.unpaged import MAX_ROWS, Unpaged, grid_of

MAX_JOB_TYPES = 12
_STYLES = ("vendor/bootstrap/bootstrap.min.css", "css/queuelab.css", "css/results.css")


@dataclass(frozen=True)
class Summary:
    """What a result holds beside its cells, as plain data."""

    engine_version: str
    replications: str
    verdicts: Sequence[Mapping[str, Any]]
    answers: Sequence[Mapping[str, Any]] | None
    tuning: Mapping[str, Any]  # The keys that tuning adds to a result, if any.
    chosen_budget: int | None
    markdown: str  # It needs every cell, so it is empty where the table does not.


def report_html(result: Result, experiment: Experiment, scenario_name: str = "") -> str:
    """Needs no database, and no Django settings."""
    experiment = gallery.without_stale_text(experiment)
    if isinstance(result, AuditResult):
        return _audit_report(result, experiment, scenario_name)
    summary = Summary(
        result.engine,
        replications_text(result.cells),
        [verdict.model_dump() for verdict in result.verdicts],
        [answer.model_dump() for answer in result.answers],
        result.model_dump(include={"runs", "search", "headroom"}),
        _chosen_budget(result, experiment) if isinstance(result, TuningResult) else None,
        markdown(experiment, result) if len(result.cells) <= MAX_ROWS else "",
    )
    return render_report(grid_of(result, experiment), CellsInMemory(result), summary, scenario_name)


def _audit_report(result: AuditResult, experiment: Experiment, scenario_name: str) -> str:
    context = {
        "scenario_name": scenario_name,
        "audit": AuditView(dict(result), [verdict.model_dump() for verdict in result.verdicts], experiment),
        "setup": (setup := SpecView(experiment, is_whole=True)),
        "command": f"queuelab audit {setup.file_to_run}",
        "summary": {"engine_version": result.engine, "markdown": audit_markdown(experiment.name, result)},
    }
    return _render("audit/report.html", context)


def _chosen_budget(result: TuningResult, experiment: Experiment) -> int | None:
    """A result does not say whether its budget was chosen, so one that equals the automatic one is taken for that."""
    with suppress(SpecError):
        if result.search.budget == Space(experiment).budget:
            return None
    return result.search.budget


def render_report(grid: Grid, cells: Cells, summary: Summary, scenario_name: str) -> str:
    reading, tuning = Unpaged(grid, cells, summary.verdicts, summary.answers, Choices({})), summary.tuning
    shown = {"", *(table.type_select.chosen for table in reading.by_type)}
    job_types = [name for name in reading.type_select.options if name not in shown]
    tables = [
        reading,
        *(reading.with_columns(name) for name in reading.column_sets[1:]),
        *(reading.with_columns("main", name) for name in job_types[:MAX_JOB_TYPES]),
    ]
    context = {
        "reading": reading,
        "objective": reading.objective,
        "tables": tables,
        "types_left_out": job_types[MAX_JOB_TYPES:],
        "setup": (setup := SpecView(grid.experiment, is_whole=True)),
        "command": command_for(setup.file_to_run, bool(tuning), summary.chosen_budget),
        "tuning": TuningView(reading, tuning) if tuning else None,
        "summary": summary,
        "scenario_name": scenario_name,
    }
    return _render("pages/report.html", context)


def _render(template: str, context: dict[str, Any]) -> str:
    if not settings.configured:
        settings.configure(USE_I18N=False)
    return _templates().get_template(template).render(Context(context | _assets()))


@cache
def _templates() -> Engine:
    return Engine(dirs=[str(ASSET_ROOT / "templates")], libraries={"queuelab": "experiments.templatetags.queuelab"})


def _assets() -> dict[str, str]:
    def read(name: str) -> str:
        return (ASSET_ROOT / "static" / name).read_text(encoding="utf-8")

    plotly = (plotly_folder() / "plotly.min.js").read_text(encoding="utf-8")
    return {
        "styles": mark_safe("\n".join(map(read, _STYLES))),
        "theme_script": mark_safe(read("js/theme.js")),
        "chart_scripts": mark_safe(f"{plotly}\n;{read('js/charts.js')}"),
        "site_script": mark_safe(read("js/site.js")),
        "icon": f"data:image/svg+xml,{quote(read('favicon.svg'))}",
    }
