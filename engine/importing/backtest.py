"""Recorded figures beside those of the model of today's set-up, and which of them miss."""

from collections.abc import Sequence
from statistics import median, pstdev
from typing import Self

from pydantic import BaseModel, Field

from engine.metrics import METRICS
from engine.results.trust import describe_misses
from engine.spec.evidence import Miss
from engine.units import counted, listed, show_time

ALL_JOBS = "all jobs"
TIME_TOLERANCE, COUNT_TOLERANCE, FEW = 0.25, 0.1, 3
NEARLY = 0.03  # Beyond the ends of the replications' range.
DEVIATIONS = 3
# The broker's own latency is not simulated.
LEAST_SECONDS = 0.05
_LOOSE_COUNTS = ("backlog_max", "retries", "attempts", "unfinished", "timeouts")
FEW_JOBS = 20


class Row(BaseModel, frozen=True):
    type: str = Field(description=f'A job type, or "{ALL_JOBS}".')
    metric: str
    recorded: float
    simulated: float | None = Field(description="The median of the runs. Null if none had anything to measure.")
    low: float | None = Field(description="The least among the runs.")
    high: float | None
    matches: bool

    @classmethod
    def of(
        cls,
        type: str,
        metric: str,
        recorded: float,
        runs: Sequence[float],
        slack: float = 0,
        bounds: Sequence[float] = (),
    ) -> Self:
        """`slack` is what the recording cannot resolve, and `bounds` bracket a figure that it does not give exactly."""
        if not runs:
            return cls(type=type, metric=metric, recorded=recorded, simulated=None, low=None, high=None, matches=False)
        typical, low, high = median(runs), min(runs), max(runs)
        least, most = min(bounds, default=recorded), max(bounds, default=recorded)
        nearest, unit = min(max(typical, least), most), METRICS[metric].unit
        share = COUNT_TOLERANCE if unit != "seconds" and metric not in _LOOSE_COUNTS else TIME_TOLERANCE
        floor = max(slack, LEAST_SECONDS) if unit == "seconds" else FEW + slack if METRICS[metric].counts_events else 0
        is_among = low <= most * (1 + NEARLY) and least <= high * (1 + NEARLY)
        if unit == "count":  # One recording in ten would lie outside the range of twenty runs by chance.
            floor = max(floor, DEVIATIONS * pstdev(runs))
        matches = is_among or abs(typical - nearest) <= max(share * nearest, floor)
        recorded, typical, low, high = (float(f"{each:.6g}") for each in (recorded, typical, low, high))
        return cls(type=type, metric=metric, recorded=recorded, simulated=typical, low=low, high=high, matches=matches)


class Course(BaseModel, frozen=True):
    """A count of jobs over time."""

    type: str
    label: str
    times: list[float]
    recorded: list[float]
    simulated: list[float] = Field(description="The median of the runs.")


class Backtest(BaseModel, frozen=True):
    rows: list[Row] = []
    courses: list[Course] = []
    replications: int = 0
    window: tuple[float, float] | None = Field(default=None, description="From and to, if only a part was compared.")

    @property
    def checked(self) -> int:
        """A replay loses about the jobs that were lost whatever its workers, so losses alone are no check."""
        is_check = any(METRICS[row.metric].unit != "count" or row.metric == "backlog_max" for row in self.rows)
        return len(self.rows) * is_check

    @property
    def misses(self) -> list[Miss]:
        """The worst first."""
        missed = [row for row in self.rows if not row.matches]
        missed.sort(key=lambda row: (row.metric not in ("lost", "latency_p95", "wait_p95"), _likeness(row)))
        return [
            Miss(
                **{"type": row.type} if row.type != ALL_JOBS else {},
                metric=row.metric,
                recorded=float(f"{row.recorded:.3g}"),
                simulated=float(f"{row.simulated or 0:.3g}"),
            )
            for row in missed
        ]

    @property
    def conclusion(self) -> str:
        part = (
            f" from {show_time(self.window[0])} to {show_time(self.window[1])}, its busiest part" if self.window else ""
        )
        if misses := self.misses:
            missed = {each.type for each in misses}
            sound = [name for name in dict.fromkeys(row.type for row in self.rows) if name not in (*missed, ALL_JOBS)]
            rest = f" It matches for {listed(sound)}." if sound and missed != {None} else ""
            return f"Do not trust this model where it misses the real system{part}: {describe_misses(misses)}.{rest}"
        if self.checked:
            figures = f"all {counted(len(self.rows), 'figure')}" if len(self.rows) > 1 else "the one figure compared"
            jobs = max((row.recorded for row in self.rows if row.metric == "jobs"), default=FEW_JOBS)
            few = f" With only {counted(jobs, 'job')}, that shows little." * (jobs < FEW_JOBS)
            return f"The model matches the real system{part} in {figures}.{few}"
        return "The model could not be checked: the sources do not show waits, latencies or backlog."


def _likeness(row: Row) -> float:
    return min(row.recorded, row.simulated or 0) / (max(row.recorded, row.simulated or 0) or 1)
