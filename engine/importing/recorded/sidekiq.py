"""Sidekiq's recorded settings, as the pools and the policy that make the simulator behave as it does."""

from collections import Counter
from typing import Any

from engine.importing.facts import Basis, Findings
from engine.importing.recorded import Recorded
from engine.importing.recorded.fleet import RecordedPool
from engine.importing.recorded.redis_common import (
    Amount,
    JobType,
    Settings,
    Worker,
    add,
    add_pools,
    add_types,
    lacks_for,
    read,
)
from engine.units import counted

_ADD_LOG = "Import the workers' log of the same time beside the recording."
_MAX_RETRIES = 1000


class _Type(JobType):
    retry: bool | int = True
    retry_for: Amount | None = None
    retry_queue: str | None = None
    dead: bool = True
    active_job: bool = False


class _Settings(Settings):
    types: dict[str, _Type]
    asked_first: list[dict[str, int]] = []  # For each set of queues, how often each came first in a fetch.
    retry_lag: Amount | None = None
    counts: dict[str, int] = {}


def _attempts_within(seconds: float) -> int:
    """With `retry_for`, Sidekiq gives up at the first failure that comes later than that after the first."""
    retries, passed = 0, 0.0
    while passed <= seconds and retries < _MAX_RETRIES:
        passed += retries**4 + 15 + 5 * (retries + 1)
        retries += 1
    return retries + 1


def _rules(job: _Type) -> dict[str, Any]:
    """`retry: true` leaves the number to the workers' configuration, and so to the preset."""
    if job.retry_for and job.retry is not False:
        attempts: int | None = _attempts_within(job.retry_for)
    else:
        attempts = None if job.retry is True else job.retry + 1
    return {"retry.max_attempts": attempts, "retry.queue": job.retry_queue}


def _order(worker: Worker, settings: _Settings) -> tuple[dict[str, float] | None, Basis]:
    """Its weights, which are empty for a strict order, or None if they are not known."""
    if worker.weights is not None:
        weights = worker.weights if any(worker.weights.values()) else {}
        return {queue: max(weight, 1) for queue, weight in weights.items()}, Basis.REPORTED
    counts = next((each for each in settings.asked_first if each.keys() == set(worker.queues)), None)
    if not counts:
        return None, Basis.ASSUMED
    if counts[worker.queues[0]] == sum(counts.values()):
        return {}, Basis.INFERRED
    least = max(min(counts.values()), 1)
    return {queue: round(max(count, 1) / least, 1) for queue, count in counts.items()}, Basis.INFERRED


def _add_weights(found: Findings, pools: dict[str, RecordedPool[Worker]], settings: _Settings) -> None:
    """The simulator has one set of weights for all pools. Those of the largest are used."""
    mixed = {name: pool for name, pool in pools.items() if len(pool.worker.queues) > 1}
    by_size = sorted(mixed, key=lambda name: -mixed[name].workers * (mixed[name].worker.concurrency or 1))
    orders = {name: _order(mixed[name].worker, settings) for name in by_size}
    lacks_for(
        found,
        [name for name, (weights, _) in orders.items() if weights is None],
        "Sidekiq 6 does not publish the weights of the queues of {}, so they are taken in strict order.",
        "Import sidekiq.yml too.",
    )
    known = {name: (weights, basis) for name, (weights, basis) in orders.items() if weights is not None}
    if not any(weights for weights, _ in known.values()):
        return
    # A strict pool among weighted ones is given weights so far apart that it is almost strict.
    wanted = {
        name: weights or {queue: 100.0**place for place, queue in enumerate(mixed[name].worker.queues[3::-1], 1)}
        for name, (weights, _) in known.items()
    }
    merged = {queue: weight for weights in reversed(wanted.values()) for queue, weight in weights.items()}
    basis = min(basis for _, basis in known.values())
    source = "Sidekiq's heartbeats" if basis == Basis.REPORTED else "how often each queue came first in a fetch"
    add(found, ("policy",), {"weights": merged}, source, basis)
    lacks_for(
        found,
        [name for name, weights in wanted.items() if not weights.items() <= merged.items()],
        "The pools {} weigh their queues otherwise than a larger pool, whose weights they are given.",
        "Set `weights` to those that matter most.",
    )


def _add_limits_of_the_recording(found: Findings, settings: _Settings) -> None:
    counts, types = Counter(settings.counts), settings.types
    if not settings.has_jobs:
        found.lacks("Redis refused MONITOR, so the recording has no jobs, and the options of only a few.", _ADD_LOG)
        return
    found.lacks(
        "Redis shows when a Sidekiq thread finished a job, but not which job. Unless a log gave them, the run times "
        "of successes are estimates: their sum is measured, but a type's mean and p95 can be 10% off, or more.",
        _ADD_LOG,
    )
    lacks_for(
        found,
        [name for name, each in types.items() if each.retry is False or not each.dead],
        "With `retry: false` or `dead: false`, the last failure of {} leaves no trace in Redis. Unless a log gave "
        "it, it counts as a success.",
        _ADD_LOG,
    )
    if (unseen := counts["failures_counted"] - counts["failures_seen"] - counts["interrupted"]) > 0:
        found.lacks(f"Sidekiq counted at least {counted(unseen, 'failure')} more than the recording shows.", _ADD_LOG)
    if counts["taken_unseen"]:
        found.lacks(
            f"{counted(counts['taken_unseen'], 'job')} left their queues without a BRPOP, as with Sidekiq Pro's "
            "super_fetch or when a queue is cleared. The recording has no start or end for them.",
            _ADD_LOG,
        )
    if counts["parents"]:
        found.lacks(
            "Redis does not show which job enqueued another. It is taken to be of the type that was always running.",
            "Check each job type's `then`.",
        )


def findings(recorded: Recorded) -> Findings:
    found, settings = read(recorded, "sidekiq", "Sidekiq", _Settings)
    pools = add_pools(found, recorded, "Sidekiq's heartbeats")
    for name in (name for name, pool in pools.items() if pool.worker.concurrency is None):
        found.lacks(
            f"Sidekiq 7 does not publish the threads of each capsule, such as {name}.",
            "Import sidekiq.yml too, or set the pool's concurrency.",
            ("pools", name, "concurrency"),
        )
    _add_weights(found, pools, settings)
    types = settings.types
    add_types(found, types, {name: _rules(each) for name, each in types.items()}, "the options")
    if settings.retry_lag:
        tick = float(f"{2 * settings.retry_lag:.2g}")
        add(found, ("policy", "retry"), {"tick": tick}, "the times between polls for due retries", Basis.OBSERVED)
    lacks_for(
        found,
        [name for name, each in types.items() if each.retry is True and not each.retry_for],
        "The jobs of {} leave the number of retries to the workers' `max_retries`, which is taken to be Sidekiq's 25.",
        "If you have changed it, set retry.max_attempts to one more.",
    )
    lacks_for(
        found,
        [name for name, each in types.items() if each.retry_for],
        "The `retry_for` of {} is turned into the attempts that Sidekiq's own backoff fits into that time.",
        "Set types.NAME.retry.max_attempts when you try another backoff.",
    )
    lacks_for(
        found,
        [name for name, each in types.items() if each.active_job],
        "Active Job's `retry_on` and `discard_on` for {} are in the application, so only their effects are recorded.",
        "Add the attempts of `retry_on` to types.NAME.retry.max_attempts.",
    )
    _add_limits_of_the_recording(found, settings)
    return found
