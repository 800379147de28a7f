"""Three large uploads at once to a real web process and worker, and the most memory that each of the two takes.

    python -m benchmarks.uploads [--mb 450] [--uploads 3]

With QUEUELAB_TEST_TEAM=1 it runs on gunicorn, PostgreSQL and Redis. Exits with 1 if the web process passes 500 MB, or
the worker and its importer 2 GB. It needs Linux.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.trace_import import jobs
from tests.deployment.services import Postgres
from tests.deployment.site import Site

MAX_WEB_MB, MAX_WORKER_MB = 500, 2000
ROWS_AT_ONCE = 50_000
BOUNDARY = "between-the-fields"


def write(path: Path, mb: int) -> int:
    """Gives the number of jobs."""
    with path.open("wb") as file:
        for first in count(0, ROWS_AT_ONCE):
            if file.tell() >= mb * 10**6:
                return first
            file.write(jobs(first, ROWS_AT_ONCE).write_csv(include_header=not first).encode())
    raise AssertionError


def imported_jobs(site: Site, path: Path) -> int:
    """Sends it as a form, as the page does, and waits for the import."""
    start = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="{path.name}"\r\n\r\n'.encode()
    end = f"\r\n--{BOUNDARY}--\r\n".encode()

    def body() -> Iterator[bytes]:
        yield start
        with path.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")
        yield end

    headers = {
        "Authorization": f"Bearer {site.token}",
        "Content-Type": f"multipart/form-data; boundary={BOUNDARY}",
        "Content-Length": str(len(start) + path.stat().st_size + len(end)),
    }
    connection = HTTPConnection("127.0.0.1", site.port, timeout=1800)
    connection.request("POST", "/api/traces", body(), headers)
    address = f"/api/traces/{json.load(connection.getresponse())['id']}"
    connection.close()
    while (reply := site.request("GET", address)).status == 202:
        time.sleep(1)
    if reply.status != 200:
        raise SystemExit(reply.text)
    return int(reply.json["jobs"])


def peak_mb(process: psutil.Process) -> float:
    """The kernel's own record, so that no brief peak is missed."""
    with suppress(OSError, IndexError):
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024 / 1e6
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mb", type=int, default=450)
    parser.add_argument("--uploads", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if postgres := Postgres() if os.environ.get("QUEUELAB_TEST_TEAM") else None:
            stack.callback(postgres.close)
        rows = write(home / "jobs.csv", options.mb)
        site = stack.enter_context(Site(home, postgres))
        web, worker, importer_mb = site.web(processes=1), site.worker(), 0.0
        start, pool = time.perf_counter(), stack.enter_context(ThreadPoolExecutor(options.uploads))
        uploads = [pool.submit(imported_jobs, site, home / "jobs.csv") for _ in range(options.uploads)]
        while not all(each.done() for each in uploads):
            importer_mb = max(importer_mb, sum(map(peak_mb, worker.children())))
            time.sleep(0.05)
        if {each.result() for each in uploads} != {rows}:
            raise SystemExit("jobs were lost")
        found = {
            "jobs_each": rows,
            "seconds": time.perf_counter() - start,
            "web_mb": max(map(peak_mb, [web, *web.children()])),
            "worker_mb": peak_mb(worker),
            "importer_mb": importer_mb,
        }
        print(json.dumps({key: round(value) for key, value in found.items()}), site.log(), sep="\n")
    return int(found["web_mb"] > MAX_WEB_MB or found["worker_mb"] + importer_mb > MAX_WORKER_MB)


if __name__ == "__main__":
    sys.exit(main())
