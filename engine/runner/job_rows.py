"""A row for each job of each cell's first replication, computed on request."""

from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.kernel.codes import JobState
from engine.planning.plan import Plan
from engine.results.spreadsheet import csv_field
from engine.runner.initial_state import InitialState
from engine.runner.simulator import Simulator

HEADER = "cell,job,type,arrival,start,end,attempts,outcome\n"
OUTCOMES = {JobState.DONE: "done", JobState.DEAD: "dead", JobState.DROPPED: "dropped"}
_ROWS_AT_ONCE = 1 << 17
_TEXTS = ("cell", "type", "outcome")

# Those of _TEXTS hold places in one list of texts.
Columns = dict[str, NDArray[Any]]


def write_jobs_csv(plan: Plan, file: TextIO, replication: int = 0) -> None:
    """`start` is the first start and `end` the outcome's time; each is empty if there was none. Warm-up is left out."""
    file.write(HEADER)
    texts = [OUTCOMES.get(state, "unfinished") for state in range(max(OUTCOMES) + 1)]
    parts, rows = list[Columns](), 0
    for part in _parts(plan, replication, texts):
        parts.append(part)
        if (rows := rows + len(part["job"])) >= _ROWS_AT_ONCE:
            file.write(_lines(parts, texts))
            parts, rows = [], 0
    file.write(_lines(parts, texts) if parts else "")


def _parts(plan: Plan, replication: int, texts: list[str]) -> Iterator[Columns]:
    simulator, loaded, first_type = Simulator(), None, 0
    for cell, jobs in zip(plan.cells, plan.jobs_per_run, strict=True):
        if cell.setup.resolved is not loaded:
            simulator.load(loaded := cell.setup.resolved)
            simulator.draw(replication)
            first_type = len(texts)
            texts += map(csv_field, loaded.type_names)
        simulator.run(InitialState(cell.setup, jobs))
        texts.append(csv_field(cell.name))
        for first in range(simulator.table("workload")[0]["first_measured"], simulator.jobs, _ROWS_AT_ONCE):
            yield _columns(simulator, first, len(texts) - 1, first_type)


def _columns(simulator: Simulator, first: int, cell: int, first_type: int) -> Columns:
    end = min(first + _ROWS_AT_ONCE, simulator.jobs)
    arrivals, jobs = simulator.table("arrivals")[first:end], simulator.table("jobs")[first:end].copy()
    # A run that was stopped at the budget has not come to its last jobs.
    jobs[max(simulator.state["arrived"] - first, 0) :] = 0
    return {
        "cell": np.full(end - first, cell),
        "job": np.arange(first, end),
        "type": arrivals["type"].astype(np.int64) + first_type,
        "arrival": arrivals["at_us"] / 1e6,
        "start": np.where(jobs["attempts"] > 0, jobs["started_us"] / 1e6, np.nan),
        "end": np.where(jobs["state"] >= JobState.DONE, jobs["ended_us"] / 1e6, np.nan),
        "attempts": jobs["attempts"],
        "outcome": jobs["state"],
    }


def _lines(parts: list[Columns], texts: list[str]) -> str:
    frame = pl.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, nan_to_null=True)
    named = frame.with_columns(pl.Series(name, texts).gather(frame[name]) for name in _TEXTS)
    return named.write_csv(include_header=False, quote_style="never")
