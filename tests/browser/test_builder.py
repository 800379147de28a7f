"""What the spec forms do in the browser, without a page load."""

import json
import re
import tomllib
from pathlib import Path

from playwright.sync_api import expect


def rows(page, label):
    return page.get_by_role("region", name=label, exact=True).locator("> .row-list > [data-row]")


def box(within, label):
    return within.get_by_label(label, exact=True).locator("visible=true")


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export", exact=True).click()
    return tomllib.loads(Path(download.value.path()).read_text())


def test_the_preview_follows_the_typing_without_disturbing_it(page):
    page.goto("/scenarios/new/")
    rate = box(page, "Arrival rate")
    rate.press("End")
    rate.press_sequentially("x")
    expect(rate).to_have_accessible_description(re.compile("Must be a number a second"))
    expect(page.locator("[data-load]")).to_contain_text("Keeps up")
    page.keyboard.press("Backspace")
    page.keyboard.type("0")
    expect(page.locator("[data-load]")).to_contain_text("Overloaded")
    expect(rate).to_be_focused()
    expect(rate).to_have_value("100")
    expect(rate).to_have_attribute("aria-invalid", "false")
    page.wait_for_selector("[data-plot][data-ready]")


def test_rows_are_added_duplicated_and_removed(page):
    page.goto("/scenarios/new/")
    page.get_by_role("button", name="Duplicate this job type").click()
    expect(box(rows(page, "Job types").nth(1), "Name")).to_have_value("job copy")
    rows(page, "Job types").first.get_by_role("button", name="Remove").click()
    page.get_by_role("button", name="Add dependency").click()
    expect(box(rows(page, "Dependencies"), "Name")).to_be_focused()
    expect(page.locator("[data-errors]")).to_contain_text("Dependency 1 › Name")
    expect(page.locator(".field-error:not(:empty)")).to_have_count(0)
    page.keyboard.type("db")
    expect(page.locator("#suggest-dependencies option")).to_have_attribute("value", "db")
    scenario = exported(page)["scenario"]
    assert ([each["name"] for each in scenario["job_types"]], scenario["dependencies"]) == (
        ["job copy"],
        [{"name": "db"}],
    )


def test_an_incident_shows_only_the_fields_of_its_kind_and_keeps_its_time(page):
    page.goto("/scenarios/new/")
    page.get_by_role("button", name="Add incident").click()
    incident = rows(page, "Incidents")
    box(incident, "At").fill("5m")
    box(incident, "Lasts").fill("not sent")
    box(incident, "Incident").select_option(label="Resize")
    expect(incident.locator("label:visible")).to_have_text(["Incident", "At", "Pool", "Workers"])
    box(incident, "Workers").fill("9")
    assert exported(page)["scenario"]["incidents"] == [{"kind": "resize", "at": 300, "workers": 9}]


def test_a_curve_shows_and_sends_only_its_own_fields(page):
    page.goto("/policies/new/")
    expect(box(page, "Power")).to_have_count(0)
    box(page, "Curve").select_option(label="Polynomial")
    box(page, "Power").fill("4")
    box(page, "Curve").select_option(label="Listed delays")
    box(page, "Delays").fill("10s, 20s")
    expect(page.locator("[data-schedule]")).to_contain_text("Dead after 8 attempts and 2.17 min of waiting")
    page.get_by_text("Circuit breaker").first.click()
    page.get_by_role("switch", name="Circuit breaker").check()
    box(page, "Cooldown").fill("1m")
    (policy,) = exported(page)["policies"]
    assert policy["retry"] == {"max_attempts": 8, "curve": "list", "delays": [10, 20], "cap": 60}
    assert policy["breaker"] == {"cooldown": 60}


def test_advice_leads_to_its_field_inside_a_fold(page):
    page.goto("/compare/")
    page.get_by_text("What they all share").click()
    page.get_by_text("Batching", exact=True).locator("visible=true").click()
    page.get_by_role("switch", name="Batch").check()
    box(page, "Size").fill("10")
    box(page, "Flush").select_option(label="Full")
    page.get_by_text("Batching", exact=True).locator("visible=true").click()
    page.locator("[data-advice]").get_by_role("link", name="Batch › Flush").click()
    expect(box(page, "Flush")).to_be_focused()


def test_policies_are_ticked_in_the_library_then_edited_in_place(page):
    page.goto("/compare/")
    page.get_by_text("From the library", exact=True).click()
    page.get_by_role("checkbox", name="Patient").check()
    expect(page.locator(".run-count")).to_contain_text("10 runs")
    page.get_by_text("One by one", exact=True).click()
    expect(rows(page, "Policies")).to_contain_text("Patient")
    page.get_by_role("button", name="Add one from the library").click()
    page.get_by_role("button", name="Guarded").click()
    box(rows(page, "Policies").nth(1), "Timeout").fill("45s")
    expect(rows(page, "Policies").nth(1).locator("> details > summary")).to_contain_text("timeout 45 s")
    expect(page.locator(".run-count")).to_contain_text("20 runs")


def test_a_long_trace_is_imported_edited_and_exported(page):
    trace = [{"at": index / 4, "duration": 0.125} for index in range(100_000)]
    page.goto("/scenarios/new/")
    content = json.dumps({"name": "Long", "scenario": {"trace": trace}}).encode()
    page.set_input_files("#file", {"name": "long.json", "mimeType": "application/json", "buffer": content})
    expect(page.get_by_text("Filled the form from long.json")).to_be_visible(timeout=30_000)
    box(page, "Workers").fill("2")
    expect(page.locator("[data-load]")).to_contain_text("25%", timeout=30_000)
    assert exported(page)["scenario"]["trace"] == trace


def test_a_double_click_and_the_back_button_start_one_experiment(page, site):
    page.goto("/compare/")
    for step in ("scenario", "verdict"):
        page.locator(f"#step-{step} .step-edit").click()
    page.fill('[name="experiment.name"]', "Only once")
    box(page, "Jobs").fill("100")
    page.get_by_role("button", name="Add requirement").click()
    box(page, "Requirement").fill("lost < 5%")
    page.get_by_role("button", name="Run the comparison").dblclick()
    page.wait_for_url("**/experiments/*/")
    first = page.url
    page.go_back()
    expect(page.get_by_label("Requirement", exact=True)).to_have_value("lost < 5%")
    page.get_by_role("button", name="Run the comparison").click()
    page.wait_for_url(first)
    assert len(site.sql("SELECT id FROM experiments_experiment WHERE name = 'Only once'")) == 1


def test_a_row_of_a_long_list_is_drawn_when_it_is_opened_or_advice_leads_into_it(page):
    types = [{"name": f"type {number}", "rate": 0.01, "duration": number + 1} for number in range(30)]
    scenario = {"duration": 60, "job_types": [*types[:-1], types[-1] | {"fault_duration": 5}]}
    page.goto("/compare/")
    content = json.dumps({"scenario": scenario}).encode()
    page.set_input_files("#file", {"name": "many.json", "mimeType": "application/json", "buffer": content})
    expect(page.locator("[data-undrawn]")).to_have_count(30)

    page.locator("[data-advice]").get_by_role("link", name="type 29").click()
    expect(page.locator('[name="experiment.scenario.job_types.29.rate"]')).to_be_visible()
    page.get_by_text("type 7", exact=True).click()
    page.locator('[name="experiment.scenario.job_types.7.rate"]:visible').fill("2")
    scenario["job_types"][7]["rate"] = 2
    assert exported(page)["scenario"]["job_types"] == scenario["job_types"]
