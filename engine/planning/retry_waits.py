"""A retry setting in the kernel's terms, and the waits that it gives."""

from dataclasses import dataclass
from functools import lru_cache

from engine.kernel.broker.backoff import wait_us
from engine.kernel.codes import NEVER, Curve
from engine.kernel.state.broker import Backoff
from engine.spec.policy import JobRules
from engine.spec.retry import JitterRange, Retry
from engine.spec.values import microseconds

_RANGE_OF_JITTER = {
    name: JitterRange.model_construct(low=low)
    for name, low in {"none": 1.0, "full": 0.0, "equal": 0.5, "decorrelated": 1.0}.items()
}


@dataclass(frozen=True)
class Wait:
    """The shortest and longest wait before one retry, in seconds."""

    retry: int
    low: float
    high: float


def backoff_row(retry: Retry) -> Backoff:
    jitter = retry.jitter
    spread = jitter if isinstance(jitter, JitterRange) else _RANGE_OF_JITTER[jitter]
    return Backoff(
        curve=Curve.named(retry.curve),
        base_us=microseconds(retry.base),
        cap_us=NEVER if retry.cap is None else microseconds(retry.cap),
        offset_us=microseconds(retry.offset),
        factor=retry.factor,
        power=retry.power,
        shift=retry.shift,
        delay_count=len(retry.delays),
        decorrelated=jitter == "decorrelated",
        low=spread.low,
        high=spread.high,
        add_us=microseconds(spread.add),
        add_per_retry_us=microseconds(spread.add_per_retry),
        round_us=microseconds(retry.round or 0),
    )


def retry_schedule(retry: Retry, most: int = 30) -> list[Wait]:
    """The waits of a job that keeps failing, up to `most` of them. `tick` can add up to its own length to each."""
    return list(_schedule(retry, most))


def retry_waits(rules: JobRules, most: int = 200) -> list[float]:
    """The mean wait before each retry of a job that keeps ending in an error."""
    retry, action, lease = rules.retry, rules.delivery.on.error, rules.delivery.lease
    waits = [(each.low + each.high + (retry.tick or 0)) / 2 for each in _schedule(retry, most)]
    if action == "retry":
        return waits
    return [lease if action == "lease" and isinstance(lease, int | float) else 0] * len(waits)


@lru_cache(maxsize=64)  # An export asks again for each queue and job type.
def _schedule(retry: Retry, most: int) -> list[Wait]:
    rule, unrounded = backoff_row(retry), backoff_row(retry)
    unrounded.round_us = 0
    delays = [microseconds(delay) for delay in retry.delays]
    count = most if retry.max_attempts == "unlimited" else min(most, retry.max_attempts - 1)
    waits = []
    longest_us = 0
    for number in range(1, count + 1):
        longest_us = wait_us(rule, delays, number, longest_us, 1.0)
        shortest_us = wait_us(rule, delays, number, 0, 0.0)
        if retry.round and not rule.decorrelated and shortest_us < longest_us < NEVER:
            # A draw stays below 1, so a top that is a whole multiple is never reached: 15 + 10u rounds to 24 at most.
            longest_us -= rule.round_us * (wait_us(unrounded, delays, number, 0, 1.0) == longest_us)
        waits.append(Wait(number, shortest_us / 1e6, longest_us / 1e6))
    return waits
