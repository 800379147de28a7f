"""Draws a replication's jobs: each source's arrivals, merged in order of time, and then their durations."""

import math

from engine.kernel.codes import NEVER, NONE, Purpose, Source, Status
from engine.kernel.events import heap_insert, heap_remove_first, heap_replace_first
from engine.kernel.jit import Row, State, compiled, inlined, wrapped
from engine.kernel.rng import draw, draw_us, key_in, mixed, whole_us

GAPS_AHEAD = 16
# Durations are drawn a block at a time, while the block is still in the cache.
_BLOCK = 1024
_JOBS_PER_SLICE = 1 << 19
_DIGEST_FACTOR = 0x2545F4914F6CDD1D


@compiled
def _clock_time_us(s: State, source: Row, profile_us: float) -> float:
    """Invert the profile: the time by which its integral reaches `profile_us`."""
    sums = source.first_part
    # The nudge puts an arrival that falls on the edge of a pause after the pause.
    parts = (profile_us + 1e-3) / source.part_us
    whole = s.profile_sums[sums + source.part_count]
    periods = math.floor(min(parts / whole, 1e18))
    rest = min(max(parts - periods * whole, 0.0), whole * (1 - 1e-15))
    low, high = 0, source.part_count
    while high - low > 1:
        middle = low + high >> 1
        below = s.profile_sums[sums + middle] <= rest
        low = middle if below else low
        high = high if below else middle
    within = (rest - s.profile_sums[sums + low]) / (s.profile_sums[sums + low + 1] - s.profile_sums[sums + low])
    time_us: float = (float(periods) * source.part_count + low + within) * source.part_us
    return time_us


@compiled
def _draw_gaps(s: State, source: Row) -> None:
    """Several at a time, so that the processor overlaps their logarithms."""
    for ahead in range(GAPS_AHEAD):
        key = key_in(source, source.index + ahead * source.burst)
        s.gaps[source.first_gap + ahead] = -math.log(1 - draw(key, Purpose.ARRIVAL, 0))


@inlined
def _next_generated_us(s: State, source: Row) -> int:
    """When the burst that starts at `source.index` arrives, passing over those that a surge thins out."""
    while True:
        if source.kind == Source.POISSON:
            if source.bursts % GAPS_AHEAD == 0:
                _draw_gaps(s, source)
            source.position += s.gaps[source.first_gap + source.bursts % GAPS_AHEAD]
        else:
            source.position = float(source.bursts)
        source.bursts += 1
        while True:
            stretch = s.stretches[source.stretch]
            exact_us = stretch.origin_us + source.position * stretch.gap_us
            if source.part_count:
                exact_us = _clock_time_us(s, source, exact_us)
            time_us: int = max(whole_us(exact_us), stretch.start_us)
            if time_us >= s.workload.stop_us:
                s.workload.cut_short |= time_us < s.workload.duration_us
                return NEVER
            if time_us < stretch.end_us:
                break
            source.stretch += 1
        if stretch.kept == 1:
            return time_us
        if source.kind == Source.POISSON:
            if draw(key_in(source, source.index), Purpose.THINNING, 0) < stretch.kept:
                return time_us
        elif math.ceil((source.position + 1) * stretch.kept) > math.ceil(source.position * stretch.kept):
            return time_us
        source.index += source.burst


@inlined
def _next_us(s: State, source: Row, last_us: int) -> int:
    """When the source's job number `source.index` arrives, or NEVER."""
    time_us: int = source.at_us
    if source.kind <= Source.CONSTANT:
        if s.workload.quota == 0:
            return NEVER
        return last_us if source.burst > 1 and source.index % source.burst else _next_generated_us(s, source)
    if source.index == source.count:
        return NEVER
    if source.kind == Source.TRACE:
        time_us = s.trace[s.trace_order[source.index]].at_us
    s.workload.cut_short |= time_us > s.workload.until_us
    return time_us if time_us <= s.workload.until_us else NEVER


@compiled
def _start_sources(s: State) -> None:
    workload = s.workload
    for index in range(workload.source_count):
        source = s.sources[index]
        source.key = mixed(workload.key, source.salt)
        source.index = source.bursts = 0
        source.first_gap = index * GAPS_AHEAD
        source.position = 0.0
        source.stretch = source.first_stretch
        # Due before time begins, so that the merge asks each for its first job.
        heap_insert(s.source_heap, index, -1, index)
    workload.heap_size = workload.source_count
    workload.shortest_us = NEVER
    for job_type in range(workload.type_count):
        s.measured_of_type[job_type] = 0


@inlined
def _emit(s: State, index: int, time_us: int) -> int:
    """Add the source's job that is due, and give the time of its next."""
    workload, source = s.workload, s.sources[index]
    generated = source.kind <= Source.CONSTANT
    if time_us >= 0 and (workload.quota or not generated):
        arrival = s.arrivals[workload.count]
        arrival.at_us = time_us
        arrival.source = index
        arrival.type = source.type
        arrival.index = source.index
        workload.count += 1
        workload.quota -= generated
        source.index += 1
    return _next_us(s, source, time_us)


@compiled
def _merge_sources(s: State, end: int) -> None:
    workload, heap = s.workload, s.source_heap
    while workload.heap_size and workload.count < end:
        index = heap[0].tag
        time_us = _emit(s, index, heap[0].time_us)
        # A lone source need not wait for the heap between its jobs.
        while workload.heap_size == 1 and time_us < NEVER and workload.count < end:
            time_us = _emit(s, index, time_us)
        if time_us < NEVER:
            heap_replace_first(heap, workload.heap_size, time_us, index)
        else:
            heap_remove_first(heap, workload.heap_size)
            workload.heap_size -= 1


@compiled
def _draw_durations(s: State, first: int) -> None:
    workload = s.workload
    digest, shortest_us, longest_us = workload.digest, workload.shortest_us, workload.longest_us
    for job in range(first, workload.count):
        arrival = s.arrivals[job]
        source = s.sources[arrival.source]
        duration_us = source.duration_us
        if source.kind == Source.TRACE:
            arrival.index = s.trace_order[arrival.index]
            arrival.type = s.trace[arrival.index].type
            duration_us = s.trace[arrival.index].duration_us
        if source.kind != Source.INJECT:
            workload.last_steady_us = arrival.at_us
        if duration_us == NONE:
            duration_us = draw_us(s, s.dists[2 * arrival.type], key_in(source, arrival.index), Purpose.DURATION)
        arrival.duration_us = duration_us
        shortest_us, longest_us = min(shortest_us, duration_us), max(longest_us, duration_us)
        digest = wrapped((digest + arrival.at_us) * _DIGEST_FACTOR + (duration_us ^ arrival.type << 44))
        if arrival.at_us < workload.warmup_us:
            workload.first_measured += 1
        else:
            s.measured_of_type[arrival.type] += 1
    workload.digest, workload.shortest_us, workload.longest_us = digest, shortest_us, longest_us


@compiled
def generate(s: State) -> int:
    """Fill `s.arrivals`. It pauses after each slice, and if they outgrow the table."""
    workload = s.workload
    if workload.count == 0:
        _start_sources(s)
    pause_at = workload.count + _JOBS_PER_SLICE
    while workload.heap_size:
        first = workload.count
        if first == workload.capacity or first >= pause_at:
            return Status.PAUSED
        _merge_sources(s, min(first + _BLOCK, workload.capacity))
        _draw_durations(s, first)
    workload.last_arrival_us = s.arrivals[workload.count - 1].at_us if workload.count else 0
    s.arrivals[workload.count].at_us = NEVER
    return Status.ENDED
