"""An export's work, counted in function calls, grows no faster than its fleet."""

import cProfile
import pstats

import pytest

from engine.export import TARGETS
from tests.export.exporting import export


def calls_to_export(target, size):
    scenario = {
        "jobs": 10,
        "job_types": [{"name": f"t{n}", "queue": f"q{n}", "rate": 1} for n in range(size)],
        "pools": [{"name": f"p{n}", "queues": [f"q{n}"]} for n in range(size)],
        "incidents": [{"kind": "deploy", "at": 1, "pool": f"p{n}", "grace": 5} for n in range(size)],
    }
    exported, profile = export({}, target, scenario), cProfile.Profile()
    profile.runcall(lambda: exported.text)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("target", TARGETS)
def test_five_times_the_pools_take_at_most_five_times_the_calls(target):
    assert calls_to_export(target, 100) <= 5 * calls_to_export(target, 20) * 1.05
