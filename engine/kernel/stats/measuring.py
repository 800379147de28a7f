"""A finished run's figures: a row of `s.figures` for all the jobs, then one for each job type. NaN is null."""

import math
from typing import Any

from engine.kernel.codes import NEVER, NONE, Cause, Codes, DeliveryState, Feature, Loss
from engine.kernel.jit import compiled, inlined, uses
from engine.kernel.state import State
from engine.kernel.state.fields import Table
from engine.kernel.stats import time_windows
from engine.kernel.stats.counting import MAX_ATTEMPTS_COUNTED, count_waste
from engine.kernel.stats.distributions import (
    LATENCY,
    WAIT,
    WORKFLOW,
    chart_latencies,
    close_distributions,
    summarise,
    summary_row,
)
from engine.kernel.stats.observation import close_window, last_change_us, take_readings
from engine.kernel.stats.time_spent import PLACES
from engine.kernel.workers.polling import count_last_polls
from engine.metrics import COLUMN, JOB_METRICS

Column: Any = Codes("Column", (), {name.upper(): column for name, column in COLUMN.items()})
COLUMNS, JOB_COLUMNS = len(COLUMN), len(JOB_METRICS)
# Floats add exactly while they are whole numbers, so the fractions of job types' figures are summed in these units.
FRACTION_UNITS = 2.0**32
LOSSES = Loss.UNFINISHED + 1


@inlined
def _ratio(amount: float, whole: float) -> float:
    return amount / whole if whole > 0 else math.nan


@inlined
def _seconds(time_us: int) -> float:
    return math.nan if time_us == NONE else time_us / 1e6


@compiled
def _add(s: State, row: int, column: int, amount: float) -> None:
    s.figures[row + column] = amount
    s.figures[column] += amount


@compiled
def _measure_jobs(s: State, window_us: int) -> None:
    type_count, with_deadline, on_time, done_in_window = s.workload.type_count, 0, 0, 0
    for index in range(type_count):
        job_type, row = s.types[index], (1 + index) * COLUMNS
        latencies, waits = summary_row(s, LATENCY, index), summary_row(s, WAIT, index)
        jobs, done = job_type.arrived - job_type.unmeasured if s.stats.warm else 0, s.summaries[latencies].count
        lost, workflows = jobs - done - job_type.merged, summary_row(s, WORKFLOW, index)
        _add(s, row, Column.JOBS, float(jobs))
        _add(s, row, Column.DONE, float(done))
        _add(s, row, Column.LOST, float(lost))
        _add(s, row, Column.DEAD, float(job_type.dead))
        _add(s, row, Column.DROPPED, float(job_type.dropped))
        _add(s, row, Column.UNFINISHED, float(lost - job_type.dead - job_type.dropped))
        _add(s, row, Column.ATTEMPTS, float(s.summaries[waits].count + job_type.retries))
        _add(s, row, Column.RETRIES, float(job_type.retries))
        _add(s, row, Column.TIMEOUTS, float(job_type.timeouts))
        _add(s, row, Column.DUPLICATES, float(job_type.duplicates))
        _add(s, row, Column.WASTED_SECONDS, job_type.wasted_us / 1e6)
        _add(s, row, Column.MERGED, float(job_type.merged))
        _add(s, row, Column.OUT_OF_ORDER, float(job_type.out_of_order))
        _add(s, row, Column.WORKFLOWS, float(job_type.workflows))
        ended_well = s.summaries[workflows].count + job_type.merged_workflows
        _add(s, row, Column.WORKFLOWS_LOST, float(job_type.workflows - ended_well))
        due = 0 if job_type.deadline_us == NONE else done + lost
        s.figures[row + Column.ON_TIME] = _ratio(float(job_type.on_time), float(due))
        s.figures[row + Column.THROUGHPUT] = _ratio(job_type.done_in_window * 1e6, float(window_us))
        with_deadline += due
        on_time += job_type.on_time
        done_in_window += job_type.done_in_window
        if type_count > 1:
            summarise(s, latencies, row + Column.LATENCY_MEAN)
            summarise(s, waits, row + Column.WAIT_MEAN)
            summarise(s, workflows, row + Column.WORKFLOW_LATENCY_MEAN)
    s.figures[Column.ON_TIME] = _ratio(float(on_time), float(with_deadline))
    s.figures[Column.THROUGHPUT] = _ratio(done_in_window * 1e6, float(window_us))
    summarise(s, summary_row(s, LATENCY, type_count), Column.LATENCY_MEAN)
    summarise(s, summary_row(s, WAIT, type_count), Column.WAIT_MEAN)
    summarise(s, summary_row(s, WORKFLOW, type_count), Column.WORKFLOW_LATENCY_MEAN)
    for column in range(JOB_COLUMNS if type_count == 1 else 0):
        s.figures[COLUMNS + column] = s.figures[column]


@compiled
def _measure_system(s: State) -> None:
    stats, figures = s.stats, s.figures
    opened, closed = stats.at_window_start, stats.at_window_end
    is_warm = stats.warm and stats.window_end_us >= s.workload.warmup_us  # The work may stand still before then.
    slot_area = closed.slot_area - opened.slot_area if is_warm else 0.0
    figures[Column.WORKER_SECONDS] = (closed.worker_area - opened.worker_area) / 1e6 if is_warm else math.nan
    figures[Column.UTILIZATION] = _ratio(closed.busy_area - opened.busy_area, slot_area)
    figures[Column.CRASHES] = stats.crashes
    figures[Column.MAKESPAN] = _seconds(s.run.last_activity_us)
    figures[Column.BACKLOG_MAX] = stats.backlog_max if is_warm else math.nan
    figures[Column.RECOVERY] = _seconds(s.recovery.took_us)
    figures[Column.BATCHES] = stats.batches
    figures[Column.BATCH_SIZE_MEAN] = _ratio(float(stats.batched), float(stats.batches))
    figures[Column.EMPTY_POLLS] = stats.empty_polls
    has_cost = is_warm and stats.has_prices
    figures[Column.COST] = (closed.price_area - opened.price_area) / 3.6e9 if has_cost else math.nan
    figures[Column.WORKERS_MAX] = stats.workers_max if is_warm else math.nan
    figures[Column.SCALINGS] = stats.scalings
    window_us = stats.window_end_us - s.workload.warmup_us if is_warm else 0
    figures[Column.WORKERS_MEAN] = _ratio(closed.worker_area - opened.worker_area, float(window_us))


@compiled
def _count_unfinished_attempts(s: State) -> None:
    """An attempt that was cut off on its way to success has wasted nothing yet."""
    for index in range(s.usage.deliveries.made):
        delivery = s.deliveries[index]
        if delivery.state == DeliveryState.RUNNING:
            is_needless = uses(s, Feature.REDELIVERY) and s.delivery_counts[delivery.job].succeeded
            if is_needless or delivery.cause != Cause.SUCCESS:
                count_waste(s, delivery, last_change_us(s))


@inlined
def _add_exactly(sums: Table[float], row: int, amount: float, count: int) -> None:
    """A row has the sums of the whole parts, of the fractions and of the counts."""
    whole = float(math.floor(amount)) if amount < 2.0**53 else amount
    sums[3 * row] += whole
    sums[3 * row + 1] += math.floor((amount - whole) * FRACTION_UNITS + 0.5)
    sums[3 * row + 2] += count


@compiled
def _add_to_cell(s: State) -> None:
    """To the sums over the cell's replications."""
    output = s.output
    started = s.summaries[summary_row(s, WAIT, s.workload.type_count)].count
    s.attempt_counts[0] = int(s.figures[Column.JOBS]) - started
    s.attempt_counts[1] += started
    for attempts in range(MAX_ATTEMPTS_COUNTED + 1):
        s.attempt_sums[output.cell * (MAX_ATTEMPTS_COUNTED + 1) + attempts] += s.attempt_counts[attempts]
    for index in range(s.workload.type_count if s.type_sums.length else 0):
        for column in range(JOB_COLUMNS):
            figure = s.figures[(1 + index) * COLUMNS + column]
            if not math.isnan(figure):
                _add_exactly(s.type_sums, (output.cell * output.type_count + index) * JOB_COLUMNS + column, figure, 1)
    s.losses[Loss.UNFINISHED] = int(s.figures[Column.UNFINISHED])
    for loss in range(LOSSES):
        s.loss_sums[output.cell * LOSSES + loss] += s.losses[loss]
    for row in range(s.time_spent.length):
        spent = s.time_spent[row]
        _add_exactly(s.time_sums, output.cell * output.type_count * PLACES + row, spent.seconds, spent.sightings)
    if s.edges.length:
        chart_latencies(s)


@compiled
def _write_run(s: State) -> None:
    output = s.output
    first = output.run * output.figure_count
    for column in range(COLUMNS):
        s.run_figures[first + column] = s.figures[column]
    for index in range(s.typed_figures.length):
        s.run_figures[first + COLUMNS + index] = s.figures[s.typed_figures[index]]
    time_windows.write_worst(s, first + COLUMNS + s.typed_figures.length)
    s.run_digests[output.run] = s.workload.digest
    # One retry that is weeks away must not squeeze the rest into a corner of the chart.
    s.run_horizons[output.run] = min(s.run.now_us, 2 * s.stats.window_end_us)
    s.time_sampling.next_us = NEVER
    take_readings(s, NEVER)


@compiled
def measure(s: State) -> None:
    """End the run, and add it to the partial result."""
    close_window(s)
    count_last_polls(s)
    _count_unfinished_attempts(s)
    close_distributions(s)
    if uses(s, Feature.WINDOWS):
        time_windows.watch_unfinished(s, s.run.now_us)
    for column in range(COLUMNS):
        s.figures[column] = 0.0
    _measure_jobs(s, s.stats.window_end_us - s.workload.warmup_us)
    _measure_system(s)
    _add_to_cell(s)
    _write_run(s)


@compiled
def abandon(s: State) -> None:
    """End a run whose figures would have been other had it gone on. They are null; only its series are kept."""
    close_window(s)
    for place in range((1 + s.workload.type_count) * COLUMNS):
        s.figures[place] = math.nan
    s.stats.window_readings = 0
    for row in range(s.time_windows.length):
        s.time_windows[row].count = 0
    _write_run(s)
