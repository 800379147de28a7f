import numpy as np
import pytest

from engine.runner.job_rows import OUTCOMES
from tests.engine.random_specs import core_case
from tests.engine.reference import Reference, jobs_of
from tests.engine.simulating import Run


def summary(name, values):
    figures = [np.mean(values), *np.percentile(values, [50, 95, 99]), max(values)] if values else [None] * 5
    return dict(zip((f"{name}_{figure}" for figure in ("mean", "p50", "p95", "p99", "max")), figures, strict=True))


@pytest.mark.parametrize("seed", range(300))
def test_every_job_fares_as_in_the_reference(seed):
    run = Run(*core_case(seed), replication=seed % 4)
    scenario = run.setup.resolved.scenario
    uncut = Run({key: value for key, value in core_case(seed)[0].items() if key != "until"}, replication=seed % 4)
    more = len(uncut.jobs) > len(run.jobs)
    reference = Reference(scenario, run.setup.policy, jobs_of(scenario, run.jobs, seed % 4), more)

    fates = [
        (
            attempts,
            started if attempts else None,
            ended if state in OUTCOMES else None,
            OUTCOMES.get(state, "unfinished"),
        )
        for attempts, started, ended, state in run.jobs[["attempts", "started_us", "ended_us", "state"]].tolist()
    ]
    assert fates == [(job.attempts, job.start, job.end, job.outcome) for job in reference.jobs]

    measured = [job for job in reference.jobs if job.arrival >= reference.warmup]
    expected = {
        name: sum(job.outcome == name for job in measured) for name in ("done", "dead", "dropped", "unfinished")
    }
    expected |= summary("latency", [(job.end - job.arrival) / 1e6 for job in measured if job.outcome == "done"])
    expected |= summary("wait", [(job.start - job.arrival) / 1e6 - job.type.delay for job in measured if job.attempts])
    expected |= {"attempts": sum(job.attempts for job in measured)} | reference.counts
    if more or any(job.end is None for job in reference.jobs) or any(worker.copies for worker in reference.workers):
        del expected["empty_polls"]  # The reference goes on polling after nothing can change.
    if scenario.warmup:
        del expected["backlog_max"]  # The reference looks only when something happens.
    assert {name: run.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)
