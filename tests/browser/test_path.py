"""Describe a system, ask a question, read the answer, export the change."""

from playwright.sync_api import expect

from tests.deployment.site import COMPILE_SECONDS

ANSWER_MS = COMPILE_SECONDS * 1000
FIGURES = {
    "Arrival rate": "30/min",
    "Median run time": "400ms",
    "Workers": "2",
    "Concurrency": "4",
    "Failure rate": "30%",
}


def describe(page, name):
    page.goto("/")
    page.get_by_label("Queue system").select_option("celery")
    for label, text in (FIGURES | {"Name": name}).items():
        page.get_by_label(label, exact=True).fill(text)


def test_typed_figures_are_audited_from_the_first_screen_and_a_change_is_exported(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    describe(page, "Path")
    expect(page.locator("[data-term=concurrency]")).to_have_text("Celery: --concurrency")
    assert page.locator("#figures").bounding_box()["height"] < 600
    page.get_by_role("button", name="Is it safe?").dblclick()
    expect(page.locator("#verdict")).to_contain_text("acks_late = True", timeout=ANSWER_MS)

    page.locator("#scenario-name a").click()
    expect(page.locator("#answers tr")).to_have_count(1)
    system = page.url
    page.get_by_role("link", name="Try a change").click()
    page.get_by_label("Attempts of all jobs").fill("9")
    page.get_by_role("button", name="Compare with today").click()
    page.locator("#verdict").get_by_role("link", name="Export the").click(timeout=ANSWER_MS)
    expect(page.locator("pre")).to_contain_text("max_retries=8,  # was 3")

    page.goto(system)
    page.get_by_role("button", name="Count the workers").click()
    expect(page.locator("#verdict")).to_contain_text("run 1 worker", timeout=ANSWER_MS)
    page.goto(system)
    page.get_by_role("button", name="Replay").click()
    page.wait_for_selector("replay-viewer[data-time]", timeout=ANSWER_MS)


def test_choosing_a_scenario_loads_it_and_asks_before_it_replaces_an_edited_one(page):
    page.goto("/scenarios/new/")
    page.fill('[name="about.name"]', "Chosen")
    page.get_by_role("button", name="Save", exact=True).click()
    page.goto("/compare/")
    assert page.evaluate("document.documentElement.scrollHeight") < 1300
    summary, choice = page.locator("[data-sentence=step-scenario]"), page.get_by_label("Saved system or scenario")

    page.locator("#step-scenario .step-edit").click()
    page.fill('[name="experiment.scenario.load"]', "2")
    page.once("dialog", lambda dialog: dialog.dismiss())
    choice.select_option(label="Chosen")
    expect(choice).to_have_value("")
    expect(summary).to_contain_text("The built-in sample (changed): 20 jobs/s")

    page.once("dialog", lambda dialog: dialog.accept())
    choice.select_option(label="Chosen")
    expect(summary).to_contain_text("Chosen: 10 jobs/s")


def test_a_choice_that_was_gone_back_from_is_forgotten(page):
    page.goto("/scenarios/new/")
    page.get_by_role("button", name="Save", exact=True).click()
    page.goto("/compare/")
    choice = page.get_by_label("Saved system or scenario")
    # As the browser's cache of pages brings it back. Playwright turns that cache off.
    choice.evaluate("""(select) => {
        select.selectedIndex = 1;
        dispatchEvent(new PageTransitionEvent("pageshow", { persisted: true }));
    }""")
    expect(choice).to_have_value("")
