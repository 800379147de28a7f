"""Running a plan, whole or a chunk at a time. The site and the command line reach the simulator only through here.

Importing it loads NumPy. The machine code is loaded, and if need be compiled, by the first run or by `load_kernel`.
"""

from typing import TextIO

from engine.native.builds import is_compiled, kernel
from engine.planning.plan import Plan
from engine.runner.aggregation import finished_cells, result
from engine.runner.chunks import run_chunk, run_plan
from engine.runner.job_times import JobTimes, job_times
from engine.runner.rounds import next_round

__all__ = [
    "JobTimes",
    "finished_cells",
    "is_compiled",
    "job_times",
    "load_kernel",
    "next_round",
    "result",
    "run_chunk",
    "run_plan",
    "write_jobs_csv",
]


def load_kernel() -> None:
    kernel()


def write_jobs_csv(plan: Plan, file: TextIO, replication: int = 0) -> None:
    """A row for each job of one replication of every cell."""
    from engine.runner import job_rows  # Only this needs Polars, which is slow to import.

    job_rows.write_jobs_csv(plan, file, replication)
