"""Experiments for the guarantee tests, faults to plant in a worker, and what "exactly once" means."""

import json
from collections import Counter

from tests.deployment.services import wait_for

SMALL_PIECES = {"QUEUELAB_PIECE_JOBS": "40000"}


def sweep(jobs=1000, replications=6):
    """24 cells. With small pieces, each cell's replications lie in several. jsonb would reorder its `vary` keys."""
    job_type = {"rate": 3, "duration": {"dist": "exponential", "mean": 1}, "fail_rate": 0.1}
    return {
        "replications": replications,
        "scenario": {"jobs": jobs, "job_types": [job_type], "pools": [{"workers": 4}]},
        "policies": [{"name": order, "order": order} for order in ("fifo", "sjf")],
        "vary": {"scenario.pools.0.workers": [4, 5, 6], "policy.retry.base": [0.5, 1, 2, 4]},
    }


ONE_PIECE = {"replications": 2, "scenario": {"jobs": 100, "job_types": [{"rate": 1}]}}


def before_each_piece(statements):
    """Python for `Site.worker(after=...)`. The statements see `plan`, `piece` and `report`."""
    body = "".join(f"    {line}\n" for line in statements.splitlines())
    return (
        "import os, time, engine.simulation as running\nreal = running.run_chunk\n"
        f"def planted(plan, piece, report):\n{body}    return real(plan, piece, report)\n"
        "running.run_chunk = planted"
    )


def until_exists(path, only="True"):
    """Makes pieces last, as long ones do, until the test creates a file."""
    return before_each_piece(f"while {only} and not os.path.exists({str(path)!r}):\n    report(0.5); time.sleep(0.02)")


def wait_for_event(site, experiment, kind, seconds=90):
    return wait_for(lambda: site.events(experiment, kind), seconds)[0]


def assert_done_exactly_once(site, experiment, expected=None):
    state = site.ended(experiment, 120)
    assert (state["status"], state["progress"]) == ("done", 1)
    recorded = Counter(event["piece"] for event in site.events(experiment, "piece_done"))
    numbers = site.sql("SELECT number FROM experiments_piece WHERE experiment_id = :id", id=experiment.replace("-", ""))
    assert recorded == {number: 1 for (number,) in numbers}
    assert len(site.events(experiment, "done")) == 1
    assert len(state["result"]["cells"]) == state["cell_count"]
    if expected:
        assert json.dumps(state["result"]) == expected
