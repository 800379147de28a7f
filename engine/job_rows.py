"""A row for each job of each cell's first replication, computed on request."""

from collections.abc import Iterator
from typing import TextIO

from engine.blueprint import Blueprint
from engine.kernel.codes import JobState
from engine.machine import Machine
from engine.planning import Plan
from engine.spreadsheet import csv_field

HEADER = "cell,job,type,arrival,start,end,attempts,outcome\n"
OUTCOMES = {JobState.DONE: "done", JobState.DEAD: "dead", JobState.DROPPED: "dropped"}
_ROWS_AT_ONCE = 1 << 16


def write_jobs_csv(plan: Plan, file: TextIO, replication: int = 0) -> None:
    """`start` is the first start and `end` the outcome's time; each is empty if there was none. Warm-up is left out."""
    file.write(HEADER)
    machine = Machine()
    loaded = None
    for cell, jobs in zip(plan.cells, plan.jobs_per_run, strict=True):
        if cell.setup.world is not loaded:
            machine.load(loaded := cell.setup.world)
            machine.draw(replication)
        machine.run(Blueprint(cell.setup, jobs))
        type_names = [csv_field(name) for name in cell.setup.world.type_names]
        for first in range(machine.table("workload")[0]["first_measured"], machine.jobs, _ROWS_AT_ONCE):
            file.writelines(_lines(machine, csv_field(cell.name), type_names, first))


def _lines(machine: Machine, cell: str, type_names: list[str], first: int) -> Iterator[str]:
    end = min(first + _ROWS_AT_ONCE, machine.jobs)
    arrivals, jobs = machine.table("arrivals")[first:end], machine.table("jobs")[first:end].copy()
    # A run that was stopped at the budget has not come to its last jobs.
    jobs[max(machine.state["arrived"] - first, 0) :] = 0
    times = (arrivals["at_us"], jobs["started_us"], jobs["ended_us"])
    columns = (arrivals["type"], *(time / 1e6 for time in times), jobs["attempts"], jobs["state"])
    for job, (kind, at, start, ended, attempts, state) in enumerate(
        zip(*(c.tolist() for c in columns), strict=True), first
    ):
        outcome = OUTCOMES.get(state)
        yield (
            f"{cell},{job},{type_names[kind]},{at},{start if attempts else ''},{ended if outcome else ''},"
            f"{attempts},{outcome or 'unfinished'}\n"
        )
