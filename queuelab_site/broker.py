"""The embedded broker: kombu's SQLAlchemy transport on a SQLite file in the data folder."""

import sqlite3
from queue import Empty
from typing import Any

from django.conf import settings
from filelock import FileLock
from kombu.transport import sqlalchemy as transport
from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import OperationalError

from experiments.common.storage import storage_trouble

DELIVERED_KEPT = 100


class Channel(transport.Channel):
    delivered = 0

    def _engine_from_config(self) -> Engine:
        url = URL.create("sqlite", database=str(settings.QUEUELAB_HOME / "broker.sqlite3"))
        engine = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1)
        event.listen(engine, "connect", lambda sqlite, _: sqlite.execute("PRAGMA synchronous=NORMAL"))
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        return engine

    def _open(self) -> Any:
        with self._one_process_at_a_time():
            return super()._open()

    def _new_queue(self, queue: str, **options: Any) -> None:
        with self._one_process_at_a_time():
            super()._new_queue(queue, **options)

    def _one_process_at_a_time(self) -> FileLock:
        """kombu creates its tables and queues by looking first, which fails when two processes race."""
        return FileLock(settings.QUEUELAB_HOME / "broker.lock", is_singleton=True)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        try:
            return self._take(queue)
        except (OperationalError, sqlite3.OperationalError) as error:
            if not storage_trouble(error):
                raise
            # The message stays for a later poll. Celery would take this for a lost connection, and reconnect in a loop.
            self.session.rollback()
            raise Empty from None

    def _take(self, queue: str) -> Any:
        # kombu's own poll takes the write lock and costs too much to repeat fifty times a second.
        sqlite = self.session.connection().connection.driver_connection
        if not sqlite.execute("SELECT 1 FROM kombu_message WHERE visible = 1 LIMIT 1").fetchall():
            raise Empty
        self.delivered += 1
        if self.delivered % DELIVERED_KEPT == 1:  # kombu only hides a delivered message.
            with sqlite:
                sqlite.execute("DELETE FROM kombu_message WHERE visible = 0")
        return super()._get(queue)


class Transport(transport.Transport):
    Channel = Channel
    polling_interval = 0.02
