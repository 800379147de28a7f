import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_replay import finished_at

OUTAGE = {
    "replications": 2,
    "scenario": {
        "duration": "10m",
        "job_types": [{"rate": 2, "duration": 1, "fail_rate": 0.05, "dependency": "api"}],
        "dependencies": [{"name": "api"}],
        "pools": [{"workers": 8}],
        "incidents": [{"kind": "outage", "at": "4m", "duration": "1m"}],
    },
    "policies": [
        {"name": "<b>hasty</b>", "retry": {"max_attempts": 3, "jitter": "full"}},
        {"name": "as <b>hasty</b>", "retry": {"max_attempts": 3, "jitter": "full"}},
        {"name": "patient", "retry": {"max_attempts": 20}},
    ],
}
# The colours of the chart's solid pixels.
PAINTED = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const seen = new Set();
    for (let at = 0; at < data.length; at += 4) seen.add(`rgb(${data.slice(at, at + 3).join(", ")})`);
    return [...seen];
}"""
KEYS = "keys => keys.map(key => getComputedStyle(key, '::before').backgroundColor)"


@pytest.fixture(scope="module")
def outage(site):
    return finished_at(site, OUTAGE)


def test_see_why_opens_paused_just_before_the_outage(page, outage):
    page.goto(outage)
    page.get_by_role("link", name="See why").click()
    sentence = "The runs part here: as the outage begins, “as <b>hasty</b>” starts to lose more jobs than “patient”"
    expect(page.locator("#parting")).to_contain_text(sentence)
    expect(page.locator("#clock")).to_have_text("3:59.999")
    expect(page.locator("#play")).to_have_text("Play")
    expect(page.locator("#backlogs b")).to_have_text(["patient", "as <b>hasty</b>"])

    page.locator("#scrubber").fill("0")
    expect(page).to_have_url(re.compile("t=0$"))
    page.reload()
    expect(page.locator("#clock")).to_have_text("0:00.000")
    page.get_by_role("button", name="Go to 4:00.000").click()
    expect(page.locator("#clock")).to_have_text("3:59.999")


def test_other_runs_part_at_their_own_moment_or_never(page, outage):
    page.goto(f"{outage}replay/?cell=0&beside=2&t=7")
    expect(page.locator("#clock")).to_have_text("0:07.000")
    expect(page.locator("#parting")).to_be_hidden()
    page.get_by_role("link", name="Find where they part").click()
    expect(page.locator("#clock")).to_have_text("3:59.999")

    page.locator("#beside").select_option("as <b>hasty</b>")
    expect(page.locator("#parting span")).to_have_text("The runs never part: all their figures are the same.")
    expect(page.locator("#parting button")).to_be_hidden()
    expect(page.locator("#clock")).to_have_text("0:00.000")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_each_run_has_its_colour_in_the_results(page, outage, theme):
    page.emulate_media(color_scheme=theme)
    page.goto(outage)
    swatches = [page.locator("#matrix tr", has_text=name).locator(".swatch") for name in ("patient", "as <b>hasty</b>")]
    colours = [each.evaluate("swatch => getComputedStyle(swatch).backgroundColor") for each in swatches]

    page.goto(f"{outage}replay/?cell=2&beside=1&t=0")
    expect(page.locator("#clock")).to_have_text("0:00.000")

    assert page.locator("[data-key=run]").evaluate_all(KEYS) == colours * 2
    assert set(colours) <= set(page.locator("#backlog").evaluate(PAINTED))


def test_long_names_of_one_colour_are_told_apart_on_a_phone(page, site):
    policies = [{"name": f"{number} {'long ' * 15}".strip()} for number in range(13)]
    scenario = {"jobs": 20, "job_types": [{"rate": 1}]}
    url = finished_at(site, {"replications": 1, "scenario": scenario, "policies": policies})
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{url}replay/?cell=0&beside=12&why=1")
    keys = page.locator("#backlogs > span")
    expect(keys.last).to_contain_text("backlog")
    dashes = keys.evaluate_all("keys => keys.map(key => getComputedStyle(key, '::before').backgroundImage !== 'none')")
    assert dashes == [False, True]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_large_run_moves_on_to_the_exact_moment(page, site):
    # So many slots make it a worker's. The last job's first attempt fails at 5,001 s.
    trace = [{"at": 0, "duration": 1}, {"at": 5000, "duration": 1, "failures": 1}]
    scenario = {"trace": trace, "pools": [{"workers": 6000}]}
    url = finished_at(site, {"replications": 1, "scenario": scenario, "vary": {"policy.retry.max_attempts": [1, 2]}})
    with page.expect_response(lambda response: "exact=1" in response.url and response.status == 200):
        page.goto(f"{url}replay/?cell=0&beside=1&why=1")
    expect(page.locator("#clock")).to_have_text(re.compile(r"1:23:20\.[789]"))
