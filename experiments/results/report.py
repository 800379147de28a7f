"""A result as one HTML file that opens offline."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.template import Context, Engine
from django.utils.safestring import mark_safe

from engine import Experiment, Result
from engine.planning.grid import Grid
from engine.tuning import TuningResult
from engine.tuning.finalists import Finalists
from experiments.common.assets import ASSET_ROOT, plotly_folder
from experiments.results.charts.cells import SERIES
from experiments.results.choices import Choices
from experiments.results.points import Cells, CellsInMemory
from experiments.results.reading import Reading
from experiments.results.spec_view import SpecView
from experiments.results.tuning import TuningView, command_for

MAX_JOB_TYPES = 12
_STYLES = ("vendor/bootstrap/bootstrap.min.css", "css/queuelab.css", "css/results.css")


class _Unpaged(Reading):
    rows_a_page = 300
    verdicts_a_page = 100


def report_html(result: Result, experiment: Experiment) -> str:
    """Needs no database, and no Django settings."""
    verdicts = [dict(verdict) for verdict in result.verdicts]
    if isinstance(result, TuningResult):
        grid = Finalists(experiment, result.search)
        found = result.model_dump(include={"runs", "search"})
        return render_report(grid, CellsInMemory(result), verdicts, result.engine, found)
    return render_report(Grid(experiment), CellsInMemory(result), verdicts, result.engine, {})


def render_report(
    grid: Grid, cells: Cells, verdicts: Sequence[Mapping[str, Any]], engine_version: str, tuning: Mapping[str, Any]
) -> str:
    """`tuning` holds the keys that tuning adds to a result, if any."""
    if not settings.configured:
        settings.configure(USE_I18N=False)
    reading = _Unpaged(grid, cells, verdicts, Choices({}))
    job_types = list(reading.type_select.options)[1:]
    tables = [
        reading,
        *(reading.with_columns(name) for name in reading.column_sets[1:]),
        *(reading.with_columns("main", name) for name in job_types[:MAX_JOB_TYPES]),
    ]
    context = {
        "reading": reading,
        "tables": tables,
        "types_left_out": job_types[MAX_JOB_TYPES:],
        "over_time": [reading.chart_over_time(name) for name in SERIES if reading.varies(name)],
        "setup": (setup := SpecView(grid.experiment, is_whole=True)),
        "command": command_for(f"experiment{setup.suffix}", tuning),
        "tuning": TuningView(reading, tuning) if tuning else None,
        "engine_version": engine_version,
        **_assets(),
    }
    return _templates().get_template("pages/report.html").render(Context(context))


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
        "icon": f"data:image/svg+xml,{quote(read('favicon.svg'))}",
    }
