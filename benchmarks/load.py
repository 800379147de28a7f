"""QueueLab's own queue under load, against real processes.

python -m benchmarks.load [--team]

--team uses PostgreSQL, Redis and gunicorn, which must be installed. It exits with 1 if an experiment did not finish
exactly once or a process logged an error; slow figures are only reported.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import engine
from tests.deployment.services import Postgres, wait_for
from tests.deployment.site import Site

BURST = 200
CLIENTS = 8
ALONE = 30
REPEATS = 3


def spec(jobs: int, replications: int) -> dict[str, Any]:
    job_type = {"rate": 2.8, "duration": {"dist": "exponential", "mean": 1}, "fail_rate": 0.12}
    scenario = {"jobs": jobs, "job_types": [job_type], "pools": [{"workers": 4}]}
    return {"replications": replications, "scenario": scenario}


SMALL = spec(jobs=1000, replications=3)
LARGE = spec(jobs=500_000, replications=200)


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def wait_until_idle(site: Site) -> None:
    unfinished = "SELECT 1 FROM experiments_experiment WHERE status IN ('queued', 'running') LIMIT 1"
    wait_for(lambda: not site.sql(unfinished), seconds=900, pause=0.1)


def seconds_to_finish(site: Site, experiment: dict[str, Any]) -> float:
    """From just before the request to the stored result."""
    start = time.time()
    submitted = site.submit(experiment)
    wait_until_idle(site)
    return datetime.fromisoformat(site.state(submitted)["finished_at"]).timestamp() - start


def cpu_seconds(site: Site) -> float:
    processes = [each for parent in site.processes for each in (parent, *parent.children(True))]
    return float(sum(sum(process.cpu_times()[:2]) for process in processes))


def measure_overhead(site: Site) -> None:
    experiment = engine.parse(engine.Experiment, SMALL)
    simulating = statistics.median(timed(lambda: engine.run(experiment, threads=1)) for _ in range(ALONE))
    alone = statistics.median(seconds_to_finish(site, SMALL) for _ in range(ALONE))
    print(f"One at a time: {alone * 1000:.0f} ms from request to result, {simulating * 1000:.1f} ms of it simulating")
    print(f"  overhead: {alone - simulating:.3f} s an experiment (aim: 0.060)")


def measure_burst(site: Site, workers: str) -> None:
    with ThreadPoolExecutor(CLIENTS) as clients:
        cpu, start = cpu_seconds(site), time.perf_counter()
        latencies = list(clients.map(lambda _: timed(lambda: site.submit(SMALL)), range(BURST)))
    submitting = time.perf_counter() - start
    p95 = statistics.quantiles(latencies, n=20)[-1]
    print(f"Burst of {BURST}, {workers}: {BURST / submitting:.0f} submissions/s, p95 {p95 * 1000:.0f} ms")
    if workers == "workers running":
        wait_until_idle(site)
        each = (cpu_seconds(site) - cpu) / BURST
        print(f"  all done in {time.perf_counter() - start:.2f} s; {each * 1000:.1f} ms of CPU an experiment")


def pieces_at_once(site: Site) -> float:
    """The latest experiment's mean number of running pieces. Other load on the machine hardly moves it."""
    events = site.events(site.request("GET", "/api/experiments?limit=1").json["items"][0]["id"])
    times = [datetime.fromisoformat(event["at"]).timestamp() for event in events]
    signs = [{"piece_started": -1, "piece_done": 1}.get(event["kind"], 0) for event in events]
    return sum(sign * (at - times[0]) for sign, at in zip(signs, times, strict=True)) / (times[-1] - times[0])


def measure_scaling(site: Site) -> None:
    seconds = []
    for workers in ("one worker", "two workers"):
        site.worker(threads=1)
        cpu = cpu_seconds(site)
        seconds.append(statistics.median(seconds_to_finish(site, LARGE) for _ in range(REPEATS)))
        used = f"{(cpu_seconds(site) - cpu) / REPEATS:.1f} s of CPU, {pieces_at_once(site):.2f} pieces at once"
        print(f"100 million jobs, {workers}: {seconds[-1]:.1f} s ({used})")
    print(f"  two are {seconds[0] / seconds[1]:.2f} times as fast as one (aim: 1.7)")


def faults(site: Site) -> list[str]:
    checks = {
        "experiments not done": "SELECT id FROM experiments_experiment WHERE status <> 'done'",
        "pieces not run exactly once": "SELECT id FROM experiments_piece WHERE claims <> 1 OR status <> 'done'",
        "experiments not ended exactly once": (
            "SELECT id FROM experiments_experiment AS x "
            "WHERE (SELECT count(*) FROM experiments_event WHERE experiment_id = x.id AND kind = 'done') <> 1"
        ),
    }
    found = [f"{len(rows)} {fault}" for fault, query in checks.items() if (rows := site.sql(query))]
    return found + [line for line in site.log().splitlines() if "database is locked" in line or " ERROR " in line]


@contextmanager
def fresh_site(postgres: Postgres | None, found: list[str]) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as home, Site(Path(home), postgres) as site:
        site.web()
        yield site
        found += faults(site)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--team", action="store_true")
    parser.add_argument("--no-scaling", action="store_true", help="Leave out the large experiment.")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    found: list[str] = []
    with ExitStack() as stack:
        postgres = Postgres() if options.team else None
        if postgres:
            stack.callback(postgres.close)
        with fresh_site(postgres, found) as site:
            for _ in range(CLIENTS):
                site.submit(SMALL)
            measure_burst(site, "no worker yet")
            site.worker(threads=2)
            wait_until_idle(site)
            measure_overhead(site)
            measure_burst(site, "workers running")
        if not options.no_scaling:
            with fresh_site(postgres, found) as site:
                measure_scaling(site)
    print("\n".join(found) or 'Every experiment finished exactly once, with no "database is locked".')
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
