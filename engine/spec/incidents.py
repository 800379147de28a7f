"""Things that go wrong, or change, at a set time."""

from typing import Annotated, Literal

from pydantic import Field

from engine.spec.unions import chosen_by, shape
from engine.spec.values import Count, Key, Name, Number, PositiveCount, PositiveNumber, Seconds, Share, Spec

_ONLY_ONE = "Optional if there is only one."
PoolName = Annotated[Name | None, Field(title="Pool", description=f"The pool that it hits. {_ONLY_ONE}")]
TypeName = Annotated[Name | None, Field(title="Job type", description=f"The type of the jobs. {_ONLY_ONE}")]
DependencyName = Annotated[
    Name | None, Field(title="Dependency", description=f"The dependency that it hits. {_ONLY_ONE}")
]
JobKey = Annotated[
    Key | None,
    Field(title="Key", description="The key of all the added jobs. If left out, each draws its own."),
]
JobNumber = Annotated[Count, Field(title="Job number", description="Jobs are numbered from 0 in order of arrival.")]
WorkerCount = Annotated[
    PositiveCount | None, Field(title="Workers hit", description="How many workers, oldest first. If left out, all.")
]


class Momentary(Spec, frozen=True):
    kind: str
    at: Seconds = Field(title="At", description="When it begins.")


class Lasting(Momentary, frozen=True):
    duration: Seconds = Field(title="Lasts", description="How long it lasts.")


class Outage(Lasting, frozen=True):
    """A dependency refuses calls, or leaves them hanging."""

    kind: Literal["outage"]
    dependency: DependencyName = None
    share: Share = Field(default=1, title="Share of calls", description="The share of calls that fail.")
    effect: Literal["error", "hang"] = Field(
        default="error",
        title="Effect",
        description="Whether a call fails at once, or hangs until the outage ends and then fails.",
    )


class Slowdown(Lasting, frozen=True):
    """Attempts that call a dependency, or that run on a pool, take longer."""

    kind: Literal["slowdown"]
    dependency: DependencyName = None
    pool: PoolName = None
    factor: PositiveNumber = Field(
        title="Factor", description="Attempts that start during the slowdown take this many times as long."
    )


class Surge(Lasting, frozen=True):
    """Jobs of one type arrive faster, or slower."""

    kind: Literal["surge"]
    type: TypeName = None
    factor: Number = Field(title="Factor", description="Multiplies the arrival rate. 0 pauses arrivals.")
    key: JobKey = None


class Inject(Momentary, frozen=True):
    """Many jobs arrive at once, such as a starting backlog or a bulk import."""

    kind: Literal["inject"]
    type: TypeName = None
    count: PositiveCount = Field(default=1, title="Jobs", description="How many jobs arrive.")
    duration: Seconds | None = Field(
        default=None,
        title="Job duration",
        description="The run time of each job. If left out, it is drawn from the job type's duration.",
    )
    max_attempts: PositiveCount | None = Field(
        default=None, title="Attempts", description="An attempt limit for these jobs, instead of the policy's."
    )
    key: JobKey = None
    measured: bool = Field(
        default=True,
        title="Measured",
        description="If false, these jobs are left out of the results, which then show only their effect on other "
        "jobs.",
    )


class Crash(Momentary, frozen=True):
    """Workers die, and are back after the pool's restart time."""

    kind: Literal["crash"]
    pool: PoolName = None
    count: WorkerCount = None
    worker: Count | None = Field(
        default=None, title="Only worker", description="Kill only this worker. Workers are numbered from 0."
    )


class Deploy(Momentary, frozen=True):
    """Workers stop taking jobs, and each restarts when its running jobs have ended."""

    kind: Literal["deploy"]
    pool: PoolName = None
    grace: Seconds | None = Field(
        default=None,
        title="Grace",
        description="Jobs still running after this long are stopped (see delivery.on.deploy). If left out, the pool's "
        "grace.",
    )


class Resize(Momentary, frozen=True):
    """The number of workers changes. New workers start at once, and leaving ones get the pool's grace period."""

    kind: Literal["resize"]
    pool: PoolName = None
    workers: Count = Field(title="Workers", description="The new number of workers.")


class Partition(Lasting, frozen=True):
    """A network partition: workers cannot fetch, acknowledge or send heartbeats until it ends."""

    kind: Literal["partition"]
    pool: PoolName = None
    count: WorkerCount = None


class Stall(Lasting, frozen=True):
    """The broker delivers no jobs for a while."""

    kind: Literal["stall"]


class Cancel(Momentary, frozen=True):
    """A job's running attempt ends at once, in an error."""

    kind: Literal["cancel"]
    job: JobNumber


class Receive(Momentary, frozen=True):
    """An outside consumer receives jobs, as with SQS's ReceiveMessage. They return when their leases end."""

    kind: Literal["receive"]
    queue: Name | None = Field(default=None, title="Queue", description=f"The queue that it takes from. {_ONLY_ONE}")
    count: PositiveCount = Field(default=1, title="Jobs", description="The most jobs that it takes.")


class Delete(Momentary, frozen=True):
    """An outside consumer acknowledges a job that has started, as with SQS's DeleteMessage. The job is then done."""

    kind: Literal["delete"]
    job: JobNumber


KINDS = (
    *("outage", "slowdown", "surge", "inject", "crash", "deploy"),
    *("resize", "partition", "stall", "cancel", "receive", "delete"),
)
Incident = Annotated[
    Annotated[Outage, shape("outage")]
    | Annotated[Slowdown, shape("slowdown")]
    | Annotated[Surge, shape("surge")]
    | Annotated[Inject, shape("inject")]
    | Annotated[Crash, shape("crash")]
    | Annotated[Deploy, shape("deploy")]
    | Annotated[Resize, shape("resize")]
    | Annotated[Partition, shape("partition")]
    | Annotated[Stall, shape("stall")]
    | Annotated[Cancel, shape("cancel")]
    | Annotated[Receive, shape("receive")]
    | Annotated[Delete, shape("delete")],
    chosen_by("kind", KINDS),
]


def end_of(incident: Momentary) -> float:
    return incident.at + (incident.duration if isinstance(incident, Lasting) else 0)
