"""A `replications` that is left out, from every way in."""

import json
from dataclasses import replace

import pytest

import engine
from engine.explain.advice import advise
from engine.planning import replications
from engine.spec.limits import ANY_SIZE
from engine.tuning import Space
from experiments.builder.compare_editor import CompareEditor
from experiments.models import Experiment
from queuelab_site.cli import main
from tests.helpers import SMALL
from tests.schedules.scheduling import new_schedule, run, steady
from tests.tuning.specs import STAFFING

HUGE = replace(ANY_SIZE, jobs=2 * 10**9)
NOTE = "The simulation is large, so the default is 1 run instead of 10."


def unstated(spec):
    return {key: value for key, value in spec.items() if key != "replications"}


def planned(scenario, **keys):
    spec = {"scenario": {"job_types": [{"rate": 2000}]} | scenario, **keys}
    return engine.plan(engine.parse(engine.Experiment, spec), HUGE)


@pytest.fixture
def small_runs_are_large(monkeypatch):
    monkeypatch.setattr(replications, "JOBS_PER_CELL", 20)


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ({"jobs": 1}, 10),
        ({"jobs": 10**7}, 10),
        ({"jobs": 10**7 + 1}, 9),
        ({"jobs": 3 * 10**7}, 3),
        ({"duration": "1d"}, 1),
        ({"jobs": 10**9}, 1),
    ],
)
def test_larger_runs_get_fewer_and_the_advice_says_so(scenario, expected):
    plan = planned(scenario)

    assert sum(len(chunk.replications) for chunk in plan.chunks()) == plan.replications == expected
    assert [problem.field for problem in advise(plan)] == ["replications"] * (expected < 10)


@pytest.mark.parametrize("stated", [1, 10, 25])
def test_a_stated_number_is_obeyed_without_remark(stated):
    plan = planned({"duration": "1d"}, replications=stated)

    assert (plan.replications, advise(plan)) == (stated, [])


def test_the_largest_cell_decides_for_all():
    plan = planned({"jobs": 1}, vary={"scenario.jobs": [1000, 4 * 10**7]})

    assert plan.replications == 2


def test_a_tuning_follows_the_same_rule():
    spec = unstated(STAFFING) | {"scenario": STAFFING["scenario"] | {"jobs": 3 * 10**7}}

    assert Space(engine.parse(engine.Experiment, spec), limits=HUGE).replications == 3


def test_compare_says_that_it_chose_fewer_and_names_no_winner(small_runs_are_large, capsys):
    main(["compare", "--jobs", "50", "--json"])

    printed = capsys.readouterr()
    assert NOTE in printed.err
    (verdict,) = json.loads(printed.out)["verdicts"]
    assert verdict["leader"]
    assert verdict["winner"] is None


@pytest.mark.parametrize("how", [{}, {"tune": True}])
def test_a_stored_experiment_says_so_and_keeps_its_number(small_runs_are_large, monkeypatch, finished, signed_in, how):
    stored = finished(unstated(STAFFING if how else SMALL), **how)
    monkeypatch.setattr(replications, "JOBS_PER_CELL", 10**8)

    assert stored.status == "done"
    assert Experiment.objects.get(pk=stored.pk).first_replications == 1
    assert NOTE in stored.events.first().message
    assert NOTE in signed_in.get(stored.get_absolute_url()).text


def test_a_copy_in_the_builder_leaves_it_out_again(submitted):
    assert not CompareEditor.of_stored(submitted(unstated(SMALL))).texts.get("experiment.replications")
    assert CompareEditor.of_stored(submitted(SMALL)).texts.get("experiment.replications") == "3"


def test_a_schedule_with_one_replication_does_not_claim_that_nothing_regressed(small_runs_are_large, user, signed_in):
    schedule = new_schedule(user, replications=None)
    run(schedule)

    assert run(schedule, steady(15)).experiment.run_count == 1
    page = signed_in.get(schedule.get_absolute_url()).text
    assert "cannot show that a figure is clearly worse" in page
    assert "no clear regression" not in page
