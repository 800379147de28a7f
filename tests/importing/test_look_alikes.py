"""Systems that are easily taken for others. Each forecast is set beside what the system really does."""

from dataclasses import replace

import numpy as np
import pytest

from engine.importing.inference.clusters import clusters_in
from engine.importing.inference.faults import _Faults, _lasting_fault
from tests.importing.test_foreseeing import CHANGES, of_type
from tests.importing.test_inference import between, by_chance, doubling, times_of
from tests.importing.toy_system import Imported, Task, ToySystem

JOB = Task(3, attempts=4, backoff=doubling)
SLOTS = {"workers": 1, "concurrency": 4}


def lost(found, task, change):
    """Simulated, and real."""
    real, retry = CHANGES[change]
    cell = found.run(new=of_type("job", retry)).cells[1]
    return cell.metrics["lost"], ToySystem({"job": replace(task, **real)}).lost.total()


@pytest.mark.parametrize("share", [1, 0.5])
def test_a_burst_of_poison_jobs_is_no_outage_that_patience_would_outlast(tmp_path, share):
    task = replace(JOB, fails=lambda job, now: 200 <= job.sent < 260 and job.luck < share)
    found = ToySystem({"job": task}).imported(tmp_path)
    assert "incidents" not in found.scenario
    assert "The same jobs went on failing" in found.unknowns
    simulated, real = lost(found, task, "patient")
    assert simulated == pytest.approx(real, rel=0.1)


def test_retrying_at_once_does_not_get_through_one_tenants_outage(tmp_path):
    task = replace(JOB, fails=lambda job, now: 200 <= now < 300 and job.luck < 0.4)
    simulated, real = lost(ToySystem({"job": task}).imported(tmp_path), task, "no_wait")
    assert simulated == pytest.approx(real, rel=0.1)


def test_with_no_retry_recorded_a_partial_outage_makes_no_winner_of_retrying_at_once(tmp_path):
    found = ToySystem({"job": Task(3, fails=between(200, 300, 0.4))}).imported(tmp_path)
    assert "a burst of poison jobs looks the same" in found.unknowns
    quick, patient = of_type("job", CHANGES["no_wait"][1]), of_type("job", {"max_attempts": 6, "base": 10})
    (verdict,) = found.run(quick=quick, patient=patient).verdicts
    assert (verdict.leader, verdict.winner) == ("quick", None)


def test_a_brownout_that_becomes_a_blackout_has_a_share_for_each_part(tmp_path):
    task = replace(JOB, fails=lambda job, now: 200 <= now < 240 or between(150, 300, 0.4, 0.02)(job, now))
    found = ToySystem({"job": task}).imported(tmp_path)
    assert [each.get("share", 1) for each in found.scenario["incidents"]] == pytest.approx([0.4, 1, 0.4], abs=0.1)
    simulated, real = lost(found, task, "no_wait")
    assert simulated == pytest.approx(real, rel=0.15)


def test_a_cluster_is_found_in_a_sequence_so_short_that_it_makes_up_the_usual_rate():
    assert [(each.first, each.end) for each in clusters_in(np.isin(np.arange(53), range(20, 25)))] == [(20, 25)]


def test_types_that_are_each_too_rare_show_an_outage_together(tmp_path):
    hit = {f"hit {n}": replace(JOB, rate=0.04, fails=between(200, 260)) for n in range(40)}
    spared = {f"spared {n}": replace(JOB, rate=0.1, fails=by_chance(0.02)) for n in range(5)}
    system = ToySystem(hit | spared)
    found = system.imported(tmp_path, **SLOTS)
    (outage,) = found.scenario["incidents"]
    assert times_of(outage, found) == pytest.approx((200, 260), abs=2)
    assert not any("dependency" in found.types.get(name, {}) for name in spared)
    assert system.lost.total() > 50
    assert (
        found.run(new={"types": {name: {"retry": {"max_attempts": 99}} for name in hit}}).cells[1].metrics["lost"] < 3
    )


def test_outages_that_only_overlap_keep_their_own_times(tmp_path):
    tasks = {"a": Task(3, fails=between(100, 200)), "b": Task(3, fails=between(120, 210))}
    found = ToySystem(tasks).imported(tmp_path)
    assert sorted(times_of(each, found) for each in found.scenario["incidents"]) == [
        pytest.approx(each, abs=1.5) for each in [(100, 200), (120, 210)]
    ]


def test_tosses_and_poison_jobs_are_not_taken_for_faults_that_last(tmp_path):
    task = replace(JOB, rate=0.5, fails=lambda job, now: job.luck < 0.05 or job.dice.random() < 0.2)
    found = ToySystem({f"job {n}": task for n in range(20)}).imported(tmp_path)
    assert [name for name, each in found.types.items() if "fault_duration" in each] == []


@pytest.mark.parametrize("share", [1, 0.5])
def test_a_table_of_last_attempts_gives_an_outages_share_and_the_backoff(tmp_path, share):
    system = ToySystem({"job": replace(JOB, fails=between(200, 400, share, 0.02))})
    found = Imported(system.as_table(tmp_path), **SLOTS)
    assert found.scenario["incidents"][0].get("share", 1) == pytest.approx(share, abs=0.04)
    # Jobs of the first 186 s have all four attempts in it.
    assert found.run().cells[0].metrics["lost"] == pytest.approx(3 * 186 * share**4, rel=0.15)


def test_attempts_that_a_slowdown_pushes_past_their_timeout_do_not_hang(tmp_path):
    def seconds(dice, now):
        return dice.expovariate(5) * (10 if 200 <= now < 300 else 1)

    task, workers = replace(JOB, seconds=seconds, timeout=2), {"w": ("default", 30)}
    found = ToySystem({"job": task}, workers).imported(tmp_path, concurrency=30)
    (slowdown,) = found.scenario["incidents"]
    assert slowdown["factor"] == pytest.approx(10, rel=0.25)
    assert found.model.backtest.misses == []
    real = ToySystem({"job": replace(task, timeout=60)}, workers).latencies["job"]
    cell = found.run(longer={"types": {"job": {"timeout": 60}}}).cells[1]
    assert cell.metrics["latency_p95"] == pytest.approx(np.percentile(real, 95), rel=0.25)


def test_a_hang_with_no_timeout_is_found_though_it_blocks_only_a_few_attempts(tmp_path):
    task = replace(JOB, seconds=lambda dice, now: (260 - now) * (200 <= now < 260) + dice.expovariate(5))
    found = ToySystem({"job": task}).imported(tmp_path)
    assert times_of(found.scenario["incidents"][0], found) == pytest.approx((200, 260), abs=1)
    retry = {"max_attempts": 4, "curve": "exponential", "base": 2, "jitter": "none"}
    cell = found.run(new={"timeout": 2, "retry": retry, "delivery": {"on": {"timeout": "retry"}}}).cells[1]
    real = ToySystem({"job": replace(task, timeout=2)}).latencies["job"]
    assert cell.metrics["latency_p95"] == pytest.approx(np.percentile(real, 95), rel=0.25)


def test_a_clock_that_is_too_coarse_neither_counts_the_slots_nor_vouches_for_the_model(tmp_path):
    found = Imported(ToySystem({"job": Task(8)}, seconds=200).as_table(tmp_path, tick=1))
    assert "the clock is too coarse" in found.unknowns
    assert (found.model.backtest.misses, found.model.backtest.checked) == ([], 0)


def test_a_backoff_of_which_only_the_first_wait_was_seen_is_not_known(tmp_path):
    task = replace(JOB, fails=lambda job, now: job.luck < 0.1 and not job.failures)
    assert (
        "How long the later retries of job (after retry 1) wait" in ToySystem({"job": task}).imported(tmp_path).unknowns
    )


def test_jobs_from_before_the_recording_are_told_of(tmp_path):
    system = ToySystem({"job": Task(30)}, seconds=60)
    begin = system.events[0]["timestamp"] + 20
    system.events = [each | {"name": "job"} for each in system.events if each["timestamp"] > begin]
    assert "a backlog that they were in is understated" in system.imported(tmp_path).unknowns


def test_a_rare_type_shares_a_dependency_though_it_met_only_some_of_its_outages(tmp_path):
    def down(job, now):
        return 60 < now % 100 < 75

    tasks = {f"job {n}": Task(3 / n**1.3, fails=down if n % 2 else by_chance(0.02)) for n in range(1, 60)}
    system = ToySystem(tasks)
    found = system.imported(tmp_path, **SLOTS)
    assert len(found.scenario["dependencies"]) <= 3
    assert found.run().cells[0].metrics["lost"] == pytest.approx(system.lost.total(), rel=0.05)


def test_a_job_that_still_waits_to_be_retried_shows_that_another_attempt_is_allowed(tmp_path):
    system = ToySystem({"job": Task(1, fails=by_chance(0.95), attempts=30, backoff=doubling)}, seconds=200)
    end = system.events[0]["timestamp"] + 200
    system.events = [each for each in system.events if each["timestamp"] < end]
    found = system.imported(tmp_path)
    assert found.rules("job").retry.max_attempts == found.inputs.trace.failures.max() + 1
    assert "lost" not in {each.metric for each in found.model.backtest.misses}


def test_a_pause_is_told_with_the_incident_that_brings_it_back(tmp_path):
    starts = [n / 2 if not 200 <= n < 320 else 160 + (n - 200) / 1000 for n in range(1000)]
    rows = "".join(f"{n / 2},{start},0.001\n" for n, start in enumerate(starts))
    (path := tmp_path / "jobs.csv").write_text("created_at,started_at,duration\n" + rows)
    found = Imported(path)
    (pause,) = (each for each in found.model.assembled.unknowns if "Why nothing ran" in each.what)
    assert 'kind = "stall", at = 100, duration = 60 ' in pause.remedy
    assert "Why nothing ran" not in ToySystem({"job": Task(30)}, seconds=60).imported(tmp_path).unknowns


def test_faults_are_timed_where_a_coarse_clock_puts_a_failure_after_the_success(recwarn):
    times = np.array([3.0, 2, 2, 2, 2]), np.array([2.0, 6, 6, 6, 6])
    faults = _Faults(np.full(5, 2), np.ones(5, np.bool_), *times, np.full(5, 2.0), np.full(5, 2.0))
    assert 2 <= _lasting_fault(faults)[2]["p50"] <= 6
    assert not recwarn
