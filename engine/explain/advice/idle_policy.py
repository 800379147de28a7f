"""What was written for a policy as a whole, and does nothing in a cell."""

from collections.abc import Iterator, Sequence

from engine.planning.resolved_cell import ResolvedCell
from engine.spec.autoscale import Platform
from engine.spec.errors import KeyPath, Problem
from engine.spec.policy import QueueRules

_NO_CHOICE = "no pool has several queues with jobs to choose from. Send a job type to another queue"


def idle_in_policy(setup: ResolvedCell) -> Iterator[Problem]:
    found = [((*setup.path, *key), reason) for key, reason in (*_of_queues(setup), *_of_platform(setup))]
    if setup.policy.breaker and set(setup.resolved.dependency_of_type) == {None}:
        found.append(((*setup.path, "breaker"), "no job type calls a dependency. Name one"))
    for scaler in setup.scalers.values():
        for key in sorted(scaler.rules.model_fields_set & {"poll", "cooldown"}) if scaler.rules.min else ():
            found.append(((*scaler.path, key), "it is for scaling to and from zero. Set min = 0"))
    yield from (Problem(path, f"this does nothing: {reason}.") for path, reason in found)
    if setup.policy.pools:
        yield from (Problem(path, f"this {message}") for path, message in idle_pools(setup))


def idle_pools(setup: ResolvedCell) -> Iterator[tuple[KeyPath, str]]:
    for group in setup.pool_groups:
        for index in () if group.queues else group.pools:
            yield (*setup.pools_path, index, "queues"), "pool stays idle: no job joins its queues. Check their names."


def _of_queues(setup: ResolvedCell) -> Iterator[tuple[KeyPath, str]]:
    policy, used = setup.policy, set(setup.queue_names)
    for name in policy.queues:
        if name not in used:
            yield ("queues", name), f'no job joins the queue "{name}". Send a job type there'
    competing = {setup.queue_names[q] for group in setup.pool_groups if len(group.queues) > 1 for q in group.queues}
    for name in policy.weights:
        if name not in competing:
            yield ("weights", name), "no pool chooses between that queue and another. Let one pool serve both"


def needs_of_workers(
    platform: Platform, rules: Sequence[QueueRules], has_second_worker: bool
) -> Iterator[tuple[str, bool, str]]:
    """For the platform's keys on how workers fetch, sweep and rest: whether a need is met, and what to say if not."""
    forms_lines = any(not (each.delivery.poll or each.partitions) for each in rules)
    for key in ("worker_choice", "wait_timeout"):
        yield key, has_second_worker, "no pool has a second worker. Add one"
        yield key, forms_lines, "workers that poll or own partitions are not in line. Leave it out"
    yield (
        "wait_timeout",
        platform.worker_choice != "round_robin",
        'nobody is in line. Set worker_choice = "longest_waiting"',
    )
    yield "poll_backoff", any(each.delivery.poll for each in rules), "no worker polls. Set delivery.poll"
    is_swept = any(each.delivery.is_swept for each in rules)
    yield "swept_by", is_swept, "no lease waits for a sweep. Set delivery.lease and delivery.sweep"
    is_limited = any(each.limits.rate and each.limits.per == "worker" for each in rules)
    yield "rate_limited_at", is_limited, 'no worker has a rate limit. Set limits.rate, and limits.per = "worker"'
    yield "rate_limit_stall", is_limited, 'no worker has a rate limit. Set limits.rate, and limits.per = "worker"'
    yield "rate_limit_stall", platform.rate_limited_at == "receipt", 'it needs rate_limited_at = "receipt"'
    is_hard = any(each.has_hard_timeout for each in rules)
    yield "timeout_restart", is_hard, 'no timeout leaves its job dead. Set a timeout, and delivery.on.timeout = "dead"'


def _of_platform(setup: ResolvedCell) -> Iterator[tuple[KeyPath, str]]:
    policy = setup.policy
    goes_by_length = any(
        each.like in ("hpa", "keda") and "signal" not in each.model_fields_set for each in policy.autoscalers
    )
    needs: list[tuple[str, object, str]] = [
        ("queue_choice", any(len(group.queues) > 1 for group in setup.pool_groups), _NO_CHOICE),
        ("queue_choice", not policy.weights, "the weights choose the queue. Leave one of them out"),
        *needs_of_workers(policy.platform, setup.distinct_rules, max(setup.most_workers) > 1),
        ("recycles", any(pool.recycle_after for pool in setup.pools), "no pool is recycled. Set its recycle_after"),
        ("scaler", setup.scalers, "each pool is resized, or has no more slots than Lambda starts with. Add slots"),
        ("queue_length", goes_by_length, 'no autoscaler takes its signal from it. Add one like "hpa" or "keda"'),
    ]
    for key, is_met, reason in needs:
        is_asked = getattr(policy.platform, key) != Platform.model_fields[key].default
        if is_asked and key in policy.platform.model_fields_set and not is_met:
            yield ("platform", key), reason
