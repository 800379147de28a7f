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
