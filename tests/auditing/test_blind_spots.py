"""Set-ups whose weak spot is not the busiest job type, pool or moment. Each answer is known on paper."""

import pytest

from engine.auditing import Subject, audit
from engine.auditing.probing import Criteria
from engine.runner.chunks import run_chunks
from engine.searching.steps import Stepper
from tests.auditing.systems import FIXED, brackets, finding, system
from tests.traces.recorded import Job, replaying, trace_of

SLOW = {"rate": 0.2}
WEB = {"name": "web", "rate": 0.5}
TWO_POOLS = [{"name": "p", "workers": 8, "queues": ["default"]}, {"name": "q", "workers": 1, "queues": ["b"]}]


def of_types(*types, **keys):
    return {"job_types": list(types), "dependencies": [], "duration": "7d"} | keys


def peaking_at(hour):
    return {"period": "24h", "factors": [1 if each == hour else 0.1 for each in range(24)]}


def capacity(load, policy=None, **keys):
    return audit(system(policy, faults=[], survive={"load": load}, **keys), 1).capacity


def test_each_pool_is_tried_at_its_own_busiest_hour():
    types = (
        {"name": "a", "rate": 2, "profile": peaking_at(3)},
        {"name": "b", "rate": 0.9, "profile": peaking_at(15), "queue": "b"},
    )
    result = audit(system(faults=["load"], scenario=of_types(*types, pools=TWO_POOLS)), 1)
    assert brackets(result.findings[0], 1 / 0.9)
    assert result.notes[0].startswith("The busiest hour begins at 3:00 for p and at 15:00 for q.")


def test_a_trace_is_tried_when_its_fullest_pool_is_busiest():
    jobs = [*(Job(at, type="a") for at in range(3600)), *(Job(at, type="b") for at in range(7200, 10_800, 2))]
    scenario = {"pools": TWO_POOLS, "job_types": [{"name": "a"}, {"name": "b", "queue": "b"}]}
    result = audit(replaying(trace_of(*jobs), scenario, {}, replications=None, audit={"faults": ["load"]}), 1)
    assert result.findings[0].breaks_at == pytest.approx(2, rel=0.05)
    assert any(note.startswith("Another hour is busier for p,") for note in result.notes)


def test_a_type_that_runs_only_at_night_meets_the_faults_too():
    types = WEB | {"profile": peaking_at(15)}, {"name": "pay", "cron": "0 3 * * *", "dependency": "bank"}
    scenario = of_types(*types, dependencies=[{"name": "bank", "fail_after": 0}])
    assert brackets(finding("outage", {"retry": FIXED}, scenario=scenario), 60 + 1e-6)


@pytest.mark.parametrize("when", [{"every": "6h"}, {"every": "100m"}, {"cron": "0 3 * * *"}])
def test_a_seldom_batch_is_not_lost_in_a_long_lead_in(when):
    """400 jobs of a second on four workers keep the last one waiting for 99 s."""
    policy = {"autoscale": {"like": "hpa", "min": 4, "max": 4, "stabilize": "1h"}}
    scenario = of_types(WEB, {"name": "batch", "burst": 400} | when)
    assert not audit(system(policy, faults=[], scenario=scenario, require=["wait_max < 90"]), 1).no_fault.holds


@pytest.mark.parametrize("delay", ["3h", "30d"])
def test_delayed_jobs_are_not_lost_and_bring_their_load(delay):
    scenario = of_types(SLOW | {"name": "now"}, SLOW | {"name": "later", "delay": delay}, pools=[{"workers": 1}])
    result = audit(system(faults=["load"], scenario=scenario), 1)
    assert result.no_fault.lost == 0
    assert result.findings[0].breaks_at == pytest.approx(2.5, rel=0.05)
    assert any("The delay of later is cut" in note for note in result.notes) == (delay == "30d")


def test_a_slowdown_meets_the_seldom_type_that_is_nearest_its_timeout():
    scenario = of_types(WEB, {"name": "report", "rate": "1/d", "duration": 100}, pools=[{"workers": 40}])
    assert brackets(finding("slowdown", {"timeout": 200, "retry": {"max_attempts": 1}}, scenario=scenario), 2)


def test_an_outage_meets_the_seldom_type_that_is_never_retried():
    policy = {"retry": FIXED, "types": {"pay.out": {"delivery": {"on": {"error": "dead"}}}}}
    found = finding("outage", policy, scenario=of_types(SLOW | {"name": "web"}, {"name": "pay.out", "rate": "1/d"}))
    assert found.holds_at == 0


def test_a_long_job_is_of_the_longest_type():
    scenario = of_types(WEB, {"name": "report", "rate": "2/h", "duration": 100})
    found = finding("long_job", {"delivery": {"lease": 120}}, scenario=scenario)
    assert (found.target, found.aim, found.is_safe) == ("report", 300, False)


def test_a_limit_on_one_type_holds_for_its_test_jobs():
    assert brackets(finding("long_job", job=SLOW, require=["call.latency_max < 60"]), 60)


def test_test_jobs_have_their_types_deadline():
    job, policy = {"rate": "1/h", "deadline": 60}, {"retry": FIXED | {"base": 1, "max_attempts": "unlimited"}}
    found = finding("outage", policy, job=job, scenario={"duration": "1d"}, require=["on_time > 99.9%"])
    assert found.breaks_at == pytest.approx(59, rel=0.06)


def test_a_deploy_meets_a_job_in_each_pool_that_shares_a_queue():
    scenario = {"pools": [{"name": "p", "grace": 60}, {"name": "q", "grace": 30}]}
    job = {"rate": "1/h", "duration": 45}
    result = audit(system({"preset": "celery"}, faults=["deploy"], job=job, scenario=scenario), 1)
    assert {each.target: each.breaks_at for each in result.findings} == {"p": None, "q": 1}


def test_a_crash_meets_a_batch_that_leaves_only_when_full():
    policy = {"batch": {"size": 10, "flush": "full"}, "delivery": {"ack": "early"}}
    assert finding("crash", policy, job={"rate": 0.01}).breaks_at == 1


def test_much_loss_of_its_own_hides_neither_the_limit_nor_its_cause():
    job = SLOW | {"poison_rate": 0.3, "poison_effect": "hang"}
    found = finding("outage", {"retry": FIXED, "timeout": 2}, job=job)
    assert brackets(found, 60 + 1e-6)
    assert "They run out of attempts after errors." in found.text


def test_a_backlog_that_grows_after_a_long_outage_is_not_taken_for_one_that_clears():
    """Once jobs have lined up at its rate limit, a Celery worker stalls, and cannot catch up with 80% of that rate."""
    pay = {"name": "pay", "rate": 1.6, "arrivals": "constant", "queue": "b", "dependency": "api", "duration": 0.5}
    pools = [{"name": name, "queues": [name], "concurrency": slots} for name, slots in (("default", 2), ("b", 4))]
    scenario = {"job_types": [pay | {"then": [{"type": "mail"}]}, {"name": "mail", "duration": 0.1}], "pools": pools}
    retry = {"max_attempts": 5, "curve": "exponential", "base": 1}
    policy = {"preset": "celery", "retry": retry, "types": {"mail": {"limits": {"rate": 2}}}}
    subject = Subject(system(policy, faults=["outage"], scenario=scenario, replications=1))
    search = subject.prober.trial(subject.prober.today, subject.faults[0], 1800, Criteria(frozenset()), True)
    stepper = Stepper(search, subject.judged, subject.limits)
    while stepper.result is None:
        stepper.advance(run_chunks(stepper.batch, 1))
    assert stepper.result.has("backlog")


def test_poison_jobs_do_not_merge():
    job = {"rate": 0.5, "keys": {"count": 100_000}}
    assert finding("poison_hang", {"unique": {}}, job=job).breaks_at == 4


@pytest.mark.parametrize(("most", "lost"), [(1, 1), (3, 9)])
def test_an_autoscaled_pool_does_not_survive_losing_all_its_workers(most, lost):
    policy = {"autoscale": {"like": "keda", "min": 0, "max": most}}
    result = audit(system(policy, faults=[], survive={"lost_workers": lost}, job=SLOW, pool={"workers": 1}), 1)
    assert (result.passed, result.findings[0].breaks_at) == (False, most)


def test_a_set_up_that_is_far_beyond_its_capacity_survives_no_load():
    result = audit(system(faults=[], survive={"load": 2}, job={"rate": 1, "duration": 20}, pool={"workers": 1}), 1)
    assert (result.findings[0].holds_at, result.findings[0].is_safe) == (0, False)
    assert (result.capacity.usage.workers, result.capacity.holds) == (41, True)


def test_capacity_can_be_many_times_the_workers_of_today():
    scenario = of_types({"name": "batch", "cron": "0 3 * * *", "burst": 600}, pools=[{"workers": 1}])
    assert capacity(1, scenario=scenario, require=["latency_max < 30.5"]).usage.workers == 20


def test_capacity_counts_a_pool_that_runs_only_retries():
    """Two first attempts a second, and 1.75 retries."""
    scenario = of_types(WEB | {"fail_rate": 0.5}, pools=TWO_POOLS)
    found = capacity(4, {"retry": FIXED | {"queue": "b"}}, scenario=scenario)
    assert [pool.workers for pool in found.pools] == [3, 2]


def test_an_autoscalers_cost_is_of_the_whole_day_however_short_the_run():
    """Two slots are busy for half of each day, and none for the rest."""
    job = {"rate": 0.01, "duration": 200, "profile": {"period": "24h", "factors": [0.001, 1]}}
    policy = {"autoscale": {"min": 0, "max": 8}}
    found = capacity(1, policy, job=job, scenario={"duration": "1h"})
    assert found.usage.worker_hours == pytest.approx(730, rel=0.2)


def test_horizons_pools_share_their_workers():
    types = [{"name": queue, "queue": queue, "rate": 0.1, "duration": 10} for queue in ("default", "b")]
    policy = {"autoscale": [{"pool": name, "like": "horizon", "max": 8} for name in "pq"]}
    found = capacity(4, policy, scenario=of_types(*types, pools=TWO_POOLS, duration="1h"))
    assert (found.today.workers, found.usage.workers) == (8, 9)
    assert [pool.autoscale["max"] for pool in found.pools] == [9, 9]


@pytest.mark.parametrize("requirement", ["latency_p95 < 0.5", "lost < 0.1%"])
def test_capacity_names_a_requirement_that_no_workers_can_meet(requirement):
    found = capacity(2, job=SLOW | {"poison_rate": 0.02}, require=[requirement])
    assert f"misses {requirement}" in found.text
    assert not found.holds
