"""`trace = { file = ... }` in an experiment file."""

import json
import subprocess
import sys

import numpy as np
import pytest

import engine
from engine import SpecError
from engine.explain.advice import advise
from engine.planning.estimates import arrival_rates
from engine.planning.load import offered_load
from engine.traces import reading
from engine.traces.trace import Trace
from tests.traces.files import CLEAN, CLEAN_JOBS, jobs_of, read

TEN_JOBS = "at,duration\n" + "".join(f"{2 * job},1\n" for job in range(10))
NO_DURATIONS = "at,type\n" + "".join(f"{100 * job},mail\n" for job in range(400))


@pytest.fixture
def loaded(tmp_path):
    def load(text, scenario=None, top=None, **trace):
        (tmp_path / "jobs.csv").write_text(text)
        data = {"replications": 1, "scenario": {"trace": {"file": "jobs.csv"} | trace} | (scenario or {})}
        (tmp_path / "experiment.json").write_text(json.dumps(data | (top or {})))
        return engine.load(tmp_path / "experiment.json")

    return load


def metrics(experiment):
    return engine.run(experiment).cells[0].metrics


def test_a_file_gives_the_same_result_as_its_rows(loaded):
    rows = [dict(zip(("at", "duration", "type", "failures"), job, strict=True)) for job in CLEAN_JOBS]
    listed = engine.parse(engine.Experiment, {"replications": 1, "scenario": {"trace": rows}})
    assert engine.run(loaded(CLEAN)).model_dump_json() == engine.run(listed).model_dump_json()


def test_the_load_can_be_varied_and_the_file_is_read_once(loaded, monkeypatch):
    reads = []
    monkeypatch.setattr(reading, "read_traces", lambda *a, real=reading.read_traces: reads.append(a) or real(*a))
    cells = engine.run(loaded(TEN_JOBS, top={"vary": {"scenario.load": [1, 4]}})).cells
    # At four times the load a job comes every half second, so the tenth waits 4.5 s.
    assert [(cell.metrics["makespan"], cell.metrics["wait_max"]) for cell in cells] == [(19, 0), (10, 4.5)]
    assert len(reads) == 1


@pytest.mark.parametrize(("failed_jobs", "attempts", "dead"), [("recover", 4, 0), ("poison", 7, 1)])
def test_jobs_that_never_succeeded(loaded, failed_jobs, attempts, dead):
    found = metrics(loaded(CLEAN, failed_jobs=failed_jobs))
    assert (found["attempts"], found["dead"]) == (attempts, dead)


def test_missing_durations_come_from_a_distribution(loaded):
    uniform = {"dist": "uniform", "min": 10, "max": 20}
    for experiment in (
        loaded(NO_DURATIONS, durations=uniform),
        loaded(NO_DURATIONS, {"job_types": [{"name": "mail", "duration": uniform}]}, durations=99),
    ):
        found, plan = metrics(experiment), engine.plan(experiment)
        assert found["latency_mean"] == pytest.approx(15, rel=0.03)
        assert 19 < found["latency_max"] <= 20
        assert plan.cells[0].setup.has_chance
        assert advise(plan) == []


def test_a_trace_with_no_durations_and_no_distribution_is_warned_of(loaded):
    assert "each job takes 1 s" in str(advise(engine.plan(loaded(NO_DURATIONS))))


def test_a_few_missing_durations_are_like_the_others_of_their_type(loaded):
    result = engine.run(loaded("at,duration,type\n0,7,a\n100,,a\n200,3,b\n300,,b\n"))
    assert {name: found["latency_mean"] for name, found in result.cells[0].by_type.items()} == {"a": 7, "b": 3}


def test_a_declared_type_that_the_trace_lacks_is_warned_of(loaded):
    advice = advise(engine.plan(loaded(CLEAN, {"job_types": [{"fail_rate": 0.5}]}, duration_unit="s")))
    assert [each.message for each in advice] == [
        'No job is of the type "job", so its settings do nothing. The trace has mail and report.'
    ]


def test_skipped_rows_are_warned_of(loaded):
    assert "1 row could not be used. The first, line 12" in str(advise(engine.plan(loaded(TEN_JOBS + "x,1\n"))))


def test_estimates_count_the_load_and_the_recorded_failures(loaded):
    setup = engine.plan(loaded("at,duration,failures\n0,1,0\n20,2,9\n", {"load": 2})).cells[0].setup
    (load,) = offered_load(setup)
    assert (load.demand, load.with_retries) == pytest.approx((3 / 10, (1 + 2 * 5) / 10))
    assert arrival_rates(setup.resolved, 2) == ([0, 5], {"job": [0.2, 0.2]})


@pytest.mark.parametrize(
    ("trace", "field", "message"),
    [
        ({"file": "gone.csv"}, "file", "cannot read"),
        ({"arrival": "nope"}, "arrival", "unknown column"),
        ({"duration": {"dist": "exponential", "mean": 1}}, "duration", '"durations"'),
        ({"time_units": "s"}, "time_units", 'did you mean "time_unit"'),
    ],
)
def test_a_mistake_names_its_key(loaded, trace, field, message):
    with pytest.raises(SpecError, match=f"^scenario.trace.{field}: .*{message}"):
        engine.plan(loaded(CLEAN, **trace))


def test_a_load_that_would_outlast_the_clock_is_refused(loaded):
    with pytest.raises(SpecError, match="centuries"):
        engine.plan(loaded(CLEAN, {"load": 1e-9}))


def test_the_limit_on_jobs_names_the_trace(loaded, monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_JOBS", "9")
    with pytest.raises(SpecError, match=r"^scenario\.trace: the limit is 9 jobs"):
        engine.plan(loaded(TEN_JOBS))


def test_the_stored_form_keeps_everything():
    trace = read(CLEAN + "4,mail,2025-03-14T10:02:00Z,,success\n")[0]
    again = Trace.from_bytes(trace.to_bytes())
    assert (jobs_of(again), again.failed.tolist()) == (jobs_of(trace), [False, True, False, False])


def test_a_damaged_stored_form_is_refused():
    trace = read(CLEAN)[0]
    beyond = Trace(trace.at_us, trace.duration_us, np.int32([0, 1, 2]), trace.failures, trace.failed, trace.types)
    for content in (beyond.to_bytes(), trace.to_bytes()[:-30], b""):
        with pytest.raises(ValueError, match="damaged"):
            Trace.from_bytes(content)


def test_planning_without_a_trace_imports_neither_polars_nor_numpy():
    code = "import sys, engine, engine.gallery as g; engine.plan(g.example('flaky-jobs')); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "engine.traces.loader" in modules
    assert not {"polars", "numpy"} & set(modules)
