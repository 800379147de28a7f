"""What a form shows before anything runs: the load on the workers, the arrivals and the retry schedule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from engine import Plan
from engine.explain.describe import describe_backoff, describe_incident, describe_policy
from engine.planning.estimates import Load, arrival_rates, offered_load
from engine.planning.resolved_scenario import ResolvedScenario
from engine.planning.retry_waits import retry_schedule
from engine.spec.incidents import end_of
from engine.spec.policy import Policy
from engine.spec.retry import Retry
from engine.units import counted, show_number, show_time
from experiments.builder.catalogue import show_range
from experiments.builder.presets import presets_in
from experiments.results.charts import Chart, band, line, time_scale

NEARLY_FULL = 0.9
MAX_LINES = 5
MAX_LOADS = 6
MAX_SHADED = 20
MAX_CELLS_ESTIMATED = 30
ESTIMATE_BUDGET = 2000  # Job types, or as much work in trace rows, over all the cells estimated.
RETRIES_DRAWN = 30
RETRIES_SUMMED = 1000
HEIGHT = 190


@dataclass(frozen=True)
class Gauge:
    """A load as shares of its limit."""

    load: Load

    def _share(self, demand: float) -> float:
        return demand / self.load.limit if self.load.limit else float("inf") if demand else 0

    @property
    def first(self) -> float:
        return self._share(self.load.demand)

    @property
    def total(self) -> float:
        return self._share(self.load.with_retries)

    @property
    def peak(self) -> float:
        return self._share(self.load.peak)

    @property
    def offered(self) -> str:
        return self.load.shown(self.load.limit)

    @property
    def needed(self) -> str:
        return self.load.shown(self.load.with_retries)

    @property
    def has_peak(self) -> bool:
        return self.peak > self.total * 1.01

    @property
    def level(self) -> str:
        return "bad" if self.total >= 1 else "warn" if self.total >= NEARLY_FULL or self.peak >= 1 else "good"

    @property
    def widths(self) -> tuple[int, int]:
        """Percentages of the bar for first attempts, and for retries."""
        first, total = (round(100 * min(share, 1)) for share in (self.first, self.total))
        return first, total - first


def of_load(plan: Plan, calmest: bool = False) -> dict[str, Any]:
    """The load of the busiest cell, or the calmest, among an even sample of them, and that cell's arrivals."""
    resolved = plan.cells[0].setup.resolved
    affordable = ESTIMATE_BUDGET // (len(resolved.job_types) + len(resolved.trace or ()) // 5000)
    count = max(1, min(len(plan.cells), MAX_CELLS_ESTIMATED, affordable))
    cells = [plan.cells[step * (len(plan.cells) - 1) // max(count - 1, 1)] for step in range(count)]
    gauges = [sorted(map(Gauge, offered_load(cell.setup)), key=lambda gauge: -gauge.total) for cell in cells]
    shown = (min if calmest else max)(range(count), key=lambda index: gauges[index][0].total)
    differ = min(each[0].total for each in gauges) < 0.99 * max(each[0].total for each in gauges)
    return {
        "gauges": gauges[shown][:MAX_LOADS],
        "busiest_cell": cells[shown].name if differ or count < len(plan.cells) else "",
        "calmest": calmest,
        "cells_estimated": count if count < len(plan.cells) else 0,
        "jobs_a_run": _roughly(max(plan.jobs_per_run)),
        "runs_differ": min(plan.jobs_per_run) < max(plan.jobs_per_run),
        "jobs_in_all": _roughly(plan.jobs),
        "arrivals": _arrivals_chart(cells[shown].setup.resolved),
    }


def _roughly(count: float) -> int:
    return round(float(f"{count:.3g}"))


def _arrivals_chart(resolved: ResolvedScenario) -> Chart:
    times, rates = arrival_rates(resolved)
    if len(rates) > MAX_LINES:
        rates = {"all job types": [sum(column) for column in zip(*rates.values(), strict=True)]}
    edges = [*times, times[-1] + times[1]]
    scale = time_scale(edges[-1])
    incidents = [incident for incident in resolved.scenario.incidents if incident.at <= edges[-1]][:MAX_SHADED]
    spans = [scale.of([incident.at, min(end_of(incident), edges[-1])]) for incident in incidents]
    shade = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": "#e5484d22", "layer": "below"}
    layout = {
        "xaxis": {"ticksuffix": f" {scale.unit}", "ticklabelstandoff": 6},
        "yaxis": {"rangemode": "tozero", "ticksuffix": "/s", "ticklabelstandoff": 6},
        "showlegend": len(rates) > 1,
        "shapes": [
            shade | {"x0": start, "x1": end, "line": {"width": 1, "color": "#e5484d66"}} for start, end in spans
        ],
    }
    return Chart(
        "Arrivals",
        [
            line(name, scale.of(edges), [float(f"{rate:.6g}") for rate in (*row, row[-1])], index, line={"shape": "hv"})
            for index, (name, row) in enumerate(rates.items())
        ],
        layout,
        columns=["From", *(f"{name}, jobs/s" for name in rates)],
        rows=_changes(times, list(rates.values())),
        note=f"Shaded: {'; '.join(map(describe_incident, incidents))}." if 0 < len(incidents) <= 3 else "",
        height=HEIGHT if len(rates) > 1 else HEIGHT - 50,
    )


def _changes(times: list[float], series: list[list[float]]) -> list[list[str]]:
    rows: list[list[str]] = []
    for time, *rates in zip(times, *series, strict=True):
        if (shown := [*map(show_number, rates)]) != (rows[-1][1:] if rows else None):
            rows.append([show_time(time), *shown])
    return rows


def of_policy(policy: Policy) -> dict[str, Any]:
    return {"sentence": describe_policy(policy), **presets_in([policy]), **of_retries([policy])}


def of_retries(policies: Sequence[Policy]) -> dict[str, Any]:
    """One schedule for each way of retrying that the policies or their queues have, up to a few."""
    users: dict[Retry, list[str]] = {}
    for policy in policies:
        users.setdefault(policy.retry, []).append(policy.name)
        for queue in policy.queues:
            if (retry := policy.rules_for(queue).retry) != policy.retry:
                users.setdefault(retry, []).append(f"{policy.name}: {queue}" if len(policies) > 1 else f"queue {queue}")
    named = {retry: _common_name(names) for retry, names in list(users.items())[:MAX_LINES]}
    return {
        "schedule": _schedule_chart(named),
        "lifetimes": [(name if len(users) > 1 else "", lifetime(retry)) for retry, name in named.items()],
        "more_schedules": len(users) - len(named),
        "skips_backoff": any(policy.delivery.on.error != "retry" for policy in policies),
    }


def _common_name(names: list[str]) -> str:
    """The name of "fifo/exp" and "lifo/exp" together is "exp"."""
    endings = {name.rpartition("/")[2] for name in names}
    if len(names) == 1:
        return names[0]
    return endings.pop() if len(endings) == 1 else f"{names[0]} and {len(names) - 1:,} more"


def lifetime(retry: Retry) -> str:
    """How long a job that keeps failing waits before it is dead."""
    if retry.max_attempts == "unlimited":
        return "dead only when the retry budget runs out" if retry.budget else "never dead: attempts are unlimited"
    if retry.max_attempts == 1:
        return "dead at its first failure"
    waits = retry_schedule(retry, RETRIES_SUMMED)
    low, high = sum(wait.low for wait in waits), sum(wait.high + (retry.tick or 0) for wait in waits)
    total = show_range(low, high) if len(waits) == retry.max_attempts - 1 else f"at least {show_time(low)}"
    sooner = ", or sooner if the retry budget runs out" if retry.budget else ""
    return f"dead after {counted(retry.max_attempts, 'attempt')} and {total} of waiting{sooner}"


def _schedule_chart(named: dict[Retry, str]) -> Chart | None:
    schedules = {retry: waits for retry in named if (waits := retry_schedule(retry, RETRIES_DRAWN))}
    if not schedules:
        return None
    scale = time_scale(max(wait.high for waits in schedules.values() for wait in waits))
    traces = []
    for index, (retry, waits) in enumerate(schedules.items()):
        numbers = [wait.retry for wait in waits]
        if any(wait.low < wait.high for wait in waits):
            traces.append(band(numbers, scale.of(w.low for w in waits), scale.of(w.high for w in waits), index))
        middle = scale.of((wait.low + wait.high) / 2 for wait in waits)
        traces.append(line(named[retry], numbers, middle, index, mode="lines+markers", marker={"size": 5}))
    longest = max(map(len, schedules.values()))
    layout = {
        "xaxis": {"title": {"text": "Retry"}, "dtick": 1 if longest <= 12 else 5, "zeroline": False},
        "yaxis": {"rangemode": "tozero", "ticksuffix": f" {scale.unit}"},
        "showlegend": len(schedules) > 1,
    }
    ranges = [[show_range(wait.low, wait.high) for wait in waits] for waits in schedules.values()]
    return Chart(
        "Wait before each retry",
        traces,
        layout,
        columns=["Retry", *(named[retry] if len(named) > 1 else describe_backoff(retry) for retry in schedules)],
        rows=[
            [str(row + 1), *(column[row] if row < len(column) else "" for column in ranges)] for row in range(longest)
        ],
        note="The band is the range of the jitter." if len(traces) > len(schedules) else "",
        height=HEIGHT,
    )
