"""The nearest policy that a target can express."""

from typing import Any

from engine.export.target import Data, Target
from engine.presets import preset
from engine.spec.parsing import parse, to_data
from engine.spec.policy import Policy, QueueRules


def nearest_policy(policy: Policy, target: Target, longest_delay: float) -> Policy:
    """It is written out with no preset, so that its keys say all there is to know."""
    fitted = target.fit([policy, *map(policy.rules_for, policy.queues)], longest_delay)
    shared, *own = (parse(QueueRules, rules).model_dump(mode="json") for rules in fitted)
    data = _changes(QueueRules().model_dump(mode="json"), shared) | {
        "name": f"{policy.name[:100]} on {preset(target.name).title}",
        "queues": {queue: _changes(shared, rules) for queue, rules in zip(policy.queues, own, strict=True)},
        "weights": target.fit_weights(policy.weights),
        "routes": policy.routes,
        "pools": [to_data(pool) for pool in policy.pools or ()],
    }
    return parse(Policy, {key: value for key, value in data.items() if value not in ({}, [])})


def _changes(before: Data, after: Data) -> Data:
    changed: dict[str, Any] = {key: value for key, value in after.items() if value != before[key]}
    # A queue's jitter range replaces the policy's whole.
    return changed | {
        key: _changes(before[key], value)
        for key, value in changed.items()
        if isinstance(value, dict) and isinstance(before[key], dict) and key != "jitter"
    }
