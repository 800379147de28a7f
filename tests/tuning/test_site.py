import pytest

from engine.tuning import tune
from experiments import execution
from experiments.builder.search_editors import TuneEditor
from experiments.execution import leases
from experiments.execution.forecast import seconds_for
from experiments.models import Experiment, Piece
from experiments.replay.answers import Question, answer
from tests.builder.forms import Form, errors_in
from tests.execution.stepping import claim_all, run
from tests.helpers import run_waiting_pieces
from tests.tuning.specs import CLOSE_CALL, STAFFING, WORKERS, experiment, steps


@pytest.fixture(scope="module")
def expected():
    return tune(experiment(STAFFING)).model_dump_json()


@pytest.mark.parametrize("piece_jobs", [6000, 5_000_000])
def test_the_site_gives_what_the_command_line_does(finished, settings, expected, piece_jobs):
    settings.QUEUELAB_PIECE_JOBS = piece_jobs
    stored = finished(STAFFING, tune=True)
    assert (stored.status, stored.progress, stored.search) == ("done", 1, "")
    assert stored.result_json() == expected
    assert stored.headline.startswith("Tuned: default (workers=")


def test_pieces_that_end_out_of_order_or_twice_change_nothing(submitted, settings, expected):
    settings.QUEUELAB_PIECE_JOBS = 6000
    stored = submitted(STAFFING, tune=True)
    while batch := claim_all():
        leases.release(batch[0])
        successor = leases.claim("other")
        for piece in [*reversed(batch), successor]:
            run(piece)
    assert Experiment.objects.get(pk=stored.pk).result_json() == expected


def test_it_fills_in_as_it_goes_and_can_be_cancelled(submitted, settings, signed_in, user):
    settings.QUEUELAB_PIECE_JOBS = 100_000
    stored = submitted(STAFFING, tune=True)
    url = stored.get_absolute_url()
    assert "0 configurations tried" in signed_in.get(url).text
    run(leases.claim("test"))
    assert "Cost, latency and lost jobs" in signed_in.get(url).text
    assert "cells-finished" in signed_in.get(f"{url}progress/?seen=0").headers["HX-Trigger"]
    held = leases.claim("test")
    execution.cancel(stored, user)
    run(held)
    assert 0 < stored.progress < 1
    assert not Piece.objects.filter(status__in=["waiting", "running"]).exists()
    assert "none has been confirmed in fresh runs" in signed_in.get(url).text
    assert signed_in.get(f"{url}export/").status_code == 404
    for tail in ("setup/", "result.csv", "rerun/", "replay/"):
        assert signed_in.get(url + tail).status_code == 200


def test_every_page_of_a_tuning_shows_its_finalists(finished, signed_in, client, user):
    name = "<b>%{x}</b>"
    stored = finished(STAFFING | {"policies": [{"name": name}]}, tune=True)
    url, best = stored.get_absolute_url(), stored.tuning["best"]
    page = signed_in.get(url)
    assert "The best configuration found is" in page.text
    assert "Confirmed" in page.text
    assert name not in page.text
    assert signed_in.get(f"{url}replay/").status_code == 200
    star = page.context["tuning"].chart.data[-1]
    assert name not in star["hovertext"][0]
    assert signed_in.get(f"{url}cells/{star['customdata'][0]}/").context["one"].cell.values == best["values"]
    assert signed_in.get(f"{url}export/", {"cell": best["name"]}).context["name"] == best["name"]
    assert '"queuelab tune how-many-workers.toml"' in signed_in.get(f"{url}setup/").text
    assert "Cost, latency and lost jobs" in signed_in.get(f"{url}report.html").text
    assert "Cost, latency and lost jobs" in client.get(stored.share_links.create(author=user).get_absolute_url()).text
    assert signed_in.get("/history/side-by-side/", {"a": stored.pk, "b": finished().pk}).status_code == 200
    assert Form.at(signed_in, f"/tune/?from={stored.pk}")["experiment.objective"] == "worker_seconds"


def test_a_finalist_is_replayed_on_its_fresh_replications(finished):
    stored = finished(STAFFING, tune=True)
    assert "data" in answer(stored, Question(0, 1, "story", {"job": 0}), lambda progress: None)


@pytest.mark.parametrize(("spec", "budget"), [(STAFFING, 60), (CLOSE_CALL, None)], ids=["chosen", "automatic"])
def test_running_a_tuning_again_tunes_again(finished, signed_in, spec, budget):
    first = finished(spec, tune=True, budget=budget)
    signed_in.post(f"{first.get_absolute_url()}rerun/")
    run_waiting_pieces()
    assert Experiment.objects.exclude(pk=first.pk).get().result_json() == first.result_json()


def test_the_tune_page_takes_a_space_past_the_limit_on_cells(signed_in):
    vary = {WORKERS: steps(1, 1000), "policy.timeout": steps(10, 1009)}
    form = Form.at(signed_in, "/tune/").importing(STAFFING | {"vary": vary})
    assert "to search 1,000,000 configurations" in form.response.text
    form["budget"] = "4"
    assert errors_in(form.press("run")) == {
        "budget": "Must be at least 23 runs, to search and then confirm the finalists"
    }
    form["budget"] = "90"
    assert form.press("run").status_code == 302
    stored = Experiment.objects.get()
    assert (stored.is_tuning, stored.budget, stored.spec["replications"], stored.spec["vary"]) == (True, 90, 4, vary)


def test_the_sweep_page_counts_the_runs_and_takes_up_to_two_settings(signed_in):
    form = Form.at(signed_in, "/sweep/")
    assert "120 runs" in form.response.text
    assert "It should take a few seconds." in form.response.text
    form = Form(signed_in, signed_in.post("/sweep/", dict(form.posted.lists()) | {"vary": "scenario.load"}))
    assert "4,320 runs" in form.response.text
    assert form.press("run").status_code == 302
    assert list(Experiment.objects.get().spec["vary"]) == [WORKERS, "scenario.load"]
    three = signed_in.post("/sweep/", dict(form.posted.lists()) | {"vary": "policy.timeout"})
    assert "a sweep takes one setting or two" in errors_in(three)["experiment.vary"].lower()


def test_the_estimate_follows_the_speed_of_recent_experiments(finished):
    stored = finished()
    assert seconds_for(10**8) == pytest.approx(20)
    stored.pieces.update(work=10**7 / stored.pieces.count())
    took = (stored.finished_at - stored.started_at).total_seconds()
    assert seconds_for(10**8) == pytest.approx(10 * took)


@pytest.mark.parametrize("budget", [None, 320])
@pytest.mark.sweep
def test_the_tune_page_caps_the_finalists_only_by_a_typed_budget(signed_in, staff_client, budget):
    """320 is also the automatic budget."""
    form = Form.at(signed_in, "/tune/").importing(CLOSE_CALL)
    form["budget"] = str(budget or "")
    assert ("The finalists get more" in form.press("preview").text) == (budget is None)
    form.press("run")
    first = Experiment.objects.get()
    staff_client.post("/admin/experiments/experiment/", {"action": "run_again", "_selected_action": first.pk})
    run_waiting_pieces()

    expected = tune(experiment(CLOSE_CALL), budget=budget).model_dump_json()
    assert [each.result_json() for each in Experiment.objects.all()] == [expected] * 2
    assert Form.at(signed_in, f"/tune/?from={first.pk}")["budget"] == str(budget or "")


def test_the_tune_page_keeps_a_margin(signed_in, settings):
    settings.QUEUELAB_PIECE_JOBS = 20_000
    form = Form.at(signed_in, "/tune/").importing(STAFFING)
    form["experiment.margin"] = "30%"
    form.press("run")
    run_waiting_pieces()

    stored, expected = Experiment.objects.get(), tune(experiment(STAFFING, margin=0.3))
    assert stored.result_json() == expected.model_dump_json()
    page = signed_in.get(stored.get_absolute_url()).text
    assert f"The best configuration holds up to {expected.headroom.holds_at} times the load" in page
    assert "These figures are at 1.3 times the load" in page


def test_a_tuning_that_was_stored_without_headroom_opens(finished, signed_in):
    stored = finished(STAFFING, tune=True)
    search = {key: value for key, value in stored.tuning["search"].items() if key not in ("binding", "load")}
    search["tried"] = [{key: value for key, value in each.items() if key != "binding"} for each in search["tried"]]
    Experiment.objects.update(tuning={"best": stored.tuning["best"], "runs": stored.tuning["runs"], "search": search})
    for tail in ("", "report.html"):
        assert "Cost, latency and lost jobs" in signed_in.get(stored.get_absolute_url() + tail).text


def test_the_tune_page_proposes_what_the_scenarios_jobs_allow():
    scenario = {"duration": "1d", "job_types": [{"rate": 1, "duration": 40, "poison_rate": "1.4%"}]}
    require = TuneEditor.filled({"scenario": scenario}).experiment.parts["require"]
    assert require.value == ["latency_p95 < 1m", "lost < 1.6%"]
