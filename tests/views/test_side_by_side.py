import pytest

from experiments.models import Experiment
from experiments.results.differences import differences
from tests.views.specs import FLAKY, MATRIX, ONE_RETRY, SURVIVORS, rows, words

URL = "/history/side-by-side/"


def beside(client, *experiments):
    return client.get(URL, {"id": [each.pk for each in experiments]}, follow=True)


def test_it_shows_what_differs_and_what_that_changed(signed_in, finished):
    older = finished(ONE_RETRY)
    newer = finished(
        ONE_RETRY | {"policies": [{"name": "eager", "retry": {"base": "3s"}}, *ONE_RETRY["policies"][::2]]}
    )
    page = beside(signed_in, newer, older)
    assert rows(page, "differences") == [{"setting": "policies.eager.retry.base", "A": "2 s", "B": "3 s"}]
    assert {"metric": "p95 latency", "A": "4 s", "B": "5 s", "difference": "+25%"} in rows(page, "metrics")
    assert [row["configuration"] for row in rows(page, "common")] == ["patient", "eager", "quitter"]
    assert 'id="paired"' in page.text


def test_a_policy_that_only_one_has_is_one_difference(signed_in, submitted):
    page = beside(signed_in, submitted(ONE_RETRY), submitted(ONE_RETRY | {"policies": ONE_RETRY["policies"][1:]}))
    assert rows(page, "differences") == [{"setting": "policies.patient", "A": "present", "B": "–"}]
    assert "once each has a finished configuration" in page.text


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"scenario": FLAKY | {"seed": 2}}, "the seeds differ"),
        ({"replications": 3, "scenario": FLAKY | {"jobs": 300}}, "their scenarios differ"),
        ({"scenario": FLAKY | {"jobs": 300}}, "they met different jobs"),
    ],
)
def test_unpaired_experiments_get_a_warning_and_no_claims(signed_in, finished, change, reason):
    page = beside(signed_in, finished(MATRIX), finished(MATRIX | change))
    assert f"Not paired: {reason}." in words(page.text)
    assert "change better" not in page.text
    assert "change worse" not in page.text


def test_other_numbers_of_replications_are_paired_on_those_that_both_had(signed_in, finished):
    fewer, more = finished(MATRIX), finished(MATRIX | {"replications": 7})
    page = signed_in.get(URL, {"a": fewer.pk, "b": more.pk, "cell_a": 0, "cell_b": 0})
    assert "it goes by those that both had" in words(page.text)
    assert {row["difference"].split()[0] for row in rows(page, "metrics")} == {"same"}
    assert "4 shared runs: " in next(row for row in rows(page, "metrics") if "p95" in row["metric"])["difference"]


def test_a_tunings_finalists_are_not_paired_with_other_runs(signed_in, finished):
    spec = {"replications": 4, "scenario": FLAKY, "vary": {"policy.timeout": [50, 60]}}
    page = beside(signed_in, finished(spec), finished(spec, tune=True))
    assert "Not paired: a tuning's finalists have runs of their own." in words(page.text)


def test_losing_more_jobs_is_not_a_gain_in_latency(signed_in, finished):
    quitter, patient = (finished(SURVIVORS | {"policies": [policy]}) for policy in SURVIVORS["policies"])
    row = next(row for row in rows(beside(signed_in, quitter, patient), "metrics") if row["metric"] == "p95 latency")
    assert (row["A"], row["difference"]) == ("1 s only 25% done", "not comparable")


def test_another_engine_is_unpaired(signed_in, finished):
    older, newer = finished(ONE_RETRY), finished(ONE_RETRY)
    Experiment.objects.filter(pk=older.pk).update(engine_version="0")
    assert "Not paired: the engine versions differ." in words(beside(signed_in, older, newer).text)


def test_more_workers_on_the_same_jobs_is_paired(signed_in, finished):
    page = beside(signed_in, finished(MATRIX), finished(MATRIX | {"scenario": FLAKY | {"pools": [{"workers": 3}]}}))
    assert 'id="paired"' in page.text
    assert "change better" in page.text


def test_anything_but_two_experiments_goes_back_to_the_history(signed_in, submitted):
    one = submitted(ONE_RETRY).pk
    for query in ({}, {"id": [one]}, {"id": [one, one]}, {"id": [one, "x"]}, {"a": one, "b": "x"}):
        assert "Tick exactly two" in signed_in.get(URL, query, follow=True).text


def test_the_order_of_rows_is_a_difference():
    pools = [{"name": "fast"}, {"name": "slow"}]
    assert differences([{"pools": pools}, {"pools": pools[::-1]}]).rows == [
        ("pools (order)", ["fast, slow", "slow, fast"])
    ]


def test_policies_with_other_names_still_show_how_they_differ(signed_in, finished):
    older, newer = (finished(ONE_RETRY | {"policies": [policy]}) for policy in ONE_RETRY["policies"][:2])

    assert rows(beside(signed_in, older, newer), "differences") == [
        {"setting": "policies.(patient → eager).retry.base", "A": "8 s", "B": "2 s"}
    ]


def test_the_two_chosen_configurations_show_how_they_differ(signed_in, finished):
    a, b = finished(ONE_RETRY), finished(ONE_RETRY | {"vary": {"scenario.pools.0.workers": [3, 5]}})

    page = signed_in.get(URL, {"a": a.pk, "b": b.pk, "cell_a": 0, "cell_b": 3})

    assert rows(page, "cell-differences") == [
        {"setting": "policy.retry.base", "A": "8 s", "B": "2 s"},
        {"setting": "scenario.pools.workers.workers", "A": "1", "B": "5"},
    ]


def test_a_difference_in_recovery_is_that_of_the_figures_beside_it(signed_in, finished):
    scenario = {
        "duration": 400,
        "job_types": [{"rate": 9, "duration": {"dist": "exponential", "mean": 1}}],
        "incidents": [{"kind": "stall", "at": 100, "duration": 40}],
    }
    a, b = (finished({"replications": 20, "scenario": scenario | {"pools": [{"workers": n}]}}) for n in (10, 11))
    before, after = (each.cell_results()[0] for each in (a, b))

    row = next(row for row in rows(beside(signed_in, a, b), "metrics") if row["metric"].startswith("recovery"))

    assert before.nulls["recovery"] > after.nulls.get("recovery", 0)
    assert "leaves out" in row["A"]
    assert row["difference"] == f"−{1 - after.metrics['recovery'] / before.metrics['recovery']:.0%}"
