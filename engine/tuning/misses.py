"""By how much cells miss the requirements, all of them taken together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from engine.results.result import CellResult
from engine.spec.goals import Figure, Requirement, strain_of

NOISE = 9  # Digits beyond which two misses are the same.


class Attempt(BaseModel):
    """What is known of one cell."""

    means: list[float | None]  # One for each requirement.
    stopped: bool = False
    overloaded: bool = False


def attempt_of(cell: CellResult) -> Attempt:
    return Attempt(means=[check.mean for check in cell.checks], stopped=bool(cell.stopped), overloaded=cell.overloaded)


def score_of(objective: Figure, cell: CellResult) -> float:
    """Lower is better."""
    return (cell.mean(objective) or 0) * (1 if objective.metric.better == "lower" else -1)


class Miss(NamedTuple):
    """The least sorts first. An overloaded cell's figures would be worse in a longer run, so it comes later."""

    stopped: bool
    unmeasured: int
    overloaded: bool
    factor: float  # The product of those by which it misses each requirement. So one that all miss decides nothing.
    strain: float  # Where every mean is within its limit, that of the nearest.


def _shortfall(requirement: Requirement, mean: float) -> float:
    return mean - requirement.limit if requirement.is_ceiling else requirement.limit - mean


def strains(requirements: Sequence[Requirement], attempts: Sequence[Attempt]) -> list[list[float]]:
    """For each cell, each figure over its limit. Infinite where it has none.

    A limit that allows nothing has no scale, so the least by which any cell misses it counts as twice the limit.
    """
    columns = []
    for place, requirement in enumerate(requirements):
        means = [each.means[place] for each in attempts]
        gaps = [gap for mean in means if mean is not None and (gap := _shortfall(requirement, mean)) > 0]
        unit = min(gaps, default=0) if requirement.is_absolute or not requirement.limit else 0
        columns.append([_strain(requirement, mean, unit) for mean in means])
    return [[column[row] for column in columns] for row in range(len(attempts))]


def _strain(requirement: Requirement, mean: float | None, unit: float) -> float:
    if mean is None:
        return math.inf
    if unit or requirement.is_absolute:
        return 1 + gap / unit if (gap := _shortfall(requirement, mean)) > 0 else 0
    return strain_of(requirement, mean)


def misses(requirements: Sequence[Requirement], attempts: Sequence[Attempt]) -> list[Miss]:
    found = []
    for attempt, row in zip(attempts, strains(requirements, attempts), strict=True):
        known = [each for each in row if each < math.inf]
        factor = round(math.prod(max(each, 1) for each in known), NOISE)
        nearest = min(max(known, default=0), 1)
        found.append(Miss(attempt.stopped, len(row) - len(known), attempt.overloaded, factor, nearest))
    return found
