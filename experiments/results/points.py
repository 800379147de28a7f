"""One figure of a cell, with what a reader must know beside it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from engine import CellResult, Result
from engine.metrics import Metric
from engine.spec.goals import Figure
from engine.units import NOTHING, show_metric


class Point(NamedTuple):
    name: str
    value: float | None
    interval: tuple[float, float] | None
    lost: float | None
    met: bool | None  # None where nothing is required.
    overloaded: bool
    stopped: bool


def point_of(cell: Mapping[str, Any], figure: Figure) -> Point:
    """From a cell's fields. They need not be validated, which would take long over 10,000 cells."""
    figures = cell["by_type"].get(figure.job_type, {}) if figure.job_type else cell["metrics"]
    checks = [dict(check)["met"] for check in cell["checks"]]
    return Point(
        cell["name"],
        figures.get(figure.metric.name),
        cell["intervals"].get(figure.name),
        figures.get("lost"),
        all(checks) if checks else None,
        cell["overloaded"],
        bool(cell["stopped"]),
    )


def show_interval(metric: Metric, interval: tuple[float, float] | None) -> str:
    return f"{show_metric(metric, interval[0])} to {show_metric(metric, interval[1])}" if interval else NOTHING


class Cells(Protocol):
    """An experiment's finished cells, by index."""

    def load(self, indexes: Iterable[int]) -> dict[int, CellResult]: ...

    def points(self, figure: Figure) -> dict[int, Point]: ...


class CellsInMemory:
    def __init__(self, result: Result) -> None:
        self._cells = result.cells

    def load(self, indexes: Iterable[int]) -> dict[int, CellResult]:
        return {index: self._cells[index] for index in indexes}

    def points(self, figure: Figure) -> dict[int, Point]:
        return {index: point_of(vars(cell), figure) for index, cell in enumerate(self._cells)}
