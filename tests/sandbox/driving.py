"""A sandbox as a client of the API sees it."""

import json
from uuid import UUID

import engine
from experiments.sandbox import actions, lifecycle
from experiments.sandbox.transactions import transact

QUEUE = {
    "scenario": {"pools": [{"workers": 0}]},
    "policies": [{"retry": {"max_attempts": 2}, "delivery": {"lease": 10}}],
}


def spec(scenario, **policy):
    return {"scenario": scenario, "policies": [policy]}


def paused_sandbox(user):
    """With one job. Looking at it writes nothing."""
    sandbox = lifecycle.create(user, engine.parse(engine.Experiment, QUEUE))
    transact(sandbox.pk, lambda txn: actions.set_controls(txn, actions.Controls(running=False)), user)
    transact(sandbox.pk, lambda txn: actions.send(txn, actions.NewJob()), user)
    return sandbox


class Driver:
    def __init__(self, client, spec):
        self.client, self.url = client, "/api/sandboxes"
        self.created = self.request("POST", "", spec)
        if self.created.status_code == 201:
            self.id = UUID(self.created.json()["id"])
            self.url += f"/{self.id}"

    def request(self, method, path, body=None):
        text = "" if body is None else body if isinstance(body, str) else json.dumps(body)
        return self.client.generic(method, self.url + path, text, "application/json")

    def answer(self, method, path, body=None):
        reply = self.request(method, path, body)
        assert reply.status_code < 300, reply.content
        return reply.json() if reply.content else None

    def get(self, path=""):
        return self.answer("GET", path)

    def counts(self):
        return {name: count for name, count in self.get()["totals"].items() if count}

    def workers(self):
        return {each["number"]: each["state"] for each in self.get()["pools"][0]["workers"]}

    def control(self, **keys):
        return self.answer("PATCH", "", keys)

    def send(self, **keys):
        return self.answer("POST", "/jobs", keys)["id"]

    def incident(self, kind, **keys):
        return self.answer("POST", "/incidents", {"kind": kind, **keys})

    def receive(self, **keys):
        return self.answer("POST", "/receive", keys)["jobs"]

    def delete(self, job):
        return self.request("DELETE", f"/receipts/{job['receipt']}").status_code


def problems(reply):
    assert reply.status_code == 422, reply.content
    return {each["field"]: each["message"] for each in reply.json()["detail"]}


def conflict(reply):
    assert reply.status_code == 409, reply.content
    return reply.json()["detail"]
