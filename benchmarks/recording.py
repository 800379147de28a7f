"""Whether `record --celery` keeps up with all that this machine can send through Redis, in constant memory.

    python -m benchmarks.recording [--seconds 20]

Exits with 1 if an event is lost, or the recorder's memory grows.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
from celery import Celery

from benchmarks.timing import show_ratio
from tests.deployment.services import Redis, wait_for
from tests.deployment.site import MANAGE, ROOT

MAX_GROWTH = 1.05
CORES = os.cpu_count() or 1
EVENTS_OF_A_TASK = ("task-sent", "task-received", "task-started", "task-succeeded")

app = Celery("load", set_as_current=False)
app.conf.update(task_send_sent_event=True, worker_prefetch_multiplier=100)


@app.task(name="nothing", shared=False)  # type: ignore[untyped-decorator]
def nothing() -> None:
    pass


def send(load: str, seconds: float) -> tuple[int, float]:
    """As fast as one process can. Gives how many, and the processor time that they took."""
    count, began, deadline = 0, time.process_time(), time.monotonic() + seconds
    with app.events.default_dispatcher() as events, app.producer_or_acquire() as producer:
        while time.monotonic() < deadline:
            if load == "tasks":
                nothing.apply_async(producer=producer)
            else:
                task = str(uuid.uuid4())
                events.send("task-sent", uuid=task, root_id=task, name="nothing", queue="celery", args="()", retries=0)
            count += 1
    return count, time.process_time() - began


def processor_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def measure(load: str, seconds: float, broker: Redis, path: Path) -> bool:
    quiet = subprocess.DEVNULL
    recorder = psutil.Popen([*MANAGE, "record", "--celery", broker.url, "--out", str(path)], stdout=quiet, stderr=quiet)
    worker = None
    try:
        wait_for(lambda: path.exists() and path.stat().st_size)
        if load == "tasks":
            command = [sys.executable, "-m", "celery", "-A", "benchmarks.recording", "worker", "-E", "-c", str(CORES)]
            worker = psutil.Popen(command, cwd=ROOT, stdout=quiet, stderr=quiet)
            wait_for(lambda: '"concurrency"' in path.read_text())
        idle = processor_seconds(recorder)
        with ProcessPoolExecutor(CORES) as senders:
            sending = [senders.submit(send, load, seconds) for _ in range(CORES)]
            time.sleep(seconds / 10)
            early = recorder.memory_info().rss
            sent, sender_seconds = (sum(each) for each in zip(*(each.result() for each in sending), strict=True))
        if worker:
            wait_for(lambda: sum(each["total"].get("nothing", 0) for each in worker_stats()) == sent, 600, pause=1)
            worker.terminate()
            worker.wait()
        late, busy = recorder.memory_info().rss, processor_seconds(recorder) - idle
        recorder.send_signal(signal.SIGINT)
        recorder.wait()
    finally:
        for process in filter(None, (worker, recorder)):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
    counts: Counter[str] = Counter()
    lag = 0.0
    with path.open(encoding="utf-8") as lines:
        for line in map(json.loads, lines):
            counts[line["type"]] += 1
            lag = max(lag, line.get("local_received", 0) - line["timestamp"])
    kinds = EVENTS_OF_A_TASK if worker else EVENTS_OF_A_TASK[:1]
    recorded = sum(counts[kind] for kind in kinds)
    print(
        f"{load}: {sent / seconds:,.0f} a second from {CORES} senders; {recorded:,} of {sent * len(kinds):,} events "
        f"recorded, {counts['queuelab-gap']} gaps, at most {lag:.2f} s behind; "
        f"{busy / recorded * 1e6:.0f} µs an event, {late / 1e6:.0f} MB"
    )
    show_ratio("  processor time, of the senders'", busy / sender_seconds, most=1)
    show_ratio("  memory at the end, of that after a tenth", late / early, most=MAX_GROWTH)
    return bool(recorded == sent * len(kinds) and not counts["queuelab-gap"] and late / early <= MAX_GROWTH)


def worker_stats() -> list[dict[str, dict[str, int]]]:
    return list((app.control.inspect().stats() or {}).values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recording", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of sending, for each load")
    seconds = parser.parse_args().seconds
    broker = Redis()
    os.environ["CELERY_BROKER_URL"] = broker.url
    try:
        with tempfile.TemporaryDirectory() as folder:
            results = [measure(load, seconds, broker, Path(folder, load)) for load in ("bare events", "tasks")]
    finally:
        broker.stop()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
