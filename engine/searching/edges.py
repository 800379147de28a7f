"""The smallest size at which something happens, without assuming that it goes on happening at larger ones."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from engine.searching.steps import Steps
from engine.units import unit_for

TOLERANCE = 1.05


class Answer(NamedTuple):
    happens: bool
    is_final: bool  # More replications would not change it.


class Edge(NamedTuple):
    """Both are confirmed. `below` is None if it happens at the first size, and `at` if it happens at none."""

    below: float | None
    at: float | None


Ask = Callable[[float, bool], Steps[Answer]]
Between = Callable[[float, float], float | None]


def rounded(size: float, digits: int = 3) -> float:
    return float(f"{size:.{digits}g}")


def between_sizes(low: float, high: float) -> float | None:
    """None once they are close enough."""
    return rounded(math.sqrt(low * high)) if high > TOLERANCE * low else None


def between_times(low: float, high: float) -> float | None:
    """A round number in the unit in which it will be shown."""
    if (middle := between_sizes(low, high)) is None:
        return None
    unit = unit_for("seconds", middle)[0]
    return round(rough, 6) if 1.01 * low < (rough := rounded(middle / unit, 2) * unit) < high / 1.01 else middle


def between_counts(low: float, high: float) -> float | None:
    return round(between_sizes(low, high) or 0) or None if high - low > 1 and low else between_numbers(low, high)


def between_numbers(low: float, high: float) -> float | None:
    return (low + high) // 2 if high - low > 1 else None


def find_edge(sizes: Sequence[float], ask: Ask, between: Between = between_sizes) -> Steps[Edge]:
    """Try the sizes in rising order up to the first at which it happens, and then bisect.

    `ask` takes a size, and whether to use all the replications. Only the two ends get those, until they overturn what
    one run said.
    """
    answers: dict[float, Answer] = {}
    is_thorough = False
    while True:
        at = min((size for size, answer in answers.items() if answer.happens), default=math.inf)
        below = max((size for size in answers if size < at), default=None)
        size = next((size for size in sizes if size < at and size not in answers), None)
        if size is None and below is not None and at < math.inf:
            size = between(below, at)
        if size is not None:
            answers[size] = yield from ask(size, is_thorough and at < math.inf)
            continue
        size = next((end for end in (below, at) if end in answers and not answers[end].is_final), None)
        if size is None:
            return Edge(below, at if at < math.inf else None)
        answer = yield from ask(size, True)
        is_thorough |= answer.happens != answers[size].happens
        answers[size] = answer._replace(is_final=True)


def ladder(first: float, last: float, *others: float, step: float = 2) -> list[float]:
    """Sizes that grow by `step`, with whichever `others` lie among them."""
    count = math.ceil(math.log(max(last / first, 1), step) - 0.25)
    sizes = {*(rounded(first * step**power) for power in range(count)), last}
    return sorted(sizes | {size for size in others if 0 < size <= last})
