"""Addresses of the replay page."""

from urllib.parse import urlencode

from django.urls import reverse

from engine.planning.grid import Grid
from experiments.models import Experiment


def see_why_url(experiment: Experiment, cell_index: int, other_index: int | None, job_type: str = "") -> str:
    """Two cells side by side, paused just before their runs part. With no other, the one cell from its start."""
    query: dict[str, int | str] = {"cell": cell_index}
    if other_index is not None and other_index != cell_index:
        query |= {"beside": other_index, "why": 1}
        if job_type:
            query["type"] = job_type
    return f"{reverse('replay', args=[experiment.pk])}?{urlencode(query)}"


def rival_of(grid: Grid, index: int, baseline: int = 0) -> int | None:
    """Its baseline, or else another cell of its case. Where only the scenario varies, the case next to it."""
    case = grid.case_of(index)
    if len(grid.contenders) > 1:
        return next(each for each in (grid.baseline_for(index, baseline), *grid.cells_of(case)) if each != index)
    return grid.cases[case - 1 if case else 1] if len(grid.cases) > 1 else None
