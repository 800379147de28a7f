"""Where two policies behave differently. A key that has no effect, such as a fixed curve's factor, is no difference."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from engine.explain.describe import describe_backoff
from engine.export.backoffs import LONGEST_WAIT, jitter_range
from engine.export.target import Target, quoted
from engine.planning.cells import show_value
from engine.planning.retry_waits import retry_schedule
from engine.spec.layering import dotted
from engine.spec.policy import Policy, QueueRules
from engine.spec.retry import BACKOFF_KEYS, Retry
from engine.spec.values import Spec

RETRIES_COMPARED = 1000
_TIMES = ("timeout", "tick", "lease", "heartbeat", "poll", "eject_for", "ttl")
_USUAL = dict(dotted(QueueRules().model_dump()))
_NO_SUCH_SETTING = "It has no such setting."


@dataclass(frozen=True)
class Gap:
    key: str
    wanted: str
    exported: str
    reason: str

    def __str__(self) -> str:
        return f"{self.key}: {self.wanted} becomes {self.exported}. {self.reason}"


def gaps_between(policy: Policy, nearest: Policy, target: Target) -> list[Gap]:
    shared = list(_rule_gaps(policy, nearest, target))
    gaps = shared + [
        _gap(key, getattr(policy, key), getattr(nearest, key), target)
        for key in ("weights", "breaker", "autoscale")
        if getattr(policy, key) != getattr(nearest, key)
    ]
    for queue in policy.queues:
        own = [
            gap for gap in _rule_gaps(policy.rules_for(queue), nearest.rules_for(queue), target) if gap not in shared
        ]
        gaps += [Gap(f"queues.{quoted(queue)}.{gap.key}", gap.wanted, gap.exported, gap.reason) for gap in own]
    return gaps


def _rule_gaps(rules: QueueRules, nearest: QueueRules, target: Target) -> Iterator[Gap]:
    wanted, exported = _in_effect(rules), _in_effect(nearest)
    for key, value in wanted.items():
        if key not in exported:
            # It went with the setting that it depends on, which has a gap of its own.
            if key == "retry" or value != _USUAL[key]:
                yield _gap(key, value, None, target)
        elif not (_same_waits(value, exported[key]) if key == "retry" else value == exported[key]):
            yield _gap(key, value, exported[key], target)


def _in_effect(rules: QueueRules) -> dict[str, Any]:
    """The keys that can change a run, each with its meaning spelled out. "retry" stands for all that sets the waits."""
    retry, delivery, limits = rules.retry, rules.delivery, rules.limits
    keys: dict[str, Any] = {"order": rules.order, "timeout": rules.timeout, "retry": retry, "batch": rules.batch}
    keys |= dotted({"retry": {key: value for key, value in retry if key not in BACKOFF_KEYS}, "limits": dict(limits)})
    keys |= dotted({"delivery": dict(delivery) | {"on": dict(delivery.on)}})
    has_lease = delivery.lease is not None
    keys["delivery.on.crash"] = delivery.on.crash or ("lease" if has_lease else "requeue")
    idle = {
        "delivery.on.timeout": rules.timeout is None,
        "delivery.on.expiry": not has_lease,
        "delivery.heartbeat": not has_lease,
        "delivery.eject_for": delivery.eject_after is None,
        "limits.burst": limits.rate is None,
        "limits.throttled": limits.rate is None and limits.concurrency is None,
    }
    never_waits = not rules.backs_off or (retry.max_attempts == 1 and delivery.max_redeliveries is None)
    idle |= dict.fromkeys(("retry", "retry.tick"), never_waits)
    return {key: value for key, value in keys.items() if not idle.get(key)}


def _same_waits(first: Retry, second: Retry) -> bool:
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


def _gap(key: str, wanted: Any, exported: Any, target: Target) -> Gap:
    table = key.rpartition(".")[0]
    reason = target.reasons.get(key) or target.reasons.get(f"{table}.*", _NO_SUCH_SETTING)
    return Gap(key, _shown(key, wanted), _shown(key, exported), reason)


def _shown(key: str, value: Any) -> str:
    if isinstance(value, Retry):
        return describe_backoff(value) + (f", rounded down to {value.round:g} s" if value.round else "")
    if isinstance(value, Spec):
        value = value.model_dump(exclude_none=True)
    if value is None or value == {}:
        return "none"
    if isinstance(value, dict):
        pairs = (f"{k if k.isidentifier() else quoted(k)} = {_shown('', inner)}" for k, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, str):
        return quoted(value)
    return show_value(value) + " s" * key.endswith(_TIMES)
