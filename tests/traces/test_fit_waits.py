"""A fit queues like its trace, and says which kind it is."""

import numpy as np
import pytest

import engine
from benchmarks import fits
from engine.files import dumps
from engine.fitting import choice, fit_check
from engine.fitting.scenario_fit import Fit, fit
from tests.traces.generated import trace_of

DAY = 86_400


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def batches(rng):
    """Steady jobs, and a batch of its own size every hour."""
    return np.append(rng.uniform(0, DAY, 5000), np.repeat(np.arange(24) * 3600 + 5, rng.integers(20, 300, 24)))


@pytest.mark.parametrize("name", ["schedule", "uneven-bursts", "slow-spells", "rare-long-jobs"])
def test_a_written_fit_waits_as_its_replay_does(tmp_path, name):
    measured = fits.measure(next(path for path in fits.generated(tmp_path, jobs=3000) if path.stem == name))
    assert measured.fitted.is_alike
    assert measured.ratios == pytest.approx([1] * 4, abs=0.25)


def test_a_fit_that_passes_needs_no_trace(rng):
    fitted = fit(trace_of(np.arange(5000) // 50 * 300.0, rng.exponential(2, 5000)))
    assert (fitted.resample, fitted.is_alike) == (None, True)
    assert fitted.wait_ratio == pytest.approx(1, abs=0.1)
    assert fitted.notes[1].startswith("The fit is of rates and distributions. Checked at 70% and 90% load")


def test_a_fit_that_misses_gives_way_to_resampling(rng):
    fitted = fit(trace_of(batches(rng)))
    assert fitted.is_alike
    assert "resamples the trace" in fitted.notes[1]
    assert "times too short with 1 slot kept 70% busy" in fitted.notes[1]
    assert "replay" not in fitted.notes[1]
    assert fitted.scenario["job_types"][0]["rate"] > 0
    assert fitted.resample


def test_paced_jobs_wait_too_long_at_random(rng):
    assert "too long" in fit(trace_of(np.cumsum(rng.uniform(0.5, 1.5, 5000)), 0.8)).notes[1]


def test_one_busy_period_is_said_to_be_close_to_a_replay(rng):
    growing = trace_of(DAY * rng.random(5000) ** (1 / 3), rng.exponential(1, 5000))
    assert "close to a replay" in fit(growing).notes[1]
    flood = trace_of(np.append(rng.uniform(0, 1, 1000), rng.uniform(0, 1000, 10)))
    assert "this is a plain replay" in fit(flood).notes[1]


def test_a_p95_of_zero_in_every_run_is_no_miss(tmp_path):
    path = next(path for path in fits.generated(tmp_path) if path.stem == "rare-long-jobs")
    check = fit_check.FitCheck(trace_of(*np.loadtxt(path, delimiter=",", skiprows=1).T))
    gap = check.of_resampled(2 * DAY, stretches=1)
    assert (gap.ratio, gap.is_alike) == (1, True)


def test_a_miss_is_told_with_its_direction_and_size(rng, monkeypatch):
    monkeypatch.setattr("engine.traces.stretches.SMALL_BACKLOG", 100)
    monkeypatch.setattr(choice, "LENGTHS", (600,))
    fitted = fit(trace_of(DAY * np.sqrt(rng.random(5000))))
    assert not fitted.is_alike
    assert fitted.wait_ratio < 0.5
    assert "It misses too" in fitted.notes[2]
    assert "times too short" in fitted.notes[2]


def test_what_comes_after_the_simulated_jobs_counts(rng, monkeypatch):
    monkeypatch.setattr(fit_check, "MAX_JOBS", 2000)
    at, durations = np.arange(10_000) // 50 * 300.0, np.ones(10_000)
    assert "on the first 2,000 jobs" in (fitted := fit(trace_of(at, durations))).notes[1]
    assert fitted.resample is None
    # The same mean, and so the same load, but most of the later work comes in one spell.
    durations[2000:] = np.where(np.arange(8000) < 800, 1.9, 0.9)
    assert fit(trace_of(at, durations)).resample


@pytest.mark.parametrize(("at", "durations"), [(np.arange(10), 1), (np.zeros(100), 1), (np.arange(100), 0)])
def test_a_fit_that_cannot_be_checked_says_so(at, durations):
    fitted = fit(trace_of(at, durations))
    assert (fitted.is_alike, fitted.wait_ratio, fitted.resample) == (False, None, None)
    assert "unchecked" in fitted.notes[1]


def test_even_a_scenario_of_many_uneven_types_is_short(rng):
    kind, types = rng.integers(0, 30, 30_000), tuple(f"t{n}" for n in range(30))
    fitted = fit(trace_of(DAY * np.sqrt(rng.random(30_000)), rng.choice([1, 2, 9], 30_000), kind=kind, types=types))
    assert dumps(engine.parse(engine.Experiment, {"scenario": fitted.scenario}))[0].count("\n") < 25 * len(types)


def test_a_fit_stored_before_there_were_kinds_is_parametric(rng):
    stored = fit(trace_of(batches(rng))).model_dump(exclude={"resample", "wait_ratio", "is_alike"})
    assert Fit.model_validate(stored).resample is None
