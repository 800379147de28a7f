"""A run that cannot end within the limits is stopped, with its true cause. One that is only long is not."""

from types import SimpleNamespace

import psutil
import pytest

import engine
from engine.runner import stopping
from engine.runner.simulator import Simulator
from tests.engine.simulating import experiment, result, trace

POISON = trace((0, 1), job_types=[{"poison_rate": 1}])
FOR_EVER = {"curve": "fixed", "max_attempts": "unlimited"}


@pytest.fixture
def impatient(monkeypatch):
    """A run is examined after a hundredth of the usual number of idle events."""
    monkeypatch.setattr(stopping, "IDLE_EVENTS", 100_000)
    monkeypatch.setattr(Simulator, "slice_events", 5000)


def cell_of(scenario, policy):
    return result(scenario, policy).cells[0]


def test_a_run_that_would_never_end_is_stopped_and_cannot_win():
    found = result(POISON, {"retry": FOR_EVER}, objective="attempts")
    cell = found.cells[0]
    assert (cell.stopped, cell.metrics["unfinished"], found.verdicts[0].leader) == (1, 1, None)
    assert cell.stop_reason.startswith('it would never end: 1 job, such as of the type "job", kept failing')
    assert cell.stop_reason in found.verdicts[0].text
    assert cell.metrics["attempts"] < stopping.IDLE_EVENTS


@pytest.mark.parametrize(
    "policy",
    [
        {"retry": FOR_EVER, "delivery": {"lease": "1h", "prefetch": 2, "poll": 1}, "limits": {"rate": 0.3}},
        {"retry": FOR_EVER | {"waits_in": "slot"}, "autoscale": {"min": 1, "max": 3}},
        {"retry": FOR_EVER, "delivery": {"lease": 5, "on": {"error": "lease"}}},
    ],
)
def test_the_routine_events_of_a_loop_are_no_way_out_of_it(impatient, policy):
    assert "would never end" in cell_of(POISON, policy).stop_reason


def test_a_poll_that_always_outlasts_its_lease_is_endless_with_all_that_wait_behind_it(impatient):
    scenario = trace(*[(0, 1)] * 900, pools=[{"workers": 2}])
    cell = cell_of(scenario, {"preset": "kafka", "partitions": {"count": 1}})
    assert "would never end" in cell.stop_reason
    assert "Lengthen delivery.lease" in cell.stop_reason
    assert cell.metrics["unfinished"] == 900


@pytest.mark.parametrize(("fail_rate", "limits"), [(0.05, {}), (0.002, {}), (0.05, {"rate": 1, "burst": 10})])
def test_polls_that_failures_cut_short_go_on_until_each_has_a_job_that_is_too_long(impatient, fail_rate, limits):
    rows = [(0, 400 if number == 40 else 100) for number in range(60)]
    scenario = trace(*rows, job_types=[{"fail_rate": fail_rate}], pools=[{"workers": 1}])
    cell = cell_of(scenario, {"preset": "kafka", "limits": limits})
    assert "would never end" in cell.stop_reason
    # The job before the long one is always in a poll with it.
    assert (cell.metrics["done"], cell.metrics["unfinished"]) == (39, 21)


def test_faults_that_have_cleared_do_not_keep_a_loop_going(impatient):
    scenario = trace(*[(0, 400)] * 4, job_types=[{"fail_rate": 0.5, "fault_duration": 30}], pools=[{"workers": 1}])
    assert "would never end" in cell_of(scenario, {"preset": "kafka"}).stop_reason


def test_jobs_that_seldom_all_get_through_without_a_crash_are_not_endless(impatient):
    scenario = trace(*[(0, 60)] * 16, job_types=[{"crash_rate": 0.5}], pools=[{"workers": 1, "concurrency": 16}])
    cell = result(scenario, {"retry": FOR_EVER}, replications=3).cells[0]
    assert (cell.stopped, cell.metrics["done"]) == (0, 16)


def test_a_prefetched_job_that_never_starts_does_not_keep_a_loop_going(impatient):
    scenario = {"duration": 600, "job_types": [{"every": 300, "duration": 900}], "pools": [{"workers": 1}]}
    scaler = {"like": "keda", "signal": "ready", "grace": 30}
    policy = {"preset": "celery", "delivery": {"ack": "late"}, "autoscale": scaler}
    assert "would never end" in cell_of(scenario, policy).stop_reason


def test_a_batch_that_seldom_keeps_its_heartbeats_is_not_endless(impatient):
    scenario = trace(*[(0, 60)] * 13, job_types=[{"blocking_rate": 0.5}])
    policy = {"preset": "bullmq", "batch": {"size": 13}, "delivery": {"max_redeliveries": "unlimited"}}
    cell = result(scenario | {"pools": [{"workers": 1}]}, policy, replications=20).cells[0]
    assert (cell.stopped, cell.metrics["done"]) == (0, 13)


def test_a_rare_crash_behind_the_first_job_of_a_poll_matters_only_if_it_ends_jobs(impatient):
    job_types = [{"name": "a"}, {"name": "b", "crash_rate": 1e-6}]
    scenario = trace((0, 1, 0, "a"), *[(0, 1, 0, "b")] * 400, job_types=job_types, pools=[{"workers": 1}])
    assert cell_of(scenario, {"preset": "kafka", "delivery": {"on": {"crash": "dead"}}}).metrics["unfinished"] == 0
    assert "would never end" in cell_of(scenario, {"preset": "kafka"}).stop_reason


def test_a_token_bucket_keeps_a_loop_going_only_while_it_runs_down(impatient):
    def under(rate):
        return cell_of(
            POISON, {"retry": FOR_EVER | {"base": 0}, "limits": {"rate": rate, "burst": 500, "throttled": "drop"}}
        )

    assert under(0.999).metrics["dropped"] == 1
    assert "would never end" in under(1.001).stop_reason


def test_a_job_that_a_poison_jobs_crash_always_takes_with_it_is_endless(impatient):
    job_types = [{"name": "poison", "poison_rate": 1, "poison_effect": "crash"}, {"name": "sound"}]
    scenario = trace(
        (0, 1, 0, "poison"), (0, 2, 0, "sound"), job_types=job_types, pools=[{"workers": 1, "concurrency": 2}]
    )
    cell = cell_of(scenario, {"preset": "celery", "delivery": {"ack": "late"}})
    assert ("would never end" in cell.stop_reason, cell.metrics["unfinished"]) == (True, 2)


def test_a_job_that_every_scale_down_hands_back_is_endless(impatient):
    """KEDA sees no ready job, so it stops the worker after 300 s, and the job's return starts another."""
    cell = cell_of(
        trace((0, 600)), {"preset": "sidekiq", "autoscale": {"like": "keda", "signal": "ready", "grace": 30}}
    )
    assert "would never end" in cell.stop_reason
    assert "Lengthen autoscale.grace" in cell.stop_reason
    assert cell.metrics["unfinished"] == 1


@pytest.mark.parametrize("scaler", [{}, {"grace": 2}, {"phase": "clock"}])
def test_a_batch_that_every_scale_down_hands_back_before_it_is_due_is_endless(impatient, scaler):
    autoscale = {"like": "keda", "signal": "ready", "poll": 2, "cooldown": 0} | scaler
    policy = {"delivery": {"prefetch": 3}, "batch": {"size": 2, "wait": 4}, "autoscale": autoscale}
    assert "would never end: its jobs are stranded" in cell_of(trace((0, 1)), policy).stop_reason


@pytest.mark.parametrize(
    ("scenario", "policy", "words"),
    [
        (POISON, {"preset": "celery"}, "kept failing"),
        (POISON, {"preset": "bullmq", "retry": FOR_EVER | {"base": 1}}, "kept failing"),
        (POISON, {"autoscale": {"max": 3, "grace": 30}}, "kept failing"),
        (trace((0, 7), job_types=[{"fail_rate": 0.01}]), {"delivery": {"lease": 5, "late_ack": "refuse"}}, "lease"),
        (trace(*[(0, 1)] * 10), {"preset": "sqs-lambda", "limits": {"ttl": "none"}}, "kept failing"),
    ],
)
def test_ways_out_that_a_steady_loop_never_takes_do_not_keep_it_going(impatient, scenario, policy, words):
    reason = cell_of(scenario | {"pools": [{"workers": 3}]}, {"retry": FOR_EVER} | policy).stop_reason
    assert reason.startswith("it would never end")
    assert words in reason


def test_late_jobs_whose_waits_grow_may_yet_end(impatient):
    scenario = trace(*[(0, 20)] * 5, job_types=[{"dependency": "db"}], pools=[{"workers": 50}])
    scenario["dependencies"] = [{"name": "db", "capacity": 1, "overload": "wait"}]
    retry = {"max_attempts": "unlimited", "curve": "linear", "base": 0.002}
    delivery = {"lease": 30, "late_ack": "refuse", "on": {"expiry": "retry"}}
    assert cell_of(scenario, {"retry": retry, "delivery": delivery}).metrics["done"] == 5


def test_keys_that_fill_the_memory_are_named(monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_RUN_MB", "5")
    scenario = {"jobs": 500_000, "job_types": [{"rate": 100, "duration": 0, "keys": {"count": 10**9}}]}
    assert "keys after" in cell_of(scenario, {"unique": {"ttl": "1d"}}).stop_reason


def test_a_loop_that_takes_no_time_is_endless_whatever_lies_ahead(impatient):
    scenario = trace((0, 0), (5, 0), job_types=[{"poison_rate": 1}], until=10)
    cell = cell_of(scenario, {"retry": FOR_EVER | {"base": 0}, "limits": {"ttl": 1}})
    assert "never end" in cell.stop_reason
    assert "with no time passing" in cell.stop_reason
    assert cell.metrics["lost"] is None  # The second job never came.


CALLER = trace((0, 1), job_types=[{"dependency": "api"}], dependencies=[{"name": "api"}])
LONG_BUT_FINITE = {
    "attempts": (POISON, {"retry": FOR_EVER | {"max_attempts": 400_000}}, "dead"),
    "ttl": (POISON, {"retry": FOR_EVER, "limits": {"ttl": "2w"}}, "dropped"),
    "until": (POISON | {"until": "2w"}, {"retry": FOR_EVER}, "unfinished"),
    "recorded failures": (trace((0, 1, 400_000)), {"retry": FOR_EVER}, "done"),
    "a fault that lasts": (
        trace((0, 1), job_types=[{"fail_rate": 1, "fault_duration": "2w"}]),
        {"retry": FOR_EVER},
        "done",
    ),
    "an outage": (CALLER | {"incidents": [{"kind": "outage", "at": 0, "duration": "1w"}]}, {"retry": FOR_EVER}, "done"),
    "a token": (trace((0, 1), (0, 1)), {"retry": FOR_EVER, "limits": {"rate": 2e-6, "throttled": "fail"}}, "done"),
    "a long attempt": (
        trace((0, "1w"), (0, 1), pools=[{"workers": 2}]),
        {"retry": FOR_EVER, "limits": {"concurrency": 1, "throttled": "fail"}},
        "done",
    ),
    "a breaker that outlasts the outage": (
        CALLER | {"incidents": [{"kind": "outage", "at": 0, "duration": "3d"}]},
        {"retry": FOR_EVER, "breaker": {"window": 2, "cooldown": "70h", "when_open": "fail"}},
        "done",
    ),
    "calls that take turns": (
        trace(
            *[(0, "10h")] * 4,
            job_types=[{"fail_rate": 0.5, "dependency": "api"}],
            dependencies=[{"name": "api", "capacity": 1, "fail_after": 0.001}],
            pools=[{"workers": 4}],
        ),
        {"retry": FOR_EVER},
        "done",
    ),
    "chance": (trace(*[(0, 1)] * 3, job_types=[{"fail_rate": 0.999998}]), {"retry": FOR_EVER}, "done"),
    "a budget": (POISON, {"retry": FOR_EVER | {"budget": {"ratio": 0.1, "burst": 300_000}}}, "dead"),
    "a countdown": (trace(*[(0, 0.001)] * 5, job_types=[{"delay": "2000d"}]), {"preset": "celery"}, "done"),
    "a lease": (
        POISON,
        {"retry": FOR_EVER | {"waits_in": "slot"}, "delivery": {"lease": "2w", "max_redeliveries": 0}},
        "dead",
    ),
    "a wait that is seldom above 0": (
        trace((0, 0), job_types=[{"poison_rate": 1}]),
        {"retry": FOR_EVER | {"jitter": "full", "round": 1}, "limits": {"ttl": 1.5}},
        "dropped",
    ),
    "tokens that run out": (
        trace((0, 0), job_types=[{"poison_rate": 1}], until=10),
        {"retry": FOR_EVER | {"base": 0}, "limits": {"rate": 1, "burst": 400_000}},
        "unfinished",
    ),
    "a wait that comes to outlast the lease": (
        trace((0, 0.001), job_types=[{"poison_rate": 1}]),
        {
            "retry": FOR_EVER | {"curve": "linear", "base": 0.0001, "waits_in": "worker"},
            "delivery": {"lease": 30, "max_redeliveries": 0},
        },
        "dead",
    ),
    "a throttle after timeouts": (
        trace((0, 1)),
        {
            "timeout": 0.001,
            "retry": FOR_EVER | {"base": 0},
            "limits": {"rate": 1, "burst": 300_000, "throttled": "fail"},
            "delivery": {"on": {"error": "dead"}},
        },
        "dead",
    ),
    "a crash after recorded failures": (
        trace((0, 1, 300_000), job_types=[{"poison_rate": 1, "poison_effect": "crash"}]),
        {"retry": FOR_EVER, "delivery": {"on": {"crash": "dead"}}},
        "dead",
    ),
    "redeliveries": (
        trace((0, 1), job_types=[{"poison_rate": 1, "poison_effect": "crash"}]),
        {"retry": FOR_EVER, "delivery": {"max_redeliveries": 300_000}},
        "dead",
    ),
}


@pytest.mark.parametrize("way_out", LONG_BUT_FINITE)
def test_a_long_but_finite_run_comes_to_its_end(impatient, way_out):
    scenario, policy, outcome = LONG_BUT_FINITE[way_out]
    cell = cell_of(scenario, policy)
    assert (cell.stop_reason, cell.metrics[outcome]) == (None, cell.metrics["jobs"])
    assert cell.metrics["attempts"] > 2 * stopping.IDLE_EVENTS


def test_waits_that_grow_bring_the_end_nearer_than_the_pace_so_far_says(impatient, monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_EVENTS", "5000000")
    scenario = trace((0, 0), job_types=[{"poison_rate": 1}], until="20d")
    cell = cell_of(scenario, {"retry": {"curve": "linear", "base": 1e-6, "max_attempts": "unlimited"}})
    assert (cell.stop_reason, cell.metrics["unfinished"]) == (None, 1)


@pytest.mark.parametrize(
    ("job_type", "timeout"), [({"poison_rate": 0.5}, 9), ({"fail_rate": 1}, 9), ({"fail_rate": 0.1}, 0.5)]
)
def test_jobs_that_cannot_succeed_loop_for_ever(impatient, job_type, timeout):
    cell = cell_of(trace(*[(0, 1)] * 20, job_types=[job_type]), {"retry": FOR_EVER, "timeout": timeout})
    assert "would never end" in cell.stop_reason
    assert cell.metrics["unfinished"] + cell.metrics["done"] == 20


def test_a_loop_that_cannot_be_judged_is_named_at_the_limit(impatient, monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_EVENTS", "500000")
    cell = cell_of(CALLER | {"incidents": [{"kind": "outage", "at": 0, "duration": "99w"}]}, {"retry": FOR_EVER})
    assert cell.stop_reason.startswith("it needs more than 500,200 events")
    assert "kept failing" in cell.stop_reason


def test_a_run_is_stopped_before_a_jobs_counters_overflow(monkeypatch):
    monkeypatch.setattr(stopping, "MAX_ATTEMPTS", 1000)
    monkeypatch.setattr(stopping, "_EVENTS_BETWEEN_COUNTS", 1000)
    assert cell_of(POISON, {"retry": FOR_EVER}).stop_reason.startswith("a job was tried more than 1,000 times")


def test_poison_on_sqs_ends_when_its_messages_expire():
    scenario = {
        "jobs": 1000,
        "job_types": [{"rate": 100, "duration": 0.2, "poison_rate": 1}],
        "pools": [{"workers": 100}],
    }
    cell = cell_of(scenario, {"preset": "sqs"})
    assert (cell.stopped, cell.metrics["dropped"], cell.metrics["unfinished"]) == (0, 1000, 0)


def test_a_run_that_is_finite_but_far_too_long_is_stopped_at_once_and_not_called_endless(impatient):
    cell = cell_of(POISON, {"retry": FOR_EVER | {"max_attempts": 2**31 - 1}})
    assert cell.stop_reason.startswith("at its pace it needs more than 2,000,000,200 events (QUEUELAB_MAX_EVENTS")
    assert set(cell.metrics.values()) == {None}


def test_the_limit_on_events_also_stops_a_run_that_makes_progress(monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_EVENTS", "1000")
    scenario = {"jobs": 1000, "job_types": [{"rate": 0.001, "poison_rate": 1}]}
    assert "QUEUELAB_MAX_EVENTS" in cell_of(scenario, {"retry": FOR_EVER | {"max_attempts": 500}}).stop_reason


FILLING = {
    "backlog": ({"rate": 50, "queue": "mail"}, {}, 'waited in the queue "mail"'),
    "prefetched": ({"rate": 50, "queue": "mail"}, {"delivery": {"prefetch": 10**6}}, 'waited in the queue "mail"'),
    "lease": ({"rate": 1, "delay": "100d"}, {"preset": "celery"}, "the lease of 60 min keeps ending"),
    "backoff": ({"rate": 0.5, "fail_rate": 1}, {"retry": {"base": "100w"}}, "waiting out a delay, a backoff"),
}


@pytest.mark.parametrize("cause", FILLING)
def test_a_run_that_outgrows_its_memory_is_stopped_with_the_cause(monkeypatch, cause):
    job_type, policy, words = FILLING[cause]
    monkeypatch.setenv("QUEUELAB_MAX_RUN_MB", "30")
    found = result({"jobs": 2_000_000 if cause != "lease" else 100_000, "job_types": [job_type]}, policy)
    cell = found.cells[0]
    assert cell.stop_reason.startswith("it needed more than 30 MB (QUEUELAB_MAX_RUN_MB sets that)")
    assert words in cell.stop_reason
    assert (cell.metrics["lost"], found.verdicts[0].leader) == (None, None)
    assert max(cell.series.backlog) > 10_000


def test_a_stopped_cell_has_the_same_workload_as_one_that_ends(monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_RUN_MB", "10")
    found = result({"jobs": 1_200_000, "job_types": [{"rate": 50}]}, {}, {"pools": [{"workers": 99}]})
    assert [cell.stopped for cell in found.cells] == [1, 0]
    assert found.cells[0].workload == found.cells[1].workload


def test_a_partly_stopped_cell_counts_attempts_over_the_runs_that_ended(monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_EVENTS", "1000")
    scenario = {"jobs": 10, "job_types": [{"rate": 1, "poison_rate": 0.05}]}
    found = result(scenario, {"retry": FOR_EVER}, {"retry": {"max_attempts": 2}}, replications=20)
    cell, verdict = found.cells[0], found.verdicts[0]
    assert 0 < cell.stopped < 20
    assert cell.attempts_per_job == {"1": 10}
    assert cell.stop_reason not in verdict.text
    assert sum(cell.stop_reason in note for note in verdict.notes) == 1


def test_a_run_ends_before_the_machine_is_out_of_memory(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    with pytest.raises(MemoryError, match=r"ran short of memory when a run had taken 1\d\d MB: jobs arrive faster"):
        result({"jobs": 5_000_000, "job_types": [{"rate": 50}]})


@pytest.mark.parametrize(
    ("scenario", "key"),
    [
        ({"incidents": [{"kind": "inject", "at": 0, "count": 10**8}]}, "scenario.incidents.0.count"),
        ({"duration": "1d", "job_types": [{"rate": 2000, "delay": "1d"}]}, "scenario.job_types.0.delay"),
        ({"duration": "1d", "job_types": [{"rate": 2000, "burst": 10**8}]}, "scenario.job_types.0.burst"),
    ],
)
def test_jobs_that_cannot_all_be_in_flight_are_refused_beforehand(scenario, key):
    with pytest.raises(engine.SpecError, match="QUEUELAB_MAX_RUN_MB") as refused:
        engine.plan(experiment(scenario))
    assert refused.value.problems[0].field == key


def test_a_delay_is_not_held_against_a_type_that_has_no_jobs_in_the_run():
    nightly = {"name": "nightly", "rate": 3000, "delay": "4h", "profile": {"period": "24h", "factors": [0, 1, 1, 1]}}
    plan = engine.plan(experiment({"duration": "6h", "job_types": [{"name": "web", "rate": 2000}, nightly]}))
    assert plan.jobs_per_run == [pytest.approx(2000 * 6 * 3600)]


def test_a_delay_is_not_held_to_the_time_that_other_types_bursts_would_take():
    bursty = [{"name": name, "rate": 0.001, "burst": 10**7} for name in "abc"]
    assert engine.plan(experiment({"duration": 10, "job_types": [*bursty, {"rate": 2000, "delay": "10d"}]})).cells


def test_stranded_jobs_that_a_ttl_will_drop_are_not_endless(impatient):
    autoscale = {"like": "keda", "signal": "ready", "poll": 2, "cooldown": 0}
    policy = {"delivery": {"prefetch": 3}, "batch": {"size": 2, "wait": 4}, "autoscale": autoscale}
    assert cell_of(trace((0, 1)), policy | {"limits": {"ttl": "10d"}}).metrics["dropped"] == 1


def test_a_job_that_meets_a_faster_pool_once_its_worker_is_recycled_is_not_endless(impatient):
    pools = [{"name": "slow", "recycle_after": 400_000}, {"name": "fast", "speed": 4}]
    assert cell_of(trace((0, 10), pools=pools), {"timeout": 5, "retry": FOR_EVER}).metrics["done"] == 1
