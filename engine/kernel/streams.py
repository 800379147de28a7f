"""When the bursts of a generated source arrive. They are drawn several at a time, into the source's `s.upcoming`."""

import math

from engine.kernel.codes import NEVER, Purpose, SourceKind
from engine.kernel.jit import compiled
from engine.kernel.rng import draw, exponential, key_in, whole_us
from engine.kernel.state import State
from engine.kernel.state.workload import Source

AHEAD = 32
# In place of a time: the burst would come after `until`. A burst that a surge thins out has its time's bits flipped.
CUT_SHORT = NEVER + 1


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
def _draw_positions(s: State, source: Source) -> None:
    """Into `s.draws`, in mean gaps since the source began."""
    if source.kind == SourceKind.CONSTANT:
        for ahead in range(AHEAD):
            s.draws[ahead] = source.bursts + ahead
        return
    for ahead in range(AHEAD):
        s.draws[ahead] = draw(key_in(source, (source.bursts + ahead) * source.burst), Purpose.ARRIVAL, 0)
    for ahead in range(AHEAD):
        s.draws[ahead] = exponential(s.draws[ahead])
    position = source.position
    for ahead in range(AHEAD):
        position += s.draws[ahead]
        s.draws[ahead] = position
    source.position = position


@compiled
def _time_us(s: State, source: Source, burst: int, position: float) -> int:
    workload = s.workload
    while True:
        stretch = s.stretches[source.stretch]
        exact_us = stretch.origin_us + position * stretch.gap_us
        if source.part_count:
            exact_us = _clock_time_us(s, source, exact_us)
        time_us = max(whole_us(exact_us), stretch.start_us)
        if time_us >= workload.duration_us or time_us > workload.until_us:
            return CUT_SHORT if time_us < workload.duration_us else NEVER
        if time_us < stretch.end_us:
            break
        source.stretch += 1
    if stretch.kept == 1:
        return time_us
    if source.kind == SourceKind.POISSON:
        is_kept = draw(key_in(source, burst * source.burst), Purpose.THINNING, 0) < stretch.kept
    else:
        is_kept = math.ceil((position + 1) * stretch.kept) > math.ceil(position * stretch.kept)
    return time_us if is_kept else ~time_us


@compiled
def draw_ahead(s: State, source: Source, first: int) -> None:
    _draw_positions(s, source)
    stretch, workload = s.stretches[source.stretch], s.workload
    for ahead in range(AHEAD):
        s.upcoming[first + ahead] = max(whole_us(stretch.origin_us + s.draws[ahead] * stretch.gap_us), stretch.start_us)
    # That is all, unless a profile, a surge or the end of the arrivals has a say.
    last_us = min(min(stretch.end_us, workload.duration_us) - 1, workload.until_us)
    if source.part_count or stretch.kept != 1 or s.upcoming[first + AHEAD - 1] > last_us:
        for ahead in range(AHEAD):
            s.upcoming[first + ahead] = _time_us(s, source, source.bursts + ahead, s.draws[ahead])
    source.bursts += AHEAD
