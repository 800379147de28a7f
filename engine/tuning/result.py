"""What tuning gives."""

from typing import Literal

from pydantic import BaseModel, Field

from engine.results.result import CellResult, Result
from engine.results.usage import Usage

SEARCH_SHARE = 0.9  # Of a tuning's progress. The rest is the headroom's.


class Tried(BaseModel, frozen=True, defer_build=True):
    """One cell that was run. Its figures are means over its replications: the fresh ones, for a finalist."""

    name: str
    replications: int
    cost: float | None = Field(description="Its figure for the metric that `cost_metric` names.")
    latency: float | None = Field(description="Its figure for the metric that `latency_metric` names.")
    lost: float | None = Field(description="Jobs lost, as a share of those that were not merged.")
    binding: float | None = Field(default=None, description="Its figure for the requirement that binds.")
    met: bool = Field(description="Whether it met the requirements, as far as these runs show.")
    pareto: bool = Field(
        description="No other configuration tried is as good on cost, latency and lost, and better on one."
    )


class Exploration(BaseModel, frozen=True, defer_build=True):
    """How far a search has come."""

    space: int = Field(description="How many configurations there are to choose from.")
    budget: int = Field(description="The runs that it was allowed.")
    replications: int = Field(description="Fresh runs of each finalist.")
    first_replication: int = Field(description="The number of the first of those, counting from 0.")
    finalists: list[int] = Field(
        description="Where each confirmed configuration stands in the order of the whole grid."
    )
    latency_metric: str
    cost_metric: str = Field(default="worker_seconds", description='"cost" if the objective or a requirement names it.')
    binding: str | None = Field(default=None, description="The requirement that holds the objective back, if any.")
    load: float = Field(default=1, description="The figures in `tried` are at so many times the load: 1 + `margin`.")
    tried: list[Tried]


class Headroom(BaseModel, frozen=True, defer_build=True):
    """How much load the best cell takes, in factors of the scenario's."""

    holds_at: float | None = Field(description="Null if it is already overloaded.")
    breaks_at: float | None = Field(description="Within 5% of `holds_at`. Null if nothing that was tried breaks it.")
    breaks: Literal["requirement", "backlog", "lost", "duplicates", "stopped"] | None = Field(description="What does.")
    requirement: str | None = Field(default=None, description="The one that is missed there, or not shown to be met.")
    runs: int = Field(default=0, description="Spent on finding it. They come on top of the search's, and its budget.")
    text: str


class TuningResult(Result, frozen=True):
    """`cells` are the finalists, with their figures on fresh replications, and there is one verdict among them."""

    best: CellResult | None = Field(description="The best finalist that met the requirements again; null if none did.")
    runs: int = Field(description="The runs spent, with those on finalists and without those for the headroom.")
    search: Exploration
    closest: str | None = Field(default=None, description="With no best configuration, the one that misses by least.")
    usage: Usage | None = Field(default=None, description="Of the best configuration, where workers are tuned.")
    headroom: Headroom | None = Field(
        default=None, description="Null with no best configuration, or no traffic but injects."
    )


def times_the_load(factor: float) -> str:
    return "the scenario's load" if factor == 1 else f"{factor:.4g} times the load"


def spending(search: Exploration, runs: int, replications: int, headroom: Headroom | None) -> str:
    """What the search cost, beside what the whole grid would with that many replications."""
    more = f", and took {headroom.runs:,} more to find the headroom" if headroom and headroom.runs else ""
    return (
        f"Tried {len(search.tried):,} of {search.space:,} configurations in {runs:,} runs{more}. "
        f"The whole grid would take at least {search.space * replications:,}."
    )
