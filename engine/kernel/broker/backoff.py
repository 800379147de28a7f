"""How long a retry waits. The preview of a retry schedule calls this too, uncompiled."""

import math

from engine.kernel.codes import NEVER, Curve
from engine.kernel.jit import inlined
from engine.kernel.state.broker import Backoff
from engine.kernel.state.fields import Table


@inlined
def _power(base: float, exponent: float) -> float:
    # Far past the end of time already, and small enough to multiply on without overflow.
    if exponent * (base - 1) > 100 and exponent * math.log(base) > 100:
        return 1e43
    return math.pow(base, exponent) if exponent else 1.0  # Most retries are first ones, and the call is slow.


@inlined
def _curve_us(rule: Backoff, delays: Table[int] | list[int], retry: int) -> float:
    grown = float(rule.base_us)
    if rule.curve == Curve.LINEAR:
        grown *= retry
    elif rule.curve == Curve.EXPONENTIAL:
        grown *= _power(rule.factor, retry - 1.0)
    elif rule.curve == Curve.POLYNOMIAL:
        grown *= _power(max(retry - rule.shift, 0.0), rule.power)
    elif rule.curve == Curve.LIST:
        grown = float(delays[rule.first_delay + min(retry, rule.delay_count) - 1])
    return min(rule.offset_us + grown, float(rule.cap_us))


@inlined
def wait_us(rule: Backoff, delays: Table[int] | list[int], retry: int, previous_us: int, uniform: float) -> int:
    """The wait before retry number `retry`, from 1, for a random draw `uniform` from 0 to 1."""
    if rule.decorrelated:
        # Rounding down must not take the range below the base.
        reach = 3.0 * max(previous_us, rule.base_us) - rule.base_us
        wait = min(rule.base_us + uniform * reach, float(rule.cap_us))
    else:
        curve = _curve_us(rule, delays, retry)
        spread = (rule.high - rule.low) * curve + rule.add_us + float(rule.add_per_retry_us) * retry
        wait = rule.low * curve + uniform * spread
    whole = int(min(wait + 0.5, float(NEVER)))
    return whole - whole % rule.round_us if rule.round_us and whole < NEVER else whole
