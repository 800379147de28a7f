import plotly.graph_objects as go
import pytest

import engine
from engine.planning.grid import Grid
from tests.views.specs import (
    FEWEST_WORKERS,
    MARKED_UP,
    MATRIX,
    ONE_RETRY,
    SURVIVORS,
    WORKERS,
    figures,
    overview,
    section,
    stop_after,
    titled,
    words,
)

TWO_NUMBERS = WORKERS | {"vary": WORKERS["vary"] | {"scenario.pools.0.concurrency": [2, 1]}}
MANY_TILES = WORKERS | {
    "vary": {"scenario.pools.0.workers": {"from": 1, "to": 12, "steps": 12}, "scenario.pools.0.concurrency": [1, 2]}
}
WIDE = ONE_RETRY | {"require": ["latency_p95 < 1h"], "vary": {"policy.retry.base": ["1s", "1m", "2d"]}}
NOTHING_DONE = ONE_RETRY | {"vary": {"policy.retry.max_attempts": [1], "policy.order": ["fifo", "lifo"]}}
NO_JOBS = {
    "replications": 2,
    "scenario": {"duration": 1, "job_types": [{"rate": 1e-6}]},
    "vary": {"policy.timeout": [1, 2]},
}


@pytest.mark.parametrize(
    "spec", [MATRIX, ONE_RETRY, WORKERS, TWO_NUMBERS, MANY_TILES, WIDE, MARKED_UP, NOTHING_DONE, NO_JOBS, SURVIVORS]
)
def test_every_chart_is_valid_plotly_and_has_a_table(signed_in, finished, spec):
    url = finished(spec).get_absolute_url()
    for path in (url, url + "?metric=utilization&series=lost", url + "cells/1/"):
        page = signed_in.get(path).text
        assert len(figures(page)) == page.count('class="chart-table"') >= 2
        for figure in figures(page):
            go.Figure(figure["data"], figure["layout"])


def test_grid_places_every_cell_as_the_engine_does():
    vary = {"scenario.pools.0.workers": [3, 1], "policy.timeout": [5, "1m", None], "scenario.seed": [1, 2]}
    experiment = engine.parse(engine.Experiment, MATRIX | {"vary": vary})
    grid, cells = Grid(experiment), engine.plan(experiment).cells
    cases = list({str(cell.case_values): None for cell in cells})
    assert grid.size == len(cells)
    for index, cell in enumerate(cells):
        assert (grid.policy_of(index).name, grid.values_of(index)) == (cell.setup.policy.name, cell.values)
        assert grid.case_of(index) == cases.index(str(cell.case_values))
        assert index in grid.cells_of(grid.case_of(index))


def test_matrix_is_a_heatmap_of_ordering_by_backoff(signed_in, finished):
    experiment = finished(MATRIX)
    figure = overview(signed_in.get(experiment.get_absolute_url(), {"metric": "retries"}))
    retries = {cell.name: cell.metrics["retries"] for cell in experiment.cell_results()}
    across, down = (figure["layout"][axis]["ticktext"] for axis in ("xaxis", "yaxis"))
    assert (across, down) == (["fixed", "exp", "eqj"], ["fifo", "lifo"])
    assert figure["data"][0]["z"] == [[retries[f"{order}/{backoff}"] for backoff in across] for order in down]
    assert figure["data"][0]["customdata"] == [[0, 1, 2], [3, 4, 5]]


def test_one_number_draws_a_line_that_marks_where_requirements_are_met(signed_in, finished):
    experiment = finished(FEWEST_WORKERS)
    page = signed_in.get(experiment.get_absolute_url())
    band, line = overview(page)["data"]
    assert (line["x"], line["y"]) == ([1, 2, 3, 4, 5, 6], [12, 6, 4, 3, 3, 2])
    assert band["y"] == line["y"] + line["y"][::-1]
    assert line["marker"]["symbol"] == ["circle-open"] * 3 + ["circle"] * 3
    assert overview(page)["link"] == f"{experiment.get_absolute_url()}cells/"
    assert "4 workers is the fewest that keeps" in words(section(page, "verdict"))


@pytest.mark.parametrize(
    ("require", "answer"),
    [
        (["latency_max < 1"], "Nothing from 1 to 6 workers keeps max latency under 1 s."),
        (["latency_max > 5"], "2 workers is the highest value tried that keeps max latency over 5 s; 3 does not."),
        (["latency_max < 5", "latency_max > 3"], "only with workers at 3."),
        (["lost < 1"], "Every value tried, from 1 to 6 workers, keeps jobs lost under 1."),
    ],
)
def test_a_sweep_is_answered_in_words(signed_in, finished, require, answer):
    page = signed_in.get(finished(WORKERS | {"require": require}).get_absolute_url())
    assert answer in words(section(page, "verdict"))


def test_a_sweep_fills_in_as_cells_finish(signed_in, finished):
    experiment = finished(WORKERS)
    stop_after(experiment, 2, "running")
    assert overview(signed_in.get(experiment.get_absolute_url()))["data"][1]["y"] == [12, 6, None, None, None, None]


def test_two_numbers_draw_a_heatmap_in_ascending_order(signed_in, finished):
    tiles = overview(signed_in.get(finished(TWO_NUMBERS).get_absolute_url()))["data"][0]
    assert tiles["z"] == [[12, 6, 4, 3, 3, 2], [6, 3, 2, 2, 2, 1]]
    assert [text.split("<br>")[-1] for text in tiles["text"][1]] == ["✕ misses", *["✓ meets"] * 4, "★ winner"]


def test_a_large_heatmap_dots_the_cells_that_meet_requirements(signed_in, finished):
    dots = overview(signed_in.get(finished(MANY_TILES).get_absolute_url()))["data"][1]
    met = {(x + 1, y + 1) for x, y in zip(dots["x"], dots["y"], strict=True)}
    assert met == {(workers, slots) for workers in range(1, 13) for slots in (1, 2) if workers * slots >= 4}


ATTEMPTS = {"policy.retry.max_attempts": [1, 2]}
LOSSY = SURVIVORS | {"policies": [{"retry": {"base": 8}}]}


def test_the_bar_of_a_cell_that_loses_jobs_is_the_longest(signed_in, finished):
    figure = overview(signed_in.get(finished(SURVIVORS).get_absolute_url()))
    done, endless = figure["data"]
    assert (done["x"], endless["text"]) == ([1, 10], ["75% never done →", ""])
    assert done["x"][0] + endless["x"][0] == figure["layout"]["xaxis"]["range"][1] > done["x"][1]


def test_a_point_that_loses_jobs_is_kept_off_its_line(signed_in, finished):
    figure = overview(signed_in.get(finished(LOSSY | {"vary": ATTEMPTS}).get_absolute_url()))
    go.Figure(figure["data"], figure["layout"])
    _, line, apart = figure["data"]
    assert (line["y"], apart["y"], apart["text"], apart["customdata"]) == ([None, 10], [1], ["75% never done"], [0])


def test_a_tile_that_loses_jobs_is_kept_off_the_scale(signed_in, finished):
    url = finished(LOSSY | {"vary": ATTEMPTS | {"policy.timeout": list(range(2, 12))}}).get_absolute_url()
    figure = overview(signed_in.get(url))
    go.Figure(figure["data"], figure["layout"])
    shaded, red, dots = figure["data"]
    assert (shaded["z"], shaded["zmin"]) == ([[None] * 10, [10] * 10], 10)
    assert (red["z"], dots["y"]) == ([[1] * 10, [None] * 10], [1] * 10)
    assert len(overview(signed_in.get(url, {"metric": "retries"}))["data"]) == 2


def test_cells_that_all_lose_as_many_are_still_compared(signed_in, finished):
    policies = [{"name": order, "order": order, "retry": {"max_attempts": 1}} for order in ("fifo", "lifo")]
    assert len(overview(signed_in.get(finished(SURVIVORS | {"policies": policies}).get_absolute_url()))["data"]) == 1


def test_the_latency_distribution_levels_off_at_the_share_done(signed_in, finished):
    figure, table = titled(signed_in.get(finished(SURVIVORS).get_absolute_url()).text, "Latency distribution")
    quitter, patient = figure["data"]
    assert quitter["y"][-2:] == [0.75, 0.75]
    assert quitter["x"][-1] > patient["x"][-1]
    assert table[0][3:] == [*["never"] * 6, "25%"]
    assert "never" not in table[1]


def test_the_pareto_front_has_no_cell_that_is_fast_by_losing_jobs(signed_in, finished):
    page = signed_in.get(finished(LOSSY | {"vary": ATTEMPTS, "require": ["lost <= 0"]}, tune=True).get_absolute_url())
    figure, table = titled(page.text, "The configurations tried, by p95 latency and jobs lost")
    others, front, _ = figure["data"]
    assert (others["x"], others["marker"]["symbol"], front["x"]) == ([1], ["triangle-up-open"], [10])
    assert "leaves out lost jobs" in table[1][-1]


def test_lost_jobs_are_split_by_cause(signed_in, finished):
    trace = [{"at": 0, "duration": 1, "failures": 1}] * 2 + [{"at": 0, "duration": 9}]
    policies = [{"name": "hasty", "timeout": 2, "retry": {"max_attempts": 1}}, {"name": "patient"}]
    url = finished({"replications": 1, "scenario": {"trace": trace}, "policies": policies}).get_absolute_url()
    for part, expected in (("", [["hasty", "2", "1"], ["patient", "0", "0"]]), ("cells/0/", [["hasty", "2", "1"]])):
        figure, table = titled(signed_in.get(url + part).text, "Why jobs were lost")
        assert ([trace["name"] for trace in figure["data"]], table) == (["errors", "timeouts"], expected)
    assert "Why jobs were lost" not in signed_in.get(url + "cells/1/").text


def test_a_cells_page_says_where_the_time_went(signed_in, finished):
    page = signed_in.get(finished(SURVIVORS).get_absolute_url() + "cells/1/").text
    parts = {trace["name"]: trace["x"][0] for trace in titled(page, "Where the time went")[0]["data"]}
    assert parts == pytest.approx({"in backoff": 6, "running": 1.75}, rel=0.2)


def test_a_third_thing_that_varies_is_chosen_in_the_url(signed_in, finished):
    url = finished(TWO_NUMBERS | {"policies": [{"name": "a"}, {"name": "b", "timeout": 0.5}]}).get_absolute_url()
    assert overview(signed_in.get(url, {"at0": 0}))["data"][0]["z"][0][0] == 12
    assert overview(signed_in.get(url, {"at0": 1}))["data"][0]["z"][0][0] is None


def test_a_cell_keeps_its_colour_in_every_chart_and_order(signed_in, finished):
    url = finished(MATRIX).get_absolute_url()
    colours = {
        (trace["name"], (trace.get("line") or trace["marker"])["color"])
        for path in (url, url + "?sort=-latency_p95&baseline=4", url + "cells/2/")
        for figure in figures(signed_in.get(path).text)
        for trace in figure["data"]
        if "/" in trace.get("name", "")
    }
    assert len(colours) == len({colour for _, colour in colours}) == 6


def test_only_incidents_that_every_drawn_cell_met_are_shaded(signed_in, finished):
    scenario = WORKERS["scenario"] | {"incidents": [{"kind": "stall", "at": 1, "duration": 2}]}
    url = finished({"scenario": scenario, "vary": {"scenario.incidents.0.duration": [4, 5]}}).get_absolute_url()

    def shaded(query):
        backlog = titled(signed_in.get(url, query).text, "Backlog over time")[0]
        return [(shape["x0"], shape["x1"]) for shape in backlog["layout"]["shapes"]]

    assert shaded({}) == []
    assert shaded({"case": 1}) == [(1, 6)]


def test_the_time_axis_runs_on_while_many_jobs_wait_for_a_retry(signed_in, finished):
    trace = [{"at": 0, "duration": 0.01, "failures": 1}] * 100
    experiment = finished({"scenario": {"trace": trace}, "policies": [{"retry": {"base": 150}}]})
    assert (
        titled(signed_in.get(experiment.get_absolute_url()).text, "Backlog over time")[0]["layout"]["xaxis"]["range"][1]
        >= 150
    )


def test_bars_name_the_jobs_lost_beside_each_figure(signed_in, finished):
    labels = overview(signed_in.get(finished(ONE_RETRY).get_absolute_url()))["layout"]["yaxis"]["ticktext"]
    assert labels == ["<b>patient</b><br>10 s", "<b>eager</b><br>4 s", "<b>quitter</b><br>–, 100% lost"]


def test_a_retry_that_is_days_away_does_not_squash_the_time_axis(signed_in, finished):
    trace = [{"at": second, "duration": 1, "failures": int(second == 0)} for second in range(100)]
    page = signed_in.get(
        finished({"scenario": {"trace": trace}, "policies": [{"retry": {"base": "1d"}}]}).get_absolute_url()
    )
    axis = titled(page.text, "Backlog over time")[0]["layout"]["xaxis"]
    assert axis["ticksuffix"] == " s"
    assert 100 <= axis["range"][1] <= 110
    assert "A few jobs go on until" in page.text
