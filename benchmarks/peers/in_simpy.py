"""Long-lived workers on a Store. A retry is a timeout's callback, which is cheaper than a process."""

import random
from collections.abc import Generator
from typing import Any

import numpy as np
import simpy

from benchmarks.peers import BACKOFF_CAP, MAX_ATTEMPTS, WORKERS, Load


def mean_latency(load: Load, jobs: int) -> float:
    env = simpy.Environment()
    store = simpy.Store(env)
    rng = random.Random(1)
    timeout, put, get, exponential, uniform = env.timeout, store.put, store.get, rng.expovariate, rng.random
    rate, fail_rate = load.rate, load.fail_rate
    latencies: list[float] = []

    def source() -> Generator[simpy.Event, Any, None]:
        for _ in range(jobs):
            yield timeout(exponential(rate))
            put((env.now, exponential(1.0), 1))

    def requeue(event: simpy.Event) -> None:
        put(event.value)

    def worker() -> Generator[simpy.Event, Any, None]:
        while True:
            arrival, duration, attempt = yield get()
            yield timeout(duration)
            if not fail_rate or uniform() >= fail_rate:
                latencies.append(env.now - arrival)
            elif attempt < MAX_ATTEMPTS:
                wait = min(2.0 ** (attempt - 1), BACKOFF_CAP)
                timeout(wait, (arrival, duration, attempt + 1)).callbacks.append(requeue)

    env.process(source())
    for _ in range(WORKERS):
        env.process(worker())
    env.run()
    measured = np.array(latencies)
    np.percentile(measured, [50, 95, 99])
    return float(measured.mean())
