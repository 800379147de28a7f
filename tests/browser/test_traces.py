import re
import socket
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.test_replay import count
from tests.browser.test_sandbox import button, tile
from tests.traces.systems import SIDEKIQ_YML, WITH_KEYS, shop_events

IMPORT_MS = 300_000  # The simulator may have to be compiled first.


@pytest.fixture
def choose(page, tmp_path):
    def choose_file(text, name="orders.csv"):
        (tmp_path / name).write_text(text)
        page.get_by_label("Files", exact=True).set_input_files(tmp_path / name)

    return choose_file


def test_a_trace_is_mapped_saved_fitted_and_replayed_by_a_worker(page, choose):
    # Large enough that the preview is sent only its beginning.
    text = "when;Took (ms);kind;args\n" + "".join(f"{job};250,5;mail;{'x' * 2000}\n" for job in range(2500))
    page.goto("/traces/")
    page.get_by_role("link", name="Add a system").click()
    choose(text)
    expect(page.get_by_role("alert").filter(has_text="name the column")).to_be_visible()

    page.get_by_label("Arrival", exact=True).fill("when")
    page.keyboard.press("Tab")
    expect(page.locator("#findings")).to_contain_text("first part")
    expect(page.locator("#findings")).to_contain_text("250 ms")
    page.get_by_role("button", name="Import", exact=True).dblclick()

    expect(page.get_by_role("heading", name="orders", exact=True)).to_be_visible(timeout=IMPORT_MS)
    expect(page.locator(".trace-figures")).to_contain_text("2,500")
    expect(page.locator("[data-plot][data-ready]")).to_have_count(2)
    assert page.request.get("/api/traces?name=orders").json()["count"] == 1

    page.get_by_role("link", name="Try a change").click()
    page.get_by_role("link", name="the full form").click()
    page.locator("#step-scenario .step-edit").click()
    page.fill('[name="experiment.scenario.load"]', "2")
    page.locator('button[value="run"]:visible').first.click()
    page.wait_for_url("**/experiments/**")
    expect(page.locator("[data-plot][data-ready]").first).to_be_visible(timeout=90_000)
    experiment = page.url.split("/experiments/")[1].split("/")[0]
    metrics = page.request.get(f"/api/experiments/{experiment}/result").json()["cells"][0]["metrics"]
    assert (metrics["done"], round(metrics["makespan"])) == (2500, 1250)


def imported(page):
    button(page, "Import").click()
    expect(page.locator("#conclusion")).to_be_visible(timeout=IMPORT_MS)
    return page.url


def test_files_are_chosen_in_turn_and_a_large_import_ends_on_its_page(page, choose):
    page.goto("/traces/new/")
    choose("at,duration,queue,args\n" + "".join(f"{job},1,mail,{'x' * 9000}\n" for job in range(2500)))
    choose("nonsense", "mistake.txt")
    choose(SIDEKIQ_YML, "sidekiq.yml")
    button(page, "Remove mistake.txt").click()
    expect(page.locator("#sources li")).to_have_text(["orders.csv: Jobs", "sidekiq.yml: Sidekiq's settings"])

    button(page, "Import").click()
    expect(page.locator("#origins")).to_contain_text("sidekiq.yml", timeout=IMPORT_MS)
    expect(page.locator(".trace-figures")).to_contain_text("2,500")


def test_typed_figures_need_no_file_and_a_wrong_one_is_marked(page):
    page.goto("/traces/new/")
    page.locator("summary", has_text="Typed figures").click()
    for label, text in {"Arrival rate": "fast", "Median run time": "1s", "Workers": "4"}.items():
        page.get_by_label(label, exact=True).fill(text)
    button(page, "Import").click()
    expect(page.get_by_label("Arrival rate")).to_have_class(re.compile("is-invalid"))

    page.get_by_label("Arrival rate").fill("2/s")
    imported(page)
    expect(page.locator("#conclusion")).to_contain_text("could not be checked")


@pytest.mark.parametrize("kind", ["workflows", "keys"])
def test_an_imported_system_can_be_watched_in_the_replay_and_the_sandbox(page, site, choose, kind):
    page.goto("/traces/new/")
    choose(shop_events() if kind == "workflows" else WITH_KEYS, kind)
    upload = imported(page)
    if kind == "workflows":
        expect(page.locator("#found")).to_contain_text("thumb, then album")
        expect(page.locator("#backtest [data-plot][data-ready]").first).to_be_visible()

    page.get_by_role("link", name="Try a change").click()
    page.get_by_role("link", name="the full form").click()
    page.locator('button[value="run"]:visible').first.click()
    page.wait_for_url("**/experiments/**")
    experiment = page.url.split("/experiments/")[1].split("/")[0]
    assert site.ended(experiment)["status"] == "done"
    page.goto(f"/experiments/{experiment}/replay/?cell=0&t=50")
    expect(count(page, "done")).to_have_text(re.compile(r"\d\d"))

    page.goto(upload)
    button(page, "More").click()
    button(page, "Drive it in a sandbox").click()
    page.wait_for_selector("replay-viewer[data-time]", timeout=120_000)
    page.get_by_label("Speed").select_option("30")
    expect(tile(page, "done")).to_have_text(re.compile(r"\d\d"))
    button(page, "Pause").click()


def test_too_large_a_file_is_refused_before_it_is_sent(page, tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(501 * 10**6)
    page.goto("/traces/new/")
    page.get_by_label("Files", exact=True).set_input_files(tmp_path / "large.csv")
    expect(page.get_by_text("over the limit of 500 MB")).to_be_visible()
    expect(page.get_by_label("Files", exact=True)).to_have_value("")


def test_the_server_does_not_invite_too_large_a_body(site):
    with socket.create_connection(("127.0.0.1", urlsplit(site.url).port), timeout=20) as connection:
        connection.sendall(b"POST /api/traces HTTP/1.1\r\nContent-Length: 600000000\r\nExpect: 100-continue\r\n\r\n")
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 413")
    assert b"500 MB" in reply
