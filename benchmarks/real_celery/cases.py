"""What is tried. A case gives the same jobs to Celery and the simulator, and has its settings in both dialects."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks.real_celery.worker import REFUSAL_SECONDS

Job = dict[str, Any]  # A row of a trace.
Draw = Callable[[random.Random], Job]


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    jobs: list[Job]
    workers: int = 1
    concurrency: int = 4
    policy: dict[str, Any] = field(default_factory=dict)  # Over the `celery` preset.
    settings: dict[str, Any] = field(default_factory=dict)
    task_options: dict[str, Any] = field(default_factory=dict)
    outage: tuple[float, float] = (0, 0)
    countdown: float = 0
    also_as_dealt: bool = False  # Simulate it once more, with each job sent to the worker that really got it.

    def experiment(self, overhead: float) -> dict[str, Any]:
        start, end = self.outage
        types = dict.fromkeys(job["type"] for job in self.jobs)
        scenario = {
            "trace": self.jobs,
            "job_types": [{"name": name, "delay": self.countdown, "dependency": "service"} for name in types],
            "pools": [{"workers": self.workers, "concurrency": self.concurrency, "overhead": overhead}],
            "dependencies": [{"name": "service", "fail_after": REFUSAL_SECONDS}],
            "incidents": [{"kind": "outage", "at": start, "duration": end - start}] if end else [],
        }
        return {"replications": 1, "scenario": scenario, "policies": [{"preset": "celery"} | self.policy]}


def _poisson(seed: int, rate: float, seconds: float, draw: Draw) -> list[Job]:
    chance = random.Random(seed)
    jobs, at = [], chance.expovariate(rate)
    while at < seconds:
        jobs.append({"at": round(at, 4), "type": "short", "failures": 0} | draw(chance))
        at += chance.expovariate(rate)
    return jobs


def _plain(chance: random.Random) -> Job:
    return {"duration": round(chance.uniform(0.5, 1.5), 3)}


def _flaky(chance: random.Random) -> Job:
    return _plain(chance) | {"failures": chance.choices(range(5), (70, 15, 8, 4, 3))[0]}


def _mixed(chance: random.Random) -> Job:
    return (
        {"type": "long", "duration": 6} if chance.random() < 0.1 else {"duration": round(chance.uniform(0.3, 0.7), 3)}
    )


def _bursts(seed: int, seconds: float) -> list[Job]:
    """More jobs than the workers can hold, from idle: they take them strictly in turn, so chance plays little part."""
    chance = random.Random(seed)
    times = [start + place * 0.05 for start in range(0, int(seconds), 20) for place in range(32)]
    return [{"at": at, "type": "short", "failures": 0} | _mixed(chance) for at in times]


def calibration() -> Case:
    """One slot and a backlog: whatever it takes beyond the jobs' own time is overhead."""
    jobs = [{"at": 0, "type": "short", "duration": 0.1, "failures": 0}] * 100
    return Case("calibration", "Calibration", jobs, concurrency=1)


def cases(seconds: float, seed: int) -> list[Case]:
    """Jobs arrive for `seconds`."""
    doubling = {"curve": "exponential", "base": 2, "cap": 600}
    backoff = {"retry_backoff": 2, "retry_jitter": False}
    mixed = _poisson(seed + 4, 3.0, seconds, _mixed)
    flaky = _poisson(seed + 2, 1.9, seconds, _flaky)
    # Celery looks for expired deliveries every 100 s, which suits its timeout of an hour. Both are scaled down.
    transport = {"visibility_timeout": 4, "unacked_restore_interval": 0.1, "unacked_restore_throttle": 1}
    return [
        Case("steady", "Steady load at 80%", _poisson(seed, 3.2, seconds, _plain)),
        Case("steady-two", "The same on two workers", _poisson(seed + 1, 6.4, seconds, _plain), workers=2),
        Case("backoff", "Retries with backoff", flaky, policy={"retry": doubling}, task_options=backoff),
        Case(
            "outage",
            "An outage",
            _poisson(seed + 3, 2.4, seconds, _plain),
            policy={"retry": doubling},
            task_options=backoff,
            outage=(seconds / 4, seconds / 4 + 20),
        ),
        Case("bursts", "Bursts of mixed lengths, prefetch 4", _bursts(seed + 6, seconds), workers=2, concurrency=2),
        Case("prefetch", "Mixed lengths, prefetch 4", mixed, workers=2, concurrency=2, also_as_dealt=True),
        Case(
            "no-prefetch",
            "Mixed lengths, no prefetch",
            mixed,
            workers=2,
            concurrency=2,
            policy={"delivery": {"ack": "late", "prefetch": 0}},
            settings={"task_acks_late": True, "worker_prefetch_multiplier": 1},
        ),
        Case(
            "time-limit",
            "A hard time limit",
            _poisson(seed + 7, 2.0, seconds, _mixed),
            policy={"timeout": 2},
            task_options={"time_limit": 2},
        ),
        Case(
            "countdown",
            "Countdown past the visibility timeout",
            _poisson(seed + 5, 0.6, seconds, _plain),
            policy={"delivery": {"lease": 4}},
            settings={"broker_transport_options": transport},
            countdown=10,
        ),
    ]
