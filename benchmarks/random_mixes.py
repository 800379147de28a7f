"""The cost of an attempt in random realistic set-ups, against the plain case: `python -m benchmarks.random_mixes`.

It lists the slowest with their seeds. `--first SEED --count 1 --show` prints one as an experiment file.
"""

import argparse
import json
import math
import random
import statistics
from dataclasses import dataclass
from typing import Any

import engine
from benchmarks import workloads
from benchmarks.peers import W1
from benchmarks.timing import cost_against, show_ratio
from engine import presets

JOBS = 1_000_000
MAX_RATIO = 5
SHOWN = 12
DAY = 86_400
Data = dict[str, Any]


class _Mix(random.Random):
    """Sizes are spread evenly in their logarithm. Loads run from half the workers' capacity to a little over it."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.types = self.size(1, 500)
        self.queues = [f"q{number}" for number in range(self.size(1, self.types) if self.maybe(0.7) else 1)]
        self.dependencies = [f"d{number}" for number in range(self.size(1, self.types) if self.maybe(0.5) else 0)]
        self.pools = [self.pool(number) for number in range(self.size(1, 200) if self.maybe(0.5) else 1)]
        self.slots = sum(pool["workers"] * pool["concurrency"] for pool in self.pools)
        self.mean = self.choice([0.05, 0.3, 1, 5, 30])
        self.rate = self.slots / self.mean * self.choice([0.5, 0.7, 0.8, 0.9, 0.95, 1.05])
        self.span = JOBS / self.rate

    def maybe(self, chance: float) -> bool:
        return self.random() < chance

    def size(self, low: int, high: int) -> int:
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def some(self, chance: float, **options: list[Any]) -> Data:
        return {key: self.choice(values) for key, values in options.items() if self.maybe(chance)}

    def pool(self, number: int) -> Data:
        pool: Data = {"name": f"p{number}", "workers": self.size(1, 20 if number else 300)}
        pool["concurrency"] = self.choice([1, 1, 2, 4, 8, 10, 25])
        if number and self.maybe(0.6):
            pool["queues"] = self.sample(self.queues, self.randint(1, len(self.queues)))
        return pool

    def job_type(self, number: int, share: float) -> Data:
        durations = [
            self.mean,
            {"dist": "exponential", "mean": self.mean},
            {"dist": "lognormal", "p50": self.mean * 0.61, "p99": self.mean * 6.2},
        ]
        job_type: Data = {"name": f"t{number}", "queue": self.queues[number % len(self.queues)]}
        job_type |= {"rate": self.rate * share, "duration": self.choice(durations), "priority": self.randrange(3)}
        job_type |= self.some(0.6, fail_rate=[0.001, 0.01, 0.05], dependency=self.dependencies or [None])
        return job_type | self.some(
            0.1,
            burst=[10, 100],
            delay=[5, 60, 600],
            poison_rate=[0.0001],
            crash_rate=[0.00001],
            deadline=[60],
            profile=[{"period": self.span / 2, "factors": [0.5, 0.7, 1.2, 1.5, 1.2, 0.9]}],
        )

    def incident(self) -> Data:
        pool, lasts = self.choice(self.pools), self.span * self.choice([0.01, 0.05])
        choices: list[Data] = [
            {"kind": "deploy", "pool": pool["name"], "grace": 30},
            {"kind": "crash", "pool": pool["name"], "count": 1},
            {"kind": "slowdown", "pool": pool["name"], "factor": 3, "duration": lasts},
            {"kind": "partition", "pool": pool["name"], "count": 1, "duration": lasts},
            {"kind": "surge", "type": "t0", "factor": 3, "duration": lasts},
            {"kind": "inject", "type": "t0", "count": JOBS // 20},
            *({"kind": "outage", "dependency": name, "duration": lasts} for name in self.dependencies[:3]),
        ]
        return self.choice(choices) | {"at": self.span * self.uniform(0.1, 0.8)}

    def rules(self) -> Data:
        """A limit is near an average queue's load, so it holds back the busier ones."""
        tightness = self.choice([0.9, 1.2, 2]) / len(self.queues)
        return {
            "retry": {"max_attempts": self.choice([3, 5, 10])} | self.some(0.3, jitter=["full", "decorrelated"]),
            "delivery": self.some(0.25, prefetch=[1, 4], poll=[0.1, 1], lease=[self.mean * 100, 3600]),
            "limits": self.some(0.25, rate=[self.rate * tightness], concurrency=[math.ceil(self.slots * tightness)])
            | self.some(0.1, max_queue=[1000, 100_000], ttl=[self.span / 20]),
            **self.some(0.3, order=["lifo", "sjf", "priority", "fair"], timeout=[self.mean * 10]),
            **self.some(0.1, batch=[{"size": 10, "wait": 1}, {"size": 100, "wait": 5}]),
        }

    def policy(self) -> Data:
        # A partitioned queue has only one pool.
        names = [name for name in presets.NAMES if name != "kafka" or len(self.pools) == 1]
        policy = self.rules() | self.some(0.6, preset=[*names, "celery", "celery", "sidekiq"])
        most = self.pools[0]["workers"]
        scaler = {"pool": "p0", "min": 1, "max": 2 * most, "target": self.pools[0]["concurrency"], "startup": 30}
        policy |= self.some(0.25, breaker=[{"window": 20, "cooldown": 30}], autoscale=[scaler])
        policy |= self.some(0.3, weights=[{name: self.choice([1, 2, 5, 10]) for name in self.queues}])
        overridden = self.sample(self.queues, min(len(self.queues), 5))
        return policy | self.some(0.2, queues=[{name: self.rules() for name in overridden}])

    def experiment(self) -> Data:
        skew = self.choice([0, 1])
        weights = [(number + 1) ** -skew for number in range(self.types)]
        scenario = {
            "jobs": JOBS,
            "until": 2 * self.span + DAY,  # A few mixes collapse, and would try each job hundreds of times.
            "job_types": [self.job_type(number, weight / sum(weights)) for number, weight in enumerate(weights)],
            "pools": self.pools,
            "dependencies": [{"name": name} | self.some(0.3, capacity=[self.slots]) for name in self.dependencies],
            "incidents": [self.incident() for _ in range(self.choice([0, 0, 1, 3]))],
        }
        policy = self.policy()
        for add in (self.add_keys, self.add_type_rules, self.add_workflows, self.add_worker_rules, self.add_quotas):
            if self.maybe(0.25):
                add(scenario, policy)
        return {"replications": 1, "scenario": scenario, "policies": [policy]}

    def add_keys(self, scenario: Data, policy: Data) -> None:
        keys = {"count": self.size(10 * self.slots, max(10**6, 10 * self.slots)), "skew": self.choice([0, 0.5, 0.8])}
        for job_type in scenario["job_types"]:
            job_type["keys"] = keys
        choices: list[Data] = [
            {"unique": {"until": "end"}},
            {"unique": {"until": "start", "keep": "last"}},
            {"in_order": True},
            {"order": "fair_keys"},
            {"limits": {"concurrency": self.choice([1, 5]), "per": "key"}},
            {"limits": {"rate": 2 / self.mean, "burst": 10, "per": "key"}},
        ]
        policy |= self.choice(choices)

    def add_type_rules(self, scenario: Data, policy: Data) -> None:
        policy["types"] = {}
        for job_type in self.sample(scenario["job_types"], self.size(1, self.types)):
            rate = job_type["rate"] * self.choice([0.9, 1.2, 2])
            limits = self.some(0.4, rate=[rate], concurrency=[math.ceil(rate * self.mean)]) | {"per": "fleet"}
            own = {"retry": {"max_attempts": 4}} | self.some(0.5, timeout=[self.mean * 20], limits=[limits])
            policy["types"][job_type["name"]] = own

    def add_workflows(self, scenario: Data, policy: Data) -> None:
        """The busiest type's jobs become workflows, with as many jobs in all."""
        first, width = scenario["job_types"][0], self.choice([1, 5, 50])
        step = {key: value for key, value in first.items() if key not in ("rate", "profile", "burst")}
        scenario["job_types"].append(step | {"name": "step"})
        scenario["jobs"] = round(JOBS * (1 - first["rate"] / self.rate * (1 - 1 / (width + 2))))
        first |= {"rate": first["rate"] / (width + 2), "then": [{"type": "step", "count": width}, {"type": "step"}]}

    def add_worker_rules(self, scenario: Data, policy: Data) -> None:
        policy["autoscale"] = [
            {"pool": pool["name"], "like": self.choice(["hpa", "keda"]), "max": 2 * pool["workers"], "startup": 30}
            for pool in self.sample(self.pools, self.size(1, len(self.pools)))
        ]
        for pool in self.pools:
            pool |= self.some(0.5, recycle_after=[100, 1000], price=[0.1])

    def add_quotas(self, scenario: Data, policy: Data) -> None:
        policy["retry"]["obey_retry_after"] = True
        for dependency in scenario["dependencies"][:1]:
            share = self.choice([0.9, 2]) / len(self.dependencies)
            pooled = {"capacity": math.ceil(self.slots * share), "overload": "wait", "wait": 30}
            dependency |= self.choice([pooled, {"rate": max(self.rate * share, 1), "window": 60}])


@dataclass(frozen=True)
class _Timing:
    seed: int
    ratio: float
    description: str


def _timed(seed: int, plain: engine.Experiment) -> _Timing:
    mix = _Mix(seed)
    data = mix.experiment()
    experiment, policy = engine.parse(engine.Experiment, data), data["policies"][0]
    keys = [policy.get("preset"), policy.get("order"), *policy["delivery"], *policy["limits"]]
    keys += [
        key
        for key in ("batch", "breaker", "autoscale", "weights", "queues", "types", "unique", "in_order")
        if key in policy
    ]
    sizes = f"{mix.types} types, {len(mix.queues)} queues, {len(mix.pools)} pools, {mix.slots} slots"
    return _Timing(seed, cost_against(experiment, plain, rounds=2), f"{sizes}: {' '.join(filter(None, keys))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--show", action="store_true", help="print the experiments, and do not time them")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    if options.show:
        print("\n".join(json.dumps(_Mix(seed).experiment()) for seed in seeds))
        return
    plain = workloads.simple(W1, JOBS)
    every = [_timed(seed, plain) for seed in seeds]
    timings = sorted((each for each in every if not math.isnan(each.ratio)), key=lambda timing: -timing.ratio)
    print(f"{len(every) - len(timings)} were stopped at a limit, and are left out")
    for timing in timings[:SHOWN]:
        print(f"seed {timing.seed:4}  {timing.ratio:5.1f}  {timing.description}")
    ratios = [timing.ratio for timing in timings]
    print(f"{sum(ratio > MAX_RATIO for ratio in ratios)} of {len(ratios)} cost over {MAX_RATIO} times a plain attempt")
    show_ratio("the median mix against the plain case", statistics.median(ratios))
    show_ratio("the 90th percentile", statistics.quantiles(ratios, n=10)[-1] if len(ratios) > 1 else ratios[0])
    show_ratio("the slowest mix against the plain case", ratios[0], most=MAX_RATIO)


if __name__ == "__main__":
    main()
