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
