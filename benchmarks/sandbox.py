"""How long a sandbox takes to answer when it is new, and at its limits: python -m benchmarks.sandbox

Requests go through Django's test client, on SQLite. The times are this process's CPU, so they leave out the disk's.
"""

import os
import statistics
import tempfile
import time
from collections import defaultdict
from typing import Any

import django

ROUNDS = 20
POLICIES = [{"delivery": {"lease": "1h"}}]
FOR_PROGRAMS = {"job_types": [{"name": "sent", "queue": "outside"}], "pools": [{"workers": 0}]}
# The workers serve the generated jobs, and leave those that are sent to the consumer.
WITH_GENERATOR = {
    "job_types": [{"name": "sent", "queue": "outside"}, {"rate": 10, "fail_rate": 0.1}],
    "pools": [{"workers": 16, "queues": ["default"]}, {"name": "none", "workers": 0}],
}


def everyday(number: int) -> tuple[str, dict[str, Any]]:
    cycle: list[tuple[str, dict[str, Any]]] = [
        ("inject", {"type": "sent"}),
        ("receive", {"queue": "outside"}),
        ("delete", {"job": number // 3}),
    ]
    return cycle[number % 3]


def rare(number: int) -> tuple[str, dict[str, Any]]:
    """As many stops of the generator as there may be, and then crashes."""
    return ("generator", {"running": bool(number % 2)}) if number < 1000 else ("crash", {"pool": "workers", "count": 1})


def measure(scenario: dict[str, Any], log: list[tuple[str, dict[str, Any]]], seconds: int) -> dict[str, float]:
    from django.test import Client

    from experiments.management.users import owner
    from experiments.models import Sandbox, SandboxAction

    client, times = Client(SERVER_NAME="localhost"), defaultdict(list)
    client.force_login(owner())

    def timed(step: str, method: str, path: str, body: Any = None) -> Any:
        start = time.process_time()
        reply = getattr(client, method)(path, body or {}, content_type="application/json")
        times[step].append(time.process_time() - start)
        assert reply.status_code < 300, reply.content
        return reply.content and reply.json()

    pk = timed("", "post", "/api/sandboxes", {"scenario": scenario, "policies": POLICIES})["id"]
    SandboxAction.objects.bulk_create(
        SandboxAction(sandbox_id=pk, number=number, at_us=number + 1, kind=kind, keys=keys)
        for number, (kind, keys) in enumerate(log)
    )
    Sandbox.objects.filter(pk=pk).update(action_count=len(log), clock_us=seconds * 10**6)
    for _ in range(ROUNDS):
        timed("send", "post", f"/api/sandboxes/{pk}/jobs")
        [job] = timed("receive", "post", f"/api/sandboxes/{pk}/receive", {"queue": "outside"})["jobs"]
        timed("delete", "delete", f"/api/sandboxes/{pk}/receipts/{job['receipt']}")
        timed("page", "get", f"/sandboxes/{pk}/live/")
    return {step: statistics.median(each) for step, each in times.items() if step}


def main() -> None:
    from experiments.management.processes import migrate
    from experiments.sandbox.limits import MAX_ACTIONS

    migrate()
    numbers = range(MAX_ACTIONS - 3 * ROUNDS)
    cases: dict[str, tuple[dict[str, Any], list[tuple[str, dict[str, Any]]], int]] = {
        "new": (FOR_PROGRAMS, [], 0),
        "full of sends, receives and deletes": (FOR_PROGRAMS, [*map(everyday, numbers)], 100),
        "and 99,000 generated jobs": (WITH_GENERATOR, [*map(everyday, numbers)], 9_900),
        "full of generator stops and crashes": (WITH_GENERATOR, [*map(rare, numbers)], 9_900),
    }
    for name, case in cases.items():
        print(f"{name:36}", *(f"{step} {took * 1000:5.1f} ms " for step, took in measure(*case).items()), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(QUEUELAB_HOME=home, DATABASE_URL="", QUEUELAB_URL="")
        os.environ["DJANGO_SETTINGS_MODULE"] = "queuelab_site.settings"
        django.setup()
        main()
