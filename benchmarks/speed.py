"""QueueLab beside SimPy, Ciw and Cimba, on one core: `python -m benchmarks.speed`. It takes about a minute.

QueueLab is timed through `engine.run`: planning, generation, every metric, the series and the verdict.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import engine
from benchmarks import workloads
from benchmarks.peers import W1, W2, Load, in_cimba, in_ciw, in_simpy
from benchmarks.timing import best_seconds, show_ratio

LOADS = {"W1": W1, "W2": W2}
JOBS = 2_000_000


def _queuelab(load: Load, jobs: int) -> float:
    return engine.run(workloads.simple(load, jobs), threads=1).cells[0].metrics["latency_mean"] or 0


# Each runs for about as long as the others, so that none is judged on its start-up.
SIMULATORS: dict[str, tuple[Callable[[Load, int], float], int]] = {
    "QueueLab": (_queuelab, JOBS),
    "Cimba": (in_cimba.mean_latency, 1_000_000),
    "SimPy": (in_simpy.mean_latency, 100_000),
    "Ciw": (in_ciw.mean_latency, 30_000),
}


def main() -> None:
    tasks = {
        (name, w): partial(run, load, jobs) for name, (run, jobs) in SIMULATORS.items() for w, load in LOADS.items()
    }
    latencies = {key: task() for key, task in tasks.items()}
    for (name, workload), latency in latencies.items():
        if abs(latency / latencies["QueueLab", workload] - 1) > 0.1:
            sys.exit(f"{name} does not simulate the same {workload}: its mean latency is {latency:.3f} s")
    seconds = best_seconds({**tasks, ("QueueLab", "W3"): partial(engine.run, workloads.w3(JOBS), 1)})
    rates = {(name, workload): SIMULATORS[name][1] / best for (name, workload), best in seconds.items()}
    for (name, workload), rate in rates.items():
        checked = f", mean latency {latencies[name, workload]:.3f} s" if workload in LOADS else ""
        print(f"{name:9} {workload}  {rate / 1e6:7.3f} million jobs/s{checked}")
    print()
    for workload in LOADS:
        for peer in ("SimPy", "Cimba", "Ciw"):
            ratio = rates["QueueLab", workload] / rates[peer, workload]
            show_ratio(f"{workload} against {peer}", ratio, least=80 if peer == "SimPy" else None)
    show_ratio("W3 against SimPy's W2", rates["QueueLab", "W3"] / rates["SimPy", "W2"], least=30)
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-c", "from engine import simulation; simulation.load_kernel()"]
        compiling = partial(subprocess.run, command, env=os.environ | {"QUEUELAB_CACHE": empty}, check=True)
        print(f"The first compile: {best_seconds({'': compiling}, time.perf_counter, rounds=1)['']:.0f} s")


if __name__ == "__main__":
    main()
