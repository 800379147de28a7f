"""The settings that differ among specs."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from engine.units import NOTHING
from experiments.results.values import show_setting

MOST_DIFFERENCES = 200
LONGEST_LIST = 12


@dataclass(frozen=True)
class Differences:
    rows: list[tuple[str, list[str]]]  # A key, and each spec's value.
    left_out: int


def differences(specs: Sequence[Mapping[str, Any]], root: str = "") -> Differences:
    """`root` is where the specs stand in an experiment file, such as "policy.", which gives their keys units."""
    flat = [dict(_flattened(spec, "", root)) for spec in specs]
    rows = [
        (key, values)
        for key in dict.fromkeys(key for each in flat for key in each)
        if len(set(values := [each.get(key, NOTHING) for each in flat])) > 1
    ]
    return Differences(rows[:MOST_DIFFERENCES], max(0, len(rows) - MOST_DIFFERENCES))


def _flattened(node: Any, key: str, root: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, dict):
        for name, inner in node.items():
            yield from _flattened(inner, f"{key}.{name}" if key else name, root)
    elif not isinstance(node, list):
        yield key, show_setting(root + key, node) if isinstance(node, float) else show_setting("", node)
    elif key.startswith("vary.") or not all(isinstance(row, dict) for row in node) or key.endswith(".trace"):
        yield key, _summary(node)
    else:
        # Rows go by name where they have one, so that adding a row does not make all the later ones differ.
        for number, row in enumerate(node):
            yield from _flattened(row, f"{key}.{row.get('name', number)}", root)


def _summary(values: list[Any]) -> str:
    if len(values) > LONGEST_LIST:
        return f"{len(values):,} entries (digest {hashlib.sha256(to_json(values)).hexdigest()[:8]})"
    return ", ".join(show_setting("", value) for value in values) or NOTHING
