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
    Metric("jobs", "jobs", "count", "All measured jobs: done, lost or merged.", "higher"),
    Metric("done", "jobs done", "count", "Jobs that succeeded.", "higher"),
    Metric("lost", "jobs lost", "count", "Jobs that never succeeded: dead, dropped or unfinished."),
    Metric("dead", "dead jobs", "count", "Jobs that ran out of attempts, redeliveries or retry budget."),
    Metric("dropped", "dropped jobs", "count", "Jobs rejected by a limit, expired, or lost in a crash."),
    Metric("unfinished", "unfinished jobs", "count", "Jobs still waiting or running when the run ended."),
    *_summary("latency", "Time from a job's arrival to its success, retries included. Lost jobs are left out."),
    *_summary("wait", "Time in the queue before a job's first attempt. Jobs that never started are left out."),
    Metric("attempts", "attempts", "count", "Attempts started."),
    Metric("retries", "retries", "count", "Attempts after a job's first."),
    Metric("timeouts", "timeouts", "count", "Attempts that timed out."),
    Metric("duplicates", "duplicate runs", "count", "Attempts at a job that was already running or done."),
    Metric("wasted_seconds", "wasted slot time", "seconds", "Time that slots spent on failed or duplicate attempts."),
    Metric("on_time", "on time", "share", "Of the jobs with a deadline, the share that met it.", "higher"),
    Metric("throughput", "throughput", "per_second", "Jobs done per second in the measurement window.", "higher"),
    Metric("merged", "merged jobs", "count", "Duplicates removed by `unique`. They do not count as lost."),
    Metric(
        "out_of_order", "jobs out of order", "count", "Jobs that finished ahead of an earlier job with the same key."
    ),
    Metric("workflows", "workflows", "count", "Workflows started: arrivals of a job type that has `then`.", "higher"),
    Metric("workflows_lost", "workflows lost", "count", "Workflows with a stage that never succeeded."),
    *_summary("workflow_latency", "Time from the first job's arrival to the last job's success."),
)
SYSTEM_METRICS = (
    Metric("crashes", "crashes", "count", "Workers that died."),
    Metric("makespan", "makespan", "seconds", "Time until the last job or attempt ended, or the run stopped."),
    Metric(
        "worker_seconds",
        "worker time",
        "seconds",
        "Total time of all workers, busy or idle, in the measurement window.",
    ),
    Metric(
        "utilization",
        "utilization",
        "share",
        "The share of slot time that was busy in the measurement window.",
        "higher",
    ),
    Metric(
        "backlog_max", "largest backlog", "count", "The most jobs that were waiting, running or due a retry at once."
    ),
    Metric(
        "recovery",
        "recovery time",
        "seconds",
        "Time from the last incident's end until the queue is back to its usual length.",
    ),
    Metric("batches", "batches", "count", "Batches started."),
    Metric("batch_size_mean", "mean batch size", "count", "Jobs in a batch, on average.", "higher"),
    Metric("empty_polls", "empty polls", "count", "Polls that found nothing."),
    Metric("cost", "cost", "money", "Worker time at each pool's `price`. Null if no pool has a price."),
    Metric(
        "workers_max", "most workers", "count", "The most workers at once, including any that are starting or stopping."
    ),
    Metric("scalings", "scalings", "count", "How often an autoscaler or a resize changed a pool's size."),
    Metric("workers_mean", "mean workers", "count", "The mean number of workers in the measurement window."),
)
METRICS = {metric.name: metric for metric in (*JOB_METRICS, *SYSTEM_METRICS)}
COLUMN = {name: column for column, name in enumerate(METRICS)}
