"""The ordering × backoff matrix in the form: what its policies share, and which policies are such a matrix."""

from copy import deepcopy
from typing import Any, get_args

import engine
from engine.importing.precedence import with_value
from engine.spec.layering import dotted
from engine.spec.matrix import BACKOFFS, PLAIN_WAITS, matrix_policies
from engine.spec.policy import Order, Policy
from experiments.builder.controls import Texts
from experiments.builder.schema import table_for

ORDERS: tuple[str, ...] = get_args(Order)
# What every policy of a matrix shares.
_OF_A_BACKOFF = ("curve", "jitter", "power", "shift", "delays")
SHARED = table_for(Policy).without("name", "order", *(f"retry.{key}" for key in _OF_A_BACKOFF))


def shared_from(today: dict[str, Any]) -> dict[str, Any]:
    """Without whatever would keep the ticked orderings and backoffs from being what their names say."""

    def yielding(own: dict[str, Any]) -> dict[str, Any]:
        dropped = {"order", "delivery.on.error", *(f"retry.{key}" for key in (*_OF_A_BACKOFF, *PLAIN_WAITS))}
        kept: dict[str, Any] = {}
        for key, value in dotted(own):
            if not (key in dropped or key.startswith("retry.jitter.") or (key, value) == ("retry.base", 0)):
                with_value(kept, tuple(key.split(".")), value)
        return kept

    shared = deepcopy(today)
    for table in {"types", "queues"} & today.keys():
        shared[table] = {name: rest for name, own in today[table].items() if (rest := yielding(own))}
    base = engine.parse(Policy, today).retry.base or 1
    shared["retry"] = shared.get("retry", {}) | PLAIN_WAITS | {"base": base}
    return with_value(shared, ("delivery", "on", "error"), "retry")


def as_matrix(listed: list[dict[str, Any]]) -> tuple[dict[str, Any], list[str], list[str]] | None:
    """The shared settings, orderings and backoffs that give exactly these policies, if any do."""
    names = [policy.get("name", "").partition("/") for policy in listed]
    orders = [order for order in ORDERS if any(name[0] == order for name in names)]
    backoffs = [backoff for backoff in BACKOFFS if any(name[2] == backoff for name in names)]
    if not listed or len(orders) * len(backoffs) != len(listed):
        return None
    texts = Texts()
    SHARED.write(listed[0], "shared", texts)
    rebuilt = matrix_policies(engine.parse(Policy, SHARED.read("shared", texts).value), orders, backoffs)
    is_same = [each.model_dump() for each in rebuilt] == [engine.parse(Policy, each).model_dump() for each in listed]
    return (listed[0], orders, backoffs) if is_same else None
