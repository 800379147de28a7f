"""Each preset against the waits, limits and failures of the system that it stands for."""

import re
from pathlib import Path

import pytest
from celery.utils.time import get_exponential_backoff_interval

import engine
from engine import presets
from engine.kernel.broker.backoff import wait_us
from engine.planning.contradictions import check_policy
from engine.planning.retry_waits import backoff_row, retry_schedule
from engine.spec.policy import Policy
from tests.engine.simulating import Run, ends, metrics, trace

CELERY_BACKOFF = {"curve": "exponential", "base": 1, "cap": 600}
CELERY_JITTER = CELERY_BACKOFF | {"jitter": {"low": 0, "add": 1}, "round": 1}
ALMOST_ONE = 1 - 2**-17


def waits(preset, count=5, **retry):
    """The least and the most that each retry can wait. A draw never reaches 1."""
    rules = engine.parse(Policy, {"preset": preset, "retry": retry | {"max_attempts": "unlimited"}}).retry
    rule, delays = backoff_row(rules), [delay * 10**6 for delay in rules.delays]
    return [tuple(wait_us(rule, delays, n + 1, 0, u) / 1e6 for u in (0, ALMOST_ONE)) for n in range(count)]


def exactly(*seconds):
    return [(each, each) for each in seconds]


@pytest.mark.parametrize(
    ("preset", "retry", "expected"),
    [
        ("celery", {}, exactly(180, 180, 180, 180, 180)),
        ("celery", CELERY_BACKOFF, exactly(1, 2, 4, 8, 16)),
        ("celery", CELERY_JITTER, [(0, 1), (0, 2), (0, 4), (0, 8), (0, 16)]),
        ("sidekiq", {}, [(15, 24), (16, 35), (31, 60), (96, 135), (271, 320)]),
        ("bullmq", {}, exactly(0, 0, 0, 0, 0)),
        ("bullmq", {"curve": "exponential", "base": 1}, exactly(1, 2, 4, 8, 16)),
        ("bullmq", {"base": 1, "jitter": "equal", "round": "1ms"}, [(0.5, 0.999)] * 5),
        ("rq", {}, exactly(0, 0, 0, 0, 0)),
        ("rq", {"curve": "list", "delays": [10, 10, 10, 30, 60]}, exactly(10, 10, 10, 30, 60)),
        ("dramatiq", {}, [(15, 29.999), (30, 59.999), (60, 119.999), (120, 239.999), (240, 479.998)]),
        ("temporal", {}, exactly(1, 2, 4, 8, 16, 32, 64, 100, 100)),
        ("oban", {}, [(17, 18), (19, 20), (23, 25), (31, 34), (47, 51)]),
        ("laravel", {}, exactly(0, 0, 0, 0, 0)),
        ("laravel", {"curve": "list", "delays": [1, 5, 10]}, exactly(1, 5, 10, 10, 10)),
        ("solid-queue", {"round": "10ms"}, [(3, 3.44)] * 5),
        ("pg-boss", {}, exactly(0, 0, 0, 0, 0)),
        ("hangfire", {}, [(15, 44), (16, 74), (31, 118), (96, 212), (271, 416)]),
    ],
)
def test_the_waits(preset, retry, expected):
    assert waits(preset, len(expected), **retry) == expected


def test_rivers_waits_are_not_rounded():
    expected = [(0.9, 1.1), (14.4, 17.6), (72.9, 89.1), (230.4, 281.6), (562.5, 687.5)]
    assert waits("river") == [pytest.approx(pair, abs=1e-3) for pair in expected]


@pytest.mark.parametrize(
    ("preset", "count", "total"), [("sidekiq", 25, (1_763_395, 1_766_620)), ("hangfire", 10, (15_483, 17_078))]
)
def test_all_the_waits_add_up(preset, count, total):
    assert tuple(map(sum, zip(*waits(preset, count), strict=True))) == total


def test_the_schedule_that_is_shown_has_only_waits_that_can_be_drawn():
    assert [(wait.low, wait.high) for wait in retry_schedule(Policy(preset="sidekiq").retry)] == waits("sidekiq", 25)


def test_dramatiq_draws_from_the_upper_half_of_a_week_once_it_is_capped():
    schedule = retry_schedule(Policy(preset="dramatiq").retry)
    assert {(wait.low, wait.high) for wait in schedule[16:]} == {(302_400, 604_799.999)}


def test_celerys_backoff_is_that_of_celery_itself(monkeypatch):
    monkeypatch.setattr("random.randrange", lambda stop: stop - 1)
    real = [get_exponential_backoff_interval(1, count, 600, full_jitter=True) for count in range(12)]
    assert [high for _, high in waits("celery", 12, **CELERY_JITTER)] == real


EXECUTIONS = {"celery": 4, "sidekiq": 26, "bullmq": 1, "rq": 1, "dramatiq": 21, "river": 25, "oban": 20, "laravel": 1}
EXECUTIONS |= {"hangfire": 11, "rabbitmq-quorum": 21, "solid-queue": 1, "pg-boss": 3}


@pytest.mark.parametrize(("preset", "executions"), EXECUTIONS.items())
def test_a_job_that_always_fails_runs_so_many_times(preset, executions):
    run = metrics(trace((0, 1, 1000)), {"preset": preset})
    assert (run.attempts, run.dead) == (executions, 1)


@pytest.mark.parametrize("preset", ["temporal", "kafka", "pubsub"])
def test_these_have_no_limit_on_attempts(preset):
    assert metrics(trace((0, 1, 1000)), {"preset": preset}).attempts == 1001


@pytest.mark.parametrize("preset", ["sqs", "sqs-lambda"])
def test_sqs_receives_are_30_seconds_apart_until_retention_ends(preset):
    assert ends(trace((0, 2, 3)), {"preset": preset}) == [92]
    run = metrics(trace((0, 2, 10**6)), {"preset": preset})
    assert (run.attempts, run.dropped) == (4 * 86_400 // 30 + 1, 1)


def test_on_lambda_one_failure_brings_back_the_whole_batch_of_ten():
    assert ends(trace((0, 0.1, 1), *[(0, 0.1)] * 10), {"preset": "sqs-lambda"}) == [31] * 10 + [1.1]


TWICE = {"retry": {"max_attempts": 2}}


def restarts(preset, changes, incident, workers=1):
    """When a job of 5 s, which that incident hits, starts again: the earliest and latest of some replications."""
    scenario = trace((0, 5), pools=[{"workers": workers, "restart": 0}], incidents=[incident])
    runs = (Run(scenario, {"preset": preset} | changes, replication).metrics for replication in range(12))
    times = [run["latency_max"] - 5 for run in runs if run["done"]]
    return (min(times), max(times)) if times else None


def assert_spans(found, expected):
    """Where the system sweeps or polls, the replications must cover much of that interval."""
    assert (found is None) == (expected is None)
    if found:
        assert expected[0] <= found[0] <= found[1] <= expected[1]
        assert expected[1] - expected[0] < 10 or found[1] - found[0] > (expected[1] - expected[0]) / 2


@pytest.mark.parametrize(
    ("preset", "changes", "between"),
    [
        ("celery", {}, None),
        ("celery", {"delivery": {"ack": "late"}}, (3603, 3603)),  # The worker sweeps anew from its restart.
        ("sidekiq", {}, None),
        ("bullmq", {}, (33, 63)),  # The later, unless a sweep saw the job in its first 3 s.
        ("rq", {}, None),
        ("rq", TWICE, (603, 603)),
        ("dramatiq", {"retry": {"max_attempts": 1}}, (62, 364)),
        ("temporal", {"delivery": {"lease": 20}}, (21, 21)),
        ("river", {"retry": {"jitter": "none"}}, (3601, 3632)),
        ("oban", {}, None),
        ("oban", {"delivery": {"lease": "1h"}}, (3600, 3660)),
        ("laravel", {}, None),
        ("laravel", TWICE, (90, 96)),
        ("hangfire", {"retry": {"max_attempts": 1}}, (300, 300)),
        ("sqs", {}, (30, 30)),
        ("sqs-lambda", {"timeout": 9}, (30, 30)),
        ("kafka", {}, (45, 51)),
        ("rabbitmq-quorum", {}, (3, 3)),
        ("pubsub", {}, (10, 10)),
        ("solid-queue", TWICE, None),
        ("pg-boss", {}, (900, 964)),
    ],
)
def test_what_a_crash_does(preset, changes, between):
    assert_spans(restarts(preset, changes, {"kind": "crash", "at": 3}), between)


@pytest.mark.parametrize(
    ("preset", "changes", "between"),
    [("celery", {"delivery": {"ack": "late"}}, (3600, 3700)), ("bullmq", {}, (30, 60)), ("rq", TWICE, (90, 690))],
)
def test_a_worker_that_survives_a_crash_sweeps_on_its_old_beat(preset, changes, between):
    crash = {"kind": "crash", "at": 3, "count": 1}
    # With no timeouts in line, the job goes to the worker that is to crash.
    assert_spans(restarts(preset, changes | {"platform": {"wait_timeout": None}}, crash, workers=2), between)


@pytest.mark.parametrize(
    ("preset", "attempts", "between"),
    [
        ("sidekiq", 1, (4, 4)),
        ("hangfire", 1, (4, 4)),
        ("solid-queue", 1, (4, 5)),
        ("temporal", 1, None),
        ("temporal", 2, (5, 5)),
        ("river", 1, None),
        ("river", 2, (5, 6)),
        ("pg-boss", 1, None),
        ("pg-boss", 2, (4, 6)),
        ("celery", 2, None),
        ("oban", 2, None),
        ("bullmq", 1, (34, 64)),
    ],
)
def test_what_the_end_of_a_shutdowns_grace_does(preset, attempts, between):
    deploy = {"kind": "deploy", "at": 3, "grace": 1}
    assert_spans(restarts(preset, {"retry": {"max_attempts": attempts}}, deploy), between)


def test_bullmq_fails_a_job_that_stalls_twice_whatever_its_attempts():
    scenario = trace((0, 1), job_types=[{"poison_rate": 1, "poison_effect": "crash"}])
    run = metrics(scenario, {"preset": "bullmq", "retry": {"max_attempts": 10}})
    assert (run.attempts, run.dead) == (2, 1)


@pytest.mark.parametrize(
    ("preset", "changes", "attempts", "seconds"),
    [
        ("celery", {"timeout": 5}, 1, 5),
        ("celery", {"timeout": 5, "delivery": {"on": {"timeout": "retry"}}} | TWICE, 2, 190),
        ("rq", TWICE, 2, 360),
        ("dramatiq", {"retry": {"max_attempts": 2, "jitter": "none"}, "delivery": {"poll": 0}}, 2, 1215),
        ("river", {"retry": {"max_attempts": 2, "jitter": "none"}}, 2, 121),
        ("laravel", TWICE, 2, 180),
        ("sqs-lambda", TWICE, 2, 60),
    ],
)
def test_what_a_timeout_does(preset, changes, attempts, seconds):
    run = metrics(trace((0, 10_000)), {"preset": preset} | changes)
    assert (run.attempts, run.timeouts, run.dead, run.makespan) == (attempts, attempts, 1, seconds)


@pytest.mark.parametrize("preset", ["celery", "sidekiq", "bullmq", "temporal", "oban", "hangfire"])
def test_these_let_a_long_job_finish_once(preset):
    run = metrics(trace((0, 10_000), pools=[{"workers": 2}]), {"preset": preset})
    assert (run.attempts, run.done) == (1, 1)


def test_a_celery_countdown_past_the_visibility_timeout_runs_every_copy():
    scenario = trace((0, 1), job_types=[{"delay": 10}], pools=[{"concurrency": 8}])
    assert metrics(scenario, {"preset": "celery", "delivery": {"lease": 2.2, "sweep": "none"}}).attempts == 5


@pytest.mark.parametrize("name", presets.NAMES)
def test_each_is_consistent_and_says_what_it_rests_on(name):
    check_policy(Policy(preset=name))
    preset = presets.preset(name)
    assert all([preset.version, preset.sources, preset.approximations])


def test_the_manual_says_which_were_run():
    manual = (Path(__file__).parents[2] / "docs" / "presets.md").read_text(encoding="utf-8")
    for each in map(presets.preset, presets.NAMES):
        checked = f"run on {each.run_against.split()[-1]}" if each.run_against else "read"
        assert re.search(rf"^\| `{each.name}` \|[^|]*\| {checked} \|", manual, re.M)
