"""Where two policies behave differently. A key that has no effect, such as a fixed curve's factor, is no difference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from engine.explain.advice.idle_policy import needs_of_workers
from engine.explain.describe import describe_backoff
from engine.export.backoffs import same_waits
from engine.export.fleet import Fleet
from engine.export.target import Target
from engine.export.text import quoted, shown
from engine.spec.layering import dotted
from engine.spec.policy import Policy, QueueRules
from engine.spec.retry import BACKOFF_KEYS, Retry
from engine.units import show_rate

_TIMES = (
    "timeout",
    "rate_limit_stall",
    "timeout_restart",
    "tick",
    "lease",
    "heartbeat",
    "renew_for",
    "sweep",
    "poll",
    "eject_for",
    "ttl",
    "window",
    "fail_after",
)
_USUAL = dict(dotted(QueueRules().model_dump()))
_NO_SUCH_SETTING = "It has no such setting."
_QUEUE_ONLY = "It has no such setting for one job type."
_COMMON_REASONS = {
    "autoscale": "Workers are scaled from outside, so export to keda or hpa too. Without a scaler, the pool needs "
    "its largest size.",
    "platform.*": "That is how it works, and no setting changes it.",
    "retry.obey_retry_after": "Only the job's own code can read a Retry-After, and choose its wait by it.",
    "retry.requeue_at": "It chooses where a retry rejoins its queue.",
    "delivery.requeue_at": "It chooses where a returned job rejoins its queue.",
}


@dataclass(frozen=True)
class Gap:
    key: str
    wanted: str
    exported: str
    reason: str

    def __str__(self) -> str:
        return f"{self.key}: {self.wanted} becomes {self.exported}. {self.reason}"


def gaps_between(fleet: Fleet, nearest: Policy, target: Target) -> list[Gap]:
    """A queue's or a job type's gap is left out if it only repeats the policy's, or its queue's."""
    policy = fleet.policy
    shared = list(rule_gaps(policy, nearest, target))
    gaps = shared + policy_gaps(fleet, nearest, target)
    of_queue: dict[str, list[Gap]] = {}
    for queue, job_type, _ in fleet.sections_of(nearest):
        own = list(rule_gaps(policy.rules_for(queue, job_type), nearest.rules_for(queue, job_type), target))
        if job_type is None:
            of_queue[queue] = own
            gaps += [replace(gap, key=f"queues.{quoted(queue)}.{gap.key}") for gap in own if gap not in shared]
        else:
            own = type_gaps([gap for gap in own if gap not in of_queue[queue]], fleet, queue, job_type, target)
            gaps += [replace(gap, key=f"types.{quoted(job_type)}.{gap.key}") for gap in own]
    return gaps


def policy_gaps(fleet: Fleet, nearest: Policy, target: Target) -> list[Gap]:
    """In the keys that no queue can have of its own."""
    wanted, exported = _of_whole_policy(fleet.policy, fleet), _of_whole_policy(nearest, fleet)
    return [_gap(key, value, exported[key], target) for key, value in wanted.items() if value != exported[key]]


def type_gaps(gaps: list[Gap], fleet: Fleet, queue: str, job_type: str, target: Target) -> list[Gap]:
    def is_own(key: str) -> bool:
        return f"{key}.".startswith(tuple(f"{each}." for each in target.type_keys))

    limits = fleet.policy.rules_for(queue, job_type).limits
    if fleet.has_own_limit(job_type) and (limits.rate or limits.concurrency):
        gaps = [gap for gap in gaps if gap.key != "limits.by_type"]
        # Even with its queue's figures, a limit of its own is a second allowance.
        if not is_own("limits.rate") and not any(gap.key.startswith("limits.") for gap in gaps):
            gaps.append(Gap("limits", "an allowance of its own", "a share of its queue's", _QUEUE_ONLY))
    return [gap if is_own(gap.key) else replace(gap, reason=_QUEUE_ONLY) for gap in gaps]


def _of_whole_policy(policy: Policy, fleet: Fleet) -> dict[str, Any]:
    wanted = fleet.policy
    platform = dict(dotted({"platform": dict(policy.platform)}))
    idle = {
        "platform.queue_choice": bool(wanted.weights) or len(fleet.queues) == 1,
        "platform.recycles": not any(pool.recycle_after for pool in fleet.pools),
        "platform.queue_length": not wanted.autoscalers,
    }
    rules = [wanted.rules_for(queue, job_type) for queue, job_type, _ in fleet.sections]
    needs = needs_of_workers(wanted.platform, rules, fleet.may_have_second_worker)
    idle |= {f"platform.{key}": True for key, is_met, _ in needs if not is_met}
    scalers = [each.model_dump(exclude_defaults=True) for each in policy.autoscalers]
    keys = {"weights": policy.weights, "breaker": policy.breaker, "autoscale": scalers or None}
    return keys | {key: value for key, value in platform.items() if not idle.get(key)}


def rule_gaps(rules: QueueRules, nearest: QueueRules, target: Target) -> Iterator[Gap]:
    wanted, exported = _in_effect(rules), _in_effect(nearest)
    for key, value in wanted.items():
        if key not in exported:
            # It went with the setting that it depends on, which has a gap of its own.
            if key == "retry" or value != _USUAL[key]:
                yield _gap(key, value, None, target)
        elif not (same_waits(value, exported[key]) if key == "retry" else value == exported[key]):
            yield _gap(key, value, exported[key], target)


def _in_effect(rules: QueueRules) -> dict[str, Any]:
    """The keys that can change a run, each with its meaning spelled out. "retry" stands for all that sets the waits."""
    retry, delivery, limits = rules.retry, rules.delivery, rules.limits
    keys: dict[str, Any] = {key: getattr(rules, key) for key in QueueRules.model_fields.keys() - {"delivery", "limits"}}
    keys = dict(sorted(keys.items()))
    keys |= dotted({"retry": {key: value for key, value in retry if key not in BACKOFF_KEYS}, "limits": dict(limits)})
    keys |= dotted({"delivery": dict(delivery) | {"on": dict(delivery.on)}})
    if rules.unique and not (rules.unique.until or rules.unique.ttl):
        keys["unique"] = rules.unique.model_copy(update={"until": "end"})
    has_lease = delivery.lease is not None
    if delivery.on.crash is None or (delivery.on.crash == "abandon" and has_lease):
        keys["delivery.on.crash"] = "lease" if has_lease else "requeue"
    is_unlimited = limits.rate is None and limits.concurrency is None
    never_waits = not rules.backs_off or (retry.max_attempts == 1 and delivery.max_redeliveries is None)
    idle_when = {
        "delivery.on.timeout": rules.timeout is None,
        "delivery.on.expiry delivery.heartbeat delivery.sweep delivery.late_ack": not has_lease,
        "delivery.renew_for": not (has_lease and delivery.heartbeat),
        "delivery.release": not delivery.prefetch and retry.waits_in != "worker",
        "delivery.poll_when_busy": not delivery.poll,
        "delivery.eject_for": delivery.eject_after is None,
        "limits.burst": limits.rate is None or limits.window is not None,
        "limits.window": limits.rate is None,
        "limits.window_start": limits.rate is None or limits.window is None,
        "limits.per limits.throttled": is_unlimited,
        "limits.by_type": is_unlimited or limits.per != "worker",
        "limits.fail_after limits.retry_for": is_unlimited or limits.throttled == "wait",
        "retry retry.tick retry.queue retry.requeue_at retry.obey_retry_after": never_waits,
    }
    idle = {key for names, is_idle in idle_when.items() if is_idle for key in names.split()}
    return {key: value for key, value in keys.items() if key not in idle}


def _gap(key: str, wanted: Any, exported: Any, target: Target) -> Gap:
    reasons = _COMMON_REASONS | target.reasons
    reason = reasons.get(key) or reasons.get(f"{key.rpartition('.')[0]}.*", _NO_SUCH_SETTING)
    return Gap(key, _shown(key, wanted), _shown(key, exported), reason)


def _shown(key: str, value: Any) -> str:
    if isinstance(value, Retry):
        return describe_backoff(value) + (f", rounded down to {value.round:g} s" if value.round else "")
    if key == "limits.rate" and value:
        return show_rate(value)
    if key == "delivery.max_redeliveries" and value is None:
        return "counted as attempts"
    return shown(value) + " s" * (isinstance(value, int | float) and key.endswith(_TIMES))
