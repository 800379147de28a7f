"""One figure of a cell, with what a reader must know beside it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol, TypeVar

from engine import CellResult, Result
from engine.metrics import METRICS, Metric
from engine.planning.harms import HARMS
from engine.results.showing import metric_shown, show_estimate, show_part, survivors, tolerated_loss
from engine.spec.goals import Figure
from engine.units import NOTHING
from experiments.results.checks import Outcome, outcome_of

Key = TypeVar("Key")


class Point(NamedTuple):
    """Small, and ready to show: 10,000 of these are kept between one view of a sweep and the next."""

    name: str
    value: float | None
    interval: tuple[float, float] | None
    shown: str
    jobs: float | None
    lost: str  # Such as "75%" or "1 in 27,000". Empty if no job was lost.
    survivors: float | None  # The share of the jobs that a latency covers, if it leaves out enough to mislead.
    outcome: Outcome | None
    overloaded: bool
    stopped: bool

    @property
    def met(self) -> bool:
        return self.outcome in (Outcome.MET, Outcome.BAD_STRETCH)


def point_of(cell: CellResult, figure: Figure) -> Point:
    value, interval = cell.mean(figure), cell.interval(figure)
    counts = cell.by_type.get(figure.job_type, {}) if figure.job_type else cell.metrics
    jobs, lost = counts.get("jobs"), counts.get("lost")
    return Point(
        cell.name,
        value,
        interval,
        show_estimate(metric_shown(figure), value, interval, jobs),
        jobs,
        show_part(lost, jobs - (counts.get("merged") or 0)) if lost and jobs else "",
        survivors(cell, figure) if any(cell.metrics[name] for name in HARMS) else None,
        outcome_of(cell),
        cell.overloaded,
        bool(cell.stopped),
    )


def flattered(finished: Mapping[Key, float | None], figure: Figure) -> set[Key]:
    """Of many cells, those that `is_flattered` against any other. Each has the share that it finishes, or None for all.

    Where all lose about as many, as they do to poison jobs, their latencies can still be compared.
    """
    shares = {key: 1 if share is None else share for key, share in finished.items()}
    enough = max(shares.values(), default=1) - tolerated_loss(figure)
    return {key for key, share in shares.items() if share < enough}


def show_interval(metric: Metric, interval: tuple[float, float] | None, jobs: float | None = None) -> str:
    if interval is None:
        return NOTHING
    # Engine 1's intervals were even on both sides, and could reach below 0.
    return " to ".join(dict.fromkeys(show_estimate(metric, max(end, 0), interval, jobs) for end in interval))


def show_jobs(count: float) -> str:
    """A mean number of jobs a run."""
    return show_estimate(METRICS["jobs"], count)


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
        return {index: point_of(cell, figure) for index, cell in enumerate(self._cells)}
