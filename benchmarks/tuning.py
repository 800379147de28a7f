"""Does tuning find the full grid's best cell, and in what share of its runs?

    python -m benchmarks.tuning [--spaces 24] [--first 0]

Each space is drawn from its number alone: the kind of question, the load, the durations, the limits and the seed.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import engine
from engine.results.verdict import verdict_among
from engine.tuning import TuningResult, tune

Data = dict[str, Any]
WORKERS = "scenario.pools.0.workers"
RECHECK = 500  # Replications that say whether a dropped cell does meet the requirements.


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


@dataclass(frozen=True)
class Truth:
    """What the full grid says, by the usual rules and with every cell competing."""

    runs: int
    best: list[str]  # The leader, and the cells tied with it.
    cells: dict[str, engine.CellResult]

    @classmethod
    def of(cls, experiment: engine.Experiment) -> "Truth":
        plan, cells = engine.plan(experiment), engine.run(experiment).cells
        verdict = verdict_among(plan, list(range(len(cells))), cells)
        return cls(plan.runs, verdict.tied or [*filter(None, [verdict.leader])], {cell.name: cell for cell in cells})

    def judge(self, result: TuningResult, experiment: engine.Experiment) -> str:
        name = result.best.name if result.best else None
        if name in self.best or not (name or self.best):
            return "tied" if name in self.best[1:] else "the best"
        if name is None or not self.best:
            return "**no**"
        found, best = (self.cells[each].metrics[experiment.objective] or 0 for each in (name, self.best[0]))
        # The search runs the grid's own replications, so a leader that is not met can only have missed on fresh ones.
        tried = {each.name: each for each in result.search.tried}.get(self.best[0])
        if tried is None or tried.met or tried.replications < engine.plan(experiment).replications:
            return f"**no**, {found / best - 1:+.1%}: the search missed it"
        vary = {key: [value] for key, value in self.cells[self.best[0]].values.items()}
        holds = engine.run(experiment.model_copy(update={"replications": RECHECK, "vary": vary})).meets_requirements
        return f"**no**, {found / best - 1:+.1%}: found, then dropped ({'wrongly' if holds else 'rightly'})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spaces", type=int, default=24)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    print("| Space | Cells | Best or tied | Grid's runs | Tuning's runs | Share | Reports it? |")
    print("|---|--:|--:|--:|--:|--:|---|")
    hits = 0
    for number in range(options.first, options.first + options.spaces):
        experiment = space(number)
        truth, result = Truth.of(experiment), tune(experiment)
        found = truth.judge(result, experiment)
        hits += not found.startswith("**no")
        counts = f"{len(truth.cells)} | {len(truth.best)} | {truth.runs:,} | {result.runs}"
        print(f"| {experiment.name} | {counts} | {result.runs / truth.runs:.1%} | {found} |", flush=True)
    print(f"\nReported the best cell, or one tied with it, in {hits} of {options.spaces} spaces.")


if __name__ == "__main__":
    main()
