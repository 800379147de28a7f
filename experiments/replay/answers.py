"""Answering a question about a stored run, provided that the engine still makes that very run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any

import engine
from engine import replay
from engine.replay import Data, Replay
from engine.spec.limits import ANY_SIZE
from experiments.models import Cell, Experiment
from experiments.views.stored import grid_of

# It is told the progress in a sentence, and whatever it raises stops the work.
Report = Callable[[str], None]

_ANSWERS: dict[str, Callable[..., Any]] = {
    "outline": replay.outline,
    "course": replay.course,
    "window": replay.window,
    "jobs": lambda run, **query: replay.job_table(run, replay.JobQuery(**query)),
    "story": replay.story,
    "same_story": replay.story_of_same,
    "log": replay.log_page,
    "csv": replay.log_csv,
}


@dataclass(frozen=True)
class Question:
    cell: int
    replication: int
    kind: str
    arguments: Data = field(default_factory=dict)


@lru_cache(maxsize=4)
def plan_of(experiment: Experiment, cell: int) -> engine.Plan:
    return engine.plan(grid_of(experiment).alone(cell), ANY_SIZE)


@lru_cache(maxsize=256)
def _known_differences(experiment: Experiment, cell: int, replication: int) -> list[list[Data]]:
    """Filled by the first question. A process's engine does not change, and nor does a finished cell."""
    return []


@lru_cache(maxsize=2)  # A page shows two runs side by side.
def _checkpoints(experiment: Experiment, cell: int, replication: int) -> replay.Checkpoints:
    return replay.Checkpoints()


def answer(experiment: Experiment, question: Question, report: Report) -> Data:
    """One of `data`, `differences` from the stored figures, or a `problem` in words."""
    try:
        plan = plan_of(experiment, question.cell)
    except engine.SpecError as error:
        return {"problem": f"This engine no longer accepts the experiment: {error}"}
    # A tuning's finalists were measured on replications that the search had not used.
    first = experiment.tuning["search"]["first_replication"] if experiment.is_tuning else 0
    checkpoints = _checkpoints(experiment, question.cell, question.replication)
    known = _known_differences(experiment, question.cell, question.replication)
    run: Replay | None = None  # It reports while it is being set up, too.

    def report_progress() -> None:
        percent = min(int(100 * run.arrived / max(plan.jobs_per_run[0], 1)), 99) if run else 0
        doing = "simulating this run again" if known else "first checking this run against its stored figures"
        report(f"A worker is {doing}: {percent}%.")

    run = Replay(plan.cells[0].setup, first + question.replication, report_progress, checkpoints)
    ask = cache(partial(_ANSWERS[question.kind], run, **question.arguments))
    if not known:
        if question.kind == "outline":
            ask()  # It leaves the run at its end, so the check needs no pass of its own.
        samples = Cell.objects.only("samples").get(experiment=experiment, index=question.cell).samples
        known.append(replay.differences(run, {name: each[question.replication] for name, each in samples.items()}))
    return {"differences": known[0]} if known[0] else {"data": ask()}
