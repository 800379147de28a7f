"""The web server of `serve`."""

import json
import os
import threading
from typing import Any

from django.conf import settings
from django.core.servers.basehttp import get_internal_wsgi_application
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import TcpWSGIServer
from waitress.utilities import RequestEntityTooLarge

from engine.traces.content import max_bytes
from experiments.sandbox.consumers import LongPolls
from experiments.traces.middleware import FORM_BYTES

MIN_BYTES = 101_000_000  # An experiment file may be this large, whatever a trace may be.
LONG_POLLS = 32  # Unless set. Each gets a thread here, whereas another web server's threads are its own affair.
MAX_CONNECTIONS = 100  # Besides long polls. macOS lets a process open only 256 files.
IDLE_SECONDS = 1


class _TooLarge(RequestEntityTooLarge):  # type: ignore[misc]
    """In the form of the API's other errors."""

    def to_response(self, ident: object = None) -> tuple[str, list[tuple[str, str]], bytes]:
        body = json.dumps({"detail": self.body}).encode()
        return f"{self.code} {self.reason}", [("Content-Type", "application/json")], body


class _Parser(HTTPRequestParser):  # type: ignore[misc]
    """Waitress would invite a client to send a body that it has already decided to refuse."""

    error: Any

    def received(self, data: bytes) -> int:
        consumed: int = super().received(data)
        if isinstance(self.error, RequestEntityTooLarge):
            self.expect_continue = False
            usual, upload = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 10**6, max_bytes() // 10**6
            self.error = _TooLarge(f"The body is over the limit of {usual} MB, or {upload} MB for a trace's files.")
        return consumed


class _Channel(HTTPChannel):  # type: ignore[misc]
    parser_class = _Parser

    @property
    def is_idle(self) -> bool:
        is_receiving_body = self.request is not None and self.request.headers_finished
        return not (is_receiving_body or self.requests or self.total_outbufs_len)


class _Server(TcpWSGIServer):  # type: ignore[misc]
    channel_class = _Channel

    def maintenance(self, now: float) -> None:
        """At its limit, waitress accepts nobody until a connection times out. Idle ones make room instead."""
        super().maintenance(now)
        if self.in_connection_overflow:
            for channel in self.active_channels.values():
                if channel.is_idle and now - channel.last_activity > IDLE_SECONDS:
                    channel.will_close = True


def web_server(host: str, port: int) -> Any:
    long_polls = settings.QUEUELAB_LONG_POLLS if os.environ.get("QUEUELAB_LONG_POLLS") else LONG_POLLS
    LongPolls.permits = threading.Semaphore(long_polls)
    return _Server(
        get_internal_wsgi_application(),
        host=host,
        port=port,
        threads=8 + long_polls,
        connection_limit=MAX_CONNECTIONS + long_polls,
        cleanup_interval=IDLE_SECONDS,
        asyncore_use_poll=True,  # select() fails on a file number over 1,023.
        channel_request_lookahead=1,  # So that a long poll notices when its client has gone.
        # Only a proxy on this machine can connect, so its X-Forwarded headers are left for Django.
        clear_untrusted_proxy_headers=False,
        max_request_body_size=max(max_bytes() + FORM_BYTES, MIN_BYTES),
    )
