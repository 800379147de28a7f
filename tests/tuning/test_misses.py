"""What a tuning says of the requirements that hold it back, or that nothing meets."""

import pytest

import engine
from engine.files import dumps, read_data
from engine.spec.goals import parse_figure, parse_requirement
from engine.spec.scenario import Scenario
from engine.tuning import tune
from engine.tuning.misses import Attempt, misses
from experiments.builder.ranges import first_requirements
from experiments.results.charts.pareto import pareto
from tests.tuning.specs import STAFFING, WORKERS, experiment, poisson, steps
from tests.tuning.test_search import batches_of

ATTEMPTS = "policy.retry.max_attempts"


def jobs(**keys):
    return {"duration": 300, "job_types": [{"rate": 10, "arrivals": "constant", **keys}]}


@pytest.mark.parametrize(
    ("require", "closer", "further"),
    [
        (["lost < 0.1%", "wait_p95 < 1"], [0.0141, 0.5], [0.014, 9]),
        (["lost < 1%", "wait_p95 < 1"], [0.0101, 1.01], [0, 5]),
        (["lost <= 0%", "wait_p95 < 1"], [0, 1.6], [0.5, 0.1]),
        (["lost <= 0", "wait_p95 < 1"], [40, 0.1], [0, 30]),
        (["wait_max <= 0"], [0.001], [0.002]),
        (["on_time >= 100%", "wait_p95 < 1"], [1, 1.6], [0.7, 0.1]),
        (["on_time >= 99%"], [0.98], [0.9]),
        (["throughput >= 10", "wait_p95 < 1"], [9, 0.5], [0, 0.1]),
        (["wait_p95 < 1"], [0.9], [0.99]),
        (["wait_p95 < 1"], [50], [None]),
    ],
)
def test_which_of_two_cells_is_closer(require, closer, further):
    one, other = misses([*map(parse_requirement, require)], [Attempt(means=closer), Attempt(means=further)])
    assert one < other


def test_overloaded_and_stopped_cells_come_last():
    cells = [Attempt(means=[3]), Attempt(means=[1.1], overloaded=True), Attempt(means=[0.1], stopped=True)]
    found = misses([parse_requirement("wait_p95 < 1")], cells)
    assert found[0] < found[1] < found[2]


def test_a_requirement_that_all_miss_does_not_hide_the_others():
    spec = experiment(
        STAFFING,
        require=["lost < 0.1%", "wait_p95 < 1"],
        scenario=jobs(poison_rate="1.4%"),
        vary={WORKERS: steps(1, 40), ATTEMPTS: [1, 2]},
    )
    result = tune(spec)

    closest = next(cell for cell in result.cells if cell.name == result.closest)
    assert [check.met for check in closest.checks] == [False, True]
    assert "No setting can meet lost < 0.1%: 1.4% of the jobs can never succeed." in result.verdicts[0].text
    assert result.search.binding == "lost < 0.1%"


def test_the_closest_may_be_a_finalist_that_was_dropped_earlier():
    def flatter_the_search(tuner, tallies):
        for tally in tallies if not tuner.batch.is_final else ():
            tally.figures[:, :, tuner.batch.columns[tuner.batch.requirements[0].figure]] = 0.01

    spec = experiment(
        STAFFING, objective="latency_p95", require=["wait_max < 1"], scenario=jobs(), vary={WORKERS: steps(1, 9)}
    )
    _, result = batches_of(spec, flatter_the_search)
    assert result.closest == "default (workers=9)"
    assert result.closest not in [cell.name for cell in result.cells]


@pytest.mark.parametrize(
    ("scenario", "require", "least"),
    [
        (jobs(duration=40), "latency_p95 < 30s", "40 s"),
        (jobs(duration=1, delay=59), "latency_p50 < 30s", "60 s"),
        (jobs(duration={"dist": "uniform", "min": 0, "max": 80}), "latency_mean < 30s", "40 s"),
        (jobs(fail_rate="10%", fault_duration=99), "latency_p95 < 30s", "100 s"),
        ({"trace": [{"at": n, "duration": 45 if n % 10 else 1} for n in range(100)]}, "latency_p95 < 30s", "45 s"),
    ],
)
def test_a_latency_below_the_jobs_own_is_neither_proposed_nor_left_unexplained(scenario, require, least):
    policies = [{"retry": {"max_attempts": 200, "base": 1, "cap": 1}}]
    spec = experiment(STAFFING, replications=2, scenario=scenario, policies=policies, vary={WORKERS: [600, 900]})

    text = tune(spec.model_copy(update={"require": (require,)})).verdicts[0].text
    assert f"No setting can meet {require} without losing jobs" in text
    assert f"about {least}, however many workers" in text
    assert tune(spec.model_copy(update={"require": tuple(first_requirements(spec.scenario))})).best


def test_too_few_workers_are_not_blamed_on_the_jobs():
    text = tune(experiment(STAFFING, require=["latency_p95 < 5"], vary={WORKERS: steps(1, 9)})).verdicts[0].text
    assert "No setting" not in text


@pytest.mark.parametrize(
    ("scenario", "proposed"),
    [
        (poisson(10, 100_000), ["latency_p95 < 30s", "lost < 0.1%"]),
        (jobs(poison_rate="1.4%") | {"duration": 86_400}, ["latency_p95 < 30s", "lost < 1.6%"]),
        (jobs(duration=40), ["latency_p95 < 1m", "lost < 0.1%"]),
        (jobs(poison_rate=1), ["latency_p95 < 30s"]),
        ({}, ["latency_p95 < 30s", "lost < 0.1%"]),
    ],
)
def test_the_requirements_that_are_proposed(scenario, proposed):
    assert first_requirements(engine.parse(Scenario, scenario)) == proposed


@pytest.mark.parametrize(("failed_jobs", "is_unmeetable"), [("poison", True), ("recover", False)])
def test_traced_jobs_that_never_succeed(tmp_path, failed_jobs, is_unmeetable):
    rows = "".join(f"{n},1,{'done' if n % 20 else 'failed'}\n" for n in range(200))
    (tmp_path / "jobs.csv").write_text(f"at,duration,status\n{rows}")
    scenario = {"trace": {"file": "jobs.csv", "failed_jobs": failed_jobs}}
    spec = experiment(STAFFING, require=["lost < 1%"], scenario=scenario, vary={ATTEMPTS: [1, 2, 3], WORKERS: [4]})
    (tmp_path / "spec.toml").write_text(dumps(spec)[0])

    text = tune(engine.load(tmp_path / "spec.toml")).verdicts[0].text
    assert ("No setting can meet lost < 1%: 5% of the jobs can never succeed." in text) == is_unmeetable


@pytest.mark.parametrize(
    ("vary", "binding", "axis", "limit"),
    [
        ({ATTEMPTS: steps(1, 8), WORKERS: [40]}, "lost < 2%", "jobs lost", 2),
        ({ATTEMPTS: [8], WORKERS: steps(1, 40)}, "wait_p95 < 1", "p95 wait", 1),
    ],
)
def test_the_chart_is_of_the_requirement_that_binds(vary, binding, axis, limit):
    objective = "attempts" if binding.startswith("lost") else "worker_seconds"
    spec = experiment(
        STAFFING, objective=objective, require=["wait_p95 < 1", "lost < 2%"], scenario=jobs(fail_rate=0.2), vary=vary
    )
    result = tune(spec)
    chart = pareto(
        result.search, parse_figure(objective), [*map(parse_requirement, spec.require)], [], result.best.name, ""
    )

    assert result.search.binding == binding
    assert axis in str(chart.layout["yaxis"]["title"])
    assert [(each["label"]["text"].replace("&lt;", "<"), each["y0"]) for each in chart.layout["shapes"]] == [
        (binding, limit)
    ]
    assert chart.data[-1]["y"][0] < limit


def test_a_written_file_keeps_the_order_of_vary_and_so_the_result():
    tables = [{"max_attempts": 2, "curve": "list", "delays": [1, 2.5]}, {}, {"max_attempts": 3, "jitter": "none"}]
    spec = experiment(STAFFING, vary=STAFFING["vary"] | {"policy.retry": tables, "scenario.pools.0.name": ['a "b"']})
    again = engine.parse(engine.Experiment, read_data(dumps(spec)[0].encode()))

    assert list(again.vary.items()) == list(spec.vary.items())
    assert tune(again) == tune(spec)


def test_todays_cell_is_charted_with_what_binds_it_though_the_search_never_tried_it():
    scenario = jobs(fail_rate=0.05) | {"pools": [{"workers": 11}]}
    vary = {WORKERS: steps(1, 30), ATTEMPTS: steps(1, 400)}
    policies = [{"name": "today", "retry": {"max_attempts": 137}}]
    require = ["lost < 0.1%", "wait_p95 < 1"]
    result = tune(experiment(STAFFING, require=require, scenario=scenario, policies=policies, vary=vary))

    assert "today (workers=11, max_attempts=137)" in [each.name for each in result.search.tried]
    assert result.search.binding == "wait_p95 < 1"
