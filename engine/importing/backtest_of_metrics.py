"""The backtest of a dashboard's figures, which the engine's own results are set beside."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine.importing.backtest import ALL_JOBS, Backtest, Course, Row
from engine.importing.facts import Backlog, Observation
from engine.planning.plan import plan
from engine.results.result import CellResult
from engine.simulation import run_plan
from engine.spec.experiment import Experiment

Floats = NDArray[np.float64]

JOBS_SIMULATED = 3_000_000
MAX_REPLICATIONS = 20
STEPS = 120


def backtest_metrics(
    experiment: Experiment, observations: Sequence[Observation], backlogs: Sequence[Backlog]
) -> Backtest:
    if not (observations or backlogs):
        return Backtest()
    planned = plan(experiment.model_copy(update={"replications": 1}))
    count = min(max(int(JOBS_SIMULATED // max(planned.jobs_per_run[0], 1)), 1), MAX_REPLICATIONS)
    # Each on its own, since a result has the job types' figures only as means.
    seeds = (experiment.scenario.model_copy(update={"seed": experiment.scenario.seed + n}) for n in range(count))
    cells = [run_plan(plan(planned.experiment.model_copy(update={"scenario": each})), 1).cells[0] for each in seeds]
    rows = [
        Row.of(each.type or ALL_JOBS, each.metric, each.value, _runs(cells, each), bounds=_bounds(each))
        for each in observations
        if each.type is None or each.metric in cells[0].by_type.get(each.type, ())
    ]
    courses = _ready_jobs(cells, backlogs, set(cells[0].by_type))
    for course, peaks in courses:
        rows.append(Row.of(ALL_JOBS, "backlog_max", max(course.recorded), peaks))
    return Backtest(rows=rows, courses=[course for course, _ in courses], replications=count)


def _bounds(observation: Observation) -> list[float]:
    return [each for each in (observation.low, observation.high) if each is not None]


def _runs(cells: Sequence[CellResult], observation: Observation) -> list[float]:
    figures = (cell.by_type[observation.type] if observation.type else cell.metrics for cell in cells)
    return [value for each in figures if (value := each[observation.metric]) is not None]


def _ready_jobs(
    cells: Sequence[CellResult], backlogs: Sequence[Backlog], types: set[str]
) -> list[tuple[Course, list[float]]]:
    """A result has the ready jobs of all queues together, so the recorded ones must cover them all."""
    whole = [each for each in backlogs if not each.types][:1]
    parts = [each for each in whole or backlogs if len(each.times) > 1]
    if not parts or not (whole or types <= {name for each in parts for name in each.types}):
        return []
    edges = np.linspace(0, max(each.times[-1] for each in parts), min(STEPS, max(len(e.times) for e in parts)) + 1)
    recorded = np.sum([_means(each.times, each.jobs, edges) for each in parts], axis=0)
    runs = [_means(cell.series.time, cell.series.ready, edges) for cell in cells if cell.series and cell.series.time]
    if not runs:
        return []
    course = Course(
        type=ALL_JOBS,
        label="Jobs that are ready",
        times=edges[1:].round(6).tolist(),
        recorded=recorded.round(2).tolist(),
        simulated=np.mean(runs, axis=0).round(2).tolist(),
    )
    return [(course, [float(each.max()) for each in runs])]


def _means(times: Sequence[float], values: Sequence[float], edges: Floats) -> Floats:
    """In each step, of a series whose values hold up to their times."""
    ends = np.concatenate([[0], times])
    area = np.concatenate([[0], np.cumsum(np.diff(ends) * values)])
    return np.asarray(np.diff(np.interp(edges, ends, area)) / np.maximum(np.diff(edges), 1e-9))
