from itertools import pairwise

import pytest

import engine
from engine import Verdict
from engine.planning.cells import vary_axes
from engine.planning.grid import Grid
from engine.results.sweeps import SweepPoint, answers
from queuelab_site.cli import main
from tests.tuning.specs import TWELVE, WORKERS, experiment, poisson, steps


def in_words(grid, marks):
    """A mark for each cell: it meets the requirements (y), misses them (n), is undecided (u), is overloaded (o), loses
    jobs (l), or misses them in its worst window (w).
    """
    points = [
        SweepPoint(str(n), m in "yolw", m == "o", 0.07 * (m == "l"), False, m == "u", False, 300 * (m == "w"), m == "w")
        for n, m in enumerate(marks)
    ]
    verdict = Verdict(values={}, leader=None, winner=None, tied=[], ruled_out={}, text="", notes=[])
    return [each.text for each in answers(grid, dict(enumerate(points)), [verdict] * len(grid.cases))]


def answered(vary, marks, require=("latency_p95 < 30s",)):
    return in_words(Grid(experiment(TWELVE, vary=vary, require=require)), marks)


KEPT = "keeps p95 latency under 30 s"


@pytest.mark.parametrize(
    ("vary", "marks", "answer"),
    [
        ({WORKERS: [44, 45, 46]}, "nyy", f"45 workers is the fewest that {KEPT}."),
        ({WORKERS: [50, 45, 40]}, "yyn", f"45 workers is the fewest tried that {KEPT}; 40 is too few."),
        (
            {"scenario.load": [2.2, 2.3, 2.4]},
            "yyn",
            f"This set-up holds up to 2.3 times today's load: it {KEPT} there, but not at 2.4.",
        ),
        (
            {"policy.timeout": [5, "1m"]},
            "yn",
            f"5 s for timeout is the highest value tried that {KEPT}; 60 s does not.",
        ),
        ({"policy.timeout": [1, 2, 3, 4]}, "nyyn", f"It {KEPT} only with timeout at 2 s to 3 s."),
        (
            {WORKERS: steps(1, 5)},
            "nynyy",
            f"4 workers is the fewest that reliably {KEPT}. The requirements are also met at 2.",
        ),
        (
            {WORKERS: steps(1, 4)},
            "nuuy",
            "4 workers is the fewest that is shown to keep p95 latency under 30 s; "
            "2 to 3 is undecided, and 1 is too few.",
        ),
        (
            {WORKERS: [1, 2]},
            "nu",
            "Nothing from 1 to 2 workers is shown to keep p95 latency under 30 s. At 2 it is undecided.",
        ),
        (
            {WORKERS: steps(1, 3)},
            "nwy",
            f"2 workers is the fewest that {KEPT}. "
            "That is over the whole run: in the worst 5 min, the requirements hold only at 3.",
        ),
        (
            {"scenario.load": [1, 2, 3]},
            "ywn",
            f"This set-up holds up to today's load: it {KEPT} in every 5 min there, but not at 2. "
            "Over the whole run, whose calm hides the bad stretch, the requirements also hold at 2.",
        ),
        (
            {WORKERS: [1, 2]},
            "no",
            f"2 workers is the fewest that {KEPT}. At 2 it is overloaded, so a longer run would do worse.",
        ),
        (
            {"scenario.job_types.0.rate": [1, 2, 3]},
            "yoo",
            f"Every value tried, from 1/s to 3/s for rate, {KEPT}. "
            "At 2/s to 3/s it is overloaded, so a longer run would do worse.",
        ),
        (
            {WORKERS: [1, 2]},
            "nl",
            f"2 workers is the fewest that {KEPT}. At 2 it loses 7% of its jobs, which no requirement bounds.",
        ),
    ],
)
def test_the_answer_in_words(vary, marks, answer):
    assert answered(vary, marks) == [answer]


def met_everywhere(scenario, vary, policy):
    spec = {"scenario": scenario, "vary": vary, "policies": [policy], "require": ["lost < 1%"]}
    grid = Grid(engine.parse(engine.Experiment, spec))
    return in_words(grid, "y" * grid.size)[0]


def test_the_answer_says_when_the_policy_overrides_the_swept_workers():
    assert "does nothing" in met_everywhere(TWELVE["scenario"], {WORKERS: [1, 2]}, {"pools": [{"workers": 20}]})
    assert "only at the start" in met_everywhere(TWELVE["scenario"], {WORKERS: [1, 2]}, {"autoscale": {"max": 20}})
    two_pools = TWELVE["scenario"] | {"pools": [{}, {"name": "scaled"}]}
    assert "start" not in met_everywhere(two_pools, {WORKERS: [1, 2]}, {"autoscale": {"pool": "scaled", "max": 20}})


def test_the_answer_says_when_more_load_ends_the_jobs_before_an_incident():
    scenario = {"jobs": 1000, "job_types": [{"rate": 1}], "incidents": [{"kind": "stall", "at": 600, "duration": 60}]}
    assert "near 2 are not tested by the stall" in met_everywhere(scenario, {"scenario.load": [1, 2]}, {})
    assert "not tested" not in met_everywhere(scenario, {"scenario.load": [1, 1.5]}, {})


def test_two_settings_are_answered_in_workers_for_each_value_of_the_other():
    assert answered({WORKERS: [1, 2], "scenario.load": [2, 1]}, "nnny") == [
        f"With load 1, 2 workers is the fewest that {KEPT}.",
        f"With load 2, nothing from 1 to 2 workers {KEPT}.",
    ]


def test_there_is_no_answer_without_a_requirement_or_a_number():
    assert answered({WORKERS: [1, 2]}, "yy", require=()) == answered({"policy.order": ["fifo", "lifo"]}, "yn") == []


def test_the_command_line_gives_the_answer_and_a_verdict_that_agrees(tmp_path, capsys):
    (tmp_path / "sweep.json").write_text(experiment(TWELVE).model_dump_json(exclude_unset=True))
    assert main(["run", str(tmp_path / "sweep.json")]) == 0
    assert (
        "\n\n4 workers is the fewest that keeps max latency at or under 3 s.\nUse 4 workers" in capsys.readouterr().out
    )


def test_load_multiplies_every_type_and_the_trace():
    def cell(load, rates, last):
        types = [{"name": name, "rate": rate} for name, rate in zip("ab", rates, strict=True)]
        scenario = {"duration": 50, "job_types": types, "trace": [{"at": last, "duration": 1, "type": "a"}]}
        return engine.run(experiment({"scenario": scenario | {"load": load}})).cells[0]

    assert cell(4, (1, 0.5), 400) == cell(1, (4, 2), 100)


def test_tied_neighbours_are_given_as_a_range():
    spec = {"scenario": poisson(1, 500, pools=[{"workers": 9}]), "vary": {"policy.timeout": [1, 30, 40, 50, 60, 70]}}
    assert "Use timeout 30 s to 70 s: they do about as well" in engine.run(experiment(spec)).verdicts[0].text


@pytest.mark.parametrize(
    ("values", "second"),
    [(steps(2, 62, 12), 7.455), (steps(1, 60, 300), 1.1973), (steps(0, 1, 5), 0.25), (steps(1000, 1001, 4), 1000.333)],
)
def test_a_range_has_the_fewest_digits_that_keep_it_even(values, second):
    points = vary_axes(experiment(TWELVE, vary={"policy.timeout": values}))["policy.timeout"]
    step = (values["to"] - values["from"]) / (values["steps"] - 1)
    assert (points[0], points[1], points[-1], len(points)) == (values["from"], second, values["to"], values["steps"])
    assert all(after - before == pytest.approx(step, rel=0.01) for before, after in pairwise(points))


@pytest.mark.parametrize(
    ("key", "values", "names"),
    [
        ("scenario.job_types.0.rate", {"from": "20/min", "to": "100/min", "steps": 3}, ["20/min", "1/s", "100/min"]),
        ("policy.types.job.limits.rate", ["1/d", "30/h", 2], ["1/d", "30/h", "2/s"]),
        ("policy.autoscale.target", ["50%", "70%"], ["50%", "70%"]),
    ],
)
def test_values_with_units_are_numbers_to_sweep(key, values, names):
    (dimension,) = Grid(engine.parse(engine.Experiment, {"scenario": {}, "vary": {key: values}})).dimensions
    assert dimension.names == names
    assert dimension.numbers == sorted(dimension.numbers)


def test_a_range_of_rates_keeps_its_unit_in_the_cells_names():
    vary = {"scenario.job_types.0.rate": {"from": "10/min", "to": "0.5/s", "steps": 3}}
    cells = engine.plan(engine.parse(engine.Experiment, {"scenario": {"jobs": 5}, "vary": vary})).cells
    assert [cell.name for cell in cells] == [f"default (rate={count}/min)" for count in (10, 20, 30)]
    assert cells[1].setup.resolved.job_types[0].rate == 1 / 3


def test_a_word_may_stand_among_the_times():
    (dimension,) = Grid(
        engine.parse(engine.Experiment, {"scenario": {}, "vary": {"policy.timeout": [5, "none"]}})
    ).dimensions
    assert (dimension.names, dimension.numbers) == (["5 s", "none"], None)
