"""When each job of a run arrived, started and ended."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import Feature, JobState
from engine.planning.plan import Plan
from engine.runner.arrays import Rows, copied, joined
from engine.runner.initial_state import InitialState
from engine.runner.partial_result import PartialResult
from engine.runner.simulator import Simulator
from engine.runner.sources import WorkloadTables

Seconds = NDArray[np.float64]


@dataclass(frozen=True)
class JobTimes:
    """In any order. What did not happen, or is not known, is NaN."""

    type: NDArray[np.intp]
    arrived: Seconds
    waited: Seconds  # For its first start.
    ended: Seconds
    is_done: NDArray[np.bool_]
    is_lost: NDArray[np.bool_]  # It was given up or dropped.
    retries: NDArray[np.intp]


def job_times(plan: Plan, replications: int) -> Iterator[JobTimes]:
    """Of the plan's first cell, in each replication."""
    setup, simulator = plan.cells[0].setup, Simulator()
    simulator.write_to(PartialResult.blank())
    simulator.load(WorkloadTables(setup.resolved))
    initial = InitialState(setup, plan.jobs_per_run[0])
    for replication in range(replications):
        simulator.draw(replication)
        simulator.start(initial)
        jobs = _records(simulator)
        state = jobs["state"]
        yield JobTimes(
            jobs["type"].astype(np.intp),
            jobs["arrived_us"] / 1e6,
            np.where(jobs["attempts"] > 0, (jobs["started_us"] - jobs["arrived_us"] - jobs["delay_us"]) / 1e6, np.nan),
            np.where(state >= JobState.DONE, jobs["ended_us"] / 1e6, np.nan),
            state == JobState.DONE,
            (state == JobState.DEAD) | (state == JobState.DROPPED),
            np.maximum(jobs["attempts"].astype(np.intp) - 1, 0),
        )


def _records(simulator: Simulator) -> Rows:
    parts: list[Rows] = []
    simulator.advance(lambda share: parts.append(copied(simulator.take_records())), outputs=Feature.RECORDS)
    return joined(*parts, simulator.live_records())
