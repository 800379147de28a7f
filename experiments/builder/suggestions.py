"""What to offer in the boxes that name something else in the form."""

from collections.abc import Iterable, Iterator

from engine.metrics import JOB_METRICS, METRICS
from experiments.builder.bound_controls import BoundControl
from experiments.builder.containers import NamedRows

MAX_SUGGESTIONS = 500
REQUIREMENTS = ["lost <= 0", "lost < 0.1%", "duplicates <= 0", "latency_p99 < 1m", "wait_p95 < 5s", "on_time >= 99%"]


def suggestions(entries: Iterable[BoundControl]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {key: [] for key in ("types", "pools", "dependencies", "queues", "keys")}
    for entry in entries:
        key = entry.control.key
        if key in ("job_types", "pools", "dependencies"):
            found[key.removeprefix("job_")] += _typed(entry, "name")
        if key == "job_types":
            found["queues"] += _typed(entry, "queue")
        elif key == "routes":
            found["queues"] += _typed(entry, "value")
        elif key == "scenario":
            found["keys"] += _keys(entry, "scenario")
        elif key == "policies" or entry.name == "shared":
            found["keys"] += ["policy.order", "policy.retry.curve", "policy.retry.jitter"]
            found["keys"] += _keys(entry.children[0] if key and entry.children else entry, "policy")
    by_type = [f"{name}.{metric.name}" for name in found["types"] for metric in JOB_METRICS]
    found |= {"metrics": [*METRICS, *(by_type if len(found["types"]) > 1 else ())], "requirements": REQUIREMENTS}
    return {key: list(dict.fromkeys(values))[:MAX_SUGGESTIONS] for key, values in found.items()}


def _typed(rows: BoundControl, key: str) -> list[str]:
    boxes = (row.parts[key] for row in rows.children)
    return [text for box in boxes if isinstance(text := box.value if box.is_set else box.control.default, str)]


def _keys(entry: BoundControl, key: str) -> Iterator[str]:
    """The keys that `vary` can take, at and inside `entry`."""
    entry = entry.chosen or entry
    if not entry.parts and entry.control.template in ("box", "choice"):
        yield key
    elif not isinstance(entry.control, NamedRows):
        for part, inner in entry.parts.items():
            if part not in ("name", "trace"):
                yield from _keys(inner, f"{key}.{part}")
