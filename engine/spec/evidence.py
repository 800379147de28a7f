"""What an imported scenario rests on, so that every answer built on it can say how far to trust it."""

from typing import Annotated

from pydantic import Field

from engine.spec.values import Count, Line, Name, Seconds, Spec

Filled = Annotated[Line, Field(min_length=1)]


class Unknown(Spec, frozen=True):
    """A value that the import could not find in any source."""

    what: Filled = Field(title="Not known", description="What is missing, and what was assumed instead.")
    remedy: Line = Field(default="", title="To learn it", description="Which source or key would supply it.")
    path: tuple[Filled, ...] = Field(default=(), title="Key", description="The setting that it concerns, if any.")


class Miss(Spec, frozen=True):
    """A figure in which the simulation of today's settings is far from the recording."""

    type: Name | None = Field(default=None, title="Job type", description="The job type. If left out, all jobs.")
    metric: Name = Field(title="Metric", description="The metric that missed.")
    recorded: float = Field(ge=0, title="Recorded", description="The recorded value.")
    simulated: float = Field(ge=0, title="Simulated", description="The simulated value.")


class KnownFaults(Spec, frozen=True):
    """The range of total retry waits for which the recording shows whether a job's fault has cleared."""

    type: Name = Field(title="Job type", description="The job type that has these faults.")
    shortest: Seconds | None = Field(
        default=None,
        title="From",
        description="The shortest wait with enough recorded retries. If left out, nothing is known.",
    )
    longest: Seconds | None = Field(
        default=None, title="To", description="The wait after which failing jobs were given up. If left out, no limit."
    )
    last: bool = Field(
        default=False,
        title="They last",
        description="Whether the job type's fault duration was fitted to these retries.",
    )


class Evidence(Spec, frozen=True):
    """Where an imported scenario came from, and how well it matched the real system."""

    sources: tuple[Filled, ...] = Field(default=(), title="Sources", description="The files that it was built from.")
    checked: Count = Field(
        default=0, title="Figures checked", description="How many recorded figures the backtest compared."
    )
    misses: tuple[Miss, ...] = Field(
        default=(), title="Misses", description="The figures in which the model did not match."
    )
    faults: tuple[KnownFaults, ...] = Field(
        default=(),
        title="Faults",
        description="What the data shows about how long faults last. A backoff cannot win on waits outside these "
        "ranges.",
    )
    unknowns: tuple[Unknown, ...] = Field(
        default=(), title="Unknowns", description="The values that the import had to assume."
    )
