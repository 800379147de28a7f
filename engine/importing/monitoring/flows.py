"""Each job type's attempts and failures step by step, from whichever counts there are."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from engine.importing.monitoring.meanings import JOB_COUNTS
from engine.importing.monitoring.timeline import Timeline, across
from engine.importing.run_times import Floats

_NAMING_ROLES = (*JOB_COUNTS, "lost")
_FAILURE_ROLES = ("failed", "retried", "lost", "failed_batches")


@dataclass(frozen=True, eq=False)
class Flow:
    type: str | None  # None where the metrics do not tell types apart.
    queues: Counter[str]  # How many of its jobs each had.
    ended: Floats | None  # Attempts.
    failed: Floats | None
    weights: Floats  # How busy each step was. It has no NaN.
    batch_size: float  # Jobs in each call of a Lambda function. 1 elsewhere.

    @property
    def queue(self) -> str | None:
        return max(self.queues, key=self.queues.__getitem__, default=None)


def flows(timeline: Timeline) -> list[Flow]:
    """The types that had jobs, the busiest first."""
    naming = [role for role in _NAMING_ROLES if timeline.has(role)]
    if not naming:
        naming = [role for role in timeline.roles() if role.startswith("run_") or role == "fail_rate"]
    typed = [role for role in naming if timeline.is_by_type(role)] if naming and timeline.is_by_type(naming[0]) else []
    names = sorted({line.meaning.type or "" for role in typed for line in timeline.lines(role)}) or [""] * bool(naming)
    found = [flow_of(timeline, name or None) for name in names]
    return sorted((flow for flow in found if flow.weights.any()), key=lambda flow: -flow.weights.sum())


def own_counts(timeline: Timeline, role: str, job_type: str | None) -> Floats | None:
    """None if the role is missing, or is only given for all types together."""
    return timeline.counts(role, job_type) if job_type is None or timeline.is_by_type(role) else None


def flow_of(timeline: Timeline, name: str | None) -> Flow:
    counts = [each for role in _NAMING_ROLES if (each := own_counts(timeline, role, name)) is not None]
    weights = np.nan_to_num(across(np.nanmax, counts)) if counts else np.ones(timeline.steps)
    ended, failed = _outcomes(timeline, name)
    if failed is None and name:  # Failures that are not told apart by type are shared out.
        all_ended, all_failed = _outcomes(timeline, None)
        if all_ended is not None and all_failed is not None:
            ended = weights if ended is None else ended
            failed = ended * all_failed / np.maximum(all_ended, 1e-9)
    if failed is None and (share := timeline.level("fail_rate", name)) is not None:
        ended = weights if ended is None else ended
        failed = ended * share
    queues: Counter[str] = Counter()
    for role in _NAMING_ROLES:
        for line in timeline.lines(role, name):
            if line.meaning.queue and (jobs := int(np.nansum(line.values))):
                queues[line.meaning.queue] += jobs
    scope = name if timeline.is_by_type("batches") else None
    batches, attempts = timeline.counts("batches", scope), timeline.counts("attempts", scope)
    if attempts is None:
        attempts = timeline.counts("arrivals", scope)
    size = np.nansum(attempts) / np.nansum(batches) if batches is not None and attempts is not None else 1
    return Flow(name, queues, ended, failed, weights, float(size) if 1.05 < size < np.inf else 1)


def _outcomes(timeline: Timeline, name: str | None) -> tuple[Floats | None, Floats | None]:
    """Attempts that ended, and those of them that failed."""
    arrivals, sent, attempts, done, batches, failed, retried, lost, failed_batches = (
        own_counts(timeline, role, name) for role in (*JOB_COUNTS, *_FAILURE_ROLES)
    )
    if failed is None and (parts := [each for each in (retried, lost) if each is not None]):
        failed = across(np.nansum, parts)
    if failed is None and attempts is not None and done is not None:
        # Attempts that are still running make the difference rise and fall. Only failures make it stay up.
        ahead = np.cumsum(np.nan_to_num(attempts - done))
        kept = np.minimum.accumulate(ahead[::-1])[::-1]
        failed = np.diff(kept, prepend=min(kept[0], 0)) + 0 * (attempts - done)
        failed[-1] = min(failed[-1], failed[-2]) if len(failed) > 1 else 0
    if done is not None:
        ended: Floats | None = done if failed is None else done + failed
    else:
        ended = next((each for each in (attempts, sent, arrivals, batches) if each is not None), None)
    if failed is None and ended is not None and batches is not None and failed_batches is not None:
        failed = ended * failed_batches / np.maximum(batches, 1e-9)
    if ended is None or failed is None:
        return ended, None
    return np.maximum(ended, failed), failed


def backlog_of(timeline: Timeline, flow: Flow, every: list[Flow]) -> Floats | None:
    """Its share of the jobs that wait in its queue."""
    lines = [
        line.values
        for line in timeline.lines("backlog")
        if (subject := line.meaning.queue or line.meaning.type) in (flow.queue, flow.type, None)
        or (subject and flow.type is None and not flow.queues)
    ]
    if not lines:
        return None
    is_own = any(line.meaning.type == flow.type for line in timeline.lines("backlog", flow.type))
    is_whole = any(not (line.meaning.queue or line.meaning.type) for line in timeline.lines("backlog"))
    sharing = [flow] if is_own else [each for each in every if is_whole or each.queue == flow.queue]
    return across(np.nansum, lines) * float(flow.weights.sum() / sum(each.weights.sum() for each in sharing))
