"""What a search keeps of a cell's result."""

import math
from bisect import bisect_right
from statistics import fmean

from pydantic import BaseModel

from engine.planning.arrivals import arrival_span
from engine.planning.load import Load, offered_load
from engine.planning.resolved_cell import ResolvedCell
from engine.results.causes import describe_losses
from engine.results.changes import a_month
from engine.results.result import CellResult, Check, Series
from engine.spec.goals import Figure, Requirement, parse_requirement
from engine.spec.incidents import Inject, end_of

GROWTH, FEW_JOBS = 1.2, 5


class Harm(BaseModel, frozen=True):
    """Jobs lost, or duplicate runs."""

    runs: list[float] = []
    by_type: dict[str, float] = {}

    @property
    def mean(self) -> float:
        return fmean(self.runs) if self.runs else 0


class Outcome(BaseModel, frozen=True):
    refusal: str | None = None  # Why it could not be run at all.
    stop_reason: str | None = None
    is_exact: bool = False  # There is no chance in it, so one run tells all.
    work: float = 0  # Attempts, in all its runs.
    jobs: dict[str, float] = {}
    harms: dict[str, Harm] = {}
    lost_by_cause: dict[str, float] = {}
    late_loss: float = 0  # The share of the jobs that were still being lost as the arrivals ended.
    overloaded: bool = False
    is_worsening: bool = False  # It has not recovered and more jobs wait, but the run may be too short to tell why.
    checks: list[Check] = []
    unmeasured: list[str] = []  # The requirements for which some run had no figure.
    worst_windows: list[Check] = []  # One for each check.
    of_injected: dict[str, float] = {}  # The longest latency and wait of each injected type, by the figure's name.
    recovery: float | None = None
    latency_p95: float | None = None
    latency_max: float | None = None
    latency_p99_by_type: dict[str, float] = {}
    workers_max: float = 0
    hours_a_month: float = 0
    cost_a_month: float | None = None

    def harm(self, name: str) -> Harm:
        return self.harms.get(name) or Harm()

    @property
    def why_lost(self) -> str:
        return describe_losses(self.lost_by_cause)

    def with_causes_beyond(self, control: "Outcome") -> "Outcome":
        """What the control loses too does not explain a fault's harm."""
        more = {cause: jobs - control.lost_by_cause.get(cause, 0) for cause, jobs in self.lost_by_cause.items()}
        causes = {cause: jobs for cause, jobs in more.items() if jobs > 0}
        return self.model_copy(update={"lost_by_cause": causes}) if causes else self


def bottleneck(setup: ResolvedCell) -> Load | None:
    """What is nearest to its limit, on paper."""
    loads = [each for each in offered_load(setup) if each.with_retries]
    return min(loads, key=lambda each: each.limit / each.with_retries, default=None)


class _Course:
    """A cell's series, read at shares of the time from the last incident's end to the last arrival."""

    def __init__(self, setup: ResolvedCell, series: Series) -> None:
        scenario, self.series = setup.resolved.scenario, series
        self.start, self.end = max(map(end_of, scenario.incidents), default=0), arrival_span(setup.resolved)

    def mean(self, values: list[float], since: float, to: float) -> float:
        times = (self.start + share * (self.end - self.start) for share in (since, to))
        first, end = (bisect_right(self.series.time, time) for time in times)
        return fmean(values[min(first, max(end - 1, 0)) : max(end, 1)] or [0])

    @property
    def late_loss(self) -> float:
        lost, done = (self.mean(values, 0.75, 1) for values in (self.series.lost, self.series.done))
        return lost / (lost + done) if lost else 0

    def grows(self, values: list[float]) -> bool:
        early, late = self.mean(values, 0.1, 0.4), self.mean(values, 0.7, 1)
        return late > GROWTH * early and late > early + FEW_JOBS

    @property
    def time_to_clear(self) -> float | None:
        """If the ready jobs went on falling as they did at the end."""
        early, late = (self.mean(self.series.ready, *part) for part in ((0.5, 0.75), (0.75, 1)))
        return (self.end - self.start) * (0.875 + 0.25 * late / (early - late)) if late < early else None


def _is_still_working(setup: ResolvedCell, series: Series) -> bool:
    """Whether jobs were being done in the last tenth of a run that `until` cut off."""
    until = setup.resolved.scenario.until or math.inf
    return any(done for time, done in zip(series.time, series.done, strict=True) if time > 0.9 * until)


def _harm(cell: CellResult, metrics: list[str]) -> Harm:
    runs = [sum(filter(None, run)) for run in zip(*(cell.samples[name] for name in metrics), strict=True)]
    means = {name: sum(figures[each] or 0 for each in metrics) for name, figures in cell.by_type.items()}
    return Harm(runs=runs, by_type={name: mean for name, mean in means.items() if mean})


def _by_mean(requirement: Requirement, mean: float | None) -> Check:
    return Check(requirement=requirement.text, bound=mean, mean=mean, met=mean is None or requirement.allows(mean))


def _judged(cell: CellResult, check: Check) -> Check:
    """Where some runs had nothing to measure, the others decide."""
    requirement = parse_requirement(check.requirement)
    if check.bound is None and not requirement.needs_total:
        return _by_mean(requirement, cell.mean(requirement.figure))
    return check


def _in_worst_window(cell: CellResult, check: Check) -> Check:
    """A limit on lost jobs, by the worst window's mean. Its bound would allow for a burst that no fault brought."""
    requirement = parse_requirement(check.requirement)
    if requirement.can_hide_bad_stretch and cell.worst_windows:
        windowed = requirement.in_windows(cell.worst_windows[0].seconds)
        if (mean := cell.mean(windowed.figure)) is not None:
            return _by_mean(windowed, mean)
    return _by_mean(requirement, check.mean)


def outcome_of(setup: ResolvedCell, cell: CellResult) -> Outcome:
    assert cell.series is not None
    course, figures = _Course(setup, cell.series), cell.metrics
    # Just past its capacity a queue grows too slowly for the runs alone to show that it never stops.
    growing = [course.grows(each) for each in (cell.series.backlog, cell.series.ready)]
    is_full = any(growing) and (load := bottleneck(setup)) and load.with_retries >= load.limit * (1 - 1e-9)
    overloaded = cell.overloaded or bool(is_full)
    is_waiting = overloaded or _is_still_working(setup, cell.series)
    causes = {cause: jobs for cause, jobs in cell.lost_by_cause.items() if not (is_waiting and cause == "unfinished")}
    recovery = figures["recovery"]
    if 2 * cell.nulls.get("recovery", 0) > cell.replications and setup.resolved.scenario.incidents:
        recovery = course.time_to_clear
    injected = {each.type for each in setup.resolved.scenario.incidents if isinstance(each, Inject) and each.type}
    maxima = [Figure.named(metric, name) for name in sorted(injected) for metric in ("latency_max", "wait_max")]
    return Outcome(
        stop_reason=cell.why_stopped if cell.stopped and figures["jobs"] is None else None,
        is_exact=not setup.has_chance,
        work=max(figures["attempts"] or 0, figures["jobs"] or 0) * cell.replications,
        jobs={name: of_type["jobs"] or 0 for name, of_type in cell.by_type.items()},
        harms={
            "lost": _harm(cell, ["dead", "dropped"] if is_waiting else ["lost"]),
            "duplicates": _harm(cell, ["duplicates"]),
        },
        lost_by_cause=causes,
        late_loss=course.late_loss,
        overloaded=overloaded,
        is_worsening=recovery is None and all(growing),
        checks=[_judged(cell, check) for check in cell.checks],
        unmeasured=[check.requirement for check in cell.checks if check.bound is None],
        worst_windows=[_in_worst_window(cell, check) for check in cell.checks],
        of_injected={figure.name: mean for figure in maxima if (mean := cell.mean(figure)) is not None},
        recovery=recovery,
        latency_p95=figures["latency_p95"],
        latency_max=figures["latency_max"],
        latency_p99_by_type={name: p99 for name, of_type in cell.by_type.items() if (p99 := of_type["latency_p99"])},
        workers_max=figures["workers_max"] or 0,
        hours_a_month=a_month(cell, Figure.named("worker_seconds")),
        cost_a_month=None if figures["cost"] is None else a_month(cell, Figure.named("cost")),
    )
