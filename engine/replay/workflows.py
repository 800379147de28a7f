"""One workflow as a story: its stages, what each waited for, and what lost it."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NEVER, NONE, JobState
from engine.kernel.state.run import JobRecord
from engine.replay.moments import JOB_STATES
from engine.replay.run import Data, EnoughError, Replay, among
from engine.replay.wording import show_span
from engine.runner.arrays import Rows, as_array, joined, taken, view
from engine.units import counted

MAX_STAGES = 60
LOST = (JobState.DEAD, JobState.DROPPED)
_Places = NDArray[np.intp]


def workflow_story(run: Replay, jobs: Rows, chosen: int, until_us: int = NEVER) -> Data:
    """The stages are listed depth first. One that several jobs enqueue is listed once, with all their jobs."""
    tree = _Tree(run, jobs, chosen, until_us >= NEVER)
    stages = list(islice(tree.stages(), MAX_STAGES + 1))
    lost = tree.first_lost(np.arange(len(jobs)))
    from_us = int(jobs["arrived_us"][0])
    to_us = int(jobs["ended_us"].max()) if tree.is_finished else None
    span_us = (to_us if to_us is not None else run.state.run.now_us if until_us >= NEVER else until_us) - from_us
    size, outcome = counted(len(jobs), "job"), "lost" if lost else "done" if tree.is_finished else "unfinished"
    if lost:
        fate = "died" if lost["outcome"] == "dead" else "was dropped"
        ending = f"Lost {show_span(lost['at_us'] - from_us)} after it began, when job {lost['job']} {fate}."
    elif jobs["state"][0] == JobState.MERGED:
        outcome, ending = "merged", "Its first job was merged, so it never began."
    elif tree.is_finished:
        ending = f"Done {show_span(span_us)} after it began, with {size}."
    else:
        ending = f"{'Unfinished when the run ended' if until_us >= NEVER else 'Under way'}, with {size} so far."
    return {
        "job": int(jobs["number"][0]),
        "outcome": outcome,
        "ending": ending,
        "arrived_us": from_us,
        "took_us": span_us if outcome == "done" else None,
        "span_us": max(span_us, 1),
        "jobs": len(jobs),
        "lost_by": lost,
        "stages": stages[:MAX_STAGES],
        "has_more_stages": len(stages) > MAX_STAGES,
    }


def records_of_workflow(run: Replay, first_job: int, until_us: int) -> Rows:
    """By number. The run is simulated only from near the first job's arrival until the workflow is over."""
    parts = [as_array(JobRecord, [])]

    def keep(records: Rows) -> None:
        parts.append(taken(records, np.flatnonzero(records["workflow"] == first_job)))

    def keep_until_over(records: Rows) -> None:
        keep(records)
        if run.arrived > first_job and not _is_under_way(run, first_job):
            raise EnoughError

    run.approach(job=first_job, time_us=until_us)
    run.records_from_here(until_us, keep_until_over)
    keep(run.simulator.live_records())
    jobs = joined(*parts)
    return taken(jobs, jobs["number"].argsort())


def _is_under_way(run: Replay, first_job: int) -> bool:
    state = run.state
    joins, jobs = view(state.joins)[: state.usage.joins.made], view(state.jobs)[: state.usage.jobs.made]
    has_stage = ((joins["workflow"] == first_job) & (joins["pending"] > 0)).any()
    return bool(has_stage or (jobs["state"][jobs["number"] == first_job] < JobState.DONE).any())


class _Tree:
    """A job is known by its place in `jobs`, where the first is the workflow's."""

    def __init__(self, run: Replay, jobs: Rows, chosen: int, is_run_over: bool) -> None:
        self.jobs, self._resolved, self._chosen = jobs, run.setup.resolved, chosen
        self._states = jobs["state"].copy()
        self._ends = np.where(self._states >= JobState.DONE, jobs["ended_us"], NEVER)
        self.is_finished = bool(self._ends.max() < NEVER)
        self._is_over = self.is_finished or is_run_over
        self._parents = jobs["number"].searchsorted(jobs["parent"])
        self._firsts = np.flatnonzero(jobs["parent"] == NONE)  # Several, where the stages follow a burst.
        self._parents[self._firsts] = NONE
        # A job's children arrive stage after stage, so a child's rank among those of its type tells its stage.
        siblings = self._parents << 16 | jobs["type"]
        order = siblings.argsort(kind="stable")
        self._ranks = np.empty(len(jobs), np.intp)
        self._ranks[order] = np.arange(len(jobs)) - siblings[order].searchsorted(siblings[order])
        self._by_end = self._ends.argsort(kind="stable")
        self._last = self._last_below()

    def _last_below(self) -> _Places:
        """For each job, the place in `_by_end` of the last to end among it and all that it enqueued."""
        last = self._by_end.argsort()
        parent_types = np.where(self._parents == NONE, NONE, self.jobs["type"][self._parents])
        present = set(np.unique(parent_types).tolist())
        for job_type in reversed(self._resolved.workflows.parents_first):
            if job_type in present:
                children = np.flatnonzero(parent_types == job_type)
                np.maximum.at(last, self._parents[children], last[children])
        return last

    def stages(self) -> Iterator[Data]:
        return self._stage_and_below(int(self.jobs["type"][0]), self._firsts, len(self._firsts), 0, False)

    def _stage_and_below(
        self, job_type: int, members: _Places, planned: int, depth: int, is_cut_off: bool
    ) -> Iterator[Data]:
        """`is_cut_off` if nothing can enqueue the stage any more."""
        plan = {"planned": planned, "unsent": planned - len(members), "is_cut_off": is_cut_off or self._is_over}
        yield self._stage(job_type, members, depth) | plan
        is_member = np.zeros(len(self.jobs) + 1, bool)
        is_member[members] = True
        children = np.flatnonzero(is_member[self._parents])
        ranks, types, firsts = self._ranks[children], self.jobs["type"][children], Counter[int]()
        # Any loss stops the first job's later stages. Further down, other branches may go on.
        is_cut_off = is_cut_off and not len(members) if depth else bool(among(self._states, LOST).any())
        own = self._resolved.job_types[job_type]
        kinds = [self._resolved.type_index[stage.type] for stage in own.then]
        left, senders = Counter(kinds), 1 if own.then_after == "burst" else planned
        for kind, stage in zip(kinds, own.then, strict=True):
            first, left[kind] = firsts[kind], left[kind] - 1
            firsts[kind] += math.ceil(stage.count)
            of_stage = children[(types == kind) & (first <= ranks) & ((ranks < firsts[kind]) | (left[kind] == 0))]
            count = max(min(round(senders * stage.count), NEVER), len(of_stage))
            # A stage whose size varies has all its jobs, if it has any or the workflow is done.
            varies = self._resolved.workflows.varies(job_type)
            is_sent = (len(of_stage) and senders == 1) or (self.is_finished and not is_cut_off)
            if count := len(of_stage) if varies and is_sent else count:
                yield from self._stage_and_below(kind, of_stage, count, depth + 1, is_cut_off)

    def _stage(self, job_type: int, members: _Places, depth: int) -> Data:
        counts = np.bincount(np.maximum(self._states[members], JobState.DELIVERED), minlength=JobState.FREE).tolist()
        outcomes = {JOB_STATES[state]: counts[state] for state in range(JobState.DONE, JobState.FREE)}
        outcomes["unfinished"] = counts[JobState.DELIVERED]
        stage = {
            "type": self._resolved.type_names[job_type],
            "depth": depth,
            "sent": len(members),
            "outcomes": {outcome: count for outcome, count in outcomes.items() if count},
            "lost": self.first_lost(members),
            "has_chosen": self._chosen in self.jobs["number"][members],
        }
        if not len(members):
            return stage | {"kind": "wait", "first": None, "last": None, "from_us": None, "to_us": None}
        # The first job waits for nothing, where a stage waits for whatever its jobs enqueue.
        last = self._job(self._by_end[self._last[members].max()] if depth else members[self._ends[members].argmax()])
        from_us = int(self.jobs["arrived_us"][members[0]])
        stage["kind"] = "failure" if stage["lost"] else "running" if last["at_us"] is None else "success"
        return stage | {"first": self._job(members[0]), "last": last, "from_us": from_us, "to_us": last["at_us"]}

    def first_lost(self, members: _Places) -> Data | None:
        lost = members[among(self._states[members], LOST)]
        return self._job(lost[self._ends[lost].argmin()]) if len(lost) else None

    def _job(self, place: int) -> Data:
        record, has_ended = self.jobs[place], self._ends[place] < NEVER
        return {
            "job": int(record["number"]),
            "type": self._resolved.type_names[record["type"]],
            "outcome": JOB_STATES[record["state"]] if has_ended else "unfinished",
            "at_us": int(record["ended_us"]) if has_ended else None,
        }
