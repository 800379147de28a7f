"""The state of the queues, pools and dependencies at one moment, read from the machine's own tables."""

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import Circuit, CopyState, JobState, WorkerState
from engine.replay.run import Data, Replay, Rows

# Of queues, of pools and of dependencies. Totals count them all.
MAX_SHOWN = 12
WORKERS_A_POOL, WORKERS_IN_ALL = 96, 192
WORKER_STATES = ("busy", "idle", "down", "cut_off", "ejected", "stopping")
_BUSY, _IDLE, _DOWN, _CUT_OFF, _EJECTED, _STOPPING, _VACANT = range(len(WORKER_STATES) + 1)
JOB_STATES = {
    JobState.FRESH: "ready",
    JobState.READY: "ready",
    JobState.WAITING: "waiting",
    JobState.DELIVERED: "taken",
    JobState.DONE: "done",
    JobState.DEAD: "dead",
    JobState.DROPPED: "dropped",
}
CIRCUITS = {Circuit.CLOSED: "closed", Circuit.OPEN: "open", Circuit.PROBING: "probing"}
_COPY_STATES = {
    "running": [CopyState.RUNNING],
    "prefetched": [CopyState.SHELVED],
    "sleeping": [CopyState.SLEEPING, CopyState.COUNTING_DOWN],
    "unacknowledged": [CopyState.UNHEARD, CopyState.ABANDONED],
}
_JOBS_AT_ONCE = 1 << 18
# Reading every job in a range beats sorting out those that were touched, unless the range is this much larger.
_SPARSE = 16


def moment(run: Replay, time_us: int) -> Data:
    run.seek(time_us)
    shown = Census(run).frame(time_us)
    for pool in shown["pools"]:
        places = enumerate(zip(pool.pop("states"), pool.pop("loads"), strict=True))
        pool["workers"] = [
            {"number": number, "state": WORKER_STATES[state], "busy": busy}
            for number, (state, busy) in places
            if state != _VACANT
        ]
    return shown


class Census:
    """Counts jobs by queue and state. Told which jobs the log has mentioned, it recounts only those."""

    def __init__(self, run: Replay) -> None:
        self._run = run
        self._first_of_type = np.array(run.setup.queue_of_type) * len(JOB_STATES)
        self._counts = np.zeros(len(run.setup.queue_names) * len(JOB_STATES), np.int64)
        self._counted_as = np.full(run.simulator.jobs, -1, np.int8)
        self._recount_range(0, len(run.jobs))

    def follow(self, rows: Rows) -> None:
        jobs = rows["job"]
        jobs = jobs[(jobs >= 0) & (jobs < len(self._run.jobs))]
        if not len(jobs):
            return
        first, last = int(jobs.min()), int(jobs.max())
        if last - first < _SPARSE * len(jobs):
            self._recount_range(first, last + 1)
        else:
            self._recount(np.unique(jobs))

    def _recount_range(self, start: int, end: int) -> None:
        for first in range(start, end, _JOBS_AT_ONCE):
            part = slice(first, min(first + _JOBS_AT_ONCE, end))
            self._recount(first + np.flatnonzero(self._run.jobs["state"][part] != self._counted_as[part]))

    def _recount(self, jobs: NDArray[np.integer]) -> None:
        before, now = self._counted_as[jobs], self._run.jobs["state"][jobs]
        first = self._first_of_type[self._run.arrivals["type"][jobs]]
        self._counts += np.bincount(first + now, minlength=len(self._counts))
        self._counts -= np.bincount((first + before)[before >= 0], minlength=len(self._counts))
        self._counted_as[jobs] = now

    def frame(self, time_us: int) -> Data:
        """A pool lists its first workers' `states` as places in WORKER_STATES, any other number being no worker."""
        run, counts = self._run, self._counts.reshape(-1, len(JOB_STATES))
        named = zip(run.setup.queue_names, counts[:MAX_SHOWN].tolist(), strict=False)
        copies = np.bincount(run.copies["state"], minlength=CopyState.ABANDONED + 1).tolist()
        return {
            "time_us": time_us,
            "queues": [{"name": name, **_by_name(row)} for name, row in named],
            "totals": _by_name(counts.sum(axis=0).tolist()),
            "copies": {name: sum(copies[state] for state in states) for name, states in _COPY_STATES.items()},
            "pools": _pools(run),
            "dependencies": _dependencies(run),
        }


def _by_name(counts: list[int]) -> dict[str, int]:
    named = dict.fromkeys(JOB_STATES.values(), 0)
    for state, name in JOB_STATES.items():
        named[name] += counts[state]
    return named


def _worker_states(workers: Rows) -> NDArray[np.int8]:
    states: NDArray[np.int8] = (workers["busy"] == 0).astype(np.int8)
    # Each overrides those before it.
    states[(workers["draining"] | workers["leaving"]) != 0] = _STOPPING
    states[workers["ejected"] != 0] = _EJECTED
    states[workers["cut"] != 0] = _CUT_OFF
    states[workers["state"] == WorkerState.DOWN] = _DOWN
    states[workers["state"] == WorkerState.VACANT] = _VACANT
    return states


def _pools(run: Replay) -> list[Data]:
    pools, workers = run.setup.pools[:MAX_SHOWN], run.simulator.table("workers")
    states, most = _worker_states(workers), min(WORKERS_A_POOL, WORKERS_IN_ALL // len(pools))
    shown = []
    for pool, first, end in zip(pools, run.first_workers, run.first_workers[1:], strict=False):
        counts = np.bincount(states[first:end], minlength=_VACANT + 1).tolist()[:_VACANT]
        listed = slice(first, min(first + most, end))
        shown.append(
            {
                "name": pool.name,
                "concurrency": pool.concurrency,
                "slots": sum(counts) * pool.concurrency,
                "busy": int(workers["busy"][first:end].sum()),
                "counts": dict(zip(WORKER_STATES, counts, strict=True)),
                "bad": workers["bad"][listed].nonzero()[0].tolist(),
                "states": states[listed].tolist(),
                "loads": workers["busy"][listed].tolist(),
            }
        )
    return shown


def _dependencies(run: Replay) -> list[Data]:
    declared, has_breaker = run.setup.resolved.scenario.dependencies[:MAX_SHOWN], run.setup.policy.breaker is not None
    return [
        {
            "name": dependency.name,
            "calls": int(row["calls"]),
            "capacity": dependency.capacity,
            "circuit": CIRCUITS[row["circuit"]] if has_breaker else None,
        }
        for dependency, row in zip(declared, run.simulator.table("dependencies"), strict=False)
    ]
