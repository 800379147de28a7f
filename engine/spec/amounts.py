"""How much of something a job takes, such as an API's tokens: a number, or a distribution of numbers."""

from typing import Annotated

from pydantic import Field

from engine.spec.durations import Empirical, Exponential, Lognormal, Uniform
from engine.spec.unions import chosen_by, shape
from engine.spec.values import Number, PositiveNumber


class UniformAmount(Uniform, frozen=True):
    """Every amount between two ends is equally likely."""

    min: Number = Field(title="Least", description="The smallest amount.")
    max: Number = Field(title="Most", description="The largest amount.")


class ExponentialAmount(Exponential, frozen=True):
    """Most amounts are small, and a few are several times the mean."""

    mean: Number = Field(title="Mean", description="The mean amount.")


class LognormalAmount(Lognormal, frozen=True):
    """A long tail, set by its percentiles. Give p95 or p99, not both."""

    p50: PositiveNumber = Field(title="Median", description="Half take less than this.")
    p95: PositiveNumber | None = Field(default=None, title="p95", description="95% take less than this.")
    p99: PositiveNumber | None = Field(default=None, title="p99", description="99% take less than this.")


class EmpiricalAmount(Empirical, frozen=True):
    """One of the listed amounts, each equally likely."""

    values: tuple[Number, ...] = Field(min_length=1, title="Values", description="The amounts to draw from.")


Amount = Annotated[
    Annotated[Number, shape("plain")]
    | Annotated[UniformAmount, shape("uniformamount")]
    | Annotated[ExponentialAmount, shape("exponentialamount")]
    | Annotated[LognormalAmount, shape("lognormalamount")]
    | Annotated[EmpiricalAmount, shape("empiricalamount")],
    chosen_by("dist", ("uniform", "exponential", "lognormal", "empirical"), suffix="amount"),
]
