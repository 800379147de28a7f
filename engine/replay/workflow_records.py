"""A record for each workflow, summed from its jobs' records as they stream past in any order."""

import numpy as np

from engine.kernel.codes import NONE, JobState
from engine.kernel.state.run import JobRecord
from engine.planning.resolved_scenario import ResolvedScenario
from engine.runner.arrays import Rows, as_array, joined, taken

# A workflow has the worst state of its jobs. A merged job is as good as done.
_WORST_LAST = np.array([JobState.DONE, JobState.DELIVERED, JobState.DEAD], np.int8)
_BADNESS = np.ones(JobState.FREE, np.int8)
_BADNESS[[JobState.DONE, JobState.MERGED]], _BADNESS[[JobState.DEAD, JobState.DROPPED]] = 0, 2


class WorkflowRecords:
    """Each is its first job's, with the workflow's `state` and `ended_us`, and its count of jobs as `attempts`.

    A workflow is complete when its jobs add up to the size that its stages give it. A merged job counts for all that it
    would have enqueued. So only those that are under way or lost are kept, unless their size can vary.
    """

    def __init__(self, resolved: ResolvedScenario) -> None:
        workflows, sizes = resolved.workflows, [1.0] * len(resolved.job_types)
        for index in reversed(workflows.parents_first):
            sizes[index] = min(1 + sum(count * sizes[child] for child, count in workflows.stages[index]), 1e30)
            if workflows.varies(index):
                sizes[index] = np.nan
        self._sizes = np.array(sizes)
        self._records, self._missing = [as_array(JobRecord, [])], [np.empty(0)]

    def add(self, records: Rows) -> Rows:
        """Gives some of the workflows that are done."""
        is_first, is_merged = records["workflow"] == records["number"], records["state"] == JobState.MERGED
        places = np.flatnonzero((records["workflow"] != NONE) & ~(is_first & is_merged))
        jobs = taken(records, places)
        jobs["attempts"], sizes = 1, self._sizes[jobs["type"]]
        self._records.append(jobs)
        self._missing.append(sizes * is_first[places] - np.where(is_merged[places], sizes, 1))
        if sum(map(len, self._records)) < 2 * len(self._records[0]):
            return jobs[:0]
        summed, missing = self._summed()
        is_done = (summed["state"] == JobState.DONE) & (missing == 0) & (summed["number"] == summed["workflow"])
        self._records, self._missing = [taken(summed, np.flatnonzero(~is_done))], [missing[~is_done]]
        return taken(summed, np.flatnonzero(is_done))

    def rest(self) -> Rows:
        """Call when every job has been added."""
        return self._summed()[0]

    def _summed(self) -> tuple[Rows, Rows]:
        records, missing = joined(*self._records), np.concatenate(self._missing)
        if not len(records):
            return records, missing
        order = (records["workflow"].astype(np.int64) << 32 | records["number"]).argsort()
        starts = np.flatnonzero(np.diff(records["workflow"][order], prepend=NONE))
        summed = taken(records, order[starts])
        summed["state"] = _WORST_LAST[np.maximum.reduceat(_BADNESS[records["state"]][order], starts)]
        summed["ended_us"] = np.maximum.reduceat(records["ended_us"][order], starts)
        summed["attempts"] = np.add.reduceat(records["attempts"][order], starts)
        return summed, np.add.reduceat(missing[order], starts)
