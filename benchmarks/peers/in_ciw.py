"""Node 1 is the workers. Node 2, with unlimited servers, is the backoff."""

import random
from typing import Any

import ciw
import numpy as np

from benchmarks.peers import BACKOFF_CAP, MAX_ATTEMPTS, WORKERS, Load


class _Duration(ciw.dists.Distribution):  # type: ignore[misc]
    def sample(self, t: float = 0, ind: Any = None) -> float:
        if not hasattr(ind, "duration"):
            ind.duration, ind.arrived, ind.attempts = random.expovariate(1.0), ind.arrival_date, 0
        ind.attempts += 1
        return float(ind.duration)


class _Backoff(ciw.dists.Distribution):  # type: ignore[misc]
    def sample(self, t: float = 0, ind: Any = None) -> float:
        return float(min(2.0 ** (ind.attempts - 1), BACKOFF_CAP))


def mean_latency(load: Load, jobs: int) -> float:
    latencies: list[float] = []

    class AfterAttempt(ciw.routing.NodeRouting):  # type: ignore[misc]
        def next_node(self, ind: Any) -> Any:
            if random.random() >= load.fail_rate:
                latencies.append(ind.service_end_date - ind.arrived)
            elif ind.attempts < MAX_ATTEMPTS:
                return self.simulation.nodes[2]
            return self.simulation.nodes[-1]

    network = ciw.create_network(
        arrival_distributions=[ciw.dists.Exponential(load.rate), None],
        service_distributions=[_Duration(), _Backoff()],
        number_of_servers=[WORKERS, float("inf")],
        routing=ciw.routing.NetworkRouting(routers=[AfterAttempt(), ciw.routing.Direct(to=1)]),
    )
    ciw.seed(1)
    ciw.Simulation(network).simulate_until_max_customers(jobs, method="Finish")
    measured = np.array(latencies)
    np.percentile(measured, [50, 95, 99])
    return float(measured.mean())
