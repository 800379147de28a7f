"""What is inferred from the exporters' metrics."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from engine import Experiment, SpecError, parse
from engine.importing.assembling import assemble
from engine.importing.figures import Figures, findings_of
from engine.planning.arrivals import profile_time
from engine.planning.distributions import duration_quantile, mean_duration
from engine.spec.durations import Duration
from engine.spec.scenario import Profile
from tests.importing.dashboards import Imported, Server, attempts

as_duration = TypeAdapter(Duration).validate_python
EXPORTERS = [Server.celery, Server.yabeda]


def mean_of(job_type):
    return mean_duration(as_duration(job_type["duration"]))


def jobs_between(job_type, start, end):
    profile = Profile(**job_type["profile"]) if "profile" in job_type else None
    return job_type["rate"] * (profile_time(profile, end) - profile_time(profile, start))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_steady_jobs_give_their_rate_without_retries(tmp_path, exporter):
    jobs = attempts(5, fail=0.2)
    found = Imported(tmp_path, exporter(Server(), "mail", jobs))
    mail = found.types["mail"]
    assert mail["rate"] == pytest.approx(jobs.jobs / 3600, rel=0.01)
    assert mail["fail_rate"] == pytest.approx(0.2, rel=0.05)
    assert mean_of(mail) == pytest.approx(0.5, rel=0.03)
    assert duration_quantile(as_duration(mail["duration"]), 0.95) == pytest.approx(
        np.quantile(jobs.run, 0.95), rel=0.05
    )
    assert "profile" not in mail
    assert not found.incidents
    assert found.facts["scenario", "duration"] == 3600
    assert ("job_types", "mail", "fault_duration") in [each.path for each in found.findings.unknowns]


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize(("start", "end", "share"), [(1010, 1305, 1), (600, 900, 0.4), (700, 3000, 1)])
def test_an_outage_is_an_incident_and_no_usual_failure(tmp_path, exporter, start, end, share):
    jobs = attempts(5, fail=0.02, outage=(start, end, share))
    found = Imported(tmp_path, exporter(Server(), "hook", jobs))
    (outage,), hook = found.incidents, found.types["hook"]
    assert (outage["kind"], outage["dependency"]) == ("outage", hook["dependency"])
    assert (outage["at"], outage["at"] + outage["duration"]) == pytest.approx((start, end), abs=12)
    assert outage.get("share", 1) == pytest.approx(share, abs=0.04)
    assert hook["fail_rate"] == pytest.approx(0.02, rel=0.25)
    assert mean_of(hook) == pytest.approx(0.5, rel=0.04)
    assert jobs_between(hook, start, end + 120) == pytest.approx(5 * (end + 120 - start), rel=0.08)


def test_a_type_that_always_fails_has_no_outage(tmp_path):
    found = Imported(tmp_path, Server().celery("hook", attempts(2, fail=1)))
    assert (found.types["hook"]["fail_rate"], found.incidents) == (1, [])


def test_sidekiq_shows_how_long_a_refusal_takes(tmp_path):
    found = Imported(tmp_path, Server().yabeda("hook", attempts(5, outage=(1000, 1300, 1))))
    assert found.facts["dependencies", "dependency", "fail_after"] == pytest.approx(0.2, rel=0.02)


def test_a_slow_stretch_is_a_slowdown_and_no_usual_run_time(tmp_path):
    found = Imported(tmp_path, Server().celery("mail", attempts(5, slow=(2000, 2400, 4))))
    (slow,) = found.incidents
    assert (slow["kind"], slow["factor"]) == ("slowdown", pytest.approx(4, rel=0.06))
    assert (slow["at"], slow["duration"]) == pytest.approx((2000, 400), abs=15)
    assert mean_of(found.types["mail"]) == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize("seed", range(12))
def test_chance_is_no_incident(tmp_path, seed):
    jobs = attempts([0.05, 0.5, 10][seed % 3], sigma=[0.5, 1.5][seed % 2], fail=[0.01, 0.3][seed // 6], seed=seed)
    assert not Imported(tmp_path, Server().celery("mail", jobs)).incidents


def test_types_that_fail_together_share_a_dependency(tmp_path):
    server = Server()
    for seed, (name, outage) in enumerate({"a": (600, 900, 1), "b": (600, 900, 1), "c": (2000, 2200, 1)}.items()):
        server.celery(name, attempts(2, outage=outage, seed=seed))
    found = Imported(tmp_path, server.celery("d", attempts(2)))
    a, b, c, d = (found.types[name].get("dependency") for name in "abcd")
    assert (a == b, a == c, d, len(found.incidents)) == (True, False, None, 2)


def test_a_profile_keeps_a_day_and_a_surge_its_spike(tmp_path):
    def rate(time):
        return 1 + 0.8 * np.sin(time * 2 * np.pi / 86_400) + 10 * (time // 60 == 700)

    found = Imported(tmp_path, Server(86_400, 60).yabeda("mail", attempts(rate, 86_400)))
    mail, (surge,) = found.types["mail"], found.incidents
    assert len(mail["profile"]["factors"]) <= 72
    for hour in range(24):
        hours = np.arange(3600 * hour, 3600 * (hour + 1))
        spike = (surge["factor"] - 1) * jobs_between(mail, 42_000, 42_060) * (hour == 11)
        assert jobs_between(mail, hours[0], hours[-1] + 1) + spike == pytest.approx(rate(hours).sum(), rel=0.12)
    assert (surge["at"], surge["duration"]) == (42_000, 60)


def test_jobs_that_come_on_a_schedule_get_a_profile_of_its_period(tmp_path):
    jobs = attempts(lambda time: 20 * (time % 900 < 60), 86_400 // 2)
    profile = Imported(tmp_path, Server(86_400 // 2, 60).yabeda("sync", jobs)).types["sync"]["profile"]
    assert profile == {"period": 900, "factors": [15] + [0] * 14}


def test_types_that_rise_together_share_a_profile(tmp_path):
    server = Server().celery("flat", attempts(3))
    for seed, name in enumerate("abc"):
        server.celery(name, attempts(lambda time: 1 + 4 * (time >= 1800), seed=seed))
    found = Imported(tmp_path, server)
    assert found.facts["scenario", "profile"]["factors"] == pytest.approx([1 / 3, 5 / 3], rel=0.05)
    assert {name: each["profile"]["factors"] for name, each in found.types.items() if "profile" in each} == {
        "flat": [1]
    }


def test_run_times_past_the_last_bucket_keep_their_mean_and_are_owned_up_to(tmp_path):
    found = Imported(tmp_path, Server().celery("report", attempts(1, run=40)))
    assert mean_of(found.types["report"]) == pytest.approx(40, rel=0.05)
    assert "the buckets stop at 10 s" in found.unknowns


def test_restarts_gaps_and_repeated_samples_change_no_rate(tmp_path):
    server = Server()
    counts = [3000 + 60 * step for step in range(40)] + [60 * step for step in range(1, 82)]
    counts[70:73], counts[20] = [None] * 3, "NaN"
    server.gauge("celery_task_sent_total", np.array(counts, dtype=object), name="mail")
    assert Imported(tmp_path, server).types["mail"] == {"rate": 2}
    stairs = Server(step=15)
    stairs.gauge("celery_task_sent_total", 120 * (stairs.times // 60), name="mail")
    assert Imported(tmp_path, stairs).types["mail"] == {"rate": 2}


def test_a_counter_that_appears_counts_from_0_unless_it_is_an_old_one(tmp_path):
    server, late = Server(), np.arange(121) >= 60
    server.gauge("sidekiq_jobs_enqueued_total", server.times, worker="steady", instance="a")
    server.gauge("sidekiq_jobs_enqueued_total", np.where(late, 900, None), worker="new", instance="a")
    server.gauge("sidekiq_jobs_enqueued_total", np.where(late, 10**6 + server.times, None), worker="old", instance="b")
    types = Imported(tmp_path, server).types
    assert [jobs_between(types[name], 0, 3600) for name in ("new", "old")] == pytest.approx([900, 1800], rel=0.01)


def test_sidekiq_processes_add_their_counts_but_not_their_gauges(tmp_path):
    server = Server()
    for seed, instance in enumerate("abc"):
        server.yabeda("Mail", attempts(2, seed=seed), instance=instance)
        server.gauge("sidekiq_jobs_waiting_count", 7, queue="default", instance=instance)
        server.gauge("sidekiq_active_processes", 3, instance=instance)
        server.gauge("sidekiq_queue_latency", server.times / 100, queue="default", instance=instance)
    found = Imported(tmp_path, server)
    assert found.types["Mail"]["rate"] == pytest.approx(6, rel=0.02)
    assert found.rows("pools") == {"workers": {"workers": 3}}
    assert [(each.types, set(each.jobs)) for each in found.findings.backlogs] == [(("Mail",), {7})]
    assert list(found.seen) == [(None, "wait_max")]
    assert found.seen[None, "wait_max"].low == 36


def test_two_celery_exporters_and_flower_count_each_job_once(tmp_path):
    jobs = attempts(3)
    server = Server().celery("mail", jobs, instance="a").celery("mail", jobs, instance="b")
    server.counter("flower_events_total", jobs.sent, task="mail", type="task-sent")
    assert Imported(tmp_path, server).types["mail"]["rate"] == pytest.approx(jobs.jobs / 3600, rel=0.002)


@pytest.mark.parametrize("reported", [0.3, 2])
def test_a_count_of_sent_jobs_that_does_not_match_those_that_ran_is_not_believed(tmp_path, reported):
    server = Server()
    server.gauge("sidekiq_jobs_enqueued_total", reported * 4 * server.times, worker="Mail", queue="default")
    server.gauge("sidekiq_jobs_executed_total", 4 * server.times, worker="Mail", queue="default")
    server.gauge("sidekiq_jobs_waiting_count", 0, queue="default")
    found = Imported(tmp_path, server)
    assert found.types["Mail"]["rate"] == 4
    assert "When the jobs of Mail were sent" in found.unknowns


def test_waits_are_bracketed_by_their_buckets_and_lost_jobs_counted(tmp_path):
    jobs = attempts(5, fail=0.3, tries=2)
    seen = Imported(tmp_path, Server().celery("mail", jobs)).seen
    first = jobs.wait[: jobs.jobs]
    for metric, real in {"wait_mean": first.mean(), "wait_p50": np.median(first)}.items():
        assert 0 < seen["mail", metric].low <= real <= seen["mail", metric].high < 1
    assert seen[None, "lost"].value == (jobs.failed & jobs.is_last & (jobs.end < 3600)).sum()


def test_failures_that_are_never_retried_mean_one_attempt(tmp_path):
    facts = Imported(tmp_path, Server().celery("mail", attempts(2, fail=0.1, tries=1))).facts
    assert facts["policy", "types", "mail", "retry", "max_attempts"] == 1


def test_celery_workers_on_two_queues_are_one_pool(tmp_path):
    server = Server()
    for queue, host, workers in (("a", "w1", 2), ("b", "w1", 2), ("c", "w2", np.where(server.times > 1800, 5, 2))):
        server.celery(queue, attempts(1), queue=queue, hostname=host)
        server.gauge("celery_active_worker_count", workers, queue_name=queue)
        server.gauge("celery_active_process_count", 4 * workers, queue_name=queue)
    found = Imported(tmp_path, server)
    assert found.rows("pools") == {
        "a+b": {"queues": ["a", "b"], "workers": 2, "concurrency": 4},
        "c": {"queues": ["c"], "workers": 2, "concurrency": 4},
    }
    assert found.incidents == [{"kind": "resize", "pool": "c", "at": 1800, "workers": 5}]
    scenario = parse(Experiment, assemble([found.findings]).experiment).scenario
    assert ([pool.name for pool in scenario.pools], len(scenario.incidents)) == (["a+b", "c"], 1)


def test_prometheus_exporter_under_another_prefix(tmp_path):
    server, labels = Server(), {"job_name": "Mail", "queue": "default"}
    for metric, each in {"jobs_total": 5, "failed_jobs_total": 1, "job_duration_seconds_count": 5}.items():
        server.gauge(f"app_sidekiq_{metric}", each * server.times, **labels)
    server.gauge("app_sidekiq_job_duration_seconds_sum", 2.5 * server.times, **labels)
    for quantile, seconds in {"0.5": 0.3, "0.9": 1.1, "0.99": 3.1}.items():
        server.gauge("app_sidekiq_job_duration_seconds", seconds, quantile=quantile, **labels)
    for identity, quiet in (("a", "false"), ("b", "false"), ("c", "true")):
        server.gauge("app_sidekiq_process_concurrency", 10, identity=identity, queues="default", quiet=quiet)
    found = Imported(tmp_path, server)
    mail = found.types["Mail"]
    assert (mail["rate"], mail["fail_rate"], mean_of(mail)) == pytest.approx((4, 0.2, 0.5), rel=0.02)
    assert duration_quantile(as_duration(mail["duration"]), 0.9) == pytest.approx(1.1, rel=0.05)
    assert found.rows("pools") == {"workers": {"workers": 2, "concurrency": 10}}


def test_bullmq_gives_arrivals_by_its_backlog_and_run_time_by_its_busy_slots(tmp_path):
    server = Server()
    server.gauge("bullmq_job_completed_total", 2 * server.times, queue="images")
    for state, jobs in {"waiting": 100 + server.times / 2, "prioritized": server.times / 2, "active": 8}.items():
        server.gauge("bullmq_job_count", jobs, queue="images", state=state)
    server.gauge("bullmq_job_count", 5000, queue="images", state="completed")
    found = Imported(tmp_path, server)
    assert (found.types["images"]["rate"], mean_of(found.types["images"])) == pytest.approx((3, 4), rel=0.01)
    assert found.rows("pools") == {"workers": {"workers": 1, "concurrency": 8}}
    assert found.incidents == [{"kind": "inject", "at": 0, "count": 130, "type": "images"}]


def test_typed_figures_supply_what_the_metrics_lack(tmp_path):
    server = Server()
    server.gauge("celery_task_sent_total", 2 * server.times, name="mail")
    findings = Imported(tmp_path, server).findings
    with pytest.raises(SpecError, match="--run-mean"):
        assemble([findings])
    typed = findings_of(parse(Figures, {"run_mean": 3, "workers": 2, "concurrency": 4}))
    scenario = parse(Experiment, assemble([findings, typed]).experiment).scenario
    assert [(each.name, each.rate, each.duration.mean) for each in scenario.job_types] == [("mail", 2, 3)]
    assert [(pool.workers, pool.concurrency) for pool in scenario.pools] == [(2, 4)]


def test_production_and_staging_are_not_added_up(tmp_path):
    server = Server()
    for namespace, rate in (("prod", 5), ("staging", 1)):
        server.gauge("celery_task_sent_total", rate * server.times, name="mail", namespace=namespace)
    with pytest.raises(SpecError, match="mix the namespaces prod and staging") as refusal:
        Imported(tmp_path, server)
    assert Imported(tmp_path, server, series=str(refusal.value).split("'")[1]).types["mail"]["rate"] == 5
