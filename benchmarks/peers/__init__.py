"""W1 and W2 in other simulators, each in its faster style. `mean_latency` lets each be checked against ours."""

from dataclasses import dataclass

WORKERS = 4
MAX_ATTEMPTS = 5
BACKOFF_CAP = 30.0


@dataclass(frozen=True)
class Load:
    rate: float
    fail_rate: float


W1 = Load(3.2, 0.0)
W2 = Load(2.8, 0.12)
