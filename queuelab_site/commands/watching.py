"""`queuelab watch`: a client of the API that draws what it reads, over and over."""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from engine.spec.errors import spec_error
from queuelab_site.commands import watch_screens
from queuelab_site.commands.api_client import Server, open_server

EVERY_SECONDS = 0.5
MAX_ACTIVE, MAX_ENDED = 15, 5
_SANDBOX = re.compile(
    r"(?:(?P<server>https?://[^/]+)(?:/api)?/sandboxes/)?(?P<id>[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)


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
    with open_server(url, "--url", "queuelab watch") as server, suppress(KeyboardInterrupt):

        def screen() -> Text:
            return watch_screens.sandbox(server.get(f"sandboxes/{named['id']}")) if named else _experiments(server)

        console = Console(file=sys.stdout)
        if options.once:
            console.print(screen(), soft_wrap=True)
        else:
            _follow(console, screen)
    return 0
