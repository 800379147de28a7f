"""A finished run's metrics."""

from itertools import pairwise

import numpy as np

from tests.engine.reference import workflows
from tests.engine.reference.world import NEVER


def _summary(name, times):
    values = [time / 1e6 for time in times]
    figures = [np.mean(values), *np.percentile(values, [50, 95, 99]), max(values)] if values else [None] * 5
    return dict(zip((f"{name}_{figure}" for figure in ("mean", "p50", "p95", "p99", "max")), figures, strict=True))


def _first_asked(job):
    return _first_asked(job.replaced) if job.replaced else job.arrival


def _of_jobs(jobs):
    outcomes = ("done", "dead", "dropped", "merged", "unfinished")
    return (
        {name: sum(job.outcome == name for job in jobs) for name in outcomes}
        | {"jobs": len(jobs), "attempts": sum(job.attempts for job in jobs)}
        | {"out_of_order": sum(job.out_of_order for job in jobs)}
        | _summary("latency", [job.end - _first_asked(job) for job in jobs if job.outcome == "done"])
        | _summary("wait", [job.start - job.arrival - job.delay for job in jobs if job.attempts])
    )


def _of_workflows(jobs):
    firsts = [job for job in jobs if job.type.then and not job.parent]
    complete = [job for job in firsts if workflows.is_complete(job)]
    return {"workflows": len(firsts), "workflows_lost": len(firsts) - len(complete)} | _summary(
        "workflow_latency", [workflows.last_end(job) - job.arrival for job in complete if job.outcome == "done"]
    )


def _of_workers(world, window_end):
    spans = [(since, until, sizes) for (since, sizes), (until, _) in pairwise([*world.sizes, (NEVER, [])])]
    seconds = sum(
        max(min(until, window_end) - max(since, world.warmup), 0) / 1e6 * np.array(sizes)
        for since, until, sizes in spans
    )
    prices = [pool.spec.price for pool in world.pools]
    is_priced = any(price is not None for price in prices)
    return {
        "worker_seconds": seconds.sum(),
        "cost": seconds @ [price or 0 for price in prices] / 3600 if is_priced else None,
        "workers_mean": seconds.sum() * 1e6 / (window_end - world.warmup) if window_end > world.warmup else None,
        "workers_max": max(sum(sizes) for _, until, sizes in spans if until >= world.warmup),
    }


def figures(world, window_end):
    jobs = [job for job in world.jobs if job.measured and job.arrival >= world.warmup]
    counted = ("timeouts", "crashes", "duplicates", "empty_polls", "backlog_max", "scalings")
    counts = {name: world.counts[name] for name in counted}
    return counts | _of_jobs(jobs) | _of_workflows(jobs) | _of_workers(world, window_end)
