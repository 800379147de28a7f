import re

import pytest

import engine
from engine.auditing import Subject, audit
from engine.auditing.auditor import Auditor, AuditState
from engine.auditing.levers import Levers
from engine.auditing.probing import Trial
from engine.searching.judging import Breach
from engine.searching.outcome import Outcome
from engine.simulation import run_chunk
from tests.auditing.systems import FIXED, finding, system


def test_the_remedy_is_the_smallest_change_in_the_systems_own_terms():
    remedy = finding("outage", {"preset": "celery"}, survive={"outage": "29m"}).remedy
    assert remedy.text == "With max_retries = 10 it survives 29 min, at no extra cost."
    assert [(each.path, each.value) for each in remedy.changes] == [(["retry", "max_attempts"], 11)]
    assert "max_retries=10,  # was 3" in remedy.export


def test_a_remedy_changes_only_the_job_types_that_need_it():
    types = [{"name": "shop.charge", "rate": 1, "dependency": "api"}, {"name": "mail", "rate": 1}]
    remedy = finding("outage", {"preset": "celery"}, scenario={"job_types": types}, survive={"outage": "10m"}).remedy
    assert remedy.settings == "max_retries = 4 for shop.charge"


def test_a_system_is_offered_no_setting_that_it_lacks():
    assert finding("crash", {"preset": "celery"}).remedy.settings == "acks_late = True and reject_on_worker_lost = True"
    found = finding("crash", {"preset": "sidekiq"})
    assert (found.remedy, found.why_no_remedy) == (
        None,
        "No setting of Sidekiq was found that survives a crash of 1 worker.",
    )


def test_a_soft_limit_that_is_not_retried_gets_a_remedy_that_can_be_shipped():
    policy = {"preset": "celery", "timeout": 30, "platform": {"timeout_restart": 0}}
    remedy = finding("hang", policy, survive={"hang": "10m"}).remedy
    assert remedy.settings == "autoretry_for = its own errors plus SoftTimeLimitExceeded"
    assert "autoretry_for=(SoftTimeLimitExceeded,)" in remedy.export


@pytest.mark.parametrize(
    ("preset", "fault", "count"), [("celery", "outage", 1), ("celery", "load", 0), ("rq", "hang", 0)]
)
def test_it_says_that_a_celery_task_is_assumed_to_list_an_outages_errors(preset, fault, count):
    notes = Subject(system({"preset": preset}, faults=[fault])).notes()
    assert sum("autoretry_for" in note for note in notes) == count


def test_a_job_with_no_backoff_gets_one():
    remedy = finding("outage", {"preset": "bullmq"}, survive={"outage": "1m"}).remedy
    assert {each.path[-1]: each.value for each in remedy.changes}["max_attempts"] == 7  # 1 + 2 + ... + 32 s


def test_more_workers_come_with_their_cost():
    remedy = finding("load", pool={"price": 0.5}, survive={"load": 3.2}).remedy
    assert (remedy.settings, remedy.worker_hours, remedy.cost) == ("7 workers", 3 * 730, 3 * 365)


def test_a_change_that_makes_another_finding_worse_is_no_remedy():
    """Only a longer timeout lets a long job end, and it leaves the slots to the jobs that hang."""
    keys = {"faults": ["poison"], "survive": {"long_job": "30m"}, "require": ["wait_p95 < 60s"]}
    result = audit(system({"timeout": 5, "retry": {"max_attempts": 1}}, **keys), 1)
    found = next(each for each in result.findings if each.fault == "long_job")
    assert found.remedy is None
    assert found.why_no_remedy.endswith("but it is then worse off with a job that hangs.")


def test_where_no_setting_keeps_jobs_on_time_the_remedy_at_least_keeps_them():
    remedy = finding("outage", {"retry": FIXED}, require=["latency_p95 < 10s"], survive={"outage": "90s"}).remedy
    assert (remedy.only_harm, remedy.settings) == (True, "retry.max_attempts = 6")


def test_the_recommended_changes_are_audited_again_and_pass_the_gate():
    experiment = system({"preset": "celery"}, faults=["crash"], survive={"outage": "10m", "load": 2.2})
    result = audit(experiment, 1)
    assert not result.passed
    assert (
        result.recommended.settings == "acks_late = True, max_retries = 4, reject_on_worker_lost = True and 5 workers"
    )
    assert [cell.name for cell in result.cells] == ["today", "recommended"]
    changed = Subject(experiment).with_remedies([("new", result.recommended)])
    again = audit(changed.model_copy(update={"audit": changed.audit.model_copy(update={"policy": "new"})}), 1)
    assert again.passed
    assert again.recommended is None
    limits = {each.key: each.holds_at for each in again.findings}
    told = {each.key: each.after.holds_at for each in result.findings if each.after}
    assert told == pytest.approx({key: limits[key] for key in told}, rel=0.05)
    assert len(told) >= 3


def test_a_findings_example_shows_the_fault_and_its_remedy():
    experiment = system({"preset": "celery"}, faults=["outage", "crash"])
    for found in audit(experiment, 1).findings:
        today, remedy = engine.run(Subject(experiment).example(found, found.remedy)).cells
        assert (today.metrics["lost"] >= 1, remedy.metrics["lost"]) == (True, 0)


def test_capacity_gives_the_fewest_workers_their_cost_and_their_headroom():
    capacity = audit(system(faults=[], survive={"load": 4}, job={"rate": 2.1}, pool={"price": 0.1}), 1).capacity
    assert (capacity.usage.workers, capacity.usage.worker_hours) == (9, 9 * 730)
    assert capacity.usage.cost == pytest.approx(657)
    assert capacity.holds_at < 9 / 2.1 <= capacity.breaks_at * 1.02


def test_capacity_sizes_each_pool_and_offers_a_scaler_for_a_daily_peak():
    scenario = {
        "duration": "6h",
        "profile": {"period": "6h", "factors": [0.2, 0.2, 0.5, 1, 0.5, 0.2]},
        "job_types": [{"name": "a", "queue": "a", "rate": 2.1}, {"name": "b", "queue": "b", "rate": 0.3}],
        "pools": [{"name": "a", "queues": ["a"], "workers": 4}, {"name": "b", "queues": ["b"], "workers": 4}],
    }
    capacity = audit(system(faults=[], survive={"load": 4}, scenario=scenario), 1).capacity
    assert [pool.workers for pool in capacity.pools] == [9, 2]
    assert capacity.scaled_pools[0].autoscale["max"] == 9
    assert capacity.scaled_usage.worker_hours < 0.8 * capacity.usage.worker_hours


def test_capacity_names_the_limit_that_no_workers_can_lift():
    capacity = audit(system({"limits": {"rate": 5}}, faults=[], survive={"load": 4}), 1).capacity
    assert capacity.pools == []
    assert capacity.text.endswith("default allows 5 starts a second and would get 8.")


def test_an_audit_carried_on_from_its_saved_state_at_every_step_gives_the_same_result():
    experiment = system({"retry": FIXED}, faults=["outage"], survive={"outage": 70})
    auditor, result, shown = Auditor(Subject(experiment)), None, []
    while result is None:
        auditor = Auditor(Subject(experiment), AuditState.model_validate_json(auditor.saved))
        shown.append((auditor.share_done(), len(auditor.report.findings)))
        batch = auditor.batch
        result = auditor.advance_from([run_chunk(batch, each, lambda _: None) for each in batch.chunks(10_000)[::-1]])
    assert result.model_dump_json() == audit(experiment, 2).model_dump_json()
    assert shown == sorted(shown)
    assert (shown[0][1], shown[-2][1]) == (0, 1)


def test_a_change_that_makes_another_finding_worse_gets_a_second_one_for_that():
    """Each new delivery of a job that hangs takes another slot, so more attempts need a timeout."""
    policy = {"retry": FIXED | {"max_attempts": 2}, "delivery": {"lease": 30}}
    result = audit(system(policy, faults=["poison"], survive={"outage": "5m"}, pool={"workers": 10}), 1)
    remedy = next(each.remedy for each in result.findings if each.fault == "outage")
    assert {each.path[-1] for each in remedy.changes} == {"max_attempts", "timeout"}


def test_errors_that_are_never_retried_can_be():
    remedy = finding("outage", {"retry": FIXED, "delivery": {"on": {"error": "dead"}}}, survive={"outage": 50}).remedy
    assert remedy.settings == "delivery.on.error = retry"


def test_workers_that_only_keep_jobs_on_time_are_recommended_once_the_size_is_stated():
    keys = {"faults": ["burst", "outage"], "require": ["wait_p95 < 60s"]}
    offered = audit(system({"retry": FIXED}, **keys), 1)
    assert offered.recommended.worker_hours == 0
    assert "More workers would help with an outage of api and a burst" in offered.recommended.text
    assert audit(system({"retry": FIXED}, survive={"burst": 600}, **keys), 1).recommended.worker_hours > 0


def test_a_remedy_that_takes_workers_is_recommended_if_more_load_takes_them_anyway():
    keys = {"faults": ["outage"], "survive": {"load": 5.5}, "require": ["wait_p95 < 60s"], "replications": 3}
    job = {"rate": 1, "duration": {"dist": "exponential", "mean": 1}}
    result = audit(system({"preset": "celery"}, job=job, pool={"workers": 3}, **keys), 1)
    outage = next(each for each in result.findings if each.fault == "outage")
    assert 0 < outage.remedy.worker_hours <= result.recommended.worker_hours
    assert outage.after.holds_at >= 1800


FLAKY = [
    {"name": "slow", "rate": 0.2, "duration": 5, "dependency": "api"},
    {"name": "flaky", "rate": 1, "duration": 0.2, "fail_rate": 0.08, "dependency": "api"},
]
OWN_RETRIES = {
    "slow": {"retry": {"max_attempts": 1}},
    "flaky": {"retry": {"max_attempts": 12, "curve": "exponential", "base": 2, "cap": 600}},
}


def test_a_backoff_for_one_job_type_takes_no_attempts_and_adds_no_wait_to_another():
    setup = Subject(
        system({"preset": "celery", "types": OWN_RETRIES}, scenario={"job_types": FLAKY}, faults=["outage"])
    )
    (fault,), lost = setup.faults, Trial(1, Outcome(), True, [Breach("lost")])
    (lever,) = (each for each in Levers(setup.peak, setup.prober.today, fault, lost) if each.name == "backoff")
    changed = setup.prober.today.changed(lever.at(1))
    retries = [changed.rules(name).retry for name in ("slow", "flaky")]
    assert [(each.max_attempts, each.base) for each in retries] == [(2, 1), (12, 2)]


def test_a_remedy_says_what_it_costs_in_time_with_no_fault():
    today = {"preset": "celery", "retry": {"max_attempts": 1}}
    result = audit(system(today, job={"fail_rate": 0.1}, faults=["outage"]), 1)
    for remedy in (result.findings[0].remedy, result.recommended):
        assert "With no fault, it raises the p99 latency from" in remedy.text


def test_late_acknowledgement_says_how_long_a_crashed_job_is_gone():
    result = audit(system({"preset": "celery"}, faults=["crash"]), 1)
    (found,) = result.findings
    for remedy in (found.remedy, result.recommended):
        assert re.search(r"cuts short is then done up to 6[0-2](\.\d)? min after", remedy.text)


def test_no_dependency_is_assumed_for_a_job_type_that_is_said_to_call_none():
    types = {"job_types": [{"name": name, "rate": 1} for name in ("mail", "resize")]}
    written = system(job={"dependency": None}, scenario=types, audit={"faults": ["outage"], "independent": ["resize"]})
    assert [fault.types for fault in Subject(written).faults] == [("mail",)]
    with pytest.raises(engine.SpecError, match="rezise"):
        Subject(system(job={"dependency": None}, scenario=types, audit={"independent": ["rezise"]}))
