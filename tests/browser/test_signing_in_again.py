"""Signing in replaces the CSRF token. Pages that were open before it carry on, with what was typed in them."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_builder import box
from tests.browser.test_replay import BY_HAND, count, finished_at
from tests.browser.test_sandbox import button, tile
from tests.deployment.site import Site
from tests.sandbox.driving import QUEUE


@pytest.fixture
def sign_in_again(page, site, console_errors):
    def sign_in():
        with page.context.new_page() as tab:
            tab.goto(site.run("link").stdout.strip())
        expect(page.locator("#signed-out")).to_be_hidden()
        console_errors[:] = [error for error in console_errors if not re.search(r"\b40[13]\b", error)]

    return sign_in


def sign_out(page):
    page.context.clear_cookies(name="queuelab_session")


def token_names(site):
    return [name for (name,) in site.sql("SELECT name FROM experiments_apitoken")]


def test_the_builder_previews_and_saves(page, site, sign_in_again):
    page.goto("/scenarios/new/")
    box(page, "Name").first.fill("Typed before")
    sign_out(page)
    box(page, "Workers").fill("7x")
    expect(page.locator("#signed-out")).to_be_visible()

    sign_in_again()

    expect(box(page, "Workers")).to_have_attribute("aria-invalid", "true")
    box(page, "Workers").fill("7")
    button(page, "Save").click()
    expect(page.get_by_text("Saved “Typed before”")).to_be_visible()


def test_a_form_that_is_sent_while_signed_out_can_be_sent_again(page, site, sign_in_again):
    page.goto("/tokens/")
    page.get_by_label("What is the new token for?").fill("Sent too soon")
    sign_out(page)
    button(page, "Create token").click()
    expect(page.get_by_role("heading", name="You have been signed out")).to_be_visible()
    assert "Sent too soon" not in token_names(site)

    sign_in_again()
    button(page, "Send it again").click()

    expect(page.get_by_text("Copy your new token now")).to_be_visible()
    assert token_names(site).count("Sent too soon") == 1


def test_an_htmx_form_keeps_its_file(page, sign_in_again, tmp_path):
    (tmp_path / "kept.csv").write_text("at,duration\n0,1\n5,2\n")
    page.goto("/traces/new/")
    page.context.clear_cookies()
    page.get_by_label("Files", exact=True).set_input_files(tmp_path / "kept.csv")
    expect(page.locator("#signed-out")).to_be_visible()

    sign_in_again()
    with page.expect_response("**/traces/new/") as preview:
        page.evaluate("htmx.trigger('#upload', 'preview')")

    assert preview.value.status == 200
    expect(page.locator("#findings")).to_be_visible()


def test_a_sandbox_acts_only_once_its_user_is_back(page, site, sign_in_again):
    page.goto(site.request("POST", "/api/sandboxes", QUEUE).json["url"])
    page.wait_for_selector("replay-viewer[data-time]", timeout=120_000)
    sign_out(page)
    button(page, "Add job").click()
    expect(page.get_by_text("This was not done, as you are signed out")).to_be_visible()

    sign_in_again()
    button(page, "Add job").click()

    expect(page.get_by_text("Added job 0.")).to_be_visible()
    expect(tile(page, "ready")).to_have_text("1")


def test_a_replay_waits_for_its_user(page, site, sign_in_again):
    address = f"{finished_at(site, BY_HAND)}replay/?cell=0&t=1"

    def sign_out_once_loaded(route):
        response = route.fetch()
        sign_out(page)
        route.fulfill(response=response)

    page.route(lambda url: url.endswith(address), sign_out_once_loaded)
    page.goto(address)
    expect(page.locator("#signed-out")).to_be_visible()

    sign_in_again()

    expect(count(page, "ready")).to_have_text("1")


def test_open_forms_outlive_a_restart_and_its_new_link(page, tmp_path):
    with Site(tmp_path) as site:
        server = site.serve()
        page.goto(site.printed_links()[-1])
        page.goto(f"{site.url}/tokens/")
        page.get_by_label("What is the new token for?").fill("Typed before the restart")
        admin = page.context.new_page()
        admin.goto(f"{site.url}/admin/auth/group/add/")
        admin.get_by_label("Name").fill("Typed in the admin")

        site.kill(server)
        site.serve()
        page.context.new_page().goto(site.printed_links()[-1])
        button(page, "Create token").click()
        button(admin, "Save").click()

        expect(page.get_by_text("Copy your new token now")).to_be_visible()
        expect(admin.get_by_text("was added successfully")).to_be_visible()
