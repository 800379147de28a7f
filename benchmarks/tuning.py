"""Does tuning find the full grid's best cell, and in what share of its runs?

    python -m benchmarks.tuning [--spaces 24] [--first 300]

Each space is drawn from its number alone: the kind of question, the load, the durations, the limits and the seed.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import engine
from engine.planning.grid import Grid
from engine.planning.replications import USUAL_REPLICATIONS
from engine.results.comparing import MIN_LEAD
from engine.results.contest import COSTS
from engine.spec.goals import parse_requirement, strain_of
from engine.tuning import TuningResult, tune

Data = dict[str, Any]
WORKERS = "scenario.pools.0.workers"
REFERENCE_RUNS = 1000  # Of each cell that could be the best.
NEAR = 0.15  # A cell could be, if its first runs are within so much of the limits and of the best.


def _range(first: float, last: float, steps: int) -> Data:
    return {"from": first, "to": last, "steps": steps}


def _scenario(chance: Random, slots: float, **job_type: Any) -> Data:
    """About 2,000 jobs that keep so many slots busy."""
    median = round(chance.uniform(0.5, 2), 2)
    duration = {"dist": "lognormal", "p50": median, "p95": round(median * chance.uniform(2, 5), 2)}
    rate = round(slots / median / 1.3, 2)
    return {"duration": round(2000 / rate), "job_types": [{"rate": rate, "duration": duration, **job_type}]}


def workers(chance: Random) -> Data:
    return {
        "objective": "worker_seconds",
        "require": [f"wait_p95 < {chance.uniform(0.5, 3):.1f}"],
        "scenario": _scenario(chance, chance.uniform(8, 50)),
        "vary": {WORKERS: _range(1, 100, 100)},
    }


def retries(chance: Random) -> Data:
    fault = {"dist": "exponential", "mean": round(chance.uniform(2, 8), 1)}
    return {
        "objective": "latency_p99",
        "require": ["lost < 0.2%"],
        "scenario": _scenario(chance, 5, fail_rate=round(chance.uniform(0.04, 0.12), 2), fault_duration=fault)
        | {"pools": [{"workers": chance.choice([8, 9, 10])}]},
        "vary": {
            "policy.retry.max_attempts": _range(2, 9, 8),
            "policy.retry.base": [0.1, 0.25, 0.5, 1, 2, 4, 8, 16],
            "policy.retry.curve": ["fixed", "linear", "exponential"],
        },
    }


def timeouts(chance: Random) -> Data:
    return {
        "objective": "worker_seconds",
        "require": ["lost < 0.5%", f"latency_p95 < {chance.uniform(10, 20):.0f}"],
        "scenario": _scenario(chance, chance.uniform(4, 10), hang_rate=round(chance.uniform(0.01, 0.04), 3)),
        "vary": {WORKERS: _range(4, 23, 20), "policy.timeout": _range(4, 48, 12)},
    }


def batches(chance: Random) -> Data:
    scenario = _scenario(chance, chance.uniform(3, 5)) | {"pools": [{"overhead": round(chance.uniform(2, 5), 1)}]}
    return {
        "objective": "worker_seconds",
        "require": [f"latency_p95 < {chance.uniform(20, 35):.0f}"],
        "scenario": scenario,
        "vary": {WORKERS: _range(3, 18, 16), "policy.batch.size": _range(1, 10, 10), "policy.batch.wait": [0, 3]},
    }


def autoscaling(chance: Random) -> Data:
    profile = {"period": 200, "factors": [0.5, 1, round(chance.uniform(1.5, 2.5), 1), 0.5]}
    return {
        "objective": "worker_seconds",
        "require": [f"wait_p95 < {chance.uniform(8, 20):.0f}"],
        "scenario": _scenario(chance, chance.uniform(4, 8), profile=profile),
        "policies": [{"autoscale": {"min": 1, "max": 40, "target": 2, "interval": 5, "startup": 10}}],
        "vary": {
            "policy.autoscale.target": _range(1, 12, 12),
            "policy.autoscale.min": _range(1, 9, 5),
            "policy.autoscale.stabilize": [0, 15, 30, 60],
        },
    }


def outage(chance: Random) -> Data:
    scenario = _scenario(chance, chance.uniform(4, 8), dependency="api")
    incident = {"kind": "outage", "at": scenario["duration"] // 4, "duration": scenario["duration"] // 12}
    return {
        "objective": "worker_seconds",
        "require": ["lost <= 0", f"latency_p95 < {incident['duration'] * chance.uniform(1.2, 2):.0f}"],
        "scenario": scenario | {"dependencies": [{"name": "api"}], "incidents": [incident]},
        "vary": {
            WORKERS: _range(4, 17, 14),
            "policy.retry.max_attempts": [3, 5, 8, 12],
            "policy.retry.cap": [2, 8, 30],
            "policy.order": ["fifo", "lifo"],
        },
    }


KINDS: tuple[Callable[[Random], Data], ...] = (workers, retries, timeouts, batches, autoscaling, outage)


def space(number: int) -> engine.Experiment:
    kind = KINDS[number % len(KINDS)]
    data = kind(Random(number))
    data["scenario"]["seed"] = number + 1
    return engine.parse(engine.Experiment, data | {"name": f"{number} {kind.__name__}"})


def _strain(cell: engine.CellResult) -> float:
    """Its worst figure over its limit, going by the means."""
    strains = (strain_of(parse_requirement(c.requirement), c.mean) if c.mean is not None else 9 for c in cell.checks)
    return max(strains, default=0)


@dataclass(frozen=True)
class Truth:
    """What long runs, on a seed that tuning never meets, say of the cells that the full grid leaves in question."""

    size: int
    objective: str
    cells: dict[str, engine.CellResult]

    @classmethod
    def of(cls, experiment: engine.Experiment, chosen: str | None) -> "Truth":
        scenario = experiment.scenario.model_copy(update={"seed": experiment.scenario.seed + 10**6})
        other = experiment.model_copy(update={"scenario": scenario, "replications": USUAL_REPLICATIONS})
        cells, grid = engine.run(other).cells, Grid(other)
        scores = [cell.metrics[experiment.objective] or 0 for cell in cells]
        safe = min((s for s, cell in zip(scores, cells, strict=True) if _strain(cell) < 1 - NEAR), default=math.inf)
        open_ = [n for n, cell in enumerate(cells) if scores[n] <= safe * 1.02 and _strain(cell) < 1 + NEAR]
        open_ += [n for n, cell in enumerate(cells) if cell.name == chosen and n not in open_]
        long_runs = {cells[n].name: engine.run(grid.alone(n, REFERENCE_RUNS)).cells[0] for n in open_}
        return cls(len(cells), experiment.objective, long_runs)

    def judge(self, result: TuningResult) -> str:
        holding = {
            name: cell.metrics[self.objective] or 0
            for name, cell in self.cells.items()
            if cell.meets_requirements and not (cell.overloaded and self.objective in COSTS)
        }
        if result.best and any(check.missed for check in self.cells[result.best.name].checks):
            return "**no**: it misses the requirements"
        if result.best is None or not holding:
            return "**no**: it found none" if holding else "the best"
        best = min(holding, key=holding.__getitem__)
        excess = (self.cells[result.best.name].metrics[self.objective] or 0) / holding[best] - 1
        if excess <= MIN_LEAD:
            return "the best" if result.best.name == best else "tied"
        (verdict,) = result.verdicts
        named = " ".join(note for note in verdict.notes if note.startswith("Too close"))
        if best in verdict.undecided or best in named:
            return f"{excess:+.1%}, and names the best as undecided"
        dropped = best in verdict.ruled_out or any(best in note for note in verdict.notes if note.startswith("Dropped"))
        return f"**no**, {excess:+.1%}: {'dropped it wrongly' if dropped else 'the search missed it'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spaces", type=int, default=24)
    parser.add_argument("--first", type=int, default=300)
    options = parser.parse_args()
    print("| Space | Cells | Grid's runs | Tuning's runs | Share | Reports it? |")
    print("|---|--:|--:|--:|--:|---|")
    hits = 0
    for number in range(options.first, options.first + options.spaces):
        experiment = space(number)
        result = tune(experiment)
        truth = Truth.of(experiment, result.best.name if result.best else None)
        found, runs = truth.judge(result), sum(cell.replications for cell in engine.run(experiment).cells)
        hits += found in ("the best", "tied")
        counts = f"{truth.size} | {runs:,} | {result.runs:,}"
        print(f"| {experiment.name} | {counts} | {result.runs / runs:.1%} | {found} |", flush=True)
    print(f"\nReported the best cell, or one tied with it, in {hits} of {options.spaces} spaces.")


if __name__ == "__main__":
    main()
