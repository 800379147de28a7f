"""Small traces with a history, written out job by job."""

from dataclasses import dataclass, field

import numpy as np

import engine
from engine.traces.history import UNKNOWN, Attempts, History, Labels, Outcome
from engine.traces.loader import TraceLoader
from engine.traces.trace import Trace
from tests.engine.simulating import Run, experiment

OUTCOMES = {"ok": Outcome.DONE, "error": Outcome.ERROR, "timeout": Outcome.TIMEOUT}


@dataclass
class Job:
    at: float
    attempts: list = field(default_factory=lambda: [("ok", 1)])  # Outcome, duration, and perhaps start.
    type: str = "job"
    parent: int = UNKNOWN
    key: str | None = None


def _us(values):
    return np.array([UNKNOWN if each is None else round(each * 1e6) for each in values], np.int64)


def trace_of(*jobs):
    types, keys = list(dict.fromkeys(job.type for job in jobs)), sorted({job.key for job in jobs} - {None})
    rows = [(row, n + 1, *(*each, None)[:3]) for row, job in enumerate(jobs) for n, each in enumerate(job.attempts)]
    of_job, numbers, outcomes, durations, starts = zip(*rows, strict=True)
    outcome = np.array([OUTCOMES[each] for each in outcomes], np.int8)
    attempts = Attempts(np.array(of_job, np.int32), np.array(numbers, np.int32), outcome, _us(durations), _us(starts))
    codes = np.array([keys.index(job.key) if job.key else UNKNOWN for job in jobs], np.int32)
    return Trace(
        _us(job.at for job in jobs),
        _us(job.attempts[-1][1] for job in jobs),
        np.array([types.index(job.type) for job in jobs], np.int32),
        np.array([sum(each[0] != "ok" for each in job.attempts) for job in jobs], np.int32),
        np.array([job.attempts[-1][0] != "ok" for job in jobs]),
        tuple(types),
        History(attempts, key=Labels(codes, tuple(keys)) if keys else None, parent=np.array([j.parent for j in jobs])),
    )


def replaying(trace, scenario=None, *policies, how=None, **keys):
    scenario = {"pools": [{"workers": 100}], "trace": {"file": "jobs"} | (how or {})} | (scenario or {})
    spec = experiment(scenario, *policies, **keys)
    spec._trace_loader = TraceLoader(given=trace)
    return spec


def replay(trace, scenario=None, policy=None, replication=0, **how):
    return Run(engine.plan(replaying(trace, scenario, policy or {}, how=how)), replication=replication)
