"""How long something takes: a time, or a distribution of times."""

import math
from statistics import NormalDist
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from engine.spec.errors import FieldError
from engine.spec.unions import chosen_by, shape
from engine.spec.values import PositiveNumber, PositiveSeconds, Seconds, Spec


class Uniform(Spec, frozen=True):
    """Every time between two ends is equally likely."""

    dist: Literal["uniform"]
    min: Seconds = Field(title="Shortest", description="The shortest time.")
    max: Seconds = Field(title="Longest", description="The longest time.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise FieldError("max", f"must be at least min, which is {self.min:g}")
        return self


class Exponential(Spec, frozen=True):
    """Most times are short, and a few are several times the mean."""

    dist: Literal["exponential"]
    mean: Seconds = Field(title="Mean", description="The mean time.")


class Lognormal(Spec, frozen=True):
    """A long tail, set by the percentiles that a dashboard shows. Give p95 or p99, not both."""

    dist: Literal["lognormal"]
    p50: PositiveSeconds = Field(title="Median", description="Half take less than this.")
    p95: PositiveSeconds | None = Field(default=None, title="p95", description="95% take less than this.")
    p99: PositiveSeconds | None = Field(default=None, title="p99", description="99% take less than this.")

    @model_validator(mode="after")
    def _one_tail(self) -> Self:
        if (self.p95 is None) == (self.p99 is None):
            raise FieldError("p99", "give either p95 or p99")
        if self.sigma < 0:
            raise FieldError("p95" if self.p95 else "p99", f"must be at least p50, which is {self.p50:g}")
        return self

    @property
    def sigma(self) -> float:
        tail = self.p95 or self.p99 or self.p50
        return math.log(tail / self.p50) / NormalDist().inv_cdf(0.95 if self.p95 else 0.99)


class Pareto(Spec, frozen=True):
    """A heavy tail: a few take very much longer than the rest."""

    dist: Literal["pareto"]
    min: PositiveSeconds = Field(title="Shortest", description="The shortest time.")
    shape: PositiveNumber = Field(title="Shape", description="Lower means a heavier tail. 1.5 to 3 is usual.")
    max: PositiveSeconds | None = Field(
        default=None,
        title="Longest",
        description="The longest time. Draws above it are left out, not rounded down to it.",
    )

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise FieldError("max", f"must be at least min, which is {self.min:g}")
        return self

    @property
    def mass(self) -> float:
        """The share of the untruncated distribution that lies below `max`."""
        return 1 if self.max is None else -math.expm1(self.shape * math.log(self.min / self.max))


class Empirical(Spec, frozen=True):
    """One of the listed times, each equally likely."""

    dist: Literal["empirical"]
    values: tuple[Seconds, ...] = Field(min_length=1, title="Values", description="The times to draw from.")


Duration = Annotated[
    Annotated[Seconds, shape("plain")]
    | Annotated[Uniform, shape("uniform")]
    | Annotated[Exponential, shape("exponential")]
    | Annotated[Lognormal, shape("lognormal")]
    | Annotated[Pareto, shape("pareto")]
    | Annotated[Empirical, shape("empirical")],
    chosen_by("dist", ("uniform", "exponential", "lognormal", "pareto", "empirical")),
]
