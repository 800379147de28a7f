import re

import pytest

from engine.metrics import METRICS
from engine.spec.goals import parse_figure
from engine.tuning import Space, tune_space
from experiments.results.entries import entry
from experiments.results.matrix import COLUMN_SETS
from experiments.results.report import report_html
from tests.tuning.specs import STAFFING, steps
from tests.views.specs import FLAKY, MARKED_UP, MATRIX, ONE_RETRY, WORKERS, rows, section, words


def names(response):
    return [row["configuration"].split()[0] for row in rows(response)]


def test_verdict_comes_first_and_says_who_is_ruled_out(signed_in, finished):
    experiment = finished(ONE_RETRY)
    page = signed_in.get(experiment.get_absolute_url())
    verdict = words(section(page, "verdict"))
    assert "Clear winner Use eager: compared with patient, it cuts p95 latency from 10 s to 4 s" in verdict
    assert "Ruled out: 1 configuration quitter has no p95 latency" in verdict
    assert page.text.index('id="verdict"') < page.text.index('id="matrix"') < page.text.index("data-plot=")


def test_table_has_differences_from_the_baseline_with_lost_jobs_beside_latency(signed_in, finished):
    page = signed_in.get(finished(ONE_RETRY).get_absolute_url())
    patient, eager, quitter = rows(page)
    assert (patient["configuration"], patient["p95 latency"]) == ("patient baseline", "10 s")
    assert eager["configuration"].startswith("eager winner")
    assert (eager["p95 latency"], eager["jobs lost"]) == ("4 s −60%", "0 same")
    assert (quitter["p95 latency"], quitter["jobs lost"]) == ("– not measured", "1 100% of jobs +1")
    assert "No job was done, so there is no latency." in words(section(page, "matrix"))
    assert re.search(r'class="change better"[^>]*>−60%', page.text)
    assert re.search(r'class="change worse"[^>]*>\+1<', page.text)


def test_baseline_is_chosen_in_the_url_and_pinned_first(signed_in, finished):
    eager, patient, _ = rows(signed_in.get(finished(ONE_RETRY).get_absolute_url(), {"baseline": 1}))
    assert (eager["configuration"], patient["p95 latency"]) == ("eager baseline winner", "10 s +150%")


@pytest.mark.parametrize(
    ("metric", "mean", "margin", "shown"),
    [
        ("latency_p95", 9, 0.42, "9 s ±0.4"),
        ("latency_p95", 0.25, 0.004, "250 ms ±4"),
        ("latency_p95", 180, 6, "3 min ±0.1"),
        ("utilization", 0.8, 0.007, "80% ±0.7"),
        ("throughput", 2500, 12, "2,500/s ±10"),
    ],
)
def test_a_margin_is_in_the_unit_of_its_figure(finished, metric, mean, margin, shown):
    cell = finished(ONE_RETRY).cell_results()[0]
    cell.metrics[metric], cell.intervals[metric] = mean, (mean - margin, mean + margin)
    found = entry(cell, parse_figure(metric))
    assert f"{found.value} {found.margin}" == shown


def test_one_replication_claims_no_clear_difference(signed_in, finished):
    page = signed_in.get(finished(MATRIX | {"replications": 1}).get_absolute_url())
    assert "One run gives no intervals" in page.text
    assert "change better" not in page.text
    assert "change worse" not in page.text


def test_sorting_puts_nulls_last_both_ways(signed_in, finished):
    url = finished(ONE_RETRY).get_absolute_url()
    assert names(signed_in.get(url, {"sort": "latency_p95"})) == ["eager", "patient", "quitter"]
    assert names(signed_in.get(url, {"sort": "-latency_p95"})) == ["patient", "eager", "quitter"]


def test_every_metric_is_in_some_set_of_columns():
    assert {name for names in COLUMN_SETS.values() for name in names} == set(METRICS)


def test_results_by_job_type(signed_in, finished):
    trace = [{"at": 0, "duration": 5, "type": "slow"}, {"at": 0, "duration": 1, "type": "items"}]
    url = finished({"scenario": {"trace": trace}, "replications": 1}).get_absolute_url()
    assert rows(signed_in.get(url, {"type": "slow"}))[0]["p50 latency"] == "5 s"
    assert rows(signed_in.get(url, {"type": "items"}))[0]["p50 latency"] == "6 s"
    assert [row["p50 latency"] for row in rows(signed_in.get(url + "cells/0/"), "by-type")] == ["5 s", "6 s"]
    assert [(row["configuration"], row["p50 latency"]) for row in rows(signed_in.get(url), "by-type")] == [
        ("slow", "5 s"),
        ("items", "6 s"),
    ]


def test_an_objective_of_one_job_type_has_its_interval(signed_in, finished):
    row = rows(signed_in.get(finished(MATRIX | {"objective": "job.latency_p95"}).get_absolute_url()))[1]
    assert "±" in row["p95 latency"]
    assert row["p95 latency of job"] == row["p95 latency"]


def test_requirements_show_their_bounds(signed_in, finished):
    url = finished(ONE_RETRY | {"require": ["latency_max < 5", "lost < 1%"]}).get_absolute_url()
    page = signed_in.get(url, {"columns": "requirements"})
    assert [row["latency_max < 5"] for row in rows(page)] == [
        "✕ missed 10 s",
        "✓ met 4 s",
        "✕ missed a run had nothing to measure",
    ]
    assert [row["lost < 1%"] for row in rows(page)] == ["✓ met 0%", "✓ met 0%", "✕ missed 100%"]
    assert "✓ met latency_max < 5 (4 s)" in words(section(page, "verdict"))


def test_overload_is_flagged_and_explained(signed_in, finished):
    page = signed_in.get(
        finished({"replications": 3, "scenario": {"jobs": 2000, "job_types": [{"rate": 2}]}}).get_absolute_url()
    )
    assert "overloaded" in rows(page)[0]["configuration"]
    assert "latency depends on the length of the run" in words(section(page, "matrix"))


def test_a_run_stopped_at_the_budget_is_flagged(signed_in, finished):
    scenario = {"jobs": 1, "job_types": [{"rate": 1, "poison_rate": 1}]}
    policy = {"retry": {"max_attempts": "unlimited", "curve": "fixed"}}
    experiment = finished({"replications": 1, "scenario": scenario, "policies": [policy]})
    assert "stopped early" in rows(signed_in.get(experiment.get_absolute_url()))[0]["configuration"]


def test_only_settings_that_differ_and_were_run_are_listed(signed_in, finished):
    page = signed_in.get(finished(ONE_RETRY).get_absolute_url())
    assert rows(page, "differences") == [
        {"setting": "retry.max_attempts", "patient": "5", "eager": "5", "quitter": "1"},
        {"setting": "retry.base", "patient": "8 s", "eager": "2 s", "quitter": "1 s"},
    ]
    page = signed_in.get(finished(ONE_RETRY | {"vary": {"policy.retry.base": [3]}}).get_absolute_url())
    assert [row["setting"] for row in rows(page, "differences")] == ["retry.max_attempts"]


def test_each_case_has_its_own_verdict_and_baseline(signed_in, finished):
    url = finished(ONE_RETRY | {"vary": {"scenario.trace.0.duration": [1, 3]}}).get_absolute_url()
    page = signed_in.get(url)
    assert "Of 2 cases, eager wins 2." in words(section(page, "verdict"))
    assert [row["p95 latency"] for row in rows(page) if row["configuration"].startswith("eager")] == [
        "4 s −60%",
        "8 s −43%",
    ]
    page = signed_in.get(url, {"case": 1})
    assert "Verdict with duration 3 s" in words(section(page, "verdict"))
    assert [row["p95 latency"] for row in rows(page)[:2]] == ["14 s", "8 s −43%"]


def test_many_cells_are_paged_with_the_leader_on_the_first_page(signed_in, finished, django_assert_max_num_queries):
    vary = {"policy.retry.base": {"from": 120, "to": 1, "steps": 120}}
    url = finished(ONE_RETRY | {"policies": [{}], "vary": vary}).get_absolute_url()
    with django_assert_max_num_queries(12):
        first = signed_in.get(url)
    assert [row["p95 latency"].split()[0] for row in rows(first)[:2]] == ["2.03", "3"]
    assert "keeps no curves" in first.text
    cells = [
        row["configuration"].split(")")[0] for page in range(1, 5) for row in rows(signed_in.get(url, {"page": page}))
    ]
    assert len(cells) == len(set(cells)) == 120


@pytest.mark.parametrize(
    "spec", [MATRIX, WORKERS, {"replications": 3, "scenario": FLAKY}], ids=["matrix", "sweep", "one cell"]
)
def test_choices_that_make_no_sense_give_way_to_the_defaults(signed_in, finished, spec):
    url = finished(spec).get_absolute_url()
    expected = rows(signed_in.get(url))
    keys = ["baseline", "case", "sort", "type", "columns", "metric", "series", "page", "verdicts", "at0", "changes"]
    for value in ["", "-1", "9" * 5000, "²", "nonsense", "\0"]:
        assert rows(signed_in.get(url, dict.fromkeys([*keys, "self"], value))) == expected


def test_names_stay_text_on_every_page(signed_in, finished):
    experiment = finished(MARKED_UP)
    url = experiment.get_absolute_url()
    beside = f"/history/side-by-side/?a={experiment.pk}&b={experiment.pk}"
    for path in [url, url + "setup/", url + "cells/0/", url + "report.html", url + "notes/", "/history/", beside]:
        page = signed_in.get(path).text
        assert "&lt;img src=x&gt;" in page
        assert "<img src=x>" not in page


def test_cell_page_describes_the_policy_as_varied(signed_in, finished):
    url = finished(ONE_RETRY | {"vary": {"policy.retry.base": [3, 20]}}).get_absolute_url()
    page = signed_in.get(url + "cells/1/")
    assert "waiting exponential from 20 s" in page.text
    latency = next(row for row in rows(page, "metrics") if row["metric"] == "p95 latency")
    assert (latency["mean"], latency["against patient (base=3)"]) == ("22 s", "+340%")
    assert signed_in.get(url + "cells/6/").status_code == 404


def test_setup_shortens_a_long_trace_and_gives_a_safe_command(signed_in, finished):
    trace = [{"at": second, "duration": 1} for second in range(500)]
    url = finished({"name": "--a $(b); 'c'", "scenario": {"trace": trace}}).get_absolute_url()
    page = signed_in.get(url + "setup/")
    assert 'value="queuelab run a-b-c.toml"' in page.text
    assert "only part of a long file" in page.text
    assert "499" not in words(page.text)


def test_a_tuning_counts_its_finalists_own_replications_and_names_what_tells_them_apart(signed_in, finished):
    stored = finished(
        STAFFING | {"vary": {"scenario.pools.0.workers": [1, 40], "policy.timeout": [900, 901, 902]}}, tune=True
    )
    page = signed_in.get(stored.get_absolute_url())
    fresh = stored.tuning["search"]["replications"]
    assert fresh != STAFFING["replications"]
    assert f"Means over {fresh} runs" in page.text
    labels = page.context["reading"].overview[0].layout["yaxis"]["ticktext"]
    assert all(label.startswith("<b>timeout") for label in labels)


@pytest.mark.parametrize(("budget", "option"), [(None, ""), (60, " --budget 60")])
def test_a_tunings_command_has_a_budget_only_if_one_was_chosen(signed_in, finished, budget, option):
    stored = finished(STAFFING | {"name": "t"}, tune=True, budget=budget)
    assert f'"queuelab tune t.toml{option}"' in signed_in.get(stored.get_absolute_url() + "setup/").text
    report = signed_in.get(stored.get_absolute_url() + "report.html").text
    assert f"<code>queuelab tune experiment.toml{option}</code>" in report
    assert report == report_html(tune_space(Space(stored.definition, budget)), stored.definition)


def test_a_sweep_charts_the_figure_that_its_answer_turns_on(signed_in, finished):
    stored = finished(STAFFING | {"vary": {"scenario.pools.0.workers": steps(1, 4)}})
    assert signed_in.get(stored.get_absolute_url()).context["reading"].overview[0].title == "p95 wait by workers"


def test_what_is_varied_is_spelled_out(signed_in, submitted):
    plain, varied = submitted(STAFFING | {"vary": {}}), submitted(STAFFING | {"vary": {"policy.timeout": steps(2, 5)}})
    for url in (f"{varied.get_absolute_url()}setup/", f"/history/side-by-side/?a={plain.pk}&b={varied.pk}"):
        assert "2 to 5 in 4 steps" in signed_in.get(url).text


def test_the_metric_and_the_order_outlast_a_change_of_job_type(signed_in, finished):
    trace = [{"at": 0, "duration": 5, "type": "slow"}, {"at": 0, "duration": 1, "type": "v1.quick"}]
    url = finished({"scenario": {"trace": trace}, "policies": [{"name": "a"}, {"name": "b", "order": "sjf"}]})
    url = url.get_absolute_url()

    for earlier in ("", "slow.", "v1.quick."):
        for job_type, prefix in (("", ""), ("slow", "slow."), ("v1.quick", "v1.quick.")):
            query = {"type": job_type, "metric": f"{earlier}wait_mean", "sort": f"-{earlier}latency_p95"}
            reading = signed_in.get(url, query).context["reading"]
            assert reading.metric_select.chosen == f"{prefix}wait_mean"
            assert [column.label for column in reading.columns if column.order == "descending"] == ["p95 latency"]
