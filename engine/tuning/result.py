"""What tuning gives."""

from pydantic import BaseModel, Field

from engine.results.result import CellResult, Result


class Tried(BaseModel, frozen=True, defer_build=True):
    """One cell that was run. Its figures are means over its replications: the fresh ones, for a finalist."""

    name: str
    replications: int
    cost: float | None = Field(description="Its figure for the metric that `cost_metric` names.")
    latency: float | None = Field(description="Its figure for the metric that `latency_metric` names.")
    lost: float | None = Field(description="Jobs lost, as a share of those that were not merged.")
    met: bool = Field(description="Whether it met the requirements, as far as these replications show.")
    pareto: bool = Field(description="No other cell tried is as good on cost, latency and lost, and better on one.")


class Exploration(BaseModel, frozen=True, defer_build=True):
    """How far a search has come."""

    space: int = Field(description="How many cells there are to choose from.")
    budget: int = Field(description="The runs that it was allowed.")
    replications: int = Field(description="Fresh replications of each finalist.")
    first_replication: int = Field(description="The number of the first of those, counting from 0.")
    finalists: list[int] = Field(description="Where each confirmed cell stands in the order of the whole grid.")
    latency_metric: str
    cost_metric: str = Field(default="worker_seconds", description='"cost" if the objective or a requirement names it.')
    tried: list[Tried]


class TuningResult(Result, frozen=True):
    """`cells` are the finalists, with their figures on fresh replications, and there is one verdict among them."""

    best: CellResult | None = Field(description="The best finalist that met the requirements again; null if none did.")
    runs: int = Field(description="The runs spent, those on finalists included.")
    search: Exploration


def spending(search: Exploration, runs: int, replications: int) -> str:
    """What the search cost, beside what the whole grid would with that many replications."""
    return (
        f"Tried {len(search.tried):,} of {search.space:,} cells in {runs:,} runs. "
        f"The whole grid would take at least {search.space * replications:,}."
    )
