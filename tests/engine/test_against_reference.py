import pytest

from engine.runner.arrays import view
from engine.runner.job_rows import OUTCOMES
from tests.engine.random_mechanisms import MECHANISMS
from tests.engine.random_specs import core_case, some_mechanisms
from tests.engine.reference import draws, loop
from tests.engine.reference.figures import figures
from tests.engine.reference.world import World, us
from tests.engine.simulating import Run
from tests.sweeps import sweep


def fates(run):
    records = run.jobs[["arrived_us", "attempts", "started_us", "ended_us", "state"]].tolist()
    return [
        (
            at,
            attempts,
            start if attempts else None,
            end if state in OUTCOMES else None,
            OUTCOMES.get(state, "unfinished"),
        )
        for at, attempts, start, end, state in records
    ]


def reference_run(run, case, replication):
    """Gives its world, and whether `until` kept any job from arriving."""
    setup = run.setup
    scenario = setup.resolved.scenario.model_copy(update={"pools": setup.pools})
    seed = draws.run_seed(scenario, replication)
    world = World(scenario, setup.policy, seed, draws.arrivals(scenario, run.jobs, seed))
    uncut = Run(case[0] | {"until": None}, replication=replication) if scenario.until else run
    more = len(draws.arrivals(scenario, uncut.jobs, seed)) > len(world.coming)
    scalers = {pool: scaler.rules for pool, scaler in setup.scalers.items()}
    mean_work = dict(zip(setup.queue_names, view(run.state.queues)["mean_work"].tolist(), strict=True))
    last_us = max(us(run.metrics["makespan"] or 0), run.jobs["arrived_us"].max(initial=0))
    loop.run(world, scalers, mean_work, last_us + us(400 if scalers else 60), more)
    return world, more


def short_run(case, replication, **keys):
    """The reference would take minutes over every poll of a backoff that lasts for days."""
    if ((run := Run(*case, replication=replication, **keys)).metrics["makespan"] or 0) > 200:
        case[0]["until"] = 200
        return Run(*case, replication=replication, **keys)
    return run


def assert_agrees(case, replication):
    run = short_run(case, replication)
    world, more = reference_run(run, case, replication)

    assert fates(run) == [(job.arrival, job.attempts, job.start, job.end, job.outcome) for job in world.jobs]

    expected = figures(world, run.state.stats.window_end_us)
    if more or not loop.is_at_rest(world):
        del expected["empty_polls"]  # The reference goes on polling after nothing can change.
    if world.warmup:
        del expected["backlog_max"]  # The reference looks only when something happens.
    assert {name: run.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", sweep(range(100), usual=40))
def test_every_job_fares_as_in_the_reference(seed):
    assert_agrees(core_case(seed), seed % 4)


@pytest.mark.parametrize("seed", sweep(range(5), usual=2))
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_with_each_mechanism(mechanism, seed):
    assert_agrees(core_case(seed, [mechanism]), seed % 4)


@pytest.mark.parametrize("seed", sweep(range(100), usual=30))
def test_with_several_mechanisms(seed):
    assert_agrees(core_case(seed, some_mechanisms(seed)), seed % 4)


@pytest.mark.parametrize("seed", sweep(range(40), usual=6))
def test_with_rate_limits_that_apply_at_receipt(seed):
    scenario, policy = core_case(seed, ["worker_limits", *some_mechanisms(seed)[: seed % 3]])
    policy["platform"] = policy.get("platform", {}) | {"rate_limited_at": "receipt"}
    assert_agrees((scenario, policy), seed % 4)


@pytest.mark.parametrize("seed", sweep(range(40), usual=6))
def test_with_stages_that_are_parallel_or_vary_in_size(seed):
    scenario, policy = core_case(seed, ["workflows", *some_mechanisms(seed)[: seed % 3]])
    for place, stage in enumerate(stage for each in scenario["job_types"] for stage in each.get("then", ())):
        stage |= {"parallel": (seed + place) % 2 == 0, "count": [0.4, 1, 1.5][(seed + place) % 3]}
    assert_agrees((scenario, policy), seed % 4)


@pytest.mark.parametrize("seed", sweep(range(30), usual=6))
def test_with_a_pools_own_grace_and_jobs_that_are_not_measured(seed):
    scenario, policy = core_case(seed)
    for pool in (*scenario["pools"], *policy.get("pools", ())):
        pool["grace"] = seed % 3
    hit = {"kind": ["resize", "deploy"][seed % 2], "at": 6, "pool": scenario["pools"][0]["name"]}
    hidden = {"kind": "inject", "at": 4, "type": "t0", "count": 9, "measured": False}
    scenario["incidents"] = [*scenario.get("incidents", ()), hidden, hit | ({} if seed % 2 else {"workers": 1})]
    assert_agrees((scenario, policy), seed % 4)
