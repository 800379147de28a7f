"""The one table of metrics: name, label, unit, and which way is better."""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["count", "seconds", "share", "per_second", "money"]


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    unit: Unit
    meaning: str
    better: Literal["lower", "higher"] = "lower"

    @property
    def is_whole(self) -> bool:
        """In any one run it is a whole number."""
        return self.unit == "count" and not self.name.endswith("_mean")

    @property
    def counts_events(self) -> bool:
        """A difference of a few may be chance, which one of a few workers is not."""
        return self.is_whole and self.name != "workers_max"


def _summary(name: str, meaning: str) -> list[Metric]:
    return [
        Metric(f"{name}_{figure}", f"{figure} {name.replace('_', ' ')}", "seconds", meaning)
        for figure in ("mean", "p50", "p95", "p99", "max")
    ]


# Also given for each job type. The kernel writes its figures in the order of these lists.
JOB_METRICS = (
    Metric("jobs", "jobs", "count", "Jobs measured: done plus lost plus merged.", "higher"),
    Metric("done", "jobs done", "count", "Jobs that succeeded.", "higher"),
    Metric("lost", "jobs lost", "count", "Dead plus dropped plus unfinished."),
    Metric("dead", "dead jobs", "count", "Jobs that ran out of attempts, redeliveries or retry budget."),
    Metric("dropped", "dropped jobs", "count", "Jobs turned away, expired, or lost in a crash after an early ack."),
    Metric("unfinished", "unfinished jobs", "count", "Jobs with no other outcome when the run ended."),
    *_summary("latency", "Arrival to success, over done jobs."),
    *_summary("wait", "First ready to first start, over jobs that started."),
    Metric("attempts", "attempts", "count", "Attempts started."),
    Metric("retries", "retries", "count", "Attempts beyond each job's first."),
    Metric("timeouts", "timeouts", "count", "Attempts that timed out."),
    Metric("duplicates", "duplicate runs", "count", "Attempts started while another ran, or after one had succeeded."),
    Metric(
        "wasted_seconds", "wasted slot time", "seconds", "Slot time of attempts other than each job's first success."
    ),
    Metric("on_time", "on time", "share", "Share of the jobs with a deadline that were done by it.", "higher"),
    Metric("throughput", "throughput", "per_second", "Jobs done a second, over the measurement window.", "higher"),
    Metric("merged", "merged jobs", "count", "Jobs absorbed by `unique`. They are not lost."),
    Metric("out_of_order", "jobs out of order", "count", "Jobs done while an earlier job of their key had no outcome."),
    Metric("workflows", "workflows", "count", "Arrivals of a type that has `then`.", "higher"),
    Metric("workflows_lost", "workflows lost", "count", "Workflows with a stage that never succeeded."),
    *_summary("workflow_latency", "From the first job's arrival to the last one's success."),
)
SYSTEM_METRICS = (
    Metric("crashes", "crashes", "count", "Workers that died."),
    Metric("makespan", "makespan", "seconds", "Time 0 to the last outcome or end of an attempt, or to `until`."),
    Metric("worker_seconds", "worker time", "seconds", "Workers provisioned, summed over the measurement window."),
    Metric(
        "utilization", "utilization", "share", "Busy over provisioned slot time, in the measurement window.", "higher"
    ),
    Metric("backlog_max", "largest backlog", "count", "Most jobs at once that have arrived and have no outcome."),
    Metric("recovery", "recovery time", "seconds", "From the last incident's end until ready jobs are back in range."),
    Metric("batches", "batches", "count", "Batches started."),
    Metric("batch_size_mean", "mean batch size", "count", "Jobs in a batch, on average.", "higher"),
    Metric("empty_polls", "empty polls", "count", "Polls that found nothing."),
    Metric("cost", "cost", "money", "`worker_seconds` at each pool's `price`. Null if no pool has one."),
    Metric("workers_max", "most workers", "count", "Most workers provisioned at once."),
    Metric("scalings", "scalings", "count", "Times that an autoscaler or a resize changed a pool's size."),
    Metric("workers_mean", "mean workers", "count", "Workers provisioned, on average over the measurement window."),
)
METRICS = {metric.name: metric for metric in (*JOB_METRICS, *SYSTEM_METRICS)}
COLUMN = {name: column for column, name in enumerate(METRICS)}
