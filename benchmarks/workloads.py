"""The experiments that the benchmarks time."""

from typing import Any

import engine
from benchmarks.peers import BACKOFF_CAP, MAX_ATTEMPTS, WORKERS, Load

_EXPONENTIAL = {"dist": "exponential", "mean": 1}


def experiment(scenario: dict[str, Any], policy: dict[str, Any] | None = None, **keys: Any) -> engine.Experiment:
    return engine.parse(engine.Experiment, {"replications": 1, "scenario": scenario, "policies": [policy or {}]} | keys)


def simple(load: Load, jobs: int, **keys: Any) -> engine.Experiment:
    """W1 or W2."""
    job_type = {"rate": load.rate, "duration": _EXPONENTIAL, "fail_rate": load.fail_rate}
    retry = {"base": 1, "cap": BACKOFF_CAP, "max_attempts": MAX_ATTEMPTS}
    return experiment(
        {"jobs": jobs, "job_types": [job_type], "pools": [{"workers": WORKERS}]}, {"retry": retry}, **keys
    )


def w3(jobs: int) -> engine.Experiment:
    """A dozen job types on three weighted queues and 400 slots, with most mechanisms on, through an outage."""
    rate = 240
    job_types = [
        {
            "name": f"type{number}",
            "queue": ("high", "default", "low")[number % 3],
            "rate": rate / 12,
            "duration": {"dist": "lognormal", "p50": 0.4 + number / 10, "p99": 4 + number / 2},
            "fail_rate": 0.02,
            "dependency": "api" if number % 2 else None,
        }
        for number in range(12)
    ]
    scenario = {
        "jobs": jobs,
        "job_types": job_types,
        "pools": [{"workers": 50, "concurrency": 8}],
        "dependencies": [{"name": "api", "capacity": 400}],
        "incidents": [{"kind": "outage", "at": jobs / rate * 0.3, "duration": jobs / rate * 0.05}],
    }
    policy = {
        "order": "fair",
        "weights": {"high": 4, "default": 2, "low": 1},
        "retry": {"max_attempts": 10, "cap": 60, "jitter": "full"},
        "delivery": {"lease": 30, "heartbeat": 10, "prefetch": 2},
        "breaker": {"window": 50, "threshold": 0.5, "cooldown": 10},
    }
    return experiment(scenario, policy)


def wide(jobs: int, slots: int = 4, types: int = 1, policy: dict[str, Any] | None = None) -> engine.Experiment:
    """W1's load of 80% on any number of slots, split among any number of job types."""
    job_types = [{"name": f"t{n}", "rate": 0.8 * slots / types, "duration": _EXPONENTIAL} for n in range(types)]
    return experiment({"jobs": jobs, "job_types": job_types, "pools": [{"workers": slots}]}, policy)


def ordered(order: str, jobs: int, backlog: int) -> engine.Experiment:
    """Four job types at exactly the workers' capacity behind a starting backlog, or at 80% without one."""
    rate = 1 if backlog else 0.8
    job_types = [{"name": f"t{n}", "rate": rate, "duration": _EXPONENTIAL, "priority": n} for n in range(4)]
    injects = [{"kind": "inject", "at": 0, "type": f"t{n}", "count": max(backlog // 4, 1)} for n in range(4)]
    scenario = {"jobs": jobs - backlog, "job_types": job_types, "pools": [{"workers": 4}], "incidents": injects}
    return experiment(scenario, {"order": order})


def last_retry(jobs: int, wait: str) -> engine.Experiment:
    """One job's retry is `wait` away, while 100 workers poll every second and an autoscaler looks every five."""
    scenario = {
        "jobs": jobs,
        "job_types": [{"rate": 80, "duration": _EXPONENTIAL}],
        "trace": [{"at": jobs / 80, "duration": 1, "failures": 1}],
        "pools": [{"workers": 100}],
    }
    policy = {
        "retry": {"curve": "fixed", "base": wait},
        "delivery": {"poll": 1, "lease": 30, "heartbeat": 10},
        "autoscale": {"min": 100, "max": 200, "interval": 5, "stabilize": 300},
    }
    return experiment(scenario, policy)
