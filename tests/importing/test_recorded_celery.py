"""From Celery's recorded settings to the rules that the simulator follows."""

import gzip
import json
import re
from pathlib import Path

import pytest

import engine
from engine.importing.assembling import assemble
from engine.importing.facts import Basis, Findings
from engine.planning.retry_waits import retry_schedule
from engine.spec.experiment import Experiment
from tests.importing.settings import settings_of

AUTO = {"autoretry_for": ["Exception"]}


def worker(name="a", queues=("celery",), **settings):
    return {"worker": name, "app": "1", "queues": queues, "concurrency": 2, **settings}


def text_of(tasks, *timeline, end=1000):
    """A settings line is given alone, at time 0, or as (time, settings)."""
    timed = [each if isinstance(each, tuple) else (0, each) for each in ({"app": "1", "tasks": tasks}, *timeline)]
    lines = [{"type": "queuelab-recording", "version": 1, "system": "celery", "timestamp": 0}]
    lines += [{"type": "queuelab-settings", "timestamp": at, "system": "celery", "settings": s} for at, s in timed]
    return "".join(json.dumps(line) + "\n" for line in [*lines, {"type": "task-started", "timestamp": end}])


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "recording").write_bytes(content.encode() if isinstance(content, str) else content)
        return settings_of(tmp_path / "recording")

    return read


def experiment_of(found, types=("job",)):
    jobs = Findings()
    jobs.add(("scenario", "duration"), 60, "a trace", Basis.OBSERVED)
    for name in types:
        jobs.add(("job_types", name), {"rate": 1, "duration": 0.1, "queue": "celery"}, "a trace", Basis.OBSERVED)
    assembled = assemble([found, jobs])
    assert [each for each in assembled.unknowns if each not in found.unknowns] == []
    return engine.parse(Experiment, assembled.experiment)


@pytest.fixture
def rules(read):
    def rules(task, **settings):
        found = read(text_of({"job": task}, worker(ran=["job"], **settings)))
        return experiment_of(found).policies[0].rules_for("celery", "job")

    return rules


def values(found):
    return {"/".join(fact.path): fact.value for fact in found.facts}


@pytest.mark.parametrize(
    ("task", "attempts"),
    [
        ({"max_retries": 9, "retry_backoff": 2}, 1),
        ({"max_retries": 9, "bind": True, "retry_max_retries": 1}, 10),
        ({"bind": True}, 1),
        ({"bind": True, "default_retry_delay": 9}, 4),
        (AUTO, 4),
        (AUTO | {"max_retries": None}, "unlimited"),
        (AUTO | {"max_retries": 9, "retry_max_retries": 0}, 1),
    ],
)
def test_attempts(rules, task, attempts):
    assert rules(task).retry.max_attempts == attempts


@pytest.mark.parametrize(
    ("task", "retried", "assumed"),
    [
        ({"bind": True}, [], ["No retry is assumed."]),
        ({"bind": True, "max_retries": 9}, [], ["Retries are assumed, as the options give them."]),
        ({"bind": True, "max_retries": 0}, [], ["No retry is assumed."]),
        ({"bind": True}, ["job"], []),
        ({"bind": True} | AUTO, [], []),
    ],
)
def test_a_guess_about_a_tasks_own_call_of_retry_is_listed_as_not_known(read, task, retried, assumed):
    found = read(text_of({"job": task}, worker(ran=["job"], retried=retried)))

    assert [each.what.partition("self.retry(). ")[2] for each in found.unknowns] == assumed


@pytest.mark.parametrize(
    ("rejects", "pool", "is_lost"), [(True, "prefork", False), (False, "prefork", True), (False, "thread", False)]
)
def test_late_acknowledgement_covers_a_killed_pool_process_only_with_rejection(read, rejects, pool, is_lost):
    task = {"acks_late": True, "reject_on_worker_lost": rejects}

    found = read(text_of({"job": task}, worker(ran=["job"], pool=pool)))

    assert ["without reject_on_worker_lost" in each.what for each in found.unknowns] == [True] * is_lost
    assert any("reject_on_worker_lost" in fact.source for fact in found.facts) == rejects


ONLY_SOFT = {"autoretry_for": ["billiard.exceptions.SoftTimeLimitExceeded"], "soft_time_limit": 5}


@pytest.mark.parametrize(
    ("task", "doubt"),
    [
        ({"bind": True, "soft_time_limit": 5}, ["Only the code of job"]),
        (ONLY_SOFT, ["The autoretry_for of"]),
        (ONLY_SOFT | {"bind": True}, []),
        (AUTO | {"soft_time_limit": 5}, []),
    ],
)
def test_a_soft_limit_whose_retries_the_model_may_have_wrong_is_listed_as_not_known(read, task, doubt):
    found = read(text_of({"job": task}, worker(ran=["job"], retried=["job"])))

    assert [each.what[:20] for each in found.unknowns] == doubt


def test_a_bound_task_that_lists_only_its_soft_limit_does_not_back_off_after_errors(rules):
    retry = rules(ONLY_SOFT | {"bind": True, "retry_backoff": 2, "default_retry_delay": 7}).retry
    assert (retry.curve, retry.base) == ("fixed", 7)


def test_a_task_without_self_that_was_seen_to_retry_has_its_limit(rules):
    assert rules({"max_retries": 9}, retried=["job"]).retry.max_attempts == 10


@pytest.mark.parametrize(
    ("task", "waits"),
    [
        (AUTO, [180] * 3),
        (AUTO | {"retry_countdown": 5, "default_retry_delay": 9}, [5] * 3),
        (
            AUTO | {"retry_backoff": 2.9, "retry_backoff_max": 7.5, "retry_jitter": False, "retry_countdown": 5},
            [2, 4, 7],
        ),
        (AUTO | {"retry_backoff": 0.1, "retry_jitter": False}, [1, 2, 4]),
        (AUTO | {"retry_backoff": 30, "retry_backoff_max": 10, "retry_jitter": False}, [10] * 3),
        (AUTO | {"retry_backoff": 1, "retry_backoff_max": 0}, [0] * 3),
        ({"bind": True, "retry_backoff": 2, "default_retry_delay": 9}, [9] * 3),
    ],
)
def test_waits(rules, task, waits):
    schedule = retry_schedule(rules(task).retry, 3)

    assert [(each.low, each.high) for each in schedule] == [(each, each) for each in waits]


def test_jitter_draws_whole_seconds_from_0_to_the_curve(rules):
    retry = rules(AUTO | {"retry_backoff": 2}).retry

    assert [(each.low, each.high) for each in retry_schedule(retry, 3)] == [(0, 2), (0, 4), (0, 8)]
    assert retry.round == 1


@pytest.mark.parametrize(
    ("task", "settings", "timeout", "then"),
    [
        (AUTO | {"soft_time_limit": 2, "time_limit": 5}, {}, 2, "retry"),
        (AUTO | {"soft_time_limit": 5, "time_limit": 5}, {}, 5, "dead"),
        ({"autoretry_for": ["OSError"], "soft_time_limit": 2}, {}, 2, "dead"),
        (
            AUTO | {"dont_autoretry_for": ["billiard.exceptions.SoftTimeLimitExceeded"]},
            {"soft_time_limit": 3},
            3,
            "dead",
        ),
        (AUTO | {"time_limit": 50}, {"time_limit": 9}, 50, "dead"),
        ({"time_limit": 5, "acks_late": True, "acks_on_timeout": False}, {}, 5, "requeue"),
        ({"soft_time_limit": 2, "time_limit": 5}, {"pool": "gevent"}, 5, "dead"),
        ({"soft_time_limit": 2, "time_limit": 5}, {"pool": "thread"}, None, "dead"),
    ],
)
def test_time_limits(rules, task, settings, timeout, then):
    found = rules(task, **settings)

    assert (found.timeout, found.delivery.on.timeout) == (timeout, then)


@pytest.mark.parametrize(
    ("task", "settings", "prefetch"),
    [
        ({}, {}, 4),
        ({"acks_late": True}, {}, 3),
        ({"acks_late": True}, {"prefetch_multiplier": 1}, 0),
        ({}, {"prefetch_multiplier": 1}, 1),
        ({}, {"disable_prefetch": True}, 0),
        ({}, {"prefetch_multiplier": 0}, 10_000),
    ],
)
def test_prefetch(rules, task, settings, prefetch):
    assert rules(task, **settings).delivery.prefetch == prefetch


def test_a_rate_limit_counts_on_each_worker_unless_limits_are_disabled(rules):
    limits = rules({"rate_limit": 0.5}).limits

    assert (limits.rate, limits.per) == (0.5, "worker")
    assert rules({"rate_limit": 0.5}, disable_rate_limits=True).limits.rate is None


def test_rabbitmq_takes_back_a_dead_workers_jobs_at_once(rules):
    found = rules(AUTO, transport={"driver": "amqp", "quorum_queues": True})

    assert (found.delivery.on.crash, found.delivery.lease, found.retry.waits_in) == ("requeue", 1800, "queue")


def test_what_the_tasks_that_ran_share_is_on_the_policy_and_spares_the_others(read):
    usual = AUTO | {"retry_backoff": 2, "retry_queue": "celery", "acks_late": True, "soft_time_limit": 9}
    usual |= {"rate_limit": 1, "expires": 60}
    tasks = {"a": usual, "b": usual, "rare": {"bind": True, "max_retries": 1}, "celery.chord": {}}

    found = read(text_of(tasks, worker(ran=["a", "b"])))

    assert {fact.path[2] for fact in found.facts if fact.path[1] == "types"} == {"a", "b", "rare"}
    assert {fact.path[3:] for fact in found.facts if fact.path[1:3] == ("types", "a")} == {("retry", "queue")}
    policy = experiment_of(found, ("a", "b", "rare")).policies[0]
    alone = experiment_of(read(text_of({"rare": tasks["rare"]}, worker())), ("rare",)).policies[0]
    assert policy.rules_for("celery", "a").timeout == 9
    for key in ("retry", "timeout", "limits"):
        assert getattr(policy.rules_for("celery", "rare"), key) == getattr(alone.rules_for("celery", "rare"), key)
    assert policy.rules_for("celery", "rare").delivery.ack == "early"


def test_a_task_follows_the_worker_that_ran_it(read):
    tasks = {"job": {"time_limit": 5}, "io": {"time_limit": 5}}

    found = read(text_of(tasks, worker(ran=["job"]), worker("b", ["io"], pool="thread", ran=["io"])))

    assert {key: value for key, value in values(found).items() if key.endswith("job/timeout")} == {
        "policy/types/job/timeout": 5
    }
    assert "policy/types/io/timeout" not in values(found)
    assert found.unknowns == []


def test_workers_that_are_alike_are_one_pool_through_a_rolling_deploy(read):
    deploy = [(400, worker("a2")), (401, {"offline": "a"}), (402, worker("b2")), (403, {"offline": "b"})]

    found = read(text_of({}, worker("a"), worker("b"), worker("big", concurrency=8), *deploy))

    assert found.hosts == {"celery": ["a", "a2", "b", "b2"], "celery (2)": ["big"]}
    assert (values(found)["pools/celery/workers"], values(found)["pools/celery (2)/concurrency"]) == (2, 8)
    assert found.unknowns == []


def test_a_pool_that_changes_size_has_its_median_and_says_so(read):
    found = read(text_of({}, worker("a"), (100, worker("b")), (800, worker("c")), (900, {"offline": "c"})))

    assert values(found)["pools/celery/workers"] == 2
    assert "from 1 to 3 workers" in found.unknowns[0].what


def test_settings_that_change_are_those_that_held_longest(read):
    later = {"app": "2", "tasks": {"job": {"rate_limit": 9}}}
    timeline = worker(ran=["job"]), (900, later), (900, worker(app="2", concurrency=5, ran=["job"]))

    found = read(text_of({"job": {"rate_limit": 1}}, *timeline))

    assert (values(found)["pools/celery/concurrency"], values(found)["policy/types/job/limits/rate"]) == (2, 1)
    said = " ".join(each.what for each in found.unknowns)
    assert "another concurrency" in said
    assert "The settings of job (rate limit) differed" in said


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace('": ', '":'),
        lambda text: text + '{"type": "queuelab-settings", "timest',
        lambda text: '{"type": "task-sent", "timestamp": 0, "name": "queuelab-settings"}\n' * 200_000 + text,
    ],
)
def test_settings_are_found_however_the_file_was_saved(read, saved):
    text = text_of({"job": AUTO}, worker())

    assert read(saved(text)) == read(text) != Findings()


def test_the_documented_recording(read):
    page = (Path(__file__).parents[2] / "docs/recording.md").read_text(encoding="utf-8")

    found = read(re.search(r"```json\n(.*?)```", page, re.S)[1])

    assert (found.hosts, values(found)["policy/types/charge/retry/max_attempts"]) == ({"payments": ["pay@host"]}, 5)


def test_a_plain_dump_of_events_has_no_settings(read):
    assert read('{"type": "task-sent", "timestamp": 1}\n') == Findings()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version": 1', '"version": 2', "newer QueueLab"),
        ('"concurrency": 2', '"concurrency": "many"', "damaged at concurrency"),
        ('{"app": "1", "tasks": {}}', "[]", "damaged at settings"),
        ('"timestamp": 0', '"timestamp": Infinity', "damaged at timestamp"),
        ("}\n", "},\n", "each line must be one JSON object"),
        ('"celery", "settings"', '"huey", "settings"', 'unknown system "huey"'),
        ('"celery", "settings": {"app"', '"rq", "settings": {"app"', "recordings of rq and celery"),
    ],
)
def test_a_damaged_recording_is_refused_with_its_cause(read, old, new, words):
    with pytest.raises(engine.SpecError, match=words):
        read(text_of({}, worker()).replace(old, new))


def test_a_pool_that_was_scaled_to_zero_says_so(read):
    found = read(text_of({}, worker("a"), (100, {"offline": "a"}), (800, worker("b"))))

    assert values(found)["pools/celery/workers"] == 1
    assert "from 0 to 1 workers" in found.unknowns[0].what
