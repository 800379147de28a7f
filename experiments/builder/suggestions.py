"""What to offer in the boxes that name something else in the form."""

from collections.abc import Iterable, Iterator

from engine.metrics import JOB_METRICS, METRICS
from experiments.builder.bound_controls import BoundControl
from experiments.builder.containers import NamedRows

MAX_SUGGESTIONS = 500
REQUIREMENTS = [
    *("lost <= 0", "lost < 0.1%", "duplicates <= 0", "latency_p99 < 1m", "wait_p95 < 5s", "on_time >= 99%"),
    *("wait_p95 < 60s in every 5m", "lost < 1% in every 1h"),
]
# Each is offered once the form sets that key.
REQUIREMENTS_WITH = {
    "then": ["workflows_lost < 1%", "workflow_latency_p95 < 5m"],
    "keys": ["out_of_order <= 0"],
    "price": ["cost < 50"],
}


def suggestions(entries: Iterable[BoundControl]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {key: [] for key in ("types", "pools", "dependencies", "queues", "keys")}
    requirements = [*REQUIREMENTS]
    for entry in entries:
        key = entry.control.key
        requirements += REQUIREMENTS_WITH.get(key, []) if entry.is_set else []
        if key in ("job_types", "pools", "dependencies"):
            found[key.removeprefix("job_")] += _typed(entry, "name")
        if key == "job_types":
            found["queues"] += _typed(entry, "queue")
        elif key == "routes":
            found["queues"] += _typed(entry, "value")
        elif key == "retry" and isinstance(queue := entry.parts["queue"].value, str):
            found["queues"].append(queue)
        elif key == "scenario":
            found["keys"] += _keys(entry, "scenario")
        elif key == "policies" or entry.name == "shared":
            found["keys"] += ["policy.order", "policy.retry.curve", "policy.retry.jitter"]
            found["keys"] += _keys(entry.children[0] if key and entry.children else entry, "policy")
    by_type = [f"{name}.{metric.name}" for name in found["types"] for metric in JOB_METRICS]
    found |= {"metrics": [*METRICS, *(by_type if len(found["types"]) > 1 else ())], "requirements": requirements}
    return {key: list(dict.fromkeys(values))[:MAX_SUGGESTIONS] for key, values in found.items()}


def _typed(rows: BoundControl, key: str) -> list[str]:
    boxes = (row.parts[key] for row in rows.children)
    return [text for box in boxes if isinstance(text := box.value if box.is_set else box.control.default, str)]


def _keys(entry: BoundControl, key: str, only_set: bool = False) -> Iterator[str]:
    """The keys that `vary` can take, at and inside `entry`. An override has too many to offer those that are empty."""
    entry = entry.chosen or entry
    if not entry.parts and entry.control.template in ("box", "choice"):
        yield key
    is_named = isinstance(entry.control, NamedRows)
    for part, inner in entry.parts.items():
        if (is_named or part not in ("name", "trace", "preset_copies")) and (inner.is_set or not only_set):
            yield from _keys(inner, f"{key}.{part}", only_set or is_named)
