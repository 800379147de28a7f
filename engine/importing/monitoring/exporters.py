"""The metrics that known exporters and CloudWatch give, by the role that each plays here.

Counted roles: `arrivals` (new jobs), `sent` (retries too), `attempts`, `done`, `failed` (attempts), `retried`, `lost`,
`batches`, `failed_batches`, and a histogram's `_bucket`, `_sum` and `_count`. The others are levels.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

# Two values of one of these in a metric mean two systems, such as production and staging.
DEPLOYMENT_LABELS = ("cluster", "namespace", "env", "environment")
# Labels that tell one part of a figure from another. Series that differ in no such label may be copies.
PART_LABELS = ("name", "task", "job_name", "worker", "hostname", "identity", "queue", "queue_name", "queues")
KNOWN_LABELS = ("__name__", "instance", "le", "quantile", "type", "state", "quiet", *PART_LABELS, *DEPLOYMENT_LABELS)


@dataclass(frozen=True, eq=False)
class Exporter:
    title: str
    preset: str | None
    roles: Mapping[str, str]  # By metric, less the prefix. "metric:value" goes by its `type`, `state` or `quantile`.
    prefix: str = ""
    distinctive: tuple[str, ...] = ()  # Metrics that show a prefix that was changed.
    type_label: str = ""
    host_label: str = "hostname"
    sees_all_jobs: bool = False  # Each instance counts the whole system's, so instances are not added up.
    times_failures: bool = True  # Its run times cover failed attempts too.
    metrics: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "metrics", frozenset(key.partition(":")[0] for key in self.roles))

    def role(self, metric: str, labels: Mapping[str, str]) -> str | None:
        value = labels.get("type") or labels.get("state") or labels.get("quantile")
        return self.roles.get(f"{metric}:{value}") or self.roles.get(metric)


def _histogram(metric: str, role: str) -> dict[str, str]:
    return {f"{metric}_{part}": f"{role}_{part}" for part in ("bucket", "sum", "count")}


CELERY_EXPORTER = Exporter(
    "celery-exporter",
    "celery",
    {
        "task_sent_total": "sent",
        "task_started_total": "attempts",
        "task_succeeded_total": "done",
        "task_retried_total": "retried",
        "task_failed_total": "lost",
        "queue_length": "backlog",
        "active_worker_count": "workers",
        "active_process_count": "slots",
        **_histogram("task_runtime", "run"),
        **_histogram("task_queue_wait_time", "wait"),
    },
    prefix="celery_",
    distinctive=("task_sent_total", "task_runtime_bucket"),
    type_label="name",
    sees_all_jobs=True,
    times_failures=False,
)
FLOWER = Exporter(
    "Flower",
    "celery",
    {
        "events_total:task-sent": "sent",
        "events_total:task-started": "attempts",
        "events_total:task-succeeded": "done",
        "events_total:task-retried": "retried",
        "events_total:task-failed": "lost",
        "worker_online": "workers",
        **_histogram("task_runtime_seconds", "run"),
    },
    prefix="flower_",
    type_label="task",
    host_label="worker",
    sees_all_jobs=True,
    times_failures=False,
)
YABEDA = Exporter(
    "yabeda-sidekiq",
    "sidekiq",
    {
        "jobs_enqueued_total": "sent",
        "jobs_executed_total": "attempts",
        "jobs_success_total": "done",
        "jobs_failed_total": "failed",
        "jobs_waiting_count": "backlog",
        "queue_latency": "age",
        "active_workers_count": "busy",
        "active_processes": "workers",
        **_histogram("job_runtime_seconds", "run"),
        **_histogram("job_latency_seconds", "wait"),
    },
    prefix="sidekiq_",
    type_label="worker",
)
RUBY_EXPORTER = Exporter(
    "prometheus_exporter",
    "sidekiq",
    {
        "sidekiq_jobs_total": "attempts",
        "sidekiq_failed_jobs_total": "failed",
        "sidekiq_dead_jobs_total": "lost",
        "sidekiq_queue_backlog": "backlog",
        "sidekiq_queue_latency_seconds": "age",
        "sidekiq_process_concurrency": "concurrency",
        "sidekiq_stats_processes_size": "workers",
        "sidekiq_stats_workers_size": "busy",
        **{f"sidekiq_job_duration_seconds:0.{digits}": f"run_p{digits:0<2}" for digits in ("1", "5", "9", "99")},
        **_histogram("sidekiq_job_duration_seconds", "run"),
    },
    prefix="ruby_",
    distinctive=("sidekiq_jobs_total",),
    type_label="job_name",
)
BULLMQ = Exporter(
    "BullMQ",
    "bullmq",
    {
        "job_completed_total": "done",
        "job_failed_total": "lost",
        "job_count:waiting": "backlog",
        "job_count:prioritized": "backlog",
        "job_count:paused": "backlog",
        "job_count:active": "busy",
    },
    prefix="bullmq_",
    sees_all_jobs=True,
)
SQS = Exporter(
    "SQS",
    "sqs",
    {
        "NumberOfMessagesSent": "arrivals",
        "NumberOfMessagesReceived": "attempts",
        "NumberOfMessagesDeleted": "done",
        "ApproximateNumberOfMessagesVisible": "backlog",
        # These take in messages that await redelivery, so they are no busy slots and no wait.
        "ApproximateNumberOfMessagesNotVisible": "ignore",
        "ApproximateAgeOfOldestMessage": "ignore",
        **dict.fromkeys(
            ("ApproximateNumberOfMessagesDelayed", "NumberOfEmptyReceives", "SentMessageSize"),
            "ignore",
        ),
    },
)
LAMBDA = Exporter(
    "Lambda",
    None,
    {
        "Invocations": "batches",
        "Errors": "failed_batches",
        "Duration": "run_mean",
        "InvokedEventCount": "attempts",
        "FailedInvokeEventCount": "failed",
        **dict.fromkeys(("Throttles", "ConcurrentExecutions", "PolledEventCount", "DeletedEventCount"), "ignore"),
    },
)
# Where two describe one system, the earlier says more.
EXPORTERS = (CELERY_EXPORTER, FLOWER, YABEDA, RUBY_EXPORTER, BULLMQ)


def identified(names: Collection[str]) -> dict[str, tuple[Exporter, str]]:
    """Of some Prometheus metrics, those that are known, each with its exporter and its name less the prefix."""
    known: dict[str, tuple[Exporter, str]] = {}
    for exporter in reversed(EXPORTERS):
        changed = {name.removesuffix(end) for end in exporter.distinctive for name in names if name.endswith(end)}
        for prefix in {exporter.prefix, *changed}:
            known |= {prefix + each: (exporter, each) for each in exporter.metrics if prefix + each in names}
    return known
