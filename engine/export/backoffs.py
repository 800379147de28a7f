"""What the targets ask of a policy's retries, and a curve as a formula in their languages."""

from functools import lru_cache
from typing import Any

from engine.export.text import number
from engine.planning.retry_waits import retry_schedule
from engine.spec.delivery import AdaptiveLease
from engine.spec.policy import QueueRules
from engine.spec.retry import BACKOFF_KEYS, JitterRange, Retry
from engine.spec.values import MAX_SECONDS

RETRIES_EXAMINED = 100
RETRIES_COMPARED = 1000
# A century stands for never. Durations in Go end at 292 years.
LONGEST_WAIT = 100 * 365 * 86_400
_RANGES = {"none": JitterRange(), "full": JitterRange(low=0), "equal": JitterRange(low=0.5)}


def plain_lease(rules: QueueRules) -> float | None:
    lease = rules.delivery.lease
    return lease.max if isinstance(lease, AdaptiveLease) else lease


def retry_after_errors(rules: QueueRules) -> Retry:
    """The backoff that is closest to what follows an error: attempts, curve, jitter and rounding alone."""
    retry, action = rules.retry, rules.delivery.on.error
    attempts = 1 if action == "dead" else retry.max_attempts
    if action != "retry" or attempts == 1:
        return Retry(max_attempts=attempts, curve="fixed", base=(action == "lease" and plain_lease(rules)) or 0)
    if retry.jitter == "decorrelated":
        # Its first wait averages twice the base, and so does this one's.
        return Retry(max_attempts=attempts, base=min(4 * retry.base, MAX_SECONDS), cap=retry.cap, jitter="full")
    return Retry(max_attempts=attempts).model_copy(update={key: getattr(retry, key) for key in BACKOFF_KEYS})


def retry_queue(rules: QueueRules) -> str | None:
    """Where an error's retries go, if there are any."""
    return rules.retry.queue if retry_after_errors(rules).max_attempts != 1 else None


def jitter_range(retry: Retry) -> JitterRange:
    return retry.jitter if isinstance(retry.jitter, JitterRange) else _RANGES[retry.jitter]


def curve_of(retry: Retry) -> list[float]:
    """The first waits before jitter and rounding: at least one."""
    attempts = retry.max_attempts if retry.max_attempts != 1 else 2
    bare = retry.model_copy(update={"jitter": "none", "round": None, "max_attempts": attempts})
    return [min(wait.low, MAX_SECONDS) for wait in retry_schedule(bare, RETRIES_EXAMINED)]


def mean_waits(retry: Retry) -> list[float]:
    waits = retry_schedule(retry, RETRIES_EXAMINED)
    return [min((wait.low + wait.high) / 2, MAX_SECONDS) for wait in waits] or [0]


def same_waits(first: Retry, second: Retry) -> bool:
    """Whether two settings give the same waits, however each is written."""
    if "decorrelated" in (first.jitter, second.jitter):
        return first.model_dump(include=BACKOFF_KEYS) == second.model_dump(include=BACKOFF_KEYS)
    most = RETRIES_COMPARED + len(first.delays)
    waits = [_waits(each.model_copy(update={"max_attempts": first.max_attempts}), most) for each in (first, second)]
    is_random = any(low < high for low, high in waits[0])
    same_draws = jitter_range(first) == jitter_range(second) and first.round == second.round
    return waits[0] == waits[1] and (same_draws or not is_random)


@lru_cache(maxsize=64)
def _waits(retry: Retry, most: int) -> list[tuple[float, float]]:
    return [(min(wait.low, LONGEST_WAIT), min(wait.high, LONGEST_WAIT)) for wait in retry_schedule(retry, most)]


def curve_data(retry: Retry) -> dict[str, Any]:
    """Only the keys that its curve reads."""
    own = {"exponential": {"base", "factor"}, "polynomial": {"base", "power", "shift"}, "list": {"delays"}}
    return retry.model_dump(include={"curve", "cap", "offset"} | own.get(retry.curve, {"base"}))


def formula(retry: Retry, smaller: str) -> str:
    """The curve's seconds for retry `n`, in Ruby or JavaScript. `smaller` formats the lesser of two values."""
    base = number(retry.base)
    shifted = f"(n {'-' if retry.shift > 0 else '+'} {number(abs(retry.shift))})" if retry.shift else "n"
    if retry.shift > 1:
        shifted = f"(n - {smaller.format('n', number(retry.shift))})"
    grown = {
        "fixed": base,
        "linear": f"{base} * n",
        "exponential": f"{base} * {float(retry.factor)!r} ** (n - 1)" if retry.base else "0",
        "polynomial": f"{base} * {shifted} ** {number(retry.power)}",
        "list": f"[{', '.join(map(number, retry.delays))}][{smaller.format('n', len(retry.delays))} - 1]",
    }[retry.curve]
    grown = f"{number(retry.offset)} + {grown}" if retry.offset else grown
    # A curve that grows without end must still give a finite number.
    cap = MAX_SECONDS if retry.cap is None and max(curve_of(retry)) >= MAX_SECONDS else retry.cap
    return grown if cap is None else smaller.format(grown, number(cap))
