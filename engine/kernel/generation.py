"""Draws a replication's jobs, a block at a time: each source's arrivals, merged in order of time, then their durations.

A workload that fits `s.arrivals` is drawn once, for all cells. A larger one is drawn again as each run goes.
"""

import math

from engine.kernel import resampling
from engine.kernel.codes import NEVER, NONE, Dist, Drawn, Purpose, SourceKind, Status
from engine.kernel.jit import compiled, inlined, rarely, wrapped
from engine.kernel.rng import distribution_of, draw, exponential, key_in, lognormal, mixed, time_us_from
from engine.kernel.state import State
from engine.kernel.state.workload import Source
from engine.kernel.streams import AHEAD, CUT_SHORT, draw_ahead
from engine.kernel.structures import tournament

# Small enough to stay in the processor's first cache until its jobs have arrived.
BLOCK = 256
_BLOCKS_PER_SLICE = 2048
_DIGEST_FACTOR = 0x2545F4914F6CDD1D


@inlined
def _next_generated_us(s: State, index: int, cursor: int, quota: int) -> int:
    time_us = s.upcoming[index * AHEAD + cursor]
    if time_us >= NEVER or quota == 0:
        s.workload.cuts_generated |= time_us == CUT_SHORT
        return NEVER
    return max(time_us, ~time_us)


@inlined
def _jobs_kept(source: Source, jobs: int) -> int:
    return math.ceil(jobs * source.share - 1e-6)


@inlined
def _add_generated(s: State, source: Source, index: int, draws: int) -> int:
    """Add a generated source's next jobs, up to so many with those that are thinned out. Gives the time of its next."""
    workload = s.workload
    count, quota, job, cursor, in_burst = workload.count, workload.quota, source.index, source.cursor, source.in_burst
    while draws and quota:
        time_us = s.upcoming[index * AHEAD + cursor]
        if time_us >= NEVER:
            break
        if time_us < 0:
            job, in_burst = job + source.burst, source.burst
        elif rarely(source.share < 1) and _jobs_kept(source, job + 1) == _jobs_kept(source, job):
            job, in_burst = job + 1, in_burst + 1
        else:
            arrival = s.arrivals[count]
            arrival.at_us = workload.last_steady_us = time_us
            arrival.key = key_in(source, job)
            arrival.type, arrival.source, arrival.duration_us, arrival.failures = source.type, index, NONE, 0
            count, quota, job, in_burst = count + 1, quota - 1, job + 1, in_burst + 1
        if in_burst == source.burst:
            cursor, in_burst = cursor + 1 & AHEAD - 1, 0
            if cursor == 0:
                draw_ahead(s, source, index * AHEAD)
        draws -= 1
    workload.count, workload.quota, source.index, source.cursor, source.in_burst = count, quota, job, cursor, in_burst
    return _next_generated_us(s, index, cursor, quota)


@inlined
def _next_listed_us(s: State, source: Source) -> int:
    if rarely(source.end_us > 0):
        time_us = resampling.next_us(s, source)
    elif source.index == source.count:
        return NEVER
    else:
        time_us = s.trace[s.trace_order[source.index]].at_us if source.kind == SourceKind.TRACE else source.at_us
    s.workload.cuts_listed |= s.workload.until_us < time_us < NEVER
    return time_us if time_us <= s.workload.until_us else NEVER


@inlined
def _add_listed(s: State, source: Source, index: int, time_us: int) -> int:
    """Add the next job of the trace or an inject. Gives the time of its next."""
    arrival = s.arrivals[s.workload.count]
    arrival.at_us, arrival.source = time_us, index
    if source.kind == SourceKind.TRACE:
        traced = s.trace[s.trace_order[source.index]]
        arrival.key = key_in(source, s.trace_order[source.index] + source.bursts * s.trace.length)
        arrival.type, arrival.duration_us, arrival.failures = traced.type, traced.duration_us, traced.failures
        s.workload.last_steady_us = time_us
    else:
        arrival.key = key_in(source, source.index)
        arrival.type, arrival.duration_us, arrival.failures = source.type, source.duration_us, 0
    s.workload.count += 1
    source.index += 1
    return _next_listed_us(s, source)


@compiled
def _merge_sources(s: State) -> None:
    workload, draws = s.workload, 0
    while workload.open_sources and draws < BLOCK:
        index, time_us = s.source_tree[1].entry, s.source_tree[1].time_us
        source, wanted = s.sources[index], 1
        if source.kind > SourceKind.CONSTANT:
            time_us = _add_listed(s, source, index, time_us)
        else:
            wanted = 1 if workload.open_sources > 1 else BLOCK - draws
            time_us = _add_generated(s, source, index, wanted)
        draws += wanted
        if time_us == NEVER:
            workload.open_sources -= 1
            time_us = tournament.unused_us(index)
        tournament.change(s.source_tree, s.source_tags, workload.source_count, index, time_us)


@compiled
def _draw_durations(s: State, first: int) -> None:
    """As `rng.draw_us` does, but a step at a time for the whole block, which lets the compiler vectorise the steps."""
    workload, count = s.workload, s.workload.count - first
    uniforms, exponentials, lognormals, spreads = 0, BLOCK, 2 * BLOCK, 3 * BLOCK
    for place in range(count):
        s.draws[uniforms + place] = draw(s.arrivals[first + place].key, Purpose.DURATION, 0)
    for place in range(count):
        s.draws[exponentials + place] = exponential(s.draws[uniforms + place])
    if workload.has_lognormals:
        for place in range(count):
            s.draws[lognormals + place] = draw(s.arrivals[first + place].key, Purpose.DURATION, 1)
            s.draws[spreads + place] = distribution_of(s, s.arrivals[first + place].type, Drawn.DURATION).spread
        for place in range(count):
            drawn = lognormal(s.draws[spreads + place], s.draws[exponentials + place], s.draws[lognormals + place])
            s.draws[lognormals + place] = drawn
    digest, shortest_us, longest_us = workload.digest, workload.shortest_us, workload.longest_us
    for place in range(count):
        arrival = s.arrivals[first + place]
        if arrival.duration_us == NONE:
            dist = distribution_of(s, arrival.type, Drawn.DURATION)
            scaled = s.draws[(lognormals if dist.kind == Dist.LOGNORMAL else exponentials) + place]
            arrival.duration_us = time_us_from(s, dist, s.draws[uniforms + place], scaled)
        shortest_us, longest_us = min(shortest_us, arrival.duration_us), max(longest_us, arrival.duration_us)
        digest = wrapped((digest + arrival.at_us) * _DIGEST_FACTOR + (arrival.duration_us ^ arrival.type << 44))
    workload.digest, workload.shortest_us, workload.longest_us = digest, shortest_us, longest_us


@compiled
def _add_block(s: State) -> None:
    """It may add fewer jobs than a block's, or none, since draws that a surge thins out count too."""
    first = s.workload.count
    _merge_sources(s)
    _draw_durations(s, first)
    s.arrivals[s.workload.count].at_us = NEVER


@compiled
def rewind(s: State) -> None:
    """Go back to before the replication's first job."""
    workload = s.workload
    workload.key = mixed(mixed(0, workload.seed + 1), workload.replication)
    workload.quota = workload.max_generated
    workload.open_sources = workload.count = workload.digest = workload.last_steady_us = workload.longest_us = 0
    workload.shortest_us = NEVER
    workload.cuts_listed = workload.cuts_generated = False
    workload.is_whole = True
    for index in range(workload.source_count):
        source = s.sources[index]
        source.key = mixed(workload.key, source.salt)
        source.index = source.bursts = source.cursor = source.in_burst = source.stretches_begun = 0
        source.position = 0.0
        source.stretch = source.first_stretch
        if source.kind > SourceKind.CONSTANT:
            time_us = _next_listed_us(s, source)
        else:
            draw_ahead(s, source, index * AHEAD)
            time_us = _next_generated_us(s, index, 0, workload.quota)
        workload.open_sources += time_us < NEVER
        s.source_tree[workload.source_count + index].time_us = (
            time_us if time_us < NEVER else tournament.unused_us(index)
        )
        s.source_tags[index] = index
    tournament.play_all(s.source_tree, s.source_tags, workload.source_count)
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
        if not workload.open_sources or workload.count - run.next_arrival >= BLOCK // 4:
            break
        _keep_from(s, run.next_arrival)
        run.next_arrival = 0
        _add_block(s)
    run.next_arrival_us = s.arrivals[run.next_arrival].at_us
    # The last row must stay until it is known when the job after it comes.
    return max(workload.count - run.next_arrival - 1, 0) if workload.open_sources else NEVER
