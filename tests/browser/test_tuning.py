from playwright.sync_api import expect

from tests.deployment.site import COMPILE_SECONDS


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
    expect(page.locator("#verdict")).to_contain_text("The best cell found is", timeout=COMPILE_SECONDS * 1000)
    expect(page.locator("#pareto [data-plot][data-ready]")).to_be_visible(timeout=30_000)
    expect(page.locator("table.matrix").first.get_by_role("rowheader")).to_have_count(3)
