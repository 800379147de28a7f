"""Whether a fit queues like its trace: its mean and p95 wait over the replay's, on pools that are 70% and 90% busy.

    python -m benchmarks.fits [--verbose] [TRACE ...]

With no files it generates traces. Exits with 1 if a fit misses by over 25% without saying so, or if over a sixth miss.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import engine
from engine.files import dumps
from engine.fitting.fit_check import busy_seconds
from engine.fitting.scenario_fit import Fit, fit
from engine.planning.plan import plan
from engine.simulation import load_kernel, run_plan
from engine.spec.scenario import Scenario
from engine.traces.loader import TraceLoader
from engine.traces.stretches import cuts_us
from engine.traces.trace import Trace

TOLERANCE = 0.25
NEGLIGIBLE = 0.02  # A difference of less than this share of the mean duration is no miss, whatever the ratio.
REPLICATIONS = 10
MOST_TRAFFIC = 5  # Beyond it the pool is slowed instead, as a parametric fit's jobs multiply with it.
DAY = 86_400


class Measured(NamedTuple):
    trace: Trace
    fitted: Fit
    ratios: list[float]  # Of the mean and of p95 at 70% load, and then at 90%.
    lines: int  # Of the written file.
    seconds: float


def generated(folder: Path, jobs: int = 20_000) -> Iterator[Path]:
    rng = np.random.default_rng(1)
    steady, usual = np.sort(rng.uniform(0, DAY, jobs)), rng.lognormal(0, 0.8, jobs)
    sizes = np.minimum(rng.zipf(1.8, jobs), 400)
    hours = np.interp(steady / DAY, [0, 0.1, 0.9, 1], [0, 8, 18, 24])
    traces = {
        "steady": (steady, usual),
        "schedule": (np.arange(jobs) // 50 * 300.0, usual),
        "daily": (hours * 3600 + DAY * rng.integers(0, 7, jobs), usual),
        "growing": (np.sqrt(steady * DAY), usual),
        "uneven-bursts": (np.repeat(np.cumsum(rng.exponential(30, jobs)), sizes)[:jobs], usual),
        "on-and-off": (np.cumsum(rng.exponential(np.repeat(rng.choice([0.3, 8], jobs), sizes * 10)[:jobs])), usual),
        "slow-spells": (steady, usual * np.repeat(rng.choice([1, 8], jobs, p=[0.9, 0.1]), 100)[:jobs]),
        "rare-long-jobs": (steady, rng.pareto(1.3, jobs) + 0.1),
    }
    for name, (at, durations) in traces.items():
        pl.DataFrame({"at": np.sort(at), "duration": durations}).write_csv(path := folder / f"{name}.csv")
        yield path


def setups(busy_slots: float, load: float) -> Iterator[tuple[str, int, float, float]]:
    """The ways to a load, each with its slots, their speed and the scenario's `load`. Most are not the check's."""
    slots = max(round(busy_slots / load), 1)
    yield "slots", slots, busy_slots / slots / load, 1
    for slots in 1, 6, 50:
        yield "speed", slots, busy_slots / slots / load, 1
    for slots in 2, 20:
        traffic = min(max(slots * load / busy_slots, 1 / MOST_TRAFFIC), MOST_TRAFFIC)
        yield "load", slots, busy_slots * traffic / slots / load, traffic


def experiment_on(fitted: Fit, path: Path) -> dict[str, Any]:
    """The chosen kind of fit alone, without the incidents and settings that an import adds."""
    resampled = {"trace": {"file": path.name, "resample": fitted.resample}, "pools": fitted.scenario["pools"]}
    return {"description": " ".join(fitted.notes), "scenario": resampled if fitted.resample else fitted.scenario}


def waits(data: dict[str, Any], loader: TraceLoader, slots: int, speed: float, traffic: float) -> list[float]:
    scenario = data["scenario"] | {"load": traffic, "pools": [{"workers": slots, "speed": speed}]}
    experiment = engine.parse(engine.Experiment, {"scenario": scenario, "replications": REPLICATIONS})
    experiment._trace_loader = loader
    metrics = run_plan(plan(experiment)).cells[0].metrics
    return [metrics[figure] or 0 for figure in ("wait_mean", "wait_p95")]


def ratios(path: Path, loader: TraceLoader, trace: Trace, fitted: Fit, load: float, verbose: bool) -> list[float]:
    """For the mean and for p95, the ratio that is furthest from 1."""
    written = [{"scenario": {"trace": {"file": path.name}}}, experiment_on(fitted, path)]
    work, found = busy_seconds(trace), []
    for way, slots, speed, traffic in setups(work / (trace.last_arrival - trace.at_us[0] / 1e6), load):
        real, own = (waits(each, loader, slots, speed, traffic) for each in written)
        negligible = NEGLIGIBLE * work / len(trace) / speed
        row = [b / a if a else math.inf for a, b in zip(real, own, strict=True)]
        found.append(
            [
                1 if abs(a - b) < negligible and abs(r - 1) > TOLERANCE else r
                for a, b, r in zip(real, own, row, strict=True)
            ]
        )
        if verbose:
            print(f"  {load:.0%} by {way:5} on {slots:5} slots: mean {row[0]:.2f} of {real[0]:.4g} s, p95 {row[1]:.2f}")
    return [max(column, key=lambda ratio: abs(ratio - 1)) for column in zip(*found, strict=True)]


def measure(path: Path, verbose: bool = False) -> Measured:
    loader = TraceLoader(path.parent)
    played = loader.replay(engine.parse(Scenario, {"trace": {"file": path.name}}))
    assert played is not None
    start = time.process_time()
    fitted = fit(played.trace)
    seconds = time.process_time() - start
    text = dumps(engine.parse(engine.Experiment, experiment_on(fitted, path)))[0]
    found = [each for load in (0.7, 0.9) for each in ratios(path, loader, played.trace, fitted, load, verbose)]
    return Measured(played.trace, fitted, found, text.count("\n"), seconds)


def kind(trace: Trace, fitted: Fit) -> str:
    if not fitted.resample:
        return "rates"
    jobs = np.diff(np.searchsorted(trace.at_us, cuts_us(trace.at_us, trace.duration_us, round(fitted.resample * 1e6))))
    return f"{len(jobs):,}, {jobs.max() / len(trace):.0%}" if len(jobs) > 2 else "replay"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, metavar="TRACE")
    parser.add_argument("--verbose", action="store_true", help="print every pool's ratios, and the notes")
    options = parser.parse_args()
    load_kernel()
    print(
        "| Trace | Jobs | Stretches, most | Mean, 70% | p95, 70% | Mean, 90% | p95, 90% | Warned | Lines | CPU time |"
    )
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        for path in options.traces or generated(Path(folder)):
            measured = measure(path, options.verbose)
            trace, fitted = measured.trace, measured.fitted
            outcomes.append((all(abs(ratio - 1) <= TOLERANCE for ratio in measured.ratios), fitted.is_alike))
            cells = [path.stem, f"{len(trace):,}", kind(trace, fitted), *(f"{each:.2f}" for each in measured.ratios)]
            cells += ["no" if fitted.is_alike else "yes", str(measured.lines), f"{measured.seconds:.2f} s"]
            print(f"| {' | '.join(cells)} |", *(fitted.notes[1:] if options.verbose else ()), flush=True)
    within, silent = sum(is_within for is_within, _ in outcomes), outcomes.count((False, True))
    print(f"{within} of {len(outcomes)} are within {TOLERANCE:.0%} on every pool. Silent misses: {silent}.")
    return int(silent > 0 or 6 * within < 5 * len(outcomes))


if __name__ == "__main__":
    sys.exit(main())
