"""The cost of an attempt with one mechanism on, against the plain case: `python -m benchmarks.mechanisms [WORD]`."""

import sys
from typing import Any

import engine
from benchmarks import workloads
from benchmarks.peers import W1
from benchmarks.timing import cost_against, show_ratio

JOBS = 1_000_000
MAX_RATIO = 3
Data = dict[str, Any]

_EXPONENTIAL = {"dist": "exponential", "mean": 1}
_MANY, _HOT = {"keys": {"count": 1_000_000}}, {"keys": {"count": 1000, "skew": 0.8}}
_CALLS = {"dependency": "api"}
_SCALE = {"min": 1, "max": 12, "target": 2}


def _case(job_type: Data | None = None, policy: Data | None = None, pool: Data | None = None, **more: Any) -> Data:
    """W1, with these changes."""
    own = {"name": "a", "rate": W1.rate, "duration": _EXPONENTIAL} | (job_type or {})
    types = [own, *more.pop("job_types", ())]
    scenario = {"jobs": JOBS, "job_types": types, "pools": [{"workers": 4} | (pool or {})]} | more
    return {"scenario": scenario, "policy": policy}


def _two_types(policy: Data, queue: str = "default") -> Data:
    other = {"name": "b", "queue": queue, "rate": W1.rate / 2, "duration": _EXPONENTIAL}
    return _case({"rate": W1.rate / 2}, policy, job_types=[other])


def _workflow(*counts: int) -> Data:
    size, stages = 1 + sum(counts), [{"type": "b", "count": count} for count in counts]
    following = [{"name": "b", "duration": _EXPONENTIAL}]
    return _case({"rate": W1.rate / size, "then": stages}, job_types=following, jobs=JOBS // size)


def _api(policy: Data | None = None, units: object = 1, **keys: Any) -> Data:
    return _case(_CALLS | {"units": units}, policy, dependencies=[{"name": "api"} | keys])


# Each limit is near the load, so that it holds jobs back.
CASES = {
    "settings by job type": _two_types({"types": {"a": {"timeout": 5, "retry": {"max_attempts": 2}}}}),
    "a retry queue": _case({"fail_rate": 0.1}, {"retry": {"queue": "retries"}}),
    "a rate limit": _case(policy={"limits": {"rate": 3.6}}),
    "a quota by the clock": _case(policy={"limits": {"rate": 3.6, "window": 10}}),
    "a rate limit on one job type": _two_types({"types": {"a": {"limits": {"rate": 1.8}}}}),
    "a rate limit per worker": _case(policy={"limits": {"rate": 1.5, "per": "worker"}}),
    "a concurrency per worker": _case(None, {"limits": {"concurrency": 1, "per": "worker"}}, {"concurrency": 2}),
    "refusals that take time": _case(policy={"limits": {"concurrency": 3, "throttled": "fail", "fail_after": 0.1}}),
    "units and Retry-After": _api({"retry": {"obey_retry_after": True}}, _EXPONENTIAL, rate=4, window=10),
    "pooled connections": _api(capacity=3, overload="wait", wait=1),
    "a million keys and no rule": _case(_MANY),
    "skewed keys and no rule": _case(_HOT),
    "unique, a million keys": _case(_MANY, {"unique": {"until": "end"}}),
    "a debounce": _case(_HOT | {"delay": 2}, {"unique": {"until": "start", "keep": "last"}}),
    "concurrency per key, a million keys": _case(_MANY, {"limits": {"concurrency": 1, "per": "key"}}),
    "concurrency per key, skewed": _case(_HOT, {"limits": {"concurrency": 1, "per": "key"}}),
    "a rate per key, skewed": _case(_HOT, {"limits": {"rate": 0.3, "per": "key"}}),
    "order per key, a million keys": _case(_MANY, {"in_order": True}),
    "order per key, skewed": _case(_HOT, {"in_order": True}),
    "partitions": _case(_MANY, {"partitions": {"count": 12}}),
    "fair order among keys": _case(_HOT, {"order": "fair_keys"}),
    "a chain of three": _workflow(1, 1),
    "a chord of 100": _workflow(100, 1),
    "periodic bursts": _case({"rate": None, "cron": "* * * * *", "burst": 192}),
    "a random delay": _case({"delay": _EXPONENTIAL}),
    **{f"a scaler like {like}": _case(policy={"autoscale": _SCALE | {"like": like}}) for like in ("hpa", "keda")},
    "a scaler like lambda": _case(policy={"autoscale": {"like": "lambda"}}),
    "a scaler like horizon": _case(policy={"autoscale": {"like": "horizon", "max": 8}}),
    "a scaler by age": _case(policy={"autoscale": _SCALE | {"signal": "age", "min": 3}}),
    "recycling": _case(pool={"recycle_after": 100, "restart": 1}),
    "missed heartbeats": _case({"blocking_rate": 0.1}, {"delivery": {"lease": 5, "heartbeat": 1, "sweep": 5}}),
    "late acknowledgements": _case(policy={"delivery": {"lease": 6, "late_ack": "refuse"}}),
    "polling under a backlog": _case(policy={"delivery": {"poll": 0.2, "poll_when_busy": True}}),
    "queues in turn": _two_types({"platform": {"queue_choice": "round_robin"}}, "other"),
    "polls that back off": _case(policy={"delivery": {"poll": 0.2}, "platform": {"poll_backoff": True}}),
    "slots in line": _case(policy={"platform": {"worker_choice": "longest_waiting_slot", "wait_timeout": 2}}),
    "lifo above a depth": _case(policy={"lifo_above": 3}),
}


def experiment(name: str) -> engine.Experiment:
    return workloads.experiment(**CASES[name])


def main() -> None:
    plain = workloads.simple(W1, JOBS)
    for name in CASES:
        if all(word in name for word in sys.argv[1:]):
            show_ratio(name, cost_against(experiment(name), plain, rounds=3), most=MAX_RATIO)


if __name__ == "__main__":
    main()
