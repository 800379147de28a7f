"""The settings that differ among specs."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from engine.planning.key_values import show_setting
from engine.planning.scalers import with_defaults
from engine.spec.policy import Policy
from engine.spec.scenario import Pool
from engine.units import NOTHING

MAX_DIFFERENCES = 200
LONGEST_LIST = 12


@dataclass(frozen=True)
class Differences:
    rows: list[tuple[str, list[str]]]  # A key, and each spec's value.
    left_out: int


def settings_of(policy: Policy, scenario_pools: Sequence[Pool]) -> dict[str, Any]:
    """Every key as it takes effect. One autoscaler is a table however it is written, and several go by their pools."""
    pools = policy.pools or scenario_pools
    slots = {pool.name: pool.concurrency for pool in pools}
    scalers = {}
    for scale in policy.autoscalers:
        pool = scale.pool or pools[0].name
        scalers[pool] = with_defaults(scale, policy.platform, slots.get(pool, 1)).model_dump(mode="json")
    autoscale = scalers if len(scalers) > 1 else next(iter(scalers.values()), None)
    # A copy of a preset shows in the keys that rest on it.
    return policy.model_dump(mode="json", exclude={"preset_copies"}) | {"autoscale": autoscale}


def differences(specs: Sequence[Mapping[str, Any]], root: str = "") -> Differences:
    """`root` is where the specs stand in an experiment file, such as "policy.", which gives their keys units."""
    rows = list(_differing(specs, "", root))
    return Differences(rows[:MAX_DIFFERENCES], max(0, len(rows) - MAX_DIFFERENCES))


def _differing(nodes: Sequence[Any], key: str, root: str) -> Iterator[tuple[str, list[str]]]:
    if all(node == nodes[0] for node in nodes):
        return
    if key == "policies":
        nodes = _renamed_alike(nodes)
    tables = [_as_table(node, key) for node in nodes]
    present = [table for table in tables if table is not None]
    if len(present) < len(nodes):
        shown = [
            "present" if table is not None else _shown(node, root + key)
            for node, table in zip(nodes, tables, strict=True)
        ]
        # A policy that only one experiment has is one difference, not fifty.
        is_policy = key.startswith("policies.") and any({"name", "retry"} <= table.keys() for table in present)
        if is_policy or set(shown) - {"present", NOTHING}:
            yield key, shown
        if is_policy:
            return
    if key != "policies" and all(isinstance(node, list) for node in nodes):
        # Pools pick jobs in the order of their rows, and job types take fair turns in theirs.
        orders = [[name for name in table if all(name in other for other in present)] for table in present]
        if any(order != orders[0] for order in orders):
            yield f"{key} (order)", [show_values(order) for order in orders]
    for name in dict.fromkeys(name for table in present for name in table):
        yield from _differing([(table or {}).get(name) for table in tables], f"{key}.{name}".lstrip("."), root)


def _renamed_alike(lists: Sequence[list[dict[str, Any]]]) -> list[list[dict[str, Any]]]:
    """Policies whose names are not in every list are matched in their order, under a name such as "(old → new)"."""
    shared = set.intersection(*({policy["name"] for policy in policies} for policies in lists))
    others = [[policy["name"] for policy in policies if policy["name"] not in shared] for policies in lists]
    labels = [f"({' → '.join(names)})" for names in zip(*others, strict=False)]
    renamings = (dict(zip(names, labels, strict=False)) for names in others)
    return [
        [policy | {"name": renaming.get(policy["name"], policy["name"])} for policy in policies]
        for policies, renaming in zip(lists, renamings, strict=True)
    ]


def _as_table(node: Any, key: str) -> Mapping[str, Any] | None:
    if key.startswith("vary.") or (key == "scenario.trace" and isinstance(node, list)):
        return None
    if isinstance(node, list) and all(isinstance(row, dict) for row in node):
        # Rows go by name where they have one, so that adding a row does not make all the later ones differ.
        return {str(row.get("name", number)): row for number, row in enumerate(node)} if node else None
    return node if isinstance(node, dict) else None


def _shown(node: Any, key: str) -> str:
    if isinstance(node, list) or (isinstance(node, dict) and key.startswith("vary.")):
        return show_values(node)
    return show_setting(key if type(node) in (int, float) else "", node)


def show_values(values: list[Any] | dict[str, Any]) -> str:
    """A list, or a range of `vary`."""
    if isinstance(values, dict):
        return f"{show_setting('', values['from'])} to {show_setting('', values['to'])} in {values['steps']:,} steps"
    if len(values) > LONGEST_LIST:
        return f"{len(values):,} entries (digest {hashlib.sha256(to_json(values)).hexdigest()[:8]})"
    return ", ".join(show_setting("", value) for value in values) or NOTHING
