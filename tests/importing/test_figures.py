import numpy as np
import pytest
from pydantic import TypeAdapter

from engine import Experiment, SpecError, parse
from engine.auditing import Subject
from engine.importing.facts import Basis, Observation
from engine.importing.figures import Figures, findings_of
from engine.importing.model import Model, read_sources
from engine.importing.run_times import distribution
from engine.planning.distributions import duration_quantile, mean_duration
from engine.planning.retry_waits import retry_schedule
from engine.spec.durations import Duration
from engine.spec.trace import TraceMapping
from queuelab_site.commands.flags.figures import FIGURE_FLAGS

BOUNDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10]
as_duration = TypeAdapter(Duration).validate_python


def found(**given):
    return findings_of(parse(Figures, given))


def facts(**given):
    return {fact.path: fact.value for fact in found(**given).facts}


def test_each_figure_has_a_flag_that_no_column_has():
    assert [name[2:].replace("-", "_") for name, _, _ in FIGURE_FLAGS] == list(Figures.model_fields)
    assert not set(Figures.model_fields) & set(TraceMapping.model_fields)


def test_the_system_and_the_workers_alone_say_nothing_of_jobs():
    findings = found(system="sidekiq", workers="3", concurrency="10")
    assert {fact.path: fact.value for fact in findings.facts} == {
        ("policy", "preset"): "sidekiq",
        ("pools", "*", "workers"): 3,
        ("pools", "*", "concurrency"): 10,
    }
    assert {fact.basis for fact in findings.facts} == {Basis.TYPED}
    assert not findings.unknowns


@pytest.mark.parametrize("more", [{}, {"peak_for": "10m"}, {"peak_for": "2h"}, {"period": "1d"}])
def test_a_peak_keeps_the_mean_rate(more):
    given = facts(rate="120/min", peak="9", **more)
    usual, profile = given["job_types", "*", "rate"], given["job_types", "*", "profile"]
    assert profile["period"] == given["scenario", "duration"]
    assert usual * max(profile["factors"]) == pytest.approx(9, rel=1e-3)
    assert usual * sum(profile["factors"]) / len(profile["factors"]) == pytest.approx(2, rel=1e-3)


def test_an_audit_meets_a_typed_peak():
    typed = {"rate": "120/min", "peak": "480/min", "peak_for": "1h", "period": "12h", "run_mean": 1, "workers": 9}
    assert sum(Subject(model(**typed)).peak.rates.values()) == pytest.approx(8, rel=1e-3)


def model(**typed):
    inputs = read_sources([], TraceMapping(), parse(Figures, typed))
    return parse(Experiment, Model(inputs).replay({}))


def test_typed_settings_are_todays():
    typed = {"system": "sidekiq", "rate": 5, "run_p50": 1, "max_attempts": 4, "retry_waits": "10s, 1m", "timeout": "2m"}
    found = model(**typed)
    (today,) = found.policies
    assert [(wait.low, wait.high) for wait in retry_schedule(today.retry)] == [(10, 10), (60, 60), (60, 60)]
    assert today.timeout == 120
    assert not [each for each in found.scenario.evidence.unknowns if "retried" in each.what]


def test_typed_waits_replace_the_wait_for_a_visibility_timeout():
    (today,) = model(system="sqs", rate=5, run_p50=1, retry_waits="5s", lease="2m").policies
    assert (today.retry.base, today.delivery.on.error, today.delivery.lease) == (5, "retry", 120)


def test_retries_that_were_not_typed_are_said_to_be_assumed():
    unknowns = model(system="celery", rate=5, run_p50=1).scenario.evidence.unknowns
    assert "How often and how soon a failed job is retried. The defaults of Celery stand in." in [
        each.what for each in unknowns
    ]


def test_waits_that_could_be_one_number_are_refused():
    with pytest.raises(SpecError, match="one number or two"):
        parse(Figures, {"retry_waits": "1,5"})


def test_a_median_and_a_tail_make_a_lognormal():
    duration = facts(run_p50="200ms", run_p95="2s")["job_types", "*", "duration"]
    assert duration == {"dist": "lognormal", "p50": pytest.approx(0.2, rel=0.01), "p95": pytest.approx(2, rel=0.01)}


@pytest.mark.parametrize("mean", [0.5, 0.8, 3])
def test_run_times_meet_every_figure_given(mean):
    duration = as_duration(facts(run_mean=mean, run_p50=0.3, run_p95=2)["job_types", "*", "duration"])
    assert mean_duration(duration) == pytest.approx(mean, rel=0.02)
    for share, seconds in ((0.5, 0.3), (0.95, 2)):
        assert duration_quantile(duration, share - 0.011) <= seconds <= duration_quantile(duration, share + 0.011)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(-1, 1, 20_000),
        lambda rng: rng.exponential(2, 20_000),
        lambda rng: rng.lognormal(2, 0.8, 20_000),
        lambda rng: np.full(20_000, 0.3),
        lambda rng: np.where(rng.random(20_000) < 0.9, 0.02, 4),
    ],
)
def test_buckets_and_a_sum_give_back_the_run_times(draw):
    times = draw(np.random.default_rng(1))
    duration = as_duration(distribution([(bound, (times <= bound).mean()) for bound in BOUNDS], times.mean()))
    assert mean_duration(duration) == pytest.approx(times.mean(), rel=0.02)
    for share in (0.5, 0.95):
        assert duration_quantile(duration, share) == pytest.approx(np.quantile(times, share), rel=0.2, abs=0.01)


def test_what_was_seen_goes_to_the_backtest():
    assert found(rate=2, period="1h", seen="wait_p95=1m30s, lost=0.5%, backlog_max=300").observations == [
        Observation(None, "wait_p95", 90),
        Observation(None, "lost", 36),
        Observation(None, "backlog_max", 300),
    ]


def test_failures_leave_the_length_of_faults_unknown():
    assert [each.path for each in found(job="mail", fail_rate="2%").unknowns] == [
        ("job_types", "mail", "fault_duration")
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"peak": 3}, "rate: is needed with a peak"),
        ({"rate": 3, "peak": 2}, "peak: must be at least the mean"),
        ({"rate": 1, "peak": 100, "peak_for": "10m"}, "peak_for: would bring all the jobs"),
        ({"run_p50": 3, "run_p99": 2}, "run_p99: must be at least"),
        ({"run_p50": 3, "run_mean": 1}, "run_mean: must be at least 1.5 s"),
        ({"seen": "wiat_p95=3"}, 'did you mean "wait_p95"'),
        ({"seen": "wait_p95"}, "must be figures such as"),
        ({"seen": "lost=1%"}, "needs the arrival rate"),
        ({"rate": 1, "seen": "lost=12"}, "period: is needed"),
    ],
)
def test_figures_that_cannot_all_be_true_are_refused(given, message):
    with pytest.raises(SpecError, match=message):
        parse(Figures, given)
