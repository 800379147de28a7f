"""Breaking points that are known on paper."""

import pytest

from engine.auditing import audit
from tests.auditing.systems import FIXED, brackets, finding, system
from tests.traces.recorded import Job, replaying, trace_of
from tests.tuning.test_search import erlang_c_wait

EXPONENTIAL = {"duration": {"dist": "exponential", "mean": 1}}
STORM = {
    "job": {"rate": 5, "duration": {"dist": "uniform", "min": 0.5, "max": 1.5}},
    "pool": {"workers": 5, "concurrency": 10},
    "scenario": {"dependencies": [{"name": "api", "capacity": 10, "overload": "slow"}]},
}


@pytest.mark.parametrize(
    ("policy", "retry_time"),
    [
        ({"retry": FIXED}, 60),
        ({"retry": {"base": 1, "max_attempts": 8}}, 127),
        ({"preset": "celery"}, 540),
        ({"preset": "sqs", "retry": {"max_attempts": 5}}, 120),
    ],
)
@pytest.mark.parametrize("rate", [2, "2/min"])
def test_an_outage_is_survived_for_the_total_retry_time(policy, retry_time, rate):
    found = finding("outage", policy, job={"rate": rate})
    assert brackets(found, retry_time + 1e-6)
    assert (found.target, found.breaks, found.recovers) == ("api", "lost", True)


def test_with_no_retry_any_outage_loses_jobs():
    found = finding("outage", {"preset": "bullmq"})
    assert (found.holds_at, found.survives) == (0, "none")
    assert found.text.startswith("An outage of api for even a moment loses jobs.")


@pytest.mark.parametrize("own", [{"poison_rate": 0.02}, {"fail_rate": 0.01, "fault_duration": 100}])
def test_jobs_that_are_lost_anyway_are_reported_once_and_move_no_limit(own):
    result = audit(system({"retry": FIXED}, faults=["outage", "load", "burst", "long_job"], job=own), 1)
    found = {each.fault: each for each in result.findings}
    assert result.no_fault.lost == pytest.approx(own.get("poison_rate", 0.01), rel=0.3)
    assert "With no fault it loses" in result.no_fault.text
    assert brackets(found["outage"], 60 + 1e-6)
    assert (found["load"].breaks, found["burst"].breaks_at, found["long_job"].breaks_at) == ("backlog", None, None)


def test_load_breaks_where_erlang_c_says():
    found = finding(
        "load", job=EXPONENTIAL | {"rate": 10}, pool={"workers": 20}, require=["wait_mean < 0.2 in every 1h"]
    )
    load = next(step / 100 for step in range(100, 200) if erlang_c_wait(20, step / 10) >= 0.2)
    assert 0.95 * load <= found.holds_at <= load
    assert found.breaks_at <= 1.05 * found.holds_at


@pytest.mark.parametrize(("rate", "workers"), [(2, 4), (0.05, 1), (30, 37)])
def test_with_no_requirement_load_breaks_where_the_workers_are_full(rate, workers):
    found = finding("load", job=EXPONENTIAL | {"rate": rate}, pool={"workers": workers})
    assert found.holds_at < workers / rate
    assert found.breaks_at == pytest.approx(workers / rate, rel=0.05)
    assert (found.breaks, found.recovers) == ("backlog", None)


def test_a_job_that_outlasts_its_lease_runs_twice():
    found = finding("long_job", {"delivery": {"lease": 45}})
    assert brackets(found, 45 + 1e-6)
    assert found.breaks == "duplicates"


def test_a_slowdown_breaks_where_jobs_reach_their_timeout():
    assert brackets(finding("slowdown", {"timeout": 5, "retry": FIXED}, pool={"workers": 40}), 5 + 1e-6)


def test_a_burst_breaks_where_the_queue_is_full():
    found = finding("burst", {"limits": {"max_queue": 500}}, job={"arrivals": "constant"})
    assert found.holds_at <= 504
    assert 500 <= found.breaks_at <= 1.05 * found.holds_at


def test_a_pool_may_lose_the_workers_that_it_does_not_need():
    found = finding("lost_workers", job={"rate": 6.5}, pool={"workers": 10})
    assert (found.holds_at, found.breaks_at) == (3, 4)


@pytest.mark.parametrize(("ack", "breaks_at"), [("early", 1), ("late", None)])
def test_a_crash_hits_a_running_job_however_idle_the_workers_are(ack, breaks_at):
    assert finding("crash", {"delivery": {"ack": ack}}, job={"rate": "1/min"}).breaks_at == breaks_at


@pytest.mark.parametrize(("grace", "breaks_at"), [(None, 1), (60, None)])
@pytest.mark.parametrize("fault", ["deploy", "scale_down"])
def test_a_stopping_worker_kills_the_jobs_that_outlast_its_grace(fault, grace, breaks_at):
    policy = {"preset": "celery", "autoscale": {"like": "hpa", "max": 8}}
    assert finding(fault, policy, job={"rate": 0.05, "duration": 45}, pool={"grace": grace}).breaks_at == breaks_at


def test_jobs_that_hang_take_the_spare_slots_for_good():
    found = finding("poison_hang", job={"rate": 2.5}, pool={"workers": 6})
    assert (found.holds_at, found.breaks_at, found.recovers) == (3, 4, False)


@pytest.mark.parametrize(("order", "is_safe"), [("fifo", False), ("fair_keys", True)])
def test_a_noisy_key_is_judged_by_the_other_keys(order, is_safe):
    found = finding("noisy_key", {"order": order}, job={"keys": {"count": 50}}, require=["wait_p95 < 20s"])
    assert found.is_safe == is_safe
    assert is_safe or found.remedy.settings == "order = fair_keys"


def test_a_retry_storm_never_recovers():
    found = finding("slowdown", {"timeout": 3, "retry": FIXED | {"base": 1, "max_attempts": 8}}, **STORM)
    assert found.recovers is False
    assert "never recovers" in found.text


def test_a_backlog_that_clears_slowly_does_recover():
    found = finding(
        "outage", {"retry": FIXED | {"max_attempts": "unlimited"}}, job={"rate": 3.6}, survive={"outage": 60}
    )
    assert (found.breaks_at, found.recovers) == (None, True)
    assert found.recovery == pytest.approx(9 * found.holds_at, rel=0.2)


def test_a_larger_fault_can_do_less_harm():
    """One lost job is allowed here and a late one is not, so a job that is long enough to time out does no harm."""
    found = finding(
        "long_job", {"timeout": 40, "retry": {"max_attempts": 1}}, require=["lost < 5%", "latency_max < 30s"]
    )
    assert brackets(found, 30)
    assert found.holds_again_at > 40


def test_a_requirement_on_time_does_not_hide_lost_jobs():
    found = finding("outage", {"retry": FIXED}, require=["latency_p95 < 10s"])
    assert found.requirement == "latency_p95 < 10s in every 5m"
    assert found.breaks_at < 20
    assert found.harms_at == pytest.approx(60, rel=0.05)


def test_the_answer_does_not_depend_on_the_length_of_the_run():
    keys = {"require": ["wait_p95 < 10s"], "faults": ["burst", "load"]}
    short, long = (audit(system(scenario={"duration": each}, **keys), 1) for each in ("5m", "2d"))
    assert short.findings == long.findings


def test_faults_strike_at_the_busiest_hour():
    profile = {"period": "24h", "factors": [0.2] * 15 + [1.6] + [0.5] * 8}
    result = audit(system(faults=["load"], scenario={"duration": "1h", "profile": profile}), 1)
    assert result.findings[0].breaks_at == pytest.approx(4 / 3.2, rel=0.05)
    assert "The busiest hour begins at 15:00, and its load is kept up throughout." in result.notes


def test_a_nightly_batch_is_not_taken_for_an_hourly_one():
    types = [{"name": "web", "rate": 1}, {"name": "report", "cron": "0 2 * * *", "burst": 20_000}]
    result = audit(system(faults=["load"], scenario={"job_types": types, "duration": "1d"}), 1)
    assert result.no_fault.holds


def test_a_trace_is_audited_at_its_busiest_hour():
    times = [*range(0, 7200, 4), *(7200 + step / 2 for step in range(7200)), *range(10_800, 14_400, 4)]
    scenario = {"pools": [{"workers": 3}], "job_types": [{"name": "mail"}]}
    trace = trace_of(*(Job(at, type="") for at in times))
    result = audit(
        replaying(trace, scenario, {"retry": FIXED}, replications=None, audit={"faults": ["load", "outage"]}), 1
    )
    found = {each.fault: each for each in result.findings}
    assert found["load"].breaks_at == pytest.approx(1.5, rel=0.05)
    assert (found["outage"].job_types, found["outage"].target) == (["mail"], "an assumed dependency")
    assert any(note.startswith("No dependency is declared for mail, so one is assumed") for note in result.notes)


def test_a_pair_is_a_finding_only_if_it_is_worse_than_its_parts():
    result = audit(system({"preset": "celery"}, faults=["hang", "outage", "deploy"]), 1)
    found = {each.fault: each for each in result.findings}
    assert (found["deploy"].breaks_at, found["hang"].is_safe) == (None, True)
    assert brackets(found["hang+deploy"], 35)
    assert "outage+deploy" not in found
    assert "These pairs are no worse than their parts: a deploy during an outage of api." in result.notes


def test_a_set_up_that_is_overloaded_already_is_told_so_with_the_load_that_it_holds():
    result = audit(system(faults=["load"], job={"rate": 5}), 1)
    assert not result.passed
    assert result.no_fault.text.startswith("With no fault, at its busiest, it already leaves a backlog")
    assert result.no_fault.remedy.settings == "6 workers"
    assert brackets(result.findings[0], 0.8)


def test_a_set_up_that_is_overloaded_already_is_not_said_to_survive_losing_its_workers():
    result = audit(system(faults=[], survive={"lost_workers": 4}, job={"rate": 5}), 1)
    assert (result.findings, result.passed) == ([], False)
    assert "It survives all" not in result.verdicts[0].text
    assert "It cannot keep up with no fault, which hides what these would do: lost workers." in result.notes


def test_a_set_up_that_loses_most_of_its_jobs_anyway_does_not_blame_a_deploy_for_them():
    scenario = {"dependencies": [{"name": "api", "rate": 0.5}]}
    result = audit(system({"retry": FIXED}, faults=["deploy", "long_job"], scenario=scenario), 1)
    assert result.no_fault.lost > 0.7
    assert [each.breaks_at for each in result.findings] == [None, None]


def test_a_poison_job_takes_the_jobs_beside_it_however_idle_its_worker_usually_is():
    trace = trace_of(*(Job(at) for at in range(7, 3600, 20)))
    scenario, keys = (
        {"pools": [{"workers": 1, "concurrency": 4}]},
        {"replications": None, "audit": {"faults": ["poison"]}},
    )
    found = next(
        each
        for each in audit(replaying(trace, scenario, {"preset": "celery"}, **keys), 1).findings
        if each.fault == "poison"
    )
    assert (found.breaks_at, found.breaks) == (1, "lost")
