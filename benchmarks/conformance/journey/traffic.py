"""The jobs that an application is sent, and the suite's own account of what became of them."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.conformance.cases import Job
from benchmarks.conformance.service import Attempt

SIGMA = 0.5  # Of the lognormal run times: p95 is 2.3 times the median.
SHORTEST_OUTAGE = 12
ALWAYS = 1000


class JobType(NamedTuple):
    name: str
    median: float
    rate: float = 0  # None are sent of a type that follows another.
    follows: str | None = None  # The type whose jobs enqueue it as they succeed.
    fail_rate: float = 0  # Of each attempt.
    poison: float = 0  # The share of jobs that never succeed.
    meets_outage: bool = False

    def draw(self, at: float, chance: random.Random) -> Job:
        failures = ALWAYS if chance.random() < self.poison else 0
        while chance.random() < self.fail_rate:
            failures += 1
        return Job(round(at, 3), round(chance.lognormvariate(math.log(self.median), SIGMA), 3), failures)


class Outcomes(NamedTuple):
    """Of one job type in one run."""

    lost: int
    latencies: list[float]


@dataclass(frozen=True)
class Traffic:
    types: dict[str, JobType]
    jobs: dict[tuple[str, int], Job]  # By type and number.
    outage: tuple[float, float]

    @classmethod
    def draw(cls, types: Sequence[JobType], seconds: float, seed: int) -> "Traffic":
        jobs: dict[tuple[str, int], Job] = {}
        for each in types:
            chance = random.Random(f"{seed} {each.name}")
            if each.follows:
                times = [job.at for (name, _), job in jobs.items() if name == each.follows]
            else:
                times = sorted(chance.uniform(0, seconds) for _ in range(round(each.rate * seconds)))
            jobs |= {(each.name, number): each.draw(at, chance) for number, at in enumerate(times)}
        outage = (seconds / 4, seconds / 4 + max(seconds / 4, SHORTEST_OUTAGE))
        return cls({each.name: each for each in types}, jobs, outage)

    def sent(self) -> list[tuple[float, str, int]]:
        return sorted((job.at, *key) for key, job in self.jobs.items() if not self.types[key[0]].follows)

    def steps(self) -> dict[str, Job]:
        return {f"{name}:{number}": job for (name, number), job in self.jobs.items()}

    def refuses(self, job: str, at: float) -> bool:
        return self.types[job.partition(":")[0]].meets_outage and self.outage[0] <= at < self.outage[1]

    def outcomes(self, attempts: Sequence[Attempt]) -> dict[str, Outcomes]:
        """A job that follows another arrives when that one succeeds. If it never does, there is no job to lose."""
        done = {each.job: each.end for each in reversed(attempts) if each.outcome == "ok"}
        lost = dict.fromkeys(self.types, 0)
        latencies: dict[str, list[float]] = {name: [] for name in self.types}
        for (name, number), job in self.jobs.items():
            parent = self.types[name].follows
            if (arrival := done.get(f"{parent}:{number}") if parent else job.at) is None:
                continue
            if (end := done.get(f"{name}:{number}")) is None:
                lost[name] += 1
            else:
                latencies[name].append(end - arrival)
        return {name: Outcomes(lost[name], latencies[name]) for name in self.types}
