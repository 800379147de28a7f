import socket
from urllib.parse import urlsplit

from playwright.sync_api import expect


def choose(page, text, name="orders.csv"):
    page.get_by_label("File", exact=True).set_input_files(
        {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    )


def test_a_trace_is_mapped_saved_fitted_and_replayed_by_a_worker(page):
    # Large enough that the preview is sent only its beginning.
    text = "when;Took (ms);kind;args\n" + "".join(f"{job};250,5;mail;{'x' * 2000}\n" for job in range(2500))
    page.goto("/traces/")
    page.get_by_role("link", name="Upload a trace").click()
    choose(page, text)
    expect(page.get_by_role("alert").filter(has_text="name the column")).to_be_visible()

    page.get_by_label("Arrival", exact=True).select_option("when")
    expect(page.locator("#findings")).to_contain_text("first part")
    expect(page.locator("#findings")).to_contain_text("250 ms")
    page.get_by_role("button", name="Save the trace").dblclick()

    expect(page.get_by_role("heading", name="orders", exact=True)).to_be_visible()
    expect(page.locator(".trace-figures")).to_contain_text("2,500")
    expect(page.locator("[data-plot][data-ready]")).to_have_count(2)
    assert page.request.get("/api/traces?name=orders").json()["count"] == 1

    page.get_by_role("link", name="Replay it under policies").click()
    page.get_by_label("Load", exact=True).fill("2")
    page.locator('button[value="run"]:visible').first.click()
    page.wait_for_url("**/experiments/**")
    expect(page.locator("[data-plot][data-ready]").first).to_be_visible(timeout=90_000)
    experiment = page.url.split("/experiments/")[1].split("/")[0]
    metrics = page.request.get(f"/api/experiments/{experiment}/result").json()["cells"][0]["metrics"]
    assert (metrics["done"], round(metrics["makespan"])) == (2500, 1250)


def test_too_large_a_file_is_refused_before_it_is_sent(page, tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(501 * 10**6)
    page.goto("/traces/new/")
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "large.csv")
    expect(page.get_by_text("over the limit of 500 MB")).to_be_visible()
    expect(page.get_by_label("File", exact=True)).to_have_value("")


def test_the_server_does_not_invite_too_large_a_body(site):
    with socket.create_connection(("127.0.0.1", urlsplit(site.url).port), timeout=20) as connection:
        connection.sendall(b"POST /api/traces HTTP/1.1\r\nContent-Length: 600000000\r\nExpect: 100-continue\r\n\r\n")
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 413")
    assert b"500 MB" in reply
