"""Counts of times in 1,024 bins to each doubling, so that any time in a bin is within 0.1% of any other."""

from engine.kernel.codes import NEVER
from engine.kernel.jit import compiled, float_bits, inlined

BITS = 10
_SHIFT = 52 - BITS
_FIRST = float_bits(1.0) >> _SHIFT
# Bin 0 is for a time of 0.
BINS = (float_bits(float(NEVER)) >> _SHIFT) - _FIRST + 2


@inlined
def bin_of(time_us: int) -> int:
    return max((float_bits(float(time_us)) >> _SHIFT) - _FIRST + 1, 0)


@compiled
def time_in(index: int, bins: int) -> int:
    """The roundest time in so many bins. A constant duration of 2.5 s then reads as 2.5 s, and not as 2.501."""
    if index == 0:
        return 0
    doublings, mantissa = index - 1 >> BITS, (1 << BITS) + (index - 1 & (1 << BITS) - 1)
    if doublings <= BITS:
        first, last = mantissa >> BITS - doublings, mantissa + bins - 1 >> BITS - doublings
    else:
        first, last = mantissa << doublings - BITS, (mantissa + bins << doublings - BITS) - 1
    unit = 1
    while last // unit // 10 * 10 * unit >= first:
        unit *= 10
    middle = (first + last) // 2 // unit * unit
    return middle if middle >= first else middle + unit
