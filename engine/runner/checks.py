"""Whether each cell meets a requirement, misses it, or has not had the runs to tell."""

import math

import numpy as np

from engine.planning.arrivals import arrival_span
from engine.planning.plan import Plan
from engine.results.result import Check
from engine.runner.estimates import Estimates
from engine.spec.goals import Figure, Requirement

# One lost job is 1% of a window of 100. Nobody asked about that window, so it takes so many to call it a bad stretch.
BAD_STRETCH_JOBS = 10


def checks_of(plan: Plan, requirement: Requirement, estimates: Estimates, stopped: list[int]) -> list[Check]:
    """One for each cell. `stopped` has how many of its runs were stopped."""
    checks = _checks(plan, requirement, estimates, stopped)
    if not (plan.usual_window and requirement.can_hide_bad_stretch):
        return checks
    windowed = requirement.in_windows(plan.usual_window)
    jobs = estimates.runs_of(Figure.named("jobs")).mean(axis=1)
    for row, worst in enumerate(_checks(plan, windowed, estimates, stopped)):
        if worst.mean is None:
            continue
        windows = max(arrival_span(estimates.setups[row].resolved) / plan.usual_window, 1)
        share = worst.mean if requirement.is_ceiling else 1 - worst.mean
        if not windowed.figure.is_share or share * jobs[row] / windows >= BAD_STRETCH_JOBS:
            checks[row] = checks[row].model_copy(update={"worst_window": worst})
    return checks


def _checks(plan: Plan, requirement: Requirement, estimates: Estimates, stopped: list[int]) -> list[Check]:
    sample, lows, highs = estimates.one_sided(requirement)
    jobs = Figure.named("jobs", requirement.figure.job_type)
    seen = [None] * len(stopped)
    if requirement.is_absolute:
        runs = np.nan_to_num(estimates.runs_of(jobs))
        seen = np.where(estimates.has_chance, runs.sum(axis=1), runs[:, 0]).tolist()  # Equal runs add nothing.
    means = np.where(sample.count == sample.values.shape[1], sample.mean, np.nan)
    rows = zip(*(np.round(each, 12).tolist() for each in (means, lows, highs)), seen, stopped, strict=True)
    return [_check(requirement, *row) for row in rows]


def _check(requirement: Requirement, mean: float, low: float, high: float, jobs: float | None, stopped: int) -> Check:
    if math.isnan(mean):
        return Check(requirement=requirement.text, bound=None, met=False)
    interval = None if math.isnan(low) else (low, high)
    best, worst = (low, high) if requirement.is_ceiling else (high, low)
    if requirement.is_absolute or interval is None:
        best = worst = mean
    met, is_possible = (requirement.allows(bound) and not stopped for bound in (worst, best))
    return Check(
        requirement=requirement.text,
        bound=worst if is_possible else best,
        met=met,
        undecided=is_possible and not met,
        mean=mean,
        interval=interval,
        jobs_seen=None if jobs is None else int(jobs),
    )
