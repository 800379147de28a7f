"""A page of the table of jobs. Their records stream past, and only those that could be on the page are kept."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from engine.kernel.codes import NEVER, JobState
from engine.kernel.state.run import JobRecord
from engine.replay.moments import JOB_STATES
from engine.replay.run import Data, Replay
from engine.runner.arrays import Rows, as_array, joined, taken

TABS = ("all", "slowest", "retried", "duplicated", "dead", "dropped", "unfinished")
JOBS_A_PAGE = 15
# Every page before the one asked for is kept too. Later jobs are found by number, or newest first.
MAX_PAGES = 20_000


@dataclass(frozen=True)
class JobQuery:
    tab: str = "all"
    search: str = ""  # A job's number, or part of the name of a job type or a queue.
    order: str = "number"  # Or "newest". The slowest are always slowest first.
    page: int = 1


def job_table(run: Replay, query: JobQuery, until_us: int = NEVER) -> Data:
    """The jobs as they stand at `until_us`. Like the latency metrics, "slowest" is of done jobs."""
    selection = _Selection(run, query)
    run.records(until_us, selection.add)
    total = selection.counts[query.tab]
    pages = min(max(math.ceil(total / JOBS_A_PAGE), 1), MAX_PAGES)
    page = min(max(query.page, 1), pages)
    shown = selection.first()[(page - 1) * JOBS_A_PAGE : page * JOBS_A_PAGE]
    return {
        "query": asdict(query) | {"page": page},
        "tabs": [{"name": tab, "count": count} for tab, count in selection.counts.items()],
        "total": total,
        "pages": pages,
        "warmup_jobs": selection.warmup_jobs,
        "rows": [job_row(run, record) | {"duplicates": int(record["duplicates"])} for record in shown],
    }


def job_row(run: Replay, record: Rows) -> Data:
    arrived_us, has_outcome = int(record["arrived_us"]), record["state"] >= JobState.DONE
    ready_us = arrived_us + run.state.types[int(record["type"])].delay_us
    state = JOB_STATES[int(record["state"])]
    return {
        "job": int(record["number"]),
        "type": run.setup.resolved.type_names[record["type"]],
        "arrived_us": arrived_us,
        "waited_us": int(record["started_us"]) - ready_us if record["attempts"] else None,
        "took_us": int(record["ended_us"]) - arrived_us if has_outcome else None,
        "attempts": int(record["attempts"]),
        "outcome": state if has_outcome else "unfinished",
        "state": state,
    }


class _Selection:
    def __init__(self, run: Replay, query: JobQuery) -> None:
        setup, text = run.setup, query.search.strip().casefold()
        names = zip(setup.resolved.type_names, setup.queue_of_type, strict=True)
        self._types = np.array(
            [text in name.casefold() or text in setup.queue_names[n].casefold() for name, n in names]
        )
        number = text.removeprefix("job").strip().removeprefix("#").replace(",", "")
        self._number = int(number) if number.isdecimal() and len(number) < 11 else -1
        self._query, self._wanted = query, min(max(query.page, 1), MAX_PAGES) * JOBS_A_PAGE
        self._parts, self._bound = [as_array(JobRecord, [])], NEVER  # No record past the bound can be among the first.
        self.counts, self.warmup_jobs = dict.fromkeys(TABS, 0), 0

    def add(self, records: Rows) -> None:
        found, states = self._types.take(records["type"]) | (records["number"] == self._number), records["state"].copy()
        tabs = {
            "all": found,
            "slowest": found & (states == JobState.DONE),
            "retried": found & (records["attempts"] > 1),
            "duplicated": found & (records["duplicates"] > 0),
            "dead": found & (states == JobState.DEAD),
            "dropped": found & (states == JobState.DROPPED),
            "unfinished": found & (states < JobState.DONE),
        }
        for tab, is_in in tabs.items():
            self.counts[tab] += int(np.count_nonzero(is_in))
        self.warmup_jobs += len(records) - int(np.count_nonzero(records["measured"]))
        keys = self._keys(records)
        chosen = np.flatnonzero(tabs[self._query.tab] & (keys <= self._bound))
        if len(chosen) > self._wanted:
            self._bound = int(np.partition(keys[chosen], self._wanted)[self._wanted])
            chosen = chosen[keys[chosen] <= self._bound]
        self._parts.append(taken(records, chosen))
        if sum(map(len, self._parts)) > 2 * self._wanted:
            self._parts = [self.first()]
            self._bound = int(self._keys(self._parts[0])[-1])

    def first(self) -> Rows:
        records = joined(*self._parts)
        return taken(records, np.lexsort([records["number"], self._keys(records)])[: self._wanted])

    def _keys(self, records: Rows) -> Any:
        if self._query.tab == "slowest":
            return np.subtract(records["arrived_us"], records["ended_us"], dtype=np.int64)
        return np.multiply(records["number"], -1 if self._query.order == "newest" else 1, dtype=np.int64)
