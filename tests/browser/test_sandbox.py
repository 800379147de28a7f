"""The live sandbox in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.sandbox.driving import spec

BUSY = {"job_types": [{"rate": 40, "duration": 0.05}], "pools": [{"workers": 4}]}


@pytest.fixture
def opened(page, site):
    """`opened(spec)` shows a new sandbox, and gives its address in the API."""

    def open_new(spec):
        made = site.request("POST", "/api/sandboxes", spec).json
        page.goto(made["url"])
        page.wait_for_selector("replay-viewer[data-time]", timeout=120_000)
        return f"/api/sandboxes/{made['id']}"

    return open_new


def updates(page, count=3):
    for _ in range(count):
        shown = page.get_attribute("replay-viewer", "data-time")
        expect(page.locator("replay-viewer")).not_to_have_attribute("data-time", shown)


def tile(page, place):
    return page.locator(f"[data-place={place}] dd")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_the_default_sandbox_runs_pauses_and_starts_every_kind_of_incident(page, site):
    page.goto("/sandboxes/")
    button(page, "Start a sandbox").click()
    page.wait_for_selector("replay-viewer[data-time]", timeout=120_000)
    api = "/api" + page.url.removeprefix(site.url).rstrip("/")
    page.get_by_label("Speed").select_option("100")
    expect(tile(page, "done")).to_have_text(re.compile(r"\d\d"))
    button(page, "Pause").click()
    expect(button(page, "Run")).to_be_visible()

    kinds = ["outage", "slowdown", "surge", "inject", "crash", "deploy", "partition", "stall"]
    for count, kind in enumerate(kinds, 1):
        page.get_by_label("Kind of incident").select_option(kind)
        if kind == "slowdown":
            page.get_by_label("Target").select_option(label="pool workers")
        button(page, "Start incident").click()
        expect(page.locator("#used")).to_contain_text(f"{count} of")
    button(page, "Stop generator").click()
    expect(button(page, "Start generator")).to_be_visible()

    log = site.request("GET", f"{api}/actions").json["items"]
    assert [action["kind"] for action in log] == [*kinds, "generator"]
    assert log[1]["keys"] == {"pool": "workers", "duration": 30, "factor": 4}
    assert log[-1]["at"] - log[0]["at"] == pytest.approx(8e-6, abs=1e-7)
    expect(page.locator(".worker[data-state=down]")).to_have_count(6)
    expect(page.locator(".happening")).to_contain_text("outage")


def test_a_job_is_added_stopped_inspected_and_sent_back(page, opened):
    opened(spec({}))
    body = "<img src=x onerror=alert(1)> {{ 1 }}"
    form = page.get_by_role("form", name="Add a job")
    for label, text in {"Duration": "1h", "Attempt limit": "1", "Body": body}.items():
        form.get_by_label(label).fill(text)
    button(page, "Add job").click()
    expect(form).to_contain_text("Added job 0.")

    page.locator("[data-part=running]").get_by_label("Stop job 0").click()
    letters = page.locator("[data-part=dead_letters]")
    button(letters, "Job 0").click()

    expect(page.locator("#story")).to_contain_text("it had only the one attempt")
    expect(page.locator("#story pre")).to_have_text(body)
    letters.get_by_label("Send back job 0").click()
    expect(page.locator("#notice")).to_have_text("Job 0 is back as job 1.")
    expect(page.locator("[data-part=running]")).to_contain_text("Job 1")
    expect(letters).to_contain_text("None.")
    expect(letters).to_contain_text("Of 1 dead job, 1 has been sent back.")
    expect(page.locator("[data-place=dead]")).to_have_text("Dead1")
    page.reload()
    expect(page.locator("#story pre")).to_have_text(body)


def test_the_pool_is_resized_a_worker_killed_and_all_is_reset(page, opened):
    opened(spec({"pools": [{"restart": "1h"}]}))
    page.get_by_label("Pool size").fill("3")
    button(page, "Resize").click()

    button(page, "Worker 2: idle").click()

    expect(button(page, "Worker 2: down")).to_be_focused()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Reset").click()
    expect(page.locator(".worker:visible")).to_have_count(1)
    expect(page.get_by_label("Pool size")).to_have_value("1")


def test_a_mistake_is_told_beside_its_form_which_keeps_what_was_typed(page, opened, console_errors):
    opened(spec({}))
    form = page.get_by_role("form", name="Add a job")
    form.get_by_label("Duration").fill("soon")

    button(page, "Add job").click()

    expect(form.locator("output")).to_contain_text("Duration: must be a number of seconds")
    expect(form.get_by_label("Duration")).to_have_value("soon")
    assert ["422" in error for error in console_errors] == [True]
    console_errors.clear()


def test_live_updates_never_steal_focus_or_undo_typing(page, opened):
    opened(spec(BUSY))
    page.get_by_label("Pool size").fill("17")
    page.get_by_label("Kind of incident").select_option("surge")
    body = page.get_by_label("Body")
    body.press_sequentially("half a thought")
    body.evaluate("box => box.setSelectionRange(5, 6)")

    updates(page)
    page.keyboard.type("one")

    expect(body).to_have_value("half one thought")
    expect(page.get_by_label("Pool size")).to_have_value("17")
    expect(page.get_by_label("Kind of incident")).to_have_value("surge")
    search = page.get_by_label("Search the jobs")
    search.press_sequentially("jo")
    updates(page)
    page.keyboard.type("b")
    expect(search).to_have_value("job")


def test_the_keyboard_keeps_its_place_in_a_table_that_moves(page, opened):
    opened(spec(BUSY))
    expect(page.locator("#jobs tbody tr")).to_have_count(15)
    page.get_by_label("Search the jobs").focus()
    page.keyboard.press("Tab")
    counted = page.locator("#jobs-all").inner_text()
    updates(page)
    expect(page.locator("#jobs-all")).to_be_focused()
    assert page.locator("#jobs-all").inner_text() != counted

    while not (job := page.evaluate("document.activeElement.dataset.job")):
        page.keyboard.press("Tab")
    updates(page, 4)

    expect(page.locator(f"#job-{job}")).to_be_focused()
    page.get_by_label("Body").focus()
    expect(page.locator(f"#job-{job}")).to_have_count(0)


def test_what_was_improvised_is_saved_and_compared(page, opened, site):
    api = opened({})
    site.request("POST", f"{api}/incidents", {"kind": "inject", "type": "SMS", "count": 30})
    site.request("POST", f"{api}/incidents", {"kind": "crash"})
    site.request("POST", f"{api}/receive")

    button(page, "Save as scenario").click()
    page.get_by_label("Scenario name").fill("Bad morning")
    button(page, "Save and compare").click()

    expect(page.get_by_text("Saved the scenario “Bad morning”")).to_be_visible()
    page.locator("main .btn-primary:visible").first.click()
    page.wait_for_url("**/experiments/**")
    experiment = re.search(r"experiments/([^/]+)", page.url)[1]
    assert site.ended(experiment)["status"] == "done"
    incidents = site.request("GET", f"/api/experiments/{experiment}/spec").json["scenario"]["incidents"]
    assert [incident["kind"] for incident in incidents] == ["inject", "crash", "receive"]


def test_a_sandbox_for_programs_shows_what_they_do(page, site):
    page.goto("/sandboxes/")
    page.get_by_label("Scenario").select_option("empty")
    button(page, "Start a sandbox").click()
    page.wait_for_selector("replay-viewer[data-time]", timeout=120_000)
    api = page.get_by_label("The sandbox's address").input_value().removeprefix(site.url)

    site.request("POST", f"{api}/jobs")
    [job] = site.request("POST", f"{api}/receive").json["jobs"]
    expect(page.locator(".feed")).to_contain_text("outside consumer")
    site.request("DELETE", f"{api}/receipts/{job['receipt']}")

    expect(tile(page, "done")).to_have_text("1")


def test_the_page_carries_on_when_the_server_is_back(page, opened, console_errors):
    opened(spec(BUSY))
    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()

    page.context.set_offline(False)

    expect(page.locator("#offline")).to_be_hidden()
    updates(page)
    console_errors.clear()


def test_it_fits_a_phone(page, opened):
    page.set_viewport_size({"width": 360, "height": 740})
    opened({"name": "W" * 120, "scenario": BUSY})
    updates(page)

    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_jobs_added_with_a_key_are_merged_and_found(page, opened):
    opened(spec({"pools": [{"workers": 0}]}, unique={"until": "end"}))
    for job, key in enumerate(["<b>acme</b>", "other", "<b>acme</b>"]):
        page.locator("#job-key").fill(key)
        button(page, "Add job").click()
        expect(page.get_by_text(f"Added job {job}.")).to_be_visible()

    expect(tile(page, "merged")).to_have_text("1")
    page.get_by_label("Search the jobs").fill("ACME")
    expect(page.locator("#jobs tbody td:nth-child(3)")).to_have_text(["<b>acme</b>"] * 2)
    page.locator("#job-2").click()
    button(page, "job 0").click()
    expect(page.locator("#story h2")).to_have_text("Job 0")


@pytest.mark.parametrize("name", ["Add job", "Start incident"])
@pytest.mark.parametrize("delay", [0, 200])
def test_a_double_click_acts_once_and_the_next_click_acts_again(page, opened, site, name, delay):
    api = opened(spec(BUSY))
    page.get_by_label("Kind of incident").select_option("surge")

    button(page, name).dblclick(delay=delay)
    updates(page)
    assert site.request("GET", api).json["actions"] == 1

    button(page, name).click()
    expect(page.locator("#used")).to_contain_text("2 of")


def test_a_job_whose_answer_was_lost_is_not_added_again(page, opened, site, console_errors):
    api = opened(spec({}))
    page.route("**/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Add job").click()
    expect(page.get_by_text("this may not have been done")).to_be_visible()

    button(page, "Add job").click()

    expect(page.get_by_text("Added job 0.")).to_be_visible()
    assert site.request("GET", api).json["jobs"] == 1
    console_errors.clear()


def test_it_says_when_arrivals_have_ended(page, opened):
    opened(spec(BUSY | {"jobs": 3}))

    expect(page.get_by_text("The scenario's arrivals ended after 3 jobs.")).to_be_visible()
    expect(button(page, "Stop generator")).to_be_hidden()
