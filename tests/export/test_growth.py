"""An export's work, counted in function calls, grows no faster than its fleet."""

import cProfile
import pstats

import pytest

from engine.export import TARGETS
from tests.export.exporting import change, export


def calls_to_export(target, size, is_change):
    scenario = {
        "jobs": 10,
        "job_types": [{"name": f"t{n}", "queue": f"q{n}", "rate": 1} for n in range(size)],
        "pools": [{"name": f"p{n}", "queues": [f"q{n}"]} for n in range(size)],
        "incidents": [{"kind": "deploy", "at": 1, "pool": f"p{n}", "grace": 5} for n in range(size)],
    }
    exported = change({}, {"timeout": 5}, target, scenario) if is_change else export({}, target, scenario)
    profile = cProfile.Profile()
    profile.runcall(lambda: exported.text)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("is_change", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_five_times_the_pools_take_at_most_five_times_the_calls(target, is_change):
    assert calls_to_export(target, 100, is_change) <= 5 * calls_to_export(target, 20, is_change) * 1.05
