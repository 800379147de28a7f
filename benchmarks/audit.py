"""How long an audit takes, in plain runs of one hour of the same scenario: `python -m benchmarks.audit`."""

import time
from functools import partial
from typing import Any

import engine
from benchmarks.timing import best_seconds, show_ratio
from engine.auditing import audit

GOAL = 3000
PLAIN_RUNS = 100
Data = dict[str, Any]

_API = {"name": "call", "rate": 10, "duration": {"dist": "lognormal", "p50": 0.5, "p99": 3}, "dependency": "api"}
_ONE = {"job_types": [_API], "pools": [{"workers": 4, "concurrency": 4}], "dependencies": [{"name": "api"}]}
_ON_TIME = ["wait_p95 < 30s", "lost < 0.1%"]
_SHOP = {
    "job_types": [
        _API | {"name": "charge", "queue": "payments", "rate": 5, "then": [{"type": "receipt"}], "fail_rate": 0.02},
        {"name": "receipt", "queue": "mail", "duration": 0.2},
        {"name": "import", "queue": "bulk", "rate": 0.2, "duration": {"dist": "exponential", "mean": 20}},
    ],
    "pools": [
        {"name": name, "queues": [name], "workers": 2, "concurrency": 4} for name in ("payments", "mail", "bulk")
    ],
    "dependencies": [{"name": "api"}],
}


def _at_rate(rate: float) -> Data:
    return _ONE | {
        "job_types": [_API | {"rate": rate}],
        "pools": [{"workers": round(rate * 0.4) + 1, "concurrency": 4}],
    }


SET_UPS: dict[str, tuple[Data, Data, list[str]]] = {
    "No preset, 10 jobs a second": (_ONE, {}, []),
    "Celery": (_ONE, {"preset": "celery"}, []),
    "Celery, with requirements": (_ONE, {"preset": "celery"}, _ON_TIME),
    "Sidekiq, with requirements": (_ONE, {"preset": "sidekiq", "retry": {"max_attempts": 6}}, _ON_TIME),
    "SQS under KEDA, with requirements": (_ONE, {"preset": "sqs", "autoscale": {"like": "keda", "max": 6}}, _ON_TIME),
    "Celery, three job types and pools": (_SHOP, {"preset": "celery"}, []),
    "A retry storm": (
        _ONE | {"dependencies": [{"name": "api", "capacity": 12, "overload": "slow"}]},
        {"timeout": 8, "retry": {"curve": "fixed", "max_attempts": 8}},
        [],
    ),
    "Celery, 1 job a second": (_at_rate(1), {"preset": "celery"}, []),
    "Celery, 100 jobs a second": (_at_rate(100), {"preset": "celery"}, []),
}


def main() -> None:
    for name, (scenario, policy, require) in SET_UPS.items():
        data = {"scenario": scenario | {"duration": "1h"}, "policies": [policy], "require": require}
        plain = engine.parse(engine.Experiment, data | {"replications": PLAIN_RUNS})
        one_run = best_seconds({name: partial(engine.run, plain, threads=1)}, rounds=3)[name] / PLAIN_RUNS
        began = time.process_time()
        result = audit(engine.parse(engine.Experiment, data), threads=1)
        seconds = time.process_time() - began
        show_ratio(f"{name} ({len(result.findings)} faults, {seconds:.1f} s)", seconds / one_run, most=GOAL)


if __name__ == "__main__":
    main()
