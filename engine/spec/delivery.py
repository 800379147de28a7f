"""How jobs are handed to workers, and taken back."""

from typing import Annotated, Literal

from pydantic import Field

from engine.spec.layering import Layer
from engine.spec.unions import plain_or_table, shape
from engine.spec.values import Count, CountOrUnlimited, PositiveCount, PositiveNumber, PositiveSeconds, Seconds, Spec

Action = Literal["retry", "requeue", "lease", "dead"]


class AdaptiveLease(Spec, frozen=True):
    """A lease of `factor` times the longest of the queue's last 32 successful attempts; `max` until there is one.

    A job type that has settings of its own keeps a history of its own.
    """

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
    crash: Literal["retry", "requeue", "lease", "dead", "abandon"] | None = Field(
        default=None,
        title="After a crash",
        description='If left out, "lease" where there is one, else "requeue". "abandon" is the same, but with no '
        "lease the job is lost.",
    )
    expiry: Literal["retry", "requeue", "dead"] = Field(
        default="requeue", title="After a lease ends", description="What follows when a lease ends unacknowledged."
    )
    deploy: Literal["requeue", "error", "crash"] = Field(
        default="requeue",
        title="After a shutdown's grace",
        description="In a deploy or a scale-down, a job that still runs is handed back without using up an attempt, "
        "ends in an error, or is killed as by a crash.",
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
    renew_for: PositiveSeconds | None = Field(
        default=None, title="Renew for", description="Heartbeats stop this long after delivery. Never if left out."
    )
    sweep: PositiveSeconds | None = Field(
        default=None,
        title="Sweep interval",
        description="The broker looks for ended leases only this often. At once if left out.",
    )
    expiry_hits: Literal["job", "worker"] = Field(
        default="job",
        title="A lease's end hits the",
        description='With "worker", all its leases end together and it drops what it has not started, as when RabbitMQ '
        "closes a channel.",
    )
    late_ack: Literal["accept", "refuse"] = Field(
        default="accept",
        title="Late acknowledgement",
        description="Whether a success counts after its lease ended.",
    )
    ack: Literal["late", "early"] = Field(
        default="late",
        title="Acknowledge",
        description="Early acknowledges as the attempt starts: no lease runs out, but a crash drops the job.",
    )
    on: On = Field(default_factory=On, title="On failure", description="What follows each kind of failure.")
    requeue_at: Literal["back", "front"] = Field(
        default="back",
        title="Requeue at the",
        description='A job that comes back without a backoff joins as a new one would or, at the "front", keeps its '
        "earlier place.",
    )
    max_redeliveries: CountOrUnlimited | None = Field(
        default=None,
        title="Redeliveries",
        description="If set, deliveries ended by a crash or a lease are counted apart from attempts: 1 allows two.",
    )
    prefetch: Count = Field(default=0, title="Prefetch", description="Waiting jobs that a worker may hold, per slot.")
    release: Literal["at_once", "at_exit"] = Field(
        default="at_once",
        title="Release prefetched jobs",
        description="A worker that is told to stop hands back what it has not started at once, or only as it exits. "
        "If it is killed first, those jobs fare as in a crash.",
    )
    poll: Seconds = Field(
        default=0,
        title="Poll interval",
        description="A worker that found nothing looks again after this. 0 is long polling.",
    )
    poll_when_busy: bool = Field(
        default=False,
        title="Poll under a backlog too",
        description="A slot starts at most one job or batch in each poll interval, even while jobs are waiting.",
    )
    eject_after: PositiveCount | None = Field(
        default=None, title="Eject after", description="Unacknowledged deliveries in a row that get a worker ejected."
    )
    eject_for: PositiveSeconds | None = Field(
        default=None, title="Eject for", description="How long an ejected worker gets nothing. For good if left out."
    )

    @property
    def is_swept(self) -> bool:
        return bool(self.lease and self.sweep)
