"""What an engineer can choose: ordering, timeouts, retries, delivery, batching, limits and scaling."""

from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from engine import presets
from engine.spec.errors import FieldError, unknown
from engine.spec.layering import Layer, as_defaults, keep_set, values_over
from engine.spec.retry import JitterRange, Retry
from engine.spec.scenario import Pools
from engine.spec.unions import plain_or_table, shape
from engine.spec.values import (
    Count,
    CountOrUnlimited,
    Name,
    PositiveCount,
    PositiveNumber,
    PositiveSeconds,
    Seconds,
    Share,
    Spec,
)

Order = Literal["fifo", "lifo", "sjf", "priority", "fair"]
Action = Literal["retry", "requeue", "lease", "dead"]


class AdaptiveLease(Spec, frozen=True):
    """A lease of `factor` times the longest of the queue's last 32 successful attempts; `max` until there is one."""

    factor: PositiveNumber = Field(default=2, title="Factor", description="Multiplies the longest recent duration.")
    min: PositiveSeconds = Field(default=1, title="Shortest", description="The shortest lease.")
    max: PositiveSeconds = Field(default=43_200, title="Longest", description="The longest lease, and the first.")


Lease = Annotated[
    Annotated[PositiveSeconds, shape("plain")] | Annotated[AdaptiveLease, shape("table")], plain_or_table()
]


class On(Layer, frozen=True):
    """What follows each kind of failure: "retry" backs off, "requeue" is ready at once, "lease" waits for it to end."""

    error: Action = Field(default="retry", title="After an error", description="What follows an error.")
    timeout: Action = Field(default="retry", title="After a timeout", description="What follows a timeout.")
    crash: Action | None = Field(
        default=None, title="After a crash", description='If left out, "lease" where there is one, else "requeue".'
    )
    expiry: Literal["retry", "requeue", "dead"] = Field(
        default="requeue", title="After a lease ends", description="What follows when a lease ends unacknowledged."
    )
    deploy: Literal["requeue", "crash"] = Field(
        default="requeue",
        title="After a deploy's grace",
        description="A job that still runs is handed back without using up an attempt, or is killed as by a crash.",
    )


class Delivery(Layer, frozen=True):
    """How jobs are handed to workers, and taken back."""

    lease: Lease | None = Field(
        default=None,
        title="Lease",
        description="The visibility timeout, from delivery. When it ends the job is ready again; the old copy goes on.",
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
        description="A part-full batch leaves once its oldest job has waited, at multiples of the wait, or never.",
    )
    wait: Seconds = Field(default=0, title="Wait", description="How long to linger, or the clock's period.")
    on_failure: Literal["job", "batch"] = Field(
        default="job", title="A failure fails the", description="One job's failure fails that job, or the whole batch."
    )


class Limits(Layer, frozen=True):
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
        default=0,
        title="Stabilize",
        description="It shrinks only to the highest size that it wanted in this much recent time.",
    )
    grace: Seconds | None = Field(
        default=None, title="Grace", description="A leaving worker is killed after this long. It finishes if left out."
    )

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise FieldError("max", f"must be at least min, which is {self.min}")
        return self


class QueueRules(Layer, frozen=True):
    """The settings that each queue may have of its own."""

    order: Order = Field(
        default="fifo",
        title="Order",
        description="Which job is next: longest ready, newest, shortest, lowest priority number, or types in turn.",
    )
    timeout: PositiveSeconds | None = Field(
        default=None, title="Timeout", description="Ends an attempt, or a whole batch, that has run this long."
    )
    retry: Retry = Field(default_factory=Retry, title="Retry", description="When to try again.")
    delivery: Delivery = Field(default_factory=Delivery, title="Delivery", description="How jobs reach workers.")
    batch: Batch | None = Field(default=None, title="Batch", description="Run several jobs in one go.")
    limits: Limits = Field(default_factory=Limits, title="Limits", description="Bounds on each queue.")

    @property
    def backs_off(self) -> bool:
        """Whether any failure that can happen is followed by a wait on the retry curve."""
        on = self.delivery.on
        return "retry" in (on.error, on.crash, self.timeout and on.timeout, self.delivery.lease and on.expiry)


class QueueOverride(QueueRules, frozen=True):
    """Overrides the policy for one queue, key by key."""

    @model_serializer(mode="wrap")
    def _only_what_is_set(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A default written out would override the policy when read back. A return type would hide the schema.
        return keep_set(self, handler(self))


def _overridden(base: Any, override: Any) -> Any:
    if not (isinstance(base, Spec) and isinstance(override, Spec)) or isinstance(override, JitterRange):
        return override
    changes = {key: _overridden(getattr(base, key), getattr(override, key)) for key in override.model_fields_set}
    return base.model_copy(update=changes)


@cache
def preset_rules(name: presets.PresetName | None) -> QueueRules:
    """What a policy's keys are when it leaves them out."""
    rules: QueueRules = as_defaults(QueueRules.model_validate(presets.preset(name).settings if name else {}))
    return rules


def _known_preset(name: Any) -> Any:
    if isinstance(name, str) and name not in presets.NAMES:
        raise ValueError(unknown("preset", name, presets.NAMES))
    return name


class Policy(QueueRules, frozen=True):
    """What an engineer can choose."""

    name: Name = Field(default="default", title="Name", description="What results call this policy.")
    preset: Annotated[presets.PresetName, BeforeValidator(_known_preset)] | None = Field(
        default=None, title="Preset", description="Start from a real system's defaults. Other keys override them."
    )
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
    preset_copies: dict[Name, QueueRules] = Field(
        default_factory=dict,
        title="Earlier presets",
        description="Presets as they were when the experiment was stored, by name. They are used instead of today's.",
    )

    @model_validator(mode="after")
    def _rest_on_preset(self) -> Self:
        """Only what was written counts as set, so a policy that is read again under another preset takes that one's."""
        if self.preset_copies:
            today: dict[str, Any] = {
                name: preset_rules(name).model_dump() for name in presets.NAMES if name in self.preset_copies
            }
            earlier = {name: copy for name, copy in self.preset_copies.items() if copy.model_dump() != today.get(name)}
            vars(self)["preset_copies"] = earlier
            if not earlier:
                self.model_fields_set.discard("preset_copies")
        if "preset" in self.model_fields_set:
            vars(self).update(values_over(self.rules_of_preset(self.preset), self))
        return self

    def rules_of_preset(self, name: presets.PresetName | None) -> QueueRules:
        rules: QueueRules = as_defaults(self.preset_copies[name]) if name in self.preset_copies else preset_rules(name)
        return rules

    def rules_for(self, queue: str) -> QueueRules:
        """The settings in force on one queue."""
        rules: QueueRules = _overridden(self, self.queues[queue]) if queue in self.queues else self
        return rules
