"""What is tried. A case is the same jobs and incidents for every system, real or simulated."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

REFUSAL_SECONDS = 0.05
RESTART_SECONDS = 5
SECOND_STEP_SECONDS = 1


class Job(NamedTuple):
    at: float
    duration: float
    failures: int = 0


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    jobs: list[Job]
    needs: tuple[str, ...] = ()  # The settings that it changes from a system's defaults. Not all systems have each.
    workers: int = 2
    concurrency: int = 2
    outage: tuple[float, float] | None = None
    crash: float | None = None  # When the first worker gets SIGKILL.
    deploy: float | None = None  # When every worker gets SIGTERM.
    grace: float | None = None
    countdown: float = 0

    @property
    def is_chain(self) -> bool:
        return "chain" in self.needs

    def names(self, number: int) -> list[str]:
        """What the real systems call a job, and the step that follows it in a chain."""
        return [str(number), f"{number}+"][: 1 + self.is_chain]

    def steps(self) -> dict[str, Job]:
        return {
            name: Job(job.at, SECOND_STEP_SECONDS) if place else job
            for number, job in enumerate(self.jobs)
            for place, name in enumerate(self.names(number))
        }

    def refuses(self, job: str, at: float) -> bool:
        return self.outage is not None and self.outage[0] <= at < self.outage[1]

    def scenario(self, processes: int, overhead: float) -> dict[str, Any]:
        """Each worker is made of so many `processes`, which share its slots."""
        job_types: list[dict[str, Any]] = [{"name": "first", "delay": self.countdown, "dependency": "service"}]
        if self.is_chain:
            job_types[0]["then"] = [{"type": "second"}]
            job_types.append({"name": "second", "duration": SECOND_STEP_SECONDS})
        incidents: list[dict[str, Any]] = []
        if self.outage:
            incidents.append({"kind": "outage", "at": self.outage[0], "duration": self.outage[1] - self.outage[0]})
        if self.crash:
            incidents.append({"kind": "crash", "at": self.crash, "count": processes})
        if self.deploy:
            incidents.append({"kind": "deploy", "at": self.deploy, "grace": self.grace})
        size = {"workers": self.workers * processes, "concurrency": self.concurrency // processes}
        return {
            "trace": [job._asdict() | {"type": "first"} for job in self.jobs],
            "job_types": job_types,
            "pools": [size | {"overhead": overhead, "restart": RESTART_SECONDS}],
            "dependencies": [{"name": "service", "fail_after": REFUSAL_SECONDS}],
            "incidents": incidents,
        }


Draw = Callable[[random.Random], tuple[float, int]]


def _plain(chance: random.Random) -> tuple[float, int]:
    return round(chance.uniform(1, 3), 3), 0


def _flaky(chance: random.Random) -> tuple[float, int]:
    return _plain(chance)[0], chance.choices(range(5), (70, 12, 8, 6, 4))[0]


def _mixed(chance: random.Random) -> tuple[float, int]:
    return 12 if chance.random() < 0.1 else round(chance.uniform(0.6, 1.4), 3), 0


def _short(chance: random.Random) -> tuple[float, int]:
    return round(chance.uniform(0.2, 0.4), 3), 0


def _poisson(seed: int, rate: float, seconds: float, draw: Draw) -> list[Job]:
    chance = random.Random(seed)
    times = sorted(chance.uniform(0, seconds) for _ in range(round(rate * seconds)))
    return [Job(round(at, 3), *draw(chance)) for at in times]


def _backlog(seed: int, count: int, long: float | None = None) -> list[Job]:
    """They come faster than 8 slots serve them. The first 8 run past 6 s, so an incident at 5 s finds all slots busy.

    With `long`, the first four last so long: whichever way they are dealt, they outlast a deploy's grace.
    """
    chance = random.Random(seed)
    durations = [round(chance.uniform(6, 8) if place < 8 else chance.uniform(3, 5), 3) for place in range(count)]
    return [Job(place / 8, long if long and place < 4 else each) for place, each in enumerate(durations)]


def calibration(seconds: float) -> Case:
    """One slot and a backlog: whatever it takes beyond the jobs' own time is overhead. No poller is slower."""
    return Case("calibration", "Calibration", [Job(0, 2.5)] * round(seconds / 2.5), workers=1, concurrency=1)


def cases(seconds: float, seed: int) -> list[Case]:
    """Jobs arrive for `seconds`. The cases with a crash or a deploy have a backlog of a third as many jobs."""
    mixed = _poisson(seed + 1, 1.4, seconds, _mixed)
    count = max(12, round(seconds / 3))
    backlog = _backlog(seed + 4, count)
    return [
        Case("steady", "Steady load", _poisson(seed, 1.5, seconds, _plain)),
        Case("mixed", "Mixed lengths", mixed),
        Case("no-prefetch", "The same, without prefetch", mixed, ("no prefetch",)),
        Case("retries", "Retries", _poisson(seed + 2, 0.9, seconds, _flaky), ("retries",)),
        Case(
            "outage",
            "An outage",
            _poisson(seed + 3, 1.1, seconds, _plain),
            ("retries",),
            outage=(seconds / 4, seconds / 4 + seconds / 6),
        ),
        Case("kill", "`kill -9`", backlog, ("recovery",), concurrency=4, crash=5),
        Case("deploy", "A deploy", backlog, ("recovery",), concurrency=4, deploy=5),
        Case(
            "deploy-cut",
            "A deploy, cut short",
            _backlog(seed + 4, count, long=20),
            ("recovery",),
            concurrency=4,
            deploy=5,
            grace=8,
        ),
        Case("rate-limit", "A rate limit", _poisson(seed + 5, 0.9, seconds, _plain), ("rate limit",), concurrency=4),
        Case(
            "rate-backlog",
            "A rate limit with a backlog",
            _poisson(seed + 9, 6, seconds / 6, _short),
            ("fast rate limit",),
            workers=1,
            concurrency=4,
        ),
        Case("chain", "A chain", _poisson(seed + 6, 0.7, seconds, _flaky), ("retries", "chain")),
        Case("time-limit", "A hard time limit", _poisson(seed + 7, 1.4, seconds, _mixed), ("time limit",)),
        Case(
            "countdown",
            "Countdown past the lease",
            _poisson(seed + 8, 0.3, seconds, _plain),
            ("short lease",),
            workers=1,
            concurrency=4,
            countdown=10,
        ),
    ]
