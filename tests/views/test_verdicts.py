"""The verdict's panel: its label, its requirements, and what it offers to do next."""

import html
import re

import pytest

from tests.helpers import run_waiting_pieces
from tests.views.specs import FEWEST_WORKERS, FLAKY, TRADE_OFF, overview, rows, section, words

# Twenty minutes of 1 s jobs, and one stall of 30 s: 2.5% of all the jobs wait, but 10% of those in its window.
STALL = {
    "replications": 2,
    "require": ["latency_p95 < 5s"],
    "scenario": {
        "duration": "20m",
        "job_types": [{"every": 1, "duration": 1}],
        "pools": [{"workers": 50}],
        "incidents": [{"kind": "stall", "at": 400, "duration": 30}],
    },
}


def verdict(page):
    return words(section(page, "verdict"))


@pytest.mark.parametrize("side", ["today", "capped"])
def test_a_trade_off_offers_the_requirement_that_chooses_each_side(signed_in, finished, side):
    url = finished(TRADE_OFF).get_absolute_url()
    page = signed_in.get(url)
    assert "Verdict Trade-off It is a trade-off" in verdict(page)
    assert all("trade-off" in row["configuration"] for row in rows(page))
    assert "Get more runs" not in page.text
    requirement = html.unescape(re.search(rf'name="require" value="([^"]+)">Choose {side}:', page.text)[1])

    settled = signed_in.post(url + "rerun/", {"require": requirement}).url
    run_waiting_pieces()

    page = signed_in.get(settled)
    assert re.search(f"Clear winner (Use|Keep) {side}", verdict(page))
    assert f"✓ met {requirement}" in verdict(page)


def test_the_job_type_that_the_verdict_is_about_comes_first(signed_in, finished):
    mail, today, capped, imports, *_ = rows(signed_in.get(finished(TRADE_OFF).get_absolute_url()), "by-type")
    assert (mail["configuration"], imports["configuration"]) == ("mail", "import")
    assert (today["p95 latency"], capped["p95 latency"]) == ("20 s", "1 s −19 s")


def test_cases_that_are_trade_offs_are_counted_as_such(signed_in, finished):
    page = signed_in.get(finished(TRADE_OFF | {"vary": {"scenario.seed": [1, 2]}}).get_absolute_url())
    assert "Of 2 cases, it is a trade-off in 2." in verdict(page)


def test_an_undecided_requirement_is_neither_met_nor_missed(signed_in, finished):
    spec = {"replications": 3, "scenario": FLAKY}
    mean = finished(spec).cell_results()[0].metrics["latency_p95"]
    page = signed_in.get(finished(spec | {"require": [f"latency_p95 < {mean:.3f}"]}).get_absolute_url())
    assert re.search(r"Verdict Undecided .* \? undecided latency_p95 < \S+ \(between .* Get more", verdict(page))
    assert rows(page)[0]["configuration"] == "default undecided"


def test_a_limit_of_zero_says_what_it_rests_on(signed_in, finished):
    spec = {
        "replications": 3,
        "require": ["lost <= 0"],
        "scenario": FLAKY,
        "policies": [{"retry": {"max_attempts": 30}}],
    }
    assert "✓ met lost <= 0 (none in 600 jobs)" in verdict(signed_in.get(finished(spec).get_absolute_url()))


def test_a_bad_stretch_never_gets_a_green_tick(signed_in, finished):
    url = finished(STALL).get_absolute_url()
    for part in ("", "?columns=requirements", "cells/0/", "report.html"):
        text = words(signed_in.get(url + part).text)
        assert re.search(r"! met only overall latency_p95 < 5s \(1 s, but 1\d(\.\d)? s in the worst 5 min\)", text)
        assert "✓ met" not in text
    row = rows(signed_in.get(url))[0]
    assert (row["configuration"], row["p95 latency"]) == ("default bad stretch", "1 s")
    assert "p95 latency in the worst 5 min" in row


def test_a_sweep_whose_calm_hides_a_bad_stretch_charts_the_worst_window(signed_in, finished):
    url = finished(STALL | {"vary": {"scenario.incidents.0.duration": [1, 2, 30, 200]}}).get_absolute_url()
    figure = overview(signed_in.get(url))
    assert figure["layout"]["yaxis"]["title"]["text"] == "p95 latency in the worst 5 min"
    assert figure["data"][1]["marker"]["symbol"] == ["circle", "circle", "circle-open-dot", "circle-open"]
    assert "=200)" in rows(signed_in.get(url, {"sort": "-latency_p95 in worst 300s"}))[0]["configuration"]


def test_a_sweeps_sentence_links_to_its_cell_and_its_export(signed_in, finished):
    url = finished(FEWEST_WORKERS).get_absolute_url()
    sentence = re.search(r'<p class="finding">4 workers is the fewest.*?</p>', signed_in.get(url).text)[0]
    cell, export = re.findall(r'href="([^"]+)"', sentence)
    assert cell == f"{url}cells/3/"
    assert signed_in.get(export).context["name"] == "default (workers=4)"


def test_the_objective_that_is_shown_is_the_one_that_the_verdict_went_by(signed_in, finished):
    url = finished(FEWEST_WORKERS).get_absolute_url()
    assert "objective mean workers" in words(section(signed_in.get(url), "matrix"))
    assert "The objective is workers_mean" in words(signed_in.get(url + "setup/").text)


@pytest.mark.parametrize("spec", [TRADE_OFF, FEWEST_WORKERS], ids=["trade-off", "sweep"])
def test_a_shared_verdict_can_be_copied_and_leads_nowhere_private(client, finished, user, spec):
    url = finished(spec).share_links.create(author=user).get_absolute_url()
    panel = section(client.get(url), "verdict")
    assert f'data-copy-text="{url}result.md"' in panel
    assert "/experiments/" not in panel
