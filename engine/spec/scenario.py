"""What policies are tried in: jobs, workers, dependencies and incidents."""

from functools import cached_property
from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from engine.spec.amounts import Amount
from engine.spec.cron import checked_cron
from engine.spec.durations import Duration
from engine.spec.errors import FieldError, distinct_names
from engine.spec.evidence import Evidence
from engine.spec.incidents import Incident
from engine.spec.trace import TraceSource
from engine.spec.values import (
    Count,
    Integer,
    MeanCount,
    Name,
    Number,
    PositiveCount,
    PositiveNumber,
    PositiveRate,
    PositiveSeconds,
    Rate,
    Seconds,
    Seed,
    Share,
    Spec,
)


class Profile(Spec, frozen=True):
    """Multipliers of the arrival rate that repeat. Each covers an equal part of the period."""

    period: PositiveSeconds = Field(title="Period", description='How often the pattern repeats, such as "24h".')
    factors: tuple[Number, ...] = Field(
        min_length=1, max_length=100_000, title="Factors", description="The multipliers, in order."
    )

    @cached_property
    def sums(self) -> list[float]:
        """Of the first none, one, two and so on of the factors."""
        return list(accumulate(self.factors, initial=0.0))

    @model_validator(mode="after")
    def _some_arrivals(self) -> Self:
        if max(self.factors) < 1e-9:
            raise FieldError("factors", "at least one factor must be above 0")
        return self


class Keys(Spec, frozen=True):
    """Each job draws a key, such as a tenant, an account or a host. They are numbered from 0, the commonest first."""

    count: PositiveCount = Field(title="Keys", description="How many there are. Job types share them by number.")
    skew: Annotated[Number, Field(le=20)] = Field(
        default=0, title="Skew", description="A Zipf exponent: key k comes in proportion to 1 / (k + 1)^skew."
    )


class Stage(Spec, frozen=True):
    """Jobs that are enqueued once those of the stage before, and whatever they enqueue, have all succeeded."""

    type: Name = Field(title="Job type", description="The type of its jobs.")
    count: MeanCount = Field(
        default=1, title="Jobs", description="How many it enqueues, on average: 0.3 is one job, three times in ten."
    )
    parallel: bool = Field(
        default=False, title="Parallel", description="It is enqueued with the stage before, and does not wait for it."
    )


class JobType(Spec, frozen=True):
    """A kind of job. Fair order and the per-type results go by it."""

    name: Name = Field(default="job", title="Name", description="What results call this type.")
    queue: Name = Field(default="default", title="Queue", description="The queue that its jobs join.")
    rate: Rate | None = Field(
        default=None,
        title="Arrival rate",
        description="Mean jobs a second. Leave it out for a type that only a trace, an inject or a workflow feeds.",
    )
    arrivals: Literal["poisson", "constant"] = Field(
        default="poisson", title="Arrivals", description="At random, or evenly spaced with the first at time 0."
    )
    every: PositiveSeconds | None = Field(
        default=None, title="Every", description="In place of a rate: one burst this often, the first at time 0."
    )
    cron: Annotated[Name, AfterValidator(checked_cron)] | None = Field(
        default=None,
        title="Cron line",
        description='In place of a rate: one burst at these times, such as "*/5 * * * *". Time 0 is midnight as '
        "Monday, 1 January begins.",
    )
    burst: PositiveCount = Field(
        default=1, title="Burst", description="Jobs that arrive together. The rate still counts jobs."
    )
    profile: Profile | None = Field(default=None, title="Profile", description="Rate multipliers that repeat.")
    duration: Duration = Field(default=1, title="Duration", description="How long a job runs. Drawn once per job.")
    delay: Duration = Field(
        default=0, title="Delay", description="A countdown: the job is ready this long after arriving."
    )
    priority: Integer = Field(
        default=0, title="Priority", description="Under priority order, a lower number runs first."
    )
    deadline: Seconds | None = Field(
        default=None, title="Deadline", description="A job is on time if it is done this long after arriving."
    )
    fail_rate: Share = Field(
        default=0,
        title="Failure rate",
        description="Chance that an attempt ends in an error or, with a fault duration, that a job meets a fault.",
    )
    fault_duration: Duration | None = Field(
        default=None,
        title="Fault duration",
        description="A fault begins at the job's first start and fails every attempt that starts before it clears. "
        "Without this, or an outage, the shortest backoff always wins.",
    )
    poison_rate: Share = Field(default=0, title="Poison rate", description="Share of jobs that can never succeed.")
    poison_effect: Literal["error", "crash", "hang"] = Field(
        default="error", title="Poison effect", description="How every attempt of a poison job ends."
    )
    crash_rate: Share = Field(
        default=0, title="Crash rate", description="Chance that an attempt kills its worker part-way through."
    )
    hang_rate: Share = Field(
        default=0,
        title="Hang rate",
        description="Chance that an attempt never returns. Only a timeout or the worker's death frees the slot.",
    )
    blocking_rate: Share = Field(
        default=0,
        title="Blocking rate",
        description="Chance that an attempt stops its worker's heartbeats while it runs, as by blocking an event loop.",
    )
    dependency: Name | None = Field(
        default=None, title="Dependency", description="The dependency that each attempt calls."
    )
    units: Amount = Field(
        default=1,
        title="Units per call",
        description="What one call takes from its dependency's rate, such as LLM tokens. Drawn once per job.",
    )
    keys: Keys | None = Field(
        default=None, title="Keys", description="Gives each job a key. Without, a workflow's job has its parent's."
    )
    then: tuple[Stage, ...] = Field(
        default=(),
        max_length=1000,
        title="Then",
        description="Stages that follow a success. One stage is a chain; a counted stage and another are a chord.",
    )
    then_after: Literal["job", "burst"] = Field(
        default="job",
        title="The stages follow each",
        description='With "burst", all the jobs that arrive together, as the body of a chord follows its header.',
    )

    @model_validator(mode="after")
    def _one_kind_of_arrivals(self) -> Self:
        if self.every or self.cron:
            kind = "every" if self.every else "cron"
            for key in ("rate", "profile", "cron"):
                if key != kind and getattr(self, key) is not None:
                    raise FieldError(key, f"cannot go with {kind}, which already says when the jobs arrive")
        return self


class Pool(Spec, frozen=True):
    """Workers that are alike."""

    name: Name = Field(default="workers", title="Name", description="What incidents and autoscaling call this pool.")
    queues: Annotated[tuple[Name, ...], Field(min_length=1)] | None = Field(
        default=None, title="Queues", description="The queues that it serves, in order of precedence. All if left out."
    )
    workers: Count = Field(default=1, title="Workers", description="Worker processes.")
    concurrency: PositiveCount = Field(
        default=1, title="Concurrency", description="Slots in each worker. A crash takes down all of them."
    )
    speed: PositiveNumber = Field(default=1, title="Speed", description="Durations are divided by it.")
    overhead: Seconds = Field(default=0, title="Overhead", description="Slot time paid once per attempt, or per batch.")
    restart: Seconds = Field(
        default=5,
        title="Restart time",
        description="How long a worker is down to restart. If left out, a recycled slot takes 1 s.",
    )
    grace: Seconds | None = Field(
        default=None,
        title="Grace",
        description="How long a worker that is told to stop may finish its jobs. No limit if left out.",
    )
    bad_workers: Count = Field(
        default=0, title="Bad workers", description="Workers that take jobs, spend the time and never acknowledge."
    )
    recycle_after: PositiveCount | None = Field(
        default=None,
        title="Recycle after",
        description="A worker restarts after this many attempts. No job is interrupted, and it is not a crash.",
    )
    price: Number | None = Field(default=None, title="Price", description="Money per worker per hour.")


class Dependency(Spec, frozen=True):
    """A service that attempts call, such as a database or an API."""

    name: Name = Field(title="Name", description="What job types and incidents call it.")
    capacity: PositiveCount | None = Field(
        default=None, title="Capacity", description="Calls that it serves at once. Unlimited if left out."
    )
    rate: PositiveRate | None = Field(
        default=None, title="Rate limit", description="Calls, or their units, a second. Beyond it they are refused."
    )
    burst: PositiveCount | None = Field(
        default=None,
        title="Burst",
        description="What the rate limit allows at once, if it has no window. If left out, one second's worth, or a "
        "minute's for a rate under one a second.",
    )
    window: PositiveSeconds | None = Field(
        default=None,
        title="Window",
        description="Allows rate × window in each clock window of this length, in place of a token bucket.",
    )
    fail_after: Seconds = Field(default=0.05, title="Refusal time", description="How long a refused call takes.")
    overload: Literal["fail", "slow", "wait"] = Field(
        default="fail",
        title="When overloaded",
        description="Calls beyond capacity are refused, slow down, or wait in their slots as for a pooled connection. "
        "A slow call that timed out keeps its place.",
    )
    wait: Seconds | None = Field(
        default=None,
        title="Longest wait",
        description="A call that waits this long is refused. Never if left out.",
    )

    @property
    def bucket_size(self) -> float:
        """Services set a limit of less than one a second by the minute or the hour, and allow a burst within it."""
        rate = self.rate or 0
        return self.burst or (rate if rate >= 1 else max(60 * rate, 1))


Pools = Annotated[tuple[Pool, ...], Field(min_length=1, max_length=1000), AfterValidator(distinct_names)]


class Scenario(Spec, frozen=True):
    """The system under test: jobs, workers, dependencies and incidents."""

    seed: Seed = Field(
        default=1, title="Seed", description="The same seed gives the same jobs and the same random draws."
    )
    jobs: PositiveCount | None = Field(
        default=None, title="Jobs", description="Generated arrivals stop after this many."
    )
    duration: PositiveSeconds | None = Field(
        default=None, title="Duration", description="Generated arrivals stop at this time."
    )
    load: PositiveNumber = Field(
        default=1, title="Load", description="Multiplies the arrival rate of every job type, and the load of a trace."
    )
    profile: Profile | None = Field(
        default=None, title="Shared profile", description="For each job type that has a rate and no profile of its own."
    )
    warmup: Seconds = Field(
        default=0, title="Warm-up", description="Jobs that arrive before this are simulated but not measured."
    )
    until: Seconds | None = Field(
        default=None, title="Stop the clock at", description="Jobs with no outcome after this instant are unfinished."
    )
    job_types: Annotated[tuple[JobType, ...], Field(min_length=1), AfterValidator(distinct_names)] = Field(
        default_factory=lambda: (JobType(),), title="Job types", description="The kinds of job."
    )
    trace: TraceSource = Field(
        default=(), title="Trace", description="Recorded or listed jobs, beside or instead of generated ones."
    )
    pools: Pools = Field(default_factory=lambda: (Pool(),), title="Pools", description="The workers.")
    dependencies: Annotated[tuple[Dependency, ...], Field(max_length=1000), AfterValidator(distinct_names)] = Field(
        default=(), title="Dependencies", description="The services that jobs call."
    )
    incidents: tuple[Incident, ...] = Field(
        default=(), max_length=10_000, title="Incidents", description="What goes wrong, and when."
    )
    evidence: Evidence | None = Field(
        default=None,
        title="Evidence",
        description="Written by an import: what the scenario was checked against. Verdicts say where it missed.",
    )
