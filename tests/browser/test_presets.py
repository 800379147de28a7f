"""From a preset to a configuration, in a browser."""

from playwright.sync_api import expect


def test_choosing_a_preset_changes_the_defaults_and_keeps_what_was_typed(page):
    page.goto("/policies/new/")
    page.fill('[name="policy.timeout"]', "12")
    page.focus('[name="policy.preset"]')
    page.select_option('[name="policy.preset"]', "sidekiq")
    attempts = page.locator('[name="policy.retry.max_attempts"]')
    expect(attempts).to_have_attribute("placeholder", "26")
    expect(attempts).to_have_value("")
    expect(page.locator('[name="policy.preset"]')).to_be_focused()
    expect(page.locator('[name="policy.retry.power"]')).to_be_visible()
    expect(page.locator("[data-presets]")).to_contain_text("Overridden: timeout.")

    page.fill('[name="policy.retry.jitter:table.add"]', "3")
    page.select_option('[name="policy.preset"]', "celery")
    expect(attempts).to_have_attribute("placeholder", "4")
    expect(page.locator('[name="policy.retry.jitter:table.add"]')).to_be_visible()
    expect(page.locator("[data-presets]")).to_contain_text("retry.jitter.add")
    page.get_by_role("button", name="Save and export").click()
    expect(page.locator("#configuration pre")).to_contain_text("time_limit = 12")


def test_the_nearest_policy_is_one_click_away_and_its_verdict_exports_again(page, context):
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("/policies/guarded/export/")
    page.get_by_role("link", name="Temporal").click()
    expect(page.locator("#gaps")).to_contain_text("Temporal cannot express all of it")
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "DIFFERS FROM THE POLICY" in page.evaluate("navigator.clipboard.readText()")
    page.get_by_role("button", name="Simulate both policies").click()
    page.locator("#verdict").get_by_role("link", name="Export the").click(timeout=120_000)
    expect(page.locator("h1")).to_contain_text("Export “Guarded")
