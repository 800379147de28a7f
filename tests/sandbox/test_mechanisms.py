"""Keys, workflows, limits and scalers in a sandbox."""

import os

import pytest

import engine
from engine import replay
from experiments.sandbox.transactions import transact
from tests.engine.random_specs import mixed_case
from tests.sandbox.driving import conflict, problems, spec

NO_WORKERS, LEASE = {"pools": [{"workers": 0}]}, {"lease": 10}
CHORD = {"job_types": [{"name": "a", "then": [{"type": "b", "count": 2}, {"type": "c"}]}, {"name": "b"}, {"name": "c"}]}


def ids(jobs):
    return [job["id"] for job in jobs]


def jobs_of(run, now_us):
    """What has become of each job."""
    pages = replay.job_table(run, replay.JobQuery(), now_us)["pages"]
    return [replay.job_table(run, replay.JobQuery(page=page + 1), now_us)["rows"] for page in range(pages)]


def assert_its_scenario_repeats_it(box):
    now_us, lived = transact(box.id, lambda txn: (txn.now_us, jobs_of(txn.run, txn.now_us)))
    saved = engine.plan(engine.parse(engine.Experiment, box.get("/spec"))).cells[0].setup
    assert jobs_of(replay.Replay(saved), now_us) == lived != [[]]


@pytest.mark.parametrize("rule", [{"in_order": True}, {"limits": {"concurrency": 1, "per": "key"}}])
def test_a_consumer_gets_one_job_of_a_key_at_a_time(new_sandbox, rule):
    box = new_sandbox(spec(NO_WORKERS, delivery=LEASE, **rule))
    for key in ("acme", "acme", 7, None):
        box.send(key=key)

    first = box.receive(max=10)
    assert [(job["id"], job["key"]) for job in first] == [(0, "acme"), (2, "7"), (3, None)]
    assert (box.receive(), box.get()["held_back"][0]["jobs"]) == ([], 1)
    box.delete(first[0])
    assert ids(box.receive()) == [1]
    assert_its_scenario_repeats_it(box)


def test_a_consumer_keeps_to_a_rate_for_each_key(new_sandbox, wait):
    box = new_sandbox(spec(NO_WORKERS, delivery=LEASE, limits={"rate": 0.5, "per": "key"}))
    box.incident("inject", count=3, key="acme")

    assert ids(box.receive(max=10)) == [0]
    wait(2)
    assert ids(box.receive(max=10)) == [1]


def test_consumers_get_the_first_job_of_every_partition(new_sandbox):
    box = new_sandbox(spec(NO_WORKERS, delivery=LEASE, partitions={"count": 3}))
    box.incident("inject", count=60)

    assert len(box.receive(max=10)) == 3


def test_a_duplicate_is_merged(new_sandbox):
    box = new_sandbox(spec(NO_WORKERS, unique={"until": "end"}))

    assert [box.send(key=key) for key in "aba"] == [0, 1, 2]
    assert (box.counts(), box.get("/jobs/2")["merged_into"]) == ({"ready": 2, "merged": 1}, 0)


def test_a_dead_letter_keeps_its_key(new_sandbox, wait):
    box = new_sandbox(spec({"job_types": [{"fail_rate": 1, "keys": {"count": 10**6}}]}, retry={"max_attempts": 1}))
    box.send(key="acme"), box.send()
    wait(5)

    keys = [letter["key"] for letter in box.get("/dead-letters")["items"]]
    box.answer("POST", "/dead-letters/send-back", {})
    assert [box.get(f"/jobs/{job}")["key"] for job in (2, 3)] == keys
    assert keys[0] == "acme"


def test_a_surge_has_its_key(new_sandbox, wait):
    box = new_sandbox(spec({"job_types": [{"rate": 0.001}]}))
    box.incident("surge", duration=10, factor=5000, key="noisy")
    wait(10)

    assert box.get("/jobs/3")["key"] == "noisy"


def test_a_late_delete_can_be_refused(new_sandbox, wait):
    box = new_sandbox(spec(NO_WORKERS, delivery=LEASE | {"late_ack": "refuse"}))
    box.send()
    [first] = box.receive()
    wait(11)

    assert box.delete(first) == 409
    [second] = box.receive()
    assert [box.delete(first), box.delete(second)] == [409, 204]


@pytest.mark.parametrize("swept_by", ["workers", "workers_in_two_passes"])
def test_a_program_stands_in_for_the_workers_that_sweep(new_sandbox, wait, swept_by):
    delivery = LEASE | {"sweep": 5, "late_ack": "refuse"}
    box = new_sandbox(spec(NO_WORKERS, delivery=delivery, platform={"swept_by": swept_by}))
    box.send()
    box.send()
    [first], [second] = box.receive(), box.receive()
    wait(9.9)
    assert box.delete(first) == 204
    wait(5.2)
    assert box.delete(second) == 409
    assert [job["attempt"] for job in box.receive()] == [2]


def test_a_type_with_no_lease_cannot_be_received(new_sandbox):
    box = new_sandbox(spec(NO_WORKERS, delivery=LEASE, types={"job": {"delivery": {"lease": None}}}))
    assert "is needed to receive" in problems(box.request("POST", "/receive", {}))["policies.0.delivery.lease"]


def test_programs_can_work_through_a_workflow(new_sandbox):
    box, seen = new_sandbox(spec(CHORD | NO_WORKERS, delivery=LEASE)), []
    box.send(key="acme")

    while jobs := box.receive(max=10):
        seen.append([(job["type"], job["key"], box.delete(job)) for job in jobs])

    assert seen == [[("a", "acme", 204)], [("b", "acme", 204)] * 2, [("c", "acme", 204)]]
    assert box.get("/jobs/2")["whole_workflow"]["outcome"] == "done"
    assert_its_scenario_repeats_it(box)


def test_a_job_has_its_own_id_though_it_enqueues_others_at_once(new_sandbox):
    box = new_sandbox(spec(CHORD))
    assert [box.send(duration=0), box.send()] == [0, 3]


def test_what_a_workflow_enqueues_counts_against_the_limit_on_jobs(new_sandbox):
    wide = {"job_types": [{"name": "a", "then": [{"type": "b", "count": 90_000}]}, {"name": "b"}]}
    box = new_sandbox(spec(wide | NO_WORKERS))
    box.send(), box.send()

    assert "200,000 jobs" in problems(box.request("POST", "/jobs", {}))["type"]
    wide["job_types"][0]["rate"] = 1
    assert new_sandbox(spec(wide)).get()["length"] < 2


def test_lambda_ramps_up_and_cannot_be_resized(new_sandbox, wait):
    box = new_sandbox(spec({"pools": [{"concurrency": 1250}]}, preset="sqs-lambda"))
    box.incident("inject", count=600, duration=20)
    wait(3)

    assert box.get()["pools"][0]["scaler"] == {"like": "lambda", "min": 5, "max": 1250, "size": 20}
    assert "Lambda's ramp" in conflict(box.request("POST", "/incidents", {"kind": "resize", "workers": 9}))
    assert_its_scenario_repeats_it(box)


def test_a_resize_leaves_the_partitions_as_they_were(new_sandbox, wait):
    box = new_sandbox(spec({"pools": [{"workers": 2}]}, preset="kafka"))
    box.incident("resize", workers=10)
    box.incident("inject", count=40, duration=100)
    wait(60)

    assert box.get()["pools"][0]["busy"] == 2
    assert_its_scenario_repeats_it(box)


def test_a_cron_job_comes_at_its_time(new_sandbox, wait):
    box = new_sandbox(spec({"job_types": [{"cron": "0 2 * * *", "burst": 3}]}))
    box.send()
    box.control(generating=False), box.control(generating=True)
    wait(60)
    assert_its_scenario_repeats_it(box)

    wait(7200)
    assert box.counts() == {"done": 4}
    assert_its_scenario_repeats_it(box)


@pytest.mark.parametrize("seed", range(int(os.environ.get("QUEUELAB_TEST_SEEDS", 30))))
def test_any_sandbox_is_repeated_by_its_scenario(new_sandbox, wait, seed):
    scenario, policy = mixed_case(seed, jobs=20)
    box = new_sandbox({"scenario": scenario | {"until": None}, "policies": [policy]})
    for step in range(4):
        box.send(type="t0", key=[None, "acme", 1][step % 3])
        wait(4)
        box.request("POST", "/incidents", {"kind": "resize", "pool": "w0", "workers": step + seed % 3})
        received = box.request("POST", "/receive", {"max": 2}).json().get("jobs", [])
        wait(1)
        for job in received[:1]:
            box.delete(job)

    assert_its_scenario_repeats_it(box)
