"""Differences from the baseline: what they claim, and how they are rounded."""

import re

import pytest

import engine
from engine.spec.goals import Figure
from experiments.results.changes import Baseline, change_of
from experiments.results.entries import entry
from tests.views.specs import FLAKY, MATRIX, SURVIVORS, UNEVEN, rows, section, words


@pytest.fixture(scope="module")
def cell():
    """`cell(metric, samples)` is a cell of 10,000 jobs that had those figures."""
    spec = {"replications": 2, "scenario": FLAKY, "policies": [{"retry": {"max_attempts": 30}}]}
    (real,) = engine.run(engine.parse(engine.Experiment, spec)).cells

    def made(metric, samples, **more):
        metrics = real.metrics | {"jobs": 10_000, "done": 10_000, metric: sum(samples) / len(samples)}
        return real.model_copy(update={"metrics": metrics, "samples": {metric: samples}, **more})

    return made


@pytest.mark.parametrize(
    ("metric", "before", "after", "text", "tone"),
    [
        ("latency_p95", [10] * 9, [12.1, 12.4, 12.7] * 3, "+24% ±2", "worse"),
        ("latency_p95", [10] * 9, [9, 10.3, 11] * 3, "≈ +1% ±8", "unclear"),
        ("latency_p95", [10] * 9, [10.05] * 9, "≈ +0.5%", "unclear"),
        ("throughput", [2] * 9, [2 - 1.6e-6] * 9, "≈ same", "unclear"),
        ("utilization", [0.8] * 9, [0.6] * 9, "−20 pt", "clear"),
        ("lost", [0] * 2, [1] * 2, "≈ +1", "unclear"),
        ("lost", [0] * 300, [0, 0, 1] * 100, "+1 in 30,000", "worse"),
        ("latency_p95", [10, 20, 30], [10, 20, 30, 900], "same", "unclear"),
        ("latency_p95", [10, 10, 10, 900], [5, 5, 5], "−50%", "better"),
    ],
)
def test_what_a_difference_says(cell, metric, before, after, text, tone):
    change = change_of(cell(metric, after), Baseline(cell(metric, before)), Figure.named(metric))
    assert (change.text, change.tone) == (text, tone)


def test_more_looks_and_more_rivals_need_more_evidence(cell):
    def tone(looks, comparisons):
        after = cell("latency_p95", [10, 11, 12] * 3, looks=looks)
        return change_of(after, Baseline(cell("latency_p95", [10] * 9), comparisons), Figure.named("latency_p95")).tone

    assert [tone(1, 1), tone(4, 1), tone(1, 4)] == ["worse", "unclear", "unclear"]


@pytest.mark.parametrize("seed", range(6))
def test_the_table_never_marks_a_cell_that_the_verdict_ties_with_its_leader(signed_in, finished, seed):
    experiment = finished(MATRIX | {"scenario": FLAKY | {"seed": seed}})
    (verdict,), names = experiment.result().verdicts, [cell.name for cell in experiment.cell_results()]
    reading = signed_in.get(experiment.get_absolute_url(), {"baseline": names.index(verdict.leader)}).context["reading"]
    column = [each.is_objective for each in reading.columns].index(True)
    tones = {row.entries[column].change.tone for row in reading.rows[1:] if row.name in verdict.tied}
    assert tones <= {"unclear"}


@pytest.mark.parametrize(
    ("metric", "mean", "interval", "shown"),
    [
        ("lost", 0.35, (0.2, 0.6), "1 in 29,000"),
        ("throughput", 0.000013458, (0.0000134, 0.0000135), "1.16/d ±0.005"),
        ("wait_p99", 5, (3.9, 9.1), "5 s (3.9 to 9.1)"),
        ("wait_p99", 0, (0, 600), "0 s (up to 10 min)"),
        ("retries", 53, (52.5, 53.5), "53"),
    ],
)
def test_a_figure_has_no_more_digits_than_its_interval_supports(cell, metric, mean, interval, shown):
    found = entry(cell(metric, [mean], intervals={metric: interval}), Figure.named(metric))
    assert f"{found.value} {found.margin}".strip() == shown
    assert not re.search(r"0\.(35|0000)", found.detail)


@pytest.mark.parametrize("baseline", [0, 1])
def test_losing_jobs_never_looks_fast_in_the_table(signed_in, finished, baseline):
    url = finished(SURVIVORS).get_absolute_url()
    page = signed_in.get(url, {"baseline": baseline, "sort": "latency_p95"})
    patient, quitter = rows(page)
    assert quitter["p95 latency"].startswith("1 s only 25% done")
    assert (patient, quitter)[baseline]["p95 latency"].endswith("not comparable")
    assert "leave out the jobs that were lost" in words(section(page, "matrix"))


def test_a_cell_that_is_slower_although_it_loses_jobs_is_worse(cell):
    lossy = cell("latency_p95", [20] * 3)
    lossy.metrics["lost"] = 5000
    assert change_of(lossy, Baseline(cell("latency_p95", [10] * 3)), Figure.named("latency_p95")).tone == "worse"


def test_each_row_says_how_many_runs_it_had_where_they_differ(signed_in, finished):
    experiment = finished(UNEVEN)
    few, many = (cell.replications for cell in experiment.cell_results())
    page = signed_in.get(experiment.get_absolute_url())
    assert few < many
    assert f"2 configurations × {few} to {many} runs" in words(page.text)
    assert [re.search(r"(\d+) runs", row["configuration"])[1] for row in rows(page)] == [str(few), str(many)]
    assert f"on the {few} runs that both had" in page.text
