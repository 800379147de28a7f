"""A policy that `extends` another is written as its differences. It is filled in as the file is read."""

from typing import Any

from engine.spec.errors import FieldError, unknown
from engine.spec.parsing import to_data
from engine.spec.policy import Policy
from engine.spec.retry import BACKOFF_KEYS

Data = dict[str, Any]

_WHOLE = ("jitter", "lease")  # Tables that mean nothing in parts.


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
                base, changes = earlier[name], {key: value for key, value in policy.items() if key != "extends"}
                policy = _changed(base, changes)
                if (old := _rows(base.get("autoscale"))) and (new := _rows(changes.get("autoscale"))):
                    scalers = _scalers(old, new, index)
                    is_table = len(scalers) == 1 and isinstance(base["autoscale"], dict)
                    policy["autoscale"] = scalers[0] if is_table else scalers
            earlier[str(policy.get("name", "default"))] = policy
        elif isinstance(policy, Policy):
            earlier[policy.name] = to_data(policy)
        found.append(policy)
    return found


def _rows(autoscale: Any) -> list[Data]:
    rows = list(autoscale) if isinstance(autoscale, list | tuple) else [autoscale]
    return rows if all(isinstance(row, dict) for row in rows) else []


def _scalers(old: list[Data], new: list[Data], index: int) -> list[Data]:
    """Each changes that of its pool, which it need not name if there is only one. A new `like` is a whole scaler."""
    rows, unchanged = list(old), dict(enumerate(old))
    for row in new:
        if "pool" not in row and len(old) > 1:
            raise FieldError((index, "autoscale", "pool"), "is required, since the other policy scales several pools")
        pool = row.get("pool", old[0].get("pool"))
        place = next((place for place, each in unchanged.items() if each.get("pool") == pool), None)
        if place is None:
            rows.append(row)
        elif "like" in row and row["like"] != unchanged[place].get("like"):
            rows[place] = {key: value for key, value in unchanged.pop(place).items() if key == "pool"} | row
        else:
            rows[place] = unchanged.pop(place) | row
    return rows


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
    whole |= {"weights"} if changes.get("weights") == {} else set()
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
