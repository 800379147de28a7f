"""What an engineer can choose: ordering, timeouts, retries, delivery, batching, limits and scaling."""

from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from engine import presets
from engine.spec.admission import Breaker, Limits, Partitions, Unique
from engine.spec.autoscale import Autoscale, Autoscalers, Platform
from engine.spec.delivery import Delivery
from engine.spec.errors import FieldError, unknown
from engine.spec.layering import Layer, as_defaults, keep_set, values_over
from engine.spec.retry import JitterRange, Retry
from engine.spec.scenario import Pools
from engine.spec.values import Count, Name, PositiveCount, PositiveNumber, PositiveSeconds, Seconds, Spec

Order = Literal["fifo", "lifo", "sjf", "priority", "fair", "fair_keys"]
# Keys in a job type's tables that only a whole queue can have.
QUEUE_ONLY_KEYS = {"delivery": ("prefetch", "poll", "poll_when_busy"), "limits": ("max_queue",)}


class Batch(Spec, frozen=True):
    """A slot runs several jobs together. They all end after the sum of their run times, plus the pool's overhead."""

    size: PositiveCount = Field(
        default=1, title="Size", description="The most jobs in a batch: Lambda's BatchSize, Kafka's max.poll.records."
    )
    flush: Literal["linger", "clock", "full"] = Field(
        default="linger",
        title="Flush",
        description="When a partial batch starts: after its oldest job has waited (linger), at fixed intervals "
        "(clock), or never (full).",
    )
    wait: Seconds = Field(
        default=0, title="Wait", description="The linger time or the clock's interval: Lambda's batching window."
    )
    on_failure: Literal["job", "batch"] = Field(
        default="job",
        title="A failure fails the",
        description="Whether a failure affects only that job (Lambda's ReportBatchItemFailures) or the whole batch.",
    )
    limited_as: Literal["jobs", "batch"] = Field(
        default="jobs",
        title="Limits count",
        description="Whether limits count each job of a batch, or the batch as one, as Lambda does.",
    )


class JobRules(Layer, frozen=True):
    """The settings that each job type may have of its own."""

    timeout: PositiveSeconds | None = Field(
        default=None,
        title="Timeout",
        description="The time limit of an attempt or batch: Celery's time_limit, RQ's job_timeout, Lambda's Timeout.",
    )
    retry: Retry = Field(default_factory=Retry, title="Retry", description="When to try again.")
    delivery: Delivery = Field(default_factory=Delivery, title="Delivery", description="How jobs reach workers.")
    limits: Limits = Field(
        default_factory=Limits, title="Limits", description="Limits on each queue's length, rate and concurrency."
    )
    unique: Unique | None = Field(
        default=None, title="Unique jobs", description="Merge jobs that have the same type and key."
    )

    @property
    def has_hard_timeout(self) -> bool:
        return self.timeout is not None and self.delivery.on.timeout == "dead"

    @property
    def backs_off(self) -> bool:
        """Whether any failure that can happen is followed by a wait on the retry curve."""
        on = self.delivery.on
        return "retry" in (on.error, on.crash, self.timeout and on.timeout, self.delivery.lease and on.expiry)


class QueueRules(JobRules, frozen=True):
    """The settings that each queue may have of its own."""

    order: Order = Field(
        default="fifo",
        title="Order",
        description="Which job runs next: the oldest (fifo), the newest (lifo), the shortest (sjf), the lowest "
        "priority number, each job type in turn (fair), or each key in turn (fair_keys).",
    )
    lifo_above: Count | None = Field(
        default=None,
        title="Newest first above",
        description="With fifo, switch to newest first while more than this many jobs are ready (adaptive LIFO).",
    )
    batch: Batch | None = Field(default=None, title="Batch", description="Run several jobs in one go.")
    in_order: bool = Field(
        default=False,
        title="In order per key",
        description="Jobs with the same key run strictly in order, like a message group in an SQS FIFO queue.",
    )
    partitions: Partitions | None = Field(
        default=None,
        title="Partitions",
        description="Split the queue by key, as Kafka does, and give each partition to one worker.",
    )


class _Override(Spec, frozen=True):
    @model_serializer(mode="wrap")
    def _only_what_is_set(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A default written out would override the policy when read back. A return type would hide the schema.
        return keep_set(self, handler(self))


class QueueOverride(QueueRules, _Override, frozen=True):
    """Overrides the policy for one queue, key by key."""


class TypeOverride(JobRules, _Override, frozen=True):
    """Overrides its queue's settings for one job type, key by key."""

    @model_validator(mode="after")
    def _only_of_jobs(self) -> Self:
        for table, keys in QUEUE_ONLY_KEYS.items():
            for key in sorted(getattr(self, table).model_fields_set.intersection(keys)):
                raise FieldError((table, key), "belongs to a whole queue: set it on the policy, or under queues")
        return self


class PresetRules(QueueRules, frozen=True):
    """The settings that a preset has."""

    platform: Platform = Field(
        default_factory=Platform,
        title="Platform",
        description="Behaviour that is built into the queue system. Presets set it.",
    )


def _overridden(base: Any, override: Any) -> Any:
    if not (isinstance(base, Spec) and isinstance(override, Spec)) or isinstance(override, JitterRange):
        return override
    changes = {key: _overridden(getattr(base, key), getattr(override, key)) for key in override.model_fields_set}
    return base.model_copy(update=changes)


@cache
def preset_rules(name: presets.PresetName | None) -> PresetRules:
    """What a policy's keys are when it leaves them out."""
    rules: PresetRules = as_defaults(PresetRules.model_validate(presets.preset(name).settings if name else {}))
    return rules


def _known_preset(name: Any) -> Any:
    if isinstance(name, str) and name not in presets.NAMES:
        raise ValueError(unknown("preset", name, presets.NAMES))
    return name


class Policy(PresetRules, frozen=True):
    """A named set of queue settings to compare with others."""

    name: Name = Field(default="default", title="Name", description="What results call this policy.")
    preset: Annotated[presets.PresetName, BeforeValidator(_known_preset)] | None = Field(
        default=None, title="Preset", description="Start from a real system's defaults. Other keys override them."
    )
    weights: dict[Name, PositiveNumber] = Field(
        default_factory=dict,
        title="Queue weights",
        description="A weight for each queue, as in Sidekiq. Workers then pick queues in proportion, not in order. "
        "The default weight is 1.",
    )
    routes: dict[Name, Name] = Field(
        default_factory=dict, title="Routes", description="Sends a job type to another queue."
    )
    queues: dict[Name, QueueOverride] = Field(
        default_factory=dict, title="Queue overrides", description="Settings for one queue. They override the policy's."
    )
    types: dict[Name, TypeOverride] = Field(
        default_factory=dict,
        title="Job type overrides",
        description="Settings for one job type. They override the policy's and the queue's.",
    )
    pools: Pools | None = Field(default=None, title="Pools", description="Replaces the scenario's pools.")
    breaker: Breaker | None = Field(
        default=None, title="Circuit breaker", description="A circuit breaker for each dependency."
    )
    autoscale: Autoscalers = Field(
        default=None, title="Autoscaling", description="An autoscaler for one pool, or a list with one for each pool."
    )
    preset_copies: dict[Name, PresetRules] = Field(
        default_factory=dict,
        title="Earlier presets",
        description="Copies of the presets from when the experiment was stored. They keep its results the same after "
        "an upgrade.",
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

    def rules_of_preset(self, name: presets.PresetName | None) -> PresetRules:
        rules: PresetRules = as_defaults(self.preset_copies[name]) if name in self.preset_copies else preset_rules(name)
        return rules

    def rules_for(self, queue: str, job_type: str | None = None) -> QueueRules:
        """The settings in force on one queue, or on the jobs of one type there."""
        rules: QueueRules = _overridden(self, self.queues[queue]) if queue in self.queues else self
        return rules if job_type is None else self.rules_of_type(job_type, rules)

    def rules_of_type(self, job_type: str, of_queue: QueueRules) -> QueueRules:
        rules: QueueRules = _overridden(of_queue, self.types[job_type]) if job_type in self.types else of_queue
        return rules

    @property
    def autoscalers(self) -> tuple[Autoscale, ...]:
        return (self.autoscale,) if isinstance(self.autoscale, Autoscale) else self.autoscale or ()
