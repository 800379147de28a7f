"""`queuelab watch`: a client of the API that draws what it reads, over and over."""

import argparse
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from rich.console import Console
from rich.live import Live
from rich.text import Text

from engine.spec.errors import spec_error
from queuelab_site.commands import watch_screens

EVERY_SECONDS = 0.5
TIMEOUT_SECONDS = 60
MAX_ACTIVE, MAX_ENDED = 15, 5
_SANDBOX = re.compile(
    r"(?:(?P<server>https?://[^/]+)(?:/api)?/sandboxes/)?(?P<id>[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)


class Server:
    """Raises OSError if it does not answer, and SpecError if it refuses. It follows no redirect with the token."""

    def __init__(self, url: str, token: str) -> None:
        self.url, self._headers = url, {"Authorization": f"Bearer {token}"}
        try:
            parts = urlsplit(url)
            connect = {"http": HTTPConnection, "https": HTTPSConnection}[parts.scheme]
            self._connect = partial(connect, parts.hostname or "", parts.port, timeout=TIMEOUT_SECONDS)
            self._connect()
        except (KeyError, ValueError, HTTPException):
            raise spec_error(("--url",), f"must be an address such as http://127.0.0.1:8000, not {url!r}") from None
        if not re.fullmatch(r"[!-~]+", token):
            raise spec_error(("QUEUELAB_TOKEN",), "must be a token as `queuelab token` prints it")

    def get(self, path: str) -> Any:
        connection = self._connect()
        try:
            connection.request("GET", f"/api/{path}", headers=self._headers)
            reply = connection.getresponse()
            answer = json.loads(reply.read()) if reply.status < 500 else {}
        except (OSError, HTTPException) as error:
            raise OSError(f"{self.url} is not answering ({getattr(error, 'strerror', None) or error})") from None
        except ValueError:
            raise spec_error(("--url",), f"{self.url} does not answer as QueueLab's API does") from None
        finally:
            connection.close()
        if reply.status >= 500:
            raise OSError(f"{self.url} answered with the error {reply.status}")
        if reply.status != 200:
            words = {401: "the server does not accept the token", 404: "there is no such sandbox"}
            raise spec_error((), words.get(reply.status) or watch_screens.printable(str(answer.get("detail"))))
        return answer


@contextmanager
def _server(url: str) -> Iterator[Server]:
    """The `serve` of this data folder needs no token from the user: one is made, and revoked afterwards."""
    token = os.environ.get("QUEUELAB_TOKEN", "").strip()
    if url and token:
        yield Server(url, token)
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "queuelab_site.settings")
    import django

    django.setup()
    from experiments.management.users import address_file, owner, site_address
    from experiments.models import ApiToken

    if token:
        yield Server(site_address(), token)
        return
    if not address_file().exists() or url not in ("", site_address()):
        start = "" if url else "start `queuelab serve`, or give --url and "
        raise spec_error((), f"{start}put an API token of the server in QUEUELAB_TOKEN")
    row, token = ApiToken.issue(owner(), "queuelab watch")
    try:
        yield Server(site_address(), token)
    finally:
        row.delete()


def _experiments(server: Server) -> Text:
    running, queued = (server.get(f"experiments?status={each}&limit={MAX_ACTIVE}") for each in ("running", "queued"))
    newest = server.get(f"experiments?limit={MAX_ACTIVE + MAX_ENDED}")["items"]
    ended = [each for each in newest if each["finished_at"]][:MAX_ENDED]
    active = (running["items"] + queued["items"][::-1])[:MAX_ACTIVE]
    # One may have moved on between the requests. Its later state stands.
    rows = {each["id"]: each for each in (*active, *ended)}
    return watch_screens.experiments(server.url, running["count"], queued["count"], list(rows.values()))


def _follow(console: Console, screen: Callable[[], Text]) -> None:
    """A server that goes away is waited for. Off a terminal, each screen that differs is printed."""
    shown, printed = screen(), None
    with Live(console=console, auto_refresh=False, transient=not console.is_terminal) as live:
        while True:
            if console.is_terminal:
                live.update(shown, refresh=True)
            elif shown != printed:
                print(f"{(printed := shown).plain}\n", flush=True)
            time.sleep(EVERY_SECONDS)
            try:
                shown = screen()
            except OSError as error:
                shown = Text(f"{error}. Waiting for it.", "yellow")


def run(options: argparse.Namespace) -> int:
    named = _SANDBOX.match(options.sandbox or "")
    if options.sandbox is not None and not named:
        raise spec_error(("SANDBOX",), f"must be a sandbox's id or the address of its page, not {options.sandbox!r}")
    url = options.url or (named and named["server"]) or os.environ.get("QUEUELAB_URL", "")
    with _server(url.strip().rstrip("/")) as server, suppress(KeyboardInterrupt):

        def screen() -> Text:
            return watch_screens.sandbox(server.get(f"sandboxes/{named['id']}")) if named else _experiments(server)

        console = Console(file=sys.stdout)
        if options.once:
            console.print(screen(), soft_wrap=True)
        else:
            _follow(console, screen)
    return 0
