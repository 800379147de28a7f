"""Run the same jobs on real Celery workers and in the simulator, and print both sets of figures."""

import argparse
import json
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import celery

from benchmarks.real_celery import figures
from benchmarks.real_celery.cases import calibration, cases
from benchmarks.real_celery.recording import record


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_celery", description=__doc__)
    parser.add_argument("--seconds", type=float, default=180, help="how long jobs arrive (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="draws the jobs (default: %(default)s)")
    parser.add_argument("--only", nargs="+", choices=[case.name for case in cases(0, 0)], help="run just these cases")
    parser.add_argument("--events", type=Path, metavar="FOLDER", help="also write each case's events as JSON Lines")
    options = parser.parse_args()
    if not shutil.which("redis-server"):
        parser.error("redis-server is not on the PATH")
    if options.seconds < 10:
        parser.error("--seconds must be at least 10")
    if options.events:
        options.events.mkdir(parents=True, exist_ok=True)
    chosen = [case for case in cases(options.seconds, options.seed) if case.name in (options.only or [case.name])]

    overhead = figures.overhead_of(calibration(), record(calibration()))
    print(f"Calibrated. The cases now run side by side, for about {options.seconds + 60:.0f} s.", file=sys.stderr)
    ready = threading.Barrier(len(chosen))
    with ThreadPoolExecutor(len(chosen)) as threads:
        recordings = list(threads.map(lambda case: record(case, ready), chosen))
    load = os.getloadavg()[1]

    rows = []
    for case, events in zip(chosen, recordings, strict=True):
        if options.events:
            (options.events / f"{case.name}.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
        real = figures.measured(events)
        rows.append((case.title, real, figures.simulated(case, overhead)))
        if case.also_as_dealt:
            rows.append(("The same, as really dealt", real, figures.simulated_as_dealt(case, overhead, events)))
    print(f"Celery {celery.__version__}; {os.cpu_count()} cores; load average over 5 minutes {load:.1f}.")
    print(f"Calibrated overhead: {overhead * 1000:.1f} ms. Figures are real / simulated; misses are in bold.\n")
    print(figures.table(rows))


if __name__ == "__main__":
    main()
