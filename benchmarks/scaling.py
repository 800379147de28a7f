"""How the cost grows with size, through Python and the command line: `python -m benchmarks.scaling`."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import engine
from benchmarks import workloads
from benchmarks.peers import W1, W2
from benchmarks.timing import best_seconds, show_ratio

JOBS = 2_000_000
MANAGE = str(Path(__file__).parents[1] / "manage.py")


def compare(what: str, large: engine.Experiment, small: engine.Experiment, most: float | None = None) -> None:
    seconds = best_seconds({"large": partial(engine.run, large, 1), "small": partial(engine.run, small, 1)}, rounds=3)
    show_ratio(what, seconds["large"] / seconds["small"], most=most)


def grid(side: int) -> engine.Experiment:
    """`side` × 100 cells of 1,000 jobs."""
    vary = {
        "scenario.pools.0.workers": {"from": 4, "to": side + 3, "steps": side},
        "policy.retry.base": {"from": 1, "to": 10, "steps": 100},
    }
    return workloads.simple(W2, 1000, vary=vary)


def limited_queues(count: int) -> engine.Experiment:
    """Celery's preset, with ten slots for each queue, whose rate limit is a sixth below its arrivals."""
    job_types = [{"name": f"t{each}", "queue": f"q{each}", "rate": 16, "duration": 0.5} for each in range(count)]
    scenario = {"jobs": 200_000, "job_types": job_types, "pools": [{"workers": count, "concurrency": 10}]}
    return workloads.experiment(scenario, {"preset": "celery", "limits": {"rate": 16 / 1.2}})


def cost_per_job() -> None:
    narrow, polling = workloads.wide(JOBS), {"delivery": {"poll": 1}}
    compare("10,000 slots against 4", workloads.wide(JOBS, slots=10_000), narrow)
    compare("the same, polling", workloads.wide(JOBS, 10_000, policy=polling), workloads.wide(JOBS, policy=polling))
    compare("1,000 job types against 1", workloads.wide(JOBS, types=1000), narrow)
    for order in ("fifo", "lifo", "sjf", "priority", "fair"):
        piled, plain = (workloads.ordered(order, JOBS, backlog) for backlog in (10**6, 0))
        compare(f"a backlog of a million against none, {order}", piled, plain)
    compare("300 rate-limited Celery queues against one", limited_queues(300), limited_queues(1))
    compare("the same against the plain case", limited_queues(300), workloads.simple(W1, 200_000), most=5)
    far, near = (workloads.last_retry(10**5, wait) for wait in ("3w", "3m"))
    compare("a last retry 3 weeks away against 3 minutes", far, near)


def sizes() -> None:
    compare("10 million jobs against 1 million", workloads.simple(W2, 10**7), workloads.simple(W2, 10**6), most=12)
    compare("10,000 cells against 1,000", grid(100), grid(10), most=12)
    compare("10,000 cells of 1,000 jobs against one run of 10 million", grid(100), workloads.simple(W2, 10**7), most=3)
    tiny = workloads.simple(W2, 10, replications=100_000)
    compare("100,000 replications of 10 jobs against one run of a million", tiny, workloads.simple(W2, 10**6))
    experiment = workloads.simple(W2, 200_000, replications=60)
    seconds = best_seconds({threads: partial(engine.run, experiment, threads) for threads in (1, 2)}, time.perf_counter)
    show_ratio("speed of two threads against one", seconds[1] / seconds[2], least=1.7)


def start_up() -> None:
    commands = {
        "numba": ["-c", "import numba"],
        "the default compare": [MANAGE, "compare"],
        "a compare of 1,000 jobs": [MANAGE, "compare", "--jobs", "1000"],
        "--help": [MANAGE, "--help"],
        "a refusal": [MANAGE, "compare", "--jobs", "0"],
    }
    tasks = {
        name: partial(subprocess.run, [sys.executable, *rest], capture_output=True) for name, rest in commands.items()
    }
    seconds = best_seconds(tasks, time.perf_counter)
    for name in list(commands)[1:]:
        show_ratio(f"{name} against importing Numba", seconds[name] / seconds["numba"], most=2.5)


def main() -> None:
    engine.run(workloads.simple(W2, 10))
    cost_per_job()
    sizes()
    start_up()


if __name__ == "__main__":
    main()
