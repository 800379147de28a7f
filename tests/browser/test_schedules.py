import re

from playwright.sync_api import expect

from tests.schedules.scheduling import steady


def test_a_schedule_is_made_flags_a_regression_and_is_paused(page, site):
    saved = site.request("POST", "/api/scenarios", {"name": "Scheduled checkout", "spec": steady(10)}).json
    site.request("POST", "/api/policies", {"name": "Scheduled policy", "spec": {}})
    page.goto("/")
    page.get_by_role("link", name="Schedules", exact=True).click()
    page.get_by_role("link", name="New schedule").click()
    page.get_by_label("Name", exact=True).fill("Weekday checkout")
    page.get_by_label("Scenario", exact=True).select_option(label="Scheduled checkout")
    page.get_by_role("group", name="Policies").get_by_role("checkbox", name="Scheduled policy").check()
    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    page.get_by_label("Cron line").fill("0 25 * * *")
    expect(page.locator("#timing")).to_contain_text("Bad hour")
    page.get_by_label("Cron line").fill("15 7 * * mon-fri")
    expect(page.locator("#timing")).to_contain_text("At 07:15 on Monday through Friday")
    expect(page.locator("#timing li").first).to_contain_text("07:15 JST")
    page.get_by_role("button", name="Save and run").click()
    expect(page.locator("#status")).to_contain_text("Later runs are compared with this one", timeout=180_000)

    site.request("PUT", f"/api/scenarios/{saved['id']}", {"name": saved["name"], "spec": steady(15)})
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#status")).to_contain_text("rose from 10 s to 15 s", timeout=60_000)
    expect(page.locator("#speed [data-plot][data-ready]")).to_be_visible(timeout=30_000)
    expect(page.locator("[data-plot]").first.locator(".annotation")).to_have_count(1)
    page.get_by_label("Another metric").select_option("makespan")
    expect(page.locator("#chosen h3")).to_have_text(re.compile("makespan", re.I))

    page.goto("/")
    page.locator("#flagged").get_by_role("link", name="Weekday checkout").click()
    page.get_by_role("button", name="Accept as the baseline").click()
    expect(page.locator("#status")).to_contain_text("were accepted")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#times")).to_contain_text("None while it is paused")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No schedules yet")).to_be_visible()
