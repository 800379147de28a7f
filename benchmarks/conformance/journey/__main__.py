"""Record real applications, import them, export changes, run those for real, and print each forecast beside its run."""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

from benchmarks.conformance.deployment import Stopped
from benchmarks.conformance.driver import environment_of
from benchmarks.conformance.journey import comparing
from benchmarks.conformance.journey.applications import APPLICATIONS, Application, Change
from benchmarks.conformance.journey.model import Model
from benchmarks.conformance.journey.running import Release, Run
from benchmarks.conformance.journey.traffic import Outcomes, Traffic
from benchmarks.conformance.service import Attempt
from benchmarks.conformance.systems import SYSTEMS

TODAY = "Today"
SECONDS, SHORT_SECONDS = 120, 20
REPEATS = 3


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.conformance.journey", description=__doc__)
    add = parser.add_argument
    add("--systems", nargs="+", choices=APPLICATIONS, default=list(APPLICATIONS), help="run just these systems")
    add("--seed", type=int, default=7, help="draws the jobs (default: %(default)s)")
    add("--repeats", type=int, help=f"real runs of each policy (default: {REPEATS}, or 1 with --short)")
    add("--short", action="store_true", help=f"{SHORT_SECONDS} s of jobs, not {SECONDS}, and only the first change")
    add("--keep", type=Path, metavar="FOLDER", help="save the recordings, models and runs there, and reuse the runs")
    add("--check", action="store_true", help="exit with 1 on a miss; with --short, only in the jobs lost")
    options = parser.parse_args()
    if options.repeats is None:
        options.repeats = 1 if options.short else REPEATS
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    for name in options.systems:
        if missing := [program for program in SYSTEMS[name].programs if not shutil.which(program)]:
            parser.error(f"{name} needs {' and '.join(missing)} on the PATH")
    return options


class Journey:
    """Of one application."""

    starting = threading.Lock()  # Starting is what takes processor time, which the running ones must not lack.

    def __init__(self, application: Application, traffic: Traffic, folder: Path, stop: threading.Event) -> None:
        self.application, self.traffic, self.stop = application, traffic, stop
        self.environment = environment_of(SYSTEMS[application.system])
        self.folder = folder / f"{application.system}.{_digest(traffic)}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.recording, self.log = self.folder / "today.jsonl", self.folder / "workers.log"
        self.real: dict[Change | None, list[dict[str, Outcomes]]] = {}
        self.models: dict[str, Model] = {}

    def run(self, repeats: int) -> None:
        system, pools, changes = self.application.system, self.application.pools, self.application.changes
        today = Release(pools)
        self.real[None] = self._side_by_side([today], repeats)[0]
        model = self.models["the recording"] = Model([self.recording], self.folder / "model.toml")
        releases = [model.release(change, system, pools) for change in changes]
        self.real |= zip(changes, self._side_by_side(releases, repeats), strict=True)

    def rows(self) -> dict[str, dict[str, comparing.Row]]:
        """By what the model was imported from, and by policy."""
        if self.application.has_log:
            self.models["the recording and the log"] = Model([self.recording, self.log], self.folder / "logged.toml")
        return {
            sources: {
                change.title if change else TODAY: comparing.compare(real, model.forecast(change))
                for change, real in self.real.items()
            }
            for sources, model in self.models.items()
        }

    def _side_by_side(self, releases: list[Release], repeats: int) -> list[list[dict[str, Outcomes]]]:
        with ThreadPoolExecutor(len(releases) * repeats) as threads:
            runs = [[threads.submit(self._run, each, repeat) for repeat in range(repeats)] for each in releases]
        return [[run.result() for run in each] for each in runs]

    def _run(self, release: Release, repeat: int) -> dict[str, Outcomes]:
        """With no exported file it is a run of today, of which the first is recorded."""
        saved = self.folder / f"attempts.{_digest(release)}.{repeat}.json"
        if not saved.exists():
            with Run(self.application, self.traffic, self.environment, self.stop) as run:
                with self.starting:
                    if self.stop.is_set():
                        raise Stopped
                    run.start(release)
                attempts = run.run() if release.files or repeat else run.record(self.recording, self.log)
                saved.write_text(json.dumps(attempts))
        return self.traffic.outcomes([Attempt(*row) for row in json.loads(saved.read_text())])


def _digest(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:8]


def main() -> int:
    options = _options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that what was started is stopped.
    stop, faults = threading.Event(), []
    with tempfile.TemporaryDirectory(prefix="queuelab-journey-") as scratch:
        journeys = []
        for name in options.systems:
            application = APPLICATIONS[name]
            if options.short:
                application = application._replace(changes=application.changes[:1], has_log=False)
            traffic = Traffic.draw(application.types, SHORT_SECONDS if options.short else SECONDS, options.seed)
            journeys.append(Journey(application, traffic, (options.keep or Path(scratch)).resolve(), stop))

        with ThreadPoolExecutor(len(journeys)) as threads, ExitStack() as stack:
            stack.callback(stop.set)
            for ended in as_completed([threads.submit(each.run, options.repeats) for each in journeys]):
                ended.result()
        print(f"{os.cpu_count()} cores; load average over 5 minutes {os.getloadavg()[1]:.1f}.")
        print(f"Figures are the median of {options.repeats} real runs / the forecast. Misses are in bold.")
        print("In brackets are the ranges of the real runs / of the replications.")
        for journey in journeys:
            for sources, rows in journey.rows().items():
                title = f"{SYSTEMS[journey.application.system].title}, from {sources}"
                print(f"\n{title}. {journey.models[sources].conclusion}\n\n{comparing.report(rows)}")
                judge = comparing.wrong_counts if options.short else comparing.misses
                faults += [f"{title}: {each}" for each in judge(rows)]
    if options.check and faults:
        sys.exit("\n".join(["The check fails:", *faults]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
