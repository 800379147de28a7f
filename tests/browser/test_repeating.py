"""Double clicks and two tabs."""

from playwright.sync_api import expect

from tests.helpers import SMALL


def test_a_double_click_posts_once(page):
    page.goto("/tokens/")
    page.get_by_label("What is the new token for?").fill("Clicked twice")
    # Held on the page, as by a slow server, so that the second click meets the same button.
    page.evaluate("posts = 0; addEventListener('submit', (event) => { posts++; event.preventDefault(); })")

    page.get_by_role("button", name="Create token").dblclick()

    assert page.evaluate("posts") == 1


def test_enter_pressed_again_while_the_server_is_slow_posts_once(page):
    page.goto("/tokens/")
    page.evaluate("posts = 0; addEventListener('submit', (e) => { posts += !e.defaultPrevented; e.preventDefault(); })")
    name = page.get_by_label("What is the new token for?")
    for text in ("Once", "Once", "Another"):
        name.fill(text)
        name.press("Enter")

    assert page.evaluate("posts") == 2


def test_a_double_click_adds_one_row_to_a_form(page):
    page.goto("/compare/")

    page.locator("#step-verdict .step-edit").click()
    page.get_by_role("button", name="Add requirement").dblclick()

    page.wait_for_function("() => document.querySelector('#builder[data-previewing]')")
    expect(page.locator("#builder[data-previewing]")).to_have_count(0)
    expect(page.get_by_label("Requirement", exact=True)).to_have_count(1)


def test_reloading_the_page_of_a_new_token_makes_no_second_one(page, site):
    page.goto("/tokens/")
    page.get_by_label("What is the new token for?").fill("Reloaded")
    page.get_by_role("button", name="Create token").click()
    expect(page.get_by_text("Copy your new token now")).to_be_visible()

    page.reload()

    expect(page.get_by_text("Copy your new token now")).to_have_count(0)
    assert len(site.sql("SELECT 1 FROM experiments_apitoken WHERE name = 'Reloaded'")) == 1


def test_a_second_tab_is_shown_the_notes_that_it_would_replace(page, site, console_errors):
    url = f"/experiments/{site.submit(SMALL)}/notes/"
    other = page.context.new_page()
    for tab, notes in ((page, "Keep fifo."), (other, "Try sjf.")):
        tab.goto(url)
        tab.get_by_label("Notes").fill(notes)

    other.get_by_role("button", name="Save").click()
    expect(other.get_by_role("button", name="Save")).to_have_count(0)
    page.get_by_role("button", name="Save").click()

    expect(page.get_by_role("alert").filter(has_text="changed after")).to_contain_text("Try sjf.")
    expect(page.get_by_label("Notes")).to_have_value("Keep fifo.")
    console_errors.clear()  # The 409.
