"""The scenarios that calibration is measured on. Each is a scenario and a policy, as in an experiment file."""

from typing import Any

from engine.planning.distributions import mean_duration
from engine.spec.parsing import parse
from engine.spec.scenario import JobType

Data = dict[str, Any]
Case = tuple[Data, Data]
EXPONENTIAL = {"dist": "exponential", "mean": 1}


def lognormal(p95: float) -> Data:
    return {"dist": "lognormal", "p50": 1, "p95": p95}


def pareto(shape: float, longest: float | None = None) -> Data:
    return {"dist": "pareto", "min": 1, "shape": shape, "max": longest}


def loaded(jobs: int, workers: int, load: float, duration: Data, **job_type: Any) -> Data:
    """`load` is the share of the workers' time that first attempts take."""
    rate = load * workers / mean_duration(parse(JobType, {"duration": duration}).duration)
    job_types = [{"rate": rate, "duration": duration} | job_type]
    return {"jobs": jobs, "job_types": job_types, "pools": [{"workers": workers}]}


def attempts(most: int, **retry: Any) -> Data:
    return {"retry": {"max_attempts": most} | retry}


API = {"dependencies": [{"name": "api", "capacity": 14}]}
RARE_LOSSES: dict[str, Case] = {
    "five attempts": (loaded(2000, 4, 0.5, EXPONENTIAL, fail_rate=0.12), attempts(5)),
    "three attempts": (loaded(5000, 8, 0.7, EXPONENTIAL, fail_rate=0.03), attempts(3)),
    "short runs": (loaded(200, 2, 0.6, EXPONENTIAL, fail_rate=0.05), attempts(3)),
    "long runs": (loaded(20_000, 4, 0.7, EXPONENTIAL, fail_rate=0.04), attempts(4)),
    "poison": (loaded(3000, 4, 0.6, lognormal(3), poison_rate=2e-5), attempts(3)),
    "lasting faults": (
        loaded(2000, 4, 0.5, EXPONENTIAL, fail_rate=0.02, fault_duration={"dist": "exponential", "mean": 3}),
        attempts(5),
    ),
    "timeouts": (loaded(2000, 4, 0.5, lognormal(4)), {"timeout": 30} | attempts(2)),
    "crashes": (loaded(2000, 4, 0.5, EXPONENTIAL, crash_rate=2e-5), {"preset": "celery"}),
    "a full queue": (loaded(3000, 4, 0.75, EXPONENTIAL), {"limits": {"max_queue": 26}}),
    "expiry": (loaded(3000, 4, 0.8, EXPONENTIAL), {"limits": {"ttl": 10}}),
    "a crowded dependency": (loaded(2000, 20, 0.4, EXPONENTIAL, dependency="api") | API, attempts(4)),
    "a retry budget": (
        loaded(2000, 4, 0.5, EXPONENTIAL, fail_rate=0.05),
        attempts(9, budget={"ratio": 0.1, "burst": 7}),
    ),
}
HEAVY_TAILS: dict[str, Case] = {
    "lognormal 5, one worker": (loaded(2000, 1, 0.7, lognormal(5)), {}),
    "lognormal 12, one worker": (loaded(5000, 1, 0.5, lognormal(12)), {}),
    "lognormal 12, four workers": (loaded(2000, 4, 0.7, lognormal(12)), {}),
    "lognormal 27, two workers": (loaded(3000, 2, 0.6, lognormal(27)), {}),
    "lognormal 27, 16 workers": (loaded(5000, 16, 0.8, lognormal(27)), {}),
    "lognormal 8, prefetch": (loaded(2000, 4, 0.7, lognormal(8)), {"preset": "celery"}),
    "Pareto 1.5, four workers": (loaded(2000, 4, 0.7, pareto(1.5)), {}),
    "Pareto 1.5 to an hour": (loaded(5000, 1, 0.5, pareto(1.5, 3600)), {}),
    "Pareto 1.2 to a day": (loaded(2000, 8, 0.7, pareto(1.2, 86_400)), {}),
    "Pareto 2.2, one worker": (loaded(3000, 1, 0.7, pareto(2.2)), {}),
    "Pareto 1.8, two workers": (loaded(10_000, 2, 0.8, pareto(1.8)), {}),
    "Pareto 3, last in first out": (loaded(1000, 1, 0.85, pareto(3)), {"order": "lifo"}),
}
SELDOM_SLOW = [{"rate": 2, "duration": EXPONENTIAL}, {"name": "slow", "rate": 1e-4, "duration": 600}]
SELDOM_WIDE = [
    {"name": "row", "rate": 2, "duration": EXPONENTIAL},
    {"name": "import", "rate": "4/d", "then": [{"type": "row", "count": 2000}]},
]
RARE_EVENTS: dict[str, Case] = {
    "a crash of 60 slots": (
        loaded(2000, 60, 0.67, EXPONENTIAL, crash_rate=2e-5) | {"pools": [{"concurrency": 60}]},
        {"delivery": {"ack": "early"}},
    ),
    "a slow restart": (
        loaded(2000, 4, 0.5, EXPONENTIAL, crash_rate=5e-5) | {"pools": [{"concurrency": 4, "restart": 120}]},
        {},
    ),
    "a hang": (loaded(2000, 2, 0.6, EXPONENTIAL, hang_rate=5e-5), {"timeout": 600}),
    "a slow job type": ({"jobs": 2000, "job_types": SELDOM_SLOW, "pools": [{"workers": 3}]}, {}),
    "a large fan-out": ({"jobs": 2000, "job_types": SELDOM_WIDE, "pools": [{"workers": 4}]}, {}),
    "poison that hangs": (
        loaded(2000, 2, 0.6, EXPONENTIAL, poison_rate=3e-5, poison_effect="hang"),
        {"timeout": 30} | attempts(25, cap=1),
    ),
    "one long duration in 5,000": (loaded(1000, 1, 0.5, {"dist": "empirical", "values": [1] * 4999 + [600]}), {}),
}
ORDINARY: dict[str, Case] = {
    "exponential at 80%": (loaded(5000, 4, 0.8, EXPONENTIAL), {}),
    "exponential at 97%": (loaded(2000, 2, 0.97, EXPONENTIAL), {}),
    "mostly idle": (loaded(2000, 8, 0.3, EXPONENTIAL), {}),
    "common losses": (loaded(1000, 4, 0.5, EXPONENTIAL, fail_rate=0.3), attempts(2)),
}


def _in_two(scenario: Data) -> Data:
    """The same traffic as two job types, a and b, that are alike and have a queue each."""
    (whole,) = scenario["job_types"]
    return scenario | {"job_types": [whole | {"name": n, "queue": n, "rate": whole["rate"] / 2} for n in "ab"]}


def mirrored(scenario: Data, rules: Data) -> Data:
    """Each policy applies the rules to one half of the jobs, so the two lose other jobs, but as many."""
    policies = [{"name": f"on {name}", "weights": {"a": 1}, "queues": {name: rules}} for name in "ab"]
    return {"objective": "latency_p95", "scenario": _in_two(scenario), "policies": policies}


def twins(scenario: Data, policy: Data) -> Data:
    """A pool's name addresses its draws among the queues, so the two differ in luck alone."""
    (pool,) = scenario["pools"]
    policies = [policy | {"name": n, "weights": {"a": 1}, "pools": [pool | {"name": n}]} for n in "xy"]
    return {"scenario": _in_two(scenario), "policies": policies}


EQUAL_POLICIES: dict[str, Data] = {
    "full queues": twins(loaded(500, 1, 1, EXPONENTIAL), {"limits": {"max_queue": 3}}),
    "seldom full queues": twins(loaded(2000, 4, 0.8, EXPONENTIAL), {"limits": {"max_queue": 12}}),
    "expiry, heavy tail": twins(loaded(1000, 2, 0.8, lognormal(12)), {"limits": {"ttl": 60}}),
    "a crowded dependency": twins(loaded(1000, 16, 0.9, EXPONENTIAL, dependency="api") | API, attempts(2)),
    "few attempts": mirrored(loaded(1000, 4, 0.6, EXPONENTIAL, fail_rate=0.2), attempts(2)),
    "few attempts, rare loss": mirrored(loaded(2000, 4, 0.6, EXPONENTIAL, fail_rate=0.05), attempts(3)),
    "short timeouts": mirrored(loaded(1000, 4, 0.7, lognormal(5)), {"timeout": 8}),
    "expiry": mirrored(loaded(1000, 2, 0.9, EXPONENTIAL), {"limits": {"ttl": 10}}),
}
