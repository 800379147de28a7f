"""A system's present workers and settings, in words and under its own names for them."""

from typing import NamedTuple

import engine
from engine.explain.describe import describe_waiting
from engine.presets import preset
from engine.spec.policy import QueueRules
from engine.units import show_number, show_time

MAX_POOLS = 5


class Setting(NamedTuple):
    label: str
    value: str
    term: str


def settings_of(experiment: engine.Experiment) -> list[Setting]:
    """Those that every job has, unless its type or queue has its own."""
    today = experiment.policies[0]
    terms, pools = preset(today.preset).terms if today.preset else {}, experiment.scenario.pools
    rows = []
    for pool in pools[:MAX_POOLS]:
        of = f" of {pool.name}" * (len(pools) > 1)
        rows.append((f"Workers{of}", show_number(pool.workers), "workers"))
        rows.append((f"Concurrency{of}", show_number(pool.concurrency), "concurrency"))
    return [Setting(label, value, terms.get(key, "")) for label, value, key in (*rows, *_of_rules(today))]


def _of_rules(rules: QueueRules) -> list[tuple[str, str, str]]:
    lease, waiting = rules.delivery.lease, describe_waiting(rules) if rules.retry.max_attempts != 1 else ""
    return [
        ("Attempts", str(rules.retry.max_attempts), "retry.max_attempts"),
        *[("Retry waits", waiting.removeprefix("waiting "), "retry.base")] * bool(waiting),
        ("Timeout", show_time(rules.timeout) if rules.timeout else "none", "timeout"),
        *([("Lease", show_time(lease), "delivery.lease")] if isinstance(lease, int | float) else []),
    ]
