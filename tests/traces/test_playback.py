from collections import Counter

import numpy as np
import pytest

import engine
from engine.kernel.codes import JobState
from tests.engine.simulating import Run, Streaming, Tight, metrics
from tests.traces.recorded import Job, replay, replaying, trace_of

NO_WAIT = {"retry": {"curve": "fixed", "base": 0}}
CALLS = {"job_types": [{"dependency": "api"}], "dependencies": [{"name": "api", "fail_after": 0.5}]}


def tried(times):
    return {"retry": NO_WAIT["retry"] | {"max_attempts": times}}


def ends(run):
    return [job["ended_us"] / 1e6 if job["state"] == JobState.DONE else None for job in run.jobs]


def arrivals(run):
    names = run.setup.resolved.type_names
    return [(names[job["type"]], job["arrived_us"] / 1e6) for job in run.jobs]


def test_each_attempt_takes_its_own_time():
    assert ends(replay(trace_of(Job(0, [("error", 0.25), ("error", 7), ("ok", 2)])), policy=NO_WAIT)) == [9.25]


def test_a_job_that_only_ever_failed_succeeds_in_the_time_of_a_success():
    trace = trace_of(Job(0, [("error", 0.1)]), *(Job(1, [("ok", 5)]) for _ in range(999)))
    assert ends(replay(trace, policy=NO_WAIT, failed_jobs="draw"))[0] == 5.1


def test_attempts_that_were_not_recorded_fail_as_often_as_the_recorded_ones():
    trace = trace_of(*(Job(n, [("error" if n % 4 == 0 else "ok", 1)]) for n in range(8000)))
    assert replay(trace, policy=tried(1), failed_jobs="draw").metrics["dead"] == 2000
    assert replay(trace, policy=tried(2), failed_jobs="draw").metrics["dead"] == pytest.approx(500, abs=60)
    assert replay(trace, policy=tried(2)).metrics["dead"] == 0


def test_an_error_that_was_not_retried_is_not_retried_in_the_replay():
    trace = trace_of(Job(0, [("error", 1)]), Job(0, [("error", 1), ("error", 1), ("ok", 1)]))
    assert ends(replay(trace, policy=tried(9), failed_jobs="draw")) == [None, 3]


def test_a_types_own_rates_take_the_place_of_its_recorded_errors():
    trace = trace_of(*(Job(n, [("error", 0.5), ("ok", 2)]) for n in range(1000)))
    scenario = {"job_types": [{"fail_rate": 0.1, "fault_duration": 1.2}]}
    run = replay(trace, scenario, NO_WAIT, failed_jobs="draw")
    latencies = Counter((run.jobs["ended_us"] - run.jobs["arrived_us"]).tolist())
    assert latencies.keys() == {2_000_000, 3_500_000}
    assert latencies[3_500_000] == pytest.approx(100, abs=30)


def test_failures_in_a_recorded_outage_are_the_outages_and_not_the_jobs():
    trace = trace_of(Job(0), Job(10, [("error", 0.5, 10), ("error", 0.5, 12), ("ok", 1, 20)]))
    outage = [{"kind": "outage", "at": 9, "duration": 5}]
    assert ends(replay(trace, CALLS, tried(5), incidents=outage)) == [1, 11]
    assert ends(replay(trace, CALLS | {"incidents": outage}, tried(5), incidents=outage)) == [1, None]
    assert ends(replay(trace, CALLS | {"incidents": outage}, tried(9), incidents=outage)) == [1, 15]


def test_a_recorded_outage_keeps_its_place_among_the_jobs_at_another_load():
    trace, outage = trace_of(Job(0), Job(100, [("error", 0.5)])), [{"kind": "outage", "at": 99, "duration": 5}]
    assert ends(replay(trace, CALLS | {"incidents": outage, "load": 4}, tried(1), incidents=outage)) == [1, None]


def test_a_recorded_slowdown_is_not_counted_twice():
    trace, slow = trace_of(Job(0), Job(10, [("ok", 3)])), [{"kind": "slowdown", "at": 9, "duration": 5, "factor": 3}]
    assert ends(replay(trace, CALLS, incidents=slow)) == [1, 11]
    assert ends(replay(trace, CALLS | {"incidents": slow}, incidents=slow)) == [1, 13]


def test_a_recorded_incident_must_say_whom_it_hit():
    with pytest.raises(engine.SpecError, match=r"trace.incidents.0.dependency"):
        replay(trace_of(Job(0)), incidents=[{"kind": "outage", "at": 0, "duration": 1}])


def test_an_attempt_that_was_cut_off_hangs_if_none_ended_near_the_timeout():
    trace = trace_of(Job(0, [("error", 2.003), ("ok", 0.1)]))
    assert ends(replay(trace, policy=NO_WAIT | {"timeout": 30}, timeouts={"job": 2})) == [30.1]


def test_attempts_that_were_cut_off_run_on_as_the_others_were_ending():
    durations = np.random.default_rng(1).exponential(1, 5000)
    trace = trace_of(*(Job(n, [("ok", d)] if d < 2 else [("timeout", 2)]) for n, d in enumerate(durations)))
    timeouts = [
        replay(trace, policy=tried(1) | {"timeout": limit}, timeouts={"job": 2}).metrics["timeouts"] for limit in (2, 4)
    ]
    assert timeouts == [sum(durations >= 2), pytest.approx(sum(durations >= 4), rel=0.25)]


def test_a_timeout_that_the_scenario_does_not_name_is_a_failure_like_any_other():
    assert ends(replay(trace_of(Job(0, [("timeout", 2), ("ok", 1)])), policy=NO_WAIT)) == [3]


def test_recorded_keys_are_the_jobs_keys():
    trace = trace_of(Job(0, key="a"), Job(0, key="a"), Job(0, key="b"), Job(0))
    assert ends(replay(trace, policy={"in_order": True})) == [1, 2, 1, 1]


CHAIN = {"job_types": [{"name": "charge", "then": [{"type": "receipt"}]}]}
CHAINED = trace_of(
    Job(0, type="charge"),
    Job(1, [("ok", 4)], "receipt", parent=0),
    Job(2, [("error", 1)], "charge"),
    Job(9, type="receipt"),
)


def test_a_follower_arrives_when_its_parent_succeeds_in_the_replay():
    run = replay(CHAINED, CHAIN | {"pools": [{"workers": 9, "speed": 2}]}, tried(1))
    assert arrivals(run) == [("charge", 0), ("receipt", 0.5), ("charge", 2), ("receipt", 9)]
    assert ends(run) == [0.5, 2.5, None, 9.5]


def test_saving_the_first_job_brings_the_second():
    assert ends(replay(CHAINED, CHAIN, tried(2))) == [1, 5, 4, 8, 10]


def test_followers_arrive_by_the_clock_unless_the_workflow_is_declared():
    assert arrivals(replay(CHAINED, {"pools": [{"speed": 2}]}, tried(2)))[:2] == [("charge", 0), ("receipt", 1)]


def test_each_job_enqueues_as_many_as_it_did_unless_the_count_is_changed():
    trace = trace_of(Job(0, type="list"), *(Job(1, type="item", parent=0) for _ in range(3)), Job(10, type="list"))

    def items(count):
        run = replay(trace, {"job_types": [{"name": "list", "then": [{"type": "item", "count": count}]}]})
        return [at for name, at in arrivals(run) if name == "item"]

    assert items(1.5) == [1, 1, 1]
    assert items(2) == [1, 1, 11, 11]


def test_a_chords_body_waits_for_whichever_of_its_header_ends_last():
    header = [Job(0, [("ok", 5)], "thumb"), Job(0.001, [("error", 1), ("ok", 1)], "thumb")]
    trace = trace_of(*header, Job(9, type="album", parent=1))
    chord = {"job_types": [{"name": "thumb", "then": [{"type": "album"}], "then_after": "burst"}]}
    assert arrivals(replay(trace, chord, NO_WAIT)) == [("thumb", 0), ("thumb", 0), ("album", 5)]
    lost = replay(trace, chord, tried(1)).metrics
    assert (lost["jobs"], lost["workflows"], lost["workflows_lost"]) == (2, 1, 1)


def test_a_chord_within_a_job_finds_its_recorded_body():
    thumbs = [Job(1, [("ok", seconds)], "thumb", parent=0) for seconds in (2, 3)]
    trace = trace_of(Job(0, type="upload"), *thumbs, Job(4, [("ok", 7)], "album", parent=2))
    then = [{"type": "thumb", "count": 2}, {"type": "album"}]
    assert ends(replay(trace, {"job_types": [{"name": "upload", "then": then}]})) == [1, 3, 4, 11]


def test_parallel_stages_are_enqueued_together_and_awaited_together():
    then = [{"type": "a"}, {"type": "b", "parallel": True}, {"type": "c"}]
    types = [{"name": "first", "then": then}, {"name": "a", "duration": 5}, {"name": "b"}, {"name": "c"}]
    run = Run({"job_types": types, "pools": [{"workers": 9}], "trace": [{"at": 0, "duration": 1, "type": "first"}]})
    assert arrivals(run) == [("first", 0), ("a", 1), ("b", 1), ("c", 6)]


def test_a_stages_count_is_a_mean():
    types = [{"name": "first", "rate": 1, "then": [{"type": "some", "count": 0.3}]}, {"name": "some"}]
    found = metrics({"job_types": types, "jobs": 10_000, "pools": [{"workers": 9}]})
    assert (found.workflows, found.workflows_lost) == (10_000, 0)
    assert found.jobs == pytest.approx(13_000, abs=150)


@pytest.mark.parametrize("simulator", [Tight, Streaming])
def test_stages_follow_a_generated_burst(simulator):
    header = {"name": "thumb", "every": 10, "burst": 4, "then": [{"type": "album"}], "then_after": "burst"}
    scenario = {"job_types": [header, {"name": "album"}], "duration": 1000, "pools": [{"workers": 2}]}
    found = Run(scenario, simulator=simulator("checked")).metrics
    assert (found["jobs"], found["workflows"], found["workflow_latency_max"]) == (500, 100, 3)


STRETCHES = trace_of(*(Job(100 * n + late, [("ok", n + 1)]) for n in range(6) for late in (0, 1)))


def test_a_resampled_trace_plays_each_stretch_once_in_an_order_of_its_own():
    orders = set()
    for replication in range(8):
        jobs = replay(STRETCHES, replication=replication, resample=50).jobs
        durations = (jobs["duration_us"] // 10**6).tolist()
        assert sorted(durations[::2]) == [1, 2, 3, 4, 5, 6]
        assert durations[::2] == durations[1::2]
        assert set(np.diff(jobs["arrived_us"])[::2]) == {10**6}
        orders.add(tuple(durations))
    assert len(orders) > 4


def test_a_resampled_trace_goes_on_for_the_duration_at_the_load():
    spec = replaying(STRETCHES, {"duration": 54_655, "load": 2}, how={"resample": 50})
    assert engine.run(spec).cells[0].metrics["jobs"] == pytest.approx(2400, abs=12)
    assert engine.plan(spec).jobs_per_run[0] == pytest.approx(2400, abs=12)


def test_a_part_of_a_trace_plays_from_time_0():
    trace = trace_of(*(Job(at) for at in (0, 10, 12, 19, 20, 30)))
    assert arrivals(replay(trace, skip=10, length=10)) == [("job", 0), ("job", 2), ("job", 9)]
    with pytest.raises(engine.SpecError, match="no job arrived in that part of the trace, which lasts 30 s"):
        replay(trace, skip=31)


def test_a_recorded_outage_keeps_its_place_in_a_part_of_the_trace():
    trace = trace_of(Job(0), Job(10, [("error", 0.5, 10), ("ok", 1, 20)]))
    outage = [{"kind": "outage", "at": 7, "duration": 5}]
    run = replay(trace, CALLS | {"incidents": outage}, NO_WAIT, incidents=outage, skip=9)
    assert ends(run) == [4]
