"""What must hold whatever mechanisms are mixed, checked from the event log."""

from collections import Counter

import pytest

import engine
from engine.kernel.codes import JobState, Logged
from engine.runner import aggregation, chunks
from tests.engine.auditing import Auditor
from tests.engine.random_specs import layers, mixed_case
from tests.engine.simulating import Run, experiment
from tests.sweeps import sweep


def assert_workflows_add_up(run):
    types, figures = {each.name: each for each in run.setup.resolved.job_types}, run.metrics

    def followers(job_type):
        return sum(stage.count * (1 + followers(types[stage.type])) for stage in job_type.then)

    is_enqueued = run.jobs["source"] == run.state.workload.source_count
    firsts = [run.setup.resolved.job_types[each] for each in run.jobs["type"][~is_enqueued]]
    never_enqueued = sum(map(followers, firsts)) - is_enqueued.sum()
    assert figures["workflows"] == sum(bool(each.then) for each in firsts)
    assert figures["workflows_lost"] <= min(figures["workflows"], figures["lost"])
    assert never_enqueued >= 0
    assert not never_enqueued or figures["workflows_lost"] or figures["merged"]


@pytest.mark.parametrize("seed", sweep(range(400), usual=200))
def test_mechanisms_compose(seed):
    run = Run(*mixed_case(seed), logged=True)
    auditor = Auditor(run)
    figures = run.metrics

    assert not run.simulator.stop
    first = int((run.jobs["arrived_us"] < run.setup.resolved.scenario.warmup * 1e6).sum())
    outcomes = Counter(auditor.outcomes.get(job) for job in range(first, len(run.jobs)))
    assert [figures[name] for name in ("done", "dead", "dropped", "merged", "unfinished")] == [
        outcomes[outcome] for outcome in (JobState.DONE, JobState.DEAD, JobState.DROPPED, JobState.MERGED, None)
    ]
    assert figures["jobs"] == figures["done"] + figures["lost"] + figures["merged"] == outcomes.total()
    assert figures["attempts"] == ((run.log["what"] == Logged.STARTED) & (run.log["job"] >= first)).sum()
    assert all(value is None or value >= 0 for value in figures.values())
    assert (figures["utilization"] or 0) <= 1 + 1e-12
    if not first:
        assert_workflows_add_up(run)


@pytest.mark.parametrize("seed", range(300))
def test_no_job_is_left_without_a_reason(seed):
    """With nothing that strands jobs by design, a job that is unfinished is a wake-up that the kernel forgot."""
    scenario, policy = mixed_case(seed)
    scenario.pop("until", None)
    scenario["incidents"] = [
        each | {"workers": 1} if each.get("workers") == 0 else each for each in scenario["incidents"]
    ]
    scenario["pools"][0].pop("bad_workers", None)
    policy.setdefault("timeout", 20)
    for scaler in policy["autoscale"] if isinstance(policy.get("autoscale"), list) else ():
        scaler |= {"cooldown": 60} if scaler.get("like") == "keda" else {}  # Longer than any job or batch takes.
    for rules in layers(policy):
        rules.setdefault("delivery", {})["eject_for"] = 5
        if rules.get("batch", {}).get("flush") == "full":
            rules["batch"]["flush"] = "linger"

    run = Run(scenario, policy)

    assert run.metrics["unfinished"] == 0
    assert [run.state.run.ready, run.state.run.busy, run.state.run.hung, run.state.usage.held_deliveries] == [
        0,
        0,
        0,
        0,
    ]


@pytest.mark.parametrize("seed", range(100))
def test_skipped_autoscaler_ticks_would_have_done_nothing(seed):
    scenario, policy = mixed_case(seed, using=[("scalers", "kubernetes", "horizon", "lambda_ramp")[seed % 4]])
    scenario["until"] = 200
    policy.pop("weights", None)  # A slot that looks in vain can use up a draw.
    # A stall of no length does nothing, but the tick after it cannot be skipped.
    prods = [{"kind": "stall", "at": at + 0.5, "duration": 0} for at in range(200)]
    prodded = scenario | {"incidents": scenario["incidents"] + prods}
    # It does make the broker look at its queues, and so find sooner that a job is held back.
    plain, other = (Run(each, policy, logged=True).log for each in (scenario, prodded))
    assert plain[plain["what"] != Logged.HELD_BACK].tolist() == other[other["what"] != Logged.HELD_BACK].tolist()


@pytest.mark.parametrize("seed", sweep(range(15), usual=5))
def test_threads_and_chunks_change_nothing_and_cells_meet_the_same_jobs(seed):
    scenario, policy = mixed_case(seed, 4000)
    spec = experiment(scenario, policy, {}, replications=7, vary={"policy.order": ["fifo", "sjf", "fair"]})
    plan = engine.plan(spec)
    alone = engine.run(spec, threads=1)
    outputs = [chunks.run_chunk(plan, chunk, lambda share: None) for chunk in plan.chunks(work=12_000)]
    cells = aggregation.finished_cells(plan, reversed(outputs), range(6))

    assert len(outputs) > 3
    assert engine.run(spec, threads=3).model_dump_json() == alone.model_dump_json()
    assert aggregation.result(plan, [cells[index] for index in range(6)]) == alone
    assert len({cell.workload for cell in alone.cells}) == 1


def test_only_the_cells_asked_for_are_finished():
    plan = engine.plan(experiment(*mixed_case(1), {}, replications=3))
    outputs = [chunks.run_chunk(plan, chunk, lambda share: None) for chunk in plan.chunks(work=1)]
    assert list(aggregation.finished_cells(plan, outputs[:-1], [0])) == [0]
