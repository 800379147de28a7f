"""The worst window of a run: a figure is taken for the jobs that arrive in each stretch of time, and the worst kept.

Each window has a histogram in `s.window_bins`, so its percentiles are within 0.8%. Only the bins from its lowest to its
highest time are ever set or read, so the table needs no clearing.
"""

import math

from engine.kernel.broker.routes import delay_us
from engine.kernel.codes import NEVER, NONE, Feature, JobState, Watched
from engine.kernel.jit import compiled, inlined, rarely, uses
from engine.kernel.state import State
from engine.kernel.state.stats import TimeWindow, WindowedFigure
from engine.kernel.structures import histogram

_COARSER = 3
BINS = (histogram.BINS - 2 >> _COARSER) + 1
READINGS_AT_ONCE = 128
MEAN = -1  # In place of a percentile.
_ALL_LOST = 10  # Fewer, in a window with no other job, may only be bad jobs.


@inlined
def _bin_of(time_us: int) -> int:
    return histogram.bin_of(time_us) - 1 >> _COARSER


@inlined
def _add_time(s: State, row: int, time_us: int) -> None:
    window = s.time_windows[row]
    window.sum_us += time_us
    if time_us == 0:
        return
    first, index = row * BINS, _bin_of(time_us)
    if window.hits == 0:
        window.low_bin, window.high_bin = index + 1, index
    while window.low_bin > index:
        window.low_bin -= 1
        s.window_bins[first + window.low_bin] = 0
    while window.high_bin < index:
        window.high_bin += 1
        s.window_bins[first + window.high_bin] = 0
    s.window_bins[first + index] += 1
    window.hits += 1
    window.largest_us = max(window.largest_us, time_us)


@compiled
def _take_readings(s: State) -> None:
    """Many at a time, which costs the event loop less. Neighbours mostly share a window."""
    for index in range(s.windowed.length):
        figure, start_us, row = s.windowed[index], NEVER, 0
        watched, job_type, length_us = figure.watched, figure.job_type, figure.length_us
        for place in range(s.stats.window_readings):
            reading = s.window_readings[place]
            if reading.watched != watched or (job_type != NONE and reading.job_type != job_type):
                continue
            if not 0 <= reading.arrived_us - start_us < length_us:
                number = reading.arrived_us // length_us
                start_us, row = number * length_us, figure.first_window + min(number, figure.window_count - 1)
            window = s.time_windows[row]
            window.count += reading.amount != NONE
            if reading.amount == NONE:
                window.lost += 1
            elif watched < Watched.LOST:
                _add_time(s, row, reading.amount)
            else:
                window.hits += reading.amount
    s.stats.window_readings = 0


@inlined
def watch(s: State, watched: int, job_type: int, arrived_us: int, amount: int) -> None:
    """`amount` is a time, or NONE for a lost job. For a count it is 1, or 0 if the job counts only in the total."""
    if uses(s, Feature.WINDOWS) and s.stats.watched >> watched & 1:
        reading = s.window_readings[s.stats.window_readings]
        reading.watched, reading.job_type, reading.arrived_us, reading.amount = watched, job_type, arrived_us, amount
        s.stats.window_readings += 1
        if rarely(s.stats.window_readings == READINGS_AT_ONCE):
            _take_readings(s)


@compiled
def _add_outcome(s: State, job_type: int, arrived_us: int, is_done: bool, is_on_time: bool) -> None:
    watch(s, Watched.LOST, job_type, arrived_us, int(not is_done))
    watch(s, Watched.DONE, job_type, arrived_us, int(is_done))
    if s.types[job_type].deadline_us != NONE:
        watch(s, Watched.ON_TIME, job_type, arrived_us, int(is_on_time))


@inlined
def watch_outcome(s: State, job_type: int, arrived_us: int, is_done: bool, is_on_time: bool) -> None:
    if uses(s, Feature.WINDOWS) and s.stats.watched >> Watched.LOST:
        _add_outcome(s, job_type, arrived_us, is_done, is_on_time)


@compiled
def watch_unfinished(s: State, end_us: int) -> None:
    """One that never started counts with its time so far, or a window that was never reached would be left out."""
    for index in range(s.usage.jobs.made if s.run.arrived > s.run.outcomes else 0):
        job = s.jobs[index]
        if job.state < JobState.DONE and job.measured:
            taken_us = max(end_us - job.arrived_us, 0)
            watch_outcome(s, job.type, job.arrived_us, False, False)
            if job.attempts == 0:
                watch(s, Watched.LATENCY, job.type, job.arrived_us, taken_us)
                watch(s, Watched.WAIT, job.type, job.arrived_us, max(taken_us - delay_us(s, job), 0))


@compiled
def _time_of_rank(s: State, row: int, rank: int) -> int:
    window = s.time_windows[row]
    above = window.count - rank
    if above == 1 or above > window.hits:
        return window.largest_us if above == 1 else 0
    index = window.high_bin + 1
    while above > 0:
        index -= 1
        above -= s.window_bins[row * BINS + index]
    fine = (index << _COARSER) + 1
    return min(histogram.time_in(fine, 1 << _COARSER), window.largest_us)


@inlined
def _value(s: State, figure: WindowedFigure, row: int, window: TimeWindow) -> float:
    if figure.watched >= Watched.LOST:
        return window.hits / window.count if figure.is_share else float(window.hits)
    if figure.percentile == MEAN:
        return window.sum_us / window.count / 1e6
    hundredths = (window.count - 1) * figure.percentile
    low_us = _time_of_rank(s, row, hundredths // 100)
    high_us = _time_of_rank(s, row, hundredths // 100 + 1) if hundredths % 100 else low_us
    return (low_us + (high_us - low_us) * (hundredths % 100 / 100)) / 1e6


@compiled
def write_worst(s: State, place: int) -> None:
    """To `s.run_figures` from `place` on: each figure's worst value, and then when each one's worst window began."""
    _take_readings(s)
    for index in range(s.windowed.length):
        figure, worst, start_s = s.windowed[index], math.nan, math.nan
        for number in range(figure.window_count):
            window = s.time_windows[figure.first_window + number]
            if figure.min_jobs == 1 and window.count == 0 and window.lost >= _ALL_LOST:
                worst = math.nan  # It was asked for, and no latency can stand for a window in which all is lost.
                break
            if window.count >= figure.min_jobs:
                value = _value(s, figure, figure.first_window + number, window)
                if math.isnan(worst) or (value > worst if figure.watched <= Watched.LOST else value < worst):
                    worst, start_s = value, number * figure.length_us / 1e6
        s.run_figures[place + index], s.run_figures[place + s.windowed.length + index] = worst, start_s
