"""What an experiment gives. It holds no timings, so equal inputs give equal bytes."""

from dataclasses import replace
from typing import Self

from pydantic import BaseModel, Field, JsonValue, model_validator

from engine.metrics import JOB_METRICS, METRICS
from engine.spec.goals import Figure, parse_figure, parse_requirement

# Raise it with any change that moves a result. Stored experiments and pinned results go by it.
ENGINE_VERSION = "2"

Figures = dict[str, float | None]
Samples = dict[str, list[float | None]]


class _Frozen(BaseModel, frozen=True, defer_build=True):
    pass


class Series(_Frozen, frozen=True):
    """Means over replications for each stretch of time. Stretch i runs from `time[i - 1]`, or 0, to `time[i]`."""

    time: list[float] = Field(description="End of each stretch, in seconds. They widen once arrivals have stopped.")
    backlog: list[float] = Field(description="Jobs that have arrived and have no outcome.")
    ready: list[float] = Field(description="Jobs that wait only for their turn.")
    busy: list[float] = Field(description="Busy slots.")
    workers: list[float] = Field(description="Workers provisioned.")
    retries: list[float] = Field(description="Retries started a second.")
    done: list[float] = Field(description="Jobs done a second.")
    lost: list[float] = Field(description="Jobs dead or dropped a second.")


class LatencyDistribution(_Frozen, frozen=True):
    """A cumulative distribution over the done jobs of all replications."""

    seconds: list[float]
    share: list[float] = Field(description="Share of done jobs that took less than the matching time.")


class Check(_Frozen, frozen=True):
    """One requirement, tried on one cell. It is met, undecided, or else missed."""

    requirement: str
    bound: float | None = Field(
        description="The one-sided 95% bound that decided it: the worst case, or the best case if it is missed. "
        "A share where the limit is one."
    )
    met: bool
    undecided: bool = Field(default=False, description="The limit lies between the best and the worst case.")
    mean: float | None = None
    interval: tuple[float, float] | None = Field(default=None, description="Both bounds. Null with one run.")
    jobs_seen: int | None = Field(
        default=None, description="For a limit of zero: the jobs in all the runs, on which it rests."
    )
    worst_window: "Check | None" = Field(default=None, description="The same requirement, in the worst window.")

    @property
    def missed(self) -> bool:
        return not (self.met or self.undecided)

    @property
    def looks_missed(self) -> bool:
        """Going by the mean."""
        return self.mean is not None and not parse_requirement(self.requirement).allows(self.mean)

    @property
    def hides_bad_stretch(self) -> bool:
        """It is not missed over the whole run, but by the look of it the worst window misses it."""
        return not self.missed and self.worst_window is not None and self.worst_window.looks_missed


class WorstWindow(_Frozen, frozen=True):
    """A figure for the jobs that arrived in the worst stretch of each run."""

    figure: str = Field(description='Such as "latency_p95" or "mail.lost".')
    seconds: float = Field(description="The length of a window.")
    of_jobs: bool = Field(description="A count is given as a share of the window's jobs.")
    mean: float | None = Field(description="Over the runs, each of which has its own worst window.")
    interval: tuple[float, float] | None
    start: float | None = Field(description="When it began, in the median run.")

    @property
    def of(self) -> Figure:
        return replace(parse_figure(self.figure), window=self.seconds, of_jobs=self.of_jobs)


class CellResult(_Frozen, frozen=True):
    """Once read, it has every metric of today's engine: null for those that were added after it was stored."""

    name: str
    policy: str
    values: dict[str, JsonValue] = Field(description="Its `vary` values, by key.")
    workload: str = Field(description="A digest of the jobs that it met in the first round of runs.")
    replications: int = Field(
        default=0, description="How many it had. The n-th of every configuration meets the same draws."
    )
    looks: int = Field(default=1, description="How many looks at the results its intervals and bounds allow for.")
    overloaded: bool = Field(description="It cannot keep up with its steady traffic.")
    stopped: int = Field(description="Runs that were stopped before their end. Their figures may be null.")
    stop_reason: str | None = Field(default=None, description="Why they were stopped.")
    metrics: Figures = Field(description="Means over the runs that had something to measure.")
    intervals: dict[str, tuple[float, float] | None] = Field(
        description="95% intervals of those means, and of the job types' figures that the verdict uses."
    )
    nulls: dict[str, int] = Field(description="For each metric that was ever null, in how many runs.")
    by_type: dict[str, Figures]
    checks: list[Check] = Field(description="One for each requirement.")
    worst_windows: list[WorstWindow] = Field(default_factory=list, description="The first is the one to show.")
    lost_by_cause: dict[str, float] = Field(default_factory=dict, description="Mean jobs lost, by cause.")
    time_spent: dict[str, dict[str, float]] = Field(
        default_factory=dict,
        description="By job type, about how many seconds a job spends in each place. "
        "Empty with over 100 configurations.",
    )
    attempts_per_job: dict[str, float] = Field(
        description='Mean jobs by attempts started: "0", "1" and so on to "32+".'
    )
    latency_distribution: LatencyDistribution | None = Field(
        description="Null in an experiment of over 100 configurations."
    )
    series: Series | None = Field(description="Null in an experiment of over 100 configurations.")
    samples: Samples = Field(
        default_factory=dict,
        exclude=True,
        repr=False,
        description="Each run's figure, by metric, for paired differences. Not part of the JSON.",
    )

    @model_validator(mode="after")
    def _fill_in_newer_metrics(self) -> Self:
        if not self.metrics.keys() >= METRICS.keys():
            self.metrics.update(dict.fromkeys(name for name in METRICS if name not in self.metrics))
            self.intervals.update(dict.fromkeys(name for name in METRICS if name not in self.intervals))
            for figures in self.by_type.values():
                figures.update(dict.fromkeys(each.name for each in JOB_METRICS if each.name not in figures))
        return self

    def with_samples(self, samples: Samples) -> Self:
        """Add the samples that were stored beside its JSON."""
        replications = count_replications(samples)
        newer = {name: [None] * replications for name in METRICS if name not in samples}
        return self.model_copy(update={"samples": samples | newer, "replications": replications})

    def mean(self, figure: Figure) -> float | None:
        if figure.window:
            return next((each.mean for each in self.worst_windows if each.of == figure), None)
        return (self.by_type.get(figure.job_type, {}) if figure.job_type else self.metrics).get(figure.metric.name)

    def interval(self, figure: Figure) -> tuple[float, float] | None:
        if figure.window:
            return next((each.interval for each in self.worst_windows if each.of == figure), None)
        return self.intervals.get(figure.name)

    @property
    def meets_requirements(self) -> bool:
        return all(check.met for check in self.checks)

    @property
    def hides_bad_stretch(self) -> bool:
        return any(check.hides_bad_stretch for check in self.checks)

    @property
    def is_undecided(self) -> bool:
        """It misses no requirement, but is not shown to meet them all."""
        return not self.meets_requirements and not any(check.missed for check in self.checks)

    def predates(self, metric: str) -> bool:
        """True if it was stored before the metric existed. Any other null is counted in `nulls`."""
        return self.metrics[metric] is None and metric not in self.nulls

    @property
    def why_stopped(self) -> str:
        """A clause that can follow "because". Engine 1 stored no reason."""
        return self.stop_reason or "it reached a limit of the simulator"


def count_replications(samples: Samples) -> int:
    return max(map(len, samples.values()), default=0)


class TradeOff(_Frozen, frozen=True):
    rival: str = Field(description="The configuration that is much better than the leader in another way.")
    settled_by: dict[str, list[str]] = Field(description="For each of the two, requirements that would choose it.")


class Verdict(_Frozen, frozen=True):
    values: dict[str, JsonValue] = Field(description="The `scenario.*` values that its configurations share.")
    leader: str | None = Field(description="The best configuration that can win; null if none can.")
    winner: str | None = Field(
        description="The leader, unless there is a tie, a trade-off or a better configuration in doubt."
    )
    tied: list[str] = Field(description="With no winner: the leader and the configurations that it does not beat.")
    ruled_out: dict[str, str] = Field(description="Why each configuration that cannot win cannot.")
    undecided: dict[str, str] = Field(default_factory=dict, description="Why it is not known whether these can win.")
    trade_off: TradeOff | None = None
    objective: str | None = Field(default=None, description="The figure by which the configurations were ranked.")
    comparisons: int | None = Field(default=None, description="How many share its risk at each look.")
    compared_with: str | None = Field(
        default=None, description="The configuration against which the text sets the leader."
    )
    job_type: str | None = Field(default=None, description="The job type that the text is mostly about, if any.")
    text: str
    notes: list[str] = Field(description="What else to know before acting on it.")


class Answer(_Frozen, frozen=True):
    """How far along one line of a sweep the requirements hold."""

    text: str
    cell: str | None = Field(
        default=None, description="The configuration that it names as the answer, if it names one."
    )


class Result(_Frozen, frozen=True):
    engine: str
    cells: list[CellResult]
    verdicts: list[Verdict]
    answers: list[Answer] = Field(default_factory=list, description="For a sweep that has requirements.")

    def __repr__(self) -> str:
        first = self.verdicts[0].text[:500] if self.verdicts else ""
        return f"<{type(self).__name__} of {len(self.cells):,} configurations: {first}>"

    @property
    def meets_requirements(self) -> bool:
        """Whether any cell met all of `require`."""
        return any(cell.meets_requirements for cell in self.cells)
