"""How jobs are handed to workers, and taken back."""

from typing import Annotated, Literal

from pydantic import Field

from engine.spec.layering import Layer
from engine.spec.unions import plain_or_table, shape
from engine.spec.values import Count, CountOrUnlimited, PositiveCount, PositiveNumber, PositiveSeconds, Seconds, Spec

Action = Literal["retry", "requeue", "lease", "dead"]


class AdaptiveLease(Spec, frozen=True):
    """A lease that follows run times: `factor` times the longest of the queue's last 32 successful attempts.

    A job type with its own settings has its own history.
    """

    factor: PositiveNumber = Field(default=2, title="Factor", description="Multiplies the longest recent duration.")
    min: PositiveSeconds = Field(default=1, title="Shortest", description="The shortest lease.")
    max: PositiveSeconds = Field(
        default=43_200,
        title="Longest",
        description="The longest lease. It also applies until an attempt has succeeded.",
    )


Lease = Annotated[
    Annotated[PositiveSeconds, shape("plain")] | Annotated[AdaptiveLease, shape("table")], plain_or_table()
]


class On(Layer, frozen=True):
    """What happens to a job after each kind of failure.

    "retry" waits for the backoff, "requeue" returns it at once, "lease" waits out its lease, and "dead" gives up.
    """

    error: Action = Field(default="retry", title="After an error", description="What happens to a job after an error.")
    timeout: Action = Field(
        default="retry", title="After a timeout", description="What happens to a job after a timeout."
    )
    crash: Literal["retry", "requeue", "lease", "dead", "abandon"] | None = Field(
        default=None,
        title="After a crash",
        description="What happens to a crashed worker's jobs. If left out, they wait for their lease, or are requeued "
        'if there is none. With "abandon", they are lost if there is none.',
    )
    expiry: Literal["retry", "requeue", "dead"] = Field(
        default="requeue", title="After a lease ends", description="What happens to a job when its lease expires."
    )
    deploy: Literal["requeue", "error", "crash"] = Field(
        default="requeue",
        title="After a shutdown's grace",
        description="What happens to a job that outlasts the grace period of a deploy or scale-down: it is requeued "
        "without using an attempt, fails, or is killed as in a crash.",
    )


class Delivery(Layer, frozen=True):
    """How jobs are handed to workers, and taken back."""

    lease: Lease | None = Field(
        default=None,
        title="Lease",
        description="How long the broker waits for an acknowledgement before it delivers the job again: the "
        "visibility timeout in SQS and Celery, BullMQ's lockDuration. The first attempt keeps running.",
    )
    heartbeat: PositiveSeconds | None = Field(
        default=None,
        title="Heartbeat",
        description="How often a worker renews a lease: BullMQ's lockRenewTime, SQS's ChangeMessageVisibility.",
    )
    renew_for: PositiveSeconds | None = Field(
        default=None,
        title="Renew for",
        description="A worker stops renewing a lease this long after delivery. If left out, it never stops.",
    )
    sweep: PositiveSeconds | None = Field(
        default=None,
        title="Sweep interval",
        description="How often the broker checks for expired leases: BullMQ's stalledInterval. If left out, it "
        "notices at once.",
    )
    expiry_hits: Literal["job", "worker"] = Field(
        default="job",
        title="A lease's end hits the",
        description='With "worker", one expired lease returns all that worker\'s jobs, as when RabbitMQ closes a '
        "channel.",
    )
    late_ack: Literal["accept", "refuse"] = Field(
        default="accept",
        title="Late acknowledgement",
        description="Whether a success still counts after the job's lease has expired.",
    )
    ack: Literal["late", "early"] = Field(
        default="late",
        title="Acknowledge",
        description="Acknowledge a job when it ends (Celery's acks_late) or when it starts (early). After an early "
        "acknowledgement, a crash loses the job.",
    )
    on: On = Field(default_factory=On, title="On failure", description="What follows each kind of failure.")
    requeue_at: Literal["back", "front"] = Field(
        default="back",
        title="Requeue at the",
        description='Whether a requeued job joins the back of the queue, or keeps its earlier place ("front").',
    )
    max_redeliveries: CountOrUnlimited | None = Field(
        default=None,
        title="Redeliveries",
        description="How often a job may come back after a crash or an expired lease: BullMQ's maxStalledCount. If "
        "left out, each time uses an attempt.",
    )
    prefetch: Count = Field(
        default=0,
        title="Prefetch",
        description="Jobs that a worker may reserve for each slot, beyond those running: Celery's prefetch multiplier "
        "(minus 1 with acks_late).",
    )
    release: Literal["at_once", "at_exit"] = Field(
        default="at_once",
        title="Release prefetched jobs",
        description="Whether a stopping worker returns its prefetched jobs at once, or only when it exits. If it is "
        "killed first, they are treated as in a crash.",
    )
    poll: Seconds = Field(
        default=0,
        title="Poll interval",
        description="How long a worker sleeps after finding the queue empty. 0 is long polling.",
    )
    poll_when_busy: bool = Field(
        default=False,
        title="Poll under a backlog too",
        description="Each slot starts at most one job or batch per poll interval, even under a backlog, as in pg-boss.",
    )
    eject_after: PositiveCount | None = Field(
        default=None,
        title="Eject after",
        description="Stop giving jobs to a worker after this many unacknowledged deliveries in a row.",
    )
    eject_for: PositiveSeconds | None = Field(
        default=None, title="Eject for", description="How long an ejected worker gets no jobs. If left out, forever."
    )

    @property
    def is_swept(self) -> bool:
        return bool(self.lease and self.sweep)
