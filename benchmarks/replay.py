"""What each of a replay's answers costs, against simulating and measuring the same run once.

    python -m benchmarks.replay [--jobs 10000000]

Exits with 1 if an answer takes over four times the run's time, or over twice its memory.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

from pydantic_core import to_json

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import engine
from engine import replay, simulation
from engine.replay import Checkpoints, Replay

MAX_TIME, MAX_MEMORY = 4, 2
RATE = 900


def late_us(run: Replay) -> int:
    return int(run.simulator.jobs) * 900_000 // RATE


ANSWERS: dict[str, Callable[[Replay], object]] = {
    "the run itself": lambda run: run.figures().tolist(),
    "backlog chart and count of events": replay.outline,
    "backlog chart, and the course that finds where runs part": lambda run: replay.outline(run, ""),
    "window of 15 s": lambda run: replay.window(run, late_us(run), late_us(run) + 15_000_000),
    "window of the whole run": lambda run: replay.window(run, 0, 2 * late_us(run)),
    "slowest jobs": lambda run: replay.job_table(run, replay.JobQuery("slowest")),
    "story": lambda run: replay.story(run, int(run.simulator.jobs) * 9 // 10),
    "page of the log": lambda run: replay.log_page(run, from_us=late_us(run)),
    "part of the log as CSV": replay.log_csv,
}


def measured(name: str, jobs: int) -> tuple[float, int, int]:
    """Processor seconds, peak memory and the answer's size."""
    job_type = {"rate": RATE, "fail_rate": 0.05, "duration": {"dist": "exponential", "mean": 1}}
    scenario = {"jobs": jobs, "job_types": [job_type], "pools": [{"workers": 100, "concurrency": 10}]}
    setup = engine.plan(engine.parse(engine.Experiment, {"scenario": scenario})).cells[0].setup
    simulation.load_kernel()
    checkpoints = Checkpoints()
    if name != "the run itself":
        Replay(setup, checkpoints=checkpoints).figures()  # As the site does, to check that it is the stored run.
    began = time.process_time()
    size = len(to_json(ANSWERS[name](Replay(setup, checkpoints=checkpoints))))
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=10_000_000)
    jobs = parser.parse_args().jobs
    # A process each, so that no peak hides another.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        figures = {name: pool.apply(measured, (name, jobs)) for name in ANSWERS}
    run_seconds, run_memory, _ = figures.pop("the run itself")
    print(f"the run itself: {run_seconds:.1f} s")
    ratios = [(seconds / run_seconds, memory / run_memory, size) for seconds, memory, size in figures.values()]
    for name, (slower, larger, size) in zip(figures, ratios, strict=True):
        print(f"{name}: time ×{slower:.1f}, memory ×{larger:.2f}, {size / 1000:,.0f} kB")
    return int(any(slower > MAX_TIME or larger > MAX_MEMORY for slower, larger, _ in ratios))


if __name__ == "__main__":
    sys.exit(main())
