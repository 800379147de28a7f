"""QueueLab as real processes, driven from outside: for the guarantee tests, browser tests and the load benchmark."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

import psutil
import sqlalchemy

from tests.deployment.services import Postgres, free_port, team_broker, wait_for

ROOT = Path(__file__).resolve().parents[2]
MANAGE = (sys.executable, str(ROOT / "manage.py"))
COMPILE_SECONDS = 900


@dataclass
class Reply:
    status: int
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


class Site:
    """On SQLite and the embedded broker or, given a PostgreSQL, on that and a broker of its own."""

    def __init__(
        self,
        home: Path,
        postgres: Postgres | None = None,
        *,
        command: Sequence[str] = MANAGE,
        cwd: Path = ROOT,
        **environment: str,
    ) -> None:
        self.command, self.cwd = command, cwd
        self.home = home
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes: list[psutil.Popen] = []
        self.log_path = home / "processes.log"
        self.pipes_log = False  # So that a limit on the size of the processes' files does not cut it short.
        self.broker = team_broker() if postgres else None
        self.environment = os.environ | {
            "DJANGO_SETTINGS_MODULE": "queuelab_site.settings",
            "QUEUELAB_HOME": str(home),
            "DATABASE_URL": postgres.new_database() if postgres else "",
            "CELERY_BROKER_URL": self.broker.url if self.broker else "",
            **environment,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(*self.processes)
        self.database.dispose()
        if self.broker:
            self.broker.stop()

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run a `queuelab` command to its end."""
        return subprocess.run(
            [*self.command, *arguments], cwd=self.cwd, env=self.environment, capture_output=True, text=True
        )

    def start(self, *command: str, **environment: str) -> psutil.Popen:
        with self.log_path.open("a") as log:
            output = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log).stdin if self.pipes_log else log
            assert output
            with output:
                process = psutil.Popen(
                    command, env=self.environment | environment, cwd=self.cwd, stdout=output, stderr=output
                )
        self.processes.append(process)
        return process

    def kill(self, *processes: psutil.Popen) -> None:
        """`kill -9` them and all their children."""
        family = [each for parent in processes if parent.poll() is None for each in (parent, *parent.children(True))]
        for process in family:
            if process.is_running():
                process.kill()
        for process in processes:
            process.wait()

    def serve(self) -> psutil.Popen:
        links = len(self.printed_links())
        process = self.start(*self.command, "serve", "--port", str(self.port), "--no-browser")
        wait_for(lambda: len(self.printed_links()) > links or process.poll() is not None)
        assert process.poll() is None, self.log()
        return process

    def web(self, processes: int = 2) -> psutil.Popen:
        """The site alone, as a team runs it."""
        assert self.token
        options = (f"--bind=127.0.0.1:{self.port}", f"--workers={processes}", "--threads=4", "--preload")
        if self.broker:
            process = self.start(sys.executable, "-m", "gunicorn", *options, "queuelab_site.wsgi")
        else:
            listen = f"--listen=127.0.0.1:{self.port}"
            process = self.start(sys.executable, "-m", "waitress", listen, "queuelab_site.wsgi:application")
        wait_for(self._answers)
        return process

    def _answers(self) -> bool:
        """An open port is not enough: a server that was just killed may still hold it."""
        try:
            return self.request("GET", "/healthz").status == 200
        except ConnectionError:
            return False

    def worker(self, threads: int = 1, after: str = "", **environment: str) -> psutil.Popen:
        """A worker that is ready for work. `after` is Python for it to run first, to plant a fault."""
        assert self.token
        script = f"{after}\nfrom django.core.management import execute_from_command_line as run\nrun()"
        process = self.start(sys.executable, "-c", script, "worker", f"--threads={threads}", **environment)
        ready = "SELECT 1 FROM experiments_worker WHERE NOT compiling AND name LIKE :name"
        wait_for(lambda: self.sql(ready, name=f"%:{process.pid}") or process.poll() is not None, COMPILE_SECONDS)
        assert process.poll() is None, self.log()
        return process

    def log(self) -> str:
        return self.log_path.read_text() if self.log_path.exists() else ""

    def printed_links(self) -> list[str]:
        return re.findall(r"https?://\S+/sign-in/\S+", self.log())

    @cached_property
    def token(self) -> str:
        finished = self.run("token")
        assert finished.returncode == 0, finished.stderr
        return finished.stdout.strip()

    @cached_property
    def database(self) -> sqlalchemy.Engine:
        if url := self.environment["DATABASE_URL"]:
            return sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), pool_pre_ping=True)
        return sqlalchemy.create_engine(f"sqlite:///{self.home}/queuelab.sqlite3", connect_args={"timeout": 30})

    def sql(self, statement: str, **values: object) -> list[Any]:
        with self.database.begin() as connection:
            rows = connection.execute(sqlalchemy.text(statement), values)
            return list(rows) if rows.returns_rows else []

    def request(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Reply:
        """A body that is not text is sent as JSON."""
        usual = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            content = body if body is None or isinstance(body, str) else json.dumps(body)
            connection.request(method, path, content, usual | (headers or {}))
            response = connection.getresponse()
            return Reply(response.status, response.read().decode())
        finally:
            connection.close()

    def submit(self, spec: dict[str, Any]) -> str:
        reply = self.request("POST", "/api/experiments", spec)
        assert reply.status == 202, reply.text
        return str(reply.json["id"])

    def state(self, experiment: str) -> Any:
        return self.request("GET", f"/api/experiments/{experiment}").json

    def ended(self, experiment: str, seconds: float = COMPILE_SECONDS) -> Any:
        """Its state once it is done, failed or cancelled."""
        return wait_for(lambda: state if (state := self.state(experiment))["finished_at"] else None, seconds, 0.1)

    def events(self, experiment: str, kind: str = "") -> list[Any]:
        events = self.request("GET", f"/api/experiments/{experiment}/events?limit=1000").json["items"]
        return [event for event in events if kind in ("", event["kind"])]
