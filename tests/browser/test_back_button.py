"""Going back to a form that was sent. Browsers keep the page alive for that, which Playwright usually turns off."""

import pytest
from playwright.sync_api import expect

from tests.helpers import SMALL


@pytest.fixture(scope="module")
def keeping_browser(browser_type, browser_type_launch_args):
    browser = browser_type.launch(**browser_type_launch_args, ignore_default_args=["--disable-back-forward-cache"])
    yield browser
    browser.close()


@pytest.fixture(params=["keeping_browser", "browser"])
def tab(request, browser_context_args):
    with request.getfixturevalue(request.param).new_context(**browser_context_args) as context:
        yield context.new_page()


@pytest.mark.parametrize("thing", ["notes", "scenario"])
def test_an_edit_is_saved_then_gone_back_to_and_saved_again(tab, site, thing):
    if thing == "notes":
        url = f"/experiments/{site.submit(SMALL)}/notes/"
    else:
        saved = site.request("POST", "/api/scenarios", {"name": "To edit", "spec": SMALL["scenario"]})
        url = f"/scenarios/{saved.json['id']}/"
    name, save = tab.get_by_label("Name", exact=True).first, tab.get_by_role("button", name="Save", exact=True)
    tab.goto(url)
    name.fill("First name")
    tab.evaluate("sent = true")
    save.click()
    expect(save).to_have_count(0)

    tab.evaluate("history.back()")
    tab.wait_for_function(
        "url => location.pathname === url && !window.sent && document.readyState === 'complete'", arg=url
    )
    expect(name).to_have_value("First name")
    name.fill("Second name")
    save.click()

    expect(tab.get_by_role("heading", name="Second name").first).to_be_visible()
    expect(save).to_have_count(0)


def go_back(tab, path):
    tab.evaluate("history.back()")
    tab.wait_for_function("path => location.href.includes(path) && document.readyState === 'complete'", arg=path)


def test_the_replays_selectors_name_the_run_that_is_shown(tab, site):
    experiment = site.submit(SMALL)
    site.ended(experiment)
    tab.goto(f"/experiments/{experiment}/replay/?cell=0&t=1")
    expect(tab.locator("#player")).to_be_visible()
    tab.locator("#cell").select_option("1")
    expect(tab.locator(".run h2 a")).to_have_text("sjf")

    go_back(tab, "cell=0")

    expect(tab.locator(".run h2 a")).to_have_text("fifo")
    expect(tab.locator("#cell")).to_have_value("0", timeout=3000)


def test_an_incidents_fields_are_those_of_its_kind(tab, site):
    url = site.request("POST", "/api/sandboxes", {}).json["url"]
    tab.goto(url)
    tab.get_by_label("Kind of incident").select_option("surge")
    tab.goto("/history/")

    go_back(tab, url)

    tab.wait_for_selector("replay-viewer[data-time]")
    kind = tab.get_by_label("Kind of incident").input_value()
    assert tab.locator("[data-incident]:visible").get_attribute("data-incident") == kind
