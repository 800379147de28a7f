import pytest

import engine
from benchmarks.tuning import Truth, space
from engine.runner import chunks
from engine.tuning import Space, tune
from engine.tuning.tuner import Tuner, on_front
from tests.sweeps import sweep
from tests.tuning.specs import STAFFING, TWELVE, WORKERS, erlang_c_wait, experiment, poisson, steps


@pytest.mark.parametrize(("load", "limit", "expected"), [(4, 0.25, 6), (10, 0.15, 13), (40, 0.087, 45)])
def test_it_finds_the_worker_count_that_erlang_c_gives(load, limit, expected):
    assert next(count for count in range(load + 1, 200) if erlang_c_wait(count, load) < limit) == expected
    spec = {"objective": "worker_seconds", "require": [f"wait_mean < {limit}"], "vary": {WORKERS: steps(1, 200)}}
    result = tune(experiment(spec, scenario=poisson(load, 40_000, warmup=20)))
    assert result.best.values == {WORKERS: expected}
    assert result.best.metrics["wait_mean"] == pytest.approx(erlang_c_wait(expected, load), rel=0.1)
    assert len(result.search.tried) <= 200 / 3


@pytest.mark.parametrize("number", [100, 104, 105])
@pytest.mark.sweep
def test_it_finds_the_best_cell(number):
    result = tune(space(number))
    assert Truth.of(space(number), result.best.name).judge(result).startswith(("the best", "tied", "+"))


def test_a_space_far_past_the_limit_on_cells():
    vary = {
        WORKERS: steps(1, 5000),
        "policy.timeout": steps(20, 100, 5000),
        "policy.retry.base": steps(1, 60, 5000),
        "policy.retry.cap": steps(60, 600, 5000),
        "scenario.pools.0.restart": steps(1, 60, 5000),
        "policy.retry.max_attempts": steps(1, 100),
    }
    result = tune(experiment(STAFFING, vary=vary))
    assert result.search.space == 5000**5 * 100 > 2**64
    small = tune(experiment(STAFFING, vary={WORKERS: steps(1, 40)}))
    assert result.best.values[WORKERS] == small.best.values[WORKERS]


def test_the_result_goes_by_the_seed_and_not_by_threads_or_pieces(monkeypatch):
    alone = tune(experiment(STAFFING), threads=1).model_dump_json()
    monkeypatch.setattr(chunks, "usable_threads", lambda *_: 3)
    monkeypatch.setattr(chunks, "MIN_WORK_PER_CHUNK", 1)
    assert tune(experiment(STAFFING)).model_dump_json() == alone
    assert tune(experiment(STAFFING, scenario=poisson(10, 1500, seed=2))).model_dump_json() != alone


def batches_of(spec, before=lambda tuner, tallies: None):
    tuner, result, batches = Tuner(Space(spec)), None, []
    while result is None:
        tallies = chunks.run_chunks(tuner.batch)
        if not tuner.state.measuring:
            batches.append(tuner.batch)
            before(tuner, tallies)
        result = tuner.advance(tallies)
    return batches, result


def test_finalists_meet_fresh_replications_and_every_run_is_counted():
    (*searching, final), result = batches_of(experiment(STAFFING))
    assert final.first >= max(batch.first + batch.replications for batch in searching)
    assert result.runs == final.runs + sum(batch.runs for batch in searching) <= result.search.budget
    longer = experiment(
        STAFFING,
        replications=final.first + final.replications,
        vary={key: [value] for key, value in result.best.values.items()},
    )
    assert result.best.samples["wait_p95"] == engine.run(longer).cells[0].samples["wait_p95"][final.first :]


def test_cells_that_are_clearly_out_get_one_run():
    tried = tune(experiment(STAFFING)).search.tried
    far_out = [each for each in tried if each.latency > 10 or each.latency == 0]
    assert len(far_out) > 5
    assert {each.replications for each in far_out} == {1}


def test_a_lucky_cell_is_not_reported():
    def flatter_the_search(tuner, tallies):
        """Eight to ten workers cannot keep up, but every run of the search says that they do."""
        batch = tuner.batch
        for tally in tallies if not batch.is_final else ():
            for row, place in enumerate(tally.cells):
                if batch.cells[place].values[WORKERS] in (8, 9, 10):
                    tally.figures[row, :, batch.columns[batch.requirements[0].figure]] = 0.01

    spec = experiment(STAFFING, vary={WORKERS: steps(8, 400)})
    _, result = batches_of(spec, flatter_the_search)
    assert result.best.values == tune(spec).best.values
    assert all(check.met for check in result.best.checks)
    assert "Dropped for missing the requirements on fresh runs" in " ".join(result.verdicts[0].notes)


def test_a_best_cell_close_to_its_limit_gets_the_runs_that_show_it_or_is_named_as_undecided():
    limit = erlang_c_wait(6, 4) * 1.05
    spec = {"objective": "worker_seconds", "require": [f"wait_mean < {limit}"], "vary": {WORKERS: steps(1, 60)}}
    scenario = poisson(4, 5000, warmup=20)
    assert tune(experiment(spec, scenario=scenario)).best.values == {WORKERS: 6}
    (verdict,) = tune(experiment(spec, scenario=scenario, replications=5)).verdicts
    assert list(verdict.undecided) == ["default (workers=6)"]
    assert not any(note.startswith("Dropped") for note in verdict.notes)


def test_a_stated_budget_also_bounds_the_runs_that_confirm():
    spec = {"objective": "worker_seconds", "require": ["wait_mean < 0.28"], "vary": {WORKERS: steps(1, 60)}}
    assert tune(experiment(spec, scenario=poisson(4, 2000)), budget=300).runs <= 300


def test_giving_up_on_jobs_does_not_make_a_cell_best():
    scenario = poisson(2, 1000, pools=[{"workers": 8}])
    scenario["job_types"][0]["fail_rate"] = 0.3
    result = tune(experiment({"scenario": scenario, "vary": {"policy.retry.max_attempts": steps(1, 60)}}))
    assert result.best.metrics["lost"] <= 1


def test_an_objective_where_more_is_better_and_of_one_job_type():
    spec = {"objective": "job.throughput", "require": ["job.wait_p95 < 1"], "vary": {"scenario.load": steps(1, 40)}}
    scenario = {"duration": 100, "job_types": [{"rate": 1, "arrivals": "constant"}], "pools": [{"workers": 17}]}
    assert tune(experiment(spec, scenario=scenario)).best.values == {"scenario.load": 17}


def test_without_chance_each_cell_is_run_once():
    result = tune(experiment(TWELVE))
    assert result.best.metrics["worker_seconds"] == 12
    assert {each.replications for each in result.search.tried} == {1}


def test_when_nothing_qualifies_it_names_the_requirement_and_the_closest():
    result = tune(experiment(TWELVE, require=["lost <= 0", "latency_max < 2"], vary={WORKERS: steps(1, 6)}))
    assert result.best is None
    assert result.verdicts[0].text == (
        "No configuration tried meets the requirements. "
        "The closest is default (workers=6), which misses latency_max < 2 (2 s)."
    )


def test_cells_whose_values_do_not_go_together_are_passed_over():
    policies = [{"autoscale": {"min": 1, "max": 4, "target": 1, "interval": 1}}]
    vary = {"policy.autoscale.min": steps(1, 8), "policy.autoscale.max": steps(1, 8)}
    result = tune(experiment(TWELVE, policies=policies, vary=vary, require=[]))
    assert result.best.values["policy.autoscale.min"] <= result.best.values["policy.autoscale.max"]
    assert any(note.startswith("Passed over") for note in result.verdicts[0].notes)


@pytest.mark.parametrize(
    ("vary", "budget", "message"),
    [
        ({}, None, "vary: there is nothing to choose from"),
        ({"scenario.seed": [1, 2]}, None, "the luckiest seed"),
        ({"policy.timout": [1, 2]}, None, 'did you mean "timeout"'),
        ({"policy.timeout": [1, "soon"]}, None, "vary.policy.timeout: must be a number of seconds"),
        ({"policy.order": ["fifo", "sifo"]}, None, "vary.policy.order"),
        ({"policy.order": ["fifo", "fifo"]}, None, "has a value twice"),
        ({WORKERS: steps(1, 10**9)}, None, "the limit is 10,000 configurations"),
        ({WORKERS: steps(1, 10**6, 10)}, None, "the limit is 100,000 slots"),
        ({WORKERS: steps(1, 9)}, 5, "budget: must be at least 23 runs"),
        ({WORKERS: steps(1, 9)}, 10**8, "budget: the limit is 1,000,000 runs"),
    ],
)
def test_bad_input_is_refused_before_any_run(vary, budget, message):
    with pytest.raises(engine.SpecError, match=message):
        Space(experiment(STAFFING, vary=vary), budget)


@pytest.mark.parametrize(("replications", "budget"), [(1, 8), (2, 13), (4, 23), (4, 60)])
def test_a_budget_is_kept(replications, budget):
    result = tune(experiment(STAFFING, replications=replications), budget=budget)
    assert result.best is not None
    assert result.runs <= budget


def test_the_front_holds_what_nothing_beats_on_all_three():
    rows = [[1, 5, 0], [2, 4, 0], [2, 5, 0], [3, 6, 0.5], [0.5, 1, 0.9], [1, 5, 0], [0, None, 0]]
    assert on_front(rows) == [True, True, False, False, True, True, False]


@pytest.mark.parametrize("seed", sweep(range(20, 32), usual=1))
def test_a_limit_of_zero_that_many_cells_meet_has_a_best_cell(seed):
    vary = {WORKERS: steps(1, 100), "policy.order": ["fifo", "lifo", "sjf"]}
    spec = {"objective": "worker_seconds", "require": ["wait_max <= 0"], "vary": vary}
    assert 20 <= tune(experiment(spec, scenario=poisson(10, 300, seed=seed))).best.values[WORKERS] <= 40


def test_more_load_is_not_ruled_out_for_losing_the_same_share():
    job_type = {"rate": 10, "duration": {"dist": "exponential", "mean": 1}, "poison_rate": 0.05}
    scenario = {"duration": 600, "job_types": [job_type], "pools": [{"workers": 24}]}
    spec = {"objective": "throughput", "require": ["latency_p95 < 10"], "vary": {"scenario.load": steps(1, 4, 31)}}
    assert tune(experiment(spec, scenario=scenario)).best.values["scenario.load"] >= 1.9


def test_a_cell_with_no_objective_is_not_said_to_miss_the_requirements():
    scenario = poisson(10, 3000, incidents=[{"kind": "stall", "at": 100, "duration": 100}])
    spec = {"objective": "recovery", "require": ["worker_seconds < 4500"], "vary": {WORKERS: steps(11, 60)}}
    assert "has no recovery" in tune(experiment(spec, scenario=scenario)).verdicts[0].text
