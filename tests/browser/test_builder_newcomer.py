"""From the printed sign-in link to a shared verdict. The fixtures fail it on a console error or another host."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.deployment.site import COMPILE_SECONDS


@contextmanager
def workers_held(site):
    """New pieces do not fall due, so that even the quickest experiment is seen unfinished."""
    site.sql(
        "CREATE TRIGGER hold AFTER INSERT ON experiments_piece BEGIN "
        "UPDATE experiments_piece SET due_at = '9999-01-01' WHERE id = NEW.id; END"
    )
    try:
        yield
    finally:
        site.sql("DROP TRIGGER hold")
        site.sql("UPDATE experiments_piece SET due_at = '2000-01-01' WHERE due_at = '9999-01-01'")


def test_a_newcomer_builds_a_scenario_compares_policies_and_shares_the_verdict(page, site):
    page.context.clear_cookies()
    page.goto(re.search(r"http://\S+", site.run("link").stdout)[0])

    page.get_by_role("button", name="Tools").click()
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Scenarios").click()
    page.get_by_role("link", name="New scenario").click()
    page.get_by_label("Name", exact=True).first.fill("Our <b>webhooks</b>")
    page.get_by_label("Arrival rate").fill("30")
    expect(page.locator("[data-load]")).to_contain_text("Overloaded")
    page.get_by_label("Workers", exact=True).fill("12")
    expect(page.locator("[data-load]")).to_contain_text("Keeps up")
    page.get_by_role("button", name="Save and compare").click()

    expect(page.get_by_label("Arrival rate")).to_have_value("30")
    page.get_by_role("checkbox", name="LIFO").uncheck()
    expect(page.locator(".run-count")).to_contain_text("60 runs")
    with workers_held(site):
        page.get_by_role("button", name="Run the comparison").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Our <b>webhooks</b>")
        expect(page.get_by_role("progressbar")).to_be_visible()

    verdict = page.locator("#verdict")
    expect(verdict).to_contain_text(re.compile("(fifo|sjf)/"), timeout=COMPILE_SECONDS * 1000)
    expect(page.get_by_role("progressbar")).to_have_count(0)
    expect(page.locator("table.matrix").first.get_by_role("rowheader")).to_have_count(6)
    expect(page.locator("[data-plot][data-ready]").nth(3)).to_be_attached(timeout=30_000)
    finding = verdict.locator(".finding").first.inner_text()

    page.get_by_role("link", name="Share", exact=True).click()
    page.get_by_role("button", name="Create a link").click()
    link = page.get_by_label("Share link").input_value()
    page.context.clear_cookies()
    page.goto(link)
    expect(verdict).to_contain_text(finding)
    expect(page.locator("[data-plot][data-ready]").first).to_be_visible(timeout=30_000)
    expect(page.get_by_role("link", name="Change and run again")).to_have_count(0)
