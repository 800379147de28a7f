"""Tables grow, rows are used again, and jobs are drawn as the run goes, all without changing a result."""

from collections import Counter

import pytest

import engine
from engine.kernel.codes import JobState
from engine.native.builds import KernelError
from engine.runner import chunks, memory
from engine.runner.simulator import Simulator
from tests.engine.random_specs import mixed_case
from tests.engine.simulating import Run, Streaming, Tight, experiment, result
from tests.sweeps import sweep

STEADY = {"rate": 50, "duration": {"dist": "exponential", "mean": 1}, "fail_rate": 0.1}
DRAWS = ["number", "parent", "type", "duration_us", "delay_us", "key"]


def assert_same(run, other):
    assert run.jobs.tolist() == other.jobs.tolist()
    assert run.log.tolist() == other.log.tolist()
    assert run.metrics == other.metrics
    assert run.partial.digests == other.partial.digests


@pytest.mark.parametrize("seed", sweep(range(150), usual=50))
def test_tables_with_no_row_to_spare_stay_in_bounds(seed):
    case = mixed_case(seed, 600)
    assert_same(Run(*case, logged=True, simulator=Tight()), Run(*case, logged=True, simulator=Simulator("release")))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rule", ["key_limits", "unique", "in_order", "fair_keys", "partitions"])
def test_the_tables_of_many_keys_and_of_workflows_stay_in_bounds(rule, seed):
    scenario, policy = mixed_case(seed, 1500, using=["workflows", "keys", rule])
    scenario |= {"until": None, "job_types": [each | {"keys": {"count": 400}} for each in scenario["job_types"]]}
    tight = Run(scenario, policy, logged=True, simulator=Tight())
    assert_same(tight, Run(scenario, policy, logged=True, simulator=Streaming("release")))
    assert "joins" in tight.simulator.memory.rows_in_use()
    assert tight.state.usage.meters.made > 0


@pytest.mark.parametrize("margin", ["EVENTS_PER_DELIVERY", "LOG_ROWS_PER_DELIVERY"])
def test_a_margin_that_is_too_small_is_caught(monkeypatch, margin):
    scenario = {"incidents": [{"kind": "inject", "at": 0, "count": 500}], "pools": [{"workers": 1, "concurrency": 500}]}
    refusing = {"limits": {"concurrency": 1, "throttled": "fail"}}  # A refusal is one more row of the log.
    Run(scenario, refusing, logged=True, simulator=Tight())
    monkeypatch.setattr(memory, margin, 0)
    with pytest.raises(KernelError, match="a row is outside its table"):
        Run(scenario, refusing, logged=True, simulator=Tight())


@pytest.mark.parametrize("seed", range(30))
def test_the_uncompiled_kernel_agrees(seed):
    case = mixed_case(seed, 40)
    assert_same(Run(*case, logged=True, simulator=Tight("python")), Run(*case, logged=True))


@pytest.mark.parametrize("seed", range(40))
def test_drawing_jobs_as_the_run_goes_changes_nothing(seed):
    scenario, policy = mixed_case(seed, 4000)
    scenario.pop("until", None)
    streamed = Run(scenario, policy, logged=True, simulator=Streaming("checked"))
    assert not streamed.state.workload.is_whole
    assert_same(streamed, Run(scenario, policy, logged=True))


@pytest.mark.parametrize("simulator", [Tight, lambda: Simulator("checked")])
@pytest.mark.parametrize("seed", range(30))
def test_repeating_tiny_runs_inside_the_kernel_changes_nothing(monkeypatch, simulator, seed):
    scenario, policy = mixed_case(seed)
    assert_repetition_agrees(monkeypatch, simulator, scenario, policy)


def test_a_repeated_run_may_have_far_more_jobs_than_expected(monkeypatch):
    rare_bursts = {"rate": 2, "burst": 20_000, "duration": 0.001}
    scenario = {"duration": 100, "job_types": [rare_bursts]}
    result = assert_repetition_agrees(monkeypatch, Simulator, scenario, {}, replications=400)
    assert max(result.cells[0].samples["jobs"]) > 10_000


@pytest.mark.parametrize(
    "costly",
    [{"pools": [{"workers": 50_000}]}, {"incidents": [{"kind": "surge", "at": 0, "duration": 5000, "factor": 1e-6}]}],
)
def test_few_jobs_that_cost_much_are_not_repeated_for_long_without_a_report(costly):
    plan = engine.plan(experiment({"jobs": 5, "job_types": [{"rate": 100}]} | costly, replications=40))
    reports = []
    chunks.run_chunk(plan, plan.chunks(1e12)[0], reports.append)
    assert len(reports) >= 5


def assert_repetition_agrees(monkeypatch, simulator, scenario, policy, replications=6):
    data = {"replications": replications, "scenario": scenario, "policies": [policy | {"name": "a"}, {"name": "b"}]}
    parsed = engine.parse(engine.Experiment, data)
    monkeypatch.setattr(chunks, "Simulator", simulator)
    repeated = engine.run(parsed, threads=1)
    monkeypatch.setattr(chunks, "TINY_RUN_JOBS", -1)
    assert repeated == engine.run(parsed, threads=1)
    return repeated


@pytest.mark.parametrize("preset", ["celery", "sqs"])
def test_looking_ahead_among_thousands_of_events_stays_in_bounds(preset):
    """Whole seconds keep the instants few, since the checked build audits each."""
    jobs = [{"at": 0, "duration": 1 + number % 7} for number in range(12_000)]
    scenario = {"trace": jobs, "job_types": [{"crash_rate": 0.01}], "pools": [{"workers": 2500, "concurrency": 2}]}
    checked, release = (Run(scenario, {"preset": preset}, simulator=Simulator(each)) for each in ("checked", "release"))
    assert_same(checked, release)
    assert checked.metrics["jobs"] == len(jobs)


def test_a_long_pause_in_a_streamed_workload_is_passed():
    pause = {"kind": "surge", "at": 100, "duration": 20_000, "factor": 0}
    scenario = {"duration": 20_200, "job_types": [STEADY], "pools": [{"workers": 80}], "incidents": [pause]}
    assert_same(Run(scenario, simulator=Streaming("checked")), Run(scenario))


@pytest.mark.parametrize("extra", [{}, {"profile": {"period": 4000, "factors": [1, 0]}}, {"burst": 2000}])
@pytest.mark.parametrize("end", [{"duration": 4000}, {"jobs": 100_000}])
def test_overload_is_judged_up_to_the_last_arrival_of_a_streamed_workload(end, extra):
    scenario = end | {"job_types": [STEADY | extra], "pools": [{"workers": 30}]}
    run = Run(scenario, simulator=Streaming())
    assert run.state.sampling.end_us == pytest.approx(
        run.jobs["arrived_us"].max(), rel=0.51 if "jobs" in end and "profile" in extra else 0.02
    )


def test_overload_is_seen_in_a_streamed_workload_that_a_surge_brings_early():
    surge = {"kind": "surge", "at": 0, "duration": "1h", "factor": 10_000}
    scenario = {"jobs": 1_100_000, "job_types": [{"rate": 1}], "pools": [{"workers": 8000}], "incidents": [surge]}
    assert result(scenario).cells[0].overloaded


def test_logging_and_earlier_runs_change_nothing():
    used = Simulator()
    for seed in range(12):
        case = mixed_case(seed, 6000)
        assert Run(*case).metrics == Run(*case, logged=True).metrics == Run(*case, simulator=used).metrics


@pytest.mark.parametrize(
    ("workers", "policy"),
    [
        (80, {}),
        (80, {"preset": "celery"}),
        (80, {"delivery": {"lease": "1w", "prefetch": 4}}),
        (80, {"batch": {"size": 5, "wait": "1w"}, "delivery": {"prefetch": 5}}),
        (80, {"order": "sjf", "delivery": {"poll": 1, "lease": 2}}),
        (0, {"limits": {"max_queue": 100}}),
        (10, {"order": "lifo", "limits": {"max_queue": 100}}),
    ],
)
def test_memory_follows_the_jobs_in_flight(workers, policy):
    run = Run({"jobs": 50_000, "job_types": [STEADY], "pools": [{"workers": workers}]}, policy)
    assert len(run.jobs) == 50_000
    assert max(run.simulator.memory.rows_in_use().values()) < 10_000


@pytest.mark.parametrize(
    "policy",
    [
        {"unique": {"ttl": 5}},
        {"in_order": True},
        {"order": "fair_keys"},
        {"limits": {"rate": 1, "concurrency": 1, "per": "key"}},
        {"limits": {"rate": 1, "window": 5, "per": "key"}},
    ],
)
def test_memory_follows_the_keys_and_the_workflows_in_use(policy):
    first = STEADY | {"keys": {"count": 10**6}, "then": [{"type": "next"}]}
    run = Run({"jobs": 40_000, "job_types": [first, {"name": "next"}], "pools": [{"workers": 200}]}, policy)
    assert run.metrics["workflows"] == 40_000
    assert max(run.simulator.memory.rows_in_use().values()) < 10_000


def with_children(policy, simulator=None):
    """Each success of a parent enqueues three children, half of whose attempts fail."""
    child = {"name": "child", "duration": {"dist": "exponential", "mean": 1}, "fail_rate": 0.5}
    parent = STEADY | {"fail_rate": 0.5, "then": [{"type": "child", "count": 3}]}
    scenario = {"jobs": 400, "job_types": [parent, child], "pools": [{"workers": 20}]}
    return Run(scenario, policy, simulator=simulator or Tight())


def test_a_job_can_enqueue_others():
    run = with_children({"retry": {"max_attempts": 2}})
    parents, children = (run.jobs[run.jobs["type"] == each] for each in (0, 1))
    successes = sorted(parents["ended_us"][parents["state"] == JobState.DONE].tolist())
    assert 0 < len(successes) < len(parents) == 400
    assert children["arrived_us"].tolist() == [time for time in successes for _ in range(3)]
    assert (run.metrics["jobs"], run.metrics["unfinished"]) == (400 + 3 * len(successes), 0)


def test_children_meet_the_same_draws_under_every_policy():
    runs = [with_children({"order": order, "retry": {"base": base}}) for order, base in (("fifo", 1), ("sjf", 9))]
    fifo, sjf = (run.jobs[run.jobs["type"] == 1][["duration_us", "attempts", "state"]].tolist() for run in runs)
    assert fifo != sjf
    assert sorted(fifo) == sorted(sjf)
    assert len({duration for duration, *_ in fifo}) > 0.99 * len(fifo)


def draws_by_descent(run):
    """A job is known by its first ancestor's rank among the arrivals, and by each descendant's among its siblings."""
    names, counts, drawn = {-1: ()}, Counter(), {}
    for number, parent, *draws in run.jobs[DRAWS].tolist():
        names[number] = (*names[parent], counts[parent])
        counts[parent] += 1
        drawn[names[number]] = draws
    return drawn


def test_a_workflows_jobs_meet_the_same_draws_in_any_mix():
    children = 0
    for seed in range(25):
        scenario, policy = mixed_case(seed, 150, using=["workflows", "keys", "random_delays"])
        mixed, plain = (draws_by_descent(Run(scenario, each)) for each in (policy, {}))
        shared = mixed.keys() & plain.keys()
        assert [mixed[name] for name in shared] == [plain[name] for name in shared], f"seed {seed}"
        children += sum(len(name) > 1 for name in shared)
    assert children > 300
