import re

from playwright.sync_api import expect

from engine import gallery
from engine.spec.parsing import to_data
from tests.deployment.site import Site
from tests.views.specs import MARKED_UP, MARKUP, MATRIX, ONE_RETRY, SURVIVORS, TRADE_OFF, WORKERS


def open_finished(page, site, spec):
    experiment = site.submit(spec)
    assert site.ended(experiment)["status"] == "done"
    page.goto(f"/experiments/{experiment}/")
    wait_for_charts(page)


def wait_for_charts(page):
    expect(page.locator("[data-plot][data-ready]").first).to_be_visible()
    expect(page.locator("[data-plot]:not([data-ready])")).to_have_count(0)


def test_choices_change_the_view_in_place_and_live_in_the_url(page, site):
    open_finished(page, site, MATRIX)
    page.evaluate("window.samePage = true")
    page.get_by_label("Use lifo/exp as the baseline").click()
    expect(page.locator("#matrix tbody tr").first).to_contain_text("lifo/exp")
    page.get_by_label("Metric", exact=True).select_option("retries")
    expect(page.locator("#overview h3")).to_have_text("retries by ordering and backoff")
    page.get_by_role("link", name="Busy slots").click()
    expect(page).to_have_url(re.compile(r"/\?baseline=4&metric=retries&series=busy$"))
    wait_for_charts(page)
    assert page.evaluate("window.samePage")
    page.go_back()
    expect(page.get_by_role("heading", name="Backlog over time")).to_be_visible()
    wait_for_charts(page)


def test_a_point_of_a_sweep_opens_its_cell(page, site):
    open_finished(page, site, WORKERS)
    page.locator("#overview .point").nth(3).click(force=True)
    expect(page.get_by_role("heading", name="default (workers=4)")).to_be_visible()


def test_a_tile_of_a_heatmap_opens_its_cell_and_keeps_the_choices(page, site):
    open_finished(page, site, MATRIX)
    page.get_by_label("Use lifo/exp as the baseline").click()
    expect(page.locator("#matrix tbody tr").first).to_contain_text("lifo/exp")
    page.get_by_label("Metric", exact=True).select_option("retries")
    expect(page.locator("#overview h3")).to_contain_text("retries by")
    wait_for_charts(page)

    page.locator("#overview .heatmap-label").first.click(force=True)

    expect(page.get_by_role("heading", name="ifo/fixed")).to_be_visible()
    expect(page.locator("#metrics thead")).to_contain_text("against lifo/exp")
    page.get_by_role("link", name="← All the").click()
    expect(page.locator("#matrix tbody tr").first).to_contain_text("lifo/exp")
    expect(page.get_by_label("Metric", exact=True)).to_have_value("retries")


def test_a_red_tile_opens_its_cell_too(page, site):
    vary = {"policy.retry.max_attempts": [1, 2], "policy.timeout": [5, 6]}
    open_finished(page, site, SURVIVORS | {"policies": [{}], "vary": vary})
    page.locator("#overview .heatmap-label", has_text="75% lost").first.click(force=True)
    expect(page.get_by_role("heading", name="max_attempts=1")).to_be_visible()


def test_names_stay_text_in_charts(page, site):
    open_finished(page, site, MARKED_UP)
    expect(page.locator(".legendtext").filter(has_text="<img").first).to_have_text(MARKUP)
    page.locator("#overview .point").first.hover(force=True)
    expect(page.locator("#overview .hovertext")).to_contain_text(MARKUP)
    attempts = page.locator("[data-plot]").last
    attempts.evaluate("plot => Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 0}])")
    expect(attempts.locator(".hovertext")).to_contain_text(MARKUP)


def test_the_theme_is_remembered_and_reaches_the_charts(page, site):
    open_finished(page, site, ONE_RETRY)
    page.get_by_label("Switch between light and dark").click()
    expect(page.locator(".main-svg").first).to_have_css("background-color", "rgb(24, 28, 39)")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "dark")


def test_no_page_is_wider_than_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    open_finished(page, site, MATRIX | {"name": "x" * 120, "policies": [{"name": "y" * 120}, {"name": "z"}]})
    url = page.url
    for path in (url, url + "setup/", url + "cells/0/", url + "activity/", url + "sharing/", "/history/", "/"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_the_report_draws_its_charts_offline(page, site, tmp_path):
    open_finished(page, site, ONE_RETRY)
    page.get_by_role("button", name="Download", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Report").click()
    download.value.save_as(tmp_path / "report.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#verdict")).to_contain_text("Use eager")
    wait_for_charts(page)
    page.evaluate("() => { navigator.clipboard.writeText = async (text) => (window.copied = text) }")
    page.get_by_role("button", name="Copy as Markdown").click()
    assert page.evaluate("window.copied").startswith("### One retry\n\nUse eager")


def test_the_answer_is_copied_as_markdown(page, site):
    open_finished(page, site, ONE_RETRY)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.request.get(page.url + "result.md").text()


def test_without_a_clipboard_the_answer_is_selected(page, site):
    open_finished(page, site, ONE_RETRY)
    page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined}) && null")
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.get_by_label("The answer as Markdown")).to_be_focused()
    expect(page.get_by_label("The answer as Markdown")).to_have_value(re.compile("Use eager"))


def test_one_click_settles_a_trade_off(page, site):
    open_finished(page, site, TRADE_OFF)
    page.get_by_role("button", name="Choose capped").click()
    expect(page.locator("#verdict")).to_contain_text("Use capped")


def test_nine_columns_fit_a_laptop(page, site):
    page.set_viewport_size({"width": 1280, "height": 800})
    open_finished(page, site, to_data(gallery.example("retry-storm")) | {"replications": 3})
    expect(page.locator("#matrix thead th")).to_have_count(10)
    assert page.locator("#matrix .table-responsive").evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_a_share_link_is_copied_and_revoked(page, site, browser):
    open_finished(page, site, ONE_RETRY)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="Share").click()
    page.get_by_role("button", name="Create a link").click()
    page.get_by_role("button", name="Copy", exact=True).click()
    with browser.new_page() as stranger:
        stranger.goto(page.evaluate("navigator.clipboard.readText()"))
        wait_for_charts(stranger)
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_text("The link no longer works.")).to_be_visible()
        assert stranger.reload().status == 404


def test_a_sweep_fills_in_live_and_cancelling_keeps_its_points(page, site):
    scenario = {"jobs": 300_000, "job_types": [{"rate": 0.5}]}
    vary = {"policy.timeout": {"from": 2, "to": 9, "steps": 3000}}
    page.goto(f"/experiments/{site.submit({'scenario': scenario, 'replications': 4, 'vary': vary})}/")
    points = page.locator("#overview .point")
    expect(points.first).to_be_attached(timeout=300_000)
    expect(points.nth(points.count())).to_be_attached()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("This experiment was cancelled")).to_be_visible()
    expect(points.first).to_be_attached()


def test_a_page_outlasts_a_missing_worker_and_a_dead_server(page, console_errors, tmp_path):
    with Site(tmp_path) as site:
        web = site.web()
        page.goto(re.sub(r"http://[^/]+", site.url, re.search(r"http://\S+", site.run("link").stdout)[0]))
        page.goto(f"{site.url}/experiments/{site.submit(ONE_RETRY)}/")
        expect(page.get_by_text("No worker is alive")).to_be_visible()
        site.kill(web)
        expect(page.get_by_text("The server is not answering")).to_be_visible()
        site.web()
        site.worker()
        expect(page.locator("#verdict")).to_contain_text("Use eager")
        expect(page.get_by_text("The server is not answering")).to_be_hidden()
        expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
        wait_for_charts(page)
    console_errors[:] = [error for error in console_errors if not re.search("net::ERR|htmx:", error)]


def test_ticks_in_the_history_outlast_paging_sorting_and_searching(page, site):
    for number in range(26):
        site.ended(site.submit(ONE_RETRY | {"name": f"Ticked {number:02}"}))
    page.goto("/history/?q=Ticked")
    page.get_by_label("Choose Ticked 25").check()
    page.get_by_label("Choose Ticked 24").check()
    page.get_by_role("link", name="2", exact=True).click()
    page.get_by_label("Choose Ticked 00").check()
    page.get_by_label("Ticked 24").uncheck()
    page.get_by_role("link", name="experiment", exact=True).click()
    expect(page.get_by_label("Choose Ticked 00")).to_be_checked()
    page.get_by_role("searchbox").fill("no such thing")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing matches")).to_be_visible()

    page.get_by_role("button", name="Side by side").click()

    expect(page.locator(".chart-grid h2 a")).to_have_text(["Ticked 00", "Ticked 25"])
