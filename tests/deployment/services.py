"""A private PostgreSQL, and private brokers, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from kombu.connection import Connection

Value = TypeVar("Value")


def wait_for(condition: Callable[[], Value | None], seconds: float = 90, pause: float = 0.05) -> Value:
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} s")
        time.sleep(pause)
    return value


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="queuelab-postgres-")
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.options: dict[str, Any] = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "postgres")
            self.options = {"user": "postgres"}
        self.run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def run(self, program: str, *arguments: str) -> None:
        # Debian keeps the server's programs off the PATH.
        path = max(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{program}")), default=program)
        subprocess.run([path, *arguments], cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.options)

    def start(self) -> None:
        settings = f"-c listen_addresses=127.0.0.1 -p {self.port} -k {self.folder}"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", settings, "start")

    def stop(self) -> None:
        self.run("pg_ctl", "-D", "data", "-m", "fast", "stop")

    def new_database(self) -> str:
        name = f"site_{uuid.uuid4().hex}"
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", name)
        return f"{self.url.rpartition('/')[0]}/{name}"

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder)


class Broker:
    """It keeps nothing, so a restart also empties it."""

    url: str

    def __init__(self) -> None:
        self.port = free_port()
        self.processes: list[subprocess.Popen[bytes]] = []
        self.start()

    def commands(self, folder: str) -> list[list[str]]:
        raise NotImplementedError

    def start(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="queuelab-broker-")
        for command in self.commands(self.folder):
            options: dict[str, Any] = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "start_new_session": True}
            self.processes.append(subprocess.Popen(command, **options))
        wait_for(lambda: is_listening(self.port))

    def stop(self) -> None:
        while self.processes:
            process = self.processes.pop()
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def purge(self, queue: str) -> int:
        """Gives how many messages it held."""
        with Connection(self.url) as connection:  # type: ignore[no-untyped-call]
            connection.default_channel.queue_declare(queue, durable=True, auto_delete=False)
            return int(connection.default_channel.queue_purge(queue))


class Redis(Broker):
    def commands(self, folder: str) -> list[list[str]]:
        self.url = f"redis://127.0.0.1:{self.port}/0"
        return [["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]]


class RabbitMQ(Broker):
    def commands(self, folder: str) -> list[list[str]]:
        self.url, mapper = f"amqp://127.0.0.1:{self.port}//", free_port()
        settings = {
            "HOME": folder,
            "ERL_EPMD_PORT": mapper,
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": self.port,
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            **{f"RABBITMQ_{name}": f"{folder}/{name}" for name in ("MNESIA_BASE", "LOG_BASE", "ENABLED_PLUGINS_FILE")},
        }
        # Debian's command on the PATH would run it as the system's own service user.
        server = shutil.which("rabbitmq-server", path="/usr/lib/rabbitmq/bin") or "rabbitmq-server"
        return [
            ["epmd", "-address", "127.0.0.1", "-port", str(mapper)],
            ["env", *(f"{name}={value}" for name, value in settings.items()), server],
        ]


def team_broker() -> Broker:
    return RabbitMQ() if os.environ.get("QUEUELAB_TEST_TEAM") == "rabbitmq" else Redis()
