"""The logarithm, exponential and cosine that random draws need, right to about 14 digits.

The C library's differ between machines in their last digit, and a loop that calls them cannot be vectorised. These are
plain series with no branch.
"""

import math

from engine.kernel.jit import float_bits, float_of_bits, inlined

_LN2 = math.log(2)
_ONE_BITS, _HALF_ROOT_BITS = float_bits(1.0), float_bits(math.sqrt(0.5))


@inlined
def log(x: float) -> float:
    """For x above 0. It is 2^k × m with m near 1, and log m is 2 atanh((m − 1) / (m + 1))."""
    k = float_bits(x) - _HALF_ROOT_BITS >> 52
    m = float_of_bits(float_bits(x) - (k << 52))
    f = (m - 1) / (m + 1)
    z = f * f
    zz = z * z
    odd = 2 / 3 + zz * (2 / 7 + zz * (2 / 11 + zz * (2 / 15)))
    even = 2 + zz * (2 / 5 + zz * (2 / 9 + zz * (2 / 13 + zz * (2 / 17))))
    return k * _LN2 + f * (even + z * odd)


@inlined
def exp(x: float) -> float:
    """For x from −700 to 700. It is 2^k × e^r with r near 0."""
    k = math.floor(x * (1 / _LN2) + 0.5)
    r = x - k * _LN2
    z = r * r
    odd = 1 + z * (1 / 6 + z * (1 / 120 + z * (1 / 5040 + z * (1 / 362880 + z * (1 / 39916800)))))
    even = 1 + z * (1 / 2 + z * (1 / 24 + z * (1 / 720 + z * (1 / 40320 + z * (1 / 3628800)))))
    return (even + r * odd) * float_of_bits(_ONE_BITS + (k << 52))


@inlined
def cos_of_turns(turns: float) -> float:
    """cos(2π × turns), for turns from 0 to 1, as the sine of an angle of at most a quarter turn."""
    angle = math.tau * (abs(turns - 0.5) - 0.25)
    z = angle * angle
    zz = z * z
    added = 1 + zz * (1 / 120 + zz * (1 / 362880 + zz * (1 / 6227020800 + zz * (1 / 355687428096000))))
    taken = 1 / 6 + zz * (1 / 5040 + zz * (1 / 39916800 + zz * (1 / 1307674368000 + zz * (1 / 121645100408832000))))
    return angle * (added - z * taken)
