"""The tables in which a run is measured."""

import numpy as np
from numpy.typing import NDArray

from engine.kernel.codes import NONE, Feature, Watched
from engine.kernel.state import CellState
from engine.kernel.state.stats import TimeSampling, WindowedFigure
from engine.kernel.stats.counting import MAX_ATTEMPTS_COUNTED
from engine.kernel.stats.distributions import SUMMARIES
from engine.kernel.stats.measuring import COLUMNS, LOSSES
from engine.kernel.stats.time_spent import PLACES
from engine.kernel.stats.time_windows import MEAN, READINGS_AT_ONCE
from engine.metrics import COLUMN
from engine.planning.plan import Plan
from engine.planning.resolved_scenario import ResolvedScenario
from engine.planning.windows import window_count
from engine.runner.series import EVEN_EDGES
from engine.runner.table_builder import TableBuilder
from engine.spec.values import microseconds

# Where the time goes is sampled once for so many jobs, within these bounds.
JOBS_PER_SAMPLE, MIN_SAMPLES, MAX_SAMPLES = 128, 16, 2048
_PERCENTILES = {"mean": MEAN, "p50": 50, "p95": 95, "p99": 99, "max": 100}


def add_stats(
    state: CellState, tables: TableBuilder, resolved: ResolvedScenario, jobs: float, edges: NDArray[np.int64]
) -> None:
    tables.reserve("summaries", SUMMARIES * (len(resolved.job_types) + 1))
    tables.reserve("attempt_counts", MAX_ATTEMPTS_COUNTED + 1)
    tables.reserve("losses", LOSSES)
    if len(edges):
        tables.add_all("edges", edges)
        tables.reserve("time_spent", PLACES * len(resolved.job_types))
        span_us = int(edges[:EVEN_EDGES][-1])
        samples = min(max(int(jobs / JOBS_PER_SAMPLE), MIN_SAMPLES), MAX_SAMPLES)
        idle_bits = tables.flat_bitset(state.run.consumer_count)
        state.time_sampling = TimeSampling(step_us=span_us // samples + 1, span_us=span_us, idle_bits=idle_bits)


def add_figures(state: CellState, tables: TableBuilder, resolved: ResolvedScenario, plan: Plan) -> None:
    places = [
        (1 + resolved.type_index[figure.job_type or ""]) * COLUMNS + COLUMN[figure.metric.name]
        for figure in plan.typed_figures
    ]
    tables.add_all("typed_figures", places)
    tables.reserve("window_readings", READINGS_AT_ONCE * bool(plan.windowed_figures))
    for figure, min_jobs in plan.windowed_figures.items():
        name, count = figure.metric.name, window_count(resolved, figure.window)
        times, _, summary = name.rpartition("_")
        row = WindowedFigure(
            watched=Watched.named(times if summary in _PERCENTILES else name),
            job_type=resolved.type_index[figure.job_type] if figure.job_type else NONE,
            percentile=_PERCENTILES.get(summary, 0),
            is_share=figure.is_share,
            length_us=microseconds(figure.window),
            min_jobs=min_jobs,
            first_window=tables.reserve("time_windows", count),
            window_count=count,
        )
        tables.add("windowed", row)
        state.stats.watched |= 1 << row.watched
        state.features |= Feature.WINDOWS
