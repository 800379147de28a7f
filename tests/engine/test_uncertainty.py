"""Intervals, requirements and how many replications are run. `benchmarks.calibration` measures them at length."""

from statistics import fmean

import numpy as np
import pytest

import engine
from benchmarks.calibration.scenarios import EQUAL_POLICIES, EXPONENTIAL, HEAVY_TAILS, RARE_EVENTS, RARE_LOSSES, loaded
from engine.planning.plan import WORK_PER_RUN
from engine.planning.replications import BUDGET
from engine.results.showing import describe_check
from engine.results.statistics import Sample, gamma_quantile, paired_difference, t_quantile
from engine.runner import chunks, rounds
from tests.engine.simulating import experiment, result, trace

SEEDS = {"scenario.seed": {"from": 1, "to": 200, "steps": 200}}


@pytest.mark.parametrize(
    ("tail", "degrees", "tabled"),
    [(0.025, 1, 12.7062), (0.025, 2, 4.30265), (0.05, 9, 1.83311), (0.0005, 30, 3.64596), (0.025, 1000, 1.96234)],
)
def test_t_quantiles_match_the_tables(tail, degrees, tabled):
    assert t_quantile(tail, degrees) == pytest.approx(tabled, rel=1e-5)


@pytest.mark.parametrize(("shape", "tail", "tabled"), [(1, 0.025, 3.6889), (5, 0.05, 9.1535), (10, 0.975, 4.7954)])
def test_gamma_quantiles_match_the_tables(shape, tail, tabled):
    assert gamma_quantile(np.array([shape * 1.0]), np.array([shape**0.5]), tail) == pytest.approx(tabled, rel=0.01)


@pytest.mark.parametrize(("events", "poisson"), [(0, 3.689), (1, 5.572), (10, 18.39)])
def test_rare_events_get_poissons_bound(events, poisson):
    _, high = Sample(np.array([[1.0] * events + [0.0] * (1000 - events)])).bounds(0.025, True, 1, 1)
    assert high * 1000 == pytest.approx(poisson, rel=0.01)


def test_paired_differences_skip_nulls_and_go_by_the_replications_that_both_had():
    found = paired_difference([2, 4, None, 9, 70], [1, 1, 5, None])
    assert (found.mean, *found.interval) == pytest.approx((2, 2 - 12.7062, 2 + 12.7062), rel=1e-5)
    assert not found.is_clear


def test_three_events_against_none_show_nothing_even_if_each_run_has_one():
    assert [paired_difference([1] * runs, [0] * runs, event=1).is_clear for runs in (3, 10)] == [False, True]


@pytest.mark.parametrize("name", ["five attempts", "a full queue"])
def test_ten_runs_cover_a_rare_loss(name):
    scenario, policy = RARE_LOSSES[name]
    cells = result(scenario, policy, replications=10, vary=SEEDS).cells
    true = fmean(cell.metrics["lost"] for cell in cells)
    assert fmean(cell.metrics["lost"] == 0 for cell in cells) > 0.4
    assert fmean(cell.intervals["lost"][0] <= true <= cell.intervals["lost"][1] for cell in cells) >= 0.93


@pytest.mark.parametrize("name", ["lognormal 12, four workers", "Pareto 1.5, four workers"])
def test_ten_runs_cover_the_waits_behind_a_heavy_tail(name):
    cells = result(*HEAVY_TAILS[name], replications=10, vary=SEEDS).cells
    for metric in ("wait_mean", "wait_p99"):
        true = fmean(cell.metrics[metric] for cell in cells)
        assert fmean(cell.intervals[metric][0] <= true <= cell.intervals[metric][1] for cell in cells) >= 0.93


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("a crash of 60 slots", "lost"),
        ("a slow job type", "wait_mean"),
        ("a large fan-out", "wait_p95"),
        ("poison that hangs", "wait_mean"),
    ],
)
def test_ten_runs_allow_for_a_rare_event_that_the_scenario_names(name, metric):
    cells = result(*RARE_EVENTS[name], replications=10, vary=SEEDS).cells
    true = fmean(cell.metrics[metric] for cell in cells)
    assert fmean(cell.intervals[metric][0] <= true <= cell.intervals[metric][1] for cell in cells) >= 0.93


def test_a_rare_event_in_one_pool_does_not_widen_the_intervals_of_another():
    job_types = [
        {"name": "web", "queue": "a", "rate": 2},
        {"name": "big", "queue": "b", "rate": "1/h", "duration": 1200},
    ]
    pools = [{"name": "a", "queues": ["a"], "workers": 9}, {"name": "b", "queues": ["b"]}]
    scenario = {"duration": "1h", "job_types": job_types, "pools": pools}
    assert result(scenario, replications=10, require=["web.latency_p95 < 2s"]).meets_requirements


def test_runs_go_on_until_such_events_have_been_seen():
    cell = result(*RARE_EVENTS["a crash of 60 slots"], replications=None, require=["lost < 0.05%"]).cells[0]
    assert (cell.replications, cell.meets_requirements) == (1000, False)


def test_equal_runs_add_nothing_to_what_a_limit_of_zero_rests_on():
    assert result(trace((0, 1), (1, 1)), replications=10, require=["lost <= 0"]).cells[0].checks[0].jobs_seen == 2


@pytest.mark.parametrize("name", ["full queues", "few attempts"])
def test_equal_policies_that_lose_jobs_seldom_get_a_winner(name):
    spec = EQUAL_POLICIES[name] | {"replications": 5, "vary": SEEDS}
    assert sum(each.winner is not None for each in engine.run(engine.parse(engine.Experiment, spec)).verdicts) <= 10


def test_an_interval_is_zero_to_zero_only_where_nothing_can_happen():
    idle = loaded(100, 30, 0.01, EXPONENTIAL, fail_rate=1e-6)
    intervals = result(idle, replications=10).cells[0].intervals
    assert all(intervals[name][1] > 0 for name in ("lost", "dead", "retries", "wait_mean", "wait_p99", "wait_max"))
    assert intervals["done"][0] < 100
    assert intervals["crashes"] == intervals["merged"] == intervals["batches"] == (0, 0)
    assert result(loaded(100, 1, 0.5, EXPONENTIAL), replications=10).cells[0].intervals["lost"] == (0, 0)
    assert result(trace((0, 1, 1)), replications=10).cells[0].intervals["lost"] == (0, 0)


def test_a_requirement_is_met_undecided_or_missed_by_its_bounds():
    scenario = loaded(2000, 1, 0.7, EXPONENTIAL)
    (first,) = result(scenario, replications=10, require=["wait_mean < 1h"]).cells[0].checks
    low, high = first.interval
    limits = (high * 1.001, (first.mean + high) / 2, (first.mean + low) / 2, low * 0.999)
    found = result(scenario, replications=10, require=[f"wait_mean < {limit}" for limit in limits])
    checks = found.cells[0].checks
    assert [(c.met, c.undecided, c.bound) for c in checks] == [
        (True, False, high),
        (False, True, high),
        (False, True, high),
        (False, False, low),
    ]
    assert [describe_check(check).split()[:2] for check in checks[::3]] == [["at", "most"], ["at", "least"]]
    assert not found.meets_requirements


def test_few_jobs_cannot_show_a_small_share():
    scenario = loaded(100, 4, 0.5, EXPONENTIAL, fail_rate=0.01)
    checks = result(scenario, replications=3, require=["lost < 0.01%", "done > 99.99%", "lost < 5%"]).cells[0].checks
    assert [(check.met, check.undecided) for check in checks] == [(False, True), (False, True), (True, False)]


@pytest.mark.parametrize("seed", [1, 2, 199])
def test_a_loss_in_one_run_of_twenty_misses_a_limit_of_zero(seed):
    scenario, policy = RARE_LOSSES["five attempts"]
    assert result(scenario | {"seed": seed}, policy, replications=None, require=["lost <= 0"]).cells[0].checks[0].missed


@pytest.mark.parametrize(("replications", "basis"), [(None, "none in 2 million jobs"), (3, "none in 6,000 jobs")])
def test_a_limit_of_zero_says_what_it_rests_on(replications, basis):
    found = result(loaded(2000, 4, 0.5, EXPONENTIAL, fail_rate=0.001), replications=replications, require=["lost <= 0"])
    assert found.meets_requirements
    assert found.verdicts[0].notes == [f"p0 meets lost <= 0 ({basis})."]


def test_a_plain_answer_takes_ten_runs_and_a_stated_number_is_obeyed():
    scenario, slow = loaded(10_000, 4, 0.5, EXPONENTIAL), {"pools": [{"workers": 4, "speed": 0.8}]}
    assert [cell.replications for cell in result(scenario, {}, slow, replications=None).cells] == [10, 10]
    assert result(*HEAVY_TAILS["Pareto 1.5, four workers"], replications=7).cells[0].replications == 7


def test_a_close_call_gets_the_runs_that_settle_it():
    spec = EQUAL_POLICIES["expiry"] | {"require": ["lost < 50%"]}
    spec["policies"] = [spec["policies"][0], spec["policies"][1] | {"pools": [{"workers": 2, "speed": 1.03}]}]
    few, enough = (engine.run(engine.parse(engine.Experiment, spec | {"replications": n})) for n in (10, None))
    assert (few.verdicts[0].winner, enough.verdicts[0].winner) == (None, "on b")


def test_only_the_cells_in_doubt_go_on_when_the_budget_is_short_and_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(rounds, "BUDGET", BUDGET // 20)
    vary = {"scenario.pools.0.workers": [4, 5, 6, 7, 8, 9]}
    spec = experiment(loaded(1000, 4, 0.9, EXPONENTIAL), replications=None, vary=vary, require=["wait_mean < 0.08"])
    alone = engine.run(spec, threads=1)
    counts = [cell.replications for cell in alone.cells]
    assert counts[2] > counts[0] == counts[-1]
    assert sum(count - 10 for count in counts) * (1000 + WORK_PER_RUN) <= BUDGET // 20
    assert len({cell.workload for cell in alone.cells}) == 1
    monkeypatch.setattr(chunks, "usable_threads", lambda *_: 3)
    monkeypatch.setattr(chunks, "MIN_WORK_PER_CHUNK", 1)
    assert engine.run(spec).model_dump_json() == alone.model_dump_json()
    stated = engine.run(spec.model_copy(update={"replications": counts[2]})).cells[2]
    assert (stated.metrics, stated.series) == (alone.cells[2].metrics, alone.cells[2].series)


def test_progress_only_rises_through_the_rounds():
    shares = []
    engine.run(
        experiment(*RARE_LOSSES["short runs"], replications=None, require=["lost < 0.012%"]), None, shares.append
    )
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1
