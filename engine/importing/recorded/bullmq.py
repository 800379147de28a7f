"""BullMQ's recorded settings, as the pools and the policy that make the simulator behave as it does."""

from typing import Any

from pydantic import BaseModel, Field

from engine.importing.facts import Basis, Findings
from engine.importing.recorded import Recorded
from engine.importing.recorded.redis_common import Amount, JobType, Settings, add, add_pools, add_types, lacks_for, read

_DEFAULT_SECONDS = 30  # Of both lockDuration and stalledInterval.


class _Type(JobType):
    attempts: int = 1
    backoff: str = "fixed"
    delay: Amount = 0
    jitter: Amount | None = None
    priority: int = 0
    lifo: bool = False
    deduplication: bool = False


class _Queue(BaseModel):
    concurrency: Amount | None = None
    lock_duration: Amount | None = None
    stalled_interval: Amount | None = None
    has_limiter: bool = False
    limit: Amount | None = None
    window: Amount | None = Field(None, gt=0)
    is_limit_global: bool = False


class _Settings(Settings):
    types: dict[str, _Type]
    queues: dict[str, _Queue]
    is_listed: bool = True
    hosts: dict[str, list[str]] = {}  # By queue: the ids by which workers hold their locks.


def _retry(job: _Type) -> dict[str, Any]:
    retry: dict[str, Any] = {"max_attempts": job.attempts}
    if job.attempts > 1 and job.backoff != "custom":
        retry |= {"curve": job.backoff, "base": job.delay} | ({"jitter": {"low": 1 - job.jitter}} if job.jitter else {})
    return retry


def _add_queue(found: Findings, name: str, queue: _Queue) -> None:
    under = ("policy", "queues", name)
    if queue.lock_duration and queue.lock_duration != _DEFAULT_SECONDS:
        lock = {"delivery.lease": queue.lock_duration, "delivery.heartbeat": queue.lock_duration / 2}
        add(found, under, lock, "lockDuration, from the expiry of the locks")
    if queue.stalled_interval != _DEFAULT_SECONDS:
        add(found, under, {"delivery.sweep": queue.stalled_interval}, "stalledInterval, from the expiry of its key")
    add(found, under, {"limits.concurrency": queue.concurrency and int(queue.concurrency)}, "the global concurrency")
    if queue.limit and queue.window:
        source = "the global rate limit" if queue.is_limit_global else "the limiter's count while it held jobs back"
        limit = {"limits.rate": f"{queue.limit:.0f}/{queue.window:g}s", "limits.window": queue.window}
        add(found, under, limit, source, Basis.REPORTED if queue.is_limit_global else Basis.OBSERVED)
    elif queue.has_limiter:
        found.lacks(
            f"The workers of {name} have a limiter, but it held no job back, so its limit is not known. None is used.",
            f"Set queues.{name}.limits.rate and .window before you try a higher load.",
            (*under, "limits", "rate"),
        )


def findings(recorded: Recorded) -> Findings:
    found, settings = read(recorded, "bullmq", "BullMQ", _Settings)
    pools = add_pools(found, recorded, "Redis's list of clients" if settings.is_listed else "the locks on jobs")
    for name, pool in pools.items():
        found.hosts[name] = sorted(settings.hosts.get(pool.worker.queues[0], []))
        found.lacks(
            f"BullMQ does not publish the concurrency of the workers of {name}.",
            "Record while its queue has a backlog, or set the pool's concurrency.",
            ("pools", name, "concurrency"),
        )
    if pools and not settings.is_listed:
        found.lacks(
            "Redis did not list BullMQ's connections, so only the workers that took jobs are counted.",
            "Allow CLIENT LIST and CLIENT SETNAME, or set each pool's workers.",
        )
    types = settings.types
    add_types(found, types, {name: {"retry": _retry(each)} for name, each in types.items()}, "the options")
    for name, each in types.items():
        add(found, ("job_types", name), {"priority": each.priority or None}, f"the priority of {name}")
    used = {each.queue for each in types.values()} | {pool.worker.queues[0] for pool in pools.values()}
    queues = {name: queue for name, queue in settings.queues.items() if name in used}
    lifo = {name for name, each in types.items() if each.lifo}
    for name, queue in queues.items():
        _add_queue(found, name, queue)
        if (own := {other for other, each in types.items() if each.queue == name}) and own <= lifo:
            add(found, ("policy", "queues", name), {"order": "lifo"}, "the lifo option of all its jobs")
            lifo -= own
    lacks_for(
        found,
        sorted(lifo),
        "The jobs of {} go to the front of a queue that they share. Here they go to the back.",
        "Give them a lower priority number than the other types.",
    )
    lacks_for(
        found,
        [name for name, queue in queues.items() if not queue.lock_duration],
        "No lock was seen on a job of {}, so lockDuration is taken to be BullMQ's 30 s.",
        "If yours differs, set delivery.lease to it and delivery.heartbeat to half of it.",
    )
    lacks_for(
        found,
        [name for name, each in types.items() if each.attempts > 1 and each.backoff == "custom"],
        "The backoff of {} is a function in the workers, so only the waits that were recorded are known.",
        "Set types.NAME.retry to its curve.",
    )
    lacks_for(
        found,
        [name for name, each in types.items() if each.deduplication],
        "BullMQ deduplicates {}. The duplicates are not recorded, so a change cannot merge more or fewer.",
        "Give the type `keys`, and the policy `unique`.",
    )
    return found
