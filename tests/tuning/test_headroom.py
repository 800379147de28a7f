import pytest

import engine
from engine.runner.chunks import run_chunks
from engine.tuning import Space, TuningResult, tune
from engine.tuning.tuner import SearchState, Tuner
from tests.tuning.specs import STAFFING, TWELVE, WORKERS, erlang_c_wait, experiment, poisson, steps

ERLANG = {"objective": "worker_seconds", "require": ["wait_mean < 0.2"], "vary": {WORKERS: steps(1, 60)}}
# Ten evenly spaced jobs of 1 s a second: w workers take w / 10 times the load, and none waits until then.
EVEN = {
    "objective": "worker_seconds",
    "require": ["wait_max <= 0"],
    "scenario": {"duration": 300, "job_types": [{"rate": 10, "arrivals": "constant"}], "pools": [{"price": 0.5}]},
    "vary": {WORKERS: [5, 8, 17, 30]},
}


def test_the_headroom_is_the_load_at_which_erlang_c_passes_the_limit():
    result = tune(experiment(ERLANG, scenario=poisson(4, 40_000, warmup=20)))
    headroom = result.headroom

    assert result.best.values == {WORKERS: 6}
    edge = next(n / 1000 for n in range(1000, 1500) if erlang_c_wait(6, 4 * n / 1000) >= 0.2)
    assert headroom.holds_at <= edge <= headroom.breaks_at * 1.01
    assert headroom.breaks_at <= 1.05 * headroom.holds_at
    assert (headroom.breaks, headroom.requirement) == ("requirement", "wait_mean < 0.2")
    assert result.verdicts[0].text.endswith(headroom.text)


def test_a_margin_takes_the_workers_that_erlang_c_gives_for_more_load_and_tells_the_figures_at_the_own():
    assert erlang_c_wait(8, 6) > 0.15 > erlang_c_wait(9, 6)
    assert erlang_c_wait(6, 4) < 0.15
    spec = experiment(ERLANG, require=["wait_mean < 0.15"], scenario=poisson(4, 40_000, warmup=20), margin="50%")
    result = tune(spec)

    assert result.best.values == {WORKERS: 9}
    assert result.best.metrics["wait_mean"] == pytest.approx(erlang_c_wait(9, 4), rel=0.15)
    assert result.headroom.holds_at >= result.search.load == 1.5
    tried = next(each for each in result.search.tried if each.name == result.best.name)
    assert tried.binding == pytest.approx(erlang_c_wait(9, 6), rel=0.1)
    assert "also at 1.5 times the load" in result.verdicts[0].text


def test_workers_hours_and_money_a_month():
    result = tune(experiment(EVEN))

    assert result.usage.model_dump() == {"workers": 17, "worker_hours": 17 * 730, "cost": pytest.approx(17 * 730 / 2)}
    assert "17 workers at the peak: 12,000 worker-hours and a cost of 6,200 a month." in result.verdicts[0].text
    assert result.headroom.holds_at <= 1.7 < result.headroom.breaks_at <= 1.05 * result.headroom.holds_at


def test_the_headroom_is_a_factor_of_the_scenarios_own_load():
    headroom = tune(experiment(EVEN, scenario=EVEN["scenario"] | {"load": 1.25})).headroom
    assert headroom.holds_at <= 1.7 / 1.25 < headroom.breaks_at


def test_with_no_requirement_it_breaks_where_it_is_overloaded():
    headroom = tune(experiment(EVEN, require=[])).headroom
    assert headroom.breaks == "backlog"
    assert headroom.holds_at <= 1.7 < headroom.breaks_at


def test_new_loss_breaks_it_and_the_loss_that_it_has_anyway_does_not():
    scenario = EVEN["scenario"] | {"job_types": [{"rate": 10, "arrivals": "constant", "poison_rate": 0.02}]}
    policies = [{"retry": {"max_attempts": 1}, "limits": {"max_queue": 5}}]
    headroom = tune(
        experiment(EVEN, require=["wait_max < 5"], scenario=scenario, policies=policies, vary={WORKERS: [17, 30]})
    ).headroom
    assert headroom.breaks == "lost"
    assert 1.6 < headroom.holds_at <= 1.72 < headroom.breaks_at


def test_a_cell_that_nothing_tried_breaks():
    headroom = tune(experiment(EVEN, vary={WORKERS: [200, 300]})).headroom
    assert (headroom.holds_at, headroom.breaks_at, headroom.breaks) == (10, None, None)


def test_a_load_past_the_limits_of_the_simulator_is_no_break(monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_JOBS", "10000")
    headroom = tune(experiment(EVEN, vary={WORKERS: [200, 300]})).headroom
    assert headroom.breaks_at is None
    assert 3 < headroom.holds_at < 3.4
    assert "the most that can be simulated" in headroom.text


def test_a_best_cell_that_is_overloaded_has_no_headroom():
    result = tune(experiment(EVEN, objective="latency_p95", require=[], vary={WORKERS: [5, 8]}))
    assert (result.headroom.holds_at, result.headroom.breaks_at, result.headroom.runs) == (None, 1, 0)


def test_a_margin_that_no_cell_has_is_named():
    result = tune(experiment(EVEN, margin="100%", vary={WORKERS: [5, 12, 17]}))
    assert (result.best, result.headroom, result.closest) == (None, None, "default (workers=17)")
    assert result.verdicts[0].text.startswith("No configuration tried meets the requirements with the margin.")
    assert result.verdicts[0].ruled_out[result.closest].endswith("at 2 times the load")


def test_a_batch_has_no_headroom_and_can_keep_no_margin():
    result = tune(experiment(TWELVE))
    assert (result.headroom, result.usage) == (None, None)
    with pytest.raises(engine.SpecError, match="margin: needs a job type that has a rate"):
        Space(experiment(TWELVE, margin="10%"))


@pytest.mark.parametrize("margin", [0, 0.3])
def test_every_run_is_counted_and_it_resumes_from_any_batch(margin):
    spec = experiment(STAFFING, margin=margin)
    space = Space(spec, 90)
    tuner, result, runs = Tuner(space), None, 0
    while result is None:
        tuner = Tuner(space, SearchState.model_validate_json(tuner.saved))
        runs += tuner.batch.runs
        result = tuner.advance(run_chunks(tuner.batch))

    assert result.runs <= 90
    assert result.runs + result.headroom.runs == runs
    assert result == tune(spec, budget=90)
    assert len(result.best.samples["wait_p95"]) == result.best.replications


def test_a_result_from_before_headroom_is_read():
    newer = {"headroom": True, "usage": True, "closest": True}
    newer["search"] = {"binding": True, "load": True, "tried": {"__all__": {"binding"}}}
    assert TuningResult.model_validate_json(tune(experiment(EVEN)).model_dump_json(exclude=newer)).headroom is None
