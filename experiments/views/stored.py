"""Stored experiments, read a few cells at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from django.db.models import Max, Min

import engine
from engine import CellResult
from engine.auditing import AuditResult, Subject
from engine.auditing.tables import audit_markdown
from engine.planning.grid import Grid
from engine.planning.many_cells import collector_paused
from engine.results.markdown import markdown
from engine.spec.goals import Figure
from engine.spec.limits import ANY_SIZE
from engine.tuning.finalists import Finalists
from engine.tuning.result import Exploration
from engine.units import counted
from experiments.models import Experiment, Status
from experiments.results.findings import Findings, judged_by
from experiments.results.points import Point, point_of

# A spec changes only in its name, and a cell only by getting more runs, so what is worked out from them can be kept.
# Models hash by their key.


def grid_of(experiment: Experiment) -> Grid:
    return _grid(experiment, experiment.name, experiment.status == Status.DONE)


@lru_cache(maxsize=8)
def _grid(experiment: Experiment, name: str, is_done: bool) -> Grid:
    if experiment.is_audit and is_done:
        return Grid(_busiest_hour(experiment))
    if not experiment.is_tuning:
        return Grid(definition_of(experiment), experiment.verdicts[0]["values"] if is_done else None)
    search = Exploration.model_validate(experiment.tuning["search"]) if is_done else None
    return Finalists(definition_of(experiment), search)


def definition_of(experiment: Experiment) -> engine.Experiment:
    """What was submitted, under its present name. An audit's grid is of something else."""
    return _definition(experiment, experiment.name)


@lru_cache(maxsize=8)
def _definition(experiment: Experiment, name: str) -> engine.Experiment:
    return experiment.present_definition


def subject_of(experiment: Experiment) -> Subject:
    return Subject(definition_of(experiment), ANY_SIZE)


def audit_result(experiment: Experiment) -> AuditResult:
    """Of an audit that is done."""
    return AuditResult(**dict(experiment.result(samples=False)), **experiment.audit)


def _busiest_hour(experiment: Experiment) -> engine.Experiment:
    """What an audit's cells were run in."""
    result = audit_result(experiment)
    example = subject_of(experiment).example(None, result.recommended)
    named = zip(example.policies, result.cells, strict=True)
    policies = tuple(policy.model_copy(update={"name": cell.name[:120]}) for policy, cell in named)
    return example.model_copy(update={"policies": policies})


@lru_cache(maxsize=8)
def replications_note(experiment: Experiment) -> str:
    return experiment.replications_note


def replication_range(experiment: Experiment) -> tuple[int, int] | None:
    """The fewest and the most that a cell has had. None while that may change, and if no cell finished."""
    if not experiment.is_search and (stated := grid_of(experiment).experiment.replications):
        return stated, stated
    return None if experiment.is_active else _replication_range(experiment)


@lru_cache(maxsize=8)
def _replication_range(experiment: Experiment) -> tuple[int, int] | None:
    fewest, most = experiment.cells.aggregate(Min("replications"), Max("replications")).values()
    return (fewest, most) if most else None


def replications_text(experiment: Experiment) -> str:
    if (found := replication_range(experiment)) is None:
        return "as many runs as needed"
    return f"{found[0]:,} to " * (found[0] < found[1]) + counted(found[1], "run")


def verdicts_of(experiment: Experiment) -> tuple[list[dict[str, Any]], list[dict[str, Any]] | None]:
    """Its verdicts, and its answers as a sweep: None if it was stored without those."""
    # They load later than the status did, and an experiment that was running then may have them by now.
    return (experiment.verdicts, experiment.answers) if experiment.status == Status.DONE else ([], [])


def findings_of(experiment: Experiment) -> Findings:
    grid, (verdicts, answers) = grid_of(experiment), verdicts_of(experiment)
    return Findings(grid, verdicts, StoredCells(experiment).points(judged_by(grid, verdicts)), answers)


def result_markdown(experiment: Experiment) -> str:
    """What `--markdown` prints."""
    if experiment.is_audit:
        return audit_markdown(definition_of(experiment).name, audit_result(experiment))
    with collector_paused():
        result = experiment.result(samples=False)
    if experiment.answers is None:
        result = result.model_copy(update={"answers": findings_of(experiment).answers})
    return markdown(grid_of(experiment).experiment, result)


@lru_cache(maxsize=8)
def _final_points(experiment: Experiment, figure: Figure) -> dict[int, Point]:
    """Not even the counts of replications are read again: a row keeps its count behind its large columns."""
    texts = experiment.cells.values_list("index", "result").iterator()
    with collector_paused():
        return {index: point_of(CellResult.model_validate_json(text), figure) for index, text in texts}


@lru_cache(maxsize=8)
def _known_points(experiment: Experiment, figure: Figure) -> dict[tuple[int, int], Point]:
    """By index and replications."""
    return {}


@dataclass(frozen=True)
class StoredCells:
    experiment: Experiment

    def load(self, indexes: Iterable[int]) -> dict[int, CellResult]:
        return {row.index: row.load() for row in self.experiment.cells.filter(index__in=list(indexes))}

    def points(self, figure: Figure) -> dict[int, Point]:
        if self.experiment.is_search and self.experiment.is_active:
            return {}  # Its cells may have been stored since its status was read, but its grid has none.
        if self.experiment.status == Status.DONE:
            return _final_points(self.experiment, figure)
        known, rows = _known_points(self.experiment, figure), self.experiment.cells
        finished = dict(rows.values_list("index", "replications"))
        if new := [index for index, count in finished.items() if (index, count) not in known]:
            texts = rows.filter(index__range=(new[0], new[-1])).values_list("index", "replications", "result")
            for index, count, text in texts.iterator():
                if index in finished:
                    finished[index] = count
                if (index, count) not in known:
                    known[index, count] = point_of(CellResult.model_validate_json(text), figure)
        return {key[0]: known[key] for key in finished.items() if key in known}
