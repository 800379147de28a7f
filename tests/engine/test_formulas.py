"""Queueing theory, since the kernel and the reference could share a misunderstanding."""

import math

import numpy as np
import pytest

from tests.engine.simulating import Run, metrics, result

EXPONENTIAL = {"dist": "exponential", "mean": 1}


def queue(rate, workers=1, duration=EXPONENTIAL, jobs=200_000, **job_type):
    return {
        "jobs": jobs,
        "job_types": [{"rate": rate, "duration": duration} | job_type],
        "pools": [{"workers": workers}],
    }


def test_erlang_c():
    found = metrics(queue(3.2, 4), replications=10)
    assert (found.latency_mean, found.wait_p95, found.utilization) == pytest.approx((1.7455, 3.0987, 0.8), rel=0.025)


def test_erlang_b():
    found = metrics(queue(3, 4), {"limits": {"max_queue": 0}}, replications=5)
    assert found.dropped / found.jobs == pytest.approx(0.20611, rel=0.01)


@pytest.mark.parametrize("order", ["fifo", "lifo"])
def test_pollaczek_khinchine_under_any_order_that_is_blind_to_duration(order):
    found = metrics(queue(0.5, duration={"dist": "uniform", "min": 0.5, "max": 2.5}), {"order": order}, replications=10)
    assert found.wait_mean == pytest.approx(2.5833, rel=0.025)


@pytest.mark.parametrize("by_queue", [True, False])
def test_cobham(by_queue):
    job_types = [
        {"name": name, "queue": name if by_queue else "q", "priority": rank, "rate": rate, "duration": EXPONENTIAL}
        for name, rank, rate in (("urgent", -1, 0.3), ("bulk", 0, 0.4))
    ]
    found = result({"jobs": 200_000, "job_types": job_types}, {"order": "priority"}, replications=10).cells[0].by_type
    assert (found["urgent"]["wait_mean"], found["bulk"]["wait_mean"]) == pytest.approx((1, 3.3333), rel=0.03)


def test_independent_failures():
    found = metrics(queue(1, 4, fail_rate=0.5, poison_rate=0.2), {"retry": {"max_attempts": 3}})
    assert (found.dead, found.retries) == pytest.approx((200_000 * 0.3, 200_000), rel=0.01)


def test_erlang_c_for_a_pool_of_connections():
    pooled = {"dependencies": [{"name": "db", "capacity": 4, "overload": "wait"}]}
    found = metrics(queue(3.2, 500, dependency="db") | pooled, replications=10)
    assert (found.latency_mean, found.wait_max) == pytest.approx((1.7455, 0), rel=0.025)


def test_erlang_b_for_unique_jobs():
    """Each key is one server with no waiting room, and is offered a load of 0.5."""
    found = metrics(queue(5, 10, keys={"count": 10}), {"unique": {"until": "end"}})
    assert found.merged / found.jobs == pytest.approx(0.5 / 1.5, rel=0.015)


def test_a_debounce_runs_the_jobs_that_a_quiet_spell_follows():
    found = metrics(queue(5, 100, keys={"count": 10}, delay=3), {"unique": {"until": "start", "keep": "last"}})
    assert found.done / found.jobs == pytest.approx(math.exp(-0.5 * 3), rel=0.015)


@pytest.mark.parametrize("policy", [{"in_order": True}, {"limits": {"concurrency": 1, "per": "key"}}])
def test_each_key_that_runs_one_at_a_time_is_an_m_m_1_queue(policy):
    found = metrics(queue(6, 10, keys={"count": 10}), policy, replications=3)
    assert (found.latency_mean, found.out_of_order) == pytest.approx((1 / (1 - 0.6), 0), rel=0.025)


@pytest.mark.parametrize(("count", "skew"), [(5, 0), (5, 2), (1000, 1), (1_000_000, 0.7), (1_000_000, 1.3)])
def test_zipf_shares(count, skew):
    keys = Run(queue(1, 4, jobs=50_000, keys={"count": count, "skew": skew})).jobs["key"]
    shares = np.cumsum(np.arange(1.0, count + 1) ** -skew)
    ranks = [0, 1, 3, count // 100, count // 2, count - 1]
    assert [(keys <= rank).mean() for rank in ranks] == pytest.approx(shares[ranks] / shares[-1], abs=0.007)


def test_a_token_bucket_of_one_is_an_m_d_1_queue():
    found = metrics(queue(1.4, 100), {"limits": {"rate": 2}}, replications=3)
    assert found.wait_mean == pytest.approx(0.7 * 0.5 / (2 * 0.3), rel=0.025)


def test_a_chord_waits_for_its_slowest_job():
    """The longest of n exponential times is the n-th harmonic number, and one job in 100 is poison."""
    first = {"name": "first", "rate": 1, "then": [{"type": "part", "count": 6}, {"type": "last"}]}
    job_types = [first, {"name": "part", "duration": EXPONENTIAL, "poison_rate": 0.01}, {"name": "last"}]
    found = metrics({"jobs": 50_000, "job_types": job_types, "pools": [{"workers": 100}]})
    assert found.workflow_latency_mean == pytest.approx(1 + sum(1 / n for n in range(1, 7)) + 1, rel=0.01)
    assert found.workflows_lost / found.workflows == pytest.approx(1 - 0.99**6, rel=0.05)


@pytest.mark.parametrize(("recycles", "concurrency"), [("worker", 1), ("slot", 1), ("slot", 4)])
def test_the_capacity_lost_to_recycling(recycles, concurrency):
    """Ten attempts of a second each cost one slot a restart of five."""
    pools = [{"workers": 3, "concurrency": concurrency, "recycle_after": 10, "restart": 5}]
    found = metrics(queue(100, jobs=50_000) | {"pools": pools}, {"platform": {"recycles": recycles}})
    assert (found.throughput, found.crashes) == pytest.approx((3 * concurrency * 10 / 15, 0), rel=0.015)


def test_a_sweep_adds_half_its_interval_on_average():
    scenario = {"trace": [{"at": 0, "duration": 1}], "incidents": [{"kind": "crash", "at": 0.5}]}
    found = metrics(scenario, {"delivery": {"lease": 30, "sweep": 20}}, replications=2000)
    assert found.latency_mean == pytest.approx(30 + 20 / 2 + 1, rel=0.01)


def test_intervals_cover_the_truth_about_95_times_in_100():
    vary = {"scenario.seed": {"from": 1, "to": 400, "steps": 400}}
    cells = result(queue(1, 50, jobs=50), replications=6, vary=vary).cells
    assert (
        368 <= sum(cell.intervals["latency_mean"][0] < 1 < cell.intervals["latency_mean"][1] for cell in cells) <= 392
    )


@pytest.mark.parametrize("replications", [1, 10])
@pytest.mark.parametrize(("rate", "overloaded"), [(0.5, False), (0.9, False), (1.1, True), (3, True)])
def test_overload_is_named(rate, overloaded, replications):
    assert result(queue(rate, jobs=20_000), replications=replications).cells[0].overloaded is overloaded


@pytest.mark.parametrize(
    ("incident", "policy", "overloaded"),
    [
        ({"kind": "surge", "at": 1400, "duration": "1d", "factor": 3}, {}, True),
        ({"kind": "surge", "at": 1700, "duration": 900, "factor": 3}, {}, False),
        ({"kind": "surge", "at": 1200, "duration": 900, "factor": 3}, {"limits": {"max_queue": 50}}, False),
        ({"kind": "stall", "at": 1000, "duration": 500}, {}, False),
        ({"kind": "inject", "at": 0, "count": 5000}, {}, False),
    ],
)
def test_only_a_pile_that_would_keep_growing_is_overload(incident, policy, overloaded):
    scenario = queue(0.7) | {"duration": 2000, "incidents": [incident]}
    assert result(scenario, policy, replications=10).cells[0].overloaded is overloaded
