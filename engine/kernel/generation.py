"""Draws a replication's jobs, a block at a time: each source's arrivals, merged in order of time, then their durations.

A workload that fits `s.arrivals` is drawn once, for all cells. A larger one is drawn again as each run goes.
"""

import math

from engine.kernel.codes import NEVER, NONE, Purpose, SourceKind, Status
from engine.kernel.jit import compiled, inlined, wrapped
from engine.kernel.rng import draw, draw_us, key_in, mixed, whole_us
from engine.kernel.state import State
from engine.kernel.state.workload import Source
from engine.kernel.structures import heap

GAPS_AHEAD = 16
# Small enough to stay in the processor's first cache until its jobs have arrived.
BLOCK = 512
_BLOCKS_PER_SLICE = 1024
_DIGEST_FACTOR = 0x2545F4914F6CDD1D


@compiled
def _clock_time_us(s: State, source: Source, profile_us: float) -> float:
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
    return (float(periods) * source.part_count + low + within) * source.part_us


@compiled
def _draw_gaps(s: State, source: Source, first_gap: int) -> None:
    """Several at a time, so that the processor overlaps their logarithms."""
    for ahead in range(GAPS_AHEAD):
        key = key_in(source, source.index + ahead * source.burst)
        s.gaps[first_gap + ahead] = -math.log(1 - draw(key, Purpose.ARRIVAL, 0))


@compiled
def _is_thinned(source: Source, kept: float) -> bool:
    if source.kind == SourceKind.POISSON:
        return draw(key_in(source, source.index), Purpose.THINNING, 0) >= kept
    return math.ceil((source.position + 1) * kept) <= math.ceil(source.position * kept)


@inlined
def _next_burst_us(s: State, source: Source, first_gap: int) -> int:
    """When the burst that starts at `source.index` arrives, or would if no surge thinned it out."""
    workload = s.workload
    if source.kind == SourceKind.POISSON:
        if source.bursts & GAPS_AHEAD - 1 == 0:
            _draw_gaps(s, source, first_gap)
        source.position += s.gaps[first_gap + (source.bursts & GAPS_AHEAD - 1)]
    else:
        source.position = float(source.bursts)
    source.bursts += 1
    while True:
        stretch = s.stretches[source.stretch]
        exact_us = stretch.origin_us + source.position * stretch.gap_us
        if source.part_count:
            exact_us = _clock_time_us(s, source, exact_us)
        time_us = max(whole_us(exact_us), stretch.start_us)
        if time_us >= workload.duration_us or time_us > workload.until_us:
            workload.cut_short |= time_us < workload.duration_us
            return NEVER
        if time_us < stretch.end_us:
            source.is_thinned = stretch.kept != 1 and _is_thinned(source, stretch.kept)
            return time_us
        source.stretch += 1


@inlined
def _next_us(s: State, index: int, last_us: int) -> int:
    """When the source's job number `source.index` arrives, or NEVER."""
    source = s.sources[index]
    if source.kind <= SourceKind.CONSTANT:
        if s.workload.quota == 0:
            return NEVER
        if source.burst > 1 and source.index % source.burst:
            return last_us
        return _next_burst_us(s, source, index * GAPS_AHEAD)
    if source.index == source.count:
        return NEVER
    time_us = s.trace[s.trace_order[source.index]].at_us if source.kind == SourceKind.TRACE else source.at_us
    s.workload.cut_short |= time_us > s.workload.until_us
    return time_us if time_us <= s.workload.until_us else NEVER


@inlined
def _emit(s: State, index: int, time_us: int) -> int:
    """Add the source's job that is due, and give the time of its next."""
    workload, source = s.workload, s.sources[index]
    generated = source.kind <= SourceKind.CONSTANT
    if source.is_thinned:
        source.index += source.burst
    elif time_us >= 0 and (workload.quota or not generated):
        arrival = s.arrivals[workload.count]
        arrival.at_us = time_us
        arrival.source = index
        if source.kind == SourceKind.TRACE:
            traced = s.trace[s.trace_order[source.index]]
            arrival.key = key_in(source, s.trace_order[source.index])
            arrival.type, arrival.duration_us, arrival.failures = traced.type, traced.duration_us, traced.failures
        else:
            arrival.key = key_in(source, source.index)
            arrival.type, arrival.duration_us, arrival.failures = source.type, source.duration_us, 0
        if source.kind != SourceKind.INJECT:
            workload.last_steady_us = time_us
        workload.count += 1
        workload.quota -= generated
        source.index += 1
    return _next_us(s, index, time_us)


@compiled
def _merge_sources(s: State, draws: int) -> None:
    workload = s.workload
    while workload.open_sources and draws:
        index, time_us = s.source_heap[0].tag, s.source_heap[0].time_us
        while True:
            time_us = _emit(s, index, time_us)
            draws -= 1
            # A lone source need not wait for the heap between its jobs.
            if workload.open_sources > 1 or time_us == NEVER or not draws:
                break
        if time_us < NEVER:
            heap.replace_first(s.source_heap, workload.open_sources, time_us, index)
        else:
            heap.remove_first(s.source_heap, workload.open_sources)
            workload.open_sources -= 1


@compiled
def _draw_durations(s: State, first: int) -> None:
    workload = s.workload
    digest, shortest_us, longest_us = workload.digest, workload.shortest_us, workload.longest_us
    for index in range(first, workload.count):
        arrival = s.arrivals[index]
        duration_us = arrival.duration_us
        if duration_us == NONE:
            duration_us = draw_us(s, s.distributions[2 * arrival.type], arrival.key, Purpose.DURATION)
        arrival.duration_us = duration_us
        shortest_us, longest_us = min(shortest_us, duration_us), max(longest_us, duration_us)
        digest = wrapped((digest + arrival.at_us) * _DIGEST_FACTOR + (duration_us ^ arrival.type << 44))
    workload.digest, workload.shortest_us, workload.longest_us = digest, shortest_us, longest_us


@compiled
def _add_block(s: State) -> None:
    """It may add fewer jobs than a block's, or none, since draws that a surge thins out count too."""
    first = s.workload.count
    _merge_sources(s, BLOCK)
    _draw_durations(s, first)
    s.arrivals[s.workload.count].at_us = NEVER


@compiled
def rewind(s: State) -> None:
    """Go back to before the replication's first job."""
    workload = s.workload
    workload.key = mixed(mixed(0, workload.seed + 1), workload.replication)
    for index in range(workload.source_count):
        source = s.sources[index]
        source.key = mixed(workload.key, source.salt)
        source.index = source.bursts = 0
        source.position = 0.0
        source.stretch = source.first_stretch
        source.is_thinned = False
        # Due before time begins, so that the merge asks each for its first job.
        heap.insert(s.source_heap, index, -1, index)
    workload.open_sources = workload.source_count
    workload.quota = workload.max_generated
    workload.count = workload.digest = workload.last_steady_us = workload.longest_us = 0
    workload.shortest_us = NEVER
    workload.cut_short = False
    workload.is_whole = True
    s.arrivals[0].at_us = NEVER


@compiled
def generate(s: State) -> int:
    """Draw on to the last job, in slices. What does not fit the table is forgotten."""
    workload = s.workload
    for _ in range(_BLOCKS_PER_SLICE):
        if not workload.open_sources:
            last_us = s.arrivals[workload.count - 1].at_us if workload.count else 0
            workload.stream_end_us = workload.last_steady_us or last_us
            return Status.ENDED
        if workload.count + BLOCK >= s.arrivals.length:
            workload.is_whole = False
            _keep_from(s, workload.count - 1)
        _add_block(s)
    return Status.PAUSED


@compiled
def _keep_from(s: State, first: int) -> None:
    """Move the rows from `first` on to the start of the table."""
    s.workload.count -= first
    for index in range(s.workload.count + 1):
        old, new = s.arrivals[first + index], s.arrivals[index]
        new.at_us, new.duration_us, new.key = old.at_us, old.duration_us, old.key
        new.failures, new.type, new.source = old.failures, old.type, old.source


@compiled
def top_up(s: State) -> int:
    """Draw more jobs if few are left. Gives how many can arrive before this must be called again."""
    run, workload = s.run, s.workload
    for _ in range(_BLOCKS_PER_SLICE):
        if not workload.open_sources or workload.count - run.next_arrival >= BLOCK // 8:
            break
        _keep_from(s, run.next_arrival)
        run.next_arrival = 0
        _add_block(s)
    run.next_arrival_us = s.arrivals[run.next_arrival].at_us
    # The last row must stay until it is known when the job after it comes.
    return max(workload.count - run.next_arrival - 1, 0) if workload.open_sources else NEVER
