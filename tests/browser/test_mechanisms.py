"""Workflows, keys and autoscalers, set in a browser."""

from playwright.sync_api import expect

SCALER = "policy.autoscale:table"


def test_an_autoscalers_defaults_follow_what_it_is_like(page):
    def field(key):
        return page.locator(f'[name="{SCALER}.{key}"]')

    page.goto("/policies/new/")
    page.get_by_text("Workers, autoscaling and platform").click()
    page.select_option('[name="policy.autoscale"]', "table")
    page.locator(f'[id="{SCALER}"]').get_by_text("Pace: steps").click()
    field("startup").fill("40s")
    expect(field("cooldown")).to_be_hidden()

    field("like").select_option("keda")
    expect(field("min")).to_have_attribute("placeholder", "0")
    expect(field("stabilize")).to_have_attribute("placeholder", "5m")
    expect(field("stabilize")).to_be_visible()
    expect(field("startup")).to_have_value("40s")
    field("cooldown").fill("1m")

    field("like").select_option("horizon")
    expect(field("interval")).to_have_attribute("placeholder", "3s")
    expect(field("signal")).to_be_hidden()
    expect(field("cooldown")).to_be_hidden()
    field("max").fill("8")
    expect(page.locator("#preview-figures")).to_contain_text("autoscales like Horizon from 1 to 8 workers")


def test_a_row_that_is_added_takes_the_defaults_of_the_presets_scaler(page):
    page.goto("/policies/new/?copy=sqs-lambda")
    page.get_by_text("Workers, autoscaling and platform").click()
    page.select_option('[name="policy.autoscale"]', "plain")
    page.get_by_role("button", name="Add autoscaler").click()
    row = page.locator('[id="policy.autoscale:plain"] [data-row]')
    expect(row.locator('[data-key="like"] option:checked')).to_have_text("AWS Lambda")
    row.locator('[data-key="like"]').select_option("keda")
    expect(row.locator('[data-key="max"]')).to_have_attribute("placeholder", "100")


def test_a_workflow_is_typed_run_and_read(page):
    job = "experiment.scenario.job_types.0"
    page.goto("/compare/")
    page.locator("#step-scenario .step-edit").click()
    page.fill('[name="experiment.scenario.duration"]', "5m")
    page.fill(f'[name="{job}.rate"]', "20/min")
    page.get_by_role("button", name="Add job type").click()
    page.locator('[id="experiment.scenario.job_types"] [data-key="name"]').nth(1).fill("thumbnail")
    page.locator(f'[id="{job}"]').get_by_text("Arrival pattern").click()
    page.locator(f'[id="{job}.then"]').get_by_role("button", name="Add stage").click()
    page.locator(f'[id="{job}.then"] [data-key="type"]').fill("thumbnail")
    page.locator(f'[id="{job}.then"] [data-key="count"]').fill("6")
    expect(page.locator(f'[data-sentence="{job}"]')).to_contain_text("then 6 × thumbnail")

    page.get_by_role("button", name="Run the comparison").click()
    heading = page.locator("#matrix").get_by_role("columnheader", name="p95 workflow latency")
    expect(heading).to_be_visible(timeout=120_000)
    page.get_by_role("link", name="Change and run again").click()
    expect(page.locator(f'[name="{job}.rate"]')).to_have_value("20/min")
