"""How long a retry waits. `rule` is a queue's row; the schedule preview passes the same fields."""

import math

from engine.kernel.codes import NEVER, Curve
from engine.kernel.jit import Row, Table, compiled


@compiled
def _power(base: float, exponent: float) -> float:
    # Far past the end of time already, and small enough to multiply on without overflow.
    if exponent * (base - 1) > 100 and exponent * math.log(base) > 100:
        return 1e43
    return math.pow(base, exponent)


@compiled
def _curve_us(rule: Row, delays: Table, retry: int) -> float:
    grown = float(rule.base_us)
    if rule.curve == Curve.LINEAR:
        grown *= retry
    elif rule.curve == Curve.EXPONENTIAL:
        grown *= _power(rule.factor, retry - 1.0)
    elif rule.curve == Curve.POLYNOMIAL:
        grown *= _power(max(retry - rule.shift, 0.0), rule.power)
    elif rule.curve == Curve.LIST:
        grown = float(delays[rule.first_delay + min(retry, rule.delay_count) - 1])
    capped: float = min(rule.offset_us + grown, float(rule.cap_us))
    return capped


@compiled
def wait_us(rule: Row, delays: Table, retry: int, previous_us: int, luck: float) -> int:
    """The wait before retry number `retry`, from 1, where `luck` is uniform from 0 to 1."""
    if rule.decorrelated:
        # Rounding down must not take the range below the base.
        reach = 3.0 * max(previous_us, rule.base_us) - rule.base_us
        wait = min(rule.base_us + luck * reach, float(rule.cap_us))
    else:
        curve = _curve_us(rule, delays, retry)
        spread = (rule.high - rule.low) * curve + rule.add_us + float(rule.add_per_retry_us) * retry
        wait = rule.low * curve + luck * spread
    whole = int(min(wait + 0.5, float(NEVER)))
    return whole - whole % rule.round_us if rule.round_us and whole < NEVER else whole
