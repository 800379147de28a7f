"""Run the same jobs on real job queues and in the simulator, and print both sets of figures."""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from benchmarks.conformance import figures
from benchmarks.conformance.cases import calibration, cases
from benchmarks.conformance.driver import Order, record
from benchmarks.conformance.service import Attempt
from benchmarks.conformance.systems import SYSTEMS


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.conformance", description=__doc__)
    add = parser.add_argument
    add("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS), help="run just these systems")
    add("--cases", nargs="+", choices=[case.name for case in cases(0, 0)], help="run just these cases")
    add("--seconds", type=float, default=120, help="how long jobs arrive (default: %(default)s)")
    add("--seed", type=int, default=40, help="draws the jobs (default: %(default)s)")
    add("--repeats", type=int, default=5, help="real runs of each case (default: %(default)s)")
    add("--at-once", type=int, default=70, help="real runs side by side (default: %(default)s)")
    add("--keep", type=Path, metavar="FOLDER", help="save each real run there, and reuse those that it holds")
    add("--check", choices=["counts", "all"], help="exit with 1 if any of these figures misses")
    options = parser.parse_args()
    if options.seconds < 10:
        parser.error("--seconds must be at least 10")
    if min(options.repeats, options.at_once) < 1:
        parser.error("--repeats and --at-once must be at least 1")
    for name in options.systems:
        if missing := [program for program in SYSTEMS[name].programs if not shutil.which(program)]:
            parser.error(f"{name} needs {' and '.join(missing)} on the PATH")
    return options


def _path(folder: Path, order: Order) -> Path:
    """A run is reused only for the same jobs and the same configuration of the real system."""
    system, case = order.system, order.case
    export = system.export(case)
    configuration = (export.code, export.worker_options) if export else system.setting(case).native
    digest = sha256(repr((case, configuration, order.lead)).encode()).hexdigest()[:8]
    return folder / f"{system.name}.{case.name}.{order.repeat}.{digest}.json"


def _runs(orders: list[Order], folder: Path, at_once: int) -> dict[tuple[str, str], list[list[Attempt]]]:
    folder.mkdir(parents=True, exist_ok=True)
    with closing(record([order for order in orders if not _path(folder, order).exists()], at_once)) as recordings:
        for order, attempts in recordings:
            _path(folder, order).write_text(json.dumps(attempts))
    runs: dict[tuple[str, str], list[list[Attempt]]] = {}
    for order in orders:
        attempts = [Attempt(*row) for row in json.loads(_path(folder, order).read_text())]
        runs.setdefault((order.system.name, order.case.name), []).append(attempts)
    return runs


def main() -> int:
    options = _options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that what was started is stopped.
    seconds, repeats = options.seconds, options.repeats
    chosen = [case for case in cases(seconds, options.seed) if case.name in (options.cases or [case.name])]
    pairs = [(SYSTEMS[name], case) for name in options.systems for case in chosen if SYSTEMS[name].can_run(case)]
    calibrations = [(SYSTEMS[name], calibration(seconds / 2)) for name in options.systems]
    # By default the leads spread from 15 s, when Sidekiq's poller has begun, over BullMQ's sweep of 30 s. They are
    # 6.4 s apart, which also spreads them over periods of 2, 5 and 10 s.
    orders = [
        Order(system, case, repeat, seconds / 8 + seconds * 4 / 15 * repeat / repeats)
        for repeat in range(repeats)
        for system, case in sorted(pairs + calibrations, key=lambda pair: pair[1].name)
    ]
    with tempfile.TemporaryDirectory(prefix="queuelab-runs-") as scratch:
        runs = _runs(orders, options.keep or Path(scratch), options.at_once)
    load = os.getloadavg()[1]

    overheads = {system.name: figures.overhead_of(runs[system.name, case.name]) for system, case in calibrations}
    rows = [
        (system, case, figures.compare(system, case, runs[system.name, case.name], overheads[system.name]))
        for system, case in pairs
    ]
    print(f"{os.cpu_count()} cores; load average over 5 minutes {load:.1f}.")
    print("Calibrated overhead:", ", ".join(f"{name} {each * 1000:.1f} ms" for name, each in overheads.items()))
    print(f"Figures are the range of {repeats} real runs / the simulated median. Misses are in bold.\n")
    print(figures.table(rows))
    misses = [figure for *_, row in rows for figure in row.values() if not figure.agrees]
    return int(any(options.check == "all" or (options.check == "counts" and each.is_count) for each in misses))


if __name__ == "__main__":
    sys.exit(main())
