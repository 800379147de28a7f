import numpy as np
import pytest

from engine.importing.facts import Basis, Findings
from engine.importing.inference.backoffs import Waits, best_backoff
from engine.importing.inference.clusters import clusters_in
from engine.importing.inference.learning import Learnt
from engine.planning.retry_waits import retry_schedule
from engine.spec.parsing import parse
from engine.spec.policy import Policy
from engine.spec.retry import Retry
from tests.importing.toy_system import Imported, Task, ToySystem


def by_chance(share):
    return lambda job, now: job.dice.random() < share


def between(start, end, share=1, otherwise=0.0):
    return lambda job, now: job.dice.random() < (share if start <= now < end else otherwise)


def doubling(retry, dice):
    return 2**retry


def imported(tmp_path, seconds=600, workers=None, seed=1, **tasks):
    return ToySystem(tasks, workers, seconds, seed).imported(tmp_path)


def times_of(incident, found):
    """On the system's clock, which began before the first job."""
    first = found.inputs.trace.history.epoch_us / 1e6 % 1e6
    return first + incident["at"], first + incident["at"] + incident["duration"]


@pytest.mark.parametrize("rate", [0.002, 0.05, 0.3, 0.6])
def test_chance_alone_seldom_gives_a_cluster(rate):
    dice = np.random.default_rng(3)
    assert sum(bool(clusters_in(dice.random(2000) < rate)) for _ in range(300)) <= 2


def test_failures_that_cluster_are_an_outage(tmp_path):
    found = imported(tmp_path, job=Task(3, fails=between(200, 260, otherwise=0.05), attempts=4, backoff=doubling))
    (outage,) = found.scenario["incidents"]
    assert times_of(outage, found) == pytest.approx((200, 260), abs=1)
    assert outage.keys() == {"kind", "dependency", "at", "duration"}
    assert found.scenario["dependencies"][0]["fail_after"] == pytest.approx(0.02)
    assert found.scenario["trace"]["incidents"] == [outage]


def test_outages_with_a_calm_between_them_are_two_and_a_partial_one_has_its_share(tmp_path):
    def fails(job, now):
        return 100 <= now < 150 or (170 <= now < 300 and job.dice.random() < 0.4)

    found = imported(tmp_path, job=Task(5, fails=fails))
    whole, partial = found.scenario["incidents"]
    assert times_of(whole, found) == pytest.approx((100, 150), abs=1)
    assert times_of(partial, found) == pytest.approx((170, 300), abs=3)
    assert ("share" in whole, partial["share"]) == (False, pytest.approx(0.4, abs=0.05))


@pytest.mark.parametrize(("basis", "asks"), [(Basis.REPORTED, False), (Basis.CONFIGURED, True)])
def test_a_recording_is_asked_for_only_if_none_was_given(tmp_path, basis, asks):
    other = Findings()
    other.add(("policy", "preset"), "celery", "another source", basis)
    trace = imported(tmp_path, seconds=60, job=Task(3)).inputs.trace
    unknowns = Learnt(trace, [other], scans_all=False).found.unknowns
    (remedy,) = {each.remedy for each in unknowns if "policy today" in each.remedy}
    assert ("Give a recording" in remedy) == asks


def test_an_outage_may_take_up_nearly_all_of_a_recording(tmp_path):
    found = imported(tmp_path, job=Task(3, fails=between(20, 700, otherwise=0.02)))
    assert times_of(found.scenario["incidents"][0], found)[0] == pytest.approx(20, abs=1)
    assert "How long the outage of job lasted" in found.unknowns


def test_types_that_are_hit_together_call_one_dependency_and_a_rare_one_is_found_with_them(tmp_path):
    down = between(200, 300)
    found = imported(tmp_path, a=Task(2, fails=down), b=Task(2, fails=down), rare=Task(0.04, fails=down), c=Task(2))
    dependencies = {name: each.get("dependency") for name, each in found.types.items()}
    assert dependencies["a"] == dependencies["b"] == dependencies["rare"] != dependencies["c"] is None
    assert len(found.scenario["incidents"]) == 1


def test_one_job_that_fails_again_and_again_is_no_outage(tmp_path):
    found = imported(tmp_path, job=Task(0.5, fails=lambda job, now: job.luck < 0.01, attempts=60))
    assert found.inputs.report.failed
    assert "incidents" not in found.scenario


def test_an_outage_in_which_attempts_time_out_hangs_them(tmp_path):
    def seconds(dice, now):
        return 1000 if 200 <= now < 260 else dice.uniform(0.1, 0.3)

    found = imported(tmp_path, workers={"w": ("default", 30)}, job=Task(2, seconds=seconds, timeout=5, attempts=3))
    assert found.scenario["incidents"][0]["effect"] == "hang"
    assert (found.rules("job").timeout, found.rules("job").delivery.on.timeout) == (5, "retry")
    assert not found.model.backtest.misses


def test_a_slow_stretch_is_a_slowdown(tmp_path):
    found = imported(
        tmp_path, job=Task(3, seconds=lambda dice, now: dice.expovariate(5) * (4 if 200 <= now < 300 else 1))
    )
    (slowdown,) = found.scenario["incidents"]
    assert times_of(slowdown, found) == pytest.approx((200, 300), abs=6)
    assert slowdown["factor"] == pytest.approx(4, rel=0.2)
    assert not found.model.backtest.misses


@pytest.mark.parametrize(
    "seconds",
    [
        lambda dice, now: dice.choice([0.1, 0.1, 1]),
        lambda dice, now: dice.lognormvariate(-3, 1.2),
        lambda dice, now: dice.uniform(0.09, 0.11) * 3 ** np.sin(now / 15),
    ],
)
def test_run_times_that_just_vary_are_no_slowdown(tmp_path, seconds):
    assert "incidents" not in imported(tmp_path, job=Task(3, seconds=seconds)).scenario


@pytest.mark.parametrize(
    ("backoff", "ranges"),
    [
        (lambda retry, dice: 0, [(0, 0)] * 3),
        (lambda retry, dice: 7.5, [(7.5, 7.5)] * 3),
        (lambda retry, dice: min(2**retry, 5), [(2, 2), (4, 4), (5, 5)]),
        (lambda retry, dice: [1, 30, 45][retry - 1], [(1, 1), (30, 30), (45, 45)]),
        (lambda retry, dice: dice.randint(0, 2**retry), [(0, 2), (0, 4), (0, 8)]),
        (lambda retry, dice: dice.uniform(0, 5 * 2**retry), [(0, 10), (0, 20), (0, 40)]),
        (lambda retry, dice: 3 * retry + dice.randrange(10 * retry), [(3, 12), (6, 25), (9, 38)]),
    ],
)
def test_the_backoff_and_the_attempts_are_read_off_the_retries(tmp_path, backoff, ranges):
    retry = imported(tmp_path, job=Task(2, fails=by_chance(0.4), attempts=4, backoff=backoff)).rules("job").retry
    assert [(each.low, each.high) for each in retry_schedule(retry)] == [
        pytest.approx(each, rel=0.03) for each in ranges
    ]


@pytest.mark.parametrize(
    ("seconds", "slack"), [([1, 3, 4, 4, 5, 6, 8], 0), ([*range(1, 11)] * 5, 0), ([*np.arange(1, 17, 0.5)], 0.1)]
)
def test_a_sidekiq_jobs_own_wait_keeps_sidekiqs_jitter_and_is_not_shortened_by_the_pollers_tick(seconds, slack):
    today = parse(Policy, {"preset": "sidekiq"}).retry
    keys = best_backoff(Waits(np.ones(len(seconds), int), np.array(seconds) + 7.0, slack), today)
    retry = Retry(**keys, max_attempts=2)
    assert [(each.low, each.high) for each in retry_schedule(retry)] == [(8, 17)]


def test_a_backoff_is_read_off_a_table_that_times_only_each_jobs_last_attempt(tmp_path):
    tries = [1 + (n % 3 == 0) + (n % 9 == 0) + (n % 27 == 0) for n in range(300)]
    rows = (f"{10 * n},{10 * n + 5 * (2 ** (k - 1) - 1) + (k - 1) / 10},0.1,{k}\n" for n, k in enumerate(tries))
    (path := tmp_path / "jobs.csv").write_text("created_at,started_at,duration,attempts\n" + "".join(rows))
    found = Imported(path)
    assert [each.low for each in retry_schedule(found.rules("job").retry, 3)] == [5, 10, 20]
    assert found.model.backtest.misses == []


def test_workers_that_were_full_are_counted(tmp_path):
    workers = {"celery@mail-7d9f8-x2k4p": ("mail", 2), "celery@mail-7d9f8-9qq7z": ("mail", 2), "b@x": ("bulk", 3)}
    found = imported(tmp_path, workers=workers, mail=Task(16, "mail"), bulk=Task(12, "bulk"), seconds=200)
    pools = {each["name"]: (each["queues"], each["workers"], each["concurrency"]) for each in found.scenario["pools"]}
    assert pools == {"mail": (["mail"], 2, 2), "bulk": (["bulk"], 1, 3)}
    assert "slots" not in found.unknowns


def test_workers_that_were_never_full_are_said_to_be_unknown(tmp_path):
    assert "How many slots" in imported(tmp_path, workers={"w": ("default", 50)}, job=Task(2)).unknowns


def test_a_job_that_follows_another_is_a_workflow(tmp_path):
    found = imported(
        tmp_path,
        order=Task(2, then=lambda dice: ["mail", *["fraud"] * (dice.random() < 0.25)]),
        mail=Task(),
        fraud=Task(),
        thumb=Task(0.1, chord=(6, "album"), fails=by_chance(0.02)),
        album=Task(),
    )
    fraud = {"type": "fraud", "count": pytest.approx(0.25, abs=0.04), "parallel": True}
    assert found.types["order"]["then"] == [{"type": "mail"}, fraud]
    assert found.types["thumb"].items() >= {"then": [{"type": "album"}], "then_after": "burst", "burst": 6}.items()
    assert [row for row in found.model.backtest.rows if row.metric == "jobs" and row.simulated != row.recorded] == []


def test_a_chord_that_a_job_sends_is_its_two_stages(tmp_path):
    tasks = {"upload": Task(0.3, then=lambda dice: ["thumb"]), "thumb": Task(chord=(5, "album")), "album": Task()}
    found = imported(tmp_path, **tasks)
    assert found.types["upload"]["then"] == [{"type": "thumb", "count": 5}, {"type": "album"}]
    assert "then" not in found.types["thumb"]


def test_a_job_that_sends_itself_again_arrives_as_it_did(tmp_path):
    found = imported(tmp_path, job=Task(1, then=lambda dice: ["job"] * (dice.random() < 0.5)))
    assert "then" not in found.types["job"]
    assert "in a loop" in found.unknowns


def lasting(seconds, share=0.1):
    return lambda job, now: job.luck < share and now - job.first_start < seconds * (0.5 + job.luck / share)


def test_how_long_faults_last_is_read_off_the_retries(tmp_path):
    found = imported(tmp_path, job=Task(3, fails=lasting(10), attempts=6, backoff=doubling))
    assert found.types["job"]["fail_rate"] == pytest.approx(0.1, abs=0.02)
    assert found.types["job"]["fault_duration"]["p50"] == pytest.approx(10, rel=0.25)


def test_jobs_that_never_succeed_are_poison(tmp_path):
    def fails(job, now):
        return job.luck < 0.02 or job.dice.random() < 0.1

    found = imported(tmp_path, job=Task(5, fails=fails, attempts=5, backoff=doubling)).types["job"]
    assert (found["poison_rate"], found["fail_rate"]) == (pytest.approx(0.02, abs=0.007), pytest.approx(0.1, abs=0.02))
    assert "fault_duration" not in found


def test_failures_by_chance_are_replayed_as_they_were(tmp_path):
    found = imported(tmp_path, job=Task(3, fails=by_chance(0.3), attempts=3, backoff=doubling))
    assert found.types["job"].keys() == {"name", "queue"}
    assert {row.metric: row.simulated for row in found.model.backtest.rows}["lost"] == found.inputs.report.failed
