"""Memory and time of long runs, from the command line: `python -m benchmarks.long_runs`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.scaling import MANAGE
from benchmarks.timing import show_ratio

BUSY = {"rate": 2000, "duration": {"dist": "exponential", "mean": 0.2}, "fail_rate": 0.01}
DAY_MB = 500


def cost(duration: str, policy: dict[str, Any], *flags: str) -> tuple[float, float]:
    """Seconds, and the process's peak in MB."""
    scenario = {"duration": duration, "job_types": [BUSY], "pools": [{"workers": 50, "concurrency": 10}]}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "experiment.json"
        file.write_text(json.dumps({"replications": 1, "scenario": scenario, "policies": [policy]}), encoding="utf-8")
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, MANAGE, "run", file, *flags], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the run of {duration} failed")
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    cost("1s", {})
    cases: dict[str, tuple[dict[str, Any], list[str]]] = {
        "plain": ({}, []),
        "the celery preset": ({"preset": "celery"}, []),
        "the sqs preset": ({"preset": "sqs"}, []),
        "plain, with --jobs-csv": ({}, ["--jobs-csv", os.devnull]),
    }
    for name, (policy, flags) in cases.items():
        short_mb = cost("8640s", policy, *flags)[1]
        seconds, megabytes = cost("1d", policy, *flags)
        print(f"A day at 2,000 jobs a second, {name}: {seconds:.0f} s, {megabytes:.0f} MB")
        show_ratio("  its memory against a tenth of a day's", megabytes / short_mb, most=1.2)
        show_ratio(f"  its memory against {DAY_MB} MB", megabytes / DAY_MB, most=1)


if __name__ == "__main__":
    main()
