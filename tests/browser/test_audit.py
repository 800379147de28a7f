from playwright.sync_api import expect

from tests.auditing.site_specs import NAME, SHOP
from tests.deployment.site import COMPILE_SECONDS


def test_a_result_is_audited_and_a_finding_is_replayed_and_exported(page, site):
    page.goto(f"/experiments/{site.submit(SHOP | {'replications': 2})}/")
    expect(page.locator("#verdict")).to_be_visible(timeout=COMPILE_SECONDS * 1000)
    page.get_by_role("button", name="Audit", exact=True).click()
    expect(page.locator("#verdict")).to_contain_text("It does not survive what it must")
    expect(page.locator("#findings").get_by_role("rowheader")).to_contain_text([f"An outage of {NAME}"])
    audit = page.url
    page.get_by_role("button", name="Replay beside the remedy").click()
    expect(page.locator("#player")).to_be_visible()
    page.goto(audit)
    page.locator("#recommended").get_by_role("link", name="Export to").click()
    expect(page.locator("pre")).to_contain_text("max_retries")
    page.goto(audit)
    page.get_by_label("Traffic, as a multiple").fill("6")
    page.get_by_role("button", name="Count the workers").click()
    expect(page.locator("#capacity")).to_contain_text("For 6 times the load, run 7 workers")
