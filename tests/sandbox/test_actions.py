import pytest

from experiments.sandbox import limits
from experiments.sandbox.transactions import cache_of
from tests.sandbox.driving import conflict, problems, spec

STEADY = {"job_types": [{"rate": 1, "arrivals": "constant", "duration": 0.5}]}


def test_the_clock_runs_in_real_time_pauses_and_changes_speed(queue, wait):
    wait(2)
    assert queue.control(running=False)["clock"] == 2
    wait(100)
    assert queue.control(running=True, speed=10)["clock"] == 2
    wait(3)
    assert queue.get()["clock"] == 32


def test_the_clock_never_goes_back_with_the_machines(queue, wait):
    wait(10)
    queue.get()
    wait(-5)
    queue.send()
    wait(6)

    assert queue.get("/actions")["items"][0]["at"] == 10.000001
    assert queue.get()["clock"] == 11.000001


def test_the_generator_stops_and_starts(new_sandbox, wait):
    box = new_sandbox(spec(STEADY))
    wait(2.5)
    assert box.control(generating=False)["jobs"] == 3
    wait(1000)
    assert box.control(generating=False)["jobs"] == 3
    assert box.control(generating=True)["actions"] == 2
    wait(2)
    assert (box.get()["jobs"], box.get()["generating"]) == (5, True)


def test_a_sent_job_is_numbered_among_the_generated_ones(new_sandbox, wait):
    box = new_sandbox(spec(STEADY))
    wait(1.999999)  # It arrives in the same instant as job 2.

    job = box.get(f"/jobs/{box.send(duration=7, body='mine')}")

    assert (job["id"], job["duration_us"], job["body"]) == (3, 7_000_000, "mine")
    assert box.request("GET", "/jobs/4").status_code == box.request("GET", f"/jobs/{10**30}").status_code == 404


def test_an_idle_pool_is_resized_and_its_worker_killed(new_sandbox, wait):
    box = new_sandbox(spec({}))
    box.incident("resize", workers=3)
    box.incident("crash", worker=1)

    assert box.workers() == {0: "idle", 1: "down", 2: "idle"}
    assert "already down" in conflict(box.request("POST", "/incidents", {"kind": "crash", "worker": 1}))
    assert "not in the pool" in conflict(box.request("POST", "/incidents", {"kind": "crash", "worker": 3}))
    wait(6)
    assert set(box.workers().values()) == {"idle"}


def test_the_worker_that_is_killed_is_the_one_shown_under_that_number(new_sandbox):
    box = new_sandbox(spec({}))
    box.send(duration=100)
    box.incident("resize", workers=0)
    box.incident("resize", workers=2)
    assert box.workers() == {0: "stopping", 1: "idle", 2: "idle"}

    box.incident("crash", worker=1)

    assert box.workers() == {0: "stopping", 1: "down", 2: "idle"}


def test_a_running_job_is_stopped(new_sandbox):
    box = new_sandbox(spec({}))
    box.incident("cancel", job=box.send(duration=100))

    assert box.counts() == {"waiting": 1}
    assert "Job 0 is not running" in conflict(box.request("POST", "/incidents", {"kind": "cancel", "job": 0}))


def test_an_incident_is_listed_while_it_lasts(new_sandbox, wait):
    box = new_sandbox({})
    box.incident("outage", dependency="mail", duration="20s")
    assert [(each["kind"], each["dependency"]) for each in box.get()["incidents"]] == [("outage", "mail")]
    wait(21)
    assert box.get()["incidents"] == []


def test_dead_letters_are_sent_back_once_as_new_jobs(queue, wait):
    for body in ("a", "b", "c"):
        queue.send(body=body, duration=3, max_attempts=1)
    queue.receive(max=3)
    wait(11)

    assert queue.answer("POST", "/dead-letters/send-back", {"jobs": [1, 1]})["jobs"] == [{"id": 3, "was": 1}]
    assert "Job 1 is not dead, or has" in conflict(queue.request("POST", "/dead-letters/send-back", {"jobs": [0, 1]}))
    assert [letter["body"] for letter in queue.get("/dead-letters")["items"]] == ["a", "c"]
    assert queue.answer("POST", "/dead-letters/send-back")["jobs"] == [{"id": 4, "was": 0}, {"id": 5, "was": 2}]
    assert [(job["body"], job["attempt"]) for job in queue.receive(max=9)] == [("b", 1), ("a", 1), ("c", 1)]
    assert (queue.get()["dead_letters"], queue.get("/jobs/3")["duration_us"]) == (0, 3_000_000)
    wait(11)
    assert queue.get()["dead_letters"] == 3


@pytest.mark.parametrize(
    ("keys", "field", "words"),
    [
        ({"kind": "quake"}, "kind", "must be one of"),
        ({}, "kind", "must be one of"),
        ({"kind": "stall"}, "duration", "is required"),
        ({"kind": "stall", "duration": 1, "at": 0}, "at", "happens now"),
        ({"kind": "stall", "duraton": 1}, "duraton", 'did you mean "duration"'),
        ({"kind": "outage", "duration": 1}, "dependency", "name the dependency"),
        ({"kind": "crash", "pool": "wokers"}, "pool", 'did you mean "workers"'),
        ({"kind": "resize", "workers": 101}, "workers", "the limit is 100 workers"),
        ({"kind": "resize", "workers": 2**31 - 1}, "workers", "the limit is"),
        ({"kind": "inject", "type": "SMS", "count": 10**9}, "count", "the limit is 200,000 jobs"),
        ({"kind": "surge", "type": "SMS", "factor": 1e9, "duration": 10}, "factor", "the limit is 200,000 jobs"),
        ({"kind": "delete", "job": 0}, "kind", "own routes"),
    ],
)
def test_a_bad_incident_is_refused_by_its_key(new_sandbox, keys, field, words):
    box = new_sandbox({})

    assert words in problems(box.request("POST", "/incidents", keys))[field]
    assert box.get()["actions"] == 0


def test_bad_controls_are_refused(queue):
    assert list(problems(queue.request("PATCH", "", {"speed": 0}))) == ["speed"]
    assert list(problems(queue.request("PATCH", "", {"running": "maybe"}))) == ["running"]
    assert "no generator" in conflict(queue.request("PATCH", "", {"generating": True, "speed": 5}))
    assert queue.get()["speed"] == 1


def test_a_full_sandbox_is_still_shown_and_takes_actions_again_after_a_reset(queue, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ACTIONS", 2)
    queue.send()
    queue.send()

    assert "The limit is 2 actions" in conflict(queue.request("POST", "/jobs"))
    assert "Reset the sandbox" in queue.get()["closed"]
    assert queue.counts() == {"ready": 2}
    queue.answer("POST", "/reset")
    assert (queue.send(), queue.counts()) == (0, {"ready": 1})


def test_the_clock_stops_at_its_limit(new_sandbox, wait):
    box = new_sandbox(spec({"job_types": [{"rate": 1000, "arrivals": "constant", "duration": 0}]}))
    wait(5000)

    assert (box.get()["clock"], box.get()["jobs"]) == (100, 100_001)
    assert "clock has reached its limit of 100 s" in conflict(box.request("POST", "/jobs"))


def test_endless_retries_close_the_sandbox_and_say_so(new_sandbox, wait):
    scenario = {"job_types": [{"poison_rate": 1, "duration": "1us"}]}
    box = new_sandbox(spec(scenario, retry={"max_attempts": "unlimited", "base": 0}))
    box.send()
    wait(60)

    assert "because it needs more than 10,000,200 events: 1 job" in conflict(box.request("POST", "/jobs"))
    assert "because it needs more than 10,000,200 events: 1 job" in box.get()["closed"]


@pytest.mark.parametrize(
    ("path", "body"), [("/jobs", {"body": "once"}), ("/incidents", {"kind": "surge", "factor": 8, "duration": 20})]
)
def test_a_request_that_is_sent_again_with_its_key_acts_once(new_sandbox, wait, path, body):
    box, other = (new_sandbox(spec({"job_types": [{"rate": 1}]})) for _ in range(2))

    def post(box, key):
        wait(1)
        reply = box.client.post(box.url + path, body, "application/json", headers={"Idempotency-Key": key})
        assert reply.status_code == 201
        return reply.json()

    first = post(box, "a")
    cache_of.cache_clear()
    assert post(box, "a") == first
    assert box.get()["actions"] == 1
    assert first not in [post(box, "b"), post(box, ""), post(box, "")]
    post(other, "a")
    assert (box.get()["actions"], other.get()["actions"]) == (4, 1)


@pytest.mark.parametrize(
    ("end", "words"), [({"duration": 10}, "ended after 10 s"), ({"jobs": 9}, "ended after 9 jobs")]
)
def test_a_surge_is_refused_once_arrivals_have_ended(new_sandbox, wait, end, words):
    box = new_sandbox(spec({"job_types": [{"rate": 1, "arrivals": "constant"}], **end}))
    box.incident("inject", count=50)
    wait(3)
    box.incident("surge", factor=2, duration=1)
    wait(7)

    assert words in conflict(box.request("POST", "/incidents", {"kind": "surge", "factor": 8, "duration": 20}))


def test_a_surge_is_refused_while_the_generator_is_stopped(new_sandbox):
    box = new_sandbox(spec({"job_types": [{"rate": 1}]}))
    box.control(generating=False)

    refusal = conflict(box.request("POST", "/incidents", {"kind": "surge", "factor": 8, "duration": 20}))

    assert "Start the generator first" in refusal
