"""A finished run's figures: a row of `s.figures` for all the jobs, then one for each job type. NaN is null."""

import math

from engine.kernel.codes import NEVER, NONE, Cause, CopyState, Feature, JobState
from engine.kernel.jit import Codes, State, compiled, float_bits, inlined
from engine.kernel.stats.observation import close_window, last_change_us, pass_marks
from engine.kernel.structures.percentiles import select
from engine.kernel.workers.attempt_end import count_waste
from engine.kernel.workers.polling import count_last_polls
from engine.metrics import COLUMN

Column = Codes("Column", (), {name.upper(): column for name, column in COLUMN.items()})
COLUMNS = len(COLUMN)
MAX_ATTEMPTS_COUNTED = 32
# Latencies are counted in 16 bins to each doubling, by the top bits of their float.
LATENCY_BIN_SHIFT = 48
FIRST_LATENCY_BIN = float_bits(1.0) >> LATENCY_BIN_SHIFT
LATENCY_BINS = (float_bits(float(NEVER)) >> LATENCY_BIN_SHIFT) - FIRST_LATENCY_BIN + 1


@inlined
def _ratio(amount: float, whole: float) -> float:
    return amount / whole if whole > 0 else math.nan


@compiled
def _summarise(s: State, start: int, end: int, place: int) -> None:
    """Write the mean, p50, p95, p99 and maximum of some of `s.values` from `place` on."""
    values, count = s.values, end - start
    # Summed in two halves of 32 bits, which is exact whatever the order.
    low, high, largest = 0, 0, 0
    for index in range(start, end):
        low += values[index] & 0xFFFFFFFF
        high += values[index] >> 32
        largest = max(largest, values[index])
    s.figures[place] = _ratio(high * 2.0**32 + low, count * 1e6)
    s.figures[place + 4] = largest / 1e6 if count else math.nan
    settled = start
    for step in range(3):
        percent = 50 if step == 0 else 95 if step == 1 else 99
        figure = math.nan
        if count:
            rank = start + (count - 1) * percent // 100
            following = select(values, settled, end, rank)
            figure = (values[rank] + (following - values[rank]) * ((count - 1) * percent % 100 / 100)) / 1e6
            settled = rank
        s.figures[place + 1 + step] = figure


@compiled
def _open_segments(s: State) -> None:
    """Each job type gets a stretch of `s.values` to fill."""
    start = 0
    for index in range(s.workload.type_count):
        s.types[index].next_value = start
        start += s.measured_of_type[index]


@compiled
def _summarise_segments(s: State, column: int, count_column: int) -> int:
    """Summarise each type's values, and then all of them, closed up. Gives how many there are."""
    start, total = 0, 0
    for index in range(s.workload.type_count):
        end, row = s.types[index].next_value, (1 + index) * COLUMNS
        s.figures[row + count_column] = end - start
        if s.workload.type_count > 1:
            _summarise(s, start, end, row + column)
        for place in range(start, end if start > total else start):
            s.values[total + place - start] = s.values[place]
        total += end - start
        start += s.measured_of_type[index]
    _summarise(s, 0, total, column)
    return total


@compiled
def _measure_latencies(s: State) -> None:
    _open_segments(s)
    for job in range(s.workload.first_measured, s.run.arrived):
        row, arrival = s.jobs[job], s.arrivals[job]
        job_type = s.types[arrival.type]
        if row.state == JobState.DONE:
            latency_us = row.ended_us - arrival.at_us
            s.values[job_type.next_value] = latency_us
            job_type.next_value += 1
            job_type.on_time += latency_us <= job_type.deadline_us
            if s.run.edge_count:
                s.latency_counts[max((float_bits(float(latency_us)) >> LATENCY_BIN_SHIFT) - FIRST_LATENCY_BIN, 0)] += 1
        else:
            job_type.dead += row.state == JobState.DEAD
            job_type.dropped += row.state == JobState.DROPPED
    _summarise_segments(s, Column.LATENCY_MEAN, Column.DONE)


@compiled
def _measure_waits(s: State) -> None:
    _open_segments(s)
    retried = 0
    for job in range(s.workload.first_measured, s.run.arrived):
        row, arrival = s.jobs[job], s.arrivals[job]
        if row.attempts:
            job_type = s.types[arrival.type]
            s.values[job_type.next_value] = row.started_us - arrival.at_us - job_type.delay_us
            job_type.next_value += 1
            if row.attempts > 1:
                retried += 1
                job_type.retries += row.attempts - 1
                s.attempt_counts[min(row.attempts, MAX_ATTEMPTS_COUNTED)] += 1
    started = _summarise_segments(s, Column.WAIT_MEAN, Column.ATTEMPTS)
    s.attempt_counts[0] += s.workload.count - s.workload.first_measured - started
    s.attempt_counts[1] += started - retried


@inlined
def _add(s: State, row: int, column: int, amount: float) -> None:
    s.figures[row + column] = amount
    s.figures[column] += amount


@compiled
def _count_by_type(s: State, window_us: int) -> None:
    with_deadline, on_time, done_in_window = 0, 0, 0
    for index in range(s.workload.type_count):
        job_type, row, jobs = s.types[index], (1 + index) * COLUMNS, s.measured_of_type[index]
        done = s.figures[row + Column.DONE]
        _add(s, row, Column.JOBS, float(jobs))
        _add(s, row, Column.DONE, done)
        _add(s, row, Column.LOST, jobs - done)
        _add(s, row, Column.DEAD, float(job_type.dead))
        _add(s, row, Column.DROPPED, float(job_type.dropped))
        _add(s, row, Column.UNFINISHED, jobs - done - job_type.dead - job_type.dropped)
        _add(s, row, Column.ATTEMPTS, s.figures[row + Column.ATTEMPTS] + job_type.retries)
        _add(s, row, Column.RETRIES, float(job_type.retries))
        _add(s, row, Column.TIMEOUTS, float(job_type.timeouts))
        _add(s, row, Column.DUPLICATES, float(job_type.duplicates))
        _add(s, row, Column.WASTED_SECONDS, job_type.wasted_us / 1e6)
        due = 0 if job_type.deadline_us == NONE else jobs
        s.figures[row + Column.ON_TIME] = _ratio(float(job_type.on_time), float(due))
        s.figures[row + Column.THROUGHPUT] = _ratio(job_type.done_in_window * 1e6, float(window_us))
        with_deadline += due
        on_time += job_type.on_time
        done_in_window += job_type.done_in_window
    s.figures[Column.ON_TIME] = _ratio(float(on_time), float(with_deadline))
    s.figures[Column.THROUGHPUT] = _ratio(done_in_window * 1e6, float(window_us))


@inlined
def _seconds(time_us: int) -> float:
    return math.nan if time_us == NONE else time_us / 1e6


@compiled
def measure(s: State) -> None:
    run, figures = s.run, s.figures
    close_window(s)
    if s.uses & Feature.POLLING:
        count_last_polls(s)
    # An attempt that was cut off on its way to success has wasted nothing yet.
    for index in range(run.copies_made):
        copy = s.copies[index]
        if copy.state == CopyState.RUNNING:
            needless = s.uses & Feature.CLAIMS != 0 and s.claims[copy.job].succeeded != 0
            if needless or copy.cause != Cause.SUCCESS:
                count_waste(s, copy, last_change_us(s))
    for column in range(COLUMNS):
        figures[column] = 0.0
    window_us = run.quiet_us - s.workload.warmup_us
    _measure_latencies(s)
    _measure_waits(s)
    _count_by_type(s, window_us)
    opened, closed = s.window[0], s.window[1]
    slot_area = closed.slot_area - opened.slot_area if run.warm else 0.0
    figures[Column.WORKER_SECONDS] = (closed.worker_area - opened.worker_area) / 1e6 if run.warm else math.nan
    figures[Column.UTILIZATION] = _ratio(closed.busy_area - opened.busy_area, slot_area)
    figures[Column.CRASHES] = run.crashes
    figures[Column.MAKESPAN] = _seconds(run.last_activity_us)
    figures[Column.BACKLOG_MAX] = run.backlog_max if run.warm else math.nan
    figures[Column.RECOVERY] = _seconds(run.recovery_us)
    figures[Column.BATCHES] = run.batches
    figures[Column.BATCH_SIZE_MEAN] = _ratio(float(run.batched), float(run.batches))
    figures[Column.EMPTY_POLLS] = run.empty_polls
    run.ended_us = run.now_us
    pass_marks(s, NEVER)
