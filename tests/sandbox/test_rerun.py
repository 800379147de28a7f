import json

import pytest

from experiments.models import Sandbox, SandboxAction
from tests.sandbox.driving import conflict, spec


def generating(rate):
    """Jobs arrive steadily on a queue that nobody serves, beside a queue for those that are sent."""
    job_types = [{"name": "sent", "queue": "sent"}, {"name": "steady", "rate": rate, "arrivals": "constant"}]
    scenario = {"job_types": job_types, "pools": [{"workers": 0}]}
    return spec(scenario, retry={"max_attempts": 1}, delivery={"lease": 10})


def run_again(box):
    """Gives the old sandbox's address, and turns the driver to the new one."""
    old, box.url = box.url, f"/api/sandboxes/{box.answer('POST', '/rerun')['id']}"
    return old


def test_the_copy_has_the_same_past_and_the_old_log_is_kept(queue, wait):
    queue.send(body="first"), queue.send(body="second")
    first, second = queue.receive(max=2)
    queue.delete(first)
    wait(3)
    before, log = queue.get(), queue.request("GET", "/log").getvalue()
    Sandbox.objects.update(engine_version="0")
    wait(1000)

    assert "/rerun" in conflict(queue.request("DELETE", f"/receipts/{second['receipt']}"))
    old = run_again(queue)

    now = queue.get()
    assert (now["clock"], now["totals"], now["running"]) == (before["clock"], before["totals"], False)
    assert queue.delete(second) == 404
    queue.control(running=True)
    wait(20)
    assert [job["body"] for job in queue.receive(max=2)] == ["second"]
    assert queue.client.get(f"{old}/log").getvalue() == log
    assert [json.loads(line)["body"] for line in log.splitlines()] == ["first", "second", None, None]


@pytest.mark.parametrize("rate_now", [0.4, 1, 3])
def test_actions_follow_their_jobs_where_the_engine_numbers_them_otherwise(new_sandbox, wait, rate_now):
    box = new_sandbox(generating(1))
    wait(5.5)
    box.incident("inject", type="sent", count=2)
    wait(2)
    box.send(body="dies"), box.send(body="done")
    *_, last = box.receive(queue="sent", max=4)
    box.delete(last)
    box.delete(box.receive(queue="default", max=2)[1])
    wait(11)
    (letter,) = [each for each in box.get("/dead-letters")["items"] if each["body"] == "dies"]
    box.answer("POST", "/dead-letters/send-back", {"jobs": [letter["id"]]})
    # Another rate stands for an engine that generates other jobs.
    Sandbox.objects.update(engine_version="0", spec=generating(rate_now))

    run_again(box)

    assert box.counts()["done"] == 2
    dead = box.get("/dead-letters")["items"]
    assert [(each["type"], each["body"]) for each in dead] == [("steady", None), ("sent", None), ("sent", None)]
    assert [job["body"] for job in box.receive(queue="sent", max=9)] == ["dies"]


def test_a_sandbox_of_todays_engine_is_not_copied(queue, signed_in):
    assert "today's engine" in conflict(queue.request("POST", "/rerun"))
    assert "It was not run again" in signed_in.post(f"/sandboxes/{queue.id}/rerun/", follow=True).text
    assert Sandbox.objects.count() == 1


def test_a_log_that_todays_engine_refuses_is_explained_and_kept(queue, signed_in):
    queue.send()
    Sandbox.objects.update(engine_version="0", spec=spec({"gone": 1}))

    assert "gone" in signed_in.post(f"/sandboxes/{queue.id}/rerun/", follow=True).text
    assert Sandbox.objects.count() == SandboxAction.objects.count() == 1
