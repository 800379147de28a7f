"""What a sandbox asks of its run as that stands."""

from dataclasses import dataclass

import numpy as np

from engine.kernel.broker.leases import ends_at_us
from engine.kernel.codes import NONE, DeliveryState, JobState, Logged, SourceKind, WorkerState
from engine.replay.moments import JOB_STATES
from engine.replay.run import Replay
from engine.runner.arrays import Rows, view


@dataclass(frozen=True)
class JobFacts:
    type: str
    key: str | None
    outcome: str | None  # "done", "dead", "dropped" or "merged".
    attempts: int
    max_attempts: int | None  # Its own, in place of the policy's.
    duration_us: int
    ended_us: int | None


def job_facts(run: Replay, job: int) -> JobFacts | None:
    """None unless it has arrived."""
    if not 0 <= job < run.arrived:
        return None
    record = run.jobs[job]
    has_outcome = record["state"] >= JobState.DONE
    return JobFacts(
        type=run.setup.resolved.type_names[record["type"]],
        key=run.key_text(int(record["key"])),
        outcome=JOB_STATES[record["state"]] if has_outcome else None,
        attempts=int(record["attempts"]),
        max_attempts=run.state.sources[int(record["source"])].max_attempts or None,
        duration_us=int(record["duration_us"]),
        ended_us=int(record["ended_us"]) if has_outcome else None,
    )


def first_of_last(run: Replay, time_us: int, count: int) -> int:
    """The first of the last so many jobs that came from outside by that instant, which is not in the future."""
    if time_us >= run.state.run.last_arrival_us and not run.setup.resolved.workflows:
        return run.arrived - count
    first, end = run.jobs["arrived_us"].searchsorted([time_us, time_us + 1])
    return int(first + np.flatnonzero(run.jobs["parent"][first:end] == NONE)[-count])


def is_ack_refused(run: Replay, job: int, attempt: int, time_us: int) -> bool:
    """Whether an outside consumer that acknowledged that attempt in the next instant, `time_us`, is too late."""
    record, deliveries = run.jobs[job], run.deliveries
    if not run.state.rules[run.state.routes[int(record["route"])].rules].lease.refuses_late:
        return False
    is_outside = (deliveries["worker"] == run.first_workers[-1]) & (deliveries["state"] == DeliveryState.ABANDONED)
    rows = np.flatnonzero(is_outside & (deliveries["number"] == job)).tolist()
    is_leased = any(ends_at_us(run.state, run.state.deliveries[row]) > time_us for row in rows)
    return attempt != record["attempts"] or not is_leased


def generated_jobs(run: Replay) -> int:
    """How many have arrived at the job types' rates: those that a scenario's `jobs` counts."""
    sources = run.jobs["source"][run.jobs["parent"] == NONE]
    return int(np.count_nonzero(view(run.state.sources)["kind"][sources] <= SourceKind.CONSTANT))


def dead_jobs(run: Replay) -> list[int]:
    """By number."""
    return (
        np.flatnonzero(run.jobs["state"] == JobState.DEAD).tolist() if view(run.state.types)["all_dead"].any() else []
    )


def running_jobs(run: Replay) -> list[int]:
    """Those with an attempt on a simulated worker, longest running first."""
    deliveries = run.deliveries
    running = deliveries[["start_us", "number"]][deliveries["state"] == DeliveryState.RUNNING].tolist()
    return list(dict.fromkeys(number for _, number in sorted(running)))


def has_jobs_to_give(run: Replay, queue: int) -> bool:
    return run.state.queues[queue].ready > 0 and not run.state.run.stalls


def pool_members(run: Replay, pool: int) -> list[int]:
    """The numbers of its workers that are not leaving, oldest first."""
    first, count = run.first_workers[pool], run.state.pools[pool].members
    return [row - first for row in view(run.state.members)[first : first + count].tolist()]


def is_up(run: Replay, pool: int, worker: int) -> bool:
    return run.state.workers[run.first_workers[pool] + worker].state == WorkerState.UP


def play_receive(run: Replay, time_us: int) -> tuple[list[int], bool]:
    """Go on through that instant. Gives the jobs that outside consumers took, and whether any job was dropped."""
    received: list[int] = []
    drops: list[int] = []

    def consume(rows: Rows) -> None:
        is_received = (rows["what"] == Logged.STARTED) & (rows["worker"] == run.first_workers[-1])
        received.extend(rows["job"][is_received].tolist())
        drops.extend(rows["job"][(rows["what"] == Logged.OUTCOME) & (rows["detail"] == JobState.DROPPED)].tolist())

    run.log(time_us, consume)
    return received, bool(drops)
