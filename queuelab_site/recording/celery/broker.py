"""One connection to Celery's broker, which carries both the events and the remote control."""

import itertools
import json
import logging
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from celery.events.event import get_exchange
from kombu.connection import Connection
from kombu.entity import Queue
from kombu.exceptions import KombuError
from kombu.messaging import Consumer, Producer
from kombu.pidbox import Mailbox

SCHEMES = ("redis", "rediss", "redis+socket", "amqp", "amqps", "pyamqp")
TIMEOUT_SECONDS = 10
# RabbitMQ drops the oldest beyond this, so that a recorder that is stalled cannot fill its memory.
MAX_WAITING_EVENTS = 100_000
_MAX_TICKETS = 10_000

# It would print addresses and tracebacks. What matters is raised, and is reported without the password.
logging.getLogger("kombu").addHandler(logging.NullHandler())


class Broker:
    """Only JSON is ever decoded: reading a pickle would run the sender's code."""

    def __init__(self, url: str, prefix: str | None, on_unreadable: Callable[[str], None]) -> None:
        """Raises ValueError for an address that cannot be recorded."""
        parts = urlsplit(url)
        if parts.scheme not in SCHEMES:
            raise ValueError("must start with redis://, rediss://, amqp:// or amqps://; no other broker has events")
        self._on_unreadable = on_unreadable
        self._settings: dict[str, Any] = {"hostname": url, "connect_timeout": TIMEOUT_SECONDS}
        if "amqp" in parts.scheme:
            self._settings["heartbeat"] = 3 * TIMEOUT_SECONDS
            options: dict[str, Any] = {"read_timeout": TIMEOUT_SECONDS, "write_timeout": TIMEOUT_SECONDS}
        else:
            options = {
                # Otherwise this client would also redeliver the application's jobs, by its own visibility timeout.
                "ack_emulation": False,
                "global_keyprefix": prefix or "",
                "socket_timeout": TIMEOUT_SECONDS,
                "socket_connect_timeout": TIMEOUT_SECONDS,
                "socket_keepalive": parts.scheme != "redis+socket",
            }
        # Kombu checks no certificate unless it is told to. The address's own `ssl_` parameters replace these.
        tls = {
            "rediss": {"ssl_cert_reqs": ssl.CERT_REQUIRED},
            "amqps": {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": parts.hostname},
        }
        self._settings |= {"transport_options": options, "ssl": tls.get(parts.scheme, False)}
        try:
            self._connection = Connection(**self._settings)
        except (TypeError, KeyError) as error:
            raise ValueError(f"has a parameter that Celery does not take: {error}") from None
        database = str(self._connection.virtual_host or "/").strip("/")
        if "redis" in parts.scheme and database and not database.isdecimal():
            raise ValueError("must end in the number of Redis's database, such as /0")
        self.errors: tuple[type[Exception], ...] = (
            *self._connection.connection_errors,
            *self._connection.channel_errors,
            KombuError,
            OSError,
        )
        self._mailbox: Any = Mailbox("celery", type="fanout")
        self._id, self._numbers = "", itertools.count()
        self._tickets: dict[tuple[str, str], str] = {}  # The last that each worker answered, for each command.
        self.shared_names: set[str] = set()  # Of workers. One request had several answers under each.

    @contextmanager
    def connect(
        self, on_reply: Callable[[str, str, Any], object], on_event: Callable[[dict[str, Any]], None] | None = None
    ) -> Iterator[None]:
        """`on_reply` takes the command, the worker's name and its answer."""

        def reply(message: Any) -> None:
            for answers in self._decoded(message):
                for worker, answer in answers.items():
                    command, _, number = str(message.headers.get("ticket")).partition(" ")
                    if self._tickets.get((worker, command)) == number:
                        self.shared_names.add(worker)
                    if len(self._tickets) >= _MAX_TICKETS:
                        self._tickets.clear()
                    self._tickets[worker, command] = number
                    on_reply(command, worker, answer)

        def events(message: Any) -> None:
            assert on_event
            for event in self._decoded(message):
                on_event(event)

        self._connection = connection = Connection(**self._settings)
        # RabbitMQ keeps an exclusive queue until it notices that its connection has gone, so each needs a new name.
        # Redis keeps it for good, so it is taken up again, with the answers that have come meanwhile.
        if not self._id or connection.transport.driver_type == "amqp":
            self._id = f"queuelab-{uuid.uuid4()}"
        own = {"durable": False, "auto_delete": True, "exclusive": True}
        replies = self._mailbox.reply_exchange
        queues = {reply: Queue(f"{self._id}.{replies.name}", replies, self._id, **own)}
        event_queue = Queue(f"celeryev.{self._id}", get_exchange(connection), "#", max_length=MAX_WAITING_EVENTS, **own)
        if on_event:
            queues[events] = event_queue
        try:
            connection.ensure_connection(max_retries=0)
            self._channel = connection.channel()
            for handler, queue in queues.items():
                Consumer(self._channel, [queue], no_ack=True, on_message=handler, accept=["json"]).consume()
            yield
            with suppress(*self.errors):
                event_queue(self._channel).declare()  # Kombu deletes from Redis only what this connection has bound.
                for queue in (queues[reply], event_queue):
                    queue(self._channel).delete()
                connection.release()
        finally:
            with suppress(*self.errors):
                connection.collect(socket_timeout=1)

    def _decoded(self, message: Any) -> list[dict[str, Any]]:
        if message.content_type != "application/json":
            self._on_unreadable(str(message.content_type)[:50])
            return []
        try:
            body = json.loads(message.body)
        except (ValueError, TypeError, RecursionError):
            return []
        return [each for each in (body if isinstance(body, list) else [body]) if isinstance(each, dict)]

    def ask(self, command: str, workers: Sequence[str] | None = None, **arguments: Any) -> None:
        """Every worker, unless they are named. The answers come to `on_reply`, however late."""
        request = {
            "method": command,
            "arguments": arguments,
            "destination": workers,
            "ticket": f"{command} {next(self._numbers)}",
            "reply_to": {"exchange": self._mailbox.reply_exchange.name, "routing_key": self._id},
        }
        Producer(self._channel, self._mailbox.exchange, serializer="json").publish(request)

    def receive(self, seconds: float) -> bool:
        """Hands on what has come. False if nothing came in this time."""
        try:
            self._connection.heartbeat_check()
            self._connection.drain_events(timeout=seconds)
        except TimeoutError:
            return False
        return True

    def receive_until(self, is_done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and time.monotonic() < deadline:
            self.receive(0.05)
