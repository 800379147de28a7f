"""Random draws, addressed by what they are for, so that no draw depends on which others were made."""

import math

from engine.kernel.codes import NEVER, Dist
from engine.kernel.jit import Row, State, compiled, inlined, wrapped

# The constants of SplitMix64, as signed integers.
_STEP = wrapped(0x9E3779B97F4A7C15)
_FIRST = wrapped(0xBF58476D1CE4E5B9)
_SECOND = wrapped(0x94D049BB133111EB)
_JOB_STEP = wrapped(0xD1B54A32D192ED03)
_PURPOSES = 16


@inlined
def mixed(key: int, offset: int) -> int:
    """A new key, unrelated to `key` and to that of any other offset."""
    bits = wrapped(key + offset * _STEP)
    bits = wrapped((bits ^ (bits >> 30 & 0x3FFFFFFFF)) * _FIRST)
    bits = wrapped((bits ^ (bits >> 27 & 0x1FFFFFFFFF)) * _SECOND)
    return bits ^ (bits >> 31 & 0x1FFFFFFFF)


@inlined
def draw(key: int, purpose: int, attempt: int) -> float:
    """Uniform from 0 up to, but not including, 1."""
    return (mixed(key, 1 + purpose + attempt * _PURPOSES) >> 11 & 0x1FFFFFFFFFFFFF) * 2.0**-53


@inlined
def happens(chance: float, key: int, purpose: int, attempt: int) -> bool:
    return chance > 0 and draw(key, purpose, attempt) < chance


@inlined
def key_in(source: Row, index: int) -> int:
    """The key of a source's job. Every draw mixes it, so it need only be distinct."""
    return wrapped(source.key + index * _JOB_STEP)


@inlined
def job_key(s: State, job: int) -> int:
    arrival = s.arrivals[job]
    return key_in(s.sources[arrival.source], arrival.index)


@inlined
def whole_us(time_us: float) -> int:
    return int(min(time_us + 0.5, float(NEVER)))


@inlined
def draw_us(s: State, dist: Row, key: int, purpose: int) -> int:
    """A time from a distribution."""
    if dist.kind == Dist.CONSTANT:
        return whole_us(dist.scale_us)
    luck = draw(key, purpose, 0)
    if dist.kind == Dist.EXPONENTIAL:
        return whole_us(-dist.scale_us * math.log(1 - luck))
    if dist.kind == Dist.UNIFORM:
        return whole_us(dist.scale_us + luck * dist.spread)
    return whole_us(_shaped_us(s, dist, luck, draw(key, purpose, 1)))


@compiled
def _shaped_us(s: State, dist: Row, luck: float, more_luck: float) -> float:
    if dist.kind == Dist.EMPIRICAL:
        return float(s.empirical[dist.first_value + int(luck * dist.value_count)])
    if dist.kind == Dist.LOGNORMAL:
        logarithm = dist.spread * math.sqrt(-2 * math.log(1 - luck)) * math.cos(math.tau * more_luck)
    else:
        logarithm = -math.log(1 - luck * dist.mass) / dist.spread
    scale_us: float = dist.scale_us
    return scale_us * math.exp(min(logarithm, 100.0))
