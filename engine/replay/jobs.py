"""A page of the table of jobs. Their records stream past, and only those that could be on the page are kept."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER, NONE, JobState
from engine.kernel.state.run import JobRecord
from engine.replay.moments import JOB_STATES, merges
from engine.replay.run import Data, Replay
from engine.replay.workflow_records import WorkflowRecords
from engine.runner.arrays import Rows, as_array, joined, taken
from engine.runner.salts import key_number

_WORKFLOW_TABS = ("slowest_workflows", "lost_workflows")
TABS = ("all", "slowest", "retried", "duplicated", "dead", "dropped", "merged", "unfinished", *_WORKFLOW_TABS)
JOBS_A_PAGE = 15
# Every page before the one asked for is kept too. Later jobs are found by number, or newest first.
MAX_PAGES = 20_000
_NOTHING = NONE - 1  # No job or workflow has this number.


@dataclass(frozen=True)
class JobQuery:
    tab: str = "all"
    # A job's number; part of the name of a job type, a queue or a key; or "key" or "workflow" and a whole one.
    search: str = ""
    order: str = "number"  # Or "newest". The slowest are always slowest first.
    page: int = 1


def job_table(run: Replay, query: JobQuery, until_us: int = NEVER) -> Data:
    """The jobs as they stand at `until_us`. Like the latency metrics, the slowest are of those that are done."""
    selection = _Selection(run, query, until_us >= NEVER)
    run.records(until_us, selection.add)
    selection.end()
    total = selection.counts[query.tab]
    pages = min(max(math.ceil(total / JOBS_A_PAGE), 1), MAX_PAGES)
    page = min(max(query.page, 1), pages)
    shown = selection.first()[(page - 1) * JOBS_A_PAGE : page * JOBS_A_PAGE]
    has_workflows, of_workflows = bool(run.setup.resolved.workflows), query.tab in _WORKFLOW_TABS
    is_used = {"merged": merges(run)} | dict.fromkeys(_WORKFLOW_TABS, has_workflows)
    return {
        "query": asdict(query) | {"page": page},
        "tabs": [
            {"name": tab, "label": tab.replace("_", " "), "count": count}
            for tab, count in selection.counts.items()
            if is_used.get(tab, True)
        ],
        "total": total,
        "pages": pages,
        "warmup_jobs": selection.warmup_jobs,
        "unmeasured_jobs": selection.unmeasured_jobs,
        "has_keys": selection.has_keys,
        "has_workflows": has_workflows,
        "of_workflows": of_workflows,
        "rows": [_workflow_row(run, record) if of_workflows else job_row(run, record) for record in shown],
    }


def job_row(run: Replay, record: Rows) -> Data:
    arrived_us, has_outcome = int(record["arrived_us"]), record["state"] >= JobState.DONE
    state = JOB_STATES[int(record["state"])]
    return {
        "job": int(record["number"]),
        "type": run.setup.resolved.type_names[record["type"]],
        "key": run.key_text(int(record["key"])),
        **{name: None if record[name] == NONE else int(record[name]) for name in ("parent", "workflow")},
        "arrived_us": arrived_us,
        "waited_us": int(record["started_us"] - record["delay_us"]) - arrived_us if record["attempts"] else None,
        "took_us": int(record["ended_us"]) - arrived_us if has_outcome else None,
        "attempts": int(record["attempts"]),
        "duplicates": int(record["duplicates"]),
        "outcome": state if has_outcome else "unfinished",
        "state": state,
    }


def _workflow_row(run: Replay, record: Rows) -> Data:
    row = job_row(run, record)
    outcome = "lost" if row["outcome"] == "dead" else row["outcome"]
    kept = {name: row[name] for name in ("job", "type", "key", "arrived_us")}
    took_us = row["took_us"] if outcome == "done" else None
    return kept | {"took_us": took_us, "jobs": row["attempts"], "outcome": outcome, "state": outcome}


class _Search:
    def __init__(self, run: Replay, search: str) -> None:
        setup, text = run.setup, search.strip().casefold()
        in_types = [text in name.casefold() for name in setup.resolved.type_names]
        in_queues = [text in name.casefold() for name in setup.queue_names]
        self._routes = np.array([in_types[route.job_type] or in_queues[route.queue] for route in setup.routes])
        self._job, self._workflow = _number_in(text.removeprefix("job")), _NOTHING
        self._keys = [number for number, key in run.key_texts.items() if text in key.casefold()] if text else []
        word, _, rest = search.strip().partition(" ")
        if word.casefold() == "key" and rest:
            self._keys.append(key_number(rest.strip()))
        elif word.casefold() == "workflow":
            self._workflow = _number_in(rest)

    def finds(self, records: Rows) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self._routes.take(records["route"]) | (records["number"] == self._job)
        if self._keys:
            found |= np.isin(records["key"], self._keys)
        return found if self._workflow == _NOTHING else found | (records["workflow"] == self._workflow)


def _number_in(text: str) -> int:
    digits = text.strip().removeprefix("#").replace(",", "")
    return int(digits) if digits.isdecimal() and len(digits) < 11 else _NOTHING


class _Selection:
    def __init__(self, run: Replay, query: JobQuery, is_over: bool) -> None:
        self._search, self._is_over, resolved = _Search(run, query.search), is_over, run.setup.resolved
        self._workflows = WorkflowRecords(resolved) if resolved.workflows else None
        self._query, self._wanted = query, min(max(query.page, 1), MAX_PAGES) * JOBS_A_PAGE
        self._parts, self._bound = [as_array(JobRecord, [])], NEVER  # No record past the bound can be among the first.
        self.counts, self.warmup_jobs, self.has_keys = dict.fromkeys(TABS, 0), 0, False
        self.unmeasured_jobs = 0  # After the warm-up, as an inject's can be.
        self._warmup_us = round(resolved.scenario.warmup * 1e6)
        self._may_have_keys = bool(resolved.keyed_types)

    def add(self, records: Rows) -> None:
        states = records["state"].copy()
        tabs = {
            "all": True,
            "slowest": states == JobState.DONE,
            "retried": records["attempts"] > 1,
            "duplicated": records["duplicates"] > 0,
            "dead": states == JobState.DEAD,
            "dropped": states == JobState.DROPPED,
            "merged": states == JobState.MERGED,
            "unfinished": states < JobState.DONE,
        }
        self._sort_into(tabs, records)
        early = int(np.count_nonzero(records["arrived_us"] < self._warmup_us))
        self.warmup_jobs += early
        self.unmeasured_jobs += len(records) - early - int(np.count_nonzero(records["measured"]))
        self.has_keys = self.has_keys or (self._may_have_keys and bool((records["key"] != NONE).any()))
        if self._workflows:
            self._add_workflows(self._workflows.add(records))

    def end(self) -> None:
        if self._workflows:
            self._add_workflows(self._workflows.rest())

    def _add_workflows(self, records: Rows) -> None:
        """As in the metric, a workflow that the run left unfinished is lost."""
        is_done = records["state"] == JobState.DONE
        is_lost = ~is_done if self._is_over else records["state"] == JobState.DEAD
        self._sort_into({"slowest_workflows": is_done, "lost_workflows": is_lost}, records)

    def _sort_into(self, tabs: dict[str, Any], records: Rows) -> None:
        found = self._search.finds(records)
        for tab, is_in in tabs.items():
            self.counts[tab] += int(np.count_nonzero(found & is_in))
        if self._query.tab not in tabs:
            return
        keys = self._keys(records)
        chosen = np.flatnonzero(found & tabs[self._query.tab] & (keys <= self._bound))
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
        if self._query.tab.startswith("slowest"):
            return np.subtract(records["arrived_us"], records["ended_us"], dtype=np.int64)
        return np.multiply(records["number"], -1 if self._query.order == "newest" else 1, dtype=np.int64)
