"""Importing a trace against Polars reading the same file, and the memory that it takes.

    python -m benchmarks.trace_import [--rows 20000000] [--repeats 3] [--only WORD] [--folder PATH]

Exits with 1 if an import takes over three times the library's time, or over 2 GB for 20 million rows. It needs Linux.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from xopen import xopen

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from engine.importing.figures import Figures  # noqa: E402
from engine.importing.model import Model, read_sources  # noqa: E402
from engine.importing.source import Source  # noqa: E402
from engine.spec.trace import TraceMapping  # noqa: E402

MAX_RATIO = 3
MAX_MB, FOR_ROWS = 2000, 20_000_000
ROWS_AT_ONCE, WARM_UP_ROWS = 1_200_000, 400
TYPES = pl.Series(["mail.send", "reports.build", "webhooks.deliver"])


def jobs(first: int, rows: int) -> pl.DataFrame:
    """A hundred a second."""
    rng = np.random.default_rng(first)
    return pl.DataFrame(
        {
            "id": np.arange(first, first + rows),
            "type": TYPES.gather(rng.integers(3, size=rows)),
            "created_at": 1_741_946_400 + np.sort(rng.uniform(first, first + rows, rows) / 100).round(3),
            "duration": rng.lognormal(0, 1, rows).round(4),
            "status": pl.Series(["success", "failed"]).gather((rng.random(rows) < 0.05).astype(int)),
        }
    )


def _as_text(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1000).cast(pl.Int64).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")


def with_iso_times(first: int, rows: int) -> pl.DataFrame:
    return jobs(first, rows).with_columns(_as_text(pl.col("created_at")))


def with_history(first: int, rows: int) -> pl.DataFrame:
    """As a database exports them: in no order, in whole seconds, and with ids that are text."""
    job, created = pl.col("id"), pl.col("created_at")
    return (
        jobs(first, rows)
        .select(
            *("type", "status"),
            id="job-" + job.hash().cast(pl.String),
            queue=pl.col("type").str.head(4),
            worker="host-" + (job % 40).cast(pl.String),
            attempts=1 + (job % 20 == 0),
            created_at=_as_text(created.floor()),
            started_at=_as_text((created + 1).floor()),
            finished_at=_as_text((created + 1 + pl.col("duration")).floor()),
        )
        .sample(fraction=1, shuffle=True, seed=1)
    )


def events(first: int, rows: int) -> pl.DataFrame:
    """Four lines for each job."""
    each = jobs(first // 4, rows // 4).select(
        "duration", uuid=pl.col("id").hash().cast(pl.String), name="type", at="created_at"
    )
    at, host = pl.col("at"), pl.lit("celery@host")
    lines = {
        "task-sent": {"timestamp": at, "name": pl.col("name"), "queue": pl.lit("celery"), "retries": pl.lit(0)},
        "task-received": {"timestamp": at + 0.001, "name": pl.col("name"), "hostname": host, "retries": pl.lit(0)},
        "task-started": {"timestamp": at + 0.002, "hostname": host},
        "task-succeeded": {"timestamp": at + 0.002 + pl.col("duration"), "runtime": pl.col("duration")},
    }
    frames = [each.select(type=pl.lit(kind), uuid="uuid", **fields) for kind, fields in lines.items()]
    return pl.concat(frames, how="diagonal").sort("timestamp")


def _read_csv_with_dates(*names: str) -> Callable[[Path], pl.DataFrame]:
    return partial(pl.read_csv, schema_overrides=dict.fromkeys(names, pl.Datetime("us", "UTC")))


@dataclass(frozen=True)
class Kind:
    rows: Callable[[int, int], pl.DataFrame]
    suffix: str
    library: Callable[[Path], pl.DataFrame]  # How Polars alone reads it into the same values.
    rows_a_job: int = 1


KINDS = {
    "CSV, epoch times": Kind(jobs, "csv", pl.read_csv),
    "CSV, ISO times": Kind(with_iso_times, "csv", _read_csv_with_dates("created_at")),
    "CSV, nine columns": Kind(with_history, "csv", _read_csv_with_dates("created_at", "started_at", "finished_at")),
    "CSV, gzip": Kind(jobs, "csv.gz", pl.read_csv),
    "JSON Lines": Kind(jobs, "jsonl", pl.read_ndjson),
    "JSON Lines, gzip": Kind(jobs, "jsonl.gz", pl.read_ndjson),
    "Parquet": Kind(jobs, "parquet", pl.read_parquet),
    "Celery events": Kind(events, "jsonl", partial(pl.read_ndjson, infer_schema_length=5000), rows_a_job=4),
}


def write(kind: Kind, rows: int, path: Path) -> None:
    parts = (kind.rows(first, min(ROWS_AT_ONCE, rows - first)) for first in range(0, rows, ROWS_AT_ONCE))
    if kind.suffix == "parquet":
        pl.concat(parts).write_parquet(path)
        return
    file: IO[bytes]
    with xopen(path, "wb", threads=0) as file:
        for number, part in enumerate(parts):
            text = part.write_csv(include_header=not number) if "csv" in kind.suffix else part.write_ndjson()
            file.write(text.encode())


def imported_jobs(path: Path) -> int:
    """All that `queuelab import --json` does."""
    inputs = read_sources([Source(path.name, path)], TraceMapping(), Figures())
    assert Model(inputs, scans_all=False).backtest.conclusion
    return len(inputs.trace or ())


def read_once(name: str, reader: str, path: Path) -> dict[str, float]:
    """After a small file of the kind, so that neither reader's time includes loading its code."""
    kind = KINDS[name]
    read = imported_jobs if reader == "import" else lambda file: kind.library(file).height
    with tempfile.TemporaryDirectory() as folder:
        write(kind, WARM_UP_ROWS, small := Path(folder, path.name))
        read(small)
    start, used = time.perf_counter(), time.process_time()
    count = read(path)
    seconds, cpu = time.perf_counter() - start, time.process_time() - used
    peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {"count": count, "seconds": seconds, "cpu": cpu, "mb": int(peak_kb) * 1024 / 1e6}


def measure(name: str, rows: int, repeats: int, folder: Path) -> dict[str, float]:
    """Each reading has a new process. The two readers take turns, so that other work hits them alike."""
    kind = KINDS[name]
    if not (path := folder / f"{kind.rows.__name__}-{rows}.{kind.suffix}").exists():
        write(kind, rows, path)
    runs: dict[str, list[dict[str, Any]]] = {"import": [], "library": []}
    for _ in range(repeats):
        for reader, found in runs.items():
            command = [sys.executable, "-m", "benchmarks.trace_import", "--once", name, reader, str(path)]
            found.append(json.loads(subprocess.check_output(command, cwd=ROOT)))
    ours, theirs = ({key: min(run[key] for run in found) for key in found[0]} for found in runs.values())
    if ours["count"] * kind.rows_a_job != theirs["count"]:
        raise SystemExit(f"{name}: rows were lost")
    return {
        "file_mb": path.stat().st_size / 1e6,
        "seconds": ours["seconds"],
        "library_seconds": theirs["seconds"],
        "ratio": ours["seconds"] / theirs["seconds"],
        "cpu": ours["cpu"],
        "cpu_ratio": ours["cpu"] / theirs["cpu"],
        "peak_mb": max(run["mb"] for run in runs["import"]),
        "library_peak_mb": theirs["mb"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=FOR_ROWS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the kinds of file whose names match this pattern")
    parser.add_argument("--folder", type=Path, help="keeps the files, for the next run")
    parser.add_argument("--once", nargs=3, help=argparse.SUPPRESS)
    options, missed = parser.parse_args(), False
    if options.once:
        print(json.dumps(read_once(options.once[0], options.once[1], Path(options.once[2]))))
        return 0
    for name in filter(re.compile(options.only).search, KINDS):
        with tempfile.TemporaryDirectory() as folder:
            found = measure(name, options.rows, options.repeats, options.folder or Path(folder))
        print(json.dumps({"kind": name} | {key: round(value, 2) for key, value in found.items()}), flush=True)
        missed |= found["ratio"] > MAX_RATIO or found["peak_mb"] > MAX_MB * max(1, options.rows / FOR_ROWS)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
