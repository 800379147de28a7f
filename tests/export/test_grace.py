"""A pool's changed grace, in each system's terms."""

import pytest

from tests.export.exporting import change, changed

SCENARIO = {"jobs": 200, "job_types": [{"rate": 1}], "pools": [{"name": "w", "grace": 25}]}


def with_grace(grace, system, **today):
    return change(today, today | {"pools": [{"name": "w", "grace": grace}]}, system, SCENARIO)


@pytest.mark.parametrize(
    ("system", "settings", "killed_after"),
    [
        ("celery", {}, 120),
        ("bullmq", {}, 120),
        ("sidekiq", {("w", "timeout"): (25, 120)}, 125),
        ("temporal", {("default", "graceful_shutdown_timeout"): (25, 120)}, 125),
    ],
)
def test_the_platform_must_wait_for_the_worker(system, settings, killed_after):
    exported = with_grace(120, system, preset=system)
    assert changed(exported) == settings
    (caution,) = exported.cautions
    assert f"run for {killed_after} s before it is killed" in caution
    assert "run until its jobs end" in with_grace(None, system, preset=system).cautions[0]
    assert with_grace(25, system, preset=system).changes_nothing


@pytest.mark.parametrize("scaler", ["keda", "hpa"])
@pytest.mark.parametrize(("preset", "killed_after"), [("celery", 120), ("sidekiq", 125)])
def test_a_pod_outlives_a_worker_that_hands_its_jobs_back(scaler, preset, killed_after):
    exported = with_grace(120, scaler, preset=preset, autoscale={"like": scaler, "max": 5})
    assert exported.cautions == [f'Set terminationGracePeriodSeconds of the pool "w" to {killed_after}.']
