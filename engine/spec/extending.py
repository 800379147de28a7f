"""A policy that `extends` another is written as its differences. It is filled in as the file is read."""

from typing import Any

from engine.spec.errors import FieldError, unknown
from engine.spec.retry import BACKOFF_KEYS

Data = dict[str, Any]

_WHOLE = ("jitter", "lease", "weights")  # Tables that mean nothing in parts.


def extended(policies: Any) -> Any:
    if not isinstance(policies, list | tuple):
        return policies
    found: list[Any] = []
    earlier: dict[str, Data] = {}
    for index, policy in enumerate(policies):
        if isinstance(policy, dict):
            if "extends" in policy:
                if not isinstance(name := policy["extends"], str) or name not in earlier:
                    raise FieldError((index, "extends"), unknown("earlier policy", str(name), earlier))
                policy = _changed(earlier[name], {key: value for key, value in policy.items() if key != "extends"})
            earlier[str(policy.get("name", "default"))] = policy
        found.append(policy)
    return found


def _changed(base: Data, changes: Data) -> Data:
    """What is set for the whole policy also replaces the values that the other gave single queues and types."""
    general = {key: value for key, value in changes.items() if key not in ("queues", "types")}
    kept = {key: value for key, value in base.items() if key != "name"}
    for table in ("queues", "types"):
        if isinstance(rows := kept.get(table), dict):
            kept[table] = {name: rest for name, row in rows.items() if (rest := _without(row, general))}
    merged: Data = _merged(kept, changes)
    return merged


def _replaced_keys(changes: Data) -> set[str]:
    """A new curve is a whole backoff: it takes no cap or jitter from the old one."""
    whole = {key for key, value in changes.items() if key in _WHOLE or not isinstance(value, dict)}
    return whole | BACKOFF_KEYS if "curve" in changes else whole


def _without(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return base
    replaced = _replaced_keys(changes)
    kept = {key: _without(value, changes.get(key)) for key, value in base.items() if key not in replaced}
    return {key: value for key, value in kept.items() if value != {}}


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    replaced = _replaced_keys(changes)
    kept = {key: value for key, value in base.items() if key not in replaced}
    return kept | {key: _merged(kept.get(key), value) for key, value in changes.items()}
