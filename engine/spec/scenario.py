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
    """A repeating traffic pattern. Period "24h" with factors 1 and 3 triples the rate in each day's second half."""

    period: PositiveSeconds = Field(title="Period", description='How often the pattern repeats, such as "24h".')
    factors: tuple[Number, ...] = Field(
        min_length=1,
        max_length=100_000,
        title="Factors",
        description="Multipliers of the arrival rate, each for an equal part of the period.",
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
    """Each job gets a random key, such as a tenant or an account. Keys are numbered from 0, the most common first."""

    count: PositiveCount = Field(
        title="Keys", description="How many keys there are. Key 0 is the same tenant in every job type."
    )
    skew: Annotated[Number, Field(le=20)] = Field(
        default=0,
        title="Skew",
        description="How uneven the keys are (a Zipf exponent). At 0 all are equally common. At 1, key 0 is twice as "
        "common as key 1.",
    )


class Stage(Spec, frozen=True):
    """One step of a workflow. It is enqueued when the previous stage's jobs and their children have all succeeded."""

    type: Name = Field(title="Job type", description="The type of its jobs.")
    count: MeanCount = Field(
        default=1,
        title="Jobs",
        description="The mean number of jobs to enqueue. With 0.3, three in ten workflows enqueue one.",
    )
    parallel: bool = Field(
        default=False, title="Parallel", description="Enqueue it together with the previous stage, instead of after it."
    )


class JobType(Spec, frozen=True):
    """A kind of job, such as a Celery task or a Sidekiq job class. Results are also given for each type."""

    name: Name = Field(default="job", title="Name", description="What results call this type.")
    queue: Name = Field(default="default", title="Queue", description="The queue that its jobs join.")
    rate: Rate | None = Field(
        default=None,
        title="Arrival rate",
        description='Mean arrivals, per second or such as "300/min". Leave it out if the jobs come only from a trace, '
        "an inject or a workflow.",
    )
    arrivals: Literal["poisson", "constant"] = Field(
        default="poisson",
        title="Arrivals",
        description="Jobs arrive at random (Poisson), or evenly spaced from time 0.",
    )
    every: PositiveSeconds | None = Field(
        default=None, title="Every", description="Instead of a rate: one burst of jobs this often, starting at time 0."
    )
    cron: Annotated[Name, AfterValidator(checked_cron)] | None = Field(
        default=None,
        title="Cron line",
        description='Instead of a rate: one burst of jobs at these times, such as "*/5 * * * *". Time 0 is 00:00 on '
        "Monday, 1 January.",
    )
    burst: PositiveCount = Field(
        default=1, title="Burst", description="How many jobs arrive together. The rate counts jobs, not bursts."
    )
    profile: Profile | None = Field(default=None, title="Profile", description="How this type's rate varies over time.")
    duration: Duration = Field(
        default=1, title="Duration", description="A job's run time. All its attempts take equally long."
    )
    delay: Duration = Field(
        default=0,
        title="Delay",
        description="The wait before a job may start: Celery's countdown, Sidekiq's perform_in, SQS's DelaySeconds.",
    )
    priority: Integer = Field(
        default=0, title="Priority", description="Under priority order, a lower number runs first."
    )
    deadline: Seconds | None = Field(
        default=None, title="Deadline", description="A job is on time if it succeeds within this time of arriving."
    )
    fail_rate: Share = Field(
        default=0,
        title="Failure rate",
        description="The chance that an attempt fails. With a fault duration, the chance that a job meets a fault.",
    )
    fault_duration: Duration | None = Field(
        default=None,
        title="Fault duration",
        description="How long a failing job keeps failing, from its first start. Without this or an outage, waiting "
        "never helps, so the shortest backoff wins.",
    )
    poison_rate: Share = Field(default=0, title="Poison rate", description="The share of jobs that can never succeed.")
    poison_effect: Literal["error", "crash", "hang"] = Field(
        default="error", title="Poison effect", description="How every attempt of a poison job ends."
    )
    crash_rate: Share = Field(
        default=0,
        title="Crash rate",
        description="The chance that an attempt kills its worker, as by running out of memory.",
    )
    hang_rate: Share = Field(
        default=0,
        title="Hang rate",
        description="The chance that an attempt never returns. Only a timeout or the worker's death frees its slot.",
    )
    blocking_rate: Share = Field(
        default=0,
        title="Blocking rate",
        description="The chance that an attempt stops its worker's heartbeats, as by blocking the event loop.",
    )
    dependency: Name | None = Field(
        default=None, title="Dependency", description="The dependency that each attempt calls."
    )
    units: Amount = Field(
        default=1,
        title="Units per call",
        description="How much of its dependency's rate limit one job's call uses, such as LLM tokens.",
    )
    keys: Keys | None = Field(
        default=None,
        title="Keys",
        description="Gives each job a key, such as a tenant. If left out, a job in a workflow has its parent's key.",
    )
    then: tuple[Stage, ...] = Field(
        default=(),
        max_length=1000,
        title="Then",
        description="The jobs to enqueue after a success, in stages, as in a Celery chain or chord or a BullMQ flow.",
    )
    then_after: Literal["job", "burst"] = Field(
        default="job",
        title="The stages follow each",
        description="Whether the stages follow each job, or a whole burst of jobs, as a chord's body follows its "
        "header.",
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
    """A group of identical workers, such as one Kubernetes Deployment."""

    name: Name = Field(
        default="workers", title="Name", description="The name by which incidents and autoscalers refer to this pool."
    )
    queues: Annotated[tuple[Name, ...], Field(min_length=1)] | None = Field(
        default=None,
        title="Queues",
        description="The queues that it serves, most important first. If left out, all queues.",
    )
    workers: Count = Field(default=1, title="Workers", description="The number of worker processes, or pods.")
    concurrency: PositiveCount = Field(
        default=1,
        title="Concurrency",
        description="Jobs that each worker runs at once (its slots): Celery's --concurrency, Sidekiq's threads.",
    )
    speed: PositiveNumber = Field(
        default=1, title="Speed", description="How fast these workers are. At 2, jobs take half as long."
    )
    overhead: Seconds = Field(
        default=0,
        title="Overhead",
        description="Extra time for each attempt or batch, such as a round trip to the broker.",
    )
    restart: Seconds = Field(
        default=5,
        title="Restart time",
        description="How long a worker takes to restart. If left out, recycling a single slot takes 1 s.",
    )
    grace: Seconds | None = Field(
        default=None,
        title="Grace",
        description="How long a stopping worker may finish its jobs: Kubernetes' terminationGracePeriodSeconds, "
        "Sidekiq's timeout. If left out, no limit.",
    )
    bad_workers: Count = Field(
        default=0,
        title="Bad workers",
        description="How many workers are broken: they take jobs and run them, but never acknowledge them.",
    )
    recycle_after: PositiveCount | None = Field(
        default=None,
        title="Recycle after",
        description="A worker restarts cleanly after this many attempts: Celery's max-tasks-per-child.",
    )
    price: Number | None = Field(default=None, title="Price", description="The cost of one worker for one hour.")


class Dependency(Spec, frozen=True):
    """A service that attempts call, such as a database or an API."""

    name: Name = Field(title="Name", description="The name by which job types and incidents refer to it.")
    capacity: PositiveCount | None = Field(
        default=None, title="Capacity", description="How many calls it can serve at once. If left out, no limit."
    )
    rate: PositiveRate | None = Field(
        default=None,
        title="Rate limit",
        description="Its rate limit, in calls or units per second. It refuses calls above that, as with HTTP 429.",
    )
    burst: PositiveCount | None = Field(
        default=None,
        title="Burst",
        description="How many calls the rate limit allows at once. If left out, one second's worth, or one minute's "
        "for a rate under 1 per second.",
    )
    window: PositiveSeconds | None = Field(
        default=None,
        title="Window",
        description="Count the rate limit in fixed windows of this length, instead of with a token bucket.",
    )
    fail_after: Seconds = Field(default=0.05, title="Refusal time", description="How long a refused call takes.")
    overload: Literal["fail", "slow", "wait"] = Field(
        default="fail",
        title="When overloaded",
        description="Whether calls beyond the capacity fail, slow down, or wait as for a pooled connection. A slow "
        "call still uses capacity after it times out.",
    )
    wait: Seconds | None = Field(
        default=None,
        title="Longest wait",
        description="A call fails after waiting this long for capacity. If left out, no limit.",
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
    jobs: PositiveCount | None = Field(default=None, title="Jobs", description="Stop generating jobs after this many.")
    duration: PositiveSeconds | None = Field(
        default=None, title="Duration", description="Stop generating jobs at this time."
    )
    load: PositiveNumber = Field(
        default=1, title="Load", description="Multiplies all traffic, including a trace's: 2 is twice the load."
    )
    profile: Profile | None = Field(
        default=None,
        title="Shared profile",
        description="How traffic varies over time, for job types that have a rate and no profile of their own.",
    )
    warmup: Seconds = Field(
        default=0,
        title="Warm-up",
        description="The measurement window starts here. Earlier jobs are simulated but not measured.",
    )
    until: Seconds | None = Field(
        default=None,
        title="Stop the clock at",
        description="The run stops at this time. Jobs that are still waiting or running count as unfinished.",
    )
    job_types: Annotated[tuple[JobType, ...], Field(min_length=1), AfterValidator(distinct_names)] = Field(
        default_factory=lambda: (JobType(),), title="Job types", description="The kinds of job."
    )
    trace: TraceSource = Field(
        default=(), title="Trace", description="Recorded or listed jobs. They come in addition to any generated ones."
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
        description="The outcome of the import's backtest. Verdicts warn you if the model missed.",
    )
