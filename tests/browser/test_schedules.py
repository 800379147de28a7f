import re

from playwright.sync_api import expect

from tests.deployment.services import wait_for
from tests.schedules.production import recording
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


def test_a_worker_flags_an_imported_model_that_drifts_and_clears_it(page, site):
    def upload(**day):
        added = site.request("POST", "/api/traces?name=drifting", recording(reports=3, **day).decode()).json["id"]
        wait_for(lambda: site.request("GET", f"/api/traces/{added}").status == 200, 180)
        return added

    first = upload()
    for noun, name in ("scenarios", "Drifting shop"), ("policies", "Drifting shop, today"):
        page.goto(f"/{noun}/new/?replay={first}")
        page.get_by_label("Name", exact=True).first.fill(name)
        page.get_by_role("button", name="Save", exact=True).click()
        page.wait_for_url(f"**/{noun}/")
    upload(seed=2, outage=90, slots=2)
    page.goto("/schedules/new/")
    page.get_by_label("Name", exact=True).fill("Shop every night")
    page.get_by_label("Scenario", exact=True).select_option(label="Drifting shop")
    page.get_by_label("Trace", exact=True).select_option("drifting")
    page.get_by_role("group", name="Policies").get_by_role("checkbox", name="Drifting shop, today").check()
    page.get_by_label("Replications").fill("3")
    page.get_by_role("button", name="Save and run").click()
    expect(page.locator("#drift")).to_contain_text("2 slots in production", timeout=180_000)

    upload(seed=3, outage=None)
    page.get_by_role("button", name="Run now").click()

    expect(page.locator("#drift")).to_contain_text("matches the upload", timeout=60_000)
    schedule = page.url
    page.get_by_role("link", name="See the full result").click()
    page.wait_for_url("**/experiments/**")
    run = site.request("GET", f"/api/experiments/{page.url.rstrip('/').rpartition('/')[2]}/result").json
    # The first outage is known for the recording's only if the form saved it as the import wrote it.
    assert run["cells"][0]["metrics"]["lost"] == 0
    page.goto(schedule)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No schedules yet")).to_be_visible()
