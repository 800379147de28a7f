"""What a set-up takes, in the terms of whoever pays for it."""

from pydantic import BaseModel, Field

from engine.units import show_number, show_roughly


class Usage(BaseModel, frozen=True, defer_build=True):
    """For a month, if the scenario's traffic went on."""

    workers: int = Field(description="The most that it has at once.")
    worker_hours: float
    cost: float | None = Field(description="Null if no pool has a price.")


def show_money(amount: float) -> str:
    return show_roughly(amount) if abs(amount) >= 1 else show_number(amount)


def describe_usage(usage: Usage) -> str:
    hours = f"{show_roughly(usage.worker_hours)} worker-hours"
    return f"{hours} a month" if usage.cost is None else f"{hours} and a cost of {show_money(usage.cost)} a month"
