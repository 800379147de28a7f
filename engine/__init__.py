"""The simulator. `engine.run(engine.load(path))` gives the result of an experiment file.

Importing it loads neither NumPy nor Numba; the first run does. `kernel`, `native` and `runner` are private:
other programs run plans through `engine.simulation`. The contracts in pyproject.toml give the import directions.
"""

from collections.abc import Callable

from engine.files import load
from engine.planning.plan import Plan, plan
from engine.results.result import ENGINE_VERSION, CellResult, Result, Verdict
from engine.spec.errors import Problem, SpecError
from engine.spec.experiment import Experiment
from engine.spec.parsing import parse

__all__ = [
    "ENGINE_VERSION",
    "CellResult",
    "Experiment",
    "Plan",
    "Problem",
    "Result",
    "SpecError",
    "Verdict",
    "load",
    "parse",
    "plan",
    "run",
]


def run(experiment: Experiment, threads: int | None = None, progress: Callable[[float], None] | None = None) -> Result:
    """Run every cell, on every core unless `threads` says otherwise. `progress` is told the share done."""
    planned = plan(experiment)
    from engine.simulation import run_plan

    return run_plan(planned, threads, progress)
