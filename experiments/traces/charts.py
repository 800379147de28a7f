"""A fitted scenario against the trace that it was fitted to."""

from engine.fitting.scenario_fit import Fit
from engine.units import show_number, show_time
from experiments.results.charts import Chart, line, time_scale


def arrivals_chart(fit: Fit) -> Chart:
    edges = [*fit.times, fit.times[-1] + fit.times[1]]
    scale = time_scale(edges[-1])
    rates = {"Recorded": fit.recorded_rates, "Fitted": fit.fitted_rates}
    size, unit = next(
        (size, unit)
        for size, unit in ((1, "s"), (60, "min"), (3600, "h"))
        if max(fit.recorded_rates) * size >= 1 or unit == "h"
    )
    return Chart(
        "Arrivals",
        [
            line(name, scale.of(edges), [rate * size for rate in (*row, row[-1])], index, line={"shape": "hv"})
            for index, (name, row) in enumerate(rates.items())
        ],
        {"xaxis": scale.axis("Since the first job"), "yaxis": {"rangemode": "tozero", "ticksuffix": f"/{unit}"}},
        columns=["From", *(f"{name}, jobs/{unit}" for name in rates)],
        rows=[
            [show_time(time), *(show_number(rate * size) for rate in pair)]
            for time, *pair in zip(fit.times, *rates.values(), strict=True)
        ],
        note="The fitted line is the mean rate. A run draws its arrivals around it.",
    )


def durations_chart(fit: Fit) -> Chart | None:
    if not fit.percentiles:
        return None
    durations = {"Recorded": fit.recorded_durations, "Fitted": fit.fitted_durations}
    scale = time_scale(fit.recorded_durations[-1])
    return Chart(
        "Durations",
        [line(name, fit.percentiles, scale.of(row), index) for index, (name, row) in enumerate(durations.items())],
        {
            "xaxis": {"title": {"text": "Percentile"}},
            "yaxis": {"rangemode": "tozero", "ticksuffix": f" {scale.unit}"},
        },
        columns=["Percentile", *durations],
        rows=[[f"p{p}", *map(show_time, pair)] for p, *pair in zip(fit.percentiles, *durations.values(), strict=True)],
        note="All job types together.",
    )
