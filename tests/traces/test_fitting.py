"""Fitting gives back the figures that a trace was drawn from."""

import numpy as np
import pytest

import engine
from engine.fitting.parametric import needed_slots
from engine.fitting.scenario_fit import fit
from engine.planning.distributions import mean_duration
from engine.spec.scenario import Scenario
from tests.traces.files import read
from tests.traces.generated import trace_of

DAY = 86_400


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def job_types(trace):
    return engine.parse(Scenario, fit(trace).scenario).job_types


def test_rates_durations_and_failures_by_type(rng):
    kind = rng.random(40_000) < 0.25
    durations = np.where(kind, rng.lognormal(np.log(5), 0.5, len(kind)), rng.exponential(0.2, len(kind)))
    failures = np.where(kind, rng.geometric(0.8, len(kind)) - 1, 0)
    trace = trace_of(rng.uniform(0, 1000, len(kind)), durations, failures, kind=kind, types=("mail", "report"))
    mail, report = job_types(trace)

    assert (mail.rate, report.rate, report.fail_rate) == pytest.approx((30, 10, 0.2), rel=0.04)
    assert (mail.duration.dist, report.duration.dist) == ("exponential", "lognormal")
    assert (mail.duration.mean, report.duration.p50) == pytest.approx((0.2, 5), rel=0.03)
    assert (mail.profile, mail.burst, mail.fail_rate, report.poison_rate) == (None, 1, 0, 0)
    fitted = fit(trace)
    assert fitted.fitted_durations == pytest.approx(fitted.recorded_durations, rel=0.1, abs=0.002)


def test_a_daily_profile_allows_for_a_last_day_that_is_not_whole(rng):
    at = rng.uniform(0, 2.5 * DAY, 200_000)
    at = np.append(at[(at % DAY < DAY / 2) | (rng.random(len(at)) < 1 / 3)], 0)
    (mail,) = job_types(trace_of(at))
    assert mail.profile.period == DAY
    assert mail.profile.factors == pytest.approx([1.5] * 12 + [0.5] * 12, rel=0.07)
    planned = engine.plan(engine.parse(engine.Experiment, {"scenario": fit(trace_of(at)).scenario}))
    assert planned.jobs_per_run[0] == pytest.approx(len(at), rel=0.002)


def test_durations_of_no_usual_shape_keep_their_mean(rng):
    durations = np.where(rng.random(20_000) < 0.002, 500, rng.choice([0.1, 3], 20_000))
    (mail,) = job_types(trace_of(rng.uniform(0, 1000, 20_000), durations))
    assert len(str(mail.duration)) < 300
    assert mean_duration(mail.duration) == pytest.approx(durations.mean(), rel=0.001)


def test_bursts_are_told_from_a_coarse_clock(rng):
    assert job_types(trace_of(np.repeat(rng.uniform(0, 1000, 500), 8)))[0].burst == 8
    assert job_types(trace_of(np.floor(rng.uniform(0, 500, 4000))))[0].burst == 1


def test_even_arrivals():
    (mail,) = job_types(trace_of(np.arange(100) * 5.0))
    assert (mail.arrivals, mail.rate, mail.duration) == ("constant", 0.2, 1)


def fitted_metrics(trace):
    """On one worker."""
    fitted = fit(trace)
    data = {"replications": 3, "scenario": fitted.scenario | {"pools": [{"workers": 1}]}}
    return engine.run(engine.parse(engine.Experiment, data)).cells[0].metrics


@pytest.mark.parametrize(
    ("period", "size", "jitter", "apart"),
    [(60, 20, 0.05, 0.002), (300, 120, 0.05, 0), (300, 100, 0, 0), (60, 20, 0, 0)],
)
def test_bursts_on_a_schedule(rng, period, size, jitter, apart):
    at = (np.arange(200) * period + rng.uniform(0, jitter, 200))[:, None] + np.arange(size) * apart
    found = fitted_metrics(trace_of(at.ravel(), 2))
    assert (found["jobs"], found["wait_mean"]) == (200 * size, size - 1)


def test_staggered_schedules_stay_apart():
    trace = trace_of(np.arange(160) * 15.0, 14, kind=np.arange(160) % 4, types=tuple("abcd"))
    found = fitted_metrics(trace)
    assert (found["jobs"], found["wait_max"]) == (160, 0)
    assert fit(trace).scenario["pools"] == [{"workers": 2}]


def test_jobs_that_arrive_nearly_together_are_a_burst(rng):
    at = np.repeat(rng.uniform(0, 30_000, 3000), 3) + rng.uniform(0, 0.01, 9000)
    (mail,) = job_types(trace_of(at, 2))
    assert (mail.arrivals, mail.burst) == ("poisson", 3)


def test_short_working_days_are_no_bursts(rng):
    (mail,) = job_types(trace_of(rng.uniform(0, 7200, 20_000) + rng.integers(0, 10, 20_000) * DAY))
    assert (mail.burst, mail.profile.period) == (1, DAY)


def test_durations_in_two_clumps_are_a_short_list(rng):
    (mail,) = job_types(trace_of(rng.uniform(0, 1000, 2400), np.tile([0.1, 0.1, 3], 800)))
    assert mail.duration.values == (0.1,) * 16 + (3,) * 8


@pytest.mark.parametrize("longest", [1200, 120])
def test_rare_long_jobs_keep_their_weight(rng, longest):
    durations = np.where(np.arange(40_000) % 2000 == 0, longest, rng.exponential(1, 40_000))
    (mail,) = job_types(trace_of(rng.uniform(0, 80_000, 40_000), durations))
    square = mean_duration(mail.duration) ** 2 * np.exp(mail.duration.sigma**2)
    assert square == pytest.approx(np.mean(durations**2), rel=0.01)


def test_needed_slots_are_80_percent_busy_at_the_peak(rng):
    at = np.append(rng.uniform(0, 500, 30_000), rng.uniform(500, 1000, 10_000))
    assert needed_slots(trace_of(at, 0.1)) == 8


def test_jobs_that_fail_every_attempt_are_poison(rng):
    dead = np.arange(5000) % 50 == 0
    (mail,) = job_types(trace_of(rng.uniform(0, 1000, 5000), failures=dead * 5, failed=dead))
    assert (mail.poison_rate, mail.fail_rate) == (0.02, 0)


def test_rare_types_are_gathered(rng):
    trace = trace_of(rng.uniform(0, 100, 1000), kind=np.arange(1000) % 100, types=tuple(f"t{n}" for n in range(100)))
    found = job_types(trace)
    assert (len(found), found[-1].name) == (30, "other jobs")
    assert sum(each.rate for each in found) == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize(
    "text", ["at\n0\n", "at,duration\n5,0\n5,0\n", "at,status\n0,failed\n1,failed\n", "at\n" + "0\n" * 5000 + "1e-6\n"]
)
def test_the_least_of_traces_fits_a_scenario_that_runs(text):
    trace = read(text)[0]
    experiment = engine.parse(engine.Experiment, {"scenario": fit(trace).scenario})
    assert engine.plan(experiment).jobs_per_run[0] > 0
