import threading

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session

from experiments.models import ApiToken, Sandbox
from experiments.sandbox import actions
from experiments.sandbox.consumers import LongPolls
from experiments.sandbox.lifecycle import save_as_scenario
from experiments.sandbox.transactions import cache_of, transact
from tests.helpers import client_of
from tests.sandbox.driving import conflict, problems, spec

NO_WORKERS = {"pools": [{"workers": 0}]}


def test_a_job_is_sent_received_and_deleted(queue):
    body = {"to": "zoë@example.com", "parts": [1, 2.5, None], "nul": "\0"}
    assert [queue.send(body=body), queue.send()] == [0, 1]

    [job] = queue.receive()

    assert job | {"receipt": ""} == {"id": 0, "type": "job", "key": None, "body": body, "attempt": 1, "receipt": ""}
    assert queue.counts() == {"ready": 1, "taken": 1}
    assert queue.delete(job) == queue.delete(job) == 204
    assert queue.counts() == {"ready": 1, "done": 1}
    assert [each["kind"] for each in queue.get("/actions")["items"]] == ["inject", "inject", "receive", "delete"]


def test_a_job_is_hidden_for_the_lease_then_comes_back_then_is_dead(queue, wait):
    queue.send(body="hello")
    queue.receive()
    wait(9.99)
    assert queue.receive() == []
    wait(0.02)
    [again] = queue.receive()
    assert (again["id"], again["attempt"], again["body"]) == (0, 2, "hello")

    wait(10.01)

    assert queue.receive() == []
    [letter] = queue.get("/dead-letters")["items"]
    assert (letter["id"], letter["attempts"], letter["body"]) == (0, 2, "hello")
    assert "job 0 is dead" in conflict(queue.request("DELETE", f"/receipts/{again['receipt']}"))
    assert queue.get()["actions"] == 3


def test_a_late_delete_counts_and_takes_the_job_out_of_the_queue(queue, wait):
    queue.send()
    [job] = queue.receive()
    wait(11)

    assert queue.delete(job) == 204
    assert queue.receive() == []
    assert queue.counts() == {"done": 1}


def test_a_job_has_its_own_attempt_limit(queue, wait):
    queue.send(max_attempts=1)
    queue.send(max_attempts=3)
    seen = []
    for _ in range(4):
        seen.append([job["id"] for job in queue.receive(max=5)])
        wait(11)

    assert seen == [[0, 1], [1], [1], []]


def test_jobs_come_in_the_policys_order_from_the_queue_that_is_named(new_sandbox):
    types = [{"name": "a", "queue": "first"}, {"name": "b", "queue": "second"}]
    box = new_sandbox(spec(NO_WORKERS | {"job_types": types}, order="lifo", delivery={"lease": 5}))
    for name in "bbba":
        box.send(type=name)

    assert [job["id"] for job in box.receive(queue="second", max=2)] == [2, 1]
    assert [job["id"] for job in box.receive() + box.receive()] == [3, 0]
    assert 'did you mean "second"' in problems(box.request("POST", "/receive", {"queue": "secnd"}))["queue"]


def test_a_receipt_works_only_where_and_while_it_was_given(queue, new_sandbox):
    other = new_sandbox()
    for box in (other, queue):
        box.send()
        [job] = box.receive()

    assert other.delete(job) == queue.delete({"receipt": "0-1.x"}) == queue.delete({"receipt": "é"}) == 404
    queue.answer("POST", "/reset")
    queue.send()
    queue.receive()
    assert queue.delete(job) == 404
    assert queue.counts() == other.counts() == {"taken": 1}


def test_a_stall_hands_nothing_out_and_an_empty_receive_is_not_logged(queue, wait):
    queue.send()
    queue.incident("stall", duration=5)
    assert queue.receive() == queue.receive(wait=0.05) == []
    assert queue.get()["actions"] == 2
    wait(6)
    assert len(queue.receive()) == 1


def test_a_receive_that_a_breaker_holds_back_is_not_logged(new_sandbox, wait):
    scenario = {"job_types": [{"dependency": "db"}], "dependencies": [{"name": "db"}]}
    box = new_sandbox(spec(scenario, breaker={"window": 1, "cooldown": 100}, delivery={"lease": 5}))
    box.incident("outage", duration=50)
    box.send()
    wait(10)

    assert box.receive() == []
    assert (box.counts(), box.get()["actions"]) == ({"ready": 1}, 2)


def test_expired_jobs_are_dropped_and_never_received(new_sandbox, wait):
    box = new_sandbox(spec(NO_WORKERS, limits={"ttl": 5}, delivery={"lease": 5}))
    box.send()
    wait(6)

    assert box.receive() == []
    assert box.counts() == {"dropped": 1}


def test_receiving_needs_a_lease(new_sandbox):
    box = new_sandbox(spec(NO_WORKERS))

    assert "is needed to receive" in problems(box.request("POST", "/receive"))["policies.0.delivery.lease"]


@pytest.mark.parametrize(("ending", "status"), [("token", 401), ("session", 401), ("user", 401), ("ownership", 403)])
def test_a_waiting_receive_gets_no_job_once_its_right_has_ended(queue, user, other_user, monkeypatch, ending, status):
    if ending == "session":
        queue.client = client_of(user)
    end = {
        "token": ApiToken.objects.all().delete,
        "session": Session.objects.all().delete,
        "user": lambda: User.objects.filter(pk=user.pk).update(is_active=False),
        "ownership": lambda: Sandbox.objects.update(author=other_user),
    }[ending]

    def while_it_waits(seconds):
        transact(queue.id, lambda txn: actions.send(txn, actions.NewJob()), user)
        end()

    monkeypatch.setattr(cache_of(queue.id).changed, "wait", while_it_waits)

    assert queue.request("POST", "/receive", {"wait": 20}).status_code == status
    assert list(Sandbox.objects.get().actions.filter(kind="receive")) == []


def test_with_no_seat_left_an_empty_answer_comes_at_once_but_a_job_still_does(queue, monkeypatch):
    monkeypatch.setattr(LongPolls, "permits", threading.Semaphore(0))

    reply = queue.request("POST", "/receive", {"wait": 20})
    queue.send()

    assert (reply.json(), reply["Retry-After"]) == ({"jobs": []}, "1")
    assert len(queue.receive(wait=20)) == 1


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/receive", {"max": 0}, "max"),
        ("/receive", {"max": 101}, "max"),
        ("/receive", {"wait": 21}, "wait"),
        ("/receive", {"wiat": 1}, "wiat"),
        ("/receive", "max: 1", ""),
        ("/jobs", {"type": "nope"}, "type"),
        ("/jobs", {"duration": -1}, "duration"),
        ("/jobs", {"max_attempts": 0}, "max_attempts"),
        ("/jobs", {"body": "x" * 70_000}, "body"),
        ("/jobs", '{"body": NaN}', "body"),
        ("/jobs", '{"body": "\\ud800"}', "body"),
        ("/jobs", '{"body": ' + "[" * 230 + "]" * 230 + "}", "body"),
        ("/jobs", '{"body": ', ""),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_field_and_changes_nothing(queue, path, body, field):
    assert [name.partition(".")[0] for name in problems(queue.request("POST", path, body))] == [field]
    assert queue.get()["actions"] == 0


def test_a_program_gets_a_delayed_job_only_when_it_is_due_though_a_worker_would_hold_it(new_sandbox, wait):
    policy = {"delivery": {"lease": 10}, "retry": {"waits_in": "worker"}}
    box = new_sandbox({"scenario": {"pools": [{"workers": 0}], "job_types": [{"delay": 5}]}, "policies": [policy]})
    box.send()
    wait(4)
    assert box.receive() == []
    wait(2)
    assert len(box.receive()) == 1


def test_a_sandbox_whose_policy_routes_a_received_job_can_be_saved(new_sandbox, user):
    policy = {"delivery": {"lease": 10}, "routes": {"job": "slow"}}
    box = new_sandbox({"scenario": {"pools": [{"workers": 0}]}, "policies": [policy]})
    box.send()
    assert len(box.receive()) == 1
    assert save_as_scenario(box.id, user, "Routed")[0].definition.job_types[0].queue == "slow"
