"""Which jobs may join a queue or start: limits, uniqueness, partitions and circuit breakers."""

from typing import Annotated, Literal

from pydantic import Field

from engine.spec.layering import Layer
from engine.spec.values import Count, PositiveCount, PositiveRate, PositiveSeconds, Seconds, Share, Spec


class Limits(Layer, frozen=True):
    """Limits on a queue or a job type. Each queue counts separately."""

    max_queue: Count | None = Field(
        default=None,
        title="Queue length",
        description="New jobs are dropped while this many are waiting.",
    )
    ttl: Seconds | None = Field(
        default=None,
        title="Time to live",
        description="A job older than this is dropped instead of started: Celery's expires, SQS's "
        "MessageRetentionPeriod.",
    )
    rate: PositiveRate | None = Field(
        default=None,
        title="Start rate",
        description="The most jobs that may start, per second or such as \"100/min\": Celery's rate_limit, BullMQ's "
        "limiter.",
    )
    burst: PositiveCount = Field(
        default=1, title="Start burst", description="How many jobs the rate limit lets start at once."
    )
    window: PositiveSeconds | None = Field(
        default=None,
        title="Window",
        description="Count the rate limit in fixed windows of this length, instead of with a token bucket.",
    )
    window_start: Literal["clock", "first_use"] = Field(
        default="clock",
        title="A window starts",
        description="Whether windows follow the clock, or each opens when a job first starts, as in BullMQ.",
    )
    concurrency: PositiveCount | None = Field(
        default=None, title="Concurrency", description="The most attempts that may run at once."
    )
    per: Literal["fleet", "worker", "key"] = Field(
        default="fleet",
        title="Counted per",
        description="Whether the rate and concurrency limits apply to all workers together, to each worker, or to "
        "each key.",
    )
    by_type: bool = Field(
        default=False,
        title="By job type",
        description='With per = "worker", each job type also counts separately, as in Celery.',
    )
    throttled: Literal["wait", "fail", "drop"] = Field(
        default="wait",
        title="When throttled",
        description="Whether a job that is over a limit waits, fails an attempt, or is dropped.",
    )
    fail_after: Seconds = Field(
        default=0,
        title="Refusal time",
        description="How long a throttled attempt occupies its slot before it is refused.",
    )
    retry_for: Seconds | Literal["lease"] = Field(
        default=0.0,
        title="Keep trying for",
        description="How long a throttled attempt keeps asking before it fails, as Lambda does: a time, or until its "
        '"lease" ends.',
    )


class Unique(Layer, frozen=True):
    """Deduplication: a job locks its type and key. A duplicate is merged, so it neither runs nor counts as lost."""

    until: Literal["start", "end"] | None = Field(
        default=None,
        title="Held until",
        description="Whether the lock lasts until the job starts or until it ends. If this and ttl are left out, "
        '"end".',
    )
    ttl: PositiveSeconds | None = Field(
        default=None, title="Held for", description="The lock expires this long after the job arrives."
    )
    keep: Literal["first", "last"] = Field(
        default="first",
        title="Keep the",
        description='With "last", a duplicate replaces a job that has not started. Together with a delay, that is a '
        "debounce.",
    )


class Partitions(Layer, frozen=True):
    """As in Kafka, keys are hashed to partitions. Each runs in order, and belongs to one worker."""

    count: PositiveCount | None = Field(
        default=None,
        title="Partitions",
        description="The number of partitions. Workers beyond it stay idle. If left out, one for each slot that the "
        "pool can have.",
    )
    rebalance: Seconds = Field(
        default=0,
        title="Rebalance time",
        description="How long deliveries pause when a worker joins or leaves.",
    )


class Breaker(Spec, frozen=True):
    """A circuit breaker for each dependency."""

    window: Annotated[PositiveCount, Field(le=10_000)] = Field(
        default=20, title="Window", description="How many recent calls the breaker looks at."
    )
    threshold: Annotated[Share, Field(gt=0)] = Field(
        default=0.5,
        title="Threshold",
        description="The breaker opens when this share of those calls failed or timed out.",
    )
    cooldown: PositiveSeconds = Field(
        default=30, title="Cooldown", description="How long the breaker stays open before it lets trial calls through."
    )
    probes: PositiveCount = Field(
        default=1, title="Probes", description="How many trial calls must succeed for the breaker to close."
    )
    when_open: Literal["hold", "fail"] = Field(
        default="hold",
        title="When open",
        description="Whether an open breaker holds jobs back without using an attempt, or fails them at once.",
    )
