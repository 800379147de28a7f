"""QueueLab from Python: `queuelab.run("retry-storm")`. It needs no site, database or worker.

Each function takes a path, the name of a built-in example, a dictionary with a file's keys, or an `Experiment`.
Bad input raises `SpecError`.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import engine
from engine import Experiment, SpecError, gallery
from engine.spec.audit import audited_with
from engine.spec.policy import Policy
from engine.spec.retry import Retry
from engine.spec.scenario import Dependency, JobType, Pool, Scenario
from engine.traces.loader import TraceLoader
from queuelab.results import AuditResult, Result, TuningResult

__all__ = [
    "AuditResult",
    "Dependency",
    "Experiment",
    "JobType",
    "Policy",
    "Pool",
    "Result",
    "Retry",
    "Scenario",
    "SpecError",
    "TuningResult",
    "audit",
    "load",
    "run",
    "tune",
]

Source = Experiment | Mapping[str, Any] | str | PathLike[str]


def load(source: Source) -> Experiment:
    """A trace's path counts from the experiment's file, or else from the current folder."""
    if isinstance(source, str | PathLike):
        return gallery.file_or_example(source)
    experiment = source.model_copy() if isinstance(source, Experiment) else engine.parse(Experiment, source)
    experiment._trace_loader = experiment._trace_loader or TraceLoader(Path.cwd())
    return experiment


def run(source: Source, *, threads: int | None = None) -> Result:
    """Run every cell, and say which is best."""
    experiment = load(source)
    return Result(experiment, engine.run(experiment, threads))


def tune(source: Source, *, budget: int | None = None, threads: int | None = None) -> TuningResult:
    """Search `vary` for the best cell that meets `require`. `budget` is the most runs that the search may spend."""
    from engine import tuning

    experiment = load(source)
    return TuningResult(experiment, tuning.tune(experiment, threads, budget))


def audit(
    source: Source,
    *,
    policy: str | None = None,
    survive: Mapping[str, float | str] | None = None,
    faults: Iterable[str] | None = None,
    threads: int | None = None,
) -> AuditResult:
    """Find the smallest faults that break one set-up, and their remedies. The options lie over its `audit` table."""
    from engine import auditing

    experiment = load(source)
    kinds = None if faults is None else [faults] if isinstance(faults, str) else list(faults)
    settings = audited_with(experiment.audit, policy, survive or {}, kinds)
    experiment = experiment.model_copy(update={"audit": settings})
    return AuditResult(experiment, auditing.audit(experiment, threads))
