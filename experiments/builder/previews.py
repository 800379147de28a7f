"""What a form shows before anything runs: the load on the workers, the arrivals and the retry schedule."""

from dataclasses import dataclass
from typing import Any

from engine import Plan
from engine.explain.describe import describe_incident, describe_policy
from engine.planning.arrivals import arrival_span
from engine.planning.estimates import arrival_rates
from engine.planning.load import Load, offered_load
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.incidents import Inject, end_of
from engine.spec.policy import Policy
from engine.units import show_number, show_time
from experiments.builder.presets import presets_in
from experiments.builder.retry_preview import HEIGHT, MAX_LINES, of_retries
from experiments.results.charts import Chart, line, time_scale

NEARLY_FULL = 0.9
ARRIVAL_STEPS = 120
MAX_LOADS = 6
MAX_SHADED = 20
MAX_CELLS_ESTIMATED = 30
ESTIMATE_BUDGET = 2000  # Job types, or as much work in trace rows, over all the cells estimated.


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
        "merges": any(rules.unique for rules in cells[shown].setup.distinct_rules),
        "cells_estimated": count if count < len(plan.cells) else 0,
        "jobs_a_run": _roughly(max(plan.jobs_per_run)),
        "runs_differ": min(plan.jobs_per_run) < max(plan.jobs_per_run),
        "jobs_in_all": _roughly(plan.jobs),
        "arrivals": _arrivals_chart(cells[shown].setup.resolved),
    }


def _roughly(count: float) -> int:
    return round(float(f"{count:.3g}"))


def _arrivals_chart(resolved: ResolvedScenario) -> Chart:
    # Jobs that come at once have no rate, so they count in a second at least.
    is_injected = any(isinstance(each, Inject) for each in resolved.scenario.incidents)
    steps = max(min(ARRIVAL_STEPS, int(arrival_span(resolved))), 2) if is_injected else ARRIVAL_STEPS
    times, rates = arrival_rates(resolved, steps, least_width=float(is_injected))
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
