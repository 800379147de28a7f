"""What an experiment is judged by: its objective and its requirements."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

from engine.metrics import JOB_METRICS, METRICS, Metric
from engine.spec.errors import unknown
from engine.spec.values import MAX_SECONDS, SECONDS_IN, parse_rate, parse_share, parse_time, period_of_rate
from engine.units import show_metric, show_share, show_time, unit_for

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Floats: TypeAlias = "NDArray[np.float64]"
Count = TypeVar("Count", float, Floats)
_REQUIREMENT = re.compile(r"(.*)([<>]=?)([^<>=]*)")
_WINDOW = re.compile(r"\s+in\s+(?:every|each|any)\s+", re.IGNORECASE)
MIN_WINDOW = 0.001
_TIMES = ("latency", "wait", "workflow_latency")
_TOTALS = {"workflows_lost": ["workflows"], "merged": ["jobs"]}


@dataclass(frozen=True)
class Figure:
    """A metric of the whole cell, or of one job type, over the whole run or in its worst window of that length."""

    metric: Metric
    job_type: str | None = None
    window: float = 0
    of_jobs: bool = False  # A window's count is taken as a share of its jobs.

    @classmethod
    def named(cls, metric: str, job_type: str | None = None) -> "Figure":
        return cls(METRICS[metric], job_type)

    @property
    def parts_of_total(self) -> list["Figure"]:
        """The count of which this one can be a share, and then what to take from that."""
        # A merged job is neither done nor lost, so it must not make either share look smaller.
        names = _TOTALS.get(self.metric.name, ["jobs", "merged"])
        return [Figure.named(name, self.job_type) for name in names]

    def total(self, read: Callable[["Figure"], Count]) -> Count:
        whole, *left_out = map(read, self.parts_of_total)
        return whole - left_out[0] if left_out else whole

    @property
    def name(self) -> str:
        name = f"{self.job_type}.{self.metric.name}" if self.job_type else self.metric.name
        return f"{name}{'%' * self.of_jobs} in worst {self.window:.12g}s" if self.window else name

    @property
    def label(self) -> str:
        label = f"{self.metric.label} of {self.job_type}" if self.job_type else self.metric.label
        return f"{label} in the worst {show_time(self.window)}" if self.window else label

    @property
    def whole_run(self) -> "Figure":
        return Figure(self.metric, self.job_type)

    @property
    def is_share(self) -> bool:
        return self.of_jobs or self.metric.unit == "share"

    @property
    def is_time_of_jobs(self) -> bool:
        """A latency or a wait, which only the jobs that got that far have."""
        return self.metric.name.startswith(_TIMES)

    @property
    def can_hide_bad_stretch(self) -> bool:
        return self.metric.name == "on_time" or (self.is_time_of_jobs and not self.metric.name.endswith("_max"))


@dataclass(frozen=True)
class Requirement:
    text: str
    figure: Figure
    operator: str
    limit: float
    of_jobs: bool  # The limit is a share of the figure's total.

    @property
    def is_ceiling(self) -> bool:
        return self.operator.startswith("<")

    @property
    def needs_total(self) -> bool:
        """A run gives the figure as a count, and the limit is a share."""
        return self.of_jobs and not self.figure.of_jobs

    @property
    def is_absolute(self) -> bool:
        """It allows no job at all to go wrong, as `lost <= 0` and `on_time >= 100%` do. No sample can prove that."""
        if self.is_ceiling:
            return self.operator == "<=" and self.limit == 0
        return self.operator == ">=" and self.limit == 1 and (self.of_jobs or self.figure.is_share)

    @property
    def can_have_windows(self) -> bool:
        figure = self.figure
        is_measured = figure.is_time_of_jobs or figure.metric.name in ("lost", "on_time")
        is_measured |= figure.metric.name == "done" and self.of_jobs
        return is_measured and self.is_ceiling == (figure.metric.better == "lower")

    @property
    def can_hide_bad_stretch(self) -> bool:
        """It could be met over the whole run, and missed in one window."""
        is_diluted = self.figure.can_hide_bad_stretch or (self.of_jobs and not self.is_absolute)
        return is_diluted and self.can_have_windows and not self.figure.window

    def in_windows(self, length: float) -> Self:
        text = f"{self.text} in every {written_time(length)}"
        return replace(self, text=text, figure=replace(self.figure, window=length, of_jobs=self.of_jobs))

    def show(self, value: float) -> str:
        """With more digits where the usual ones would make it look like the limit."""
        metric = self.figure.metric
        shown, limit = (show_share(each) if self.of_jobs else show_metric(metric, each) for each in (value, self.limit))
        if shown != limit or value == self.limit:
            return shown
        size, unit = unit_for("share" if self.of_jobs else metric.unit, self.limit)
        texts = [[f"{float(f'{each / size:.{n}g}'):,.12g}{unit}" for each in (value, self.limit)] for n in range(4, 9)]
        return next((shown for shown, limit in texts if shown != limit), texts[-1][0])

    def allows(self, value: float) -> bool:
        if math.isclose(value, self.limit, rel_tol=1e-12):
            return self.operator.endswith("=")
        return value < self.limit if self.is_ceiling else value > self.limit


def strain_of(requirement: Requirement, bound: float) -> float:
    """The figure over its limit: above 1 misses it."""
    if requirement.is_ceiling:
        return bound / requirement.limit if requirement.limit > 0 else 1 + bound if bound > requirement.limit else 0
    if (requirement.of_jobs or requirement.figure.metric.unit == "share") and requirement.limit < 1:
        return (1 - bound) / (1 - requirement.limit)  # 98% on time is twice as bad as 99%.
    return requirement.limit / bound if bound > 0 else 5e17


def written_time(seconds: float) -> str:
    """As in a file, in the largest unit of which it is a whole number: "90s", "5m"."""
    unit = next((unit for unit in ("d", "h", "m") if not seconds % SECONDS_IN[unit]), "s")
    return f"{seconds / SECONDS_IN[unit]:.12g}{unit}"


def parse_figure(text: str) -> Figure:
    """Read "latency_p95" or "webhook.wait_p95"."""
    job_type, _, name = text.strip().rpartition(".")
    if name not in METRICS:
        raise ValueError(unknown("metric", name, METRICS))
    if job_type and METRICS[name] not in JOB_METRICS:
        raise ValueError(f"{name} is not measured by job type")
    return Figure(METRICS[name], job_type or None)


@lru_cache(maxsize=1024)
def parse_requirement(text: str) -> Requirement:
    """Read "lost < 0.1%", "latency_p99 <= 10m" or "wait_p95 < 60s in every 5m"."""
    match = _REQUIREMENT.fullmatch(text.replace("≤", "<=").replace("≥", ">="))
    if not match:
        raise ValueError(f'must be a metric, one of < <= > >=, and a limit, such as "lost <= 0", not {text!r}')
    figure, (limit, *windows) = parse_figure(match[1]), _WINDOW.split(match[3].strip(), maxsplit=1)
    unit = figure.metric.unit
    of_jobs = unit == "count" and limit.endswith("%")
    try:
        if unit == "seconds":
            value = parse_time(limit)
        elif unit == "share":
            value = parse_share(limit)
        elif unit == "per_second" and period_of_rate(limit):
            value = parse_rate(limit)
        else:
            value = _number(limit.removesuffix("%")) / 100 if of_jobs else _number(limit)
        if not math.isfinite(value):
            raise ValueError("must be finite")
    except ValueError as error:
        raise ValueError(f"the limit of {figure.name} {error}") from None
    requirement = Requirement(text.strip(), figure, match[2], value, of_jobs)
    return _in_every(requirement, windows[0]) if windows else requirement


def _in_every(requirement: Requirement, length: str) -> Requirement:
    if not requirement.can_have_windows:
        raise ValueError(
            '"in every" goes with an upper limit on a latency, a wait or lost, and with a lower limit on on_time or '
            "on done as a percentage"
        )
    try:
        seconds = parse_time(length)
    except ValueError as error:
        raise ValueError(f'the window after "in every" {error}') from None
    if not MIN_WINDOW <= seconds <= MAX_SECONDS:
        raise ValueError(f'the window after "in every" must be from 1 ms to {show_time(MAX_SECONDS)}')
    return replace(requirement.in_windows(seconds), text=requirement.text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"must be a number, not {text!r}") from None
