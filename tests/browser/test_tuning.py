from playwright.sync_api import expect

from tests.deployment.site import COMPILE_SECONDS
from tests.views.specs import FEWEST_WORKERS


def test_a_sweep_of_the_load_is_chosen_run_and_answered(page):
    page.goto("/sweep/")
    page.get_by_role("button", name="Remove this key to vary").click()
    page.get_by_role("button", name="Add a common setting").click()
    page.get_by_role("button", name="Load, as a multiple").click()
    expect(page.locator(".run-count")).to_contain_text("360 runs")
    page.get_by_label("Steps").fill("8")
    expect(page.locator(".run-count")).to_contain_text("80 runs")
    expect(page.locator("[data-takes]")).to_contain_text("It should take")
    page.get_by_role("button", name="Run the sweep").click()
    answer = "This set-up holds up to today's load"
    expect(page.locator("#verdict")).to_contain_text(answer, timeout=COMPILE_SECONDS * 1000)


def test_tuning_ends_in_a_best_cell_and_a_pareto_chart(page):
    page.goto("/tune/")
    page.get_by_label("Budget", exact=True).first.fill("150")
    expect(page.locator(".run-count")).to_contain_text("Up to 150 runs")
    page.get_by_role("button", name="Start tuning").click()
    expect(page.locator("#verdict")).to_contain_text("The best configuration found is", timeout=COMPILE_SECONDS * 1000)
    expect(page.locator("#pareto [data-plot][data-ready]")).to_be_visible(timeout=30_000)
    expect(page.locator("table.matrix").first.get_by_role("rowheader")).to_have_count(4)  # With today.


def test_a_trace_is_given_an_outage_and_tuned_to_celerys_settings(page):
    jobs = "at,duration,type\n" + "".join(f"{at / 2},0.8,{'mail' if at % 3 else 'charge'}\n" for at in range(7200))
    page.goto("/")
    page.get_by_role("link", name="Upload files").click()
    page.get_by_label("Files", exact=True).set_input_files(
        {"name": "hour.csv", "mimeType": "text/csv", "buffer": jobs.encode()}
    )
    expect(page.locator("#findings")).to_contain_text("7,200")
    page.locator("summary", has_text="Typed figures").click()
    page.get_by_label("System", exact=True).select_option("celery")
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("link", name="Compare policies on it").click()
    page.locator("#step-scenario .step-edit").click()
    page.get_by_role("button", name="Add incident").click()
    page.get_by_label("At", exact=True).locator("visible=true").fill("15m")
    page.get_by_label("Lasts", exact=True).locator("visible=true").fill("10m")
    page.get_by_role("button", name="Have them all call").click()
    expect(page.get_by_text("calls api.")).to_have_count(2)
    page.get_by_role("button", name="Tune Which").click()
    page.get_by_role("button", name="Start tuning").click()
    expect(page.locator("#verdict")).to_contain_text("The best configuration found is", timeout=COMPILE_SECONDS * 1000)
    page.get_by_role("link", name="Export the").click()
    expect(page.locator("pre")).to_contain_text("max_retries")


def test_a_tunings_best_configuration_is_run_alone(page, site):
    tuning = site.request("POST", "/api/experiments?tune=true", FEWEST_WORKERS).json["id"]
    site.ended(tuning)
    page.goto(f"/experiments/{tuning}/")

    page.get_by_role("button", name="Run it alone").click()

    expect(page.get_by_role("heading", name="Workers: one configuration")).to_be_visible()
    alone = site.ended(page.url.split("/")[-2])
    assert not alone["is_tuning"]
    [cell] = alone["result"]["cells"]
    assert (cell["values"], cell["metrics"]["latency_max"]) == ({"scenario.pools.0.workers": 4}, 3)
