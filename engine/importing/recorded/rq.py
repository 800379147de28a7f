"""RQ's recorded settings, as the pools and the policy that make the simulator behave as it does."""

from typing import Any

from engine.importing.facts import Basis, Findings
from engine.importing.recorded import Recorded
from engine.importing.recorded.redis_common import Amount, JobType, Settings, add, add_pools, add_types, lacks_for, read

_MAX_DELAYS = 1000


class _Type(JobType):
    timeout: Amount | None = None
    max_retries: int = 0
    intervals: list[Amount] = []
    retries_at_front: bool = False
    concurrency: Amount | None = None


class _Settings(Settings):
    types: dict[str, _Type]
    orders: list[tuple[str, ...]] = []  # In which workers asked for their queues.


def _retry(job: _Type) -> dict[str, Any]:
    retry: dict[str, Any] = {"max_attempts": job.max_retries + 1}
    # RQ counts the retries that are left, and so takes the intervals from the end of their list.
    left = range(job.max_retries, 0, -1)[:_MAX_DELAYS] if job.intervals else ()
    delays = [job.intervals[max(len(job.intervals) - each, 0)] for each in left]
    if len(set(delays)) > 1:
        retry |= {"curve": "list", "delays": delays}
    elif delays:
        retry |= {"curve": "fixed", "base": delays[0]}
    return retry | {"requeue_at": "front"} if job.retries_at_front else retry


def _rules(job: _Type) -> dict[str, Any]:
    return {"retry": _retry(job), "timeout": "none" if job.timeout == -1 else job.timeout}


def findings(recorded: Recorded) -> Findings:
    found, settings = read(recorded, "rq", "RQ", _Settings)
    pools = add_pools(found, recorded, "RQ's list of workers")
    add_types(found, settings.types, {name: _rules(each) for name, each in settings.types.items()}, "the options")
    limits = {name: int(each.concurrency) for name, each in settings.types.items() if each.concurrency}
    for name, limit in limits.items():
        add(found, ("policy", "types", name), {"limits.concurrency": limit}, f"the rate_limit of {name}")
    lacks_for(
        found,
        list(limits),
        "The rate_limit of {} is taken to count all the jobs of one function, though RQ counts those of one key.",
        "If their keys differ, change types.NAME.limits.",
    )
    declared = {stint.worker.queues for pool in pools.values() for stint in (*pool.stints, *pool.replaced)}
    if others := [order for order in settings.orders if order not in declared]:
        rotations = {each[place:] + each[:place] for each in declared for place in range(len(each))}
        source = "the order in which workers asked for their queues"
        if rotations.issuperset(others):
            add(found, ("policy", "platform"), {"queue_choice": "round_robin"}, source, Basis.OBSERVED)
        else:
            add(found, ("policy",), {"weights": {name: 1 for each in others for name in each}}, source, Basis.OBSERVED)
    if not settings.has_jobs:
        found.lacks(
            "Redis refused MONITOR, so the recording has no jobs, and options only of those that were stored.",
            "Allow MONITOR and record again, or import a trace of the jobs beside this recording.",
        )
    return found
