"""A run that was stopped before its end may have no figures at all. Every reader says why, and invents none."""

import csv
import re

import pytest

import engine
from engine.runner.aggregation import result
from experiments.execution.headline import headline
from experiments.models import Cell, Experiment
from experiments.replay import questions
from experiments.schedules import running
from queuelab_site.commands.table import result_table
from tests.helpers import SMALL, run_waiting_pieces
from tests.schedules.scheduling import change, flags, new_schedule, run, steady
from tests.views.specs import FEWEST_WORKERS, ONE_RETRY, WORKERS, words

REASON = "it needed more than 1,024 MB: use fewer jobs"


def without_figures(cell, reason):
    replications = len(cell.samples["jobs"])
    return cell.model_copy(
        update={
            "stopped": replications,
            "stop_reason": reason,
            "metrics": dict.fromkeys(cell.metrics),
            "intervals": dict.fromkeys(cell.intervals),
            "nulls": dict.fromkeys(cell.intervals, replications),
            "by_type": {name: dict.fromkeys(figures) for name, figures in cell.by_type.items()},
            "checks": [check.model_copy(update={"bound": None, "met": False}) for check in cell.checks],
            "attempts_per_job": {},
            "lost_by_cause": {},
            "time_spent": {},
            "latency_distribution": cell.latency_distribution.model_copy(update={"seconds": [], "share": []}),
            "samples": {name: [None] * replications for name in cell.samples},
        }
    )


def with_figures(cell, reason):
    """As an endless run is stored, and as engine 1 stored every stopped run."""
    return cell.model_copy(update={"stopped": len(cell.samples["jobs"]), "stop_reason": reason})


def stop(experiment, indexes, reason=REASON, stopped=without_figures):
    """Store it as if every run of those cells had been stopped."""
    cells = [stopped(c, reason) if i in indexes else c for i, c in enumerate(experiment.cell_results())]
    experiment.cells.all().delete()
    Cell.objects.bulk_create(Cell.rows(experiment.pk, enumerate(cells)))
    judged = result(engine.plan(experiment.definition), cells).model_dump(include={"verdicts", "answers"})
    Experiment.objects.filter(pk=experiment.pk).update(**judged)
    return Experiment.objects.get(pk=experiment.pk)


def table_of(experiment):
    return " ".join(result_table(experiment.definition, experiment.result()).split())


def test_a_stopped_cell_cannot_win_and_the_verdict_says_why(finished):
    (verdict,) = stop(finished(ONE_RETRY), {1}).result().verdicts

    assert verdict.winner == "patient"
    assert verdict.ruled_out["eager"] == "was stopped in 2 runs"
    assert f"eager was stopped early because {REASON}." in verdict.notes
    assert f"eager was stopped early because {REASON}." in verdict.notes


MAP = WORKERS | {"vary": WORKERS["vary"] | {"policy.timeout": [5, 9]}}


@pytest.mark.parametrize("spec", [SMALL, WORKERS, MAP], ids=["bars", "lines", "heatmap"])
@pytest.mark.parametrize("indexes", [{0}, range(12)], ids=["one", "all"])
def test_every_page_and_table_gives_the_reason_and_no_figure(finished, signed_in, spec, indexes):
    experiment = stop(finished(spec), indexes)
    url = experiment.get_absolute_url()

    for part in ("", "cells/0/", "report.html", "?metric=lost&sort=lost&columns=outcomes"):
        page = signed_in.get(url + part).text
        assert REASON in words(page)
        assert "No job was done" not in page
    for other in (f"{url}cells/1/", f"{url}replay/", f"/history/side-by-side/?a={experiment.pk}&b={experiment.pk}"):
        assert signed_in.get(other).status_code == 200
    row = next(csv.DictReader(signed_in.get(f"{url}result.csv").text.splitlines()))
    assert (row["jobs"], row["lost"], row["lost_high"], row["stop_reason"]) == ("", "", "", REASON)
    assert f"stopped early because {REASON}" in table_of(experiment)
    assert "about 0 jobs" not in table_of(experiment)


@pytest.mark.parametrize("index", [0, 1], ids=["baseline", "other"])
def test_figures_up_to_a_stop_are_marked_and_not_compared(finished, signed_in, index):
    spec = ONE_RETRY | {"policies": ONE_RETRY["policies"][:2]}
    whole, experiment = finished(spec), stop(finished(spec), {index}, stopped=with_figures)
    url = experiment.get_absolute_url()
    beside = f"/history/side-by-side/?a={whole.pk}&b={experiment.pk}&cell_a={1 - index}&cell_b={index}"
    claim = re.compile(r'title="(Clearly|No clear difference|Equal to)')
    assert claim.search(signed_in.get(whole.get_absolute_url()).text)

    for address in (url, f"{url}report.html"):
        assert not claim.search(signed_in.get(address).text)
    for address in (url, f"{url}report.html", beside):
        assert all(text in words(signed_in.get(address).text) for text in ("up to the stop", "not compared"))
    own = words(signed_in.get(f"{url}cells/{index}/").text)
    assert re.search(r"retries \S+ up to the stop (not compared )?Attempts after a job", own)


def test_charts_name_the_stopped_cells_and_none_is_empty(finished, signed_in):
    url = stop(finished(ONE_RETRY), range(3)).get_absolute_url()
    for part in ("", "cells/1/"):
        page = words(signed_in.get(url + part).text)
        assert "Means over the runs. Stopped early, so incomplete:" in page
        assert "Latency distribution" not in page
        assert "Attempts per job" not in page

    page = words(signed_in.get(stop(finished(ONE_RETRY), {1}, stopped=with_figures).get_absolute_url()).text)
    assert page.count("Stopped early, so incomplete: eager.") == 3


def test_the_reason_for_its_nulls_is_given_once(finished, signed_in):
    page = words(signed_in.get(stop(finished(), {0}).get_absolute_url()).text)

    assert page.count("A run was stopped before its end") == 1


def test_a_chart_does_not_say_that_a_stopped_run_lost_no_job(finished, signed_in):
    page = words(signed_in.get(stop(finished(), {0}).get_absolute_url()).text)

    assert "fifo – – – ruled out, overloaded, stopped early" in page
    assert "fifo 0" not in page


def test_the_size_of_a_run_is_that_of_those_that_ended(finished):
    assert "3 runs of about 300 jobs" in table_of(stop(finished(), {0}))


def test_a_sweep_does_not_call_a_stopped_value_too_few(finished):
    assert (
        "With workers at 3 runs were stopped early and cannot be judged. Of the other values, 4 workers is the fewest "
        "tried that keeps max latency at or under 3 s; 2 is too few."
    ) in table_of(stop(finished(FEWEST_WORKERS), {2}))


def test_a_lone_stopped_cell_is_not_said_to_miss_its_requirements(finished):
    experiment = stop(finished(WORKERS | {"vary": {}}), {0})

    assert headline(experiment.result()) == "Stopped early"
    assert "misses" not in table_of(experiment)


def test_a_result_that_has_no_reason_gets_a_neutral_one(finished, signed_in):
    page = words(signed_in.get(stop(finished(), {0}, None).get_absolute_url()).text)

    assert "It was stopped in 3 runs because it reached a limit of the simulator." in page


def test_a_run_of_unknown_size_is_not_replayed_in_the_web_process(finished, signed_in):
    assert signed_in.get(f"{stop(finished(), {0}).get_absolute_url()}replay/outline").status_code == 202


@pytest.mark.parametrize(("then", "now", "told"), [("1", "1500", "raised"), ("1500", "1", "lowered")])
def test_a_replay_under_another_limit_does_not_blame_the_engine(finished, signed_in, monkeypatch, then, now, told):
    monkeypatch.setenv("QUEUELAB_MAX_RUN_MB", then)
    overloaded = {"replications": 1, "scenario": {"jobs": 400_000, "job_types": [{"rate": 100}]}}
    outline = f"{finished(overloaded).get_absolute_url()}replay/outline"
    monkeypatch.setenv("QUEUELAB_MAX_RUN_MB", now)

    assert signed_in.get(outline).status_code == 202
    questions.answer_newest()

    assert f"A limit has been {told}, so this run cannot be replayed" in signed_in.get(outline).json()["html"]


def test_a_schedule_flags_it_once_with_the_reason(user, signed_in):
    schedule = new_schedule(user, require="lost < 1")
    run(schedule)
    change(schedule.scenario, spec=steady(9))
    started = running.start(schedule.pk, by_hand=True)
    run_waiting_pieces()
    stop(started.experiment, {0})

    running.tick()

    assert flags(schedule.runs.first()) == [
        f"today misses lost < 1: it was stopped early because {REASON}.",
        f"today: between runs 1 and 2, it began to be stopped early because {REASON}.",
    ]
    assert signed_in.get(schedule.get_absolute_url()).status_code == 200
    assert flags(run(schedule, steady(8))) == []
