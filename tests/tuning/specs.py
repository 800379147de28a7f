import engine

WORKERS = "scenario.pools.0.workers"


def experiment(spec, **changes):
    return engine.parse(engine.Experiment, spec | changes)


def steps(first, last, count=None):
    return {"from": first, "to": last, "steps": count or last - first + 1}


def poisson(rate, jobs, **scenario):
    return {"jobs": jobs, "job_types": [{"rate": rate, "duration": {"dist": "exponential", "mean": 1}}], **scenario}


def erlang_c_wait(workers, load):
    """The mean wait in an M/M/c queue whose jobs take 1 s on average."""
    blocked = 1.0
    for count in range(1, workers + 1):
        blocked = load * blocked / (count + load * blocked)
    return workers * blocked / (workers - load * (1 - blocked)) / (workers - load)


# Twelve jobs of 1 s arrive at once, and nothing is left to chance: w workers finish in ceil(12 / w) seconds.
TWELVE = {
    "objective": "worker_seconds",
    "require": ["latency_max <= 3"],
    "scenario": {"incidents": [{"kind": "inject", "at": 0, "count": 12}]},
    "vary": {WORKERS: steps(1, 12)},
}

STAFFING = {
    "name": "How many workers?",
    "replications": 4,
    "objective": "worker_seconds",
    "require": ["wait_p95 < 1"],
    "scenario": poisson(10, 1500),
    "vary": {WORKERS: steps(1, 40), "policy.order": ["fifo", "lifo"], "policy.timeout": [30, 60]},
}

# Its replications are left out, and its finalists need more than the budget of the search.
CLOSE_CALL = {key: value for key, value in STAFFING.items() if key != "replications"} | {"require": ["wait_p95 < 0.9"]}
