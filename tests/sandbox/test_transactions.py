"""One past for everyone: whatever is done, and by whichever process."""

import random

import numpy as np
import pytest
from django.db import connection

import engine
from engine.replay import Replay
from experiments.models import Sandbox, SandboxAction
from experiments.sandbox import actions, transactions
from experiments.sandbox.lifecycle import DEFAULT
from experiments.sandbox.transactions import cache_of, transact
from tests.sweeps import sweep

POLICIES = [
    {},
    {"order": "sjf", "timeout": 4, "delivery": {"prefetch": 2}},
    {"order": "lifo", "delivery": {"poll": 0.7, "heartbeat": 2}, "breaker": {"window": 4, "cooldown": 5}},
    {"order": "fair", "batch": {"size": 3, "wait": 1}, "limits": {"ttl": 20, "max_queue": 15}},
    {"autoscale": {"pool": "workers", "max": 5, "interval": 3, "startup": 1}, "retry": {"waits_in": "worker"}},
]


def events(run, until_us):
    """Workers by name, and no copies: only these are shown."""
    parts = []
    run.seek(-1)
    run.log(until_us, lambda rows: parts.append(rows.copy()))
    rows = np.concatenate(parts)[["time_us", "what", "job", "worker", "detail"]].tolist() if parts else []
    return [(*row[:3], run.worker_name(row[3]) if row[3] >= 0 else "", row[4]) for row in rows]


def do_anything(box, rng, held):
    lasting, pool = {"duration": rng.uniform(0, 15)}, {"pool": rng.choice(["workers", "spare"])}
    job_type = {"type": rng.choice(["SMS", "report"])}
    incidents = [
        {"kind": "outage", "dependency": "mail", "share": 0.7, **lasting},
        {"kind": "slowdown", "factor": 3, **pool, **lasting},
        {"kind": "surge", "factor": rng.choice([0.3, 6]), **job_type, **lasting},
        {"kind": "inject", "count": 9, **job_type},
        {"kind": "crash", "worker": rng.randrange(3), **pool},
        {"kind": "deploy", "grace": 1, **pool},
        *[{"kind": "resize", "workers": rng.choice([0, 0, 2, 3, rng.randrange(30)]), **pool}] * 3,
        {"kind": "partition", "count": 1, **pool, **lasting},
        {"kind": "stall", "duration": 2},
        {"kind": "cancel", "job": max(box.get()["jobs"] - 1, 0)},
    ]
    requests = [
        *(("POST", "/incidents", each) for each in incidents),
        ("POST", "/jobs", {"duration": rng.uniform(0, 40), "max_attempts": 1}),
        *[("POST", "/receive", {"max": 3})] * 3,
        ("POST", "/dead-letters/send-back", {}),
        *[("PATCH", "", {"generating": rng.random() < 0.6})] * 2,
        *(("DELETE", f"/receipts/{job['receipt']}", None) for job in held[-3:]),
    ]
    method, path, body = rng.choice(requests)
    reply = box.request(method, path, body)
    assert reply.status_code < 300 or reply.status_code == 409, reply.content
    held += reply.json()["jobs"] if path == "/receive" else []


def improvise(new_sandbox, seed):
    policy = POLICIES[seed % len(POLICIES)]
    policy = policy | {"delivery": {"lease": 8} | policy.get("delivery", {})}
    pools = [{"workers": 2}, {"name": "spare", "workers": 1, "concurrency": 2}]
    return new_sandbox({"scenario": DEFAULT["scenario"] | {"seed": seed, "pools": pools}, "policies": [policy]})


@pytest.mark.parametrize("seed", sweep(range(10), usual=3))
def test_no_action_changes_what_was_shown_and_the_saved_scenario_repeats_it(new_sandbox, wait, seed):
    box, rng, held, shown = improvise(new_sandbox, seed), random.Random(seed), [], []
    for _ in range(50):
        wait(rng.choice([0, 0, 0.3, 2, 9]))
        do_anything(box, rng, held)
        now_us, past = transact(box.id, lambda txn: (txn.now_us, events(txn.run, txn.now_us)))
        assert past[: len(shown)] == shown
        shown = past

    state = box.get()
    cache_of.cache_clear()
    assert box.get() == state
    saved = engine.plan(engine.parse(engine.Experiment, box.get("/spec"))).cells[0].setup
    repeated = events(Replay(saved), now_us)
    # A run ends with its last job, and a sandbox goes on.
    assert [row for row in repeated if row[1] < 9] == [row for row in shown if row[1] < 9]
    assert len(shown) > 200


def elsewhere(monkeypatch, work):
    """Do something as another process would: with a memory of its own."""
    with monkeypatch.context() as patched:
        patched.setattr(transactions, "cache_of", lambda _: transactions.SandboxCache())
        return work()


def test_an_action_is_stamped_after_what_another_process_showed_meanwhile(queue, user, wait, monkeypatch):
    shown = []

    def send_slowly(txn):
        if not shown:
            wait(5)
            shown.append(elsewhere(monkeypatch, queue.get))
        return actions.send(txn, actions.NewJob()).job

    transact(queue.id, send_slowly, user)

    assert (shown[0]["clock"], shown[0]["jobs"]) == (5, 0)
    assert [action.at_us for action in SandboxAction.objects.all()] == [5_000_001]


def test_a_view_that_an_action_overtakes_is_made_again(queue, wait, monkeypatch):
    sent = []

    def look_slowly(txn):
        sent or sent.append(elsewhere(monkeypatch, queue.send))
        return len(txn.run.jobs)

    wait(1)
    assert transact(queue.id, look_slowly) == 1


def test_a_reset_by_another_process_is_noticed(queue, monkeypatch):
    queue.send()
    elsewhere(monkeypatch, lambda: (queue.answer("POST", "/reset"), queue.incident("inject", count=5)))

    assert queue.counts() == {"ready": 5}


def test_a_paused_sandbox_is_read_without_a_write(queue):
    queue.control(running=False)
    version = Sandbox.objects.get().version

    queue.get()

    assert Sandbox.objects.get().version == version


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL always waits for the disk")
@pytest.mark.django_db(transaction=True)
def test_an_action_is_committed_with_a_sync_to_disk(queue, user):
    def synchronous(txn=None):
        return connection.cursor().execute("PRAGMA synchronous").fetchone()[0]

    assert (transact(queue.id, synchronous, user), synchronous()) == (2, 1)
