"""The ordering × backoff matrix that `compare` and the compare builder run."""

from collections.abc import Iterable
from dataclasses import dataclass

from engine.spec.parsing import parse, to_data
from engine.spec.policy import Policy

ORDERS = ("fifo", "lifo", "sjf")

# With these, the waits are those of the curve alone, whatever a preset or an import had added.
PLAIN_WAITS = {"offset": 0, "round": "none", "factor": 2}


@dataclass(frozen=True)
class Backoff:
    label: str
    curve: str
    jitter: str


BACKOFFS = {
    "fixed": Backoff("fixed", "fixed", "none"),
    "exp": Backoff("exponential", "exponential", "none"),
    "eqj": Backoff("exponential with equal jitter", "exponential", "equal"),
    "full": Backoff("exponential with full jitter", "exponential", "full"),
    "decorr": Backoff("decorrelated jitter", "exponential", "decorrelated"),
}


def matrix_policies(base: Policy, orders: Iterable[str], backoffs: Iterable[str]) -> list[Policy]:
    """`base` under each order with each backoff, named like "sjf/eqj"."""
    data = to_data(base)
    retries = {
        name: data.get("retry", {}) | {"curve": BACKOFFS[name].curve, "jitter": BACKOFFS[name].jitter}
        for name in backoffs
    }
    return [
        parse(Policy, data | {"name": f"{order}/{name}", "order": order, "retry": retry})
        for order in dict.fromkeys(orders)
        for name, retry in retries.items()
    ]
