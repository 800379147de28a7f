"""QueueLab beside SimPy, Ciw and Cimba, on one core: `python -m benchmarks.speed`. It takes about a minute.

QueueLab is timed through `engine.run`: planning, generation, every metric, the series and the verdict.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import engine
from benchmarks import workloads
from benchmarks.peers import W1, W2, Load, in_cimba, in_ciw, in_simpy
from benchmarks.timing import best_seconds, show_ratio

LOADS = {"W1": W1, "W2": W2}
JOBS = 2_000_000
_PEAK_MEMORY = """
import resource, sys, engine
from benchmarks import peers, workloads
engine.run(workloads.simple(peers.{}, 10**7), threads=1)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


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
    rates = {(name, workload): SIMULATORS[name][1] / time for (name, workload), time in seconds.items()}
    for (name, workload), rate in rates.items():
        checked = f", mean latency {latencies[name, workload]:.3f} s" if workload in LOADS else ""
        print(f"{name:9} {workload}  {rate / 1e6:7.3f} million jobs/s{checked}")
    print()
    for workload in LOADS:
        for peer in ("SimPy", "Cimba", "Ciw"):
            ratio = rates["QueueLab", workload] / rates[peer, workload]
            show_ratio(f"{workload} against {peer}", ratio, least=50 if peer == "SimPy" else None)
    show_ratio("W3 against SimPy's W2", rates["QueueLab", "W3"] / rates["SimPy", "W2"], least=15)
    for workload in LOADS:
        peak = int(subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY.format(workload)]))
        show_ratio(f"{workload}: bytes a job at 10 million, the whole process", peak / 10**7, most=100)


if __name__ == "__main__":
    main()
