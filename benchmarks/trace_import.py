"""Importing a trace against Polars reading the same file, and how its time and memory grow.

    python -m benchmarks.trace_import [--rows 1000000]

Exits with 1 if an import takes over three times the library's time, or grows much faster than the file.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from engine.spec.trace import TraceMapping  # noqa: E402
from engine.traces.reading import read_trace  # noqa: E402

MAX_RATIO = 3
MAX_GROWTH = 1.5  # Of the cost of a row, in a file four times as long.
REPEATS = 5
MEASURE_MEMORY = """
import pathlib, re, sys
from benchmarks.trace_import import imported
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
before = peak()
imported(pathlib.Path(sys.argv[1]))
print((peak() - before) * 1024)
"""


def jobs(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(1)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "type": rng.choice(["mail.send", "reports.build", "webhooks.deliver"], rows),
            "created_at": 1_741_946_400 + np.sort(rng.uniform(0, 86_400, rows)).round(3),
            "duration": rng.lognormal(0, 1, rows).round(4),
            "status": rng.choice(["success", "failed"], rows, p=[0.95, 0.05]),
        }
    )


def with_iso_times(frame: pl.DataFrame) -> pl.DataFrame:
    times = (pl.col("created_at") * 1000).cast(pl.Int64).cast(pl.Datetime("ms"))
    return frame.with_columns(times.dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))


# How each kind of file is written, and how the library alone reads it into the same values.
KINDS: dict[str, tuple[Callable[[pl.DataFrame, Path], object], Callable[[Path], pl.DataFrame]]] = {
    "CSV, epoch times": (lambda frame, path: frame.write_csv(path), pl.read_csv),
    "CSV, ISO times": (
        lambda frame, path: with_iso_times(frame).write_csv(path),
        lambda path: pl.read_csv(path, schema_overrides={"created_at": pl.Datetime("us", "UTC")}),
    ),
    "JSON Lines": (lambda frame, path: frame.write_ndjson(path), pl.read_ndjson),
    "JSON": (lambda frame, path: frame.write_json(path), pl.read_json),
}


def imported(path: Path) -> int:
    return read_trace(path, TraceMapping())[1].jobs


def best_seconds(path: Path, *readers: Callable[[Path], object]) -> list[float]:
    """The readers take turns, so that other work on the machine hits them alike."""
    best = [float("inf")] * len(readers)
    for _ in range(REPEATS):
        for index, reader in enumerate(readers):
            start = time.perf_counter()
            reader(path)
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def peak_bytes(path: Path) -> int:
    """What an import adds to a new process's peak. It needs Linux."""
    return int(subprocess.check_output([sys.executable, "-c", MEASURE_MEMORY, path], cwd=ROOT))


def measure(kind: str, rows: int, folder: Path) -> dict[str, float]:
    write, library = KINDS[kind]
    short, long = folder / "short", folder / "long"
    write(jobs(rows // 4), short)
    write(jobs(rows), long)
    if imported(long) != rows:
        raise SystemExit(f"{kind}: rows were lost")
    ours, theirs = best_seconds(long, imported, library)
    memory = peak_bytes(long)
    return {
        "seconds": ours,
        "library_seconds": theirs,
        "ratio": ours / theirs,
        "time_growth": ours / best_seconds(short, imported)[0] / 4,
        "memory_over_file": memory / long.stat().st_size,
        "memory_growth": memory / peak_bytes(short) / 4,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, missed = parser.parse_args().rows, False
    with tempfile.TemporaryDirectory() as folder:
        for kind in KINDS:
            found = measure(kind, rows, Path(folder))
            print(json.dumps({"kind": kind} | {key: round(value, 3) for key, value in found.items()}), flush=True)
            missed |= found["ratio"] > MAX_RATIO or max(found["time_growth"], found["memory_growth"]) > MAX_GROWTH
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
