"""What an imported scenario rests on, so that every answer built on it can say how far to trust it."""

from typing import Annotated

from pydantic import Field

from engine.spec.values import Count, Line, Name, Seconds, Spec

Filled = Annotated[Line, Field(min_length=1)]


class Unknown(Spec, frozen=True):
    """Something that no source told."""

    what: Filled = Field(title="Not known", description="What it is, and what stands in for it.")
    remedy: Line = Field(default="", title="To learn it", description="Which source or key would settle it.")
    path: tuple[Filled, ...] = Field(default=(), title="Key", description="The setting that it concerns, if one.")


class Miss(Spec, frozen=True):
    """A figure in which the model of today's set-up is far from what was recorded."""

    type: Name | None = Field(default=None, title="Job type", description="All jobs if left out.")
    metric: Name = Field(title="Metric", description="The figure.")
    recorded: float = Field(ge=0, title="Recorded", description="Its real value.")
    simulated: float = Field(ge=0, title="Simulated", description="The model's.")


class KnownFaults(Spec, frozen=True):
    """How long a failed job may wait in all, for recorded retries to show whether its fault is over by then."""

    type: Name = Field(title="Job type", description="The type whose jobs fail by themselves.")
    shortest: Seconds | None = Field(
        default=None, title="From", description="Too few retries came sooner. If left out, nothing is known."
    )
    longest: Seconds | None = Field(
        default=None, title="To", description="Jobs that still failed then were not tried again. No end if left out."
    )
    last: bool = Field(default=False, title="They last", description="The type's fault duration was fitted to these.")


class Evidence(Spec, frozen=True):
    """What an imported scenario rests on."""

    sources: tuple[Filled, ...] = Field(default=(), title="Sources", description="The files that it was built from.")
    checked: Count = Field(
        default=0, title="Figures checked", description="How many recorded figures the backtest compared."
    )
    misses: tuple[Miss, ...] = Field(default=(), title="Misses", description="Those that the model is far from.")
    faults: tuple[KnownFaults, ...] = Field(
        default=(), title="Faults", description="No backoff wins by what lies outside these times."
    )
    unknowns: tuple[Unknown, ...] = Field(default=(), title="Unknowns", description="What no source told.")
