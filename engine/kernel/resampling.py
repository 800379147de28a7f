"""Plays a trace's stretches back to back. Each comes once in a pass, and each pass has a random order of its own."""

from engine.kernel.codes import NEVER, Purpose
from engine.kernel.jit import compiled
from engine.kernel.rng import key_for, mixed
from engine.kernel.state import State
from engine.kernel.state.workload import Source

_ROUNDS = 6
_MIN_HALF_BITS = 2  # With fewer, some orders would come far more often than others.


@compiled
def _shuffled(key: int, place: int, count: int) -> int:
    """A permutation that needs no table: a Feistel network, applied until the result is in range."""
    bits = _MIN_HALF_BITS
    while 1 << 2 * bits < count:
        bits += 1
    mask = (1 << bits) - 1
    while True:
        for number in range(_ROUNDS):
            low = place & mask
            place = low << bits | (place >> bits ^ mixed(key, low * _ROUNDS + number) & mask)
        if place < count:
            return place


@compiled
def next_us(s: State, source: Source) -> int:
    """When the source's next job arrives. Its `index` is moved to that job."""
    count = s.traced_stretches.length
    while not source.stretches_begun or source.index == s.traced_stretches[source.stretch].end:
        source.at_us = source.at_us + s.traced_stretches[source.stretch].length_us if source.stretches_begun else 0
        if source.at_us >= source.end_us:
            return NEVER
        source.bursts = source.stretches_begun // count
        order = key_for(source.key, Purpose.SHUFFLE, source.bursts)
        place = source.stretches_begun % count
        # The recording may have cut the last one off with a backlog, which would spill onto any that followed.
        source.stretch = place if place == count - 1 else _shuffled(order, place, count - 1)
        source.index = s.traced_stretches[source.stretch].first
        source.stretches_begun += 1
    time_us = source.at_us + s.trace[s.trace_order[source.index]].at_us - s.traced_stretches[source.stretch].start_us
    return time_us if time_us < source.end_us else NEVER
