"""Exact up to a million jobs, and within 0.1% beyond."""

import random

import numpy as np
import pytest

from engine.kernel.codes import NEVER
from engine.kernel.stats.distributions import EXACT_JOBS
from engine.kernel.structures.histogram import BINS, bin_of, time_in
from engine.runner import memory
from engine.runner.arrays import view
from engine.runner.simulator import Simulator
from tests.engine.simulating import Run

DURATIONS = [1, {"dist": "exponential", "mean": 1}, {"dist": "empirical", "values": [0, 1, 2]}]
FIGURES = ("mean", "p50", "p95", "p99", "max")


def exact(jobs):
    times = [(jobs[end] - jobs["arrived_us"]) / 1e6 for end in ("ended_us", "started_us")]
    return [figure for each in times for figure in (each.mean(), *np.percentile(each, [50, 95, 99, 100]))]


def found(run):
    return [run.metrics[f"{name}_{figure}"] for name in ("latency", "wait") for figure in FIGURES]


def scenario(jobs, *durations):
    job_types = [{"name": f"t{n}", "rate": 1 / len(durations), "duration": each} for n, each in enumerate(durations)]
    return {"jobs": jobs, "job_types": job_types, "pools": [{"workers": 2}]}


@pytest.mark.parametrize("jobs", [1, 2, 3, 20, 63, 64, 101, 2047, 2048, 30_000])
@pytest.mark.parametrize("duration", DURATIONS)
def test_percentiles_are_numpys(jobs, duration):
    run = Run(scenario(jobs, duration))
    assert found(run) == pytest.approx(exact(run.jobs), abs=1e-9)


@pytest.mark.parametrize(("jobs", "error"), [(EXACT_JOBS, 1e-12), (EXACT_JOBS + 50_000, 1e-3)])
def test_either_side_of_the_last_exact_run(jobs, error):
    run = Run(scenario(jobs, *DURATIONS), simulator=Simulator("release"))
    assert run.state.stats.has_histograms == (jobs > EXACT_JOBS > 10**6)
    assert found(run) == pytest.approx(exact(run.jobs), rel=error)
    by_type = view(run.state.figures).reshape(4, -1)[1:, 6:16]
    for job_type, figures in enumerate(by_type):
        assert figures == pytest.approx(exact(run.jobs[run.jobs["type"] == job_type]), rel=error)


@pytest.mark.parametrize("jobs", [3, 20, 101, 5000])
@pytest.mark.parametrize("duration", [*DURATIONS, {"dist": "lognormal", "p50": 0.0001, "p99": 30}])
def test_histograms_hold_the_error_and_the_chart_however_few_the_jobs(monkeypatch, jobs, duration):
    chart = Run(scenario(jobs, duration, 2.5)).partial.latency_counts
    monkeypatch.setattr(memory, "EXACT_JOBS", 1)
    run = Run(scenario(jobs, duration, 2.5))
    assert run.state.stats.has_histograms
    assert found(run) == pytest.approx(exact(run.jobs), rel=1e-3)
    assert (run.partial.latency_counts == chart).all()


def test_every_time_reads_back_within_a_thousandth_and_a_round_one_exactly():
    rng = random.Random(1)
    for time_us in [*range(5000), NEVER - 1, *(int(2 ** rng.uniform(0, 61)) for _ in range(20_000))]:
        assert bin_of(time_us) < BINS
        assert abs(time_in(bin_of(time_us), 1) - time_us) <= time_us / 1000
    for time_us in (digits * 10**power for digits in range(1, 1000) for power in range(12)):
        assert time_in(bin_of(time_us), 1) == time_us
