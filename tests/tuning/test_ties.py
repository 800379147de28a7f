"""Retry settings cost no worker time, so many configurations tie on it."""

import pytest

from engine.tuning import tune
from tests.tuning.specs import WORKERS, experiment, steps

BASE = "policy.retry.base"


def tuned(workers=1, base=2, seed=0, **changes):
    """One worker is ample, and 95% of the jobs are done within about one retry's wait."""
    job = {"rate": 1, "duration": 0.5, "fail_rate": "10%"}
    spec = {
        "objective": "worker_seconds",
        "require": ["latency_p95 < 30s", "lost < 0.1%"],
        "scenario": {
            "seed": seed,
            "duration": "1h",
            "job_types": [job],
            "pools": [{"workers": workers, "concurrency": 4}],
        },
        "policies": [{"name": "today", "retry": {"max_attempts": 6, "curve": "fixed", "base": base}}],
        "vary": {WORKERS: steps(1, 6), "policy.retry.max_attempts": steps(5, 12), BASE: steps(2, 2.9, 10)},
    }
    return tune(experiment(spec, **changes), threads=1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("base", [2, 2.5])
def test_today_is_kept_unless_something_is_clearly_better_on_the_objective(seed, base):
    result = tuned(base=base, seed=seed)
    assert result.best.name == result.verdicts[0].leader == f"today (workers=1, max_attempts=6, base={base})"
    assert result.verdicts[0].text.startswith(f"Keep {result.best.name}: it gives worker time")


def test_a_tie_that_is_much_better_than_today_in_another_way_wins():
    result = tuned(base=9, vary={WORKERS: steps(1, 6), BASE: steps(1, 9)})
    assert result.best.values[BASE] < 9
    assert "cuts p95 latency from 10 s" in result.verdicts[0].text


def sized(objective, workers, rate=2, most=20, name="today", policy=None, **changes):
    """Jobs take 1 s, so `rate` workers are busy all the time."""
    scenario = {"duration": "20m", "job_types": [{"rate": rate, "duration": 1}], "pools": [{"workers": workers}]}
    spec = {"objective": objective, "scenario": scenario, "policies": [{"name": name, **(policy or {})}]}
    return tune(experiment(spec, vary={WORKERS: steps(1, most)}, replications=10, **changes), threads=1)


@pytest.mark.parametrize("workers", [1, 2, 3, 4, 20])
@pytest.mark.parametrize(("objective", "cheapest"), [("lost", 3), ("throughput", 3), ("wait_p95", 6)])
def test_a_tie_goes_to_the_cheapest_that_keeps_up_whatever_today_has(workers, objective, cheapest):
    result = sized(objective, workers)
    assert result.best.values[WORKERS] == cheapest
    assert result.verdicts[0].text.startswith("Keep") == (workers == cheapest)


def test_the_search_goes_on_to_the_cheapest_tie_that_meets_the_requirements():
    result = sized("lost", 4, rate=10.5, most=200, name="plain", require=["wait_p95 < 1"])
    assert result.best.values[WORKERS] == 12
    assert ", but it costs less." in result.verdicts[0].text


def test_a_tie_at_no_loss_asks_for_no_more_runs():
    assert sized("lost", 20).verdicts[0].notes == []


def test_the_verdict_says_why_a_today_with_no_idle_time_is_not_kept():
    result = sized("lost", 3, rate=2.95)
    assert result.best.values[WORKERS] == 4
    assert "Today's workers have next to no idle time" in result.verdicts[0].text


@pytest.mark.parametrize("apart", [0, 0.001])
@pytest.mark.parametrize("objective", ["lost", "makespan"])
def test_a_traced_batch_may_keep_every_worker_busy(apart, objective):
    """With 4 workers or 12 it takes the same worker time, and with 12 it is done soonest."""
    scenario = {"trace": [{"at": n * apart, "duration": 10} for n in range(12)], "pools": [{"workers": 4}]}
    spec = {"objective": objective, "scenario": scenario, "policies": [{"name": "today"}]}
    result = tune(experiment(spec, vary={WORKERS: steps(1, 20)}), threads=1)
    assert result.best.values[WORKERS] == 12
    assert "a month" not in result.verdicts[0].text


def test_a_cheaper_configuration_that_loses_a_few_jobs_is_no_tie():
    result = sized("lost", 20, policy={"limits": {"ttl": 2}})
    assert result.best.metrics["lost"] == 0
    assert result.best.values[WORKERS] in (5, 6, 7)


@pytest.mark.parametrize("seed", range(3))
def test_a_tie_among_changes_goes_to_the_quickest(seed):
    result = tuned(workers=3, seed=seed)
    assert (result.best.values[WORKERS], result.best.values[BASE]) == (1, 2)
    assert result.verdicts[0].text.startswith("The best configuration found is")


def test_today_is_not_kept_if_it_misses_a_requirement():
    result = tuned(base=2.9, require=["latency_p95 < 3.5s"])
    assert result.best.values[BASE] < 2.5


def test_a_limit_that_is_far_from_being_reached_does_not_bind():
    assert tuned().search.binding is None
