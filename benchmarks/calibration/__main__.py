"""How often intervals cover the truth, a rare loss passes for none, and a winner is named between equals.

    python -m benchmarks.calibration [--seeds 100] [--first 1001]

The truth is the mean of a very long run on a seed of its own. Nothing here is timed, so any machine gives the same.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from scipy.stats import binomtest

import engine
from benchmarks.calibration.scenarios import EQUAL_POLICIES, HEAVY_TAILS, ORDINARY, RARE_EVENTS, RARE_LOSSES, Case, Data

TRUTH_JOBS, TRUTH_SEED = 10**8, 10**9
REPLICATIONS = (None, 10, 3)
WAITS = ("wait_mean", "wait_p95", "wait_p99")
# Of runs. "None lost" is held to its goal where a loss is at least about as common as one run in 20.
LOSS_IN = 1 / 25
# For each row of the table and number of replications: by scenario, whether it happened on each seed.
Outcomes = dict[tuple[str, int | None], dict[str, list[bool]]]


def run(spec: Data, seed: int, replications: int | None) -> engine.Result:
    changes = {"scenario": spec["scenario"] | {"seed": seed}, "replications": replications}
    return engine.run(engine.parse(engine.Experiment, spec | changes))


def spec_of(case: Case) -> Data:
    return {"scenario": case[0], "policies": [case[1]]}


def truth(spec: Data) -> engine.CellResult:
    return run(spec, TRUTH_SEED, min(TRUTH_JOBS // spec["scenario"]["jobs"], 50_000)).cells[0]


def covers(cell: engine.CellResult, true: engine.CellResult, metric: str) -> bool:
    low, high = cell.intervals[metric] or (1, 0)
    return low <= (true.metrics[metric] or 0) <= high


def trials(seeds: range) -> Iterator[tuple[str, int | None, str, bool]]:
    """The row of the table, the replications, the scenario, and whether it happened."""
    groups = (
        ("The interval covers the rate of a rare loss", RARE_LOSSES, ["lost"]),
        ("It covers the waits behind heavy-tailed jobs", HEAVY_TAILS, WAITS),
        ("It covers the waits and losses from a rare crash, hang or long job", RARE_EVENTS, [*WAITS, "lost"]),
        ("It covers the waits and losses of ordinary runs", ORDINARY, [*WAITS, "lost"]),
    )
    for row, cases, metrics in groups:
        for name, case in cases.items():
            true = truth(spec := spec_of(case))
            is_lossy = cases is RARE_LOSSES and fmean(map(bool, true.samples["lost"])) >= LOSS_IN
            for seed in seeds:
                for count in REPLICATIONS:
                    (cell,) = run(spec, seed, count).cells
                    yield from ((row, count, f"{name}, {each}", covers(cell, true, each)) for each in metrics)
                if is_lossy:
                    meets = run(spec | {"require": ["lost <= 0"]}, seed, None).meets_requirements
                    yield "It meets lost <= 0, though about one run in 20 loses a job", None, name, meets
    for name, spec in EQUAL_POLICIES.items():
        for seed in seeds:
            for count in REPLICATIONS:
                (verdict,) = run(spec, seed, count).verdicts
                yield "A winner is named between equal policies that lose jobs", count, name, verdict.winner is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first", type=int, default=1001)
    options = parser.parse_args()
    outcomes: Outcomes = defaultdict(lambda: defaultdict(list))
    for row, count, name, happened in trials(range(options.first, options.first + options.seeds)):
        outcomes[row, count][name].append(happened)
    print("| What | Replications | All scenarios | The worst, and its exact 95% interval |\n|---|---|--:|---|")
    for (row, count), by_name in outcomes.items():
        name = (min if "covers" in row else max)(by_name, key=lambda each: fmean(by_name[each]))
        low, high = binomtest(sum(by_name[name]), len(by_name[name])).proportion_ci()
        worst = f"{fmean(by_name[name]):.1%} ({low:.1%} to {high:.1%}): {name}"
        print(f"| {row} | {count or 'left out'} | {fmean(map(fmean, by_name.values())):.1%} | {worst} |")


if __name__ == "__main__":
    main()
