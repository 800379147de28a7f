"""Browser tests drive Chromium against a real `serve`, with its worker on the embedded broker."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.deployment.site import Site

expect.set_options(timeout=60_000)

QUIET = ["--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    return browser_type_launch_args | {"executable_path": shutil.which("chromium"), "args": QUIET}


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Shared by all tests. One that stops the server should make a `Site` of its own."""
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.serve()
        yield site


@pytest.fixture(scope="session")
def browser_context_args(browser_context_args, browser, site):
    """Every `page` is signed in as the owner, and takes paths: `page.goto("/history/")`."""
    context = browser.new_context()
    context.request.get(site.printed_links()[-1], max_redirects=0)
    signed_in = context.storage_state()
    context.close()
    return browser_context_args | {"base_url": site.url, "storage_state": signed_in}


@pytest.fixture
def console_errors(page):
    """Errors seen so far. Any left at the end fail the test, so clear those that it expects."""
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield errors
    assert errors == []


@pytest.fixture(autouse=True)
def _stays_on_this_host(page, console_errors):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    yield
    assert [url for url in urls if not url.startswith(("http://127.0.0.1:", "data:", "blob:", "file:"))] == []
