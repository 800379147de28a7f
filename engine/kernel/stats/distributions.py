"""Latencies and waits. Their percentiles are exact while every sample fits `s.samples`, and then come from histograms.

`s.summaries` has a row for the latencies of each job type and one for those of all, and then the same for the waits and
for workflows. `s.histograms` has a histogram for each row. Counts, means and maxima are always exact.
"""

import math

from engine.kernel.jit import compiled, inlined, preload
from engine.kernel.state import State
from engine.kernel.structures import histogram
from engine.kernel.structures.histogram import BINS, bin_of
from engine.kernel.structures.percentiles import select

LATENCY, WAIT, WORKFLOW = range(3)
SUMMARIES = 3
EXACT_JOBS = 1 << 20
CHART_BINS_PER_DOUBLING = 16
CHART_SHIFT = histogram.BITS - 4
CHART_BINS = (BINS - 2 >> CHART_SHIFT) + 1
# Once percentiles cannot be exact, samples are moved on while they are still in the processor's cache.
SAMPLES_AT_ONCE = 1024
# The histograms of more types do not fit the cache, so their bins are asked for so many samples ahead.
_FEW_TYPES, _AHEAD = 8, 16


@inlined
def summary_row(s: State, metric: int, job_type: int) -> int:
    """`job_type` is the number of types for all of them."""
    return metric * (s.workload.type_count + 1) + job_type


@inlined
def add_sample(s: State, metric: int, job_type: int, time_us: int) -> None:
    stats = s.stats
    if stats.sample_count == stats.sample_room:
        _move_to_histograms(s)
    s.samples[stats.sample_count] = time_us
    s.sample_summaries[stats.sample_count] = summary_row(s, metric, job_type)
    stats.sample_count += 1


@inlined
def _add_up(s: State, row: int, time_us: int) -> None:
    summary = s.summaries[row]
    summary.count += 1
    summary.low_sum += time_us & 0xFFFFFFFF
    summary.high_sum += time_us >> 32
    summary.largest = max(summary.largest, time_us)


@compiled
def _move_to_histograms(s: State) -> None:
    stats = s.stats
    for index in range(stats.sample_count):
        if s.workload.type_count > _FEW_TYPES and index + _AHEAD < stats.sample_count:
            preload(s.histograms, s.sample_summaries[index + _AHEAD] * BINS + bin_of(s.samples[index + _AHEAD]))
        row, time_us = s.sample_summaries[index], s.samples[index]
        _add_up(s, row, time_us)
        s.histograms[row * BINS + bin_of(time_us)] += 1
    stats.sample_count = 0
    stats.sample_room = min(stats.sample_room, SAMPLES_AT_ONCE)
    stats.has_histograms = True


@compiled
def _sort_by_summary(s: State) -> None:
    """Copy the samples to `s.values`, where each summary's then end at its `next_value`."""
    for index in range(s.stats.sample_count):
        _add_up(s, s.sample_summaries[index], s.samples[index])
    start = 0
    for row in range(s.summaries.length):
        s.summaries[row].next_value = start
        start += s.summaries[row].count
    for index in range(s.stats.sample_count):
        summary = s.summaries[s.sample_summaries[index]]
        s.values[summary.next_value] = s.samples[index]
        summary.next_value += 1


@compiled
def _add_types_up(s: State, metric: int) -> None:
    all_row = summary_row(s, metric, s.workload.type_count)
    whole = s.summaries[all_row]
    for row in range(summary_row(s, metric, 0), all_row):
        summary = s.summaries[row]
        whole.count += summary.count
        whole.low_sum += summary.low_sum
        whole.high_sum += summary.high_sum
        whole.largest = max(whole.largest, summary.largest)
        for index in range(bin_of(summary.largest) + 1 if s.stats.has_histograms else 0):
            s.histograms[all_row * BINS + index] += s.histograms[row * BINS + index]


@compiled
def close_distributions(s: State) -> None:
    """Call once, before `summarise`."""
    if s.stats.has_histograms:
        _move_to_histograms(s)
    else:
        _sort_by_summary(s)
    for metric in range(SUMMARIES):
        _add_types_up(s, metric)


@compiled
def chart_latencies(s: State) -> None:
    """Add them to the cell's."""
    row, first = summary_row(s, LATENCY, s.workload.type_count), s.output.cell * CHART_BINS
    if s.stats.has_histograms:
        for index in range(bin_of(s.summaries[row].largest) + 1):
            s.latency_sums[first + (max(index - 1, 0) >> CHART_SHIFT)] += s.histograms[row * BINS + index]
    else:
        for index in range(s.summaries[row].count):
            s.latency_sums[first + (max(bin_of(s.values[index]) - 1, 0) >> CHART_SHIFT)] += 1


@compiled
def summarise(s: State, row: int, place: int) -> None:
    """Write a summary's mean, p50, p95, p99 and maximum to `s.figures` from `place` on.

    That of all types comes last, since it shuffles theirs together.
    """
    summary = s.summaries[row]
    count = summary.count
    if count == 0:
        for column in range(place, place + 5):
            s.figures[column] = math.nan
        return
    s.figures[place] = (summary.high_sum * 2.0**32 + summary.low_sum) / (count * 1e6)
    s.figures[place + 4] = summary.largest / 1e6
    # Each percentile's search goes on from the last one's: from a rank of `s.values`, or from a bin.
    start = summary.next_value - count
    settled, index, reached = start, -1, 0
    for step in range(3):
        hundredths = (count - 1) * (50 if step == 0 else 95 if step == 1 else 99)
        rank = hundredths // 100
        if s.stats.has_histograms:
            while reached <= rank:
                index += 1
                reached += s.histograms[row * BINS + index]
            following = index + (reached == rank + 1 < count)
            while not s.histograms[row * BINS + following]:
                following += 1
            low_us = min(histogram.time_in(index, 1), summary.largest)
            high_us = min(histogram.time_in(following, 1), summary.largest)
        else:
            high_us = select(s.values, settled, summary.next_value, start + rank)
            low_us, settled = s.values[start + rank], start + rank
        s.figures[place + 1 + step] = (low_us + (high_us - low_us) * (hundredths % 100 / 100)) / 1e6
