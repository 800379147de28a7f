"""A page of the table of jobs."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER, Cause, Feature, JobState, Logged
from engine.replay.moments import JOB_STATES
from engine.replay.run import Data, Replay, Rows

TABS = ("all", "slowest", "retried", "duplicated", "dead", "dropped", "unfinished")
JOBS_A_PAGE = 15


@dataclass(frozen=True)
class JobQuery:
    tab: str = "all"
    search: str = ""  # A job's number, or part of the name of a job type or a queue.
    order: str = "number"  # Or "newest". The slowest are always slowest first.
    page: int = 1


def job_table(run: Replay, query: JobQuery, until_us: int = NEVER) -> Data:
    """The jobs as they stand at `until_us`. Like the latency metrics, "slowest" is of done jobs."""
    duplicates = _duplicates(run, until_us)
    jobs, found = run.jobs, _found(run, query.search)
    states = jobs["state"].copy()
    tests: dict[str, Callable[[], NDArray[np.bool_]]] = {
        "all": lambda: found,
        "slowest": lambda: states == JobState.DONE,
        "retried": lambda: jobs["attempts"] > 1,
        "duplicated": lambda: duplicates[: len(jobs)] > 0,
        "dead": lambda: states == JobState.DEAD,
        "dropped": lambda: states == JobState.DROPPED,
        "unfinished": lambda: states < JobState.DONE,
    }
    numbers = np.flatnonzero(tests[query.tab]() & found)
    pages = max(math.ceil(len(numbers) / JOBS_A_PAGE), 1)
    page = min(max(query.page, 1), pages)
    shown = slice((page - 1) * JOBS_A_PAGE, page * JOBS_A_PAGE)
    if query.tab == "slowest":
        listed = _slowest_first(run, numbers, shown.stop)
    else:
        listed = numbers[::-1] if query.order == "newest" else numbers
    return {
        "query": asdict(query) | {"page": page},
        "tabs": [{"name": tab, "count": int(np.count_nonzero(tests[tab]() & found))} for tab in TABS],
        "total": len(numbers),
        "pages": pages,
        "warmup_jobs": min(int(run.simulator.table("workload")[0]["first_measured"]), len(jobs)),
        "rows": [job_row(run, job) | {"duplicates": int(duplicates[job])} for job in listed[shown].tolist()],
    }


def job_row(run: Replay, job: int) -> Data:
    arrival, row = run.arrivals[job], run.jobs[job]
    arrived_us, has_outcome = int(arrival["at_us"]), row["state"] >= JobState.DONE
    ready_us = arrived_us + int(run.simulator.table("types")[arrival["type"]]["delay_us"])
    return {
        "job": job,
        "type": run.setup.resolved.type_names[arrival["type"]],
        "arrived_us": arrived_us,
        "waited_us": int(row["started_us"]) - ready_us if row["attempts"] else None,
        "took_us": int(row["ended_us"]) - arrived_us if has_outcome else None,
        "attempts": int(row["attempts"]),
        "outcome": JOB_STATES[row["state"]] if has_outcome else "unfinished",
        "state": JOB_STATES[row["state"]],
    }


def _slowest_first(run: Replay, numbers: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """At least the first `count` of them, without sorting the rest."""
    quickness = run.arrivals["at_us"][numbers] - run.jobs["ended_us"][numbers]
    if count < len(numbers):
        kept = quickness <= np.partition(quickness, count)[count]
        numbers, quickness = numbers[kept], quickness[kept]
    return numbers[np.argsort(quickness, kind="stable")]


def _found(run: Replay, search: str) -> NDArray[np.bool_]:
    setup, text = run.setup, search.strip().casefold()
    names = zip(setup.resolved.type_names, setup.queue_of_type, strict=True)
    matches = [text in name.casefold() or text in setup.queue_names[queue].casefold() for name, queue in names]
    found: NDArray[np.bool_] = np.array(matches)[run.arrivals["type"]]
    number = text.removeprefix("job").strip().removeprefix("#").replace(",", "")
    if number.isdecimal() and len(number) < 20 and int(number) < len(found):
        found[int(number)] = True
    return found


def _duplicates(run: Replay, until_us: int) -> NDArray[np.int32]:
    """By job, the attempts started while another ran or after one had succeeded. Leaves the run at `until_us`."""
    duplicates, standing = np.zeros(run.simulator.jobs, np.int32), np.zeros(run.simulator.jobs, np.int32)

    def consume(rows: Rows) -> None:
        # An attempt stands from its start until it fails, so for good if it succeeds.
        starts = rows["what"] == Logged.STARTED
        counted = np.flatnonzero(starts | ((rows["what"] == Logged.ENDED) & (rows["detail"] != Cause.SUCCESS)))
        counted = counted[rows["job"][counted].argsort(kind="stable")]
        jobs, changes = rows["job"][counted], np.where(starts[counted], 1, -1).astype(np.int32)
        before = changes.cumsum() - changes
        before += standing[jobs] - before[jobs.searchsorted(jobs)]
        np.add.at(duplicates, jobs[(changes > 0) & (before > 0)], 1)
        np.add.at(standing, jobs, changes)

    run.seek(until_us)
    # The kernel's own count, which leaves out the warm-up, tells whether there are any to look for.
    may_have_any = (
        run.simulator.table("types")["duplicates"].any() or run.simulator.table("workload")[0]["first_measured"]
    )
    if run.initial.uses & Feature.CLAIMS and may_have_any:
        run.seek(-1)
        run.log(until_us, consume)
    return duplicates
