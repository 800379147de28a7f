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
    """Resizes a pool to follow its work. With 100 jobs and a target of 20 jobs per worker, it asks for 5 workers."""

    pool: Name | None = Field(
        default=None, title="Pool", description="The pool that it scales. Optional if there is only one."
    )
    like: Scaler | None = Field(
        default=None, title="Like", description="Use the rules and defaults of this real autoscaler."
    )
    min: Count = Field(default=1, title="Fewest workers", description="The fewest workers: the HPA's minReplicas.")
    max: PositiveCount | None = Field(
        default=None,
        title="Most workers",
        description='The most workers: the HPA\'s maxReplicas. Required, unless like is "keda" or "lambda".',
    )
    signal: Literal["ready_and_running", "ready", "age", "utilization"] = Field(
        default="ready_and_running",
        title="Signal",
        description="What it scales on: waiting and running jobs, only waiting (ready) jobs, the oldest waiting job's "
        "age, or the share of slots that are busy.",
    )
    target: Target = Field(
        default=1,
        title="Target",
        description='The signal\'s desired value: jobs per worker, an age such as "30s", or a share such as "70%".',
    )
    tolerance: Share = Field(
        default=0,
        title="Tolerance",
        description="The size does not change while the signal is this close to the target.",
    )
    interval: PositiveSeconds = Field(
        default=15, title="Interval", description="How often the autoscaler checks the signal."
    )
    phase: Literal["clock", "random"] = Field(
        default="clock",
        title="Phase",
        description="Whether checks fall on multiples of the interval, or are offset at random in each run. The "
        "default is random for a real autoscaler, and with periodic jobs.",
    )
    startup: Seconds = Field(
        default=0, title="Start-up time", description="How long a new worker takes before it can run jobs."
    )
    step_up: PositiveCount | None = Field(
        default=None, title="Step up", description="The most workers added in one interval."
    )
    step_down: PositiveCount | None = Field(
        default=None, title="Step down", description="The most workers removed in one interval."
    )
    stabilize: Seconds = Field(
        default=0,
        title="Stabilize",
        description="Scale down only to the largest size wanted in this recent period: the HPA's stabilization window.",
    )
    stabilize_up: Seconds = Field(
        default=0,
        title="Stabilize growth",
        description="Scale up only to the smallest size wanted in this recent period.",
    )
    poll: Annotated[PositiveSeconds, AfterValidator(_at_least_a_second)] = Field(
        default=30,
        title="Polling interval",
        description="KEDA's pollingInterval: how often it checks for work while there are no workers.",
    )
    cooldown: Seconds = Field(
        default=300,
        title="Cooldown",
        description="KEDA's cooldownPeriod: how long after the last work it scales to zero.",
    )
    grace: Seconds | None = Field(
        default=None,
        title="Grace",
        description="How long a leaving worker may finish its jobs. If left out, the pool's grace.",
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
    """Behaviour that is built into the queue system. Presets set these keys, and you rarely need to."""

    queue_choice: Literal["precedence", "round_robin"] = Field(
        default="precedence",
        title="Choice of queue",
        description="Whether a pool serves its queues in strict order or in turn. Ignored if the policy has weights.",
    )
    worker_choice: Literal["round_robin", "longest_waiting", "longest_waiting_slot"] = Field(
        default="round_robin",
        title="Choice of worker",
        description="Which free worker gets a job: the next in turn, or the worker or slot that has waited longest.",
    )
    wait_timeout: PositiveSeconds | None = Field(
        default=None,
        title="Wait timeout",
        description="An idle worker asks again after this long, and goes to the back of the line, as with a BRPOP "
        "timeout.",
    )
    poll_backoff: bool = Field(
        default=False,
        title="Polls back off",
        description="After a job, a worker polls again in 1/128 of delivery.poll, and doubles that after each empty "
        "poll, as in Dramatiq.",
    )
    swept_by: Literal["broker", "workers", "workers_in_two_passes"] = Field(
        default="broker",
        title="Leases are swept by the",
        description="Who checks for expired leases. If workers do, nobody checks while they are all down. With two "
        "passes, as in BullMQ, the first check after a restart may find nothing.",
    )
    rate_limited_at: Literal["start", "receipt"] = Field(
        default="start",
        title="A worker's rate limit applies at",
        description="Whether the rate limit applies when a job starts, or when a worker receives it, as in Celery. At "
        "receipt, several jobs can still start together.",
    )
    rate_limit_stall: Seconds = Field(
        default=0,
        title="A worker's rate limit stalls for",
        description="Models a Celery quirk: once about 50 jobs in a row have waited for a rate limit, an idle worker "
        "sleeps this long.",
    )
    timeout_restart: Seconds = Field(
        default=0,
        title="Slot restart",
        description='How long a slot takes to restart after a timeout, if delivery.on.timeout is "dead".',
    )
    next_stage_at: Literal["back", "front"] = Field(
        default="back",
        title="Next stage joins at the",
        description='With "front", a workflow stage of one job takes its parent\'s place in the queue.',
    )
    recycles: Literal["worker", "slot"] = Field(
        default="worker",
        title="Recycles a",
        description="Whether a pool's recycle_after restarts the whole worker or only one slot.",
    )
    scaler: Literal["lambda"] | None = Field(
        default=None,
        title="Built-in scaler",
        description="Pools start small and grow to their size, as Lambda does. This also sets the defaults of a "
        "pool's own autoscaler.",
    )
    queue_length: Literal["ready_and_running", "ready"] = Field(
        default="ready_and_running",
        title="Queue length counts",
        description='Which jobs the broker counts in its queue length. An "hpa" or "keda" autoscaler uses that by '
        "default.",
    )
