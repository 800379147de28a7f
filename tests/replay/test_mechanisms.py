"""Each mechanism shows where a user would look for it: in a story, a moment, the feed, the timeline and the CSVs."""

import csv
import io

import pytest

import engine
from engine import replay
from engine.replay import JobQuery
from engine.simulation import write_jobs_csv
from tests.engine.simulating import experiment
from tests.replay.running import S, listed, replay_of, told


def keyed(*jobs, **scenario):
    """Jobs as (at, duration, key)."""
    return {"trace": [{"at": at, "duration": duration, "key": key} for at, duration, key in jobs], **scenario}


def feed(run, now):
    return [f"{'' if job is None else job} {text}".strip() for _, job, text, _ in replay.latest(run, now * S)["feed"]]


def bars(run, at=0):
    return replay.window(run, at * S, 60 * S)["timeline"]["bars"]


def log_rows(run, what):
    return [row for row in csv.DictReader(replay.log_csv(run).splitlines()) if row["what"] == what]


KEYED = keyed((0, 1, "=Acme, Inc"), (1, 1, 7), (2, 1, None), (3, 1, "007"))


@pytest.mark.parametrize(
    ("search", "jobs"),
    [("acme", [0]), ("key 7", [1]), ("Key 007", [3]), ("key 8", []), ("2", [2]), ("job", [0, 1, 2, 3])],
)
def test_jobs_are_found_by_key(search, jobs):
    assert [row["job"] for row in replay.job_table(replay_of(KEYED), JobQuery(search=search))["rows"]] == jobs


def test_a_key_is_shown_as_it_was_written():
    run, file = replay_of(KEYED), io.StringIO()
    write_jobs_csv(engine.plan(experiment(KEYED)), file)

    assert [row["key"] for row in replay.job_table(run, JobQuery())["rows"]] == ["=Acme, Inc", "7", None, "007"]
    assert feed(run, 0)[0] == "0 arrived (key =Acme, Inc)"
    for rows in (log_rows(run, "started"), csv.DictReader(file.getvalue().splitlines())):
        assert [row["key"] for row in rows] == ["'=Acme, Inc", "7", "", "007"]


def test_a_plain_run_shows_none_of_it():
    run = replay_of(listed((0, 1)))
    table, moment = replay.job_table(run, JobQuery()), replay.moment(run, 0)

    assert (table["has_keys"], table["has_workflows"], len(table["tabs"])) == (False, False, 7)
    assert (moment["held_back"], "merged" in moment["totals"], "scaler" in moment["pools"][0]) == (None, False, False)


@pytest.mark.parametrize(
    ("unique", "job", "into", "ending"),
    [
        ({"until": "end"}, 2, 1, "Merged: job 1 held the same type and key."),
        ({"until": "start", "keep": "last"}, 1, 2, 'Merged: job 2 replaced it, as unique.keep is "last".'),
        ({"ttl": 60}, 3, None, "Merged: a job of the same type and key had arrived within unique.ttl, 60 s."),
    ],
)
def test_a_merged_job_names_the_one_that_stands_for_it(unique, job, into, ending):
    run = replay_of(keyed((0, 5, "a"), (1, 1, "b"), (2, 1, "b"), (30, 1, "b")), unique=unique)
    story = replay.story(run, job)

    assert (story["outcome"], story["merged_into"]) == ("merged", into)
    assert story["ending"].startswith(ending)
    assert job in [row["job"] for row in replay.job_table(run, JobQuery("merged"))["rows"]]
    totals = replay.moment(run, 2 * S)["totals"]
    assert {place: count for place, count in totals.items() if count} == {"ready": 1, "taken": 1, "merged": 1}


@pytest.mark.parametrize(
    ("policy", "by"),
    [
        ({"in_order": True}, "an earlier job of the same key"),
        ({"partitions": {"count": 1}}, "an earlier job of the same partition"),
        ({"limits": {"concurrency": 1, "per": "key"}}, "the limit on default (at most 1 at once for each key)"),
        ({"limits": {"rate": 0.2, "per": "key"}}, "the limit on default (12 starts/min for each key)"),
    ],
)
def test_a_job_that_is_passed_over_says_for_what(policy, by):
    run = replay_of(keyed((0, 5, "a"), (1, 1, "a"), pools=[{"workers": 2}]), **policy)

    assert told(run, 1)[1] == (1, 5, f"Held back by {by}")
    assert replay.moment(run, 2 * S)["held_back"] == [{"by": by, "jobs": 1}]
    assert replay.moment(run, 5 * S)["held_back"] == []
    assert feed(run, 2)[-1] == f"1 is held back by {by}"
    assert [row["detail"] for row in log_rows(run, "held_back")] == [by]


@pytest.mark.parametrize("limits", [{"concurrency": 1}, {"rate": 0.2}, {"rate": 0.2, "per": "worker"}])
@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_limit_that_stops_a_queue_or_a_worker_is_named(limits, prefetch):
    scenario = listed((0, 5), (0, 5), (0, 5), pools=[{"concurrency": 3}])
    run = replay_of(scenario, limits=limits, delivery={"prefetch": prefetch})

    assert replay.moment(run, S)["held_back"] == [{"by": replay.story(run, 2)["limits"][0], "jobs": 2}]
    assert replay.moment(run, 11 * S)["held_back"] == []


def test_a_refusal_keeps_its_slot_until_it_is_admitted():
    limits = {"concurrency": 1, "throttled": "fail", "fail_after": 2, "retry_for": 60}
    run = replay_of(listed((0, 3), (0, 1), pools=[{"workers": 2}]), limits=limits)

    assert told(run, 1)[1:3] == [
        (0, 5, "Attempt 1 on worker 1 succeeded"),
        (0, 4, "Refused by the limit on default (at most 1 at once)"),
    ]
    assert [replay.moment(run, S)["copies"][name] for name in ("running", "refused")] == [1, 1]
    assert [bar.get("held_up") for bar in bars(run)] == [None, {"by": "refused", "to_us": 4 * S}]
    assert replay.latest(run, 3 * S, S)["timeline"]["bars"][1]["held_up"] == {"by": "refused", "to_us": None}


def test_a_call_waits_for_a_connection_or_gives_up():
    dependencies = [{"name": "db", "capacity": 1, "overload": "wait", "wait": 4}]
    jobs = listed((0, 3), (0, 3), (0, 3), pools=[{"workers": 3}], job_types=[{"dependency": "db"}])
    run = replay_of(jobs | {"dependencies": dependencies})

    assert told(run, 1)[2] == (0, 3, "Waited in its slot for a connection to db")
    assert told(run, 2)[1] == (0, 4, "Attempt 1 on worker 2 failed, with no connection")
    assert [replay.moment(run, S)["dependencies"][0][name] for name in ("calls", "waiting")] == [1, 2]
    assert bars(run)[1]["held_up"] == {"by": "connecting", "to_us": 3 * S}


def test_a_whole_batch_waits_for_one_connection():
    jobs = listed(*[(0, 3)] * 6, pools=[{"workers": 2}], job_types=[{"dependency": "db"}])
    run = replay_of(jobs | {"dependencies": [{"name": "db", "capacity": 1, "overload": "wait"}]}, batch={"size": 3})
    moment = replay.moment(run, S)

    assert (moment["copies"]["running"], moment["copies"]["connecting"], moment["dependencies"][0]["waiting"]) == (
        3,
        3,
        1,
    )


def test_a_failure_names_the_dependency_that_refused_it():
    api = {"name": "api", "rate": 0.1, "burst": 1}
    scenario = listed((0, 1), (0, 1), job_types=[{"dependency": "api"}], dependencies=[api])
    assert told(replay_of(scenario), 1)[2][2] == "Attempt 1 on worker 0 failed: over the rate limit of api"


def test_a_late_success_is_refused():
    run = replay_of(listed((0, 7)), delivery={"lease": 6, "late_ack": "refuse"}, retry={"max_attempts": 1})

    assert told(run)[-1] == (7, 7, "The success on worker 0 came after its lease had ended, and did not count")
    assert feed(run, 7)[-1] == "0 succeeded on worker 0 too late to count"


def test_a_retry_counts_in_the_queue_that_it_moves_to():
    run = replay_of(
        listed((0, 1, 9), (0, 1)), retry={"base": 5, "queue": "later"}, queues={"later": {"retry": {"max_attempts": 2}}}
    )

    def places(now):
        return [
            {name: count for name, count in queue.items() if count} for queue in replay.moment(run, now * S)["queues"]
        ]

    assert places(1) == [{"name": "default", "taken": 1}, {"name": "later", "waiting": 1}]
    assert places(6) == [{"name": "default", "done": 1}, {"name": "later", "taken": 1}]
    assert places(9) == [{"name": "default", "done": 1}, {"name": "later", "dead": 1}]
    assert (1, 1, "Moved to the queue later") in told(run)
    assert replay.story(run, 0)["ending"] == "Dead after an error: it had used all its 2 attempts."
    assert [row["job"] for row in replay.job_table(run, JobQuery(search="later"))["rows"]] == [0]


def test_a_random_delay_is_not_counted_as_waiting():
    run = replay_of(listed((0, 1), job_types=[{"delay": {"dist": "uniform", "min": 2, "max": 9}}]))

    assert [text for _, _, text in told(run)][1:3] == ["Waited out its delay", "Attempt 1 on worker 0 succeeded"]
    assert replay.story(run, 0)["waited_us"] == 0


def test_recycling_shows_for_a_worker_and_for_a_slot():
    scenario = listed((0, 2), (0, 2), pools=[{"recycle_after": 1, "restart": 5}])
    worker, slot = replay_of(scenario), replay_of(scenario, platform={"recycles": "slot"})

    assert replay.moment(worker, S)["pools"][0]["workers"][0]["state"] == "stopping"
    assert feed(worker, 1)[-2:] == ["Worker 0 has reached recycle_after", "Worker 0 is stopping"]
    assert replay.moment(slot, 3 * S)["pools"][0]["resting"] == 1
    assert feed(slot, 3)[-1] == "Worker 0 rests a slot to restart"
    assert [bars(slot)[1][name] for name in ("rests", "from_us", "to_us")] == ["to restart", 2 * S, 7 * S]


def test_a_slot_says_that_it_rests_after_a_timeout():
    run = replay_of(listed((0, 9), (0, 1)), preset="celery", timeout=2, platform={"timeout_restart": 5})

    assert replay.moment(run, 3 * S)["pools"][0]["resting"] == 1
    assert feed(run, 3)[-1] == "Worker 0 rests a slot after a timeout"
    assert [bars(run)[1][name] for name in ("rests", "from_us", "to_us")] == ["after a timeout", 2 * S, 7 * S]


def test_a_stopping_worker_retains_what_it_prefetched():
    scenario = listed((0, 9), (0, 1), incidents=[{"kind": "deploy", "at": 2}])
    run = replay_of(scenario, delivery={"prefetch": 1, "release": "at_exit"})

    assert told(run, 1)[2] == (2, 9, "Stayed unstarted on worker 0, which was stopping")
    assert replay.moment(run, 3 * S)["copies"]["retained"] == 1


def test_each_scaled_pool_shows_its_size():
    scenario = {"incidents": [{"kind": "inject", "at": 0, "count": 50, "duration": 99}]}
    scenario["pools"] = [{"name": name} for name in ("a", "fixed", "b")]
    scalers = [{"pool": "a", "max": 3, "interval": 5}, {"pool": "b", "like": "keda", "max": 2}]
    run = replay_of(scenario, autoscale=scalers)

    assert [pool.get("scaler") for pool in replay.moment(run, 20 * S)["pools"]] == [
        {"like": None, "min": 1, "max": 3, "size": 3},
        None,
        {"like": "keda", "min": 0, "max": 2, "size": 2},
    ]
    assert {(row["pool"], row["detail"]) for row in log_rows(run, "resized")} >= {("a", "3"), ("b", "2")}
