"""python -m benchmarks.redis_recording [accuracy | flood [SYSTEM...]]"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks.redis_recording.systems import Application, Data
from tests.deployment.services import wait_for

# Name: share of the jobs, median seconds, and the standard deviation of their logarithm.
_MIX = {"Mail": (0.5, 0.05, 0.5), "Thumbnail": (0.4, 0.3, 0.5), "Report": (0.1, 2.0, 0.5)}
_FLEETS = ((1, 5, 0.7), (1, 10, 1.1), (3, 10, 0.8))  # Processes, threads of each, and load.
_FLOODS = {
    "sidekiq": (200_000, ("-c", "10")),
    "bullmq": (100_000, ("default", '{"concurrency": 50}')),
    "rq": (10_000, ("--worker-class", "rq.SimpleWorker", "--quiet")),
}


def _send_at_random(app: Application, rate: float, seconds: float, seed: int) -> None:
    rng, zero = np.random.default_rng(seed), time.monotonic()
    for label, at in enumerate(np.sort(rng.uniform(0, seconds, int(rate * seconds)))):
        name = str(rng.choice(list(_MIX), p=[share for share, _, _ in _MIX.values()]))
        duration = _MIX[name][1] * np.exp(_MIX[name][2] * rng.normal())
        time.sleep(max(0, zero + at - time.monotonic()))
        app.send({"name": name, "label": str(label), "seconds": duration, "fails": int(rng.random() < 0.03)})


def _errors(app: Application) -> str:
    jobs, rows = app.jobs(), []
    for attempt in app.attempts():
        events = jobs.get(attempt["id"], [])
        starts = [each["timestamp"] for each in events if each["type"] == "task-started"]
        runtime = next((each["runtime"] for each in events if "runtime" in each), None)
        if attempt["ok"] and runtime is not None:
            rows.append((attempt["name"], attempt["start"] - starts[-1], runtime, attempt["end"] - attempt["start"]))
    names, lags, recorded, logged = map(np.array, zip(*rows, strict=True))
    failures = sum(not each["ok"] for each in app.attempts())
    report = (
        f"{len(rows)} of {len(app.attempts()) - failures} successes, {len(app.lines('task-retried'))} of {failures} "
        f"failures; starts off by {1000 * np.quantile(abs(lags), 0.99):.1f} ms at p99; "
        f"total run time {recorded.sum() / logged.sum() - 1:+.1%}"
    )
    for name in _MIX:
        own, real = recorded[names == name], logged[names == name]
        tail = np.quantile(own, 0.95) / np.quantile(real, 0.95) - 1
        report += f"; {name} mean {own.mean() / real.mean() - 1:+.0%}, p95 {tail:+.0%}"
    return report


def accuracy(folder: Path, processes: int, threads: int, load: float, seconds: float) -> str:
    """Sidekiq's estimated run times against the application's own. The recording ends under load."""
    mean = sum(share * median * np.exp(spread**2 / 2) for share, median, spread in _MIX.values())
    with Application("sidekiq", folder) as app:
        for _ in range(processes):
            app.start_worker("-c", str(threads))
        app.wait_until_idle(processes * threads)
        app.start_recording()
        _send_at_random(app, load * processes * threads / mean, seconds, seed=threads + processes)
        app.stop_recording()
        return f"{processes} × {threads} threads at {load:.0%}: {_errors(app)}"


def _server_seconds(app: Application) -> float:
    used = app.redis.info("cpu")
    return float(used["used_cpu_sys"] + used["used_cpu_user"])


def _left(app: Application) -> int:
    keys = ("queue:default", "bull:default:wait", "bull:default:active", "rq:queue:default")
    return sum(app.redis.llen(key) for key in keys)


def flood(folder: Path, system: str, scale: float, is_recorded: bool) -> Data:
    """Jobs that do nothing, enqueued in bulk as fast as one producer can, for one worker process."""
    jobs, arguments = int(_FLOODS[system][0] * scale) // 100 * 100, _FLOODS[system][1]
    with Application(system, folder) as app:
        app.start_worker(*arguments)
        app.wait_until_idle(1)
        if is_recorded:
            app.start_recording()
            recorder = psutil.Process(app.recorder.pid)
            idle = sum(recorder.cpu_times()[:2])
        began, server = time.monotonic(), _server_seconds(app)
        app.send({"name": "Mail", "copies": jobs})
        wait_for(lambda: not _left(app), seconds=3600)
        result: Data = {
            "jobs": jobs,
            "jobs/s": round(jobs / (time.monotonic() - began)),
            "Redis µs/job": round((_server_seconds(app) - server) / jobs * 1e6),
        }
        if is_recorded:
            result["recorder µs/job"] = round((sum(recorder.cpu_times()[:2]) - idle) / jobs * 1e6)
            result["recorder MB"] = recorder.memory_info().rss >> 20
            app.stop_recording()
            with app.recording.open() as lines:
                counts = Counter(json.loads(line)["type"] for line in lines)
            result |= {kind: counts[kind] for kind in ("task-sent", "task-succeeded", "queuelab-gap")}
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "flood"], nargs="?", default="flood")
    parser.add_argument("systems", nargs="*", default=list(_FLOODS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the jobs of a flood, or the 60 s of a run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        if options.measure == "accuracy":
            for fleet in _FLEETS:
                print(accuracy(Path(tempfile.mkdtemp(dir=root)), *fleet, 60 * options.scale), flush=True)
            return
        for system in options.systems:
            for is_recorded in (False, True):
                print(system, flood(Path(tempfile.mkdtemp(dir=root)), system, options.scale, is_recorded), flush=True)


if __name__ == "__main__":
    main()
