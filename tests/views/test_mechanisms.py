"""Workflows, merged jobs, cost and scaling in verdicts, tables and downloads."""

import csv
import json

import pytest

import engine
from engine.tuning import Space, tune_space
from queuelab_site.cli import main
from tests.helpers import SMALL
from tests.views.specs import MARKUP, words

ONCE = {"retry": {"max_attempts": 1}}
# Each upload makes ten thumbnails. A timeout of half a second loses every job of the type that has it.
CHORD = [{"name": "upload", "then": [{"type": "thumbnail", "count": 10}]}, {"name": "thumbnail"}, {"name": "mail"}]
DOOMED = ONCE | {"timeout": 0.5}
EVERYTHING = {
    "replications": 2,
    "scenario": {
        "duration": 60,
        "job_types": [
            {"name": MARKUP, "every": 10, "burst": 2, "keys": {"count": 1}, "then": [{"type": "b"}]},
            {"name": "b"},
        ],
        "pools": [{"price": 3600}],
    },
    "policies": [{"name": "unique", "unique": {}}, {"name": "scaled", "autoscale": {"max": 3}}],
}
LABELS = ["p95 workflow latency", "workflows lost", "merged jobs", "jobs out of order", "cost", "most workers"]


def run(scenario, policies, **keys):
    named = [policy | {"name": name} for name, policy in policies.items()]
    return engine.run(
        engine.parse(engine.Experiment, {"replications": 1, "scenario": scenario, "policies": named} | keys)
    )


def chord(*rows):
    trace = [{"at": at, "type": name, "duration": 1, "failures": failures} for at, (name, failures) in enumerate(rows)]
    return {"job_types": CHORD, "trace": trace, "pools": [{"workers": 50}]}


def test_losing_whole_workflows_early_is_worse_than_losing_more_jobs_of_fewer():
    scenario = chord(("upload", 1), ("upload", 1), ("video", 0))
    scenario["job_types"] = [*CHORD, {"name": "video", "then": [{"type": "frame", "count": 10}]}, {"name": "frame"}]
    found = run(scenario, {"early": ONCE, "late": {"types": {"frame": DOOMED}}})
    assert [cell.metrics["lost"] for cell in found.cells] == [2, 10]
    assert found.verdicts[0].ruled_out == {"early": "has more workflows lost than late (67% against 33%)"}


def test_where_in_a_workflow_it_fails_makes_no_difference():
    policies = {"early": {"types": {"upload": DOOMED}}, "late": {"types": {"thumbnail": DOOMED}}}
    found = run(chord(("upload", 0), ("mail", 0)), policies, objective="mail.latency_p95")
    assert [cell.metrics["lost"] for cell in found.cells] == [1, 10]
    assert found.verdicts[0].ruled_out == {}
    assert "loses 100% of its workflows" in found.verdicts[0].text


def test_a_bound_on_lost_jobs_does_not_excuse_lost_workflows():
    scenario, policies = chord(("upload", 1), *[("upload", 0)] * 3), {"hasty": ONCE, "patient": {}}
    assert list(run(scenario, policies, require=["lost < 5%"]).verdicts[0].ruled_out) == ["hasty"]
    allowed = run(scenario, policies, require=["workflows_lost <= 25%"])
    assert (allowed.cells[0].checks[0].bound, allowed.verdicts[0].ruled_out) == (0.25, {})


def test_a_bound_on_lost_workflows_does_not_excuse_other_lost_jobs():
    found = run(chord(("upload", 0), ("mail", 1)), {"hasty": ONCE, "patient": {}}, require=["workflows_lost < 50%"])
    assert found.verdicts[0].ruled_out == {
        "hasty": "has more jobs lost outside workflows than patient (100% against none)"
    }


def repeated(then):
    """Five copies each of a job that fails once and of one that does not."""
    trace = [{"at": 0, "type": "job", "duration": 1, "key": key, "failures": key} for key in (0, 1) for _ in range(5)]
    return {"job_types": [{"name": "job", "then": then}, {"name": "next"}], "trace": trace, "pools": [{"workers": 10}]}


@pytest.mark.parametrize("then", [[], [{"type": "next"}]])
def test_merging_does_not_pass_for_losing_fewer(then):
    found = run(repeated(then), {"plain": ONCE, "unique": ONCE | {"types": {"job": {"unique": {}}}}})
    assert [cell.metrics["lost"] for cell in found.cells] == [5, 1]
    assert found.verdicts[0].ruled_out == {}


def test_a_larger_share_of_fewer_jobs_rules_a_cell_out():
    scenario = repeated([])
    del scenario["trace"][6:]
    found = run(scenario, {"plain": ONCE, "unique": ONCE | {"unique": {}}})
    assert found.verdicts[0].ruled_out == {"unique": "has more jobs lost than plain (50% against 17%)"}


def test_shares_in_requirements_leave_out_merged_jobs():
    require = ["done >= 50%", "job.lost < 20%", "merged <= 80%"]
    (cell,) = run(repeated([]), {"unique": ONCE | {"unique": {}}}, require=require).cells
    assert [(check.bound, check.met) for check in cell.checks] == [(0.5, True), (0.5, False), (0.8, True)]


def test_backoffs_that_differ_only_by_job_type_get_the_warning_about_timeless_failures():
    policies = {name: {"types": {"job": {"retry": {"base": base}}}} for name, base in (("a", 1), ("b", 9))}
    found = run({"jobs": 50, "job_types": [{"rate": 0.1, "fail_rate": 0.3}]}, policies)
    assert "favours the shortest backoff" in found.verdicts[0].text


@pytest.mark.parametrize(
    ("goal", "error"),
    [
        ({"objective": "cost"}, "objective: cost needs a pool that has a price"),
        ({"require": ["thumbnail.workflows_lost < 1%"]}, 'require.0: workflows_lost needs the job type "thumbnail" to'),
    ],
)
def test_a_goal_that_nothing_can_measure_is_refused(goal, error):
    with pytest.raises(engine.SpecError, match=error):
        run(chord(("upload", 0)), {"p": {}}, **goal)


def test_a_tuning_finds_the_cheapest_that_loses_no_workflow():
    scenario = chord(("upload", 1), ("upload", 0)) | {"pools": [{"price": 3600}]}
    vary = {"policy.retry.max_attempts": [1, 2], "policy.types.thumbnail.limits.rate": ["30/min", "1/s"]}
    found = tune_space(
        Space(engine.parse(engine.Experiment, {"scenario": scenario, "objective": "cost", "vary": vary}))
    )
    assert found.best.name == "default (max_attempts=2, rate=1/s)"
    assert found.search.cost_metric == "cost"


@pytest.mark.parametrize("page", ["", "cells/0/", "report.html"])
def test_a_page_shows_the_metrics_of_the_mechanisms_in_use_and_no_others(finished, signed_in, page):
    def shown(spec):
        text = signed_in.get(finished(spec).get_absolute_url() + page).text
        assert MARKUP not in text
        return [label for label in LABELS if f" {label} " in words(text)]

    assert (shown(EVERYTHING), shown(SMALL)) == (LABELS, [])


def test_a_mechanism_that_did_nothing_still_has_its_column(finished, signed_in):
    scenario = {"trace": [{"at": 0, "duration": 1, "key": 1}]}
    url = finished({"scenario": scenario, "policies": [{"unique": {}}]}).get_absolute_url()
    assert "merged jobs" in [
        column.label for column in signed_in.get(url, {"columns": "outcomes"}).context["reading"].columns
    ]


def test_cost_is_charted_and_downloaded(finished, signed_in):
    experiment = finished(EVERYTHING | {"require": ["cost < 1000"]})
    url, cost = experiment.get_absolute_url(), experiment.result().cells[0].metrics["cost"]
    assert cost == experiment.result().cells[0].metrics["worker_seconds"]
    assert signed_in.get(f"{url}?metric=cost").context["reading"].overview[0].data[0]["x"][0] == cost
    row = next(csv.DictReader(signed_in.get(f"{url}result.csv").text.splitlines()))
    assert (float(row["cost"]), float(row["merged"])) == (cost, 6)


def test_side_by_side_shows_a_scalers_own_defaults_and_its_metrics(finished, signed_in):
    hpa, keda = (finished(SMALL | {"policies": [{"autoscale": {"like": like, "max": 9}}]}) for like in ("hpa", "keda"))
    plain = finished(SMALL)
    context = signed_in.get(f"/history/side-by-side/?a={hpa.pk}&b={keda.pk}").context
    assert dict(context["differences"].rows)["policies.default.autoscale.min"] == ["1", "0"]
    assert "most workers" in [row.label for row in context["metrics"]]
    assert "most workers" not in signed_in.get(f"/history/side-by-side/?a={plain.pk}&b={plain.pk}").text


def test_keys_that_are_newer_than_an_experiment_are_no_difference(finished, signed_in):
    old, new = finished(), finished()
    stored = old.resolved_spec
    del stored["policies"][0]["platform"]
    type(old).objects.filter(pk=old.pk).update(resolved_spec=stored)
    assert signed_in.get(f"/history/side-by-side/?a={old.pk}&b={new.pk}").context["differences"].rows == []


def test_the_command_line_has_the_same_main_columns(tmp_path, capsys):
    def printed(spec):
        (path := tmp_path / "experiment.json").write_text(json.dumps(spec))
        main(["run", str(path)])
        return capsys.readouterr().out

    everything, small = printed(EVERYTHING), printed(SMALL)
    # Of the mechanisms in use, these two did nothing.
    assert [label for label in LABELS if label not in everything] == ["workflows lost", "jobs out of order"]
    assert [label for label in LABELS if label in small] == []
    assert "and 12 workflows;" in everything
