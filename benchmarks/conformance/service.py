"""The service that every real job calls. It makes each attempt go as its case says, and records it."""

import select
import threading
import time
from collections import Counter, defaultdict
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Literal, NamedTuple, Protocol

from benchmarks.conformance.cases import REFUSAL_SECONDS, Job

Outcome = Literal["ok", "error", "interrupted"]


class Attempt(NamedTuple):
    job: str
    worker: str
    start: float
    end: float
    outcome: Outcome


class Workload(Protocol):
    def steps(self) -> dict[str, Job]:
        """Every job that may call, by its name."""

    def refuses(self, job: str, at: float) -> bool: ...


class Gate:
    """Holds a worker that has started up, so that a restart takes the same time however busy the machine is."""

    def __init__(self) -> None:
        self.reached, self.opened = threading.Event(), threading.Event()


class Service(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, workload: Workload) -> None:
        super().__init__(("127.0.0.1", 0), _Call)
        self.workload, self.steps = workload, workload.steps()
        self.gates: defaultdict[str, Gate] = defaultdict(Gate)
        self.attempts: list[Attempt] = []
        self.started: Counter[str] = Counter()
        self.lock = threading.Lock()
        self.zero = time.monotonic()

    def now(self) -> float:
        """Seconds on the case's clock."""
        return time.monotonic() - self.zero

    @property
    def is_idle(self) -> bool:
        with self.lock:
            return self.started.total() == len(self.attempts)

    def begin(self, job: str, at: float) -> tuple[float, Outcome]:
        """How long the attempt takes and how it ends, unless it is interrupted."""
        with self.lock:
            self.started[job] += 1
            number = self.started[job]
        if self.workload.refuses(job, at):
            return REFUSAL_SECONDS, "error"
        step = self.steps[job]
        return step.duration, "error" if number <= step.failures else "ok"


class _Call(StreamRequestHandler):
    server: Service

    def handle(self) -> None:
        if not (words := self.rfile.readline().decode().split()):
            return  # Killed as it connected.
        service, (worker, job) = self.server, words
        outcome: Outcome = "ok"
        if job == "ready":
            service.gates[worker].reached.set()
            service.gates[worker].opened.wait()
        else:
            start = service.now()
            seconds, outcome = service.begin(job, start)
            # The caller sends nothing more, so the socket is readable only once it has died or given up.
            watch = select.poll()
            watch.register(self.connection, select.POLLIN)
            if watch.poll(seconds * 1000):
                outcome = "interrupted"
            service.attempts.append(Attempt(job, worker, start, service.now(), outcome))
        if outcome != "interrupted":
            self.wfile.write(f"{outcome}\n".encode())
