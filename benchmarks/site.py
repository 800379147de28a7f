"""The site against the command line, against its own size, and under load: `python -m benchmarks.site`.

It times requests to a real web process and worker. Queries are counted in this process, on the same database.
"""

import json
import os
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import django
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from benchmarks.load import seconds_to_finish, spec, timed
from benchmarks.reader import Reader
from benchmarks.timing import best_seconds, show_ratio
from tests.deployment.services import wait_for
from tests.deployment.site import Site

ROUNDS = 3
VIEWS = 25
SWEEP = spec(jobs=20_000, replications=10) | {
    "vary": {
        "scenario.pools.0.workers": {"from": 4, "to": 18, "steps": 15},
        "policy.retry.base": {"from": 1, "to": 20, "steps": 20},
    }
}
HISTORY = {
    "history": "/history/",
    "history by name": "/history/?sort=name",
    "history by status": "/history/?sort=status",
    "history by cells": "/history/?sort=-cells",
    "history's last page": "/history/?page=1000",
    "history of one's own that are done": "/history/?author=me&status=done",
    "a search, which reads every row": "/history/?q=batch",
    "the home page": "/",
}


class Meter(Reader):
    """Also opens the site's database in this process, to count queries."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        os.environ.update(site.environment)
        django.setup()
        from experiments.management.users import owner

        self.client = Client(SERVER_NAME="127.0.0.1")
        self.client.force_login(owner(), "django.contrib.auth.backends.ModelBackend")

    def seconds(self, path: str) -> float:
        return statistics.median(timed(partial(self.get, path)) for _ in range(VIEWS))

    def queries(self, path: str) -> int:
        self.client.get(path)
        with CaptureQueriesContext(connection) as queries:
            self.client.get(path)
        return len(queries)

    def cost(self, path: str) -> tuple[float, int]:
        return self.seconds(path), self.queries(path)


def show_growth(what: str, large: tuple[float, int], small: tuple[float, int]) -> None:
    show_ratio(what, large[0] / small[0], most=1.5)
    queries = f"{large[1]} queries against {small[1]}{'' if large[1] == small[1] else ': MISSED'}"
    print(f"  {large[0] * 1000:.1f} ms against {small[0] * 1000:.1f}; {queries}")


def finished(site: Site, experiment: dict[str, Any]) -> str:
    state = site.ended(site.submit(experiment))
    assert state["status"] == "done", state["failure"]
    return f"/experiments/{state['id']}/"


def sweep(site: Site) -> None:
    file = site.home / "sweep.json"
    file.write_text(json.dumps(SWEEP))
    command = partial(site.run, "run", str(file), "--json", "--threads=2")
    through_site = min(seconds_to_finish(site, SWEEP) for _ in range(ROUNDS))
    by_command = best_seconds({0: lambda: command().check_returncode()}, time.perf_counter, ROUNDS)[0]
    show_ratio("a 300-point sweep, the site against the command line", through_site / by_command, most=1.25)
    print(f"  {through_site:.2f} s against {by_command:.2f}")


def fill_history(count: int) -> None:
    """With copies of the newest experiment's row."""
    from experiments.models import Experiment

    model, copies = Experiment.objects.exclude(author=None).latest("created_at"), []
    for number in range(Experiment.objects.count(), count):
        row = copy(model)
        row.pk, row.created_at = uuid.uuid4(), model.created_at - timedelta(minutes=number)
        row.name = f"{('Retries', 'batch size', 'Workers')[number % 3]} {row.pk.hex[:6]}"
        row.notes = "What was decided, and why. " * (number % 10)
        copies.append(row)
    Experiment.objects.bulk_create(copies)


def history(reader: Meter) -> None:
    costs = []
    for count in (100, 10_000):
        fill_history(count)
        costs.append({what: reader.cost(path) for what, path in HISTORY.items()})
    for what in HISTORY:
        show_growth(f"{what}, 10,000 against 100", costs[1][what], costs[0][what])


@contextmanager
def simulating(site: Site) -> Iterator[None]:
    running = "SELECT 1 FROM experiments_piece WHERE status = 'running'"
    endless = site.submit(spec(jobs=5_000_000, replications=2000))
    wait_for(lambda: len(site.sql(running)) == 2)
    yield
    assert site.request("POST", f"/api/experiments/{endless}/cancel").status == 200, "It ended too soon."


def under_load(reader: Meter, pages: dict[str, str]) -> None:
    idle = {what: reader.seconds(path) for what, path in pages.items()}
    with simulating(reader.site):
        for what, path in pages.items():
            show_ratio(f"{what}, while both cores simulate against idle", reader.seconds(path) / idle[what], most=3)


def main() -> None:
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as home, Site(Path(home)) as site:
        site.web()
        site.worker(threads=2)
        reader = Meter(site)
        large, small = (finished(site, spec(jobs, replications=2)) for jobs in (10**7, 1000))
        for what, tail in (("the page", ""), ("a cell's page", "cells/0/")):
            show_growth(f"{what}, 10 million jobs against 1,000", reader.cost(large + tail), reader.cost(small + tail))
        history(reader)
        sweep(site)
        under_load(reader, {"the home page": "/", "history": "/history/", "results": small, "the builder": "/compare/"})


if __name__ == "__main__":
    main()
