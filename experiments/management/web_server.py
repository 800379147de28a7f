"""The web server of `serve`."""

import os
import threading
from typing import Any

from django.conf import settings
from django.core.servers.basehttp import get_internal_wsgi_application
from waitress import create_server
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.utilities import RequestEntityTooLarge

from engine.traces.content import max_bytes
from experiments.sandbox.consumers import LongPolls
from experiments.traces.middleware import FORM_BYTES

MIN_BYTES = 101_000_000  # An experiment file may be this large, whatever a trace may be.
LONG_POLLS = 32  # Unless set. Each gets a thread here, whereas another web server's threads are its own affair.


class _Parser(HTTPRequestParser):  # type: ignore[misc]
    """Waitress would invite a client to send a body that it has already decided to refuse."""

    error: Any

    def received(self, data: bytes) -> int:
        consumed: int = super().received(data)
        if isinstance(self.error, RequestEntityTooLarge):
            self.expect_continue = False
            self.error = RequestEntityTooLarge(f"The limit is {max_bytes() // 10**6} MB of trace file.")
        return consumed


class _Channel(HTTPChannel):  # type: ignore[misc]
    parser_class = _Parser


def web_server(host: str, port: int) -> Any:
    long_polls = settings.QUEUELAB_LONG_POLLS if os.environ.get("QUEUELAB_LONG_POLLS") else LONG_POLLS
    LongPolls.permits = threading.Semaphore(long_polls)
    server = create_server(
        get_internal_wsgi_application(),
        host=host,
        port=port,
        threads=8 + long_polls,
        channel_request_lookahead=1,  # So that a long poll notices when its client has gone.
        # Only a proxy on this machine can connect, so its X-Forwarded headers are left for Django.
        clear_untrusted_proxy_headers=False,
        max_request_body_size=max(max_bytes() + FORM_BYTES, MIN_BYTES),
    )
    server.channel_class = _Channel
    return server
