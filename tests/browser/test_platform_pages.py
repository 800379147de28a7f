from playwright.sync_api import expect


def test_a_token_made_in_the_browser_opens_the_api(page, site):
    page.goto("/tokens/")
    page.get_by_label("What is the new token for?").fill("Nightly")
    page.get_by_role("button", name="Create token").click()
    secret = page.get_by_label("New token", exact=True).input_value()

    assert site.request("GET", "/api/experiments", headers={"Authorization": f"Bearer {secret}"}).status == 200


def test_the_api_reference_submits_its_own_example(page):
    page.goto("/api/docs")
    page.locator(".opblock-post").first.click()
    page.get_by_role("button", name="Try it out").click()

    with page.expect_response("**/api/experiments*") as reply:
        page.get_by_role("button", name="Execute").click()

    assert reply.value.status == 202


def test_the_status_page_and_the_admin_show_the_worker(page):
    page.goto("/status/")
    expect(page.get_by_role("columnheader", name="Busy threads")).to_be_visible(timeout=60_000)

    page.goto("/admin/experiments/worker/")
    expect(page.get_by_text("1 worker")).to_be_visible()


def test_the_site_still_follows_a_dark_system_after_a_visit_to_the_admin(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/admin/")
    page.get_by_role("link", name="View site").click()
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "dark")
