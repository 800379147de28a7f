"""Queueing theory, since the kernel and the reference could share a misunderstanding."""

import pytest

from tests.engine.simulating import metrics, result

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
        ({"kind": "surge", "at": 1700, "duration": 900, "factor": 3}, {}, True),
        ({"kind": "surge", "at": 1200, "duration": 900, "factor": 3}, {"limits": {"max_queue": 50}}, False),
        ({"kind": "stall", "at": 1000, "duration": 500}, {}, False),
        ({"kind": "inject", "at": 0, "count": 5000}, {}, False),
    ],
)
def test_only_a_pile_that_is_still_growing_is_overload(incident, policy, overloaded):
    scenario = queue(0.7) | {"duration": 2000, "incidents": [incident]}
    assert result(scenario, policy, replications=10).cells[0].overloaded is overloaded
