"""What an engineer can choose: ordering, timeouts, retries, delivery, batching, limits and scaling."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from engine.spec.errors import FieldError
from engine.spec.scenario import Pools
from engine.spec.unions import plain_or_table, shape
from engine.spec.values import (
    Count,
    CountOrUnlimited,
    Name,
    Number,
    PositiveCount,
    PositiveNumber,
    PositiveSeconds,
    Seconds,
    Share,
    Spec,
)

Order = Literal["fifo", "lifo", "sjf", "priority", "fair"]
Action = Literal["retry", "requeue", "lease", "dead"]


class JitterRange(Spec, frozen=True):
    """With c from the curve and u uniform, retry n waits low × c + u × ((high − low) × c + add + add_per_retry × n)."""

    low: Number = Field(default=1, title="Low", description="The shortest wait, as a multiple of the curve's.")
    high: Number = Field(default=1, title="High", description="The longest wait, as a multiple of the curve's.")
    add: Seconds = Field(default=0, title="Add up to", description="Widens the range by this much.")
    add_per_retry: Seconds = Field(
        default=0, title="Add per retry", description="Widens it by this for each retry so far."
    )

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.high < self.low:
            raise FieldError("high", f"must be at least low, which is {self.low:g}")
        return self


Jitter = Annotated[
    Annotated[Literal["none", "full", "equal", "decorrelated"], shape("plain")]
    | Annotated[JitterRange, shape("table")],
    plain_or_table(),
]


class Budget(Spec, frozen=True):
    """A token bucket on retries that starts full. A job that is refused a retry is dead."""

    ratio: Number = Field(
        default=0.1, title="Ratio", description="Tokens that each first attempt adds. A retry costs 1."
    )
    burst: Number = Field(default=10, title="Burst", description="Most tokens that the bucket holds.")


class Retry(Spec, frozen=True):
    """When to try again. Base 2 s with cap 10 s waits 2, 4, 8, 10, 10 s."""

    max_attempts: CountOrUnlimited = Field(
        default=5, title="Attempts", description='Attempts in all, the first included, or "unlimited".'
    )
    curve: Literal["fixed", "linear", "exponential", "polynomial", "list"] = Field(
        default="exponential", title="Curve", description="How the wait grows from one retry to the next."
    )
    base: Seconds = Field(default=1, title="Base", description="The wait that the curve multiplies.")
    cap: Seconds | None = Field(default=None, title="Cap", description="Longest wait, before jitter.")
    offset: Seconds = Field(default=0, title="Offset", description="Added to every wait, before the cap.")
    factor: PositiveNumber = Field(
        default=2, title="Factor", description="Exponential curve: retry n waits base × factor^(n − 1)."
    )
    power: Number = Field(
        default=2, title="Power", description="Polynomial curve: retry n waits base × (n − shift)^power."
    )
    shift: float = Field(default=0, ge=-1e9, le=1e9, title="Shift", description="Polynomial curve: taken from n first.")
    delays: tuple[Seconds, ...] = Field(
        default=(),
        max_length=10_000,
        title="Delays",
        description="List curve: the waits in order. The last one repeats.",
    )
    jitter: Jitter = Field(
        default="none",
        title="Jitter",
        description="Full waits 0 to 100% of the curve; equal 50 to 100%; decorrelated from base to 3 × the last wait.",
    )
    round: PositiveSeconds | None = Field(
        default=None, title="Round down to", description="Rounds each wait down to a multiple of this."
    )
    tick: PositiveSeconds | None = Field(
        default=None,
        title="Tick",
        description="Rounds the due time up to a multiple of this, as a poller of retries does.",
    )
    waits_in: Literal["queue", "slot", "worker"] = Field(
        default="queue",
        title="Waits in",
        description="The broker; its slot, asleep; or a worker, unacknowledged, as Celery holds countdowns and retries.",
    )
    budget: Budget | None = Field(
        default=None, title="Retry budget", description="Limits retries to a share of the work."
    )

    @model_validator(mode="after")
    def _one_attempt(self) -> Self:
        if self.max_attempts == 0:
            raise FieldError("max_attempts", 'must be at least 1, or "unlimited": it counts the first attempt')
        return self


class AdaptiveLease(Spec, frozen=True):
    """A lease of `factor` times the longest of the queue's last 32 successful attempts; `max` until there is one."""

    factor: PositiveNumber = Field(default=2, title="Factor", description="Multiplies the longest recent duration.")
    min: PositiveSeconds = Field(default=1, title="Shortest", description="The shortest lease.")
    max: PositiveSeconds = Field(default=43_200, title="Longest", description="The longest lease, and the first.")


Lease = Annotated[
    Annotated[PositiveSeconds, shape("plain")] | Annotated[AdaptiveLease, shape("table")], plain_or_table()
]


class On(Spec, frozen=True):
    """What follows each kind of failure: "retry" backs off, "requeue" is ready at once, "lease" waits for it to end."""

    error: Action = Field(default="retry", title="After an error", description="What follows an error.")
    timeout: Action = Field(default="retry", title="After a timeout", description="What follows a timeout.")
    crash: Action | None = Field(
        default=None, title="After a crash", description='If left out, "lease" where there is one, else "requeue".'
    )
    expiry: Literal["retry", "requeue", "dead"] = Field(
        default="requeue", title="After a lease ends", description="What follows when a lease ends unacknowledged."
    )


class Delivery(Spec, frozen=True):
    """How jobs are handed to workers, and taken back."""

    lease: Lease | None = Field(
        default=None,
        title="Lease",
        description="The visibility timeout, from delivery. When it ends the job is ready again, and the old copy goes on.",
    )
    heartbeat: PositiveSeconds | None = Field(
        default=None, title="Heartbeat", description="A live worker renews the lease this often."
    )
    ack: Literal["late", "early"] = Field(
        default="late",
        title="Acknowledge",
        description="Early acknowledges as the attempt starts: no lease runs out, but a crash drops the job.",
    )
    on: On = Field(default_factory=On, title="On failure", description="What follows each kind of failure.")
    max_redeliveries: CountOrUnlimited | None = Field(
        default=None,
        title="Redeliveries",
        description="If set, deliveries ended by a crash or a lease are counted apart from attempts: 1 allows two.",
    )
    prefetch: Count = Field(default=0, title="Prefetch", description="Waiting jobs that a worker may hold, per slot.")
    poll: Seconds = Field(
        default=0,
        title="Poll interval",
        description="A worker that found nothing looks again after this. 0 is long polling.",
    )
    eject_after: PositiveCount | None = Field(
        default=None, title="Eject after", description="Unacknowledged deliveries in a row that get a worker ejected."
    )
    eject_for: PositiveSeconds | None = Field(
        default=None, title="Eject for", description="How long an ejected worker gets nothing. For good if left out."
    )


class Batch(Spec, frozen=True):
    """A slot takes several jobs, is busy for the overhead plus their durations, and they all end together."""

    size: PositiveCount = Field(default=1, title="Size", description="Most jobs in a batch.")
    flush: Literal["linger", "clock", "full"] = Field(
        default="linger",
        title="Flush",
        description="A batch that is not full leaves once its oldest job has waited, at multiples of the wait, or never.",
    )
    wait: Seconds = Field(default=0, title="Wait", description="How long to linger, or the clock's period.")
    on_failure: Literal["job", "batch"] = Field(
        default="job", title="A failure fails the", description="One job's failure fails that job, or the whole batch."
    )


class Limits(Spec, frozen=True):
    """Bounds on a queue. Each queue counts separately."""

    max_queue: Count | None = Field(
        default=None,
        title="Queue length",
        description="Beyond this many waiting jobs, the newest arrivals are dropped.",
    )
    ttl: Seconds | None = Field(
        default=None, title="Time to live", description="A job older than this when its turn comes is dropped unrun."
    )
    rate: PositiveNumber | None = Field(default=None, title="Start rate", description="Most starts a second.")
    burst: PositiveCount = Field(
        default=1, title="Start burst", description="Starts that the rate limit allows at once."
    )
    concurrency: PositiveCount | None = Field(default=None, title="Concurrency", description="Most attempts at once.")
    throttled: Literal["wait", "fail"] = Field(
        default="wait", title="When throttled", description="A job over a limit waits, or fails and uses up an attempt."
    )


class Breaker(Spec, frozen=True):
    """A circuit breaker for each dependency."""

    window: Annotated[PositiveCount, Field(le=10_000)] = Field(
        default=20, title="Window", description="How many of the latest calls it looks at."
    )
    threshold: Annotated[Share, Field(gt=0)] = Field(
        default=0.5, title="Threshold", description="It opens when this share of the window failed or timed out."
    )
    cooldown: PositiveSeconds = Field(
        default=30, title="Cooldown", description="How long it stays open before probing."
    )
    probes: PositiveCount = Field(default=1, title="Probes", description="Calls that must succeed for it to close.")
    when_open: Literal["hold", "fail"] = Field(
        default="hold", title="When open", description="Jobs are held without using up an attempt, or fail at once."
    )


class Autoscale(Spec, frozen=True):
    """At each interval it wants ceil((ready + running jobs) / target) workers."""

    pool: Name | None = Field(
        default=None, title="Pool", description="The pool that it scales. May be left out where there is only one."
    )
    min: Count = Field(default=1, title="Fewest workers", description="It never wants fewer.")
    max: PositiveCount = Field(title="Most workers", description="It never wants more.")
    target: PositiveNumber = Field(default=1, title="Target", description="Ready and running jobs per worker.")
    interval: PositiveSeconds = Field(default=15, title="Interval", description="How often it looks.")
    startup: Seconds = Field(default=0, title="Start-up time", description="How long a new worker takes to start work.")
    stabilize: Seconds = Field(
        default=0, title="Stabilize", description="It shrinks only to the highest wish of this much recent time."
    )
    grace: Seconds | None = Field(
        default=None, title="Grace", description="A leaving worker is killed after this long. It finishes if left out."
    )

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise FieldError("max", f"must be at least min, which is {self.min}")
        return self


class QueueRules(Spec, frozen=True):
    """The settings that each queue may have of its own."""

    order: Order = Field(
        default="fifo",
        title="Order",
        description="Which ready job is next: longest ready, newest, shortest, lowest priority number, or types in turn.",
    )
    timeout: PositiveSeconds | None = Field(
        default=None, title="Timeout", description="Ends an attempt, or a whole batch, that has run this long."
    )
    retry: Retry = Field(default_factory=Retry, title="Retry", description="When to try again.")
    delivery: Delivery = Field(default_factory=Delivery, title="Delivery", description="How jobs reach workers.")
    batch: Batch | None = Field(default=None, title="Batch", description="Run several jobs in one go.")
    limits: Limits = Field(default_factory=Limits, title="Limits", description="Bounds on each queue.")


class QueueOverride(QueueRules, frozen=True):
    """Overrides the policy for one queue, key by key."""

    @model_serializer(mode="wrap")
    def _only_what_is_set(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A default written out would override the policy when read back. A return type would hide the schema.
        return _keep_set(self, handler(self))


def _keep_set(model: Spec, dumped: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in dumped.items() if key in model.model_fields_set}
    return {
        key: _keep_set(inner, value) if isinstance(inner := getattr(model, key), Spec) else value
        for key, value in kept.items()
    }


def _overridden(base: Any, override: Any) -> Any:
    if not (isinstance(base, Spec) and isinstance(override, Spec)) or isinstance(override, JitterRange):
        return override
    changes = {key: _overridden(getattr(base, key), getattr(override, key)) for key in override.model_fields_set}
    return base.model_copy(update=changes)


class Policy(QueueRules, frozen=True):
    """What an engineer can choose."""

    name: Name = Field(default="default", title="Name", description="What results call this policy.")
    weights: dict[Name, PositiveNumber] = Field(
        default_factory=dict,
        title="Queue weights",
        description="Pools draw among their queues in proportion, not in order. A queue that is left out weighs 1.",
    )
    routes: dict[Name, Name] = Field(
        default_factory=dict, title="Routes", description="Sends a job type to another queue."
    )
    queues: dict[Name, QueueOverride] = Field(
        default_factory=dict, title="Queue overrides", description="Settings of one queue, over the policy's."
    )
    pools: Pools | None = Field(default=None, title="Pools", description="Replaces the scenario's pools.")
    breaker: Breaker | None = Field(default=None, title="Circuit breaker", description="One for each dependency.")
    autoscale: Autoscale | None = Field(default=None, title="Autoscaling", description="Sizes one pool to its work.")

    def rules_for(self, queue: str) -> QueueRules:
        """The settings in force on one queue."""
        rules: QueueRules = _overridden(self, self.queues[queue]) if queue in self.queues else self
        return rules
