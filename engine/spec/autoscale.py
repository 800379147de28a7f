"""What sizes a pool, and what the platform beneath the workers does by itself."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, model_validator

from engine.spec.errors import FieldError
from engine.spec.layering import Layer
from engine.spec.unions import shape
from engine.spec.values import Count, Name, PositiveCount, PositiveSeconds, Seconds, Share, Spec, Target

Scaler = Literal["hpa", "keda", "lambda", "horizon"]


def _at_least_a_second(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("must be at least 1 s, as in KEDA")
    return seconds


class Autoscale(Spec, frozen=True):
    """At each interval it wants ceil(signal / target) workers. `like` changes the defaults of the keys left out."""

    pool: Name | None = Field(
        default=None, title="Pool", description="The pool that it scales. May be left out where there is only one."
    )
    like: Scaler | None = Field(default=None, title="Like", description="Follow this real scaler's rules and defaults.")
    min: Count = Field(default=1, title="Fewest workers", description="It never wants fewer.")
    max: PositiveCount | None = Field(
        default=None, title="Most workers", description='It never wants more. Required, unless like "keda" or "lambda".'
    )
    signal: Literal["ready_and_running", "ready", "age", "utilization"] = Field(
        default="ready_and_running",
        title="Signal",
        description="What it sees: jobs that are ready or in workers' hands; only those ready in the broker; how long "
        "the oldest of those has waited; or the share of slots that were busy since it last looked.",
    )
    target: Target = Field(
        default=1, title="Target", description='Jobs per worker; or an age such as "30s"; or a share such as "70%".'
    )
    tolerance: Share = Field(
        default=0, title="Tolerance", description="It changes nothing while the signal is this close to the target."
    )
    interval: PositiveSeconds = Field(default=15, title="Interval", description="How often it looks.")
    phase: Literal["clock", "random"] = Field(
        default="clock",
        title="Phase",
        description="It looks at the multiples of the interval, or at an offset that each replication draws. Random "
        "is the default for a real scaler, and wherever jobs are periodic.",
    )
    startup: Seconds = Field(default=0, title="Start-up time", description="How long a new worker takes to start work.")
    step_up: PositiveCount | None = Field(
        default=None, title="Step up", description="The most workers added in one interval."
    )
    step_down: PositiveCount | None = Field(
        default=None, title="Step down", description="The most workers removed in one interval."
    )
    stabilize: Seconds = Field(
        default=0,
        title="Stabilize",
        description="It shrinks only to the highest size that it wanted in this much recent time.",
    )
    stabilize_up: Seconds = Field(
        default=0,
        title="Stabilize growth",
        description="It grows only to the lowest size that it wanted in this much recent time.",
    )
    poll: Annotated[PositiveSeconds, AfterValidator(_at_least_a_second)] = Field(
        default=30, title="Polling interval", description='Like "keda": how often it looks for work at zero workers.'
    )
    cooldown: Seconds = Field(
        default=300, title="Cooldown", description='Like "keda": it goes to zero this long after it last saw work.'
    )
    grace: Seconds | None = Field(
        default=None,
        title="Grace",
        description="A leaving worker is stopped after this long. If left out, the pool's grace.",
    )

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise FieldError("max", f"must be at least min, which is {self.min}")
        if self.signal in ("age", "utilization") and "target" not in self.model_fields_set:
            raise FieldError("target", f'is required with signal = "{self.signal}"')
        if self.signal == "utilization" and self.target > 1:
            raise FieldError("target", 'must be a share of the slots, such as "70%"')
        return self


def _not_empty(value: Any) -> Any:
    return None if isinstance(value, list | tuple) and not value else value


Autoscalers = Annotated[
    Annotated[
        Annotated[Autoscale, shape("table")] | Annotated[tuple[Autoscale, ...], Field(max_length=1000), shape("list")],
        Discriminator(lambda value: "<list>" if isinstance(value, list | tuple) else "<table>"),
    ]
    | None,
    BeforeValidator(_not_empty),
]


class Platform(Layer, frozen=True):
    """What the queue system does by itself. Presets set these."""

    queue_choice: Literal["precedence", "round_robin"] = Field(
        default="precedence",
        title="Choice of queue",
        description="A pool takes from the first of its queues that has a job, or from each in turn. Weights win.",
    )
    worker_choice: Literal["round_robin", "longest_waiting", "longest_waiting_slot"] = Field(
        default="round_robin",
        title="Choice of worker",
        description="A job goes to the next worker in turn that has room, or to the worker or the slot that has waited "
        "longest for one.",
    )
    wait_timeout: PositiveSeconds | None = Field(
        default=None,
        title="Wait timeout",
        description="A worker or slot that has waited this long asks again, and so goes to the back of the line.",
    )
    poll_backoff: bool = Field(
        default=False,
        title="Polls back off",
        description="After a job, a worker waits 1/128 of delivery.poll, and doubles that whenever it finds nothing.",
    )
    swept_by: Literal["broker", "workers", "workers_in_two_passes"] = Field(
        default="broker",
        title="Leases are swept by the",
        description="Who looks for ended leases. If workers do, none is found while no worker is up. In two passes, as "
        "in BullMQ, the first look after a restart may not count.",
    )
    rate_limited_at: Literal["start", "receipt"] = Field(
        default="start",
        title="A worker's rate limit applies at",
        description="At receipt, a job passes the limit and then waits for a slot, as in Celery, so starts can bunch.",
    )
    rate_limit_stall: Seconds = Field(
        default=0,
        title="A worker's rate limit stalls for",
        description="Once about 50 jobs in a row have waited for it, an idle worker sleeps so long, as in Celery.",
    )
    timeout_restart: Seconds = Field(
        default=0,
        title="Slot restart",
        description='How long a slot is out of use after a timeout that leaves its job "dead".',
    )
    next_stage_at: Literal["back", "front"] = Field(
        default="back",
        title="Next stage joins at the",
        description='At the "front", the only job of a stage takes the place in its queue that its parent had.',
    )
    recycles: Literal["worker", "slot"] = Field(
        default="worker",
        title="Recycles a",
        description="What a pool's recycle_after restarts: the whole worker, or one slot while the others go on.",
    )
    scaler: Literal["lambda"] | None = Field(
        default=None,
        title="Built-in scaler",
        description="Ramps each pool up to its own size. A pool's own autoscaler takes its defaults from this one.",
    )
    queue_length: Literal["ready_and_running", "ready"] = Field(
        default="ready_and_running",
        title="Queue length counts",
        description='The default signal of a scaler that is like "hpa" or "keda".',
    )
