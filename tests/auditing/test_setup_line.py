"""The line under an audit's verdict that says what was audited."""

import pytest

import engine
from experiments.results.audit import AuditView
from tests.auditing.site_specs import SHOP

SLOW_TAIL = {"dist": "lognormal", "p50": "800ms", "p95": 3}
HOURLY = {"duration": "1h", "pools": [{"workers": 3, "concurrency": 8}]}


def line(scenario, **policy):
    experiment = engine.parse(engine.Experiment, {"scenario": scenario, "policies": [policy]})
    return AuditView({"policy": "today"}, [], experiment).setup


def test_it_has_the_rate_the_run_time_and_the_workers():
    assert line(HOURLY | {"job_types": [{"rate": 20, "duration": SLOW_TAIL}]}) == (
        "20 jobs/s in the busiest hour; median run time 800 ms, p95 3 s; 3 workers with 24 slots."
    )


def test_it_follows_the_load_and_the_policys_own_pools():
    types = [{"name": "mail", "rate": 1, "duration": 2}, {"name": "report", "rate": 2, "duration": 5}]
    assert line(HOURLY | {"job_types": types, "load": 2}, pools=[{"workers": 40}]) == (
        "6 jobs/s in the busiest hour; median run time 2–5 s across 2 job types; 40 workers with 40 slots."
    )


def test_a_batch_has_no_rate():
    assert line({"incidents": [{"kind": "inject", "at": 0, "count": 500}]}).startswith("500 jobs every ")


@pytest.mark.django_db
def test_an_audit_whose_trace_is_gone_has_none():
    assert line({"trace": {"id": "00000000-0000-0000-0000-000000000001"}}) == ""


def test_the_page_and_the_report_show_it(finished, signed_in):
    url = finished(SHOP, audit=True).get_absolute_url()
    expected = f"What was audited: {line(SHOP['scenario'])}"
    assert "in the busiest hour" in expected
    assert [expected in signed_in.get(url + tail).text for tail in ("", "report.html")] == [True, True]
