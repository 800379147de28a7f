"""When a job that has failed is tried again."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from engine.spec.errors import FieldError
from engine.spec.layering import Layer
from engine.spec.unions import plain_or_table, shape
from engine.spec.values import (
    CountOrUnlimited,
    Name,
    Number,
    PositiveNumber,
    PositiveSeconds,
    Seconds,
    Spec,
)

CURVE_KEYS = {"curve", "base", "cap", "offset", "factor", "power", "shift", "delays"}
BACKOFF_KEYS = CURVE_KEYS | {"jitter", "round"}


class JitterRange(Spec, frozen=True):
    """A custom jitter. With low 0.5 and high 1.5, a wait of 10 s becomes a random time from 5 to 15 s.

    If the curve gives c, retry n waits from low × c to high × c + add + add_per_retry × n.
    """

    low: Number = Field(default=1, title="Low", description="The shortest wait, as a multiple of the curve's.")
    high: Number = Field(default=1, title="High", description="The longest wait, as a multiple of the curve's.")
    add: Seconds = Field(default=0, title="Add up to", description="Added to the longest wait.")
    add_per_retry: Seconds = Field(
        default=0, title="Add per retry", description="Added to the longest wait n times for retry n, as in Sidekiq."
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
    """A retry budget: a token bucket that starts full. A job that gets no token for its retry is dead."""

    ratio: Number = Field(
        default=0.1,
        title="Ratio",
        description="Tokens earned by each first attempt. A retry costs 1, so 0.1 allows one retry for every ten jobs.",
    )
    burst: Number = Field(default=10, title="Burst", description="The most tokens that the bucket holds.")


class Retry(Layer, frozen=True):
    """When to try again. Base 2 s with cap 10 s waits 2, 4, 8, 10, 10 s."""

    max_attempts: CountOrUnlimited = Field(
        default=5,
        title="Attempts",
        description="Attempts including the first, or \"unlimited\": Celery's max_retries + 1, Sidekiq's retry + 1, "
        "BullMQ's attempts, SQS's maxReceiveCount.",
    )
    curve: Literal["fixed", "linear", "exponential", "polynomial", "list"] = Field(
        default="exponential", title="Curve", description="How the backoff grows from one retry to the next."
    )
    base: Seconds = Field(
        default=1,
        title="Base",
        description="The starting wait, which the curve multiplies: Celery's default_retry_delay or retry_backoff, "
        "BullMQ's backoff delay.",
    )
    cap: Seconds | None = Field(
        default=None, title="Cap", description="The longest wait, before jitter: Celery's retry_backoff_max."
    )
    offset: Seconds = Field(default=0, title="Offset", description="Added to every wait, before the cap.")
    factor: PositiveNumber = Field(
        default=2, title="Factor", description="Exponential curve: retry n waits base × factor^(n − 1)."
    )
    power: Number = Field(
        default=2, title="Power", description="Polynomial curve: retry n waits base × (n − shift)^power."
    )
    shift: float = Field(
        default=0, ge=-1e9, le=1e9, title="Shift", description="Polynomial curve: subtracted from the retry's number n."
    )
    delays: tuple[Seconds, ...] = Field(
        default=(),
        max_length=10_000,
        title="Delays",
        description="List curve: the waits in order. The last one repeats.",
    )
    jitter: Jitter = Field(
        default="none",
        title="Jitter",
        description="Randomizes each wait. Full is 0 to 100% of the curve's wait, equal is 50 to 100%, and "
        "decorrelated is from base to 3 × the previous wait.",
    )
    round: PositiveSeconds | None = Field(
        default=None, title="Round down to", description="Rounds each wait down to a multiple of this."
    )
    tick: PositiveSeconds | None = Field(
        default=None,
        title="Tick",
        description="How often the system polls for due retries, as Sidekiq does. A retry waits for the next poll.",
    )
    waits_in: Literal["queue", "slot", "worker"] = Field(
        default="queue",
        title="Waits in",
        description="Where a job waits for its retry: in the broker's queue, sleeping in its slot, or in a worker's "
        "memory as in Celery.",
    )
    when_due: Literal["start", "requeue"] = Field(
        default="start",
        title="When due in a worker",
        description='With waits_in = "worker": whether that worker starts a due job, or requeues it as Dramatiq does.',
    )
    obey_retry_after: bool = Field(
        default=False,
        title="Obey Retry-After",
        description="After a rate limit refuses a job, wait at least until the limit allows it, as with HTTP's "
        "Retry-After.",
    )
    requeue_at: Literal["back", "front"] = Field(
        default="back",
        title="Requeue at the",
        description='Whether a due retry joins the back of the queue, or keeps its earlier place ("front").',
    )
    queue: Name | None = Field(
        default=None,
        title="Retry queue",
        description="Send retries to this queue, whose settings then apply: Sidekiq's retry_queue.",
    )
    budget: Budget | None = Field(
        default=None, title="Retry budget", description="Limits retries to a share of first attempts."
    )

    @model_validator(mode="after")
    def _one_attempt(self) -> Self:
        if self.max_attempts == 0:
            raise FieldError("max_attempts", 'must be at least 1, or "unlimited": it counts the first attempt')
        return self
