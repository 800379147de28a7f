"""Requirements that would settle a trade-off, in round figures."""

import math

from engine.planning.harms import HARMS
from engine.results.result import CellResult
from engine.spec.goals import Figure
from engine.spec.values import SECONDS_IN


def _range(cell: CellResult, figure: Figure) -> tuple[float, float]:
    mean = cell.mean(figure) or 0
    low, high = cell.interval(figure) or (mean, mean)
    if figure.metric.name not in HARMS:
        return low, high
    percent = 100 / max(figure.total(lambda part: cell.mean(part) or 0.0), 1)
    return low * percent, high * percent


def separating(figure: Figure, better: CellResult, worse: CellResult) -> str:
    """One that the better cell meets and the worse misses. Empty if their intervals overlap."""
    if figure.metric.name in HARMS and not better.mean(figure):
        return f"{figure.name} <= 0"
    low, high = _range(better, figure)[1], _range(worse, figure)[0]
    return _limit_between(figure, low, high) if low < high else ""


def allowing(harm: Figure, cell: CellResult) -> str:
    """One that allows as much of that harm as the cell does."""
    most = _range(cell, harm)[1]
    return _limit_between(harm, most, min(1.5 * most, 100)) if 0 < most < 100 else ""


def _limit_between(figure: Figure, low: float, high: float) -> str:
    middle, unit, size = math.sqrt(max(low, high / 100) * high), "%" * (figure.metric.name in HARMS), 1.0
    if figure.metric.unit == "seconds":
        unit = next((unit for unit in ("d", "h", "m", "s") if middle >= SECONDS_IN[unit]), "ms")
        size = SECONDS_IN[unit]
    # With as few digits as leave room on both sides.
    room = 0.6 * min(middle - low, high - middle)
    limits = (float(f"{middle / size:.{digits}g}") for digits in range(1, 9))
    limit = next((each for each in limits if abs(each * size - middle) <= room), middle / size)
    return f"{figure.name} < {f'{limit:.12f}'.rstrip('0').rstrip('.')}{unit}"
