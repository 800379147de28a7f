"""Each job type's usual run time and failures, and the incidents that are left out of those."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from engine.importing.facts import Basis, Findings
from engine.importing.figures import lacks_fault_duration
from engine.importing.monitoring.exporters import BULLMQ, LAMBDA
from engine.importing.monitoring.flows import Flow, own_counts
from engine.importing.monitoring.stretches import Mask, Stretch, calm, outages, ratio, slowdowns
from engine.importing.monitoring.timeline import Timeline, across
from engine.importing.monitoring.times import Times, times_of
from engine.importing.run_times import distribution, rounded
from engine.units import listed, show_share, show_time

_FEWEST_SAMPLES = 30  # Of jobs seen running, for a mean run time.
_FEWEST_FAILURES = 5
_BEYOND_BUCKETS = 0.01
_SPLIT_QUEUES = 0.95


@dataclass(eq=False)
class JobType:
    name: str
    flow: Flow
    runs: Times
    stretches: list[Stretch] = field(default_factory=list)
    mean: float = 0  # Of its usual run time, if known.

    def of_kind(self, kind: str) -> list[Stretch]:
        return [each for each in self.stretches if each.kind == kind]


def job_type(timeline: Timeline, name: str, flow: Flow) -> JobType:
    job = JobType(name, flow, times_of(timeline, "run", flow))
    if flow.ended is not None and flow.failed is not None:
        job.stretches += outages(flow.failed, flow.ended)
    if (seconds := job.runs.typical()) is not None:
        job.stretches += slowdowns(np.where(calm(job.stretches, timeline.steps), seconds, np.nan), job.runs.counts)
    return job


def add_job_type(found: Findings, timeline: Timeline, job: JobType) -> None:
    if queue := job.flow.queue:
        found.add(("job_types", job.name, "queue"), queue, "the metrics' queue label", Basis.INFERRED)
        if job.flow.queues[queue] < _SPLIT_QUEUES * job.flow.queues.total():
            found.lacks(
                f"{job.name} uses the queues {listed(list(job.flow.queues))}. All its jobs are put in {queue}.",
                "Give it a job type for each queue.",
            )
    _add_run_time(found, timeline, job, calm(job.stretches, timeline.steps))
    _add_failures(found, timeline, job)
    if LAMBDA in timeline.exporters and not timeline.has("batches") and timeline.has("arrivals"):
        found.lacks("How many jobs a call of the function takes. One stands in.", "Add Lambda's Invocations.")


def _add_run_time(found: Findings, timeline: Timeline, job: JobType, usual: Mask) -> None:
    path, source, size = ("job_types", job.name, "duration"), job.runs.source, job.flow.batch_size
    mean, points = job.runs.mean(usual), job.runs.points(usual)
    if not (mean or points):  # All its runs may have been in incidents.
        usual = np.ones_like(usual)
        mean, points = job.runs.mean(usual), job.runs.points(usual)
    if size > 1 and (mean or points):
        mean, points = (mean or points[0][0]) / size, []
        source += f", over {size:.3g} jobs in a batch"
    if not (mean or points) and (mean := _mean_by_busy_slots(timeline, job, usual)):
        source = timeline.source("busy", "done")
    if not (mean or points):
        found.lacks(f"How long {job.name} runs.", "Give --run-mean, or --run-p50 and --run-p95.", path)
        return
    job.mean = mean or next((seconds for seconds, share in points if share >= 0.5), points[-1][0])
    found.add(path, distribution(points, mean, np.nansum(job.runs.counts[usual])), source, Basis.INFERRED)
    beyond = 1 - points[-1][1] if job.runs.bucket_points(usual) else 0
    if beyond > _BEYOND_BUCKETS:
        rest = "Their mean is kept, and their spread is assumed" if mean else "A tail like the rest stands in"
        found.lacks(
            f"How long the slowest {show_share(beyond)} of {job.name} run: the buckets stop at "
            f"{show_time(points[-1][0])}. {rest}, so a timeout among them cannot be judged.",
            "Add longer buckets to the histogram, or record the jobs.",
        )
    elif len(points) + bool(mean) < 2:
        found.lacks(
            f"How much the run times of {job.name} vary. A spread about as large as their mean stands in.",
            "Add their p50 and p95, or give --run-p50 and --run-p95.",
        )


def _mean_by_busy_slots(timeline: Timeline, job: JobType, usual: Mask) -> float | None:
    """Little's law: the slots that are busy, on average, are the rate of attempts times their length."""
    lines = timeline.lines("busy", job.flow.type)
    if not lines or job.flow.ended is None:
        return None
    busy = across(np.nansum, (line.values for line in lines))
    return ratio(busy * timeline.step, job.flow.ended, usual) if np.nansum(busy[usual]) >= _FEWEST_SAMPLES else None


def _add_failures(found: Findings, timeline: Timeline, job: JobType) -> None:
    path, flow = ("job_types", job.name, "fail_rate"), job.flow
    if flow.ended is None or flow.failed is None:
        found.lacks(f"How often {job.name} fails. It never does here.", "Add its failures, or give --fail-rate.", path)
        return
    share = ratio(flow.failed, flow.ended, calm(job.of_kind("outage"), timeline.steps))
    if share > 1e-9:
        # One job that fails brings its whole batch back.
        own = 1 - (1 - min(share, 1)) ** (1 / flow.batch_size)
        found.add(path, rounded(own), _failure_source(timeline), Basis.INFERRED)
        lacks_fault_duration(found, job.name)
    retried, lost = (own_counts(timeline, role, flow.type) for role in ("retried", "lost"))
    if retried is not None and lost is not None and not np.nansum(retried) and np.nansum(lost) >= _FEWEST_FAILURES:
        limit = ("policy", "types", job.name, "retry", "max_attempts")
        found.add(limit, 1, f"{np.nansum(lost):,.0f} failures and no retry", Basis.INFERRED)
    elif np.nansum(flow.failed):
        found.lacks(
            "The retry settings. The system's defaults stand in.",
            "Record the running system, or set retry in the policy.",
            ("policy", "retry"),
        )
    if BULLMQ in timeline.exporters:
        found.lacks("Attempts that failed and were tried again: BullMQ counts only the last.", "Record the jobs.")


def _failure_source(timeline: Timeline) -> str:
    return timeline.source("failed", "retried", "lost", "failed_batches", "fail_rate") or timeline.source(
        "attempts", "done"
    )


def add_incidents(found: Findings, timeline: Timeline, jobs: list[JobType]) -> None:
    """Types that met the same incidents share a dependency. The busiest of them gives the times."""
    groups: list[list[JobType]] = []
    for job in jobs:
        if job.stretches:
            group = next((each for each in groups if _alike(each[0].stretches, job.stretches)), None)
            groups.append([job]) if group is None else group.append(job)
    for number, group in enumerate(groups, start=1):
        first, name = group[0], f"dependency {number}" if len(groups) > 1 else "dependency"
        names = listed([job.name for job in group])
        found.add(("dependencies", name, "name"), name, f"the incidents of {names}", Basis.INFERRED)
        for job in group:
            found.add(("job_types", job.name, "dependency"), name, f"the incidents of {names}", Basis.INFERRED)
        for kind, source in (("outage", _failure_source(timeline)), ("slowdown", first.runs.source)):
            for place, stretch in enumerate(first.of_kind(kind), start=1):
                incident = _incident(timeline, first, stretch) | {"dependency": name}
                found.add(("incidents", f"{kind} {place} of {names}"), incident, source, Basis.INFERRED)
        if first.of_kind("outage"):
            _add_refusal_time(found, timeline, first, name)


def _alike(some: list[Stretch], others: list[Stretch]) -> bool:
    return len(some) == len(others) and all(map(Stretch.resembles, some, others))


def _incident(timeline: Timeline, job: JobType, stretch: Stretch) -> dict[str, Any]:
    start, end = stretch.start * timeline.step, stretch.end * timeline.step
    if stretch.kind == "outage":
        size = {"share": rounded(stretch.size, 2)} if stretch.size < 1 else {}
    else:
        # A run is counted as it ends, and is slowed if it starts in the incident.
        late = job.mean * stretch.size
        start, end, size = max(start - late, 0), max(end - late, timeline.step), {"factor": rounded(stretch.size)}
    return {"kind": stretch.kind, "at": round(float(start), 1), "duration": round(float(end - start), 1)} | size


def _add_refusal_time(found: Findings, timeline: Timeline, job: JobType, dependency: str) -> None:
    path, longest = (
        ("dependencies", dependency, "fail_after"),
        max(job.of_kind("outage"), key=lambda s: s.end - s.start),
    )
    mean = job.runs.mean(slice(longest.steps.start + 1, longest.steps.stop - 1))
    if mean and longest.size > 0.5 and any(each.times_failures for each in timeline.exporters):
        refusal = (mean / job.flow.batch_size - (1 - longest.size) * job.mean) / longest.size
        found.add(path, rounded(max(refusal, 0.001)), job.runs.source, Basis.INFERRED)
    else:
        what = f"How long {job.name} takes to fail in an outage. It fails at once here, and so frees its slot."
        found.lacks(what, "Record the jobs, or set the dependency's fail_after.", path)
